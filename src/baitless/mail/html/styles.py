"""Whether an element's text can be seen, given its CSS declarations and what it inherits."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from baitless.mail.html.colours import BLACK, WHITE, Colour, is_readable, painted_over, parse_colour
from baitless.memo import memoised

Declarations = dict[str, str]
"""Lower-case properties and values. An important declaration's property starts with "!"."""

_VISIBILITY_PROPERTIES = frozenset((
    "display", "visibility", "content-visibility", "opacity", "filter", "font", "font-size", "color",
    "-webkit-text-fill-color", "background", "background-color", "background-image", "overflow", "overflow-x",
    "overflow-y", "width", "height", "max-width", "max-height", "min-width", "min-height", "position", "left", "top",
    "right", "margin-left", "margin-top", "text-indent", "clip", "clip-path", "transform", "scale", "white-space",
    "direction", "unicode-bidi", "text-shadow", "float", "zoom",
))  # fmt: skip
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6})\s?|(.))")
_DECLARATION = re.compile(r"""(?:[^;"'(]++|"[^"]*+"|'[^']*+'|\([^()]*+\)|["'(])++""")
_IMPORTANT = re.compile(r"!\s*important\s*\Z")
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_LENGTH = re.compile(r"(?:calc\(\s*)?([+-]?(?:\d{1,12}(?:\.\d*)?|\.\d+))([a-z%]*)\s*\)?")
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]{1,12}(?:px|pt|r?em|%))(?=[\s/]|\Z)")
_NO_AREA = re.compile(r"rect\((?:\s*[01](?:px)?[\s,]*){4}\)|inset\(\s*(?:[5-9]\d|100)%\s*\)|circle\(\s*0(?:px|%)?[\s)]")
_SCALED_TO_NOTHING = re.compile(r"scale[xy]?\(\s*0(?:\.0\d*)?\s*[,)]|translate[xy]?\(\s*-\d{4}|opacity\(\s*0%?\s*\)")
_PIXELS_PER_UNIT = {
    "": 1,
    "px": 1,
    "pt": 4 / 3,
    "pc": 16,
    "in": 96,
    "cm": 37.8,
    "mm": 3.78,
    "rem": 16,
    "vw": 10,
    "vh": 8,
}
_SHARE_OF_FONT = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_SIZE_KEYWORDS = frozenset(
    ["xx-small", "x-small", "small", "medium", "large", "x-large", "xx-large", "xxx-large", "initial"]
)
_SMALLEST_READABLE_PX = 3
_FAINTEST_OPACITY = 0.08
_SMALLEST_PLAIN_PX = 6
_FAINTEST_PLAIN_OPACITY = 0.2
_OFF_SCREEN_PX = 900
_PARTLY_OFF_SCREEN_PX = 300
_COLUMN_PX = 800
_SCALE = re.compile(r"scale[xy]?\(([^()]*)\)")
_MAX_VARIABLES = 200
_LONGEST_VALUE = 300
_OVERFLOW = ("overflow", "overflow-x", "overflow-y")
_BOX_PROPERTIES = frozenset((
    "opacity", "filter", "overflow", "overflow-x", "overflow-y", "position", "margin-left", "margin-top", "clip-path",
    "transform", "scale", "content-visibility",
))  # fmt: skip


class Sight(IntEnum):
    """How much effort it takes to read text that is drawn."""

    PLAIN = 0
    FOLDED = 1
    """A click or a scroll shows it, and so does a client that ignores the fold."""
    FAINT = 2
    """It is too small, too pale or too far aside to read, unless a client or a zoom makes up for that."""


class Style(NamedTuple):
    """What an element passes on to its content. A `background` of None is a picture."""

    removed: bool = False
    """Nothing inside can be seen, whatever styles it has."""
    invisible: bool = False
    font_px: float = 16
    colour: Colour = BLACK
    background: Colour | None = WHITE
    preformatted: bool = False
    mirrored: bool = False
    text_off_screen: bool = False
    """Text is indented off the screen, while boxes and their pictures stay."""
    shows_text: bool = True
    scale: float = 1
    opacity: float = 1
    sight: Sight = Sight.PLAIN

    @property
    def is_drawn(self) -> bool:
        return not (self.removed or self.invisible)


def without_comments(css: str) -> str:
    return _COMMENT.sub(" ", css) if "/*" in css else css


def _unescape(match: re.Match[str]) -> str:
    return match[2] or chr(min(int(match[1], 16), 0x7F)).lower()


