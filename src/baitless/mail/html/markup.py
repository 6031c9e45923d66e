"""HTML source to a sequence of start, text and end events, by a tree where that is safe and as a stream where not."""

import re
from collections import Counter
from collections.abc import Mapping
from html import unescape
from typing import Protocol

from selectolax.lexbor import LexborHTMLParser, LexborNode

from baitless.mail.limits import Budget

# The tree builder copies every unclosed formatting element into each later block.
_MAX_FORMATTING_COPIES = 1_000_000
_FORMATTING_TAG = re.compile(r"<(?:font|b|i|u|s|em|strong|big|small|tt|code|nobr|strike)[\s/][^<>]*", re.I)
# It also compares each attribute of a tag with all the earlier ones.
_MAX_TREE_ATTRIBUTES = 500
_TAG_BODY = r"""[^>=]*+(?:=\s*+(?:"[^"]*+"|'[^']*+')?+[^>=]*+)*+"""
_LONG_TAG = re.compile(rf"<[a-zA-Z]{_TAG_BODY}")
_TOKEN = re.compile(rf"<(?:(/?)([a-zA-Z][^\s/>]*+)({_TAG_BODY})>?|!--(?:-?>|.*?(?:--!?>|\Z))|[!?/][^>]*+>?)", re.S)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_ENTITY = re.compile(r"&(?:#[xX]?0*+[0-9a-fA-F]{0,8};?|\w{1,32};)")
_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"]
)
_RAW_TEXT = frozenset(["script", "style", "title", "textarea", "xmp", "iframe", "noembed", "noframes"])
_CLOSED_BY_SIBLING = {
    "td": ("td", "th"), "th": ("td", "th"), "tr": ("td", "th", "tr"), "li": ("li",), "p": ("p",), "div": ("p",),
    "table": ("p",), "a": ("a",), "option": ("option",), "dd": ("dd", "dt"), "dt": ("dd", "dt"),
}  # fmt: skip


class Visitor(Protocol):
    def stylesheet(self, css: str, attributes: Mapping[str, str | None]) -> None:
        """Called for every <style>, before any other event."""

    def start(self, tag: str, attributes: Mapping[str, str | None]) -> bool:
        """True means that white space straight after this tag changes nothing, so it need not be sent."""

    def text(self, text: str) -> None: ...

    def end(self) -> bool:
        """The result is like that of `start`."""


def visit_html(source: str, visitor: Visitor, budget: Budget) -> None:
    """Send `source` to `visitor`, with an `end` for every `start`. Stops early once `budget.html_nodes` is negative."""
    tags = source.count("<")
    if tags <= budget.tree_tags and _is_safe_for_tree(source, tags):
        budget.tree_tags -= tags
        _visit_tree(source, visitor, budget)
    else:
        _visit_stream(source, visitor, budget)


def _is_safe_for_tree(source: str, tags: int) -> bool:
    if tags * tags > _MAX_FORMATTING_COPIES:
        formatting = _FORMATTING_TAG.findall(source)
        if len(set(formatting)) * tags > _MAX_FORMATTING_COPIES:
            return False
    if len(source) < 50_000:
        return True
    long_tags = (tag for tag in _LONG_TAG.findall(source) if len(tag) > 2 * _MAX_TREE_ATTRIBUTES)
    return all(len(_ATTRIBUTE.findall(tag)) <= _MAX_TREE_ATTRIBUTES for tag in long_tags)


def _visit_tree(source: str, visitor: Visitor, budget: Budget) -> None:
    tree = LexborHTMLParser(source)
    for sheet in tree.tags("style"):
        visitor.stylesheet(sheet.text(), sheet.attributes)
    node = tree.root
    ancestors: list[LexborNode] = []
    # The builder can multiply elements but not texts, which `budget.tree_tags` therefore bounds.
    elements_left = budget.html_nodes
    while True:
        if node is None:
            if not ancestors:
                break
            is_spaced = visitor.end()
            node = ancestors.pop().next
        elif node.is_element_node:
            elements_left -= 1
            if elements_left < 0:
                node = None
                continue
            is_spaced = visitor.start(node.tag or "", node.attributes)
            ancestors.append(node)
            node = node.first_child
        else:
            if text := node.text_content:
                visitor.text(text)
            node = node.next
            continue
        if is_spaced and node is not None and node.is_empty_text_node:  # Most texts only indent the source.
            node = node.next
    budget.html_nodes = elements_left


def _unescape(text: str) -> str:
    return (
        _ENTITY.sub(lambda entity: unescape(re.sub("(?<=[#xX])0+(?=.)", "", entity[0])), text) if "&" in text else text
    )


def _attributes(source: str) -> dict[str, str | None]:
    found = _ATTRIBUTE.findall(source)
    return {name.lower(): _unescape(double or single or bare) for name, double, single, bare in reversed(found)}


def _visit_stream(source: str, visitor: Visitor, budget: Budget) -> None:
    """One pass, with the commonest implied end tags but none of the tree builder's repairs."""
    for sheet in re.finditer(r"<style\b([^<>]*+)>(.*?)(?:</style|\Z)", source, re.I | re.S):
        visitor.stylesheet(sheet[2], _attributes(sheet[1]))
        budget.html_nodes -= 1
        if budget.html_nodes < 0:
            return
    stack: list[str] = []
    open_count: Counter[str] = Counter()

    def close() -> str:
        visitor.end()
        open_count[stack[-1]] -= 1
        return stack.pop()

    position = 0
    while position < len(source) and budget.html_nodes >= 0:
        token = _TOKEN.search(source, position)
        if text := source[position : token.start() if token else None]:
            budget.html_nodes -= 1
            visitor.text(_unescape(text))
        if not token:
            break
        budget.html_nodes -= 1
        position, tag = token.end(), (token[2] or "").lower()
        if token[1]:
            while open_count[tag] and tag not in ("body", "html") and close() != tag:
                pass
        elif tag and tag != "head":
            while stack and stack[-1] in _CLOSED_BY_SIBLING.get(tag, ()):
                close()
            visitor.start(tag, _attributes(token[3]) if token[3] else {})
            stack.append(tag)
            open_count[tag] += 1
            if tag in _RAW_TEXT:
                closer = re.compile(f"</{tag}", re.I).search(source, position)
                stop = closer.start() if closer else len(source)
                visitor.text(source[position:stop])
                position = stop
            elif tag in _VOID:
                close()
    while stack:
        close()
