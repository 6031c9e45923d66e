"""Fixtures for the whole suite."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_corpus():
    if not (SHARED / "corpus").is_dir():
        pytest.skip("the shared corpus is not beside this checkout")
    return SHARED / "corpus"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a finished run of a very small model on model-written mail. Do not change it."""
    pytest.importorskip("torch")
    from tiny_training import tiny_config, write_mail

    from baitless.train.pipeline import train

    folder = tmp_path_factory.mktemp("tiny")
    train(write_mail(folder / "mail"), folder / "run", tiny_config())
    return folder / "run"


@pytest.fixture(scope="session")
def tiny_bundle(tiny_run):
    return tiny_run / "model"
