"""A message's way from its scores to a verdict. `Judge._conclude` lists the steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from baitless.bundle import Thresholds
from baitless.detector.cascade import Assessment, Cascade
from baitless.detector.corrections import Corrections
from baitless.detector.correspondents.findings import Doubt
from baitless.detector.correspondents.traits import Content, envelope_of
from baitless.detector.correspondents.weighing import Acquaintance, Level
from baitless.detector.forgeries import weigh_failure
from baitless.detector.password_pages import stranger_given_password
from baitless.detector.policy import Policy, with_attached
from baitless.detector.reasons import Passage, reasons_for, telling_passages
from baitless.detector.reports import scored_forms
from baitless.detector.site import SiteLayer
from baitless.features.authentication import Authentication, authenticate
from baitless.features.render import MAX_BODY_CHARACTERS
from baitless.mail.attachments.pictures import NO_TESSERACT
from baitless.mail.forwards import inline_forward, rejoin_forward
from baitless.mail.message import Message
from baitless.verdict import Reason, Verdict

MAX_ATTACHED_MESSAGES = 16
"""How many attached messages, at any depth, are judged with the one that carries them."""

_NEARLY_EMPTY_CHARACTERS = 20
# Past this a logit is compressed, since sigmoid(37) is 1 in floating point and such scores would tie.
_LINEAR_RANGE = 20.0
_INCOMPLETE = Reason("incomplete", "Part of the message could not be read, so it cannot be cleared.")
_NO_OCR = Reason(
    "ocr_missing",
    "The message is mostly a picture, whose text cannot be read until Tesseract is installed (package tesseract-ocr).",
)


@dataclass(frozen=True, slots=True)
class Explanation:
    """`message` is None when the verdict is `unscanned`. `passages` come from the part of it that decided."""

    verdict: Verdict
    message: Message | None = None
    passages: tuple[Passage, ...] = ()
    assessment: Assessment | None = field(default=None, compare=False, repr=False)
    """The models' view of the message's own words, if it has any."""


@dataclass(frozen=True, slots=True)
class _Part:
    """A message as it was `read`, and a form of it that is `scored`."""

    read: Message
    scored: Message


def score_of(logit: float) -> float:
    """The sigmoid, kept strictly increasing."""
    if abs(logit) > _LINEAR_RANGE:
        logit = math.copysign(_LINEAR_RANGE + math.log1p(abs(logit) - _LINEAR_RANGE), logit)
    return 1 / (1 + math.exp(-logit))


@dataclass(frozen=True)
class Judge:
    cascade: Cascade
    site: SiteLayer | None
    policy: Policy
    thresholds: Thresholds
    first_stage: bool
    acquaintance: Acquaintance | None = None
    corrections: Corrections = field(default_factory=Corrections)

    def __call__(self, messages: Sequence[Message], explain: bool = False) -> list[Explanation]:
        parts = [_parts_of(message, self.policy.own_domains) for message in messages]
        forms = [part.scored for part in chain.from_iterable(parts)]
        scored = iter(self.cascade.assess(forms, first_stage=self.first_stage))
        return [
            self._conclude(message, each, list(islice(scored, len(each))), explain)
            for message, each in zip(messages, parts, strict=True)
        ]

    def _conclude(
        self, message: Message, parts: Sequence[_Part], scored: Sequence[Assessment], explain: bool
    ) -> Explanation:
        """Judge each part, take the worst, then let the site's corrections and its policy have the last word."""
        sender = self._sender(message, delivered=True)
        judged = [self._judge_part(message, sender, *each, explain) for each in zip(parts, scored, strict=True)]
        if has_too_many_attached(message):
            judged.append(Explanation(self._incomplete()))
        own = scored[0] if parts[0].read is message else None
        worst = max(judged, key=_score)
        worst_attached = max((each for each in judged if not _is_own(message, each.message)), key=_score, default=None)
        attached = self._corrected(worst_attached.verdict, message, sender) if worst_attached else None
        verdict = self.policy.apply(message, self._corrected(worst.verdict, message, sender), self.thresholds, attached)
        kind = None if verdict.verdict == "legitimate" else worst.verdict.kind or "other"
        verdict = replace(verdict, kind=kind, notes=_notes(message, scored) + verdict.notes)
        return Explanation(verdict, message, worst.passages, own)

    def _judge_part(
        self, message: Message, carrier: Authentication, forms: _Part, assessment: Assessment, explain: bool
    ) -> Explanation:
        part, is_own = forms.read, _is_own(message, forms.read)
        sender = carrier if is_own else self._sender(part, delivered=False)
        # Whoever forged a message also typed what it seems to forward.
        author = carrier if is_own or part is inline_forward(message) else sender
        if author.status == "failed":
            assessment = self._without_credit(forms.scored, assessment)
        score = score_of(
            self.site.adjust(assessment.logit, assessment.features, part) if self.site else assessment.logit
        )
        verdict = Verdict(verdict=self._outcome(score), score=score)
        passages: tuple[Passage, ...] = ()
        if explain or verdict.verdict != "legitimate":
            passages = telling_passages(forms.scored, assessment, self.cascade)
        if verdict.verdict != "legitimate":
            verdict = replace(verdict, kind=assessment.kind, reasons=reasons_for(assessment, passages))
        elif part.incomplete or assessment.is_cut:
            verdict = self._incomplete()
        content = Content(forms.scored, assessment)
        if self.acquaintance:
            # What a sender passes on is someone else's.
            may_clear = is_own and not (part.attached_messages or part.incomplete or assessment.is_cut)
            verdict = self._among_correspondents(self.acquaintance, verdict, sender, content, may_clear)
        if author.status == "failed":
            verdict = weigh_failure(verdict, author, content, self.thresholds, self._knows)
        if NO_TESSERACT in part.notes:
            verdict = replace(verdict, reasons=(*verdict.reasons, _NO_OCR))
        if host := stranger_given_password(forms.scored):
            verdict = self._password_page(verdict, host)
        if not is_own:
            verdict = self._corrected(verdict, part, sender)
        if part is not message and verdict.verdict != "legitimate":
            verdict = replace(verdict, reasons=(_reason_for_part(message, part), *verdict.reasons))
        return Explanation(verdict, part, passages)

    def _among_correspondents(
        self, site: Acquaintance, verdict: Verdict, sender: Authentication, content: Content, may_clear: bool
    ) -> Verdict:
        """`verdict`, raised by what is odd about the sender, or cleared for a correspondent who is confirmed."""
        envelope = envelope_of(content.message)
        level = "legitimate" if _INCOMPLETE in verdict.reasons else self._outcome(verdict.score or 0.0)
        opinion = site.opinion(envelope, content, sender, level, may_clear=may_clear)
        if opinion.doubt > Doubt.SLIGHT and content.is_guessed:
            content.take(self.cascade.assess([content.message])[0])
            opinion = site.opinion(envelope, content, sender, level, may_clear=may_clear)
        if opinion.verdict == "legitimate":
            if level == "legitimate":
                return verdict
            # The order of scores is kept among the cleared.
            score = (verdict.score or 0.0) * self.thresholds.suspicious / 2
            return Verdict(verdict="legitimate", score=score, reasons=opinion.reasons)
        score = max(verdict.score or 0.0, getattr(self.thresholds, opinion.verdict))
        if opinion.verdict == "suspicious":
            score = min(score, math.nextafter(self.thresholds.phishing, 0))
        reasons = (*opinion.reasons, *verdict.reasons) if opinion.doubt else (*verdict.reasons, *opinion.reasons)
        return Verdict(verdict=opinion.verdict, score=score, kind=opinion.kind or verdict.kind, reasons=reasons)

    def _without_credit(self, message: Message, assessment: Assessment) -> Assessment:
        """`assessment` without what it grants to a brand's own mail, and with no guess in it."""
        if assessment.deciding.encoder is None:
            (assessment,) = self.cascade.assess([message])
        credit = self.cascade.calibration.weights.brand * assessment.terms.brand
        return replace(assessment, logit=assessment.logit - credit, terms=replace(assessment.terms, brand=0.0))

    def _knows(self, domain: str) -> bool:
        return self.policy.names(domain) or bool(self.acquaintance and self.acquaintance.knows(domain))

    def _sender(self, message: Message, delivered: bool) -> Authentication:
        if self.acquaintance:
            return authenticate(message, self.acquaintance.trust, delivered=delivered)
        return self.policy.authenticate(message, delivered=delivered)

    def _incomplete(self) -> Verdict:
        return Verdict(verdict="suspicious", score=self.thresholds.suspicious, reasons=(_INCOMPLETE,))

    def _password_page(self, verdict: Verdict, host: str) -> Verdict:
        """No honest note needs this, so it is phishing whatever its words are."""
        reason = Reason("password_page", f"An attached page asks for a password and sends it to {host}.")
        score = max(verdict.score or 0.0, self.thresholds.phishing)
        return replace(verdict, verdict="phishing", score=score, kind="credential", reasons=(reason, *verdict.reasons))

    def _outcome(self, score: float) -> Level:
        if score >= self.thresholds.phishing:
            return "phishing"
        return "suspicious" if score >= self.thresholds.suspicious else "legitimate"

    def _corrected(self, verdict: Verdict, message: Message, sender: Authentication) -> Verdict:
        """`verdict`, unless a person at the site has marked this message, or another copy of it."""
        if not (self.corrections and (found := self.corrections.find(message, sender))):
            return verdict
        outcome, reason = found
        score = verdict.score if verdict.verdict == outcome else float(outcome == "phishing")
        kept = verdict.reasons if outcome == "phishing" else ()
        return Verdict(verdict=outcome, score=score, kind=verdict.kind, reasons=(reason, *kept))


