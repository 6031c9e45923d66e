"""The process that opens a PDF file. Needs the "attachments" extra.

It takes the file on standard input and the most pages to read as its argument, and writes one JSON line for each
finding: [kind, value]. Lines are flushed as they are found, so those before a crash or a limit still count.
"""

import ctypes
import json
import sys
from collections.abc import Iterator
from itertools import islice

import pypdfium2
import pypdfium2.raw as pdfium

from baitless.mail import limits
from baitless.mail.qr import decode_codes

_PAGE_SIDE_PX = 1_600
_PAGE_CHARACTERS = 100_000


def _link_targets(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    position, link = ctypes.c_int(0), pdfium.FPDF_LINK()
    while pdfium.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        action = pdfium.FPDFLink_GetAction(link)
        if action and (size := pdfium.FPDFAction_GetURIPath(document, action, None, 0)):
            buffer = ctypes.create_string_buffer(size)
            pdfium.FPDFAction_GetURIPath(document, action, buffer, size)
            yield buffer.value[: limits.MAX_URL_CHARACTERS].decode("utf-8", "replace")


def _findings(data: bytes, most_pages: int) -> Iterator[tuple[str, str | int]]:
    try:
        document = pypdfium2.PdfDocument(data)
        yield "pages", len(document)
        for page in islice(document, most_pages):
            yield from (("link", target) for target in islice(_link_targets(document, page), limits.MAX_LINKS + 1))
            yield "text", page.get_textpage().get_text_bounded()[:_PAGE_CHARACTERS]
            picture = page.render(scale=_PAGE_SIDE_PX / max(*page.get_size(), 1), grayscale=True).to_pil()
            yield from (("code", code) for code in decode_codes(picture))
    except pypdfium2.PdfiumError as error:
        yield "error", "protected by a password" if "password" in str(error).lower() else "damaged"


def _limit_resources() -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in (
            (resource.RLIMIT_AS, limits.MAX_PDF_MEMORY_BYTES),
            (resource.RLIMIT_CPU, limits.MAX_PDF_SECONDS),
            (resource.RLIMIT_CORE, 0),
        ):
            current = resource.getrlimit(kind)[1]
            if current == resource.RLIM_INFINITY or most < current:
                resource.setrlimit(kind, (most, most))


if __name__ == "__main__":
    _limit_resources()
    for finding in _findings(sys.stdin.buffer.read(), int(sys.argv[1])):
        sys.stdout.write(json.dumps(finding) + "\n")
        sys.stdout.flush()
