"""Taking one source's give-aways out of a message, and cutting the message to the size that is stored."""

import random
import re
from collections.abc import Callable
from dataclasses import replace

from baitless.config.corpus import SourceSettings
from baitless.mail.message import Message

MAX_LINKS = 40
MAX_URL_CHARACTERS = 120
MAX_FIELD_CHARACTERS = 300
MAX_LISTED = 20
MAX_ATTACHED_MESSAGES = 3


def shorten(message: Message, max_text_characters: int) -> Message:
    """`message` with every field bounded. Links to hosts not yet seen are the last to go."""
    firsts = {link.host: index for index, link in reversed(list(enumerate(message.links)))}
    ranked = sorted(range(len(message.links)), key=lambda index: firsts[message.links[index].host] != index)
    links = (message.links[index] for index in sorted(ranked[:MAX_LINKS]))
    return replace(
        message,
        subject=message.subject[:MAX_FIELD_CHARACTERS],
        recipients=message.recipients[:MAX_LISTED],
        authentication_results=(),
        text=message.text[:max_text_characters],
        hidden_text=message.hidden_text[:MAX_FIELD_CHARACTERS],
        links=tuple(
            replace(link, url=link.url[:MAX_URL_CHARACTERS], text=link.text[:MAX_URL_CHARACTERS]) for link in links
        ),
        attachments=message.attachments[:MAX_LISTED],
        attached_messages=tuple(
            shorten(attached, max_text_characters) for attached in message.attached_messages[:MAX_ATTACHED_MESSAGES]
        ),
    )


def mask(message: Message, settings: SourceSettings) -> Message:
    """Apply the source's `mask`, `own_domains` and `replace` to every field.

    A fixed placeholder would give the source away as surely as the word did, so addresses and domains become
    made-up ones that differ from message to message.
    """
    if not (settings.mask or settings.own_domains or settings.replace):
        return message
    chance = random.Random(f"{message.date}{message.subject}{message.text[:200]}".encode(errors="replace"))
    domain = f"{_made_up_word(chance)}.{chance.choice(('com', 'com', 'org', 'net'))}"
    address = f"{_made_up_word(chance)}@{domain}"
    masked = sorted(settings.mask, key=len, reverse=True)
    rules = [(re.escape(word), address) for word in masked if "@" in word]
    rules += [(rf"(?<![\w-]){re.escape(own)}\b", domain) for own in settings.own_domains]
    rules += [(rf"(?<![^\W\d_]){re.escape(word)}(?![^\W\d_])", "") for word in masked if "@" not in word]
    compiled = [
        (re.compile(pattern, re.IGNORECASE), text.replace("\\", r"\\"))
        for pattern, text in (*rules, *settings.replace.items())
    ]

    def edit(text: str) -> str:
        for pattern, replacement in compiled if text else ():
            text = pattern.sub(replacement, text)
        return text

    return _edit_fields(message, edit)


def _made_up_word(chance: random.Random) -> str:
    return "".join(chance.choice("bcdfghklmnprstvw") + chance.choice("aeiou") for _ in range(chance.randint(3, 4)))


def _edit_fields(message: Message, edit: Callable[[str], str]) -> Message:
    return replace(
        message,
        subject=edit(message.subject),
        from_name=edit(message.from_name),
        from_address=edit(message.from_address),
        reply_to=edit(message.reply_to),
        return_path=edit(message.return_path),
        recipients=tuple(filter(None, map(edit, message.recipients))),
        text=edit(message.text),
        hidden_text=edit(message.hidden_text),
        links=tuple(
            replace(link, url=edit(link.url), host=edit(link.host), text=edit(link.text)) for link in message.links
        ),
        attachments=tuple(replace(attachment, name=edit(attachment.name)) for attachment in message.attachments),
        attached_messages=tuple(_edit_fields(attached, edit) for attached in message.attached_messages),
    )
