"""Finding what gives the label away without being phishing: words of one source, years and missing fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from baitless.mail.message import Message

SAMPLED_PER_SOURCE = 300
FEWEST_MESSAGES = 20
FIELDS = ("sender", "subject", "text", "links")
_OTHER = {"phishing": "legitimate", "legitimate": "phishing"}
_WORD = re.compile(r"[^\W_]{3,24}")
_WORDS_NAMED = 6
_SHARE_OF_SOURCE = 0.2
_SHARE_OF_LABEL = 0.05
# How many times commoner a thing must be on one side to give that side away.
_WORD_RATIO, _TRAIT_RATIO = 50, 10


@dataclass(frozen=True, kw_only=True)
class Shortcut:
    """`share` is the part of the label's training mail that it gives away."""

    kind: Literal["token", "year", "missing_field"]
    label: str
    values: tuple[str, ...]
    source: str | None = None
    share: float
    text: str


def missing_fields(message: Message) -> tuple[str, ...]:
    values = (message.from_address, message.subject, message.text, message.links)
    return tuple(name for name, value in zip(FIELDS, values, strict=True) if not value)


class ShortcutFinder:
    """Watches training mail go by. Words are counted in an even sample of each source, so memory stays bounded."""

    def __init__(self, sizes: Mapping[tuple[str, str], int]) -> None:
        """`sizes` gives the number of messages to expect for each source and label."""
        self._sizes = sizes
        self._seen: Counter[tuple[str, str]] = Counter()
        self._sampled: Counter[tuple[str, str]] = Counter()
        self._words: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._totals: Counter[str] = Counter()
        self._years: dict[str, Counter[str]] = defaultdict(Counter)
        self._missing: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, source: str, label: str | None, text: str, year: str, missing: tuple[str, ...]) -> None:
        if label is None or label not in _OTHER:
            return
        group = (source, label)
        self._totals[label] += 1
        self._years[label].update([year] if year else [])
        self._missing[label].update(missing)
        self._seen[group] += 1
        if self._sampled[group] * self._sizes[group] < self._seen[group] * SAMPLED_PER_SOURCE:
            self._sampled[group] += 1
            self._words[group].update(set(_WORD.findall(text.lower())))

    def shortcuts(self) -> list[Shortcut]:
        """The widest first. With too little of either class there is nothing to compare, and none are found."""
        if min(self._totals[label] for label in _OTHER) < FEWEST_MESSAGES:
            return []
        found = [*self._word_shortcuts(), *self._trait_shortcuts()]
        return sorted(found, key=lambda shortcut: -shortcut.share)

    def _word_share(self, word: str, groups: list[tuple[str, str]]) -> float:
        return sum(self._words[group][word] for group in groups) / max(1, sum(map(self._sampled.__getitem__, groups)))

    def _word_shortcuts(self) -> Iterator[Shortcut]:
        # A word that phishing from several sources shares is a sign of phishing. One source's own word is a leak.
        for group, sampled in self._sampled.items():
            source, label = group
            kin = [other for other in self._sampled if other[1] == label and other != group]
            opposed = [other for other in self._sampled if other[1] != label]
            common = {word: n / sampled for word, n in self._words[group].items() if n >= _SHARE_OF_SOURCE * sampled}
            leaks = [
                word
                for word, share in sorted(common.items(), key=lambda pair: (-pair[1], pair[0]))
                if max(self._word_share(word, kin), self._word_share(word, opposed)) * _WORD_RATIO <= share
            ][:_WORDS_NAMED]
            if leaks and sampled >= FEWEST_MESSAGES:
                named = ", ".join(f'"{word}" ({common[word]:.0%})' for word in leaks)
                yield Shortcut(
                    kind="token",
                    label=label,
                    values=tuple(leaks),
                    source=source,
                    share=common[leaks[0]] * self._seen[group] / self._totals[label],
                    text=f"{label} mail from {source} has words that hardly any other mail has: {named}",
                )

    def _trait_shortcuts(self) -> Iterator[Shortcut]:
        for label, other in _OTHER.items():
            ours, theirs = self._totals[label], self._totals[other]
            years = sorted(
                year
                for year, count in self._years[label].items()
                if count / ours >= max(0.01, _TRAIT_RATIO * self._years[other][year] / theirs)
            )
            share = sum(self._years[label][year] for year in years) / ours
            if share >= _SHARE_OF_LABEL:
                text = f"{share:.0%} of {label} mail is from years with hardly any {other} mail: {', '.join(years)}"
                yield Shortcut(kind="year", label=label, values=tuple(years), share=share, text=text)
            for field in FIELDS:
                share, opposed = self._missing[label][field] / ours, self._missing[other][field] / theirs
                if share >= max(_SHARE_OF_LABEL, min(_TRAIT_RATIO * opposed, opposed + 0.25)):
                    text = f"{share:.0%} of {label} mail has no {field}, against {opposed:.0%} of {other} mail"
                    yield Shortcut(kind="missing_field", label=label, values=(field,), share=share, text=text)
