"""A table row to a Message."""

import re

from baitless.mail.attachments import guess_type
from baitless.mail.draft import Draft
from baitless.mail.glyphs import without_surrogates
from baitless.mail.headers import BLANK_LINE, WELL_KNOWN_FIELD
from baitless.mail.items import Row
from baitless.mail.limits import MAX_MESSAGE_BYTES, MAX_PARTS, UnreadableError, refusing_on_faults, too_large
from baitless.mail.message import Message
from baitless.mail.reader import add_bare_body, read_into

_FIELDS = {"subject": "subject", "sender": "from", "reply_to": "reply-to", "recipients": "to", "date": "date"}
_LEADING_SUBJECT = re.compile(r"\s*subject ?:[ \t]*([^\r\n]{0,300})[\r\n]", re.I)


def _text(row: Row, role: str) -> str:
    value = row.get(role, "")
    return without_surrogates(value if isinstance(value, str) else ", ".join(value))


def _is_whole_message(body: bytes) -> bool:
    head = BLANK_LINE.split(body[:65_536].lstrip(), maxsplit=1)[0]
    return bool(re.match(rb"[\w-]+:|From ", head)) and len(set(WELL_KNOWN_FIELD.findall(head))) >= 3


@refusing_on_faults()
def read_row(row: Row) -> Message:
    """Read a row whose body is plain text, HTML, or a whole message with its headers."""
    body = _text(row, "body")
    if len(body) > MAX_MESSAGE_BYTES:
        raise too_large()
    draft = Draft()
    if "subject" not in row and _is_whole_message(raw := body.encode()):
        read_into(raw, draft)
    else:
        if "subject" not in row and (subject := _LEADING_SUBJECT.match(body)):
            draft.fields["subject"], body = [subject[1]], body[subject.end() :]
        add_bare_body(body, draft)
    draft.fields |= {field: [value] for role, field in _FIELDS.items() if (value := _text(row, role).strip())}
    links = row.get("links", [])
    if isinstance(links, str):  # Some public sets put a count here, which holds no address and adds nothing.
        draft.add_links_in(re.sub(r"[,;|'](?=\s*'?h..ps?:)", " ", links), "anchor")
    else:
        for link in links:
            draft.add_link(link)
    names = row.get("attachments", [])
    if isinstance(names, str):
        names = [name.strip("[]'\" ") for name in re.split(r"[,;|\n]", names) if re.search(r"\.[A-Za-z]", name)]
    for name in names[:MAX_PARTS]:
        draft.add_attachment(name, guess_type(name), 0)
    message = draft.finish()
    if not (message.subject or message.text or message.hidden_text or message.links or message.attachments):
        raise UnreadableError("the row holds no message: its text is empty")
    return message
