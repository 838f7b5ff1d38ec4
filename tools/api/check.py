#!/usr/bin/env python3
"""Fails if a fact about the released API no longer holds. New facts are always welcome."""

import argparse
import gc
import lzma
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from facts import ALL_FEATURES, AT_MOST, FOR_NOW, NO_FEATURES, Listing, listing
from promises import LOOSENED
from workspace import Workspace

HERE = Path(__file__).resolve().parent
# Raise this when the wording of facts changes, and record the release again with `--root`.
HEADER = "natptr API listing, format 1"
ARRAY_LENGTH = re.compile(r"(?<=; )(\d+)(?=\])")


def read(file: Path) -> Listing:
    header, *lines = lzma.decompress(file.read_bytes()).decode().splitlines()
    if header != HEADER:
        sys.exit(f"{file} starts with '{header}', but this tool reads '{HEADER}'")
    rows = (line.split("\t") for line in lines)
    return {fact: frozenset(features.split()) for fact, features in rows}


def write(file: Path, facts: Listing) -> None:
    lines = [HEADER, *(f"{fact}\t{' '.join(sorted(facts[fact]))}" for fact in sorted(facts))]
    file.write_bytes(lzma.compress("".join(f"{line}\n" for line in lines).encode()))


def subject(fact: str) -> str:
    """What a fact is about, to find the fact that took its place."""
    if AT_MOST in fact:
        return fact.partition(AT_MOST)[0]
    return re.split(rf": | = |{FOR_NOW}| where ", fact, maxsplit=1)[0]


def values(facts: Listing) -> dict[str, str]:
    """The values of the constants that follow NVIDIA's headers."""
    return {subject(fact): fact.partition(FOR_NOW)[2] for fact in facts if FOR_NOW in fact}


def implies(new: str, old: str, moves: set[tuple[str, str]]) -> bool:
    """Whether a fact with other words keeps the promise of the old one."""
    if old in LOOSENED:
        return new == LOOSENED[old]
    if FOR_NOW in old:
        return FOR_NOW in new or new.startswith(f"{subject(old)} = ")
    if AT_MOST in old:
        before, after = (set(fact.partition(AT_MOST)[2].split(" | ")) for fact in (old, new))
        return AT_MOST in new and after - {""} <= before
    # A count that NVIDIA raises takes along the arrays that it sizes.
    parts, new_parts = ARRAY_LENGTH.split(old), ARRAY_LENGTH.split(new)
    return len(parts) == len(new_parts) and all(
        pair[0] == pair[1] or pair in moves for pair in zip(parts, new_parts, strict=True)
    )


def holds_with(features: str, now: frozenset[str]) -> bool:
    if features in (NO_FEATURES, ALL_FEATURES):
        return features in now
    return bool(now & {NO_FEATURES, features, *features.split("+")})


def breaks(released: Listing, current: Listing) -> list[str]:
    by_subject = defaultdict(list)
    for fact in current:
        by_subject[subject(fact)].append(fact)
    counts = values(current)
    moves = {(value, counts[name]) for name, value in values(released).items() if name in counts}
    found = []
    for fact, before in sorted(released.items()):
        related = by_subject[subject(fact)]
        heirs = [fact] if fact in current else [new for new in related if implies(new, fact, moves)]
        now = frozenset().union(*(current[heir] for heir in heirs))
        if not heirs:
            changed = [f"\n  now: {new}" for new in related if new not in released]
            found.append(f"lost: {fact}{''.join(changed[:3])}")
        elif lost := sorted(one for one in before if not holds_with(one, now)):
            found.append(f"lost with features {', '.join(lost)}: {fact}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="store the API as the new release")
    parser.add_argument("--root", type=Path, default=HERE.parents[1], help="the workspace")
    parser.add_argument("--listing", type=Path, default=HERE / "released.txt.xz")
    arguments = parser.parse_args()
    if not arguments.record and not arguments.listing.exists():
        sys.exit(f"{arguments.listing} is missing; --record writes it")
    released = read(arguments.listing) if arguments.listing.exists() else {}
    # The bindings' JSON is millions of objects, which the collector would search again and again.
    gc.disable()
    target = Path(os.environ.get("CARGO_TARGET_DIR", arguments.root / "target")) / "api"
    try:
        current = listing(Workspace(arguments.root, target), released)
    except subprocess.CalledProcessError as error:
        sys.exit(f"cannot list the API, because this failed: {' '.join(error.cmd)}")
    if found := breaks(released, current):
        print(*found, f"{len(found)} facts about the released API no longer hold", sep="\n")
        return 1
    if arguments.record:
        write(arguments.listing, current)
    print(f"{len(released)} released facts hold, and {len(current.keys() - released)} are new")
    return 0


if __name__ == "__main__":
    sys.exit(main())
