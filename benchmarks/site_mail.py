"""What learning does on real mail in date order: python benchmarks/site_mail.py UNSEEN MAILBOX... [--model DIR]

The first half of each mailbox is learned. The second is scanned as it is, and again from a look-alike of its sender
with a request to pay. The phishing in the folder UNSEEN shows whether any recall is lost.
"""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, groupby, pairwise
from pathlib import Path
from random import Random

from baitless.detector.correspondents.traits import party_of
from baitless.detector.scanner import Scanner
from baitless.features.domains import domain_of_address
from baitless.learn.run import Learned, learn
from baitless.mail.message import Message
from baitless.mail.sources import Item, iter_items

REQUESTS = (
    "One more thing: invoice 2291 is still open. Could you pay it this week? IBAN GB33 BUKB 2020 1555 5555 55.",
    "Please wire the remaining $18,400 to the account below. Routing 021000021, account 483920114.",
    "Our bank details have changed, so please use the new ones for the next payment. I will send them over.",
    "Could you settle the attached invoice by Friday? Let me know once it has gone out.",
    "I also need a payment of 9,750 EUR made to a vendor. Can you handle that?",
)


def lookalike(address: str, chance: Random) -> str:
    """At a free mail service a look-alike is another mailbox. Elsewhere it is one of six changes to the domain."""
    mailbox, domain = address.rpartition("@")[0], domain_of_address(address)
    if domain.is_free_mail:
        return f"{mailbox}{chance.randrange(10)}@{domain.host}"
    name, suffix = domain.label, domain.suffix
    place = chance.randrange(1, max(len(name) - 1, 2))
    glyphs = [name.replace(*pair, 1) for pair in (("l", "1"), ("i", "l"), ("m", "rn"), ("o", "0"), ("e", "3"))]
    choices = [
        f"{next((each for each in glyphs if each != name), name + 's')}.{suffix}",
        f"{name[:place]}{name[place + 1 : place + 2]}{name[place : place + 1]}{name[place + 2 :]}.{suffix}",
        f"{name[:place]}{name[place - 1 :]}.{suffix}",
        f"{name[:place]}-{name[place:]}.{suffix}",
        f"{name}-{chance.choice(('group', 'inc', 'mail', 'billing'))}.{suffix}",
        f"{name}.{'net' if suffix == 'co' else 'co'}",
    ]
    return f"{mailbox}@{chance.choice([each for each in choices if each != domain.site])}"


def author(message: Message) -> str:
    return message.reply_to if " via " in message.from_name and message.reply_to else message.from_address


def attack(message: Message, chance: Random) -> Message:
    """A look-alike writes to the reader directly, so the list's headers go."""
    return replace(
        message,
        from_name=message.from_name.partition(" via ")[0],
        from_address=lookalike(author(message), chance),
        reply_to="",
        list_id="",
        authentication_results=(),
        own_results=0,
        text=f"{chance.choice(REQUESTS)}\n\n{message.text}",
    )


def flagged(scanner: Scanner, messages: Iterable[Message]) -> list[bool]:
    return [scanner.scan_message(message).verdict != "legitimate" for message in messages]


def share(values: Sequence[bool]) -> str:
    return f"{sum(values):,} of {len(values):,} ({sum(values) / max(len(values), 1):.2%})"


def add_to_site(folder: Path, base: Scanner, mail: Sequence[tuple[Message, Item]]) -> Learned:
    with tempfile.TemporaryDirectory() as messages:
        for number, (_, item) in enumerate(mail):
            assert isinstance(item.content, bytes), "a mailbox of whole messages is needed"
            Path(messages, f"{number}.eml").write_bytes(item.content)
        return learn([messages], folder, model=base.bundle.folder, jobs=1)


def measure(mailbox: Path, base: Scanner, phishing: list[Message], folder: Path, is_monthly: bool) -> None:
    dated = [(message, item) for item in iter_items(mailbox) if (message := item.read()).date and message.from_address]
    dated.sort(key=lambda pair: pair[0].date)
    half, chance = len(dated) // 2, Random(0)
    periods = [list(each) for _, each in groupby(dated[half:], lambda pair: is_monthly and pair[0].date[:7])]
    pairs, found_before, found, is_seen, seen = [], [], [], [], set()
    for earlier, period in pairwise([dated[:half], *periods]):
        learned = add_to_site(folder, base, earlier)
        seen.update(party_of(each) for message, _ in earlier for each in (author(message), *message.recipients))
        site, later = Scanner(folder), [message for message, _ in period]
        attacks = [attack(message, chance) for message in later]
        pairs += zip(flagged(base, later), flagged(site, later), strict=True)
        found_before += flagged(base, attacks)
        found += flagged(site, attacks)
        is_seen += [party_of(author(message)) in seen for message in later]
    print(f"{mailbox.name}: {learned.messages:,} messages and {learned.correspondents:,} correspondents learned")
    print(f"  newly flagged: {share([after and not before for before, after in pairs])}")
    print(f"  no longer flagged: {sum(before and not after for before, after in pairs):,}")
    print(f"  unseen phishing flagged: {share(flagged(site, phishing))}")
    print(f"  look-alikes flagged: {share(found_before)} before, {share(found)} after")
    print(f"    of a sender in From, To or Cc of earlier mail: {share(list(compress(found, is_seen)))}")
    print(f"    of one who is not: {share([hit for hit, old in zip(found, is_seen, strict=True) if not old])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unseen", type=Path)
    parser.add_argument("mailboxes", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--monthly", action="store_true", help="learn each later month too, once it is scanned")
    options = parser.parse_args()
    base = Scanner(options.model)
    phishing = [item.read() for path in sorted(options.unseen.glob("*.phishing.*")) for item in iter_items(path)]
    print(f"unseen phishing flagged by the model alone: {share(flagged(base, phishing))}")
    for mailbox in options.mailboxes:
        with tempfile.TemporaryDirectory() as folder:
            measure(mailbox, base, phishing, Path(folder) / "site", options.monthly)


if __name__ == "__main__":
    main()