@memoised(entries=4000, longest=600)
def parse_declarations(css: str) -> Declarations:
    """The declarations in `css` that bear on what can be seen."""
    css = without_comments(css).lower()
    if "\\" in css:
        css = _ESCAPE.sub(_unescape, css)
    written = _DECLARATION.findall(css) if "url(" in css or '"' in css or "'" in css else css.split(";")
    declarations = dict(chain.from_iterable(map(_parse_declaration, written)))
    if len(declarations) > _MAX_VARIABLES:
        kept = enumerate(declarations.items())
        return {name: value for place, (name, value) in kept if place < _MAX_VARIABLES or "--" not in name[:3]}
    return declarations


@memoised(entries=10_000, longest=150)
def _parse_declaration(declaration: str) -> Sequence[tuple[str, str]]:
    name, _, value = declaration.partition(":")
    name = name.strip()
    if name not in _VISIBILITY_PROPERTIES and not name.startswith("--"):
        return ()
    value, important = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
    longhands = _longhands(name, value.strip()[:_LONGEST_VALUE])
    return [(f"!{longhand}", setting) for longhand, setting in longhands] if important else longhands


def _longhands(name: str, value: str) -> list[tuple[str, str]]:
    if name == "font":
        size = _FONT_SIZE.search(value)
        return [("font-size", size[1])] if size else []
    if name == "background":
        return [("background-color", value), ("background-image", value)]
    return [(name, value)] if value else []


def cascade(layers: list[Declarations], variables: Declarations) -> Declarations:
    """Merge `layers`, weakest first. Custom properties are moved to `variables` for the whole document."""
    merged: Declarations = {}
    for layer in layers:
        merged |= layer
    names = "".join(merged)
    if "!" in names or "--" in names:
        for name in [name for name in merged if name[0] == "!"]:
            merged[name[1:]] = merged.pop(name)
        for name in [name for name in merged if name[:2] == "--"]:
            variables[name] = merged.pop(name)
    if "var(" in "".join(merged.values()):
        for name, value in merged.items():
            value = _VARIABLE.sub(lambda use: variables.get(use[1], use[2] or ""), value, count=4)
            merged[name] = value.strip()[:_LONGEST_VALUE]
    return merged


def pixels(value: str | None, font_px: float = 16) -> float | None:
    """A CSS length in pixels, or None. Percentages are taken of `font_px`."""
    length = _LENGTH.fullmatch(value) if value else None
    if not length:
        return None
    if length[2] in _SHARE_OF_FONT:
        return float(length[1]) * _SHARE_OF_FONT[length[2]] * font_px
    return float(length[1]) * _PIXELS_PER_UNIT[length[2]] if length[2] in _PIXELS_PER_UNIT else None


def _is_tiny(declared: Declarations, side: str) -> bool:
    sizes = [pixels(declared.get(name), 100) for name in (side, f"max-{side}")]
    return (
        any(size is not None and 0 <= size <= 1 for size in sizes) and (pixels(declared.get(f"min-{side}")) or 0) <= 1
    )


def _clips(declared: Declarations) -> bool:
    """Whether a box cuts off or scrolls what does not fit in it."""
    if declared.keys().isdisjoint(_OVERFLOW):
        return False
    return any(declared.get(name, "").replace("visible", "").strip() for name in _OVERFLOW)


def _box_is_hidden(declared: Declarations, *, is_inline: bool) -> bool:
    for name in ("opacity", "scale"):
        if (share := pixels(declared.get(name), 1)) is not None and share < _FAINTEST_OPACITY:
            return True
    positioned = declared.get("position") in ("absolute", "fixed", "relative")
    out_of_flow = declared.get("position") in ("absolute", "fixed")
    has_box = out_of_flow or not is_inline or "float" in declared
    if has_box and _clips(declared) and (_is_tiny(declared, "height") or _is_tiny(declared, "width")):
        return True
    offsets = (
        "margin-left",
        *(("margin-top",) if has_box else ()),
        *(("left", "top") if positioned else ()),
    )
    if any((pixels(declared.get(name)) or 0) <= -_OFF_SCREEN_PX for name in offsets):
        return True
    if out_of_flow and any((pixels(declared.get(name)) or 0) >= 5 * _OFF_SCREEN_PX for name in ("left", "right")):
        return True
    return bool(
        declared.get("content-visibility") == "hidden"
        or _NO_AREA.search(declared.get("clip-path", "") + (declared.get("clip", "") if out_of_flow else ""))
        or _SCALED_TO_NOTHING.search((declared.get("transform", "") if has_box else "") + declared.get("filter", ""))
    )


