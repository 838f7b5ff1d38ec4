#!/usr/bin/env python3
"""Shows that the example service sees and survives four kinds of greedy request.

It needs the right to make a child of its own memory cgroup, which it removes again.
"""

import argparse
import struct
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from service import ALLOCATORS, MIB, Service, build, child_cgroup, print_verdicts, running

CONTAINER_LIMIT = 256 * MIB
LEAST_SEEN = 0.85
ROUNDS = 3
OFFENDER = "initech"
BYSTANDERS = ("acme", "globex")

# A path and a body.
Request = tuple[str, bytes]


def json_of(size: int) -> bytes:
    return b"[" + b",".join([b'{"a":1}'] * (size // 8)) + b"]"


def zstd_of(size: int) -> bytes:
    """A frame whose blocks each repeat one byte 128 KiB times, as RFC 8878 lays them out."""
    block_size = 128 << 10
    blocks = size // block_size
    block_headers = (block_size << 3 | 1 << 1 | (n + 1 == blocks) for n in range(blocks))
    frame_header = struct.pack("<IBB", 0xFD2FB528, 0, (17 - 10) << 3)
    return frame_header + b"".join(header.to_bytes(3, "little") + b"x" for header in block_headers)


GREEDY: dict[str, list[Request]] = {
    "8 MiB of JSON": [("/json", json_of(8 * MIB))],
    "zstd that expands to 512 MiB": [("/unzip", zstd_of(512 * MIB))],
    "a sort of 2,000,000 rows": [("/sort?rows=2000000", b"")],
    "300 cached values": [(f"/cache/{key}", json_of(12 << 10)) for key in range(300)],
}
MODEST: list[Request] = [
    ("/json", json_of(100 << 10)),
    ("/unzip", zstd_of(MIB)),
    ("/sort?rows=2000", b""),
    ("/cache/settings", json_of(1 << 10)),
]


def send(service: Service, tenant: str, requests: list[Request]) -> Counter[int]:
    return Counter(service.call("POST", path, tenant, body)[0] for path, body in requests)


def without_limits(program: Path, title: str) -> tuple[bool, str]:
    with running(program, [OFFENDER], {"TENANT_LIMIT": "100%"}) as service:
        before = service.status_bytes("VmRSS")
        statuses = send(service, OFFENDER, GREEDY[title])
        growth = service.status_bytes("VmHWM") - before
        budget = next(each for each in service.budgets() if each["name"] == OFFENDER)
    seen = budget["usage"][0]["peak_bytes"] / growth
    figures = f"{title}: the process grew by {growth // MIB} MiB, and the budget saw {seen:.0%}"
    return set(statuses) == {200} and seen >= LEAST_SEEN, figures


@contextmanager
def bystanders_at_work(service: Service) -> Iterator[dict[str, Counter[int]]]:
    """Keeps two modest tenants busy. Their statuses are complete once the `with` has ended."""
    stop, statuses = threading.Event(), {name: Counter[int]() for name in BYSTANDERS}

    def keep_busy(tenant: str) -> None:
        while not stop.wait(0.005):
            statuses[tenant] += send(service, tenant, MODEST)

    with ThreadPoolExecutor() as pool:
        work = pool.map(keep_busy, BYSTANDERS)
        try:
            yield statuses
        finally:
            stop.set()
        list(work)


def in_container(program: Path) -> list[tuple[bool, str]]:
    with child_cgroup(CONTAINER_LIMIT) as cgroup, running(program, [], {}, cgroup) as service:
        greedy = {title: Counter[int]() for title in GREEDY}
        with bystanders_at_work(service) as others:
            for title in list(GREEDY) * ROUNDS:
                greedy[title] += send(service, OFFENDER, GREEDY[title])
                service.call("DELETE", "/cache")
        verdicts = [
            (set(statuses) - {200} == {503}, f"{title}: {dict(statuses)}")
            for title, statuses in greedy.items()
        ]
        others[f"{OFFENDER} afterwards"] = send(service, OFFENDER, MODEST)
        verdicts += [(set(each) == {200}, f"{name}: {dict(each)}") for name, each in others.items()]
        if service.process.poll() is not None:
            return [*verdicts, (False, "the process was killed")]
        peak = service.status_bytes("VmHWM")
        return [*verdicts, (True, f"the process lives, and had at most {peak // MIB} MiB resident")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocator", action="append", choices=ALLOCATORS, help="default: all")
    results = []
    for allocator in parser.parse_args().allocator or ALLOCATORS:
        program = build(allocator)
        print(f"{allocator}, with the limits lifted")
        results.append(print_verdicts([without_limits(program, title) for title in GREEDY]))
        print(f"{allocator}, with 64 MiB for each tenant in a cgroup of 256 MiB")
        results.append(print_verdicts(in_container(program)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
