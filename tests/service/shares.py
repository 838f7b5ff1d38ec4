#!/usr/bin/env python3
"""Shows that the example service's budgets see most of what four kinds of request take."""

import sys
from pathlib import Path

from loads import OFFENDER, Request, objects_of, send, zstd_of
from service import ALLOCATORS, MIB, build, print_verdicts, running

LEAST_SEEN = 0.85

GREEDY: dict[str, list[Request]] = {
    "8 MiB of JSON": [("/json", objects_of(8 * MIB))],
    "zstd that expands to 512 MiB": [("/unzip", zstd_of(512 * MIB))],
    "a sort of 2,000,000 rows": [("/sort?rows=2000000", b"")],
    "300 cached values": [(f"/cache/{key}", objects_of(12 << 10)) for key in range(300)],
}


def without_limits(program: Path, title: str) -> tuple[bool, str]:
    with running(program, [OFFENDER], {"TENANT_LIMIT": "100%"}) as service:
        before = service.status_bytes("VmRSS")
        statuses = send(service, OFFENDER, GREEDY[title])
        growth = service.status_bytes("VmHWM") - before
        budget = next(each for each in service.budgets() if each["name"] == OFFENDER)
    seen = budget["usage"][0]["peak_bytes"] / growth
    figures = f"{title}: the process grew by {growth // MIB} MiB, and the budget saw {seen:.0%}"
    return set(statuses) == {200} and seen >= LEAST_SEEN, figures


def main() -> int:
    results = []
    for allocator in ALLOCATORS:
        program = build(allocator)
        print(f"{allocator}, with the limits lifted")
        results.append(print_verdicts([without_limits(program, title) for title in GREEDY]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
