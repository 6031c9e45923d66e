"""Adapting a bundle to one site's mail."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from baitless.bundle import MANIFEST, Bundle, write_bundle
from baitless.config.loading import require
from baitless.errors import BundleError, InputError
from baitless.evaluate.metrics import needed_for
from baitless.learn.fit import fit
from baitless.learn.gather import StrPath, gather
from baitless.learn.rows import Kind, Rows
from baitless.learn.thresholds import Performance, choose, objection, performance, scores_of
from baitless.mail.sources import TableOptions
from baitless.progress import SILENT, Progress
from baitless.scan.site import KNOWLEDGE, SITE_LAYER, Knowledge, SiteLayer


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A message given as legitimate that scores as phishing, before learning or after."""

    id: str
    score: float
    sender: str
    subject: str


@dataclass(frozen=True, kw_only=True)
class Learned:
    """`after` is measured on senders left out of the fit. If the fit was `declined`, it shows what was refused."""

    folder: Path | None
    """The bundle that was written. A declined fit writes one only to carry corrections."""
    declined: str | None
    before: Performance
    after: Performance
    corrections: int
    suspects: list[Suspect]
    unreadable: list[str]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"folder": self.folder and str(self.folder)}


def learn(
    legitimate: Sequence[StrPath],
    out: StrPath,
    *,
    phishing: Sequence[StrPath] = (),
    feedback: StrPath | None = None,
    model: StrPath | None = None,
    false_alarm_rate: float = 0.01,
    table_options: TableOptions | None = None,
    jobs: int | None = None,
    progress: Progress = SILENT,
) -> Learned:
    """Write to `out` a copy of `model` (by default, the bundled one) with a site layer and thresholds for this mail.

    `model` is never altered. If it has a site layer already, that is fitted anew, and its corrections are kept.
    """
    require(
        0 < false_alarm_rate <= 0.2, f"the false-alarm rate is a share above 0 and up to 0.2, not {false_alarm_rate}"
    )
    if isinstance(legitimate, str | os.PathLike) or isinstance(phishing, str | os.PathLike):
        raise InputError("mail to learn from is given as lists of files or folders")
    bundle, folder = Bundle.open(model), Path(out)
    _check_out(folder, bundle)
    knowledge = Knowledge.load(bundle)
    thresholds = bundle.info.thresholds
    earlier = SiteLayer.load(bundle) or SiteLayer(
        weights=np.zeros(1 + knowledge.features.shape[1]),
        base_threshold=_logit(thresholds.phishing),
        threshold=_logit(thresholds.phishing),
    )
    gathered = gather(legitimate, phishing, feedback, bundle.folder, table_options, jobs, progress)
    mail = gathered.mail
    if len(mail[0].view.features) != knowledge.features.shape[1]:
        raise BundleError(f"the bundle {bundle.folder} is damaged: {KNOWLEDGE} holds the features of another model")
    corrections = {**earlier.corrections, **gathered.corrections}

    with progress.task("Fitting the site layer"):
        rows = Rows.of(mail, knowledge)
        fitted = fit(rows.problem(earlier.base_threshold))
    old_scores = scores_of(rows.logits + earlier.shift(rows.logits, rows.features))
    new_scores = scores_of(rows.logits + fitted.held_out)
    before = performance(rows.kinds, old_scores, thresholds)
    chosen, notes = choose(rows.kinds, new_scores, before, false_alarm_rate)
    after = performance(rows.kinds, new_scores, chosen)
    declined = objection(before, after, false_alarm_rate)
    own = [each for each in mail if not each.phishing]
    if earlier.routes and len(own) < needed_for(false_alarm_rate):
        declined, notes = f"{len(own):,} legitimate messages are too few to replace what the model has learned", []
    notes += [f"Left out {count:,} messages that are filed as {label}." for label, count in gathered.misfiled.items()]

    written = not declined or corrections != earlier.corrections
    if written:
        routes = frozenset(route for each in own for route in each.routes)
        layer = replace(
            earlier, weights=fitted.weights, bias=fitted.bias, routes=routes, threshold=_logit(chosen.phishing)
        )
        layer = replace(earlier if declined else layer, corrections=corrections)
        summary = {kind.name.lower(): int((rows.kinds == kind).sum()) for kind in (Kind.LEGITIMATE, Kind.REPORTED)}
        history = bundle.info.training | {"site": summary | {"false_alarm_rate": false_alarm_rate}}
        info = bundle.info if declined else replace(bundle.info, thresholds=chosen, training=history)
        write_bundle(folder, info, {**bundle.files, SITE_LAYER: layer.to_bytes()})
    suspects = [
        Suspect(id=each.id, score=max(old, fresh), sender=each.sender, subject=each.subject)
        for each, old, fresh in zip(mail, old_scores.tolist(), new_scores.tolist(), strict=False)
        if not each.phishing
        and each.digest not in corrections
        and (old >= thresholds.phishing or fresh >= chosen.phishing)
    ]
    return Learned(
        folder=folder if written else None,
        declined=declined,
        before=before,
        after=after,
        corrections=len(corrections),
        suspects=sorted(suspects, key=lambda suspect: -suspect.score),
        unreadable=gathered.unreadable,
        notes=notes,
    )


def _logit(score: float) -> float:
    score = min(max(score, 1e-9), 1 - 1e-9)
    return math.log(score / (1 - score))


def _check_out(out: Path, bundle: Bundle) -> None:
    target, source = out.resolve(), bundle.folder.resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise BundleError(f"learning never alters its input {bundle.folder}: choose a folder apart from it, not {out}")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        if not (out / MANIFEST).is_file():
            raise BundleError(f"{out} exists and is not a model bundle: choose a new or empty folder")
        existing = Bundle.open(out)
        if SITE_LAYER not in existing or {entry.name for entry in out.iterdir()} - {MANIFEST, *existing.checksums}:
            raise BundleError(f"{out} holds more than an earlier result of learning: choose a new or empty folder")
