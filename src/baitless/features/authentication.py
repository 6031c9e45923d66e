"""Whether a message is really from the domain in its From line, by what mail servers recorded (RFC 8601, RFC 8617).

Anyone can write such a record under any name. So a pass needs a trusted id, in a place that the sender cannot reach.
A forger gains nothing by writing a failure, so that is believed from anyone.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from baitless.features.domains import domain_of, is_within, normal_address
from baitless.mail.auth_results import MICROSOFT, Result, parse_results
from baitless.mail.message import Message

_IDENTITIES = {"dmarc": ("header.from",), "dkim": ("header.d", "header.i"), "spf": ("smtp.mailfrom",)}
_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+")
_MAX_DOMAIN_CHARACTERS = 253
# Microsoft's reason for a pass that an ARC sealer vouched for, whom the tenant's admin trusts.
_TRUSTED_SEAL = "130"


@dataclass(frozen=True, kw_only=True, slots=True)
class Trust:
    """Whose word a site takes, in lower case. With none, a sender can fail but is never confirmed."""

    server_ids: Collection[str] = ()
    sealers: Collection[str] = ()
    own_domains: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Authentication:
    """What is known of the From domain. `failed` means that it failed DMARC."""

    status: Literal["confirmed", "failed", "unknown"]
    domain: str
    may_be_relayed: bool = False
    """It failed, but shows signs of a mailing list or a forwarder, which break signatures. A forger can add those."""
    is_unconfirmed: bool = False
    """It failed, or a trusted server checked it and nothing passed."""
    is_claimed: bool = False
    """A header with a trusted id says that it passed, but stands where the sender could have written it."""


@dataclass(frozen=True, slots=True)
class _Report:
    """One header."""

    server: str
    results: tuple[Result, ...]

    def says(self, method: str, *outcomes: str) -> bool:
        return any(each.method == method and each.outcome in outcomes for each in self.results)

    @property
    def has_trusted_seal(self) -> bool:
        return any(
            (each.method, each.outcome, each.properties.get("reason")) == ("compauth", "pass", _TRUSTED_SEAL)
            for each in self.results
        )

    @property
    def is_a_check(self) -> bool:
        """Microsoft 365 also writes a header, without SPF, on mail between colleagues, which it does not check."""
        methods = {each.method for each in self.results}
        return "spf" in methods if self.server == MICROSOFT else not methods.isdisjoint(_IDENTITIES)


def authenticate(message: Message, trust: Trust, *, delivered: bool = True) -> Authentication:
    """`delivered` is False for an attached message: it can have failed, but its carrier's sender wrote all of it."""
    domain = normal_address(message.from_address).rpartition("@")[2] if "@" in message.from_address else ""
    if not domain or not message.authentication_results:
        return Authentication("unknown", domain)
    reports = list(map(_parse, message.authentication_results))
    own = reports[: message.own_results] if delivered else []
    trusted = [report for report in own if report.server in trust.server_ids]
    if _confirm(trusted, domain, trust) or _sealed(trusted, message.sealed_results, domain, trust):
        return Authentication("confirmed", domain)
    # The last server's pass outweighs a failure on the way to it, even at a site that has named no server.
    if _fail(reports, domain) and not _confirm(own, domain, trust):
        relayed = bool(message.list_id) or any(report.says("arc", "pass") for report in reports)
        return Authentication("failed", domain, may_be_relayed=relayed, is_unconfirmed=True)
    claims = trusted or _topmost_of_each_method(report for report in reports if report.server in trust.server_ids)
    claimed = _confirm(claims, domain, trust)
    checked = any(report.is_a_check for report in claims)
    return Authentication("unknown", domain, is_unconfirmed=checked and not claimed, is_claimed=claimed)


def own_server_ids(message: Message) -> set[str]:
    """The ids in the headers that the receiving site must have written on a delivered message."""
    return {_parse(header).server for header in message.authentication_results[: message.own_results]} - {""}


def _confirm(reports: Sequence[_Report], domain: str, trust: Trust) -> bool:
    if _fail(reports, domain):
        return False
    for report in reports:
        for result in report.results:
            passed = result.outcome == "pass" or (result.method == "dmarc" and report.has_trusted_seal)
            if passed and (checked := _domain(result)) and is_within(domain, checked):
                return True
        # A user who has logged in can write any From line, and speaks only for the site.
        if report.says("auth", "pass") and any(is_within(domain, own) for own in trust.own_domains):
            return True
    return False


def _fail(reports: Iterable[_Report], domain: str) -> bool:
    """A failure for another domain is from before a list or a forwarder rewrote the From line."""
    site = domain_of(domain).site
    return any(
        (result.method, result.outcome) == ("dmarc", "fail") and domain_of(_domain(result) or domain).site == site
        for report in reports
        # Microsoft 365 sets its DMARC result aside in this way, as it does behind a gateway.
        if not report.says("compauth", "pass", "softpass", "none")
        for result in report.results
    )


def _sealed(reports: Sequence[_Report], sealed_results: Iterable[str], domain: str, trust: Trust) -> bool:
    """Follow the ARC chain back while each step vouches for the one before it. Any sealer may rewrite the message."""
    for report in map(_parse, sealed_results):
        if report.server not in trust.sealers or not any(each.says("arc", "pass") for each in reports):
            break
        reports = [report]
        if _confirm(reports, domain, Trust()):
            return True
    return False


def _topmost_of_each_method(reports: Iterable[_Report]) -> list[_Report]:
    kept: list[_Report] = []
    seen: set[str] = set()
    for report in reports:
        kept.append(_Report(report.server, tuple(each for each in report.results if each.method not in seen)))
        seen.update(each.method for each in report.results)
    return kept


def _parse(header: str) -> _Report:
    return _Report(*parse_results(header))


def _domain(result: Result) -> str:
    """The domain that was checked."""
    names = _IDENTITIES.get(result.method, ())
    identity = next((result.properties[name] for name in names if name in result.properties), "")
    domain = identity.rpartition("@")[2].rstrip(".")
    return normal_address(domain) if len(domain) <= _MAX_DOMAIN_CHARACTERS and _DOMAIN.fullmatch(domain) else ""
