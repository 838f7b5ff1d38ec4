#!/usr/bin/env python3
"""Measures what the example service's defences cost: under overload, and to bystanders of an overflow.

It needs the right to make a child of its own memory cgroup, which it removes again, and an idle machine.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hazards import CASES, Case
from loads import bystanders_at_work
from service import ALLOCATORS, MIB, build, print_verdicts, running
from survive import in_cgroup

HELD_BYTES, HELD_MILLIS = 20 * MIB, 200
# Eleven such requests take 220 MiB. A twelfth would not fit beside the margin.
CLIENTS_THAT_FIT = 11
SECONDS = 6
LEAST_SERVED = 0.8
MOST_DELAY = 0.1


def serve(program: Path, clients: int) -> Counter[int]:
    """Each client is a tenant of its own, and sends its next request as soon as it has an answer."""
    with in_cgroup(program, {}) as (service, _), ThreadPoolExecutor(clients) as pool:
        end = time.monotonic() + SECONDS

        def keep_sending(number: int) -> Counter[int]:
            statuses, path = Counter[int](), f"/hold?bytes={HELD_BYTES}&millis={HELD_MILLIS}"
            while time.monotonic() < end:
                status = service.post(path, f"tenant-{number}")
                statuses[status] += time.monotonic() < end
            return statuses

        return +sum(pool.map(keep_sending, range(clients)), Counter[int]())


def under_overload(program: Path) -> list[tuple[bool, str]]:
    fitting, double, eightfold = (serve(program, CLIENTS_THAT_FIT * it) for it in (1, 2, 8))
    verdicts = [(set(fitting) == {200}, f"the load that fits: {dict(fitting)}")]
    for title, statuses in (("twice", double), ("eight times", eightfold)):
        share = statuses[200] / fitting[200]
        is_right = share >= LEAST_SERVED and set(statuses) <= {200, 503}
        verdicts.append(
            (is_right, f"{title} that load: {dict(statuses)}, {share:.0%} as many served")
        )
    return verdicts


def delay_by(case: Case, program: Path) -> tuple[bool, str]:
    with in_cgroup(program, {}) as (service, _), bystanders_at_work(service) as overflowing:
        case.run(service)
    with running(program, [], {}) as service, bystanders_at_work(service) as in_memory:
        case.run(service)
    figures = (
        f"{overflowing.slowest * 1000:.0f} ms, and {in_memory.slowest * 1000:.0f} without a cgroup"
    )
    is_right = overflowing.are_unharmed() and overflowing.slowest < in_memory.slowest + MOST_DELAY
    return is_right, f"{case.name}: a bystander's slowest request takes {figures}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocator", action="append", choices=ALLOCATORS, help="default: all")
    results = []
    for allocator in parser.parse_args().allocator or ALLOCATORS:
        print(allocator)
        program = build(allocator)
        results.append(print_verdicts(under_overload(program)))
        cases = [it for it in CASES if it.overflows or it.name == "twenty bodies"]
        results += [print_verdicts([delay_by(case, program)]) for case in cases]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
