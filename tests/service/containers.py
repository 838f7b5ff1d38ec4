#!/usr/bin/env python3
"""Shows that no situation ends in a kill, each in a real cgroup, and that the governor works.

It needs the right to make a child of its own memory cgroup, which it removes again, and a shared
library of jemalloc (on Debian, libjemalloc2). With `--guest` it runs the situations on cgroup
version 2 instead, as `guest.py` says.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import guest
from loads import CONTAINER_LIMIT, OFFENDER, bystanders_at_work
from service import ALLOCATORS, MIB, build, child_cgroup, joining, print_verdicts, running

LEAST_ADMITTED = 0.75
MOST_IDLE_COST = 0.005
IDLE_SECONDS = 10
JEMALLOC = subprocess.check_output(["cc", "-print-file-name=libjemalloc.so.2"], text=True).strip()
JEMALLOC = os.path.normpath(JEMALLOC)
# In the slow guest, a faster disk would have taken the dirty pages before the memory is full.
SLOW_DISK = {"io.max": f"$disk wbps={MIB // 4}"}


@dataclass
class Situation:
    title: str
    name: str
    limit: int = CONTAINER_LIMIT
    settings: dict[str, str] = field(default_factory=dict)
    allocator: str = "glibc"
    # More files of the cgroup, which only the guest writes.
    files: dict[str, str] = field(default_factory=dict)


def both_limits(text: str) -> dict[str, str]:
    return {"NATPTR_MAX_BYTES": text, "NATPTR_MAX_PHYSICAL_BYTES": text}


SITUATIONS = [
    Situation("blocks of 1 MiB until one is refused", "fill"),
    Situation("small blocks on 32 threads", "threads"),
    Situation("beside 500 idle threads", "idle threads"),
    Situation("beside 100 MiB of shared memory", "shared"),
    Situation("beside another process of 100 MiB", "neighbour"),
    Situation("beside a full page cache", "files"),
    Situation("beside 40 MiB of dirty cache", "dirty", files=SLOW_DISK),
    Situation("beside 5,000 idle sockets", "5000 sockets"),
    Situation("beside 20,000 idle sockets", "20000 sockets"),
    Situation("beside the cached names of 200,000 files", "names"),
    Situation("written late, where all pages seem resident", "gvisor"),
    Situation("eight buffers that are written late", "unwritten"),
    Situation("the limit falls to 128 MiB", "shrinks"),
    Situation("the same, set to 90%", "shrinks", settings=both_limits("90%")),
    Situation("the limit rises to 512 MiB", "grows"),
    Situation("the same, set to 90%", "grows", settings=both_limits("90%")),
    Situation("500M for natptr and for Kubernetes", "fill", 499_998_720, both_limits("500M")),
    Situation("129e6 as the setting", "fill", settings=both_limits("129e6")),
    *(Situation(f"after a spike on {it}", "spike", 384 * MIB, allocator=it) for it in ALLOCATORS),
    Situation("the same on preloaded jemalloc", "spike", 384 * MIB, {"LD_PRELOAD": JEMALLOC}),
    Situation("20,000 holes and 40 idle reclaimers", "holes"),
    Situation("a reclaimer spills through its reservation", "spill"),
    Situation("one tenant reserves past the limit", "offender"),
    Situation("a small cache beside one that grows", "caches"),
    Situation("the first report with stacks, at 90%", "report", 160 * MIB),
    Situation("reports of 20,000 tenants when full", "tenants"),
    Situation("a report after a trim", "trimmed", 768 * MIB),
]
ONLY_IN_GUEST = [Situation("the limit is above the cgroup namespace", "hidden")]


def run_here(situation: Situation, program: Path) -> tuple[int, str]:
    with child_cgroup(situation.limit) as cgroup:
        variables = os.environ | situation.settings | {"CGROUP": str(cgroup)}
        command = [*joining(cgroup), str(program), situation.name]
        ended = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    return ended.returncode, ended.stderr if ended.returncode else ended.stdout


def run_in(machine: guest.Guest, situation: Situation, program: Path) -> tuple[int, str]:
    files = {"memory.max": str(situation.limit)} | situation.files
    settings = situation.settings | {"SLOWNESS": str(guest.SLOWNESS)}
    command = machine.in_new_cgroup(files, settings, program, situation.name)
    machine.send(f"{command}; echo ended $?")
    status, output = machine.read_until(r"ended (\d+)")
    return int(status), output


def judge(situation: Situation, status: int, output: str) -> tuple[bool, str]:
    if status != 0:
        return False, f"{situation.title}: status {status} {output}"
    admitted, room, remark = output.rstrip("\n").split(" ", 2)
    share = int(admitted) / int(room)
    figures = f"admitted {share:.0%} of {int(room) // MIB} MiB" + (f"; {remark}" if remark else "")
    return share >= LEAST_ADMITTED, f"{situation.title}: {figures}"


def governor_seconds(process: int) -> float:
    tasks = Path(f"/proc/{process}/task").iterdir()
    task = next(it for it in tasks if (it / "comm").read_text().startswith("natptr-governor"))
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def govern(program: Path) -> list[tuple[bool, str]]:
    """With no tenant limit, one tenant slowly fills a vector while two others work."""
    with (
        tempfile.TemporaryDirectory() as folder,
        child_cgroup(CONTAINER_LIMIT) as cgroup,
        running(program, [], {"TENANT_LIMIT": "none", "REPORT_FOLDER": folder}, cgroup) as service,
    ):
        # A thread names itself, which on a busy machine can be after the service is ready.
        time.sleep(1)
        before = governor_seconds(service.process.pid)
        time.sleep(IDLE_SECONDS)
        cost = (governor_seconds(service.process.pid) - before) / IDLE_SECONDS
        with bystanders_at_work(service) as others:
            status = service.call("POST", f"/grow?bytes={1024 * MIB}&millis=1", OFFENDER)[0]
        if service.process.poll() is not None:
            return [(False, "the process was killed")]
        saved = json.loads(max(Path(folder).glob("*[0-9].json")).read_text())["call_sites"][0]
        again = service.call("POST", f"/grow?bytes={100 * MIB}&millis=0", OFFENDER)[0]
        peak = service.status_bytes("VmHWM") // MIB
    return [
        (cost < MOST_IDLE_COST, f"idle, the governor takes {cost:.2%} of a core"),
        ((status, again) == (503, 200), f"{OFFENDER}: {status} at {peak} MiB, and later {again}"),
        (others.are_unharmed(), str(others)),
        (OFFENDER in saved["budget"], f"the saved report puts {saved['budget']} first"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guest", action="store_true", help="on cgroup version 2")
    is_in_guest = parser.parse_args().guest
    folder = Path(__file__).resolve().parent / "situations"
    programs = {it: build(it, folder, profile="situations") for it in ALLOCATORS}
    if is_in_guest:
        with guest.booted(list(programs.values()), [JEMALLOC]) as machine:
            verdicts = (
                judge(it, *run_in(machine, it, programs[it.allocator]))
                for it in SITUATIONS + ONLY_IN_GUEST
            )
            results = [print_verdicts([it]) for it in verdicts]
        return 0 if all(results) else 1

    results = [
        print_verdicts([judge(it, *run_here(it, programs[it.allocator]))]) for it in SITUATIONS
    ]
    for allocator in ALLOCATORS:
        print(f"the governor on {allocator}, with no tenant limit in a cgroup of 256 MiB")
        results.append(print_verdicts(govern(build(allocator))))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
