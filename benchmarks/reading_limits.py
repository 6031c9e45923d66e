"""Time and memory of the reader on hostile messages and on growing mailboxes, each in a process capped at 1 GB.

Run from the repository root: python benchmarks/reading_limits.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mail.building import mail, mbox
from mail.hostile import HOSTILE

from baitless.mail.sources import iter_items

MEMORY_CAP_BYTES = 10**9
MOST_SECONDS = 3
MAILBOX_MEGABYTES = (100, 1000)


def read_under_cap(path: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    for item in iter_items(path):
        item.read()
    # Unlike getrusage, this peak does not include the parent's memory at the fork.
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(time.process_time(), int(peak_kib) / 1024)


def measure(name: str, path: Path) -> tuple[float, float]:
    output = subprocess.run([sys.executable, __file__, str(path)], stdout=subprocess.PIPE, check=True).stdout
    seconds, peak_mib = map(float, output.split())
    print(f"{name:<26}{seconds:7.2f} s of CPU {peak_mib:6.0f} MiB", flush=True)
    return seconds, peak_mib


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        slowest = 0.0
        for name, (make, _) in HOSTILE.items():
            path.write_bytes(make())
            slowest = max(slowest, measure(name, path)[0])
        peaks = []
        megabyte = mbox(mail("A line of ordinary length, with https://example.org/a in it.\n" + "word " * 4000)) * 50
        for size in MAILBOX_MEGABYTES:
            with path.open("wb") as file:
                file.writelines([megabyte] * size)
            peaks.append(measure(f"{size:,} MB mbox", path)[1])
    return 0 if slowest <= MOST_SECONDS and peaks[1] <= 1.1 * peaks[0] else 1


if __name__ == "__main__":
    sys.exit(read_under_cap(sys.argv[1]) if sys.argv[1:] else main())
