"""Examples as the windows that the encoder reads, with what it should say of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from baitless.bundle import InputFormat
from baitless.corpus.store import Corpus
from baitless.features.render import render, request_header
from baitless.features.tokenizer import MailTokenizer
from baitless.features.windows import passages_of, to_windows
from baitless.labels import CLASSES, KINDS
from baitless.model.inference import Window
from baitless.train.examples.store import Example

NO_KIND = -1
_PAIRS_AT_ONCE = 4096
_HELD_OUT_PER_LABEL = 1000


@dataclass(frozen=True)
class LabelledWindows:
    """Example i has `sizes[i]` consecutive `windows`. The worst of them should give the chance `targets[i]`."""

    windows: Sequence[Window]
    sizes: NDArray[np.int64]
    targets: NDArray[np.float32]
    kinds: NDArray[np.int64]
    """Each example's place in KINDS, or NO_KIND."""
    taught: NDArray[np.float32] | None = None
    """A teacher's logit for each window, or NaN where it was not asked."""

    @classmethod
    def of(
        cls, examples: Sequence[Example], tokenizer: MailTokenizer, window_tokens: int, smoothing: float
    ) -> "LabelledWindows":
        labels = np.array([example.label for example in examples], np.float32)
        windows, places = distinct_windows(tokenizer, examples, window_tokens)
        return cls(
            [windows[place] for place in places],
            np.array([len(example.passages) for example in examples], np.int64),
            (labels * (1 - smoothing) + smoothing / 2).astype(np.float32),
            np.array([KINDS.index(example.kind) if example.kind else NO_KIND for example in examples], np.int64),
        )

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def tokens(self) -> NDArray[np.int64]:
        """Of each example."""
        return np.add.reduceat(np.array(list(map(len, self.windows))), self.starts)

    def places(self, items: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where in `windows` those of the examples `items` are."""
        sizes = self.sizes[items]
        return np.repeat(self.starts[items] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def distinct_windows(
    tokenizer: MailTokenizer, examples: Sequence[Example], window_tokens: int
) -> tuple[list[Window], list[int]]:
    """Each different window once, and for each passage the place of its own. A third of the draws repeat another."""
    numbers: dict[tuple[str, str], int] = {}
    places = [numbers.setdefault((row.header, passage), len(numbers)) for row in examples for passage in row.passages]
    pairs = list(numbers)
    # As arrays: lists of ints take nine times the memory.
    windows: list[Window] = [
        np.array(window, np.int32)
        for start in range(0, len(pairs), _PAIRS_AT_ONCE)
        for window in to_windows(tokenizer, pairs[start : start + _PAIRS_AT_ONCE], window_tokens)
    ]
    return windows, places


def held_out_examples(corpus: Corpus, form: InputFormat, with_cues: bool) -> list[Example]:
    """The openings of real validation mail, spread evenly over the split."""
    real = [record for record in corpus.records("validation") if not record.synthetic]
    examples = []
    for label in CLASSES:
        records = [record for record in real if record.label == label]
        for record in records[:: max(1, -(-len(records) // _HELD_OUT_PER_LABEL))]:
            rendered = render(record.message, form, with_cues=with_cues)
            header = request_header(rendered.header) if form.request_apart else rendered.header
            examples.append(Example(header, passages_of(rendered.body, form)[:1], int(label == "phishing")))
    return examples
