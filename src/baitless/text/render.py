"""The one function that turns a message into model input, for training and scanning alike."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from baitless.mail.message import Message
from baitless.text.cues import Cue, find_cues
from baitless.text.links import classify_links
from baitless.text.normalise import bare_subject, normalise, squeeze
from baitless.text.sender import Sender

RENDERER_VERSION = 1
"""Raised whenever the same message would render differently. A bundle names the version it was trained with."""

MAX_BODY_CHARACTERS = 24_000
_MAX_NAME_CHARACTERS = 60
_MAX_SUBJECT_CHARACTERS = 140
_MAX_HOST_CHARACTERS = 40
_MAX_HOSTS = 2
_MAX_FILE_TYPES = 3


@dataclass(frozen=True, slots=True)
class Rendered:
    """`header` holds cues, sender, link hosts, attachment types and subject; `body` is the visible text."""

    header: str
    body: str
    cues: tuple[Cue, ...]
    is_cut: bool
    """The text goes on past `MAX_BODY_CHARACTERS`."""

    @property
    def text(self) -> str:
        return f"{self.header} {self.body}".rstrip()


def _as_posted(message: Message) -> Message:
    """Undo a list's rewriting of From to "Name via List", which moves the author's address to Reply-To."""
    name, via, _ = message.from_name.rpartition(" via ")
    if via and message.list_id and message.reply_to:
        return replace(message, from_name=name.strip("'\""), from_address=message.reply_to, reply_to="")
    return message


def render(message: Message, *, with_cues: bool = True, popular_sites: Container[str] = ()) -> Rendered:
    """Render `message` without its hidden text and attached messages. Words in capitals are ours, never the mail's.

    `with_cues=False` keeps the cues out of the header, for measuring what they add.
    """
    message = _as_posted(message)
    subject = normalise(bare_subject(message.subject), _MAX_SUBJECT_CHARACTERS)
    body = normalise(message.text, MAX_BODY_CHARACTERS)
    sender = Sender.of(message, subject, body)
    links = classify_links(message.links, sender, popular_sites)
    cues = find_cues(message, sender, links)
    hosts = dict.fromkeys(link.site for link in links if link.is_telling)
    suffixes = (PurePosixPath(attachment.name).suffix[1:8] for attachment in message.attachments)
    fields = {
        "FROM": normalise(message.from_name, _MAX_NAME_CHARACTERS),
        "AT": normalise(sender.site, _MAX_HOST_CHARACTERS),
        "LINKS": " ".join(normalise(host, _MAX_HOST_CHARACTERS) for host in list(hosts)[:_MAX_HOSTS]),
        "FILES": normalise(" ".join(list(dict.fromkeys(filter(None, suffixes)))[:_MAX_FILE_TYPES]), 30),
        "SUBJECT": subject,
    }
    parts = [cue.token for cue in cues if with_cues] + [f"{name} {value}" for name, value in fields.items() if value]
    is_cut = (
        len(message.text) > MAX_BODY_CHARACTERS
        and len(squeeze(message.text, MAX_BODY_CHARACTERS + 1)) > MAX_BODY_CHARACTERS
    )
    return Rendered(" ".join([*parts, "TEXT"]), body, cues, is_cut)
