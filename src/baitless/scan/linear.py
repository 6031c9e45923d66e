"""A logistic regression over hashed words and cues. It reads a whole message in the time of a few encoder tokens."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from baitless.errors import BundleError

BUCKETS = 1 << 19
CUE_BUCKETS = range(8191)
NAME_BUCKETS = range(CUE_BUCKETS.stop, CUE_BUCKETS.stop + 65_521)
TEXT_BUCKETS = range(NAME_BUCKETS.stop, BUCKETS - 1)
# Ideographs and kana count singly, since their scripts put no spaces between words.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s]")
_CUE = re.compile(r"[A-Z][a-z]\w+")
_STEM_CHARACTERS = 5
_MIX = np.uint32(0x9E3779B1)
# Without this, each word of a very short text would count for as much as a paragraph.
_LENGTH_PRIOR = 40

Indices = NDArray[np.uint32]


def word_features(text: str, into: range = TEXT_BUCKETS) -> Indices:
    """The distinct buckets of the words, word pairs and word stems of `text`."""
    words = _WORD.findall(text)
    stems = [word[:_STEM_CHARACTERS] + "-" for word in words if len(word) > _STEM_CHARACTERS]
    hashes = np.array([crc32(word.encode()) for word in words + stems], dtype=np.uint32)
    single = hashes[: len(words)]
    mixed = np.concatenate([hashes, single[:-1] * _MIX + single[1:]]) * _MIX
    buckets = np.sort(mixed % np.uint32(len(into)) + np.uint32(into.start))
    return buckets[np.diff(buckets, prepend=np.uint32(0)) != 0]


def header_features(header: str) -> tuple[Indices, Indices]:
    """The buckets of a header's cues and pairs of cues, and those of its names, hosts and file types."""
    head = header.partition("SUBJECT")[0]
    cues = _CUE.findall(head)
    keys = [*cues, *map(" ".join, combinations(cues, 2))]
    buckets = np.array([crc32(key.encode()) % len(CUE_BUCKETS) for key in keys], dtype=np.uint32)
    return buckets, word_features(_CUE.sub("", head), NAME_BUCKETS)


def passage_features(header: str, passage: str) -> Indices:
    """The buckets of a passage, read after the subject."""
    return word_features(f"{header.partition('SUBJECT')[2].removesuffix('TEXT')} . {passage}")


def scale_of(features: Indices) -> float:
    """What each feature of a text is worth, so that long and short texts weigh alike."""
    return float((len(features) + _LENGTH_PRIOR) ** -0.5)


class LinearModel:
    """One weight for each bucket; the last is the bias."""

    def __init__(self, weights: NDArray[np.floating]) -> None:
        # Rounded as it will be stored, so that calibration sees the model that is shipped.
        self._weights = weights.astype(np.float16).astype(np.float32)

    @classmethod
    def load(cls, path: Path) -> "LinearModel":
        try:
            weights = load_file(path).get("weights")
        except SafetensorError as error:
            raise BundleError(f"{path} is damaged: {error}") from error
        if weights is None or weights.shape != (BUCKETS,):
            raise BundleError(f"{path} is damaged: it should hold {BUCKETS} weights")
        return cls(weights)

    def to_bytes(self) -> bytes:
        return save({"weights": self._weights.astype(np.float16)})

    def logits(self, header: str, passages: Sequence[str]) -> list[float]:
        """The logit of each passage under `header`."""
        cues, names = header_features(header)
        shared = float(self._weights[-1] + self._weights[cues].sum()) + self._sum(names, names)
        return [shared + self._sum(words, words) for words in (passage_features(header, each) for each in passages)]

    def shares(self, header: str, passage: str, parts: Sequence[str]) -> list[float]:
        """How much the words of each of `parts` add to the passage's logit."""
        whole = passage_features(header, passage)
        return [self._sum(np.intersect1d(word_features(part), whole, assume_unique=True), whole) for part in parts]

    def _sum(self, buckets: Indices, whole: Indices) -> float:
        return float(self._weights[buckets].sum()) * scale_of(whole)
