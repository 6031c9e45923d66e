"""The way in to the readers of pictures and PDF files, which are optional and slow to import."""

import re
from functools import cache
from importlib.util import find_spec

from baitless.mail.draft import Draft

_IMAGE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*", re.S)


@cache
def has_extra() -> bool:
    return all(find_spec(module) for module in ("PIL", "pypdfium2", "zxingcpp"))


def is_picture(data: bytes) -> bool:
    return bool(_IMAGE_START.match(data))


def search_picture(data: bytes, draft: Draft) -> None:
    """Add the links of any QR codes in an image file."""
    if not is_picture(data):
        return
    if has_extra():
        from baitless.mail.qr import read_picture

        read_picture(data, draft)
    else:
        draft.note('pictures were not searched for QR codes: that needs the "attachments" extra')


def search_pdf(name: str, data: bytes, draft: Draft) -> None:
    """Add the links and QR codes in a PDF file."""
    if has_extra():
        from baitless.mail.pdf import read_pdf

        read_pdf(name, data, draft)
    else:
        draft.note('PDF files were not searched for links: that needs the "attachments" extra')
