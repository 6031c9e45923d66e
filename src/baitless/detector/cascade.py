"""From messages to calibrated logits: the linear model reads all, and the encoder reads what is in doubt.

What a message asks for is scored from its words alone. Its sender and links are read apart, and can only add to that.
"""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from baitless.bundle import TOKENIZER, Bundle
from baitless.detector.backends import Backend, Device, Floats, open_backend, uses_gpu
from baitless.detector.calibration import Calibration, FirstStage, Terms, logit_of
from baitless.detector.kinds import KindHead
from baitless.detector.linear import LinearModel
from baitless.errors import BundleError
from baitless.features.cues import CUE_CODES
from baitless.features.normalise import normalise
from baitless.features.render import MAX_BODY_CHARACTERS, RENDERER_VERSION, Rendered, render, request_header
from baitless.features.tokenizer import MailTokenizer
from baitless.features.windows import passages_of, to_windows
from baitless.labels import Kind
from baitless.mail.message import Message

LINEAR_WEIGHTS = "linear.safetensors"
# The cost of a later passage stops growing here, or enough padding would outweigh any lure.
_MOST_PASSAGES_CHARGED = 34
# The subject and a sentence or two name an attack nearly as well as a whole window.
_NAMING_TOKENS = 48
_UNREAD = np.zeros(0, np.float32)


@dataclass(kw_only=True, slots=True)
class Reading:
    """One passage of a message, and what the models make of its words."""

    passage: str
    source: str
    """The text that the passage was rendered from."""
    attachment: str | None = None
    """The name of the file that holds that text."""
    cost: float = 0.0
    linear: float = 0.0
    encoder: float | None = None
    encoding: Floats = field(default_factory=lambda: _UNREAD)


@dataclass(kw_only=True, slots=True)
class Assessment:
    """The models' view of one message, less the messages attached to it. Its score is the sigmoid of `logit`."""

    rendered: Rendered
    readings: list[Reading]
    """The passages worth the encoder's time. In the end, the one that decided comes first."""
    is_cut: bool
    """The text goes on past `MAX_BODY_CHARACTERS`."""
    terms: Terms = field(default_factory=Terms)
    logit: float = -math.inf
    kind: Kind = "other"

    @property
    def deciding(self) -> Reading:
        return self.readings[0]

    @property
    def features(self) -> Floats:
        """The encoder's features for the deciding passage, then 0 or 1 for each cue."""
        fired = {cue.code for cue in self.rendered.cues}
        return np.concatenate([self.deciding.encoding, np.array([code in fired for code in CUE_CODES], np.float32)])


