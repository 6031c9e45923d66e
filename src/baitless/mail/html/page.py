"""Following one HTML document, to keep its visible text and links apart from what is hidden."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from baitless.mail import limits
from baitless.mail.glyphs import visible
from baitless.mail.html.folds import FOLDING_TAGS, Folds
from baitless.mail.html.layout import Layouts
from baitless.mail.html.styles import Declarations, Sight, Style, pixels
from baitless.mail.html.stylesheet import Element
from baitless.mail.message import LinkOrigin

_NEVER_SHOWN = frozenset(
    ["title", "style", "script", "template", "noembed", "noframes", "iframe", "datalist", "desc", "metadata"]
)
_LINK_AND_MEDIA_TAGS = frozenset(
    [
        "a",
        "area",
        "base",
        "form",
        "input",
        "button",
        "img",
        "image",
        "meta",
        "iframe",
        "frame",
        "embed",
        "object",
        "svg",
        "v:roundrect",
        "v:rect",
    ]
)
_SPECIAL_TAGS = _NEVER_SHOWN | _LINK_AND_MEDIA_TAGS | FOLDING_TAGS
_REFRESH_TARGET = re.compile(r"""[\d.\s]*[;,]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.I)


@dataclass(slots=True)
class _Target:
    """A link or form, and what has been seen of it."""

    url: str
    origin: LinkOrigin
    element: Element | None = None
    seen: bool = False
    text: str = ""
    image_text: str = ""


def _href(attributes: Mapping[str, str | None]) -> str:
    """An SVG file may give the XLink namespace any prefix."""
    return attributes.get("href") or next(
        (url for name, url in attributes.items() if url and name.endswith(":href")), ""
    )


def _is_clickable_box(element: Element, declared: Declarations) -> bool:
    """Whether an element gives a link something to click without any text: a picture, or a size of its own."""
    if element.tag in ("svg", "video", "v:roundrect", "v:rect") or "url(" in declared.get("background-image", ""):
        return True
    return "height" in declared and element.tag != "img" and (pixels(declared["height"], 100) or 0) > 5


