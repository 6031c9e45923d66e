"""A Bloom filter over the store's keys. A scan asks mostly for what is not there, and this spares it the queries."""

from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

import numpy as np

# With two bits set for each key, about two absent keys in a hundred passes.
_BYTES_PER_KEY = 3
_MASKS = bytes(1 << first | 1 << second for first in range(8) for second in range(8))


@dataclass(frozen=True, slots=True)
class Sieve:
    """A key's checksum picks one byte, and two bits in it."""

    bits: bytes

    @classmethod
    def of(cls, keys: Iterable[tuple[int, str]]) -> "Sieve":
        """`keys` are each given with what they are about."""
        sums = np.fromiter((crc32(key.encode(errors="replace"), about) for about, key in keys), np.uint32)
        bits = np.zeros(_BYTES_PER_KEY * len(sums) + 1, np.uint8)
        np.bitwise_or.at(bits, sums % len(bits), np.frombuffer(_MASKS, np.uint8)[sums >> 26])
        return cls(bits.tobytes())

    def passed(self, about: int, keys: Iterable[str]) -> list[str]:
        """Those of `keys` that may be there. The others are surely not."""
        bits, found = self.bits, []
        for key in keys:
            checksum = crc32(key.encode(errors="replace"), about)
            if not _MASKS[checksum >> 26] & ~bits[checksum % len(bits)]:
                found.append(key)
        return found
