"""The syntax of an Authentication-Results header (RFC 8601). Whether to believe one is decided elsewhere."""

import re
from typing import NamedTuple

MICROSOFT = "mx.microsoft.com"
"""The id of a header that has none, as Microsoft 365 writes it."""

_QUOTED_OR_BRACKET = re.compile(r'\\.|["()]|[^\\"()]+', re.S)
_RESULT = re.compile(r"\s*([\w-]+)(?:\s*/\s*\d+)?\s*=\s*(\w+)(?:\s|\Z)")
_PROPERTY = re.compile(r"(?<!\S)([\w.]++)\s*+=\s*+(\S+)")


class Result(NamedTuple):
    method: str
    outcome: str
    properties: dict[str, str]


def parse_results(header: str) -> tuple[str, tuple[Result, ...]]:
    """The server's id and its results, in lower case."""
    statements = _statements(header)
    # OpenDKIM and OpenDMARC can add the queue id to their name, after a slash.
    server = MICROSOFT if _RESULT.match(statements[0]) else "".join(statements[0].split()[:1]).partition("/")[0]
    return server, tuple(
        Result(found[1], found[2], dict(_PROPERTY.findall(found.string, found.end())))
        for found in map(_RESULT.match, statements)
        if found
    )


def _statements(header: str) -> list[str]:
    """Split at semicolons. Comments and quoted strings can hold a sender's own words, so they never count as syntax."""
    kept: list[str] = []
    depth, quoted = 0, False
    for token in _QUOTED_OR_BRACKET.findall(header.lower()):
        if token == '"' and not depth:
            quoted = not quoted
        elif quoted:
            kept.append(re.sub(r"[\s;=]", "?", token))
        elif token in "()":
            depth = max(0, depth + (1 if token == "(" else -1))
            kept.append(" ")
        elif not depth:
            kept.append(token)
    return "".join(kept).split(";")
