"""Learning a large site, and scanning with it: python benchmarks/site_scale.py MAILBOX... [--messages N]

The mailboxes give the bodies. Senders are made up: half as many domains as there are messages.
"""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from baitless.detector.scanner import Scanner
from baitless.mail.sources import iter_items

SCANNED, ROUNDS = 600, 5
_REPLACED = re.compile(
    rb"^(?:from|to|cc|reply-to|message-id|list-id|authentication-results):.*\n(?:[ \t].*\n)*", re.I | re.M
)
_THREAD = re.compile(rb"^(?:references|in-reply-to):.*\n(?:[ \t].*\n)*", re.I | re.M)


def word(chance: Random) -> str:
    return "".join(chance.choice("bcdfghklmnprstvw") + chance.choice("aeiou") for _ in range(chance.randint(3, 6)))


def sent_by(raw: bytes, sender: int, number: int) -> bytes:
    chance, (head, _, body) = Random(sender), raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    first, last, domain = word(chance), word(chance), f"{word(chance)}.com"
    lines = f"From: {first} {last} <{first}.{last}@{domain}>\nTo: ann@example.com\nMessage-ID: <{number}@{domain}>\n"
    return _REPLACED.sub(b"", head + b"\n") + lines.encode() + b"\n" + body


def in_a_new_thread(raw: bytes) -> bytes:
    """Every body has been learned with its thread, so a stranger who sent it as it is would be breaking into one."""
    head, _, body = raw.partition(b"\n\n")
    head = _THREAD.sub(b"", head + b"\n")
    return re.sub(rb"(?im)^subject:.*", rb"\g<0> anew", head) + b"\n" + body


def cpu_seconds(scanner: Scanner, raw: bytes) -> float:
    started = time.process_time()
    scanner.scan(raw)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mailboxes", type=Path, nargs="+")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--site", type=Path, help="keep the result here, or if it exists only time the scans")
    options = parser.parse_args()
    pool = [item.content for path in options.mailboxes for item in iter_items(path) if isinstance(item.content, bytes)]
    chance, senders = Random(0), options.messages // 2
    with tempfile.TemporaryDirectory() as folder:
        mailbox, site = Path(folder) / "all.mbox", options.site or Path(folder) / "site"
        if not site.exists():
            with mailbox.open("wb") as file:
                for number in range(options.messages):
                    raw = re.sub(rb"(?m)^(>*From )", rb">\1", sent_by(chance.choice(pool), number % senders, number))
                    file.write(b"From x Mon Jan  1 10:00:00 2024\n" + raw + b"\n")
            command = [sys.executable, "-m", "baitless", "learn", "--jobs", "1", "--legitimate", mailbox, "--out", site]
            print(*subprocess.check_output(command, text=True).splitlines()[:2], sep="\n")
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(f"learn: {used.ru_utime + used.ru_stime:.0f} CPU seconds, {used.ru_maxrss / 1024:.0f} MiB at most")
        print(f"stored: {(site / 'correspondents.sqlite').stat().st_size / 1e6:.0f} MB")
        started = time.process_time()
        base = Scanner()
        middle = time.process_time()
        learned = Scanner(site)
        print(
            f"loading: {middle - started:.2f} s for the base model, {time.process_time() - middle:.2f} s for the site's"
        )
        for name, first, change in (
            ("known senders", 0, bytes),
            ("strangers", senders, in_a_new_thread),
            ("strangers, the replies among them in known threads", senders, bytes),
        ):
            ratios = []
            for _ in range(ROUNDS):  # Fresh mail each round, and turns taken, so that caches favour neither.
                seconds = {base: 0.0, learned: 0.0}
                for number in range(SCANNED):
                    raw = change(sent_by(chance.choice(pool), first + chance.randrange(senders), -number))
                    for scanner in (base, learned)[:: 1 if number % 2 else -1]:
                        seconds[scanner] += cpu_seconds(scanner, raw)
                ratios.append(seconds[learned] / seconds[base])
            print(f"scanning {name}: {statistics.median(ratios):.2f} times the base model's CPU time")


if __name__ == "__main__":
    main()
