"""Attached files: each is listed, and looked into where it can hold a link or a message. Nothing is run."""

import io
import re
import zlib
from collections.abc import Callable
from functools import cache

from baitless.mail import limits
from baitless.mail.calendar import read_calendar
from baitless.mail.charsets import decode_text, html_charset
from baitless.mail.draft import Draft
from baitless.mail.html import read_html
from baitless.mail.limits import UnreadableError
from baitless.mail.pictures import is_picture, search_pdf, search_picture
from baitless.mail.saved import OUTLOOK_MAGIC, TNEF_MAGIC, header_start, is_whole_message
from baitless.mail.scripts import read_scripts

ReadInto = Callable[[bytes, Draft], None]
"""Adds a whole message to a draft. It is passed in, since messages and attachments contain each other."""

_MESSAGE_TYPES = ("message/rfc822", "message/global", "message/news")
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_PAGE_EXTENSIONS = ("htm", "html", "shtml", "shtm", "xhtml", "xht", "hta", "svg", "svgz")
_SHORTCUT_EXTENSIONS = ("url", "website", "webloc")
_PAGE_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^<>]*>\s*)?<(?:!doctype (?:html|svg)|html|svg|script)\b", re.I
)
_OUTLOOK_STREAM = "__substg1.0_".encode("utf-16-le")
_OPENED_IN_ARCHIVES = (*_PAGE_EXTENSIONS, *_SHORTCUT_EXTENSIONS, "eml", "emlx", "msg", "pdf", "ics", "zip")


def _extension(name: str) -> str:
    return name.rstrip(". ").rpartition(".")[2].lower()


@cache
def _types_by_extension() -> dict[str, str]:
    """Python's own table, not the system's, so that every machine reads a message alike."""
    from mimetypes import MimeTypes

    return MimeTypes().types_map[True]


def guess_type(name: str) -> str:
    return _types_by_extension().get(f".{_extension(name)}", "application/octet-stream")


def read_attachment(name: str, kind: str, data: bytes, draft: Draft, read: ReadInto, charset: str = "") -> None:
    """List a file of MIME type `kind` ("" if none is declared) in `draft`, with what is found inside it."""
    if data.startswith(TNEF_MAGIC) and ("tnef" in kind or _extension(name) in ("dat", "tnef")):
        from baitless.mail.mapi import add_mapi_message
        from baitless.mail.tnef import load_tnef

        if draft.may_unpack(len(data)) and draft.may_descend():
            with draft.deeper():
                add_mapi_message(load_tnef(data, draft), draft, read, with_fields=False)
        return
    draft.add_attachment(name, kind or guess_type(name), len(data))
    if data:
        _look_inside(name, kind, data, draft, read, charset)


def add_attached_message(fill: Callable[[Draft], None], name: str, draft: Draft) -> None:
    """Attach to `draft` the message that `fill` writes into a new one. What it leaves unread, its carrier does too."""
    if not (draft.may_descend() and draft.take_part()):
        return
    inner = Draft(draft.budget, draft.depth + 1)
    try:
        fill(inner)
    except UnreadableError as error:
        draft.unread(f'the attached message "{name}" was not read: {error}')
        return
    draft.attached_messages.append(inner.finish())
    if draft.attached_messages[-1].incomplete:
        draft.unread("an attached message was not read in full")


def _look_inside(name: str, kind: str, data: bytes, draft: Draft, read: ReadInto, charset: str = "") -> None:
    extension = _extension(name)
    if _is_message(extension, kind, data):
        if not data.isspace() and draft.may_unpack(len(data)):
            add_attached_message(lambda inner: read(data, inner), name, draft)
    elif is_picture(data):
        search_picture(data, draft)
    elif data.startswith(b"PK\x03\x04"):
        _read_zip(name, data, draft, read)
    elif data.startswith(b"\x1f\x8b") and (extension == "svgz" or kind == "image/svg+xml"):
        _read_packed_svg(name, data, draft)
    elif kind in _PAGE_TYPES or extension in _PAGE_EXTENSIONS or _PAGE_START.match(data, 0, 2000):
        _read_page(decode_text(data, charset, html_charset(data)), draft)
    elif b"%PDF-" in data[:1024]:
        search_pdf(name, data, draft)
    elif extension == "ics" or kind in ("text/calendar", "application/ics"):
        read_calendar(decode_text(data, charset), draft, shown=False)
    elif extension in _SHORTCUT_EXTENSIONS:
        draft.add_links_in(re.sub("<!DOCTYPE[^<>]*>", "", decode_text(data[:65_536], charset)), "attachment")


def _is_message(extension: str, kind: str, data: bytes) -> bool:
    if data.startswith(OUTLOOK_MAGIC):
        return extension == "msg" or (extension not in ("doc", "xls", "ppt") and _OUTLOOK_STREAM in data)
    if kind in _MESSAGE_TYPES or extension in ("eml", "emlx"):
        return True
    if extension in ("msg", "mht", "mhtml"):
        return header_start(data) is not None
    # A patch from git has headers too, and opens with a mailbox's separator.
    is_untyped = kind in ("", "application/octet-stream", "text/plain")
    return is_untyped and not data.startswith(b"From ") and is_whole_message(data, as_sent=True)


def _read_packed_svg(name: str, data: bytes, draft: Draft) -> None:
    most_bytes = draft.budget.html_characters
    try:
        source = zlib.decompressobj(wbits=31).decompress(data, most_bytes + 1)
    except zlib.error:
        draft.unread(f'the picture "{name}" is damaged')
        return
    if len(source) > most_bytes:
        draft.unread(f'the picture "{name}" is too large to read in full')
    if draft.may_unpack(len(source)):
        _read_page(decode_text(source, html_charset(source)), draft)


def _read_page(source: str, draft: Draft) -> None:
    read_html(source, draft, attached=True)
    read_scripts(source, draft)


def _read_zip(name: str, data: bytes, draft: Draft, read: ReadInto) -> None:
    """Look into the pages, PDF files and messages in an archive, and at the links of an Office document."""
    import zipfile

    if data.count(b"PK\x01\x02") > 10 * limits.MAX_PARTS:
        draft.unread(f'the archive "{name}" has too many files to read')
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            is_document = "[Content_Types].xml" in archive.namelist()
            for entry in archive.infolist():
                wanted = _extension(entry.filename) in (("rels",) if is_document else _OPENED_IN_ARCHIVES)
                if entry.flag_bits & 1:
                    draft.note(f'the archive "{name}" is protected by a password')
                elif wanted and entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile cannot bound the output of the other methods, and Windows does not open them.
                    draft.unread(f'the archive "{name}" is packed by an unusual method')
                elif wanted and draft.may_descend() and draft.take_part() and draft.may_unpack(entry.file_size):
                    with archive.open(entry) as member, draft.deeper():
                        content = member.read(entry.file_size)
                        if is_document:
                            _read_relationships(content, draft)
                        else:
                            _look_inside(entry.filename, "", content, draft, read)
    except Exception:  # zipfile and zlib have many exceptions for damaged input.
        draft.unread(f'the archive "{name}" is damaged')


def _read_relationships(xml: bytes, draft: Draft) -> None:
    for relationship in re.findall(r"<Relationship\s[^<>]*", decode_text(xml[: limits.MIB])):
        if "External" in relationship and (target := re.search(r"""\sTarget=["']([^"']+)""", relationship)):
            draft.add_link(target[1].replace("&amp;", "&"), origin="attachment")
