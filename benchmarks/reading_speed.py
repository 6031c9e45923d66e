"""Messages read in a second of CPU time, on one core, with unpacking and splitting included.

Run from the repository root: python benchmarks/reading_speed.py SOURCE...
"""

import sys
import time

from baitless.mail.reader import UnreadableError
from baitless.mail.sources import iter_items, without_labels

LEAST_MESSAGES_PER_SECOND = 300


def main(sources: list[str]) -> int:
    count = incomplete = refused = 0
    started = time.process_time()
    for source in sources:
        for item in iter_items(source, without_labels()):
            count += 1
            try:
                incomplete += item.read().incomplete
            except UnreadableError as error:
                refused += 1
                print(f"{item.source}: {error}")
    rate = count / (time.process_time() - started)
    print(f"{count:,} messages, {refused:,} refused, {incomplete:,} incomplete, {rate:,.0f} a second")
    return 0 if rate >= LEAST_MESSAGES_PER_SECOND and not refused else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
