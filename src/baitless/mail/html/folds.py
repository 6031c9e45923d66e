"""Text that is drawn, yet out of sight until the reader clicks or scrolls."""

import math
from typing import NamedTuple

from baitless.mail.html.styles import Sight
from baitless.mail.html.stylesheet import Element

# How many characters these show. The content of a player or a canvas is for clients that cannot draw one.
_CAPACITY_BY_TAG = {"select": 40, "textarea": 200} | dict.fromkeys(
    ("video", "audio", "canvas", "meter", "progress", "rp"), 0
)
FOLDING_TAGS = frozenset((*_CAPACITY_BY_TAG, "details", "summary"))


class _Box(NamedTuple):
    element: Element | None
    full_at: float
    """The count of characters in plain sight at which this box, or one around it, has no more room."""
    overflow: Sight


class Folds:
    """Follows the open elements that show only part of their text."""

    def __init__(self) -> None:
        self._boxes = [_Box(None, math.inf, Sight.FOLDED)]
        self._count = 0

    def start(self, element: Element, capacity: int | None) -> None:
        """`capacity` is how many characters the element's styles leave space for."""
        tag, enclosing = element.tag, self._boxes[-1]
        is_closed = (tag == "details" and "open" not in element.attributes) or "popover" in element.attributes
        if (own := 0 if is_closed else _CAPACITY_BY_TAG.get(tag)) is not None or capacity is not None:
            full_at = self._count + min(each for each in (own, capacity) if each is not None)
            overflow = Sight.FAINT if capacity == 0 else enclosing.overflow
            self._boxes.append(_Box(element, min(enclosing.full_at, full_at), overflow))
        elif (
            tag == "summary"
            and enclosing.element
            and enclosing.element is element.parent
            and enclosing.element.tag == "details"
        ):
            # Only the first one is the label that stays in sight.
            other = element.previous
            while other and other.tag != "summary":
                other = other.previous
            if other is None:
                self._boxes.append(self._boxes[-2]._replace(element=element))

    def end(self, element: Element) -> None:
        if self._boxes[-1].element is element:
            self._boxes.pop()

    def split(self, text: str, sight: Sight) -> list[tuple[str, Sight]]:
        """The parts of `text` within and beyond the room that is left. `sight` is what its own style gives it."""
        box = self._boxes[-1]
        if box.full_at == math.inf or sight:
            return [(text, sight)]
        room, length = max(0, int(box.full_at) - self._count), len(" ".join(text.split()))
        if length <= room:
            self._count += length
            return [(text, sight)]
        self._count += room
        cut = max(0, text.rfind(" ", 0, room))
        return [(text[:cut], sight), (text[cut:], box.overflow)]
