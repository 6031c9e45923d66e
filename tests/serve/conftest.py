import ctypes
import os
import shutil
import subprocess
import sys

import pytest
from serve.sample_mail import NEVER_PHISHING
from serve_harness import ALL_LISTENERS, Server

_CLONE_NEWNET = 0x40000000


@pytest.fixture(scope="session")
def feedback_path(tmp_path_factory):
    return tmp_path_factory.mktemp("feedback") / "feedback.sqlite"


@pytest.fixture(scope="session")
def server(tiny_bundle, feedback_path):
    """One server for every test that leaves it as it was."""
    options = ("--workers", 1, "--set", "serve.max_message_mb=1", "--feedback", feedback_path, "--allow-tell")
    with Server(*ALL_LISTENERS, *NEVER_PHISHING, *options, "--model", tiny_bundle) as running:
        yield running
        assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def private_network():
    """What `unshare -n` does, for this thread and all that it starts: loopback alone, so no DNS and no way out."""
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("a network namespace needs Linux, root and iproute2")
    libc = ctypes.CDLL(None, use_errno=True)
    original = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(original, _CLONE_NEWNET) == 0
    finally:
        os.close(original)
