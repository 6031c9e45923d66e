"""Links in pictures and PDF files. Their libraries are optional, and are loaded only when one turns up."""

import json
import re
import sys
from functools import cache
from importlib.util import find_spec

from baitless.mail import limits
from baitless.mail.draft import Draft

_IMAGE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*", re.S)
# The worker stops itself by CPU time where the system allows. This is for a stalled or very busy machine.
_PDF_WAIT_SECONDS = 10 * limits.MAX_PDF_SECONDS


@cache
def has_extra() -> bool:
    return all(find_spec(module) for module in ("PIL", "pypdfium2", "zxingcpp"))


def is_picture(data: bytes) -> bool:
    return bool(_IMAGE_START.match(data))


def _add_code(text: str, draft: Draft) -> None:
    if len(text.split()) == 1 and "://" not in text:
        draft.add_link(text, origin="qr")
    else:
        draft.add_links_in(text, "qr")


def search_picture(data: bytes, draft: Draft) -> None:
    """Add the links of any QR codes in an image file."""
    if not is_picture(data):
        return
    if not has_extra():
        draft.note('pictures were not searched for QR codes: that needs the "attachments" extra')
        return
    from baitless.mail.qr import codes_in_file

    def may_decode(pixels: int) -> bool:
        if draft.budget.images <= 0 or pixels > draft.budget.pixels:
            draft.unread(
                f"pictures past the limit of {limits.MAX_IMAGES} pictures or {limits.MAX_PIXELS:,} pixels "
                "were not searched for QR codes"
            )
            return False
        draft.budget.images -= 1
        draft.budget.pixels -= pixels
        return True

    codes = codes_in_file(data, may_decode)
    if codes is None:
        draft.note("a picture is damaged, and was not searched for QR codes")
    for code in codes or ():
        _add_code(code, draft)


def _run_pdf_worker(data: bytes, most_pages: int) -> tuple[list[bytes], bool]:
    """Its complete lines, and whether it finished.

    A small PDF file can take any amount of time and memory inside native code, and only a process can be stopped there.
    """
    import subprocess

    command = [sys.executable, "-P", "-m", "baitless.mail.pdf_worker", str(most_pages)]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=_PDF_WAIT_SECONDS, check=False)
    except subprocess.TimeoutExpired as late:
        return (late.stdout or b"").split(b"\n")[:-1], False
    return done.stdout.split(b"\n")[:-1], done.returncode == 0


def search_pdf(name: str, data: bytes, draft: Draft) -> None:
    """Add a PDF file's clickable areas, the addresses in its text, and its QR codes."""
    budget = draft.budget
    if not has_extra():
        draft.note('PDF files were not searched for links: that needs the "attachments" extra')
        return
    if budget.pdf_files <= 0:
        draft.unread(f"PDF files past the limit of {limits.MAX_PDF_FILES}, or after one that failed, were not searched")
        return
    budget.pdf_files -= 1
    lines, finished = _run_pdf_worker(data, limits.MAX_PDF_PAGES)
    for kind, value in map(json.loads, lines):
        if kind == "pages" and value > limits.MAX_PDF_PAGES:
            draft.note(f'pages of "{name}" past the limit of {limits.MAX_PDF_PAGES} were not searched for links')
        elif kind == "link":
            draft.add_link(value, origin="attachment")
        elif kind == "text":
            draft.add_links_in(value, "attachment")
        elif kind == "code":
            _add_code(value, draft)
        elif kind == "error":
            draft.unread(f'the PDF file "{name}" is {value}')
    if not finished:
        budget.pdf_files = 0
        draft.unread(f'the PDF file "{name}" could not be read within the limits on time and memory')
