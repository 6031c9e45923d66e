"""The rules of <style> elements that apply on a desktop screen, and the elements they select.

Selectors are matched here rather than by the HTML library, so that the work can be counted and stopped.
"""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from baitless.mail.html.styles import (
    Declarations,
    Style,
    cascade,
    compute_style,
    parse_declarations,
    pixels,
    style_cost,
    without_comments,
)
from baitless.mail.limits import Budget
from baitless.memo import memoised

_SCREEN_WIDTH_PX = 1000
_MAX_COMPOUNDS = 12
_BRACE = re.compile(r"[{}]")
_MEDIA_FEATURE = re.compile(r"\(\s*([\w-]+)\s*(?::\s*([^()]*?)\s*)?\)")
_SELECTOR_PIECE = re.compile(
    r"\s*(?P<combinator>[>+~])\s*|(?P<space>\s+)|(?P<name>[.#]?(?:[\w-]|\\.)+|\*)"
    r"""|\[\s*(?P<attribute>[\w-]+)\s*(?:(?P<operator>[~|^$*]?=)\s*["']?(?P<value>[^\]"']*)["']?\s*i?)?\]"""
    r"|:(?P<pseudo>root|link|first-child|nth-child\([^()]{1,20}\)|not\([.#]?[\w-]+\))"
    r"|:(?P<undecided>(?:first|last|only)-(?:child|of-type)|(?:nth-[a-z-]+|not|is|where|has|lang)\([^()]*\))"
)
_NTH = re.compile(r"(?:([+-]?\d{0,6})n)?([+-]?\d{1,6})?")


@dataclass(slots=True)
class Element:
    """An open element. `names` holds its tag, ".class" and "#id" in lower case; `position` counts from 1."""

    tag: str
    attributes: Mapping[str, str | None]
    style: Style
    parent: "Element | None" = None
    previous: "Element | None" = None
    position: int = 1
    names: Set[str] = frozenset()
    separator: str = ""
    is_special: bool = False
    """Its end may close a link, a fold or a part that is never shown."""


class _Compound(NamedTuple):
    combinator: str
    """How this element relates to the one on its left."""
    names: set[str]
    tests: list[tuple[str, str, str]]


class _Selector(NamedTuple):
    compounds: list[_Compound]
    specificity: int
    key: str
    """A name that its subject must have, or "*"."""
    names: frozenset[str]
    attributes: frozenset[str]
    """Those that it tests in its subject."""
    depends_on_place: bool
    """Of two elements with one tag and the same attributes, it may select only one."""
    has_undecided_test: bool


class _Rule(NamedTuple):
    rank: tuple[int, int]
    """Specificity, then order. No two rules share one, so rules sort by it alone."""
    selector: _Selector
    declarations: Declarations


@memoised(entries=1000, longest=200)
def media_applies(queries: str) -> bool:
    """Whether a media query list holds on a light desktop screen."""
    return any(_query_applies(query.strip()) for query in queries.lower()[:1000].split(","))


def _query_applies(query: str) -> bool:
    words = set(_MEDIA_FEATURE.sub(" ", query).split())
    holds = words <= {"not", "only", "and", "all", "screen"}
    for feature, value in _MEDIA_FEATURE.findall(query):
        if feature in ("min-width", "min-device-width", "max-width", "max-device-width"):
            width = pixels(value) or 0
            holds &= width <= _SCREEN_WIDTH_PX if feature.startswith("min") else width >= _SCREEN_WIDTH_PX
        else:
            holds &= value in ("light", "landscape") or "min-device-pixel-ratio" in feature
    return holds != ("not" in words)


def _rule_blocks(css: str) -> Iterator[tuple[str, str]]:
    """Each selector list with its declarations, leaving out at-rules that do not apply."""
    position = depth = 0
    skipping_from: int | None = None
    selectors = ""
    for brace in _BRACE.finditer(css):
        text, position = css[position : brace.start()], brace.end()
        if brace[0] == "{":
            depth += 1
            selectors = text.rpartition(";")[2].strip().lower()
            if selectors.startswith("@"):
                applies = media_applies(selectors[6:]) if selectors.startswith("@media") else selectors[:6] == "@layer"
                if skipping_from is None and not applies:
                    skipping_from = depth
                selectors = ""
            yield "", ""
        else:
            yield selectors if skipping_from is None else "", text
            selectors = ""
            if skipping_from == depth:
                skipping_from = None
            depth = max(0, depth - 1)


@memoised(entries=4000, longest=100)
def _parse_selector(selector: str) -> _Selector | None:
    """None if `selector` needs a state (:hover) or a feature unknown here."""
    has_undecided_test = False
    compounds = [_Compound("", set(), [])]
    position = 0
    while position < len(selector):
        piece = _SELECTOR_PIECE.match(selector, position)
        if not piece or len(compounds) > _MAX_COMPOUNDS:
            return None
        position = piece.end()
        if piece["combinator"] or piece["space"]:
            compounds.append(_Compound(piece["combinator"] or " ", set(), []))
        elif piece["attribute"]:
            compounds[-1].tests.append((piece["operator"] or "has", piece["attribute"], piece["value"] or ""))
        elif piece["pseudo"] in ("root", "link"):
            compounds[-1].names.add("html" if piece["pseudo"] == "root" else "a")
        elif piece["pseudo"]:
            name, _, argument = piece["pseudo"].replace("first-child", "nth-child(1)").partition("(")
            compounds[-1].tests.append((name, "", argument[:-1].replace(" ", "")))
        elif piece["undecided"]:
            has_undecided_test = True
        elif (name := piece["name"]) not in ("*", None):
            compounds[-1].names.add(re.sub(r"\\(.)", r"\1", name) if "\\" in name else name)
    names, subject = [name for compound in compounds for name in compound.names], compounds[-1]
    tests = sum(len(compound.tests) for compound in compounds)
    return _Selector(
        compounds,
        specificity=sum({"#": 10_000, ".": 100}.get(name[0], 1) for name in names) + 100 * tests,
        key=min(subject.names, default="*"),  # "#" and "." sort before letters, and select fewer elements.
        names=frozenset(names),
        attributes=frozenset(attribute for _, attribute, _ in subject.tests),
        depends_on_place=len(compounds) > 1 or any(test == "nth-child" for test, _, _ in subject.tests),
        has_undecided_test=has_undecided_test,
    )