class Page:
    """Follows the events of one document, keeping the style of every open element."""

    def __init__(self, budget: limits.Budget) -> None:
        self.shown: list[str] = []
        self.sights: dict[int, Sight] = {}
        """The places in `shown` that are not in plain sight."""
        self.hidden: list[str] = []
        self.unlinked = ""
        self.image_texts: list[str] = []
        self.embedded_pictures: list[str] = []
        self.targets: list[_Target] = []
        self.base = ""
        self.has_password_field = False
        self.password_actions: list[str] = []
        self.elements: list[Element] = []
        self.has_svg = False
        self._action = ""
        self._layouts = Layouts(budget)
        self._folds = Folds()
        self._current = Element("", {}, Style())
        self._previous_sibling: Element | None = None
        self._anchors: list[_Target] = []
        self._runs: list[tuple[int, _Target | None]] = [(0, None)]
        """Where in `shown` each stretch of one link's text, or of no link's, begins."""
        self._never_shown_depth = 0
        self._in_hidden_run = False

    def stylesheet(self, css: str, attributes: Mapping[str, str | None]) -> None:
        self._layouts.add_stylesheet(css, attributes)

    def start(self, tag: str, attributes: Mapping[str, str | None]) -> bool:
        parent, previous = self._current, self._previous_sibling
        element = Element(tag, attributes, parent.style, parent, previous, previous.position + 1 if previous else 1)
        self._current, self._previous_sibling = element, None
        self.elements.append(element)
        declared, style, separator, capacity, element.names = self._layouts.of(element)
        element.style = style
        if separator or declared is not None:
            self._in_hidden_run = False
        if separator and not style.removed:
            element.separator = separator
            self.shown.append(separator)
        if tag in _SPECIAL_TAGS or capacity is not None or "popover" in attributes:
            element.is_special = True
            self._never_shown_depth += tag in _NEVER_SHOWN
            self._folds.start(element, capacity)
            self._handle_link_or_media(element, declared or {})
        if self._anchors and not self._anchors[-1].seen and _is_clickable_box(element, declared or {}):
            self._anchors[-1].seen = style.is_drawn
        return separator == "\n" and not style.preformatted

    def _handle_link_or_media(self, element: Element, declared: Declarations) -> None:
        """Handle the elements that link, submit or draw something."""
        tag, value = element.tag, element.attributes.get
        url: str | None
        drawn = element.style.is_drawn
        if tag == "svg":
            self.has_svg = True
        elif tag == "base":
            self.base = self.base or (value("href") or "").strip()
        elif tag in ("a", "v:roundrect", "v:rect") and (url := _href(element.attributes)):
            self._anchors.append(_Target(url, "anchor", element))
            self.targets.append(self._anchors[-1])
            self._runs.append((len(self.shown), self._anchors[-1]))
        elif tag == "area" and (url := value("href")):
            self.targets.append(_Target(url, "anchor", seen=drawn, image_text=value("alt") or ""))
        elif tag in ("img", "image") or (tag == "input" and (value("type") or "").lower() == "image"):
            sizes = [pixels(declared.get(side) or value(side), 100) for side in ("width", "height")]
            if drawn and not any(size is not None and size <= 2 for size in sizes):
                self._add_image(value("alt") or "")
                if (picture := value("src") or _href(element.attributes)).startswith("data:"):
                    self.embedded_pictures.append(picture.partition(",")[2])
        elif tag == "meta" and (value("http-equiv") or "").strip().lower() == "refresh":
            if refresh := _REFRESH_TARGET.match(value("content") or ""):
                self.targets.append(_Target(refresh[1], "anchor", seen=True))
        elif tag in ("iframe", "frame", "embed", "object") and (url := value("src") or value("data")):
            self.targets.append(_Target(url, "anchor", seen=drawn))
        elif tag in ("form", "input", "button"):
            if url := value("action" if tag == "form" else "formaction"):
                self.targets.append(_Target(url, "form", seen=drawn))
            kind = (value("type") or "").strip().lower()
            if tag == "form":
                self._action = url or ""
            elif tag == "input" and kind == "password":
                self.has_password_field = True
                self.password_actions.append(self._action)
            elif url and self.has_password_field:
                self.password_actions.append(url)
            if tag == "input" and kind != "hidden":
                self.text(f" {value('value' if kind in ('submit', 'button') else 'placeholder') or ''} ")

    def _add_image(self, alternative: str) -> None:
        self.image_texts.append(alternative)
        if self._anchors:
            anchor = self._anchors[-1]
            anchor.seen, anchor.image_text = True, anchor.image_text or alternative

    def text(self, text: str) -> None:
        style = self._current.style
        if self._never_shown_depth:
            return
        if not style.shows_text:
            self._hide(text)
            # Unreadable text still takes up room, unless it has no size.
            if style.removed or style.font_px < 1 or (style.font_px < 3 and not text.isspace()):
                return
            self.shown.append("\xa0" * len(text) if "█" in text else " ")  # The light squares of a drawn code.
            return
        if not style.preformatted:
            text = text.replace("\n", " ")
        if style.mirrored:
            text = text[::-1]
        if text.isspace():
            self._in_hidden_run = False
            self.shown.append(text)
            return
        for part, sight in self._folds.split(text, style.sight):
            if sight and not part.isspace():
                self.sights[len(self.shown)] = sight
                self._hide(part)
            else:
                self._in_hidden_run = False
            self.shown.append(part)

    def _hide(self, text: str) -> None:
        self.hidden.append(text if self._in_hidden_run else f" {text}")
        self._in_hidden_run = True

    def read(self, effort: Sight) -> str:
        """The text that a reader gets with this much effort."""
        sights = self.sights
        if not sights:
            return lines_of(self.shown)
        return lines_of([" " if sights.get(place, 0) > effort else part for place, part in enumerate(self.shown)])

    def end(self) -> bool:
        element = self._previous_sibling = self._current
        assert element.parent is not None
        self._current = element.parent
        if element.is_special:
            self._folds.end(element)
            self._never_shown_depth -= element.tag in _NEVER_SHOWN
            if self._anchors and self._anchors[-1].element is element:
                self._anchors.pop()
                self._runs.append((len(self.shown), self._anchors[-1] if self._anchors else None))
        if not element.separator:
            return False
        self.shown.append(element.separator)
        self._in_hidden_run = False
        return not self._current.style.preformatted

    def finish(self) -> None:
        """Share out the text that is shown between the links and `unlinked`."""
        linked: dict[int, list[str]] = {}
        unlinked = []
        for (start, anchor), (stop, _) in pairwise([*self._runs, (len(self.shown), None)]):
            text = "".join(self.shown[start:stop])
            if anchor and text:
                linked.setdefault(id(anchor), []).append(text)
                text = "\n" if "\n" in text else " "
            unlinked.append(text)
        for target in self.targets:
            target.text = "".join(linked.get(id(target), ()))
        self.unlinked = "".join(unlinked)


def lines_of(pieces: list[str]) -> str:
    return "\n".join(map(" ".join, filter(None, map(str.split, visible("".join(pieces)).split("\n")))))
