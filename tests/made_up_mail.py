"""Seeded mail for the corpus, evaluation and learning tests."""

import random
from email.message import EmailMessage
from pathlib import Path

from baitless.progress import Progress

TOPICS = {
    "phishing": "verify password account suspended urgent click login confirm immediately",
    "legitimate": "meeting minutes agenda lunch patch review thanks tomorrow draft",
    "spam": "cheap pills discount casino bonus",
}


def prose(seed, label="legitimate", words=60):
    """Text that is a near-duplicate of no other seed's."""
    chance = random.Random(f"{label}{seed}")
    return " ".join(
        chance.choice(TOPICS[label].split()) if index % 2 else "".join(chance.choices("bdfgklmnprstaeiou", k=6))
        for index in range(words)
    )


def email(text, sender="ann@example.org", subject="Hello", year=2024):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, "bo@example.net", subject
    message["Date"] = f"1 Jan {year} 10:00:00 +0000"
    message.set_content(text, cte="quoted-printable")
    return message.as_bytes()


def write_mbox(path: Path, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(b"From x Mon Jan  1 10:00:00 2024\n" + message + b"\n" for message in messages))
    return path


def write_source(folder: Path, name, label, count):
    """NAME.LABEL.mbox, with `count` distinct messages from as many domains, a year apart."""
    messages = [
        email(prose(f"{name}{index}", label), f"ann@{name}{index}.example", year=2000 + index % 25)
        for index in range(count)
    ]
    return write_mbox(folder / f"{name}.{label}.mbox", messages)


class Warnings(Progress):
    def __init__(self):
        self.text = ""

    def warn(self, text):
        self.text += text + "\n"
