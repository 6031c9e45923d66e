"""The style of each element of one document, from its tag, its attributes and the stylesheets."""

import re
from collections.abc import Mapping, Set

from baitless.mail.html.styles import (
    Declarations,
    Style,
    box_capacity,
    cascade,
    compute_style,
    parse_declarations,
    style_cost,
)
from baitless.mail.html.stylesheet import Element, Stylesheet, media_applies
from baitless.mail.limits import Budget

_BLOCKS = (
    "address article aside blockquote body br caption center dd details dialog div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table tr ul xmp text"
)
_SEPARATORS = dict.fromkeys(_BLOCKS.split(), "\n") | dict.fromkeys(("td", "th", "button", "option", "textarea"), " ")
_DEFAULT_STYLES: dict[str, Declarations] = {
    "pre": {"white-space": "pre"},
    "textarea": {"white-space": "pre", "color": "black", "background-color": "white", "font-size": "medium"},
    "button": {"color": "black", "background-color": "#efefef", "font-size": "medium"},
    "dialog": {"display": "none"},
    "mark": {"color": "black", "background-color": "yellow"},
    **{tag: {"font-size": "smaller"} for tag in ("small", "sub", "sup")},
}
_STYLING_ATTRIBUTES = frozenset(("bgcolor", "background", "color", "size", "text", "hidden", "open", "dir"))
_TAKES_BACKGROUND = frozenset(("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee"))

Layout = tuple[Declarations | None, Style, str, int | None, Set[str]]
"""An element's declarations (None if nothing styles it), its style, what sets its text apart from its neighbours', its
room for text, and its names in selectors."""


def _legacy_colour(value: str | None) -> str:
    value = (value or "").strip().lower()[:100]
    return f"#{value}" if re.fullmatch("[0-9a-f]{6}", value) else value


def _lay_out(tag: str, parent: Style, declared: Declarations) -> tuple[Style, str, int | None]:
    """An element's style, separator and room for text."""
    separator, display = _SEPARATORS.get(tag, ""), declared.get("display", "")
    if display == "inline":
        separator = "\n" if tag == "br" else ""
    elif display.startswith(("block", "flex", "grid", "table", "list")):
        separator = separator or "\n"
    is_inline = not separator and not display.startswith("inline-") and tag != "img"
    # Tables and their cells grow to fit their content, whatever size they are given.
    grows = tag in ("td", "th", "tr", "table") and not display
    style = compute_style(parent, declared, is_inline=is_inline or grows)
    has_box = not (is_inline or grows) or "float" in declared or declared.get("position") in ("absolute", "fixed")
    capacity = box_capacity(declared, style.font_px) if has_box else None
    return style, separator, capacity


class Layouts:
    """Mail repeats a few kinds of element many times, so each is worked out once for each style that it inherits."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._sheet = Stylesheet(budget)
        self._variables: Declarations = {}
        self._link_colour = "#0000ee"
        self._telling_attributes = set(_STYLING_ATTRIBUTES)
        """The attributes that may change a style here, besides the four that `of` always looks at."""
        self._styles: dict[Style, Style] = {}
        """One object for each style, which is kept alive here so that its id can stand for it."""
        self._by_markup: dict[object, Layout] = {}
        self._by_declarations: dict[object, tuple[Declarations, Style, str, int | None]] = {}

    def add_stylesheet(self, css: str, attributes: Mapping[str, str | None]) -> None:
        if (attributes.get("type") or "text/css").lower() == "text/css" and media_applies(
            attributes.get("media") or ""
        ):
            self._sheet.add(css)
            self._telling_attributes |= self._sheet.tested_attributes

    def of(self, element: Element) -> Layout:
        """The layout of `element`, whose style is still its parent's."""
        attributes = element.attributes
        markup: tuple[object, ...]
        if not attributes:
            markup = id(element.style), element.tag
        elif self._telling_attributes.isdisjoint(attributes):
            value, link_colour = attributes.get, "href" in attributes and self._link_colour
            markup = id(element.style), element.tag, value("style"), value("class"), value("id"), link_colour
        else:
            markup = id(element.style), element.tag, *attributes.items()
        return self._by_markup.get(markup) or self._work_out(element, markup)

    def _work_out(self, element: Element, markup: object) -> Layout:
        tag, inherited = element.tag, element.style
        layers, depends_on_place = self._layers(element)
        layout: Layout
        if layers:
            declared = cascade(layers, self._variables)
            self._budget.style_steps -= len(declared) // 2
            key = id(inherited), tag, *declared.items()
            if not (box := self._by_declarations.get(key)):
                self._budget.style_steps -= style_cost(declared)
                style, separator, capacity = _lay_out(tag, inherited, declared)
                box = self._by_declarations[key] = declared, self._styles.setdefault(style, style), separator, capacity
            layout = *box, element.names
        else:
            layout = None, inherited, _SEPARATORS.get(tag, ""), None, element.names
        if not depends_on_place:
            self._by_markup[markup] = layout
        return layout

    def _layers(self, element: Element) -> tuple[list[Declarations], bool]:
        """Like `Stylesheet.matching`, with what the tag and its attributes declare."""
        if element.style.removed or self._budget.style_steps < 0:
            return [], False
        tag, attributes = element.tag, element.attributes
        layers, depends_on_place = self._sheet.matching(element) if self._sheet.rules else ([], False)
        if "href" in attributes or not _STYLING_ATTRIBUTES.isdisjoint(attributes):
            layers.insert(0, self._presentational_hints(tag, attributes))
        if tag in _DEFAULT_STYLES:
            layers.insert(0, _DEFAULT_STYLES[tag])
        if inline := attributes.get("style"):
            layers.append(parse_declarations(inline))
        return layers, depends_on_place

    def _presentational_hints(self, tag: str, attributes: Mapping[str, str | None]) -> Declarations:
        implied = (
            {"display": "none"} if "hidden" in attributes else {"display": "block"} if "open" in attributes else {}
        )
        if tag in _TAKES_BACKGROUND:
            implied["background-color"] = _legacy_colour(attributes.get("bgcolor"))
            if attributes.get("background"):
                implied["background-image"] = "url()"
        if tag == "body":
            implied["color"] = _legacy_colour(attributes.get("text"))
            self._link_colour = _legacy_colour(attributes.get("link")) or self._link_colour
        elif tag == "font":
            implied["color"] = _legacy_colour(attributes.get("color"))
            if attributes.get("size"):
                implied["font-size"] = "medium"  # Even size=0 is drawn at 10 px.
        elif tag == "a" and "href" in attributes:
            implied["color"] = self._link_colour
        elif tag == "bdo":
            implied |= {"unicode-bidi": "bidi-override", "direction": (attributes.get("dir") or "").lower()}
        return implied
