"""What it means that a sender failed DMARC.

A failure alone proves little: honest bulk mail fails, and so does mail that a list or a forwarder has changed. It is
phishing when the domain is one that the reader trusts, and the message asks for something.
"""

from collections.abc import Callable
from dataclasses import replace

from baitless.bundle import Thresholds
from baitless.detector.correspondents.traits import Content
from baitless.features.authentication import Authentication
from baitless.features.brands import owners_of
from baitless.features.domains import domain_of
from baitless.labels import Kind
from baitless.verdict import Reason, Verdict

_LEADS_ELSEWHERE = frozenset((
    "foreign_link", "ip_link", "lookalike_link", "hosted_link", "shortened_link", "password_form", "risky_attachment",
))  # fmt: skip


def weigh_failure(
    verdict: Verdict,
    sender: Authentication,
    content: Content,
    thresholds: Thresholds,
    is_known: Callable[[str], bool],
) -> Verdict:
    """`verdict`, for a `sender` who failed. `is_known` says whether a domain is the site's or a correspondent's."""
    domain = domain_of(sender.domain)
    is_trusted = not domain.is_free_mail and (bool(owners_of(domain)) or is_known(sender.domain))
    failure = f"The message claims to be from {sender.domain[-100:]}, but failed that domain's DMARC check"
    request = _request(content, sender.may_be_relayed) if is_trusted or _diverts_payments(content) else None
    if not request:
        if verdict.verdict == "legitimate":
            return verdict
        return replace(verdict, reasons=(*verdict.reasons, Reason("dmarc_failure", f"{failure}.")))
    words, kind = request
    reason = Reason("forged_sender", f"{failure}, and {words}.")
    verdict = replace(
        verdict, kind=kind if verdict.kind in (None, "other") else verdict.kind, reasons=(reason, *verdict.reasons)
    )
    if sender.may_be_relayed and verdict.verdict != "phishing":
        return replace(verdict, verdict="suspicious", score=max(verdict.score or 0.0, thresholds.suspicious))
    return replace(verdict, verdict="phishing", score=max(verdict.score or 0.0, thresholds.phishing))


def _diverts_payments(content: Content) -> bool:
    """No bulk mail does this, so it counts from a stranger too, who may be a supplier that was never learned."""
    return bool(content.accounts) and content.changes_bank


def _request(content: Content, may_be_relayed: bool) -> tuple[str, Kind] | None:
    """What the message asks for, in words and as a kind of attack."""
    request = content.request
    if request.changes_bank:
        return "it changes bank details", "payment"
    if request.wants_gift_cards and request.pressures:
        return "it asks for gift cards", "impersonation"
    # Lists add links of their own, and pass on honest invoices.
    if not may_be_relayed:
        if request.asks_to_pay:
            return "it is about making a payment", "payment"
        if not _LEADS_ELSEWHERE.isdisjoint(content.cues):
            return "it has a link or a file that leads elsewhere", content.kind
        if request.names_money and content.message.phone_numbers:
            return "it gives a number to call about money", "callback"
    return ("its words read like a lure", content.kind) if content.words_logit > 0 else None
