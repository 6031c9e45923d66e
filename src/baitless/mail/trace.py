"""What the receiving servers wrote on top of a message, told apart from what its sender wrote below.

A server puts its lines above all that it was sent, so the topmost Received line is never the sender's. The next one
may be, whatever name it bears.
"""

import re
from collections import Counter
from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from baitless.mail.auth_results import parse_results
from baitless.mail.mime.addresses import parse_mailbox

OWN_RESULTS = "own authentication-results"
"""The field that holds the headers which `count_own_fields` counts. No header has a space in its name."""
SEALED_RESULTS = "sealed results"
"""The field that holds the result of `sealed_results`."""
SENDING_IP = "sending ip"
"""The field that holds the result of `sending_ip`."""

_TRACE_FIELD = re.compile(
    rb"^(received|authentication-results|arc-seal)[ \t]*+:([^\n]*+(?:\n[ \t][^\n]*+)*+)", re.I | re.M
)
# These protocols only pass on mail that a server has already taken, and has put its own Received line on.
_HANDOVER = re.compile(rb"from \S++ (?:\([^()]*+\) |\[[^\s\]]*+\] )*+by \S++ (?:\([^()]*+\) )*+with (?:lmtp|pop3|imap)")
_INSIDE_GMAIL = re.compile(rb"by (?:2002:[\da-f:]++|10\.[\d.]++) with smtp id ")
_GMAIL_BORDER = re.compile(rb"from .* by mx\.google\.com with ")
_MICROSOFT_HOST = rb"[\w.-]+\.(?:outlook|office365|exchangelabs)\.com"
_INSIDE_MICROSOFT = re.compile(
    rb"from %b \([^()]*+\) by %b (?:\([^()]*+\) )?with (?:https|microsoft smtp server)" % ((_MICROSOFT_HOST,) * 2)
)
_MICROSOFT_BORDER = re.compile(rb"from .* by [\w.-]+\.mail\.protection\.outlook\.com ")
_SEALED = re.compile(r"\s*+i\s*+=\s*+(\d++)\s*+;[^;]*+;(.*)", re.S)
_MAX_SEALS = 50
_MAX_HOPS = 20
_CLIENT = re.compile(r"from (\S+)(.*?) ?\bby (\S+)(?: \([^()]*\))*( with (?:lmtp|pop3|imap))?")
_CLIENTS_OWN_WORDS = re.compile(r"\b(?:helo|ehlo|ident)[= ][^\s)]+")
_IP = re.compile(r"(?<![^\s\[(@])(?:ipv6:)?(\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}:[\da-f:.]{2,40})(?=[\s\]):]|\Z)")
# Microsoft 365 passes mail between its own servers on public addresses, those of the last network.
_INNER_NETWORKS = tuple(map(ip_network, (
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
    "::/127", "fc00::/7", "fe80::/10", "2603:1080::/25",
)))  # fmt: skip
_CHECKS = frozenset(("spf", "dkim", "dmarc", "arc", "compauth"))
_OUTCOME = re.compile(r"[a-z]{1,20}")
_MAX_RESULT_CHARACTERS = 4000


def count_own_fields(block: bytes) -> Counter[str]:
    """How many Authentication-Results and ARC-Seal headers, from the top, the receiving site must have written.

    Those stand above the Received line of the server that took the message from outside. Gmail alone puts its
    results right below that line, and does so on every message.
    """
    own: Counter[str] = Counter()
    fields = ((field[1].decode().lower(), field[2]) for field in _TRACE_FIELD.finditer(block))
    # Past a provider's inner lines, headers count only once its border is reached: some mail never crosses that.
    inside: re.Pattern[bytes] | None = None
    above_provider: Counter[str] = Counter()
    for name, value in fields:
        if name != "received":
            own[name] += 1
            continue
        line = b" ".join(value.lower().split())
        if inside is not _INSIDE_GMAIL and _MICROSOFT_BORDER.match(line):
            return own
        # The line quotes the client's own words, which may imitate its syntax.
        if line.split().count(b"by") != 1:
            break
        if inside is _INSIDE_GMAIL and _GMAIL_BORDER.match(line):
            own["authentication-results"] += next(fields, ("",))[0] == "authentication-results"
            return own
        if not inside and _HANDOVER.match(line):
            continue
        if not inside:
            inside = _INSIDE_MICROSOFT if line.startswith(b"from ") else _INSIDE_GMAIL
            above_provider = own.copy()
        if not inside.match(line):
            break
    else:
        return above_provider
    return above_provider if inside else own


def sealed_results(seals: Sequence[str], results: Sequence[str]) -> list[str]:
    """Each ARC-Authentication-Results header, the latest first, with its sealer's domain for its number and id.

    A chain in which a number is missing or repeated gives none.
    """
    if not 0 < len(seals) <= len(results) <= _MAX_SEALS:
        return []
    tags = [dict(tag.partition("=")[::2] for tag in "".join(seal.split()).split(";")) for seal in seals]
    sealers = {each.get("i"): each.get("d", "") for each in tags}
    sealed = {found[1]: found[2] for found in map(_SEALED.match, results) if found}
    numbers = [str(number) for number in range(len(seals), 0, -1)]
    if len(sealed) != len(results) or not all(number in sealed and number in sealers for number in numbers):
        return []
    return [f"{sealers[number]};{sealed[number]}" for number in numbers]


def sending_ip(received: Sequence[str]) -> str:
    """The client of the topmost Received line that crossed the Internet, or "". Lower lines are the sender's word."""
    for line in received[:_MAX_HOPS]:
        hop = _CLIENT.match(" ".join(line[:1000].lower().split()))
        if not hop or hop[4]:
            continue
        # The first word is the client's greeting, unless the server gives no other address.
        found = _IP.search(_CLIENTS_OWN_WORDS.sub("", hop[2])) or _IP.search(hop[1])
        try:
            address = ip_address(found[1] if found else "")
        except ValueError:
            continue
        address = getattr(address, "ipv4_mapped", None) or address
        if not any(address in network for network in _INNER_NETWORKS):
            return str(address)
    return ""


def authentication_summary(headers: Sequence[str]) -> dict[str, str]:
    """Each check's result in the topmost of these Authentication-Results to name it, by the topmost one's server."""
    summary: dict[str, str] = {}
    reports = [parse_results(header[:_MAX_RESULT_CHARACTERS]) for header in headers]
    for server, results in reports:
        if server == reports[0][0]:
            # One good signature among several is enough.
            is_signed = any((each.method, each.outcome) == ("dkim", "pass") for each in results)
            for check, outcome, _ in results:
                if check in _CHECKS and (word := _OUTCOME.match(outcome)):
                    summary.setdefault(check, "pass" if is_signed and check == "dkim" else word[0])
    return summary


def envelope_sender(return_path: str) -> str:
    """The address in a Return-Path. Its domain is the last one, whatever the sender quoted in front of that."""
    if path := re.fullmatch(r"<(.*)@([^\s@<>]+)>", return_path):
        local = re.sub(r"^@[^:]*:", "", path[1])
        return_path = "<{}@{}>".format(re.sub(r'[\s<>()\[\],;:"@\\?]', "", local), path[2])
    return parse_mailbox(return_path)[1]
