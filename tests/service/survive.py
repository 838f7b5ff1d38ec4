#!/usr/bin/env python3
"""Drives the example service through `hazards.py` in a real cgroup, beside a busy process.

It needs the right to make a child of its own memory cgroup, which it removes again, and curl and
libxml2. With `--guest` it boots a kernel with cgroup version 2 instead, which needs Debian.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import guest
from hazards import CASES, Case, Outcome, soon
from loads import CONTAINER_LIMIT, bystanders_at_work
from service import ALLOCATORS, Service, build, child_cgroup, print_verdicts, running

RACE_FACTOR = 4

# Takes the settings, and gives the service with a function that counts its saved reports.
Start = Callable[[dict[str, str]], AbstractContextManager[tuple[Service, Callable[[], int]]]]


@contextmanager
def in_cgroup(
    program: Path, settings: dict[str, str]
) -> Iterator[tuple[Service, Callable[[], int]]]:
    with (
        TemporaryDirectory(dir=program.parent) as folder,
        child_cgroup(CONTAINER_LIMIT) as cgroup,
        running(program, [], settings | {"REPORT_FOLDER": folder}, cgroup) as service,
    ):
        yield service, lambda: len(list(Path(folder).glob("*[0-9].json")))


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            yield
        finally:
            process.kill()


def run(case: Case, start: Start) -> Outcome:
    with start(case.settings) as (service, count_reports):
        began, failure = time.monotonic(), None
        with bystanders_at_work(service) as others:
            try:
                is_right, remark = case.run(service)
            except (OSError, ValueError) as error:
                is_right, remark, failure = False, "", error
        if service.call("GET", "/healthz", "probe")[0] != 200:
            return False, f"the process was killed; {others}"
        remark = f"{failure or remark}; {others}; {time.monotonic() - began:.1f} s"
        if case.overflows:
            is_right &= soon(service, lambda: count_reports() > 0)
            remark += f"; {count_reports()} reports"
        return is_right and others.are_unharmed(), remark


def with_misspelt_setting(program: Path) -> Outcome:
    settings = os.environ | {"NATPTR_MAX_PHYSICAL_BYTE": "200M"}
    ended = subprocess.run(
        [program, "0"], env=settings, capture_output=True, text=True, timeout=60, check=False
    )
    advice = "Did you mean NATPTR_MAX_PHYSICAL_BYTES?"
    return ended.returncode == 1 and advice in ended.stderr, ended.stderr.strip()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocator", action="append", choices=ALLOCATORS, help="default: all")
    parser.add_argument(
        "--rounds", type=int, default=5, help="of each case; races get 4 times that"
    )
    parser.add_argument("--guest", action="store_true", help="the main cases on cgroup version 2")
    parser.add_argument("cases", nargs="*", help="a part of each case's name; default: all")
    options = parser.parse_args()
    cases = [it for it in CASES if any(part in it.name for part in options.cases or [""])]
    cases = [it for it in cases if it.is_main or not options.guest]
    if not cases:
        parser.error("no case has such a name")

    results = []
    for allocator in options.allocator or ALLOCATORS:
        program = build(allocator)
        start: Start = partial(guest.in_cgroup if options.guest else in_cgroup, program)
        results.append(print_verdicts([with_misspelt_setting(program)]))
        with busy_process():
            for case in cases:
                factor = RACE_FACTOR if case.is_a_race and not options.guest else 1
                for _ in range(options.rounds * factor):
                    is_right, remark = run(case, start)
                    results.append(
                        print_verdicts([(is_right, f"{allocator}, {case.name}: {remark}")])
                    )
    print(f"{sum(results)} of {len(results)} passed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
