"""Splitting a mailbox into messages, a block at a time."""

import re
from collections.abc import Iterator
from typing import IO

from baitless.mail.limits import MAX_MESSAGE_BYTES, MIB, UnreadableError, too_large
from baitless.mail.saved import header_start

_FIELD = rb"[A-Za-z][!-9;-~]{0,100}:(?!//)"
# Unescaped body lines begin with "From " too, so a separator must hold a time, or nothing, and precede a header.
_SEPARATOR = rb"From (?:[^\n]{0,300}\d:\d\d[^\n]{0,60}|[^\s]{0,200}[ \r]{0,3})\n(?=>?From |%b)" % _FIELD
FIRST_SEPARATOR = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + _SEPARATOR)
_NEXT_SEPARATOR = re.compile(rb"\n" + _SEPARATOR)
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")
_LONGEST_SEPARATOR = 512


def _message(data: bytes) -> bytes:
    data = data.removesuffix(b"\r")
    return _ESCAPED_FROM.sub(rb"\n\1", data) if b">From " in data else data


def mbox_entry(raw: bytes) -> bytes:
    """`raw` as it stands in a mailbox (mboxrd), with any stray lines before its headers left out."""
    if own := FIRST_SEPARATOR.match(raw):
        raw = raw[own.end() :]
    if not re.match(_FIELD, raw):  # A separator is known by the header after it.
        start = header_start(raw)
        raw = raw[start:] if start and re.match(_FIELD, raw[start:]) else b"X-Headers: none\n\n" + raw
    return b"From MAILER-DAEMON Thu Jan  1 00:00:00 1970\n" + re.sub(rb"\n(>*From )", rb"\n>\1", raw) + b"\n"


def iter_mbox(stream: IO[bytes]) -> Iterator[bytes | UnreadableError]:
    """Each message of a stream that starts with `FIRST_SEPARATOR`. One past the size limit is skipped, as an error."""
    buffer = bytearray(stream.read(64 * 1024))
    if first := FIRST_SEPARATOR.match(buffer):
        del buffer[: first.end()]
    searched = 0
    oversized = False
    while True:
        while separator := _NEXT_SEPARATOR.search(buffer, searched):
            yield too_large() if oversized else _message(bytes(buffer[: separator.start()]))
            del buffer[: separator.end()]
            searched, oversized = 0, False
        if len(buffer) > MAX_MESSAGE_BYTES + _LONGEST_SEPARATOR:
            del buffer[:-_LONGEST_SEPARATOR]
            oversized = True
        searched = max(0, len(buffer) - _LONGEST_SEPARATOR)
        # read1 hands over what a damaged archive still holds before it raises.
        block = getattr(stream, "read1", stream.read)(MIB)
        if not block:
            yield too_large() if oversized else _message(bytes(buffer))
            return
        buffer += block
