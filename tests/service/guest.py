"""Runs programs under a real kernel with cgroup version 2, in QEMU without KVM.

It needs Debian's qemu-system-x86, busybox-static and e2fsprogs, and downloads a kernel's package.
The guest can reach nothing, and only one of its ports can be reached, from the loopback address.
"""

import lzma
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from loads import CONTAINER_LIMIT
from service import MIB, Service

KERNEL_FAMILY = "linux-image-6.12-cloud-amd64"
# In the order in which they depend on each other. One that the kernel has built in is skipped.
MODULES = ("virtio_pci", "failover", "net_failover", "virtio_net")
DISK_BYTES_PER_SECOND = 50 * MIB
SLOWNESS = 8

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
mkdir /dev/shm && mount -t tmpfs shm /dev/shm && mount -t cgroup2 cgroup /sys/fs/cgroup
for module in /modules/*; do insmod $module; done
until [ -e /dev/nvme0n1 ]; do sleep 0.1; done
mount -t ext4 /dev/nvme0n1 /disk
ifconfig lo up && ifconfig eth0 10.0.2.15 up
echo '+memory +io' > /sys/fs/cgroup/cgroup.subtree_control
stty -echo && echo booted
while read -r command; do eval "$command"; done
"""


@cache
def kernel(folder: Path) -> Path:
    """Unpacks the kernel's package in `folder`, unless it is there."""
    unpacked = folder / "guest-kernel"
    if not unpacked.exists():
        needs = subprocess.check_output(["apt-cache", "depends", KERNEL_FAMILY], text=True)
        with TemporaryDirectory(dir=folder) as scratch:
            package = re.findall(r"Depends: (\S+)", needs)[0]
            subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
            subprocess.run(
                ["dpkg", "-x", *Path(scratch).glob("*.deb"), f"{scratch}/files"], check=True
            )
            Path(scratch, "files").rename(unpacked)
    return unpacked


def write_image(scratch: Path, programs: list[Path], libraries: list[str]) -> None:
    root, disk = scratch / "root", scratch / "programs"
    for name in ("bin", "dev", "disk", "mnt", "modules", "proc", "sys"):
        (root / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox") or sys.exit("busybox is not installed"), root / "bin")
    needed = subprocess.check_output(["ldd", *programs, *libraries], text=True)
    for library in {*libraries, *re.findall(r"(/\S+) \(", needed)}:
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    for number, name in enumerate(MODULES):
        for module in kernel(programs[0].parent).rglob(f"{name}.ko*"):
            with (lzma.open if module.suffix == ".xz" else open)(module, "rb") as file:
                (root / f"modules/{number}.ko").write_bytes(file.read())
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run(
        "find . | busybox cpio -o -H newc > ../initrd",
        shell=True,
        cwd=root,
        check=True,
        capture_output=True,
    )
    # On the disk, a program's pages are page cache that the kernel can take back, as they really are.
    disk.mkdir()
    for program in programs:
        shutil.copy(program, disk)
    make = [
        "mke2fs",
        "-q",
        "-t",
        "ext4",
        "-E",
        "lazy_itable_init=0,lazy_journal_init=0",
        "-d",
        str(disk),
    ]
    subprocess.run([*make, scratch / "disk", "8G"], check=True, capture_output=True)


@dataclass
class Guest:
    process: subprocess.Popen[str]
    # Leads to the guest's port 80.
    port: int
    cgroups: int = 0

    def send(self, command: str) -> None:
        print(command, file=self.process.stdin, flush=True)

    def read_until(self, pattern: str) -> tuple[str, str]:
        """The group of the first line that matches, and the lines before it."""
        lines: list[str] = []
        for line in self.process.stdout or ():
            if found := re.match(pattern, line):
                return found[1], "".join(lines)
            lines.append(line)
        sys.exit(f"the guest has ended:\n{''.join(lines)}")

    def in_new_cgroup(
        self, files: dict[str, str], settings: dict[str, str], program: Path, argument: str
    ) -> str:
        """The command for a program in a cgroup with these files, whose folder it finds in `CGROUP`."""
        self.cgroups += 1
        folder = f"/sys/fs/cgroup/{self.cgroups}"
        self.send(f"mkdir {folder}; disk=$(cat /sys/block/nvme0n1/dev)")
        for name, text in files.items():
            self.send(f'echo "{text}" > {folder}/{name}')
        variables = (f"{name}={value}" for name, value in (settings | {"CGROUP": folder}).items())
        command = shlex.join([*variables, f"/disk/{program.name}", argument])
        return f"sh -c 'echo $$ > {folder}/cgroup.procs && exec env \"$@\"' sh {command}"


@contextmanager
def booted(programs: list[Path], libraries: list[str]) -> Iterator[Guest]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory(dir=programs[0].parent) as scratch:
        write_image(Path(scratch), programs, libraries)
        drive = f"file={scratch}/disk,if=none,id=disk,format=raw,cache=unsafe"
        options = {
            "-accel": "tcg",
            "-smp": "2",
            "-m": "1280",
            "-display": "none",
            "-serial": "stdio",
            "-nic": f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:80",
            "-drive": f"{drive},throttling.bps-write={DISK_BYTES_PER_SECOND}",
            "-device": "nvme,serial=1,drive=disk",
            "-kernel": str(next(kernel(programs[0].parent).glob("boot/vmlinuz-*"))),
            "-initrd": f"{scratch}/initrd",
            "-append": "console=ttyS0 quiet loglevel=0 panic=-1 mitigations=off",
        }
        qemu = [
            "qemu-system-x86_64",
            "-nodefaults",
            "-no-reboot",
            *(it for pair in options.items() for it in pair),
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            qemu, stdin=pipe, stdout=pipe, text=True, errors="replace"
        ) as process:
            try:
                guest = Guest(process, port)
                guest.read_until(r"(booted)")
                yield guest
            finally:
                process.kill()


@contextmanager
def in_cgroup(
    program: Path, settings: dict[str, str]
) -> Iterator[tuple[Service, Callable[[], int]]]:
    """The example service in a new guest, and a function that counts its saved reports."""
    settings = settings | {"REPORT_FOLDER": "/disk/reports", "LISTEN_ON": "10.0.2.15"}
    with booted([program], []) as guest:

        def count_reports() -> int:
            guest.send("echo saved $(ls /disk/reports | grep -c '[0-9].json')")
            return int(guest.read_until(r"saved (\d+)")[0])

        guest.send(
            guest.in_new_cgroup({"memory.max": str(CONTAINER_LIMIT)}, settings, program, "80")
            + " &"
        )
        guest.read_until(r"(http://|error|.*not found)")
        yield Service(guest.process, guest.port, SLOWNESS), count_reports
