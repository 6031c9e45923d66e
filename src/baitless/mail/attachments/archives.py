"""The files inside attached archives and Office documents. They are unpacked in memory, within the message's limits."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from baitless.mail import limits
from baitless.mail.draft import Draft

_COMPRESSION = re.compile(rb"(?P<gzip>\x1f\x8b\x08)|(?P<xz>\xfd7zXZ\0)|(?P<bz2>BZh[1-9]1AY&SY)")
_UNSUPPORTED = re.compile(
    rb"Rar!\x1a\x07|7z\xbc\xaf\x27\x1c|MSCF\0{4}|\x28\xb5\x2f\xfd|conectix|vhdxfile|.{7}\*\*ACE\*\*", re.S
)
_DISC_MARKS, _DISC_MARK_OFFSET = (b"CD001", b"BEA01"), 32_769
_FIRST_BLOCK_BYTES, _BLOCK_BYTES = 64 * 1024, 4 * limits.MIB
_MOST_ENTRIES = 10 * limits.MAX_PARTS

Members = Iterator[tuple[str, bytes]]
IsWanted = Callable[[str], bool]


def is_archive(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") or bool(_COMPRESSION.match(data)) or _is_tar(data) or _is_unsupported(data)


def _is_tar(data: bytes) -> bool:
    return data.startswith((b"ustar\0", b"ustar "), 257)


def _is_unsupported(data: bytes) -> bool:
    return bool(_UNSUPPORTED.match(data)) or data.startswith(_DISC_MARKS, _DISC_MARK_OFFSET)


def members(name: str, data: bytes, is_wanted: IsWanted, draft: Draft) -> Members:
    """The name and content of each wanted file in the archive `name`. `draft` is told of what cannot be unpacked."""
    try:
        if data.startswith(b"PK\x03\x04"):
            yield from _zip_members(name, data, is_wanted, draft)
        elif _is_tar(data):
            yield from _tar_members(data, is_wanted, draft)
        elif compression := _COMPRESSION.match(data):
            yield from _decompressed(name, data, compression.lastgroup, draft)
        else:
            draft.unread(f'the archive "{name}" is of a kind that cannot be opened')
    except Exception:  # Each library has its own exceptions for damaged input.
        draft.unread(f'the archive "{name}" is damaged')


def _may_take(size: int, draft: Draft) -> bool:
    return draft.may_descend() and draft.take_part() and draft.may_unpack(size)


def _zip_members(name: str, data: bytes, is_wanted: IsWanted, draft: Draft) -> Members:
    import zipfile

    if data.count(b"PK\x01\x02") > _MOST_ENTRIES:
        draft.unread(f'the archive "{name}" has too many files to read')
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            if not draft.has_time():
                break
            if entry.flag_bits & 1:
                draft.unread(f'the archive "{name}" is protected by a password')
            elif not is_wanted(entry.filename):
                continue
            elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # zipfile cannot bound the output of the other methods.
                draft.unread(f'the archive "{name}" is packed by an unusual method')
            elif _may_take(entry.file_size, draft):
                with archive.open(entry) as member:
                    yield entry.filename, member.read(entry.file_size)


def _tar_members(data: bytes, is_wanted: IsWanted, draft: Draft) -> Members:
    import tarfile

    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        while draft.has_time() and (entry := archive.next()):
            if entry.isfile() and is_wanted(entry.name) and _may_take(entry.size, draft):
                yield entry.name, archive.extractfile(entry).read()  # type: ignore[union-attr]


def _decompressed(name: str, data: bytes, method: str | None, draft: Draft) -> Members:
    """The one file in gzip, xz or bzip2 `data`, unpacked a block at a time so that the limits can stop it."""
    if not (draft.may_descend() and draft.take_part()):
        return
    unpacker = _unpacker(method)
    blocks: list[bytes] = []
    while not unpacker.eof:
        # Blocks start small, so that each file that comes after the limit is reached costs little.
        block = unpacker.decompress(data, min(_FIRST_BLOCK_BYTES << len(blocks), _BLOCK_BYTES))
        data = getattr(unpacker, "unconsumed_tail", b"")  # zlib hands back what the others keep.
        if not (block and draft.has_time() and draft.may_unpack(len(block))):
            break
        blocks.append(block)
    if not unpacker.eof or _COMPRESSION.match(unpacker.unused_data):
        draft.unread(f'the archive "{name}" was read only in part')
    content = b"".join(blocks)
    blocks.clear()
    yield re.sub(r"(?i)\.(?:gz|xz|bz2)$|(?<=\.svg)z$", "", name), content


def _unpacker(method: str | None) -> Any:
    if method == "gzip":
        return zlib.decompressobj(wbits=31)
    import bz2
    import lzma

    return bz2.BZ2Decompressor() if method == "bz2" else lzma.LZMADecompressor(memlimit=limits.MAX_UNPACKED_BYTES)
