import json
from pathlib import Path

import pytest
from tiny_training import OVERRIDES, tiny_config
from typer.testing import CliRunner

from baitless.cli.app import app
from baitless.config.run import load_config
from baitless.corpus.store import Corpus
from baitless.measure.smoke import report as smoke_report
from baitless.measure.smoke.report import smoke
from baitless.measure.throughput import Timing, planned_seconds

COMMITTED = Path(__file__).resolve().parents[2] / "reports" / "smoke_test.json"


def leaves(table, prefix=""):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@pytest.fixture(scope="module")
def measured(tiny_run, tmp_path_factory):
    return smoke(Corpus.open(tiny_run / "corpus"), tiny_config(), tmp_path_factory.mktemp("smoke") / "report.json")


@pytest.fixture
def unmeasured(tmp_path, monkeypatch):
    monkeypatch.setattr(smoke_report, "MAX_PARAMETERS_ON_CPU", 0)
    return smoke(None, tiny_config(), tmp_path / "report.json")


def test_a_cpu_report_measures_training_on_real_data(measured):
    speed, curve = measured["throughput"], measured["convergence"]
    assert measured["data"]["source"] == "real"
    assert speed["effective_batch"] == 16
    assert speed["hours_3_epochs"] == pytest.approx(
        3 * speed["epoch_tokens"] / speed["tokens_per_s_effective"] / 3600, abs=1e-4
    )
    assert curve["first_loss"] == pytest.approx(curve["ln_vocab"], abs=0.1)
    assert curve["drop"] > 0.5


def test_the_forecast_counts_the_extra_updates_of_a_growing_batch():
    # A step of 16 rows of 64 tokens takes 3 s, of which the update takes 1.
    timing, tokens = Timing(steps=1, tokens=1024, seconds=3.0, update_s=1.0), 7 * 1024

    def forecast(*changes):
        sizes = "model.max_seq_len=64", "finetune.window_tokens=64", "pretrain.batch=16"
        return planned_seconds(load_config("tiny", overrides=[*sizes, *changes]), tokens, timing)

    assert forecast("pretrain.epochs=2") == pytest.approx(14 * 3)
    # Seven steps of the ramp hold the rows of three and a half full ones.
    assert forecast("pretrain.epochs=1.5", "pretrain.batch_ramp_steps=7") == pytest.approx(10.5 * 2 + 14)
    assert forecast("pretrain.minutes=2") == 120


def test_a_latency_named_512_says_when_the_model_reads_fewer_tokens(measured):
    details = {check["name"]: check["detail"] for check in measured["checks"]}
    assert details["latency cpu_fp32_512"].endswith("this model reads only 64 tokens")


def test_what_was_not_measured_is_null_with_a_reason(measured, unmeasured):
    assert unmeasured["data"]["source"] == "synthetic"
    assert unmeasured["throughput"]["tokens_per_s_effective"] is None
    for report in (measured, unmeasured):
        nulls = {key for key, value in leaves(report) if value is None and not key.startswith("recipe")}
        assert nulls and all(key.startswith(tuple(report["not_measured"])) for key in nulls)


def test_every_report_has_every_key_of_the_reference(measured, unmeasured, shared_corpus):
    reference = json.loads((shared_corpus.parent / "smoke_reference.json").read_text())
    committed = json.loads(COMMITTED.read_text())
    for report in (measured, unmeasured, committed):
        assert dict(leaves(reference)).keys() <= dict(leaves(report)).keys()
    assert committed["finder"]["no_ckpt"][0].keys() == reference["finder"]["no_ckpt"][0].keys()
    assert (committed["model_config"], committed["param_counts"]) == (
        reference["model_config"],
        reference["param_counts"],
    )


def test_a_failed_check_shows_in_the_table_and_the_exit_code(tmp_path):
    changes = [word for override in (*OVERRIDES, "smoke.min_loss_drop=50") for word in ("--set", override)]
    result = CliRunner().invoke(app, ["smoke", "--preset", "tiny", "--out", str(tmp_path / "report.json"), *changes])
    assert result.exit_code == 1
    assert any("loss falls" in line and "fail" in line for line in result.stdout.splitlines())
    assert json.loads((tmp_path / "report.json").read_text())["passed"] is False
