"""Outlook's RTF bodies: decompressing them (MS-OXRTFCP), and taking out the HTML or text they carry (MS-OXRTFEX)."""

import re
from typing import NamedTuple

from baitless.mail.charsets import decode_text
from baitless.mail.draft import Draft
from baitless.mail.html import read_html
from baitless.mail.limits import MAX_RTF_BYTES, MIB

_WINDOW = 4096
_PRELUDE = (
    rb"{\rtf1\ansi\mac\deff0\deftab720{\fonttbl;}{\f0\fnil \froman \fswiss \fmodern \fscript \fdecor MS Sans Serif"
    rb"SymbolArialTimes New RomanCourier{\colortbl\red0\green0\blue0" b"\r\n" rb"\par \pard\plain\f0\fs20\b\i\u\tab\tx"
)  # fmt: skip
_TOKEN = re.compile(rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|((?:\\'[0-9a-fA-F]{2})+)|\\(.)|([{}])|([^\\{}]+)", re.S)
_CHARACTERS = {
    b"par": "\n", b"line": "\n", b"row": "\n", b"tab": "\t", b"cell": " ", b"emdash": "—", b"endash": "–",
    b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”", b"bullet": "•", b"~": " ", b"_": "-",
    b"\\": "\\", b"{": "{", b"}": "}", b"\n": "\n",
}  # fmt: skip
_NOT_TEXT = frozenset(b"fonttbl colortbl stylesheet info pict object header footer listtable pntext".split())
_HYPERLINK = re.compile(r'HYPERLINK\s+"?([^"\s]+)')


class _Group(NamedTuple):
    destination: str = "text"
    rtf_only: bool = False
    hidden: bool = False
    fallback_length: int = 1


def decompress_rtf(data: bytes, most_bytes: int) -> bytes:
    """The RTF in `data`, stopping soon after `most_bytes`. The checksum is ignored, so damaged bodies still read."""
    if data[8:12] != b"LZFu":
        return data[16:] if data[8:12] == b"MELA" else b""
    # With a window of padding in front, the ring buffer of the format is simply the end of the output.
    out = bytearray(_WINDOW) + _PRELUDE
    start, position = len(out), 16
    while position < len(data) and len(out) - start <= most_bytes:
        flags = data[position]
        position += 1
        for bit in range(8):
            if not flags >> bit & 1:
                out += data[position : position + 1]
                position += 1
                continue
            reference = int.from_bytes(data[position : position + 2])
            distance, length = (len(out) - (reference >> 4)) % _WINDOW, (reference & 15) + 2
            position += 2
            if distance == 0 or position > len(data):
                return bytes(out[start:])
            piece = out[len(out) - distance : len(out) - distance + length]
            out += piece if len(piece) == length else (piece * length)[:length]
    return bytes(out[start:])


def _destinations(rtf: bytes, *, holds_html: bool, draft: Draft) -> dict[str, str]:
    """The document's "text", its "hidden" text and its "field" instructions."""
    code_page = re.search(rb"\\ansicpg(\d{1,5})", rtf[:1000])
    charset = f"cp{int(code_page[1]) if code_page else 1252}"
    pieces: dict[str, list[str]] = {"text": [], "hidden": [], "field": []}
    group, outer = _Group(), list[_Group]()
    to_skip, optional = 0, False
    for token in _TOKEN.finditer(rtf):
        draft.budget.rtf_tokens -= 1
        if draft.budget.rtf_tokens < 0:
            draft.unread("the RTF body is too intricate to read to its end")
            break
        word, number, escaped, symbol, brace, literal = token.groups()
        text = ""
        if brace:
            if brace == b"{":
                outer.append(group)
            elif outer:
                group = outer.pop()
            to_skip = 0
        elif not group.destination:
            pass
        elif escaped or literal:
            data = bytes.fromhex(escaped.replace(b"\\'", b"").decode()) if escaped else literal.translate(None, b"\r\n")
            text, to_skip = decode_text(data[to_skip:], charset), max(0, to_skip - len(data))
        elif word == b"u" and number:
            text, to_skip = chr(int(number) % 0x10000), group.fallback_length
        elif word and (optional or word in _NOT_TEXT or word in (b"fldinst", b"htmlrtf", b"v", b"plain", b"uc")):
            group = _after_control(group, word, number)
        else:
            text = _CHARACTERS.get(word or symbol, "")
        optional = symbol == b"*"
        if text and not (holds_html and group.rtf_only):
            pieces["hidden" if group.hidden and not holds_html else group.destination].append(text)
    return {destination: "".join(texts) for destination, texts in pieces.items()}


def _after_control(group: _Group, word: bytes, number: bytes | None) -> _Group:
    match word:
        case b"htmlrtf":
            return group._replace(rtf_only=number != b"0")
        case b"htmltag":
            return group._replace(rtf_only=False)
        case b"v" | b"plain":
            return group._replace(hidden=word == b"v" and number != b"0")
        case b"uc":
            return group._replace(fallback_length=max(0, int(number or 1)))
    return group._replace(destination="field" if word == b"fldinst" else "")


def read_compressed_rtf(data: bytes, draft: Draft) -> None:
    """Add the body in a PidTagRtfCompressed property to `draft`."""
    rtf = decompress_rtf(data, draft.budget.rtf_bytes)
    if len(rtf) > draft.budget.rtf_bytes:
        draft.unread(f"RTF past the limit of {MAX_RTF_BYTES // MIB} MiB was not read")
        rtf = rtf[: draft.budget.rtf_bytes]
    draft.budget.rtf_bytes -= len(rtf)
    holds_html = b"\\fromhtml" in rtf[:1000]
    found = _destinations(rtf, holds_html=holds_html, draft=draft)
    if holds_html:
        read_html(found["text"], draft)
        return
    for target in _HYPERLINK.findall(found["field"]):
        draft.add_link(target)
    draft.add_text(found["text"])
    draft.add_hidden_text(found["hidden"])
