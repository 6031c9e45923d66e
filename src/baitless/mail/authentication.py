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

    Anyone can write such a header, so a server's word on each method is taken only from the topmost header in which
    it reports that method, and only from the run of trusted headers that comes first.
    """
    trusted = {server.strip().lower() for server in trusted_server_ids}
    domains: set[str] = set()
    settled: set[str] = set()
    found_trusted = False
    for header in message.authentication_results:
        server, *results = _statements(header)
        if not server.split() or server.split()[0] not in trusted:
            if found_trusted:
                break
            continue
        found_trusted = True
        for result in results:
            if (passed := _RESULT.match(result)) and passed[1] not in settled:
                values = dict(re.findall(r"(?<!\S)([\w.]+)\s*=\s*(\S+)", result))
                identity = next((values[name] for name in _PROPERTIES[passed[1]] if name in values), "")
                if _DOMAIN.fullmatch(domain := identity.rpartition("@")[2].rstrip(".")):
                    domains.add(domain)
        settled |= {re.split(r"[\s/=]", result.strip())[0] for result in results}
    return frozenset(domains)
