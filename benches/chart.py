"""Draws memory against workspaces. The chart keeps its own points, so each section can renew its part."""

import math
import re
from pathlib import Path

INK, LINE = "#444", "#0b5fcb"


def record(file: Path, measured: dict[int, int]) -> None:
    known = re.findall(r'data-point="(\d+) (\d+)"', file.read_text()) if file.exists() else []
    points = sorted(({int(count): int(mib) for count, mib in known} | measured).items())

    def place(count: int, mib: int) -> tuple[int, int]:
        return round(110 + (math.log10(count) - 3) * 150), round(270 - mib * 0.23)

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 320" width="640">',
        f'<rect width="640" height="320" fill="#fff"/><g font-family="sans-serif" font-size="13" fill="{INK}">',
        '<text x="12" y="20">Resident MiB after a sweep, by number of workspaces</text>',
    ]
    for mib in range(0, 1001, 250):
        y = place(1000, mib)[1]
        parts.append(f'<path d="M60 {y}H620" stroke="#ddd"/><text x="52" y="{y + 4}" text-anchor="end">{mib}</text>')
    line = " ".join("{},{}".format(*place(*point)) for point in points)
    parts.append(f'<polyline points="{line}" fill="none" stroke="{LINE}" stroke-width="2"/>')
    for count, mib in points:
        x, y = place(count, mib)
        parts.append(f'<circle data-point="{count} {mib}" cx="{x}" cy="{y}" r="4" fill="{LINE}"/>')
        parts.append(
            f'<g text-anchor="middle"><text x="{x}" y="{y - 12}">{mib}</text><text x="{x}" y="295">{count:,}</text></g>'
        )
    file.write_text("\n".join([*parts, "</g></svg>\n"]))