def box_capacity(declared: Declarations, font_px: float) -> int | None:
    """About how many characters a box shows, if it clips or scrolls the rest."""
    if not _clips(declared):
        return None
    height, width = _size(declared, "height", font_px), _size(declared, "width", font_px)
    font_px = max(font_px, 2 * _SMALLEST_PLAIN_PX)
    if height is None:
        return 0 if width is not None and width < font_px else None
    return int(height // font_px) * int(min(_COLUMN_PX if width is None else width, _COLUMN_PX) * 2 // font_px)


def _size(declared: Declarations, side: str, font_px: float) -> float | None:
    values = [value for name in (side, f"max-{side}") if (value := declared.get(name)) and "%" not in value]
    sizes = [size for value in values if (size := pixels(value, font_px)) is not None and size >= 0]
    return max(min(sizes), pixels(declared.get(f"min-{side}"), font_px) or 0) if sizes else None


def _scale(declared: Declarations, *, is_inline: bool) -> float:
    """The factor by which an element shrinks or grows its content."""
    transforms = [] if is_inline else [*_SCALE.findall(declared.get("transform", "")), declared.get("scale", "")]
    scale = 1.0
    for value in (*transforms, declared.get("zoom", "")):
        scale *= min((abs(pixels(each, 1) or 1) for each in value.replace(",", " ").split()), default=1)
    return scale


def _is_partly_off_screen(declared: Declarations) -> bool:
    return declared.get("position") in ("absolute", "fixed") and any(
        (pixels(declared.get(side)) or 0) <= -_PARTLY_OFF_SCREEN_PX for side in ("left", "top")
    )


def style_cost(declared: Declarations) -> int:
    """The steps that `compute_style` takes. Parsing colours dominates."""
    get = declared.get
    return 20 + len(get("color", "") + get("background-color", "") + get("-webkit-text-fill-color", "")) // 4


def compute_style(parent: Style, declared: Declarations, *, is_inline: bool) -> Style:
    """The style of an element with these declarations inside `parent`."""
    if parent.removed:
        return parent
    if declared.get("display") == "none" or (
        not _BOX_PROPERTIES.isdisjoint(declared) and _box_is_hidden(declared, is_inline=is_inline)
    ):
        return Style(removed=True, shows_text=False)
    _, invisible, font_px, colour, background, preformatted, mirrored, text_off_screen, _, scale, opacity, _ = parent
    if value := declared.get("visibility"):
        invisible = value in ("hidden", "collapse") or (invisible and value not in ("visible", "initial"))
    if value := declared.get("font-size"):
        size = 16 if value in _SIZE_KEYWORDS or value.startswith(("clamp(", "max(")) else pixels(value, font_px)
        font_px = size if size is not None and size >= 0 else font_px
        if value == "smaller":  # Browsers keep a least size for this keyword.
            font_px = max(font_px / 1.2, min(font_px, _SMALLEST_READABLE_PX))
    if value := declared.get("-webkit-text-fill-color") or declared.get("color"):
        colour = BLACK if value in ("initial", "windowtext") else parse_colour(value) or colour
    image = declared.get("background-image", "")
    if (value := declared.get("background-color")) and (
        paint := colour if value == "currentcolor" else parse_colour(value, in_shorthand=value == image)
    ):
        background = painted_over(paint, background)
    if "url(" in image or "gradient(" in image or declared.get("text-shadow", "none") != "none":
        background = None
    if value := declared.get("white-space"):
        preformatted = value.startswith(("pre", "break-spaces"))
    if "override" in declared.get("unicode-bidi", ""):
        mirrored = declared.get("direction") == "rtl"
    if not is_inline and (indent := pixels(declared.get("text-indent"))) is not None:
        text_off_screen = indent <= -_OFF_SCREEN_PX
    shows_text = (
        not (invisible or text_off_screen) and font_px >= _SMALLEST_READABLE_PX and is_readable(colour, background)
    )
    if "zoom" in declared or not _BOX_PROPERTIES.isdisjoint(declared):
        scale *= _scale(declared, is_inline=is_inline)
        opacity *= 0 if _is_partly_off_screen(declared) else min(1, pixels(declared.get("opacity"), 1) or 1)
    sight = Sight.FAINT if font_px * scale < _SMALLEST_PLAIN_PX or opacity < _FAINTEST_PLAIN_OPACITY else Sight.PLAIN
    return Style(
        False, invisible, font_px, colour, background, preformatted, mirrored, text_off_screen, shows_text, scale,
        opacity, sight,
    )  # fmt: skip
