"""A message as its recipient sees it. This module needs none of the mail libraries."""

from dataclasses import dataclass
from typing import Literal

LinkOrigin = Literal["text", "anchor", "form", "attachment", "qr"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Link:
    """A link's real target, with redirect wrappers undone. `host` is lower-case punycode; `text` is what is shown."""

    url: str
    host: str
    text: str = ""
    origin: LinkOrigin = "anchor"


@dataclass(frozen=True, kw_only=True, slots=True)
class Attachment:
    """`type` is the MIME type, and `size` counts decoded bytes."""

    name: str
    type: str
    size: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Message:
    """What was read from one message. A field that the message lacks is empty."""

    subject: str = ""
    from_name: str = ""
    from_address: str = ""
    reply_to: str = ""
    return_path: str = ""
    recipients: tuple[str, ...] = ()
    """Addresses from To, Cc and Delivered-To."""
    date: str = ""
    """ISO 8601, in UTC."""
    list_id: str = ""
    authentication_results: tuple[str, ...] = ()
    """Every such header, topmost first. Anyone can write one: trust them only by server id."""
    text: str = ""
    hidden_text: str = ""
    links: tuple[Link, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    attached_messages: tuple["Message", ...] = ()
    has_password_form: bool = False
    """A password field in the body or in an HTML attachment."""
    notes: tuple[str, ...] = ()
    incomplete: bool = False
    """A limit or damage kept part of the message from being read; `notes` says what."""
