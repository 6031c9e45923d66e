"""Listing attached files."""

from collections.abc import Callable

from baitless.mail.draft import Draft
from baitless.mail.message import Attachment


def read_attachment(
    name: str, kind: str, data: bytes, draft: Draft, read: Callable[[bytes, Draft], None], charset: str = ""
) -> None:
    draft.attachments.append(Attachment(name=name, type=kind, size=len(data)))
    if kind == "message/rfc822" and data.strip() and draft.depth < 30:
        inner = Draft(draft.budget, draft.depth + 1)
        read(data, inner)
        draft.attached_messages.append(inner.finish())
