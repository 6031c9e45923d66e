"""Adapting a bundle to one site's mail."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from baitless.bundle import MANIFEST, Bundle, write_bundle
from baitless.config.loading import require
from baitless.errors import BundleError, InputError
from baitless.learn.feedback import FeedbackStore
from baitless.learn.fit import fit
from baitless.learn.observe import Observed, observe
from baitless.learn.rows import Kind, Rows
from baitless.learn.thresholds import Performance, choose, objection, performance, scores_of
from baitless.mail.labels import split_file_name
from baitless.mail.sources import Item, TableOptions, iter_items, without_labels
from baitless.progress import SILENT, Progress
from baitless.scan.site import KNOWLEDGE, SITE_LAYER, Knowledge, Label, SiteLayer

StrPath = str | os.PathLike[str]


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
    earlier = SiteLayer.load(bundle) or SiteLayer(np.zeros(knowledge.features.shape[1]), 0.0)
    options = without_labels(table_options or TableOptions())
    misfiled: Counter[str] = Counter()
    reported: list[Item] = []

    def items() -> Iterator[Item]:
        store = FeedbackStore(feedback) if feedback else ()
        yield from _items(legitimate, "legitimate", options, misfiled)
        yield from _items(phishing, "phishing", options, misfiled)
        for each in store:
            reported.append(Item(source=f"{feedback}#{each.sha256[:12]}", content=b"", name="", label=each.label))
            yield replace(reported[-1], content=each.raw)

    # The last word on a message counts: reported phishing often lies in the inbox too, and feedback outranks both.
    latest: dict[bytes, Observed] = {}
    unreadable = []
    with progress.task("Reading the site's mail") as task:
        for result in observe(items(), bundle.folder, jobs):
            if isinstance(result, str):
                unreadable.append(result)
            else:
                latest[result.digest] = result
            task.advance()
    if not latest:
        raise InputError("there is no mail to learn from" + (f"; {unreadable[0]}" if unreadable else ""))
    mail, corrected = list(latest.values()), {item.source for item in reported}
    if len(mail[0].view.features) != knowledge.features.shape[1]:
        raise BundleError(f"the bundle {bundle.folder} is damaged: {KNOWLEDGE} holds the features of another model")
    new: dict[bytes, Label] = {
        each.digest: "phishing" if each.phishing else "legitimate" for each in mail if each.id in corrected
    }
    corrections = {**earlier.corrections, **new}

    thresholds = bundle.info.thresholds
    with progress.task("Fitting the site layer"):
        rows = Rows.of(mail, knowledge, _logit(thresholds.suspicious))
        fitted = fit(rows.problem(_logit(thresholds.phishing)))
    old_scores = scores_of(rows.logits + earlier.shift(rows.features))
    new_scores = scores_of(rows.logits + fitted.held_out)
    before = performance(rows.kinds, old_scores, thresholds)
    chosen, notes = choose(rows.kinds, new_scores, before, false_alarm_rate)
    after = performance(rows.kinds, new_scores, chosen)
    declined = objection(before, after, false_alarm_rate)
    notes += [f"Left out {count:,} messages that are filed as {label}." for label, count in misfiled.items()]

    written = not declined or corrections != earlier.corrections
    if written:
        layer = earlier if declined else SiteLayer(fitted.weights, fitted.bias)
        summary = {kind.name.lower(): int((rows.kinds == kind).sum()) for kind in (Kind.LEGITIMATE, Kind.REPORTED)}
        history = bundle.info.training | {"site": summary | {"false_alarm_rate": false_alarm_rate}}
        info = bundle.info if declined else replace(bundle.info, thresholds=chosen, training=history)
        write_bundle(folder, info, {**bundle.files, SITE_LAYER: replace(layer, corrections=corrections).to_bytes()})
    suspects = [
        Suspect(id=each.id, score=max(old, fresh), sender=each.sender, subject=each.subject)
        for each, old, fresh in zip(mail, old_scores.tolist(), new_scores.tolist(), strict=False)
        if not each.phishing and each.id not in corrected and (old >= thresholds.phishing or fresh >= chosen.phishing)
    ]
    return Learned(
        folder=folder if written else None,
        declined=declined,
        before=before,
        after=after,
        corrections=len(corrections),
        suspects=sorted(suspects, key=lambda suspect: -suspect.score),
        unreadable=unreadable,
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


def _items(paths: Sequence[StrPath], label: Label, options: TableOptions, misfiled: Counter[str]) -> Iterator[Item]:
    """The mail at `paths`, given `label`. In a folder, what is filed as the opposite (a Junk folder) is left out."""
    opposite = {"phishing", "spam"} if label == "legitimate" else {"legitimate"}
    for path in paths:
        # A folder's own name is overruled: the user has just said what it holds.
        unwanted = opposite - {split_file_name(Path(path).resolve().name)[1]} if Path(path).is_dir() else set()
        for item in iter_items(os.fspath(path), options):
            if item.label in unwanted:
                misfiled[str(item.label)] += 1
            else:
                yield replace(item, label=label)