def _is_nth(position: int, formula: str) -> bool:
    terms = _NTH.fullmatch({"odd": "2n+1", "even": "2n"}.get(formula, formula))
    if not terms:
        return False
    step = 0 if terms[1] is None else int(terms[1] + "1" if terms[1] in "+-" else terms[1])
    distance = position - int(terms[2] or 0)
    return distance == 0 if step == 0 else distance % step == 0 and distance // step >= 0


def _passes(element: Element, test: str, attribute: str, wanted: str) -> bool:
    if test == "not":
        return wanted not in element.names
    if test == "nth-child":
        return _is_nth(element.position, wanted)
    if attribute not in element.attributes:
        return False
    value = (element.attributes[attribute] or "")[:1000].lower()
    match test:
        case "=":
            return value == wanted
        case "~=":
            return wanted in value.split()
        case "^=" | "|=":
            return value.startswith(wanted)
        case "$=":
            return value.endswith(wanted)
    return wanted in value


class Stylesheet:
    """Rules indexed by a name that their subject must have. Matching stops once `budget.style_steps` is spent."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._count = 0
        self._names_seen: set[str] = set()
        self._candidates: dict[tuple[str, str | None, str | None], tuple[set[str], list[_Rule]]] = {}
        self.rules: dict[str, list[_Rule]] = {}
        self.tested_attributes: set[str] = set()

    def add(self, css: str) -> None:
        for selectors, body in _rule_blocks(without_comments(css).replace("<!--", " ").replace("-->", " ")):
            self._budget.style_steps -= 1
            if self._budget.style_steps < 0:
                return
            if selectors and (declarations := parse_declarations(body)):
                for selector in selectors.split(","):
                    if self._budget.style_steps < 0:
                        return
                    self._add_rule(selector.strip(), declarations)

    def _add_rule(self, text: str, declarations: Declarations) -> None:
        self._budget.style_steps -= 5 + len(text) // 4
        if not (text and (selector := _parse_selector(text))):
            return
        # A test that is not decided here is taken to fail for a rule that hides, and to pass for any other, so that
        # doubt leaves text visible.
        if selector.has_undecided_test:
            declared = cascade([declarations], {})
            self._budget.style_steps -= style_cost(declared) + len(declarations) // 2
            if not compute_style(Style(), declared, is_inline=False).shows_text:
                return
        self._count += 1
        self.tested_attributes |= selector.attributes
        rule = _Rule((selector.specificity, self._count), selector, declarations)
        self.rules.setdefault(selector.key, []).append(rule)

    def matching(self, element: Element) -> tuple[list[Declarations], bool]:
        """The declarations that apply to `element`, weakest first, and whether its place has a say in that.

        This also sets its `names`.
        """
        key = element.tag, element.attributes.get("class"), element.attributes.get("id")
        element.names, rules = self._candidates.get(key) or self._index_element(*key)
        self._budget.style_steps -= len(rules) // 8
        found, depends_on_place = [], False
        for _, selector, declarations in rules:
            depends_on_place |= selector.depends_on_place
            compounds = selector.compounds
            # Most rules are for other clients' wrappers, such as ".ExternalClass p", and end at the first test.
            if selector.names <= self._names_seen and self._matches(element, compounds, len(compounds) - 1):
                self._budget.style_steps -= len(declarations) // 8
                found.append(declarations)
        return found, depends_on_place

    def _index_element(self, tag: str, classes: str | None, identifier: str | None) -> tuple[set[str], list[_Rule]]:
        """Remember the names of a new kind of element, and the rules that may select it."""
        names = {tag, *[f".{name}" for name in classes.lower().split()]} if classes else {tag}
        if identifier:
            names.add(f"#{identifier.lower()}")
        self._names_seen |= names
        rules = [rule for name in (*names, "*") if name in self.rules for rule in self.rules[name]]
        rules.sort()
        self._budget.style_steps -= 5 + len(names) + len(rules) // 2
        self._candidates[tag, classes, identifier] = names, rules
        return names, rules

    def _matches(self, element: Element, compounds: list[_Compound], index: int) -> bool:
        combinator, names, tests = compounds[index]
        self._budget.style_steps -= 1 + len(tests)
        if not names <= element.names:
            return False
        for test in tests:
            if not _passes(element, *test):
                return False
        if index == 0:
            return True
        other: Element | None = element
        wanted = compounds[index - 1].names
        while other and (other := other.parent if combinator in " >" else other.previous):
            if self._budget.style_steps < 0:
                break
            if not wanted <= other.names:  # Most ancestors fail here, at less cost than a call.
                self._budget.style_steps -= 1
            elif self._matches(other, compounds, index - 1):
                return True
            if combinator in ">+":
                break
        return False