class Cascade:
    """The models of one bundle. The encoder is loaded when a message first needs it."""

    def __init__(self, bundle: Bundle, device: Device = "auto", popular_sites: Container[str] = ()) -> None:
        if bundle.info.renderer_version > RENDERER_VERSION:
            raise BundleError(
                f"the bundle {bundle.folder} was trained with renderer version {bundle.info.renderer_version}, "
                f"and this release has version {RENDERER_VERSION}: upgrade baitless"
            )
        self.bundle, self._popular_sites, self._form = bundle, popular_sites, bundle.info.input
        self.on_gpu = uses_gpu(bundle, device)
        self.calibration = Calibration.of(bundle)
        self.linear = LinearModel.load(bundle.path(LINEAR_WEIGHTS)) if LINEAR_WEIGHTS in bundle else None
        self._kinds = KindHead.load(bundle)
        self._phishing_logit = logit_of(bundle.info.thresholds.phishing)

    @cached_property
    def backend(self) -> Backend:
        return open_backend(self.bundle, self.on_gpu)

    @cached_property
    def tokenizer(self) -> MailTokenizer:
        path = self.bundle.path(TOKENIZER)
        try:
            return MailTokenizer.load(path, self.bundle.info.encoder.special_tokens)
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise BundleError(f"{path} is damaged: {error}") from error

    def assess(self, messages: Sequence[Message], *, first_stage: bool = False) -> list[Assessment]:
        """A message's logit is that of its worst passage, so harmless text around a lure cannot clear it."""
        assessments, size = list(map(self._skim, messages)), self.bundle.info.encoder.window_tokens
        if first_stage and (stage := self.calibration.first_stage):
            self._read_what_is_in_doubt(assessments, stage, min(size, stage.window_tokens or size))
        else:
            self._read(assessments, slice(None), size)
            self._weigh_header(assessments, size)
        return assessments

    def _read_what_is_in_doubt(self, assessments: Sequence[Assessment], stage: FirstStage, size: int) -> None:
        """Further reading can only raise a logit, so it stops at `phishing`, or where that is out of reach."""
        doubtful, sure = [], []
        for each in assessments:
            if each.logit > stage.phishing_above and not each.rendered.is_brands_own:
                sure.append(each)
            elif each.logit >= stage.legitimate_below:
                doubtful.append(each)
                each.readings[1:] = [
                    later for later in each.readings[1:] if self._guess(each, later) >= stage.legitimate_below
                ]
        if self._kinds:
            guesses = [each.logit for each in sure]
            self._read(sure, slice(0, 1), min(size, _NAMING_TOKENS))
            for each, guess in zip(sure, guesses, strict=True):
                each.logit = guess
        self._read(doubtful, slice(0, 1), size)
        doubtful = [each for each in doubtful if each.logit < self._phishing_logit]
        self._read([each for each in doubtful if each.readings[1:]], slice(1, None), size)
        evidence = self.calibration.weights.encoder_evidence * stage.evidence_slope
        self._weigh_header(
            [
                each
                for each in doubtful
                if stage.legitimate_below - evidence * each.terms.linear_evidence <= each.logit < self._phishing_logit
            ],
            size,
        )

    def _guess(self, assessment: Assessment, reading: Reading) -> float:
        other = replace(assessment, readings=[reading], terms=replace(assessment.terms))
        self._decide(other)
        return other.logit

    def _skim(self, message: Message) -> Assessment:
        """The linear model's reading of every passage, with the encoder's part guessed."""
        calibration, linear = self.calibration, self.linear
        rendered = render(message, self._form, with_cues=calibration.cues, popular_sites=self._popular_sites)
        readings, left = [], MAX_BODY_CHARACTERS
        for source, body, attachment in self._texts(message, rendered):
            passages = passages_of(body[: max(left, 0)], self._form)
            left -= len(body)
            cost = calibration.later_passage_cost * math.log(min(len(passages), _MOST_PASSAGES_CHARGED))
            readings += [
                Reading(passage=passage, source=source, attachment=attachment, cost=cost if number else 0.0)
                for number, passage in enumerate(passages)
            ]
        assessment = Assessment(rendered=rendered, readings=readings, is_cut=left < 0)
        if linear:
            evidence = 0.0
            if not self._form.request_apart:
                evidence = linear.header_logit(rendered.header)
            elif rendered.has_warnings:
                assessment.terms.linear_evidence = max(linear.header_logit(rendered.header), 0.0)
            logits = linear.words_logits(rendered.header, [reading.passage for reading in readings])
            for reading, logit in zip(readings, logits, strict=True):
                reading.linear = logit + evidence
            readings.sort(key=lambda each: each.cost - calibration.weights.linear * each.linear)
        del readings[calibration.max_windows :]
        self._decide(assessment)
        return assessment

    def _texts(self, message: Message, rendered: Rendered) -> Iterator[tuple[str, str, str | None]]:
        """Each text that a reader may see, as it is and as it is rendered, and the name of the file that holds it."""
        yield message.text, rendered.body, None
        others = [(text, None) for text in message.fuller_texts]
        for text, name in [*others, *((file.text, file.name) for file in message.attachments if file.text)]:
            yield text, normalise(text, self._form.details), name

    def _read(self, assessments: Sequence[Assessment], which: slice, size: int) -> None:
        wanted = [(each.rendered.header, reading) for each in assessments for reading in each.readings[which]]
        apart = self._form.request_apart
        pairs = [(request_header(header) if apart else header, reading.passage) for header, reading in wanted]
        for (_, reading), result in zip(wanted, self._encode(pairs, size), strict=True):
            reading.encoder, reading.encoding = result
        for assessment in assessments:
            assessment.readings.sort(key=self._words_logit, reverse=True)
            self._decide(assessment)

    def _weigh_header(self, assessments: Sequence[Assessment], size: int) -> None:
        """Read the deciding passage again, this time with the sender and links."""
        wanted = self.calibration.weights.encoder_evidence
        assessments = [each for each in assessments if wanted and each.rendered.has_warnings]
        pairs = [(each.rendered.header, each.deciding.passage) for each in assessments]
        for assessment, (logit, _) in zip(assessments, self._encode(pairs, size), strict=True):
            assessment.terms.encoder_evidence = max(logit - assessment.terms.encoder, 0.0)
            self._decide(assessment)

    def _words_logit(self, reading: Reading) -> float:
        if reading.encoder is None:
            return -math.inf
        weights = self.calibration.weights
        return weights.encoder * reading.encoder + weights.linear * reading.linear - reading.cost

    def _decide(self, assessment: Assessment) -> None:
        calibration, reading, terms = self.calibration, assessment.deciding, assessment.terms
        terms.linear = reading.linear
        if reading.encoder is not None:
            terms.encoder = reading.encoder
            if self._kinds:
                assessment.kind, needs_a_link = self._kinds.name(reading.encoding)
                terms.brand = -needs_a_link * assessment.rendered.is_brands_own
        elif stage := calibration.first_stage:
            terms = stage.guess(terms)
        assessment.logit = calibration.bias + calibration.weights.dot(terms) - reading.cost
        if calibration.text_only_bias and {"no_sender", "no_links"} <= {cue.code for cue in assessment.rendered.cues}:
            assessment.logit += calibration.text_only_bias

    def _encode(self, pairs: Sequence[tuple[str, str]], size: int) -> list[tuple[float, Floats]]:
        """The encoder's logit and features for each (header, passage)."""
        if not pairs:
            return []
        groups = [pairs] if self.on_gpu else [[pair] for pair in pairs]
        windows = [window for group in groups for window in to_windows(self.tokenizer, group, size)]
        logits, encodings = self.backend.run(windows)
        if not np.isfinite(logits).all():
            raise BundleError(f"the encoder of {self.bundle.folder} gives scores that are not numbers")
        return list(zip((logits[:, 1] - logits[:, 0]).tolist(), encodings, strict=True))