def _parts_of(message: Message, own_domains: Sequence[str]) -> list[_Part]:
    """The message, those attached to it, and perhaps the message again with its hidden text shown."""
    parts = [_Part(each, form) for each in _judged(message) for form in scored_forms(each, own_domains)]
    # With nothing else to read, what is hidden may be what a client shows. It can only raise the score.
    whole = rejoin_forward(message)
    if len(_shown_text(message)) < _NEARLY_EMPTY_CHARACTERS and whole.hidden_text:
        parts.append(_Part(replace(message, text=message.hidden_text), replace(whole, text=whole.hidden_text)))
    return parts


def _shown_text(message: Message) -> str:
    forward = inline_forward(message)
    return message.text.strip() + (_shown_text(forward) if forward else "")


def _judged(message: Message) -> list[Message]:
    return list(islice(with_attached(message), MAX_ATTACHED_MESSAGES + 1))


def has_too_many_attached(message: Message) -> bool:
    return any(islice(with_attached(message), MAX_ATTACHED_MESSAGES + 1, None))


def _notes(message: Message, scored: Sequence[Assessment]) -> tuple[str, ...]:
    notes = [note for part in _judged(message) for note in part.notes]
    if has_too_many_attached(message):
        notes.append(f"only the first {MAX_ATTACHED_MESSAGES} attached messages were judged")
    if any(each.is_cut for each in scored):
        notes.append(f"only the first {MAX_BODY_CHARACTERS:,} characters of the text were scored")
    return tuple(dict.fromkeys(notes))


def _score(part: Explanation) -> float:
    return part.verdict.score or 0.0


def _is_own(message: Message, part: Message | None) -> bool:
    """Whether `part` is `message` itself, perhaps with its hidden text shown."""
    return part is message or part == replace(message, text=message.hidden_text)


def _reason_for_part(message: Message, part: Message) -> Reason:
    if _is_own(message, part):
        return Reason("hidden_text", "The message shows next to no text, so its hidden text was judged.")
    subject = " ".join(part.subject[:120].split())
    how = "forwarded" if part.is_inline else "attached"
    return Reason("attached_message", f'The verdict is for the {how} message "{subject}".')
