"""Adding what an HTML body or attached page shows to a message."""

import re

from baitless.mail import limits
from baitless.mail.attachments.drawn_codes import search_block_characters, search_grid, search_outline
from baitless.mail.attachments.pictures import search_picture
from baitless.mail.draft import Draft
from baitless.mail.glyphs import one_line, visible
from baitless.mail.html.grids import grids_of, outlines_of
from baitless.mail.html.markup import visit_html
from baitless.mail.html.page import Page, lines_of
from baitless.mail.html.styles import (
    Sight,
)
from baitless.mail.mime.transfer import decode_base64

_HTML_SIGN = re.compile(
    r"<(?:!doctype\s+html|html[\s>]|body[\s>]|a\s[^<>]{0,300}href\s*=|br\s*/?>|img\s[^<>]{0,300}src\s*=)"
    r"|</(?:p|div|table|td|span|font|b|h[1-6]|form|script|svg)>",
    re.I,
)
_OUTLOOK_ONLY = re.compile(r"<!--\[if\s+\(?(?:gte?\s+)?mso[^\]<>]{0,40}\]>((?:[^<]++|<(?!!))*+)", re.I)


def looks_like_html(text: str) -> bool:
    """Whether text of no declared type is HTML, rather than prose that mentions a tag."""
    start = text[:20_000].lstrip()
    return len(_HTML_SIGN.findall(start)) >= (1 if start.startswith("<") or "</a>" in start.lower() else 3)


def _search_embedded_pictures(pictures: list[str], draft: Draft) -> None:
    for picture in dict.fromkeys(pictures):
        if not draft.take_part():
            break
        search_picture(decode_base64(picture.encode("ascii", "ignore")), draft)


def _read_page(source: str, draft: Draft) -> Page:
    budget = draft.budget
    if len(source) > budget.html_characters:
        # Pictures written into the source are the one honest reason for such a size.
        pieces = re.split(r";base64,([A-Za-z0-9+/=\s]{1000,})", source)
        source = ";base64,".join(pieces[::2])
        _search_embedded_pictures(pieces[1::2], draft)
    if len(source) > budget.html_characters:
        draft.unread(f"HTML past the limit of {limits.MAX_HTML_CHARACTERS // limits.MIB} MiB was not read")
        source = source[: budget.html_characters]
    budget.html_characters -= len(source)
    page = Page(budget)
    if budget.html_nodes >= 0:
        visit_html(source, page, budget)
        page.finish()
    if budget.html_nodes < 0:
        draft.unread(f"HTML past the limit of {limits.MAX_HTML_NODES:,} tags and texts was not read")
    if budget.style_steps < 0:
        draft.unread("the styles are too complex to follow, so hidden text may be taken as visible")
    return page


def _add_links(page: Page, draft: Draft, *, attached: bool) -> None:
    base = page.base if page.base.lower().startswith(("http://", "https://")) else ""
    for target in page.targets:
        text = one_line(target.text)
        # An attached page opens in a browser, where a script can reveal what its styles hide.
        if not (text or target.seen or attached):
            draft.add_hidden_link(target.url, base)
        elif not draft.add_link(
            target.url, text or target.image_text, "attachment" if attached else target.origin, base
        ):
            break
    if attached:
        draft.password_targets += ((action, base) for action in page.password_actions if action)
    _search_embedded_pictures(page.embedded_pictures, draft)
    for grid in grids_of(page.elements):
        search_grid(grid, draft)
    for outline in outlines_of(page.elements) if page.has_svg else ():
        search_outline(outline, draft)
    search_block_characters("".join(page.shown), draft)
    draft.add_links_in(visible(page.unlinked), "attachment" if attached else "text")


def read_html(source: str, draft: Draft, *, attached: bool = False) -> None:
    """Add an HTML body to `draft`, or an `attached` page to the file that is being read."""
    page = _read_page(source, draft)
    draft.has_password_form |= page.has_password_field
    # Where nothing is in plain sight, the reader will make the effort.
    texts = [text for effort in sorted({Sight.PLAIN, *page.sights.values()}) if (text := page.read(effort))]
    text = texts[0] if texts else ""
    _add_links(page, draft, attached=attached)
    # Outlook alone draws what stands in its conditional comments; a link there is one that some recipients see.
    for_outlook = "".join(part for part in _OUTLOOK_ONLY.findall(source) if "href" in part or not text)
    if for_outlook:
        outlook_page = _read_page(for_outlook, draft)
        known = {target.url for target in page.targets if target.seen or target.text}
        outlook_page.targets = [target for target in outlook_page.targets if target.url not in known]
        _add_links(outlook_page, draft, attached=attached)
        text = text or re.sub(r"\A96\b", "", lines_of(outlook_page.shown))
    if attached:
        # A script can reveal what the styles hide.
        draft.add_file_text(texts[-1] if texts else text)
        if "<script" in source.lower():
            draft.add_file_text(lines_of(page.hidden))
    else:
        # Clients that block pictures show their descriptions, which are all the text that some mail has.
        text = text or lines_of([f"{alternative}\n" for alternative in page.image_texts])
        draft.add_text(text, find_links=False, fuller=texts[1:])
        draft.add_hidden_text(lines_of(page.hidden).replace("\n", " "))
