"""Builds, starts and calls the example service."""

import http.client
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parents[2] / "examples/service"
ALLOCATORS = ("glibc", "jemalloc", "mimalloc")
MIB = 1 << 20


def cargo_build(folder: Path, *options: str) -> Path:
    """Builds one program of the package in `folder`, and returns where Cargo put it."""
    command = ["cargo", "build", "--quiet", "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output([*command, *options], cwd=folder).splitlines()
    return next(Path(it["executable"]) for it in map(json.loads, lines) if it.get("executable"))


def build(allocator: str, folder: Path = FOLDER, profile: str = "release") -> Path:
    """Returns a copy, which a build for another allocator leaves alone."""
    features = ("xml " if folder == FOLDER else "") + ("" if allocator == "glibc" else allocator)
    program = cargo_build(folder, "--profile", profile, "--features", features)
    # Another script may be running the last copy, which can be replaced but not written to.
    copy = Path(shutil.copy(program, f"{program}-{os.getpid()}"))
    return copy.replace(f"{program}-{allocator}")


@dataclass
class Service:
    process: subprocess.Popen[str]
    port: int
    # How many times longer work takes there than on this machine.
    slowness: int = 1

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300 * self.slowness)

    def call(
        self, method: str, path: str, tenant: str = "", body: bytes = b""
    ) -> tuple[int, bytes]:
        """The status and the answer. The status is 0 if the connection broke."""
        connection = self.connect()
        try:
            headers = {"Tenant": tenant, "Content-Type": "application/json"}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, http.client.HTTPException):
            return 0, b""
        finally:
            connection.close()

    def post(self, path: str, tenant: str, body: bytes = b"") -> int:
        return self.call("POST", path, tenant, body)[0]

    def report(self) -> dict[str, Any]:
        return dict(json.loads(self.call("GET", "/report.json")[1]))

    def budgets(self) -> list[dict[str, Any]]:
        return list(self.report()["budgets"])

    def used_bytes(self, path: str) -> int:
        usages = (it["usage"] for it in self.budgets() if it["path"] == path)
        return sum(usage[0]["used_bytes"] for usage in usages if usage)

    def status_bytes(self, name: str) -> int:
        """A figure of the kernel's: VmRSS is the resident memory, and VmHWM its peak."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith(name))


@contextmanager
def child_cgroup(limit: int) -> Iterator[Path]:
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        parent, limit_file = "/sys/fs/cgroup/memory" + groups["memory"], "memory.limit_in_bytes"
    else:
        parent, limit_file = "/sys/fs/cgroup" + groups[""], "memory.max"
    child = Path(parent, f"natptr-{os.getpid()}")
    child.mkdir()
    try:
        (child / limit_file).write_text(str(limit))
        yield child
    finally:
        child.rmdir()


def cgroup_refusal() -> str:
    """Why `child_cgroup` fails on this machine. It is empty if that works."""
    try:
        with child_cgroup(MIB):
            return ""
    except OSError as error:
        return str(error)


def joining(cgroup: Path | None) -> list[str]:
    """What goes before a command, so that the command starts inside `cgroup`."""
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', f"{cgroup}/cgroup.procs"] if cgroup else []


@contextmanager
def running(
    program: Path, tenants: list[str], settings: dict[str, str], cgroup: Path | None = None
) -> Iterator[Service]:
    with subprocess.Popen(
        [*joining(cgroup), str(program), "0", *tenants],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            url = process.stdout.readline() if process.stdout else ""
            if not url:
                sys.exit("the service did not start")
            yield Service(process, int(url.rsplit(":", 1)[1]))
        finally:
            process.kill()


def print_verdicts(verdicts: list[tuple[bool, str]]) -> bool:
    for passed, text in verdicts:
        print("ok    " if passed else "FAILED", text, flush=True)
    return all(passed for passed, _ in verdicts)
