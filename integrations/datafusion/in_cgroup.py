#!/usr/bin/env python3
"""Shows that queries over ten times their budget spill or fail cleanly in a cgroup.

It needs the right to make a child of its own memory cgroup, which it removes again.
"""

import json
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path.append(str(FOLDER.parents[1] / "tests/service"))

from service import MIB, cargo_build, child_cgroup, joining, print_verdicts

BUDGET = 128 * MIB
CONTAINER_LIMIT = 192 * MIB
# DataFusion builds its function tables at their first use, and keeps them.
MOST_LEFT = 128 << 10


@cache
def program() -> Path:
    return cargo_build(FOLDER, "--example", "oversized")


def run(kind: str, pool: str, *settings: str) -> subprocess.CompletedProcess[str]:
    query = [str(program()), kind, str(BUDGET // MIB), pool]
    with child_cgroup(CONTAINER_LIMIT) as cgroup:
        command = [*joining(cgroup), "env", *settings, *query]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=1800, check=False)


def in_budget(kind: str, culprit: str | None = None) -> tuple[bool, str]:
    """The query must spill and give the right answer, or else fail and name `culprit`."""
    process = run(kind, "budget")
    if process.returncode != 0:
        return False, f"{kind}: the process ended with status {process.returncode}"
    figures = json.loads(process.stdout)
    error, spilled = figures["error"], figures["spilled_bytes"]
    if error:
        passed = culprit is not None and culprit in error and "Resources exhausted" in error
    else:
        passed = culprit is None and spilled > 9 * BUDGET
    passed &= figures["left_reserved_bytes"] == 0 and figures["left_bytes"] < MOST_LEFT
    outcome = error or f"the right answer, after spilling {spilled // MIB} MiB"
    peak, left = figures["peak_bytes"] // MIB, figures["left_bytes"] >> 10
    return passed, f"{kind}: peak {peak} MiB, {left} KiB left; {outcome}"


def without_budget(kind: str) -> tuple[bool, str]:
    # natptr's default limits follow the cgroup, and would stop the query before the kernel does.
    lifted = ("NATPTR_MAX_BYTES=none", "NATPTR_MAX_PHYSICAL_BYTES=none")
    status = run(kind, "unbounded", *lifted).returncode
    return status == -signal.SIGKILL, f"{kind} without a budget must be killed: status {status}"


def main() -> int:
    print(f"a budget of {BUDGET // MIB} MiB in a cgroup of {CONTAINER_LIMIT // MIB} MiB")
    results = [print_verdicts([in_budget(kind)]) for kind in ("sort", "merge-join", "grouping")]
    results.append(print_verdicts([in_budget("hash-join", culprit="HashJoinInput")]))
    results.append(print_verdicts([without_budget(kind) for kind in ("sort", "hash-join")]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
