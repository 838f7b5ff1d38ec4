#!/usr/bin/env python3
"""Redraws docs/performance.svg from the tables in docs/performance.md."""

import html
import math
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WORKS = ("gpt2-training", "Allocate and free 64 B")
LEFT, PER_DECADE, ROW = 190, 190, 20


def times_of(work: str, page: str) -> list[tuple[float, str]]:
    """The nanoseconds of natptr and of each peer, from the first rows with this title."""
    rows = [[cell.strip() for cell in line.split("|")[1:5]] for line in page.splitlines()]
    first = next(at for at, row in enumerate(rows) if row[:1] == [work])
    last = next(at for at in range(first + 1, len(rows)) if rows[at][:1] != [""])
    peers = [(float(row[3]), row[2]) for row in rows[first:last] if row[3]]
    return sorted([(float(rows[first][1]), "natptr"), *peers])


def main() -> None:
    page, parts, top = (DOCS / "performance.md").read_text(), [], 0
    for work in WORKS:
        top += 30
        title = f"{work}: nanoseconds, on a logarithmic scale"
        parts.append(f'<text x="10" y="{top - 6}" font-weight="bold">{title}</text>')
        for nanos, name in times_of(work, page):
            width = round(PER_DECADE * math.log10(nanos / 5))
            colour = "#d55e00" if name == "natptr" else "#9db4c8"
            parts += [
                f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{html.escape(name)}</text>',
                f'<rect x="{LEFT}" y="{top + 2}" width="{width}" height="15" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6}" y="{top + 14}">{nanos:g}</text>',
            ]
            top += ROW
    size = f'width="760" height="{top + 10}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="white"/>',
        *parts,
        "</svg>\n",
    ]
    (DOCS / "performance.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
