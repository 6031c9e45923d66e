"""Links in a PDF file: clickable areas, addresses in its text, and QR codes. Needs the "attachments" extra."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
import pypdfium2.raw as pdfium

from baitless.mail import limits
from baitless.mail.draft import Draft
from baitless.mail.qr import may_search, search_image

_PAGE_SIDE_PX = 1_600
_PDFIUM_LOCK = threading.Lock()  # PDFium is not safe to enter from two threads.


def read_pdf(name: str, data: bytes, draft: Draft) -> None:
    try:
        with _PDFIUM_LOCK, closing(pypdfium2.PdfDocument(data)) as document:
            for number in range(len(document)):
                if draft.budget.pdf_pages <= 0:
                    draft.unread(f"PDF pages past the limit of {limits.MAX_PDF_PAGES} were not searched for links")
                    break
                draft.budget.pdf_pages -= 1
                with closing(document[number]) as page:
                    _read_page(document, page, draft)
    except pypdfium2.PdfiumError as error:
        why = "protected by a password" if "password" in str(error).lower() else "damaged"
        draft.unread(f'the PDF file "{name}" is {why}')


def _read_page(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, draft: Draft) -> None:
    for target in _link_targets(document, page):
        if not draft.add_link(target, origin="attachment"):
            break
    with closing(page.get_textpage()) as text:
        draft.add_links_in(text.get_text_bounded()[:100_000], "attachment")
    scale = _PAGE_SIDE_PX / max(*page.get_size(), 1)
    if may_search(int(page.get_width() * page.get_height() * scale**2), draft):
        search_image(page.render(scale=scale, grayscale=True, may_draw_forms=False).to_pil(), draft)


def _link_targets(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    position, link = ctypes.c_int(0), pdfium.FPDF_LINK()
    while pdfium.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        if (action := pdfium.FPDFLink_GetAction(link)) and (
            size := pdfium.FPDFAction_GetURIPath(document, action, None, 0)
        ):
            buffer = ctypes.create_string_buffer(size)
            pdfium.FPDFAction_GetURIPath(document, action, buffer, size)
            yield buffer.value.decode("utf-8", "replace")
