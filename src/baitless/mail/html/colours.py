"""CSS colours, and whether text in one can be read on another."""

import re
from contextlib import suppress
from functools import lru_cache

Colour = tuple[float, float, float, float]
"""Red, green and blue from 0 to 255, and opacity from 0 to 1."""

BLACK: Colour = (0, 0, 0, 1)
WHITE: Colour = (255, 255, 255, 1)

# Of 255, in every channel. Pale grey small print (#ccc on white, 51 apart) is faint but can be read.
_LEAST_READABLE_DIFFERENCE = 20
_HEXADECIMAL = re.compile("#[0-9a-f]{6}")


@lru_cache(maxsize=1024)
def parse_colour(value: str, *, in_shorthand: bool = False) -> Colour | None:
    """The colour that a CSS value names, or None. `in_shorthand`, it may stand among other values."""
    if _HEXADECIMAL.fullmatch(value):
        red, green, blue = bytes.fromhex(value[1:])
        return red, green, blue, 1
    from tinycss2 import color4, parse_component_value_list

    tokens = parse_component_value_list(value)
    for token in tokens if in_shorthand or len(tokens) == 1 else ():
        with suppress(ValueError, OverflowError, NotImplementedError):  # Such as lab(), which has no conversion.
            if isinstance(colour := color4.parse_color(token), color4.Color):
                red, green, blue, opacity = (min(1, max(0, share)) for share in colour.to("srgb"))
                return 255 * red, 255 * green, 255 * blue, opacity
    return None


def painted_over(top: Colour, below: Colour | None) -> Colour | None:
    """The colour seen where `top` covers `below`. None stands for a picture, whose colours are unknown."""
    opacity = top[3]
    if opacity == 1 or below is None:
        return top if opacity == 1 else None
    red, green, blue = (top[channel] * opacity + below[channel] * (1 - opacity) for channel in range(3))
    return red, green, blue, 1


@lru_cache(maxsize=1024)
def is_readable(text: Colour, background: Colour | None) -> bool:
    if background is None:
        return text[3] * 255 >= _LEAST_READABLE_DIFFERENCE
    return text[3] * max(abs(text[channel] - background[channel]) for channel in range(3)) >= _LEAST_READABLE_DIFFERENCE
