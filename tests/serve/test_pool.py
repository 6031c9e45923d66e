"""Faults that no real message causes, put into the workers' scanner."""

import asyncio
import sys

import pytest

from baitless.scan.policy import Policy
from baitless.serve import pool
from baitless.serve.config import ServeConfig
from baitless.serve.metrics import Metrics

FAULTY_WORKER = """
import os
from baitless.scan.scanner import Scanner
from baitless.serve.worker import main

def scan(self, raw):
    if raw == b"crash":
        os._exit(1)
    return int(raw), os.getpid()

Scanner.scan = scan
main()
"""


def test_turns_are_in_order_and_a_fault_costs_only_its_own_message(tiny_bundle, monkeypatch):
    monkeypatch.setattr(pool, "_WORKER_COMMAND", (sys.executable, "-c", FAULTY_WORKER))

    async def use(workers):
        await workers.load(tiny_bundle, Policy())
        turns = [asyncio.create_task(workers.run("scan", b"%d" % number)) for number in range(20)]
        answers = [await turn for turn in asyncio.as_completed(turns)]
        pid = answers[0][1]
        assert answers == [(number, pid) for number in range(20)]

        with pytest.raises(pool.ScanFailedError, match=r"^the scan failed: ValueError at <string>:\d+$"):
            await workers.run("scan", b"private words")
        assert await workers.run("scan", b"1") == (1, pid)

        crashed, behind_it = await asyncio.gather(
            workers.run("scan", b"crash"), workers.run("scan", b"2"), return_exceptions=True
        )
        assert (str(crashed), behind_it[0]) == ("2 workers died on this message", 2)

    async def use_and_close():
        workers = pool.WorkerPool(ServeConfig(workers=1, scan_timeout_s=100), Metrics())
        try:
            await use(workers)
        finally:
            await workers.close()

    asyncio.run(use_and_close())
