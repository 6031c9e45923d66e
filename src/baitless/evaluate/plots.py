"""Line plots as inline SVG, so that the report needs no plotting library, script or second file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_WIDTH, _HEIGHT = 360, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 342, 12, 254


@dataclass(frozen=True)
class Axis:
    """Shares from `lowest` to 1. An axis that does not start at 0 is logarithmic."""

    title: str
    lowest: float = 0.0

    def position(self, value: float) -> float:
        if not self.lowest:
            return value
        return 1 - math.log(max(value, self.lowest)) / math.log(self.lowest)

    @property
    def ticks(self) -> list[float]:
        if not self.lowest:
            return [step / 4 for step in range(5)]
        return [10.0**power for power in range(round(math.log10(self.lowest)), 1)]


@dataclass(frozen=True)
class Line:
    """`style` is a CSS class of the report."""

    style: str
    xs: Sequence[float]
    ys: Sequence[float]
    dots: bool = False


def plot(title: str, across: Axis, up: Axis, lines: Sequence[Line]) -> str:
    def x(value: float) -> float:
        return round(_LEFT + across.position(value) * (_RIGHT - _LEFT), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - up.position(value) * (_BOTTOM - _TOP), 1)

    parts = [
        f'<path class="grid" d="M{x(tick)} {_TOP}V{_BOTTOM}"/>'
        f'<text x="{x(tick)}" y="{_BOTTOM + 17}" text-anchor="middle">{100 * tick:g}%</text>'
        for tick in across.ticks
    ]
    parts += [
        f'<path class="grid" d="M{_LEFT} {y(tick)}H{_RIGHT}"/>'
        f'<text x="{_LEFT - 6}" y="{y(tick) + 4}" text-anchor="end">{100 * tick:g}%</text>'
        for tick in up.ticks
    ]
    parts.append(
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{escape(across.title)}</text>'
        f'<text transform="translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)" text-anchor="middle">'
        f"{escape(up.title)}</text>"
    )
    for line in lines:
        points = [(x(along), y(height)) for along, height in zip(line.xs, line.ys, strict=True)]
        parts.append(f'<polyline class="{line.style}" points="{" ".join(f"{a},{b}" for a, b in points)}"/>')
        parts += [f'<circle class="{line.style}" cx="{a}" cy="{b}" r="3"/>' for a, b in points if line.dots]
    return (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg></figure>'
    )
