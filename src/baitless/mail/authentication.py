"""What a trusted mail server has confirmed about a sender (RFC 8601)."""

import re
from collections.abc import Iterable

from baitless.mail.message import Message

_QUOTED_OR_BRACKET = re.compile(r'\\.|["()]|[^\\"()]+', re.S)
_RESULT = re.compile(r"\s*(dmarc|dkim|spf)(?:\s*/\s*\d+)?\s*=\s*pass(?:\s|\Z)")
_PROPERTIES = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+")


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


def confirmed_domains(message: Message, trusted_server_ids: Iterable[str]) -> frozenset[str]:
    """The lower-case domains for which DMARC, DKIM or SPF passed, according to a server in `trusted_server_ids`.

    Anyone can write such a header under any name, so only the topmost one with a trusted id is believed.
    """
    trusted = {server.strip().lower() for server in trusted_server_ids}
    for header in message.authentication_results:
        server, *results = _statements(header)
        if server.split() and server.split()[0] in trusted:
            return frozenset(filter(None, map(_passed_domain, results)))
    return frozenset()


def _passed_domain(result: str) -> str:
    passed = _RESULT.match(result)
    if not passed:
        return ""
    values = dict(re.findall(r"(?<!\S)([\w.]+)\s*=\s*(\S+)", result))
    identity = next((values[name] for name in _PROPERTIES[passed[1]] if name in values), "")
    domain = identity.rpartition("@")[2].rstrip(".")
    return domain if _DOMAIN.fullmatch(domain) else ""
