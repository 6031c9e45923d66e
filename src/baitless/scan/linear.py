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

BUCKET_BITS = 19
BUCKETS = 1 << BUCKET_BITS
CUE_BUCKETS = 1 << 13
# Ideographs and kana count singly, since their scripts put no spaces between words.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s]")
_CUE = re.compile(r"[A-Z][a-z]\w+")
_STEM_CHARACTERS = 5
_MIX = np.uint32(0x9E3779B1)
# Without this, each word of a very short text would count for as much as a paragraph.
_LENGTH_PRIOR = 40

Indices = NDArray[np.uint32]


def word_features(text: str, field: int = 0) -> Indices:
    """The distinct buckets of the words, word pairs and word stems of `text`. Each `field` has its own."""
    words = _WORD.findall(text)
    stems = [word[:_STEM_CHARACTERS] + "-" for word in words if len(word) > _STEM_CHARACTERS]
    hashes = np.array([crc32(word.encode(), field) for word in words + stems], dtype=np.uint32)
    single = hashes[: len(words)]
    mixed = np.concatenate([hashes, single[:-1] * _MIX + single[1:]]) * _MIX
    buckets = np.sort(mixed % np.uint32(BUCKETS - CUE_BUCKETS - 1) + np.uint32(CUE_BUCKETS))
    return buckets[np.diff(buckets, prepend=np.uint32(0)) != 0]


def header_features(header: str) -> tuple[Indices, Indices]:
    """The buckets of a header's cues and pairs of cues, and those of its words."""
    cues = _CUE.findall(header)
    keys = [*cues, *map(" ".join, combinations(cues, 2))]
    buckets = np.array([crc32(key.encode()) % CUE_BUCKETS for key in keys], dtype=np.uint32)
    return buckets, word_features(_CUE.sub("", header), field=1)


def scale_of(features: Indices) -> float:
    """What each feature of a text is worth, so that long and short texts weigh alike."""
    return float((len(features) + _LENGTH_PRIOR) ** -0.5)


class LinearModel:
    """A logit is `header_logit` plus `text_logit` of one passage. The last weight is the bias."""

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

    def header_logit(self, header: str) -> float:
        cues, words = header_features(header)
        return float(self._weights[-1] + self._weights[cues].sum() + self._weights[words].sum() * scale_of(words))

    def text_logit(self, text: str) -> float:
        words = word_features(text)
        return float(self._weights[words].sum() * scale_of(words))

    def shares(self, parts: Sequence[str], whole: str, field: int = 0) -> list[float]:
        """How much the words of each of `parts` add to the logit of the text `whole`."""
        present = word_features(whole, field)
        shared = (np.intersect1d(word_features(part, field), present, assume_unique=True) for part in parts)
        return [float(self._weights[words].sum() * scale_of(present)) for words in shared]
