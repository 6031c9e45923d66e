"""What four common evasions cost in recall.

    python benchmarks/evasion.py PHISHING... --filler LEGITIMATE [--model DIR]

Each phishing message is rebuilt as HTML mail with its sender, text, links and attachment names, once as it is and once
for each evasion, and scanned from bytes. Filler is the text of real legitimate mail. Exits with 1 if one of the four
costs 3 points or more. Filler in front of the lure, which a reader would have to scroll past, is shown beside them.
"""

import argparse
import html
import sys
from collections.abc import Callable, Iterator
from email.headerregistry import Address
from email.message import EmailMessage
from itertools import islice
from random import Random

from baitless.mail.message import Message
from baitless.mail.reader import UnreadableError
from baitless.mail.sources import iter_items
from baitless.scan.scanner import Scanner

MOST_POINTS = 3.0
FILLER_WORDS = 2000
LOOKALIKES = dict(zip("aceiopsxyABCEHKMOPTX", "асеіорѕхуАВСЕНКМОРТХ", strict=True))


def read(paths: list[str], label: str) -> Iterator[Message]:
    for path in paths:
        for item in iter_items(path):
            if item.label in (label, None):
                try:
                    yield item.read()
                except UnreadableError:
                    continue


def rebuild(message: Message, disguise: Callable[[str], str] = str, before: str = "", after: str = "") -> bytes:
    """`disguise` changes the subject and the text; `before` and `after` are HTML."""
    mail = EmailMessage()
    headers = {"Subject": disguise(message.subject), "Reply-To": message.reply_to, "List-Id": message.list_id}
    for name, value in headers.items():
        if value:
            mail[name] = " ".join(value.split())
    if message.from_address:
        user, _, domain = message.from_address.rpartition("@")
        mail["From"] = str(Address(" ".join(message.from_name.split()), user, domain))
    # Written-out links must stay as they are to keep working.
    lines = (
        " ".join(word if "://" in word or "www." in word or "@" in word else disguise(word) for word in line.split())
        for line in message.text.splitlines()
    )
    body = "<br>\n".join(map(html.escape, lines))
    for link in message.links:
        if link.origin != "text":
            shown = html.escape(disguise(link.text) if link.text and "." not in link.text else link.text)
            anchor = f'<a href="{html.escape(link.url)}">{shown or "<img src=cid:button>"}</a>'
            body = (
                body.replace(f">\n{shown}<", f">\n{anchor}<", 1) if f">\n{shown}<" in body and shown else body + anchor
            )
    mail.set_content(f"<html><body>{before}<p>{body}</p>{after}</body></html>", subtype="html", cte="base64")
    for attachment in message.attachments:
        mail.add_attachment(b"", "application", "octet-stream", filename=" ".join(attachment.name.split()))
    return mail.as_bytes()


def variants(message: Message, words: list[str], random: Random) -> dict[str, bytes]:
    start = random.randrange(len(words) - FILLER_WORDS)
    filler = html.escape(" ".join(words[start : start + FILLER_WORDS]))

    def zero_width(text: str) -> str:
        return "".join(letter + random.choice("\u200b\u200c\u200d\u2060") * (random.random() < 0.3) for letter in text)

    def lookalikes(text: str) -> str:
        return "".join(LOOKALIKES.get(letter, letter) if random.random() < 0.3 else letter for letter in text)

    return {
        "unchanged": rebuild(message),
        "zero-width characters": rebuild(message, zero_width),
        "look-alike letters": rebuild(message, lookalikes),
        "hidden filler": rebuild(message, before=f'<div style="display:none">{filler}</div>'),
        "trailing filler": rebuild(message, after=f"<p>{filler}</p>"),
        "(leading filler)": rebuild(message, before=f"<p>{filler}</p>"),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("phishing", nargs="+", help="mail labelled phishing, or not labelled")
    parser.add_argument("--filler", nargs="+", required=True, help="legitimate mail to take filler from")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    texts = (message.text for message in islice(read(arguments.filler, "legitimate"), 500))
    words = [word for text in texts for word in text.split() if "://" not in word and "www." not in word]
    if len(words) <= FILLER_WORDS:
        parser.error(f"the filler mail has fewer than {FILLER_WORDS} words")
    scanner, random = Scanner(arguments.model, device="cpu"), Random(0)
    caught: dict[str, list[bool]] = {}
    for message in read(arguments.phishing, "phishing"):
        for name, raw in variants(message, words, random).items():
            caught.setdefault(name, []).append(scanner.scan(raw).verdict == "phishing")
    if not caught:
        parser.error("no phishing was found in the paths given")
    recall = {name: 100 * sum(hits) / len(hits) for name, hits in caught.items()}
    costs = {name: recall["unchanged"] - value for name, value in recall.items()}
    print(f"{len(caught['unchanged'])} phishing messages\n{'':24}recall    cost")
    for name, value in recall.items():
        print(f"{name:24}{value:5.1f}% {costs[name]:7.1f}")
    return int(any(cost >= MOST_POINTS for name, cost in costs.items() if not name.startswith("(")))


if __name__ == "__main__":
    sys.exit(main())
