"""A logistic regression over hashed words and cues. It reads a whole message in the time of a few encoder tokens."""

import re
from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path
from struct import pack
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from baitless.errors import BundleError
from baitless.memo import memoised

BUCKETS = 1 << 19
CUE_BUCKETS = range(8191)
NAME_BUCKETS = range(CUE_BUCKETS.stop, CUE_BUCKETS.stop + 65_521)
TEXT_BUCKETS = range(NAME_BUCKETS.stop, BUCKETS - 1)
# Ideographs and kana count singly, since their scripts put no spaces between words.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s]")
_CUE = re.compile(r"[A-Z][a-z]\w+")
_STEM_CHARACTERS = 5
_LEAST_TOGETHER, _MOST_TOGETHER = 3, 64
_MIX = np.uint32(0x9E3779B1)
# Without this, each word of a very short text would count for as much as a paragraph.
_LENGTH_PRIOR = 40

Indices = NDArray[np.uint32]


@memoised(entries=40_000, longest=30)
def _hashes_of(run: str) -> bytes:
    """Eight bytes for each word in a run of characters between spaces: its hash, and that of its stem.

    A word too short for a stem has its own twice.
    """
    if not (run.isascii() and run.isalnum()) and (words := _WORD.findall(run)) != [run]:
        return b"".join(map(_hashes_of, words))
    stem = run[:_STEM_CHARACTERS] + "-" if len(run) > _STEM_CHARACTERS else run
    return pack("=II", crc32(run.encode()), crc32(stem.encode()))


def _hash_text(text: str) -> bytes:
    return b"".join(map(_hashes_of, text.split()))


def _pairs(hashes: Indices) -> Indices:
    return hashes[:-2:2] * _MIX + hashes[2::2]


def _buckets(hashes: Indices, into: range) -> Indices:
    return hashes * _MIX % np.uint32(len(into)) + np.uint32(into.start)


def _distinct(buckets: Indices) -> Indices:
    """`np.unique` in a fraction of its time. `buckets` is sorted in place."""
    buckets.sort()
    is_first = np.empty(len(buckets), np.bool_)
    is_first[:1] = True
    np.not_equal(buckets[1:], buckets[:-1], out=is_first[1:])
    return buckets[is_first]


def word_features(text: str, into: range = TEXT_BUCKETS) -> Indices:
    """The distinct buckets of the words, word pairs and word stems of `text`."""
    hashes = np.frombuffer(_hash_text(text), np.uint32)
    return _distinct(_buckets(np.concatenate([hashes, _pairs(hashes)]), into))


def features_of_each(texts: Sequence[str]) -> list[Indices]:
    """`word_features` of each text. On so few numbers a call to numpy costs more than its work, so they share calls."""
    if len(texts) < _LEAST_TOGETHER:
        return list(map(word_features, texts))
    if len(texts) > _MOST_TOGETHER:
        batches = (texts[start : start + _MOST_TOGETHER] for start in range(0, len(texts), _MOST_TOGETHER))
        return [features for batch in batches for features in features_of_each(batch)]
    hashed = list(map(_hash_text, texts))
    hashes = np.frombuffer(b"".join(hashed), np.uint32)
    # Each text's buckets move to a range of their own, so that one sort orders them all.
    starts = np.arange(0, (len(texts) + 1) * BUCKETS, BUCKETS, dtype=np.uint32)
    shifts = starts[:-1].repeat([len(each) // hashes.itemsize for each in hashed])
    is_pair = shifts[:-2:2] == shifts[2::2]
    buckets = _buckets(np.concatenate([hashes, _pairs(hashes)[is_pair]]), TEXT_BUCKETS)
    buckets = _distinct(buckets + np.concatenate([shifts, shifts[2::2][is_pair]]))
    bounds = buckets.searchsorted(starts).tolist()
    buckets &= BUCKETS - 1
    return [buckets[start:stop] for start, stop in pairwise(bounds)]


def header_features(header: str) -> tuple[Indices, Indices]:
    """The buckets of a header's cues and pairs of cues, and those of its names, hosts and file types."""
    head = header.partition("SUBJECT")[0]
    cues = _CUE.findall(head)
    keys = [*cues, *map(" ".join, combinations(cues, 2))]
    buckets = np.array(list(map(crc32, map(str.encode, keys))), dtype=np.uint32) % len(CUE_BUCKETS)
    return buckets, word_features(_CUE.sub("", head), NAME_BUCKETS)


def _lead_in(header: str) -> str:
    return f"{header.partition('SUBJECT')[2].removesuffix('TEXT')} . "


def passage_features(header: str, passage: str) -> Indices:
    """The buckets of a passage, read after the subject and the files' names."""
    return word_features(_lead_in(header) + passage)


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

    def header_logit(self, header: str) -> float:
        """What the cues, sender and links add to the logit of any passage."""
        cues, names = header_features(header)
        return float(self._weights[cues].sum()) + self._sum(names, names)

    def words_logits(self, header: str, passages: Sequence[str]) -> list[float]:
        """The logit of each passage's `passage_features`."""
        lead_in, bias = _lead_in(header), float(self._weights[-1])
        return [bias + self._sum(words, words) for words in features_of_each([lead_in + each for each in passages])]

    def shares(self, header: str, passage: str, parts: Sequence[str]) -> list[float]:
        """How much the words of each of `parts` add to the passage's logit."""
        whole, *owns = features_of_each([_lead_in(header) + passage, *parts])
        return [self._sum(own[whole.take(whole.searchsorted(own), mode="clip") == own], whole) for own in owns]

    def _sum(self, buckets: Indices, whole: Indices) -> float:
        return float(np.add.reduce(self._weights.take(buckets))) * scale_of(whole)
