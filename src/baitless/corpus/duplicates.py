"""Near-duplicates by MinHash over 9-letter shingles, in numpy so that the base install can use it."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from baitless.mail.message import Message

SHINGLE_LETTERS = 9
BANDS = 16
HASHES = 4 * BANDS
COMPARED_CHARACTERS = 3000
# Below this many letters a text says too little to identify its message ("See attached").
_FEWEST_LETTERS = 60
_PAIRS_AT_ONCE = 1 << 15
_NOT_LETTERS = re.compile(r"https?://\S+|[\W\d_]+")

Signatures = NDArray[np.uint16]


@cache
def _multipliers() -> NDArray[np.uint32]:
    # RandomState's stream is frozen, so clusters are the same under every numpy release.
    return np.random.RandomState(0).randint(0, 1 << 32, (HASHES, 1), dtype=np.uint32) | np.uint32(1)


def signature(message: Message, body: str) -> Signatures:
    """`HASHES` values, of which two messages share as large a part as they do of their shingles.

    `body` is the rendered body. Case, digits, spacing and link targets are ignored: campaigns vary them.
    """
    letters = _NOT_LETTERS.sub("", body[:COMPARED_CHARACTERS].casefold())
    if len(letters) < _FEWEST_LETTERS:
        rest = [message.subject, message.from_address, *(link.host for link in message.links)]
        rest += [attachment.name for attachment in message.attachments]
        letters += "".join(rest)[:COMPARED_CHARACTERS].casefold()
    points = np.frombuffer(letters.ljust(SHINGLE_LETTERS).encode("utf-32-le", "replace"), np.uint32)
    count = len(points) - SHINGLE_LETTERS + 1
    shingles = np.zeros(count, np.uint32)
    for offset in range(SHINGLE_LETTERS):
        shingles = (shingles + points[offset : offset + count]) * np.uint32(0x9E3779B1)
    shingles ^= shingles >> np.uint32(15)
    return (_multipliers() * shingles).min(axis=1).astype(np.uint16)


def stack(signatures: bytes | bytearray) -> Signatures:
    """Signatures that were appended to one buffer, as [messages, HASHES], without a copy."""
    return np.frombuffer(signatures, np.uint16).reshape(-1, HASHES)


def _bands(signatures: Signatures) -> NDArray[np.uint64]:
    return np.ascontiguousarray(signatures).view(np.uint64).T


def _similar_pairs(signatures: Signatures, similarity: float) -> Iterator[tuple[int, int]]:
    for keys in _bands(signatures):
        order = np.argsort(keys, kind="stable")
        ordered = keys[order]
        first = np.searchsorted(ordered, ordered)
        later = np.flatnonzero(first != np.arange(len(order)))
        # Each message meets its bucket's first member and its neighbour, so a huge campaign costs linear time.
        for start in range(0, len(later), _PAIRS_AT_ONCE):
            chunk = later[start : start + _PAIRS_AT_ONCE]
            for others in (order[first[chunk]], order[chunk - 1]):
                close = (signatures[order[chunk]] == signatures[others]).mean(axis=1) >= similarity
                yield from zip(order[chunk][close].tolist(), others[close].tolist(), strict=True)


def find_clusters(signatures: Signatures, similarity: float) -> NDArray[np.int64]:
    """For each message, the index of the first message that a chain of near-duplicates joins it to."""
    parents = np.arange(len(signatures), dtype=np.int64)
    view = parents.data

    def root(index: int) -> int:
        while view[index] != index:
            view[index] = view[view[index]]
            index = view[index]
        return index

    for one, other in _similar_pairs(signatures, similarity):
        low, high = sorted((root(one), root(other)))
        view[high] = low
    return np.fromiter(map(root, range(len(parents))), np.int64, len(parents))


def near_copies(signatures: Signatures, known: Signatures, similarity: float) -> NDArray[np.bool_]:
    """Which of `signatures` are near-duplicates of any in `known`."""
    found = np.zeros(len(signatures), bool)
    for keys, known_keys in zip(_bands(signatures), _bands(known), strict=True):
        order = np.argsort(known_keys)
        ordered = known_keys[order]
        starts, ends = np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, side="right")
        for index in np.flatnonzero((ends > starts) & ~found):
            shared = (known[order[starts[index] : ends[index]]] == signatures[index]).mean(axis=1)
            found[index] = shared.max() >= similarity
    return found
