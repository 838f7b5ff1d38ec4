"""Draws the soak's readings as an SVG, so that the soak needs nothing but Python."""

import math
from pathlib import Path

WIDTH, HEIGHT = 760, 320
LEFT, RIGHT, TOP, BOTTOM = 50, 740, 40, 280
COLOURS = ("#0072b2", "#d55e00", "#009e73")
MIB_PER_TICK = 32


def write_plot(
    file: Path, minutes: list[float], lines: dict[str, list[float]], limit: tuple[str, float]
) -> None:
    """Plots MiB against minutes, with `limit` as a dashed line."""
    ticks = math.ceil(max(limit[1], *map(max, lines.values())) / MIB_PER_TICK)

    def x(minute: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * minute / minutes[-1], 1)

    def y(mib: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * mib / (ticks * MIB_PER_TICK))

    def text(left: float, top: float, words: object, style: str = 'text-anchor="middle"') -> str:
        return f'<text x="{left}" y="{top}" {style}>{words}</text>'

    def rule(mib: float, style: str) -> str:
        return f'<path d="M{LEFT} {y(mib)}H{RIGHT}" {style}/>'

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for mib in range(0, (ticks + 1) * MIB_PER_TICK, MIB_PER_TICK):
        parts += [rule(mib, 'stroke="#ddd"'), text(LEFT - 20, y(mib) + 4, mib)]
    parts += [text(x(minute), BOTTOM + 16, minute) for minute in range(int(minutes[-1]) + 1)]
    parts += [text(LEFT - 20, TOP - 18, "MiB"), text((LEFT + RIGHT) / 2, BOTTOM + 33, "minutes")]
    for rank, ((name, values), colour) in enumerate(zip(lines.items(), COLOURS, strict=True)):
        points = " ".join(f"{x(at)},{y(mib)}" for at, mib in zip(minutes, values, strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}"/>')
        parts.append(text(LEFT + 60 + 130 * rank, TOP - 18, name, f'fill="{colour}"'))
    parts.append(rule(limit[1], 'stroke="black" stroke-dasharray="6 4"'))
    parts.append(text(RIGHT, TOP - 18, f"dashed: {limit[0]}", 'text-anchor="end"'))

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="13">'
    )
    file.write_text("\n".join([opening, *parts, "</svg>\n"]))
