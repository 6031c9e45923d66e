"""What `learn` gains on senders that it never saw.

    python benchmarks/site_learning.py ../shared/corpus/unseen [--model DIR] [--splits 5]

The legitimate mail is split in two by sender domain. One half is learned, with no phishing, and the other half and all
the phishing are scanned before and after. Each split is used both ways. Exits with 1 unless, over all of them, false
alarms at 95% recall fall by a third and recall at the new threshold drops by under 2 points.
"""

import argparse
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from baitless.evaluate.metrics import false_alarms_at
from baitless.learn.run import learn
from baitless.mail.message import Message
from baitless.mail.sources import iter_items
from baitless.scan.scanner import Scanner
from baitless.text.domains import domain_of

RECALL = 0.95


def halves(legitimate: list[Message], seed: int) -> tuple[list[int], list[int]]:
    """Positions in `legitimate`. Domains go, in random order, to the smaller half."""
    domains = defaultdict(list)
    for position, message in enumerate(legitimate):
        domains[domain_of(message.from_address.rpartition("@")[2].lower()).site].append(position)
    both: tuple[list[int], list[int]] = ([], [])
    for domain in random.Random(seed).sample(sorted(domains), len(domains)):
        min(both, key=len).extend(domains[domain])
    return both


def measure(scanner: Scanner, phishing: list[Message], legitimate: list[Message]) -> list[float]:
    """False alarms at `RECALL`; then recall in points, and false alarms, at the scanner's threshold."""
    caught, clean = (np.array([scanner.scan_message(each).score for each in mail]) for mail in (phishing, legitimate))
    threshold = scanner.thresholds.phishing
    return [false_alarms_at(caught, clean, RECALL), 100 * (caught >= threshold).mean(), (clean >= threshold).sum()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="labelled mail whose legitimate part is raw mail, not a table")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    items = list(iter_items(arguments.source))
    own = [item for item in items if item.label == "legitimate"]
    legitimate = [item.read() for item in own]
    phishing = [item.read() for item in items if item.label == "phishing"]
    base = Scanner(arguments.model, device="cpu", first_stage=False)
    row = "{:>9} {:>7} {:>6}   {:>6.1f} -> {:<6.1f} {:>6.1f} -> {:<6.1f} {:>6.1f} -> {:<6.1f} {}"
    print("    split learned  other   alarms at 95%    recall, %        alarms at the threshold")
    results = []
    for seed in range(arguments.splits):
        one, other = halves(legitimate, seed)
        for learned, tested in ((one, other), (other, one)):
            with tempfile.TemporaryDirectory() as scratch:
                (mail := Path(scratch, "mail")).mkdir()
                for position in learned:
                    (mail / f"{position}.eml").write_bytes(own[position].content)
                result = learn([mail], Path(scratch, "model"), model=arguments.model, jobs=1)
                adapted = Scanner(result.folder, device="cpu") if result.folder else base
                unseen = [legitimate[position] for position in tested]
                results.append(np.array([measure(scanner, phishing, unseen) for scanner in (base, adapted)]).T.ravel())
            print(row.format(seed, len(learned), len(tested), *results[-1], result.declined or ""), flush=True)
    means = np.mean(results, axis=0)
    print(row.format("mean", "", "", *means, ""))
    fall, loss = 1 - means[1] / means[0] if means[0] else 0, means[2] - means[3]
    print(f"False alarms at {RECALL:.0%} recall fall by {fall:.0%}; recall changes by {-loss:+.1f} points.")
    sys.exit(bool(fall < 1 / 3 or loss >= 2))


if __name__ == "__main__":
    main()
