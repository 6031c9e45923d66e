"""A run that is stopped, killed or fails keeps what it has, and ends as if nothing had happened."""

import errno
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from tiny_training import OVERRIDES, tiny_config

from baitless.errors import ConfigError, InputError, TrainingError
from baitless.model import weights
from baitless.model.weights import load_tensors, read_record
from baitless.train.engine.loop import CHECKPOINT, WEIGHTS
from baitless.train.engine.metrics_log import read_metrics
from baitless.train.engine.stepper import Stepper
from baitless.train.pipeline import train, with_time_budget

EVERY_STEP = "pretrain.checkpoint_minutes=0", "finetune.checkpoint_minutes=0"
PRETRAINING = "corpus", "tokenizer", "pack", "pretrain"
TWO_RANKS = (
    *("env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
)


@pytest.fixture
def corpus(tiny_run):
    return [tiny_run / "corpus"]


def assert_same_weights(folder, expected, atol=0.0):
    torch.testing.assert_close(load_tensors(folder / WEIGHTS), load_tensors(expected / WEIGHTS), atol=atol, rtol=0)


def arguments(corpus, out, *overrides):
    flags = [word for override in (*OVERRIDES, *overrides) for word in ("--set", override)]
    return ["-m", "baitless", "train", *corpus, "--preset", "tiny", "--out", out, *flags]


def kill_once_it_exists(command, path, number=signal.SIGKILL):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not path.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(number)
        process.communicate()
    assert path.exists(), "the stage ended before it was stopped"


def at_step(monkeypatch, number, action):
    real = Stepper.step

    def step(self, step, lr):
        if step == number:
            action(self)
        return real(self, step, lr)

    monkeypatch.setattr(Stepper, "step", step)


def test_a_run_killed_in_each_stage_ends_with_the_same_weights(corpus, tiny_run, tmp_path):
    command = [sys.executable, *arguments(corpus, tmp_path, *EVERY_STEP)]
    for stage in ("pretrain", "finetune"):
        kill_once_it_exists(command, tmp_path / stage / CHECKPOINT)
    train(corpus, tmp_path, tiny_config())
    for stage in ("pretrain", "finetune"):
        assert_same_weights(tmp_path / stage, tiny_run / stage)
        steps = [row["step"] for row in read_metrics(tmp_path / stage)]
        assert steps == sorted(set(steps))


def test_two_ranks_match_one_and_resume_exactly(corpus, tmp_path):
    def command(out):
        stages = [word for stage in (*PRETRAINING, "examples", "finetune") for word in ("--stage", stage)]
        changes = arguments(corpus, out, *EVERY_STEP, "examples.count=300")
        return [*TWO_RANKS, *changes, *stages]

    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    subprocess.run(command(whole), check=True)
    kill_once_it_exists(command(stopped), stopped / "pretrain" / CHECKPOINT, signal.SIGTERM)
    subprocess.run(command(stopped), check=True)
    for stage in ("pretrain", "finetune"):
        assert_same_weights(stopped / stage, whole / stage)
    alone = tiny_config(*EVERY_STEP, "examples.count=300")
    train(corpus, tmp_path / "one", alone, stages=(*PRETRAINING, "examples", "finetune"))
    for stage in ("pretrain", "finetune"):
        one, two = ([row["loss"] for row in read_metrics(run / stage)] for run in (tmp_path / "one", whole))
        assert two == pytest.approx(one, rel=1e-4)


THREADS_LEFT = """
import sys
from pathlib import Path
from baitless.config.run import load_config
from baitless.train.pipeline import train

train([sys.argv[1]], sys.argv[2], load_config("tiny", overrides=sys.argv[3:]), stages=["finetune"])
print("threads:", *(path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_ranks_start_from_a_run_and_leave_no_thread_that_could_abort_their_exit(corpus, tiny_run, tmp_path):
    (script := tmp_path / "script.py").write_text(THREADS_LEFT)
    changes = *OVERRIDES, "examples.count=64", "compute.jobs=1", f"finetune.start_from={tiny_run}"
    printed = subprocess.check_output([*TWO_RANKS, script, *corpus, tmp_path / "run", *changes], text=True)
    assert printed.count("threads:") == 2 and "gloo" not in printed
    assert_same_weights(tmp_path / "run" / "pretrain", tiny_run / "pretrain")


def poison(stepper):
    next(stepper.objective.parameters()).data.fill_(float("nan"))


def run_out_of_memory(stepper):
    raise torch.OutOfMemoryError


def interrupt(stepper):
    os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize(
    ("fault", "message", "kept_step"),
    [(poison, "NaN or infinite by step 4", 3), (run_out_of_memory, "out of GPU memory", 3), (interrupt, "stopped", 4)],
)
def test_a_fault_is_named_and_the_last_good_checkpoint_resumes(
    corpus, tiny_run, tmp_path, monkeypatch, fault, message, kept_step
):
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match=message):
        at_step(patch, 3, fault)
        train(corpus, tmp_path, tiny_config(*EVERY_STEP), stages=PRETRAINING)
    assert read_record(tmp_path / "pretrain" / CHECKPOINT)["position"]["step"] == kept_step
    train(corpus, tmp_path, tiny_config(), stages=PRETRAINING)
    assert_same_weights(tmp_path / "pretrain", tiny_run / "pretrain")


def test_a_full_disk_keeps_the_last_checkpoint(corpus, tmp_path, monkeypatch):
    def write_half(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    at_step(monkeypatch, 3, lambda _: monkeypatch.setattr(weights, "save_file", write_half))
    with pytest.raises(TrainingError, match=r"No space left on device.*last good checkpoint is kept"):
        train(corpus, tmp_path, tiny_config(*EVERY_STEP), stages=PRETRAINING)
    assert read_record(tmp_path / "pretrain" / CHECKPOINT)["position"]["step"] == 3
    assert not list((tmp_path / "pretrain").glob(".*"))


def test_changed_settings_are_refused_until_the_stage_is_redone(corpus, tmp_path):
    train(corpus, tmp_path, tiny_config(), stages=PRETRAINING[:3])
    changed = tiny_config("model.vocab_size=512")
    with pytest.raises(ConfigError, match=r"model.vocab_size differs.*--redo tokenizer"):
        train(corpus, tmp_path, changed)
    train(corpus, tmp_path, changed, stages=["tokenizer"], redo=["tokenizer"])
    assert not (tmp_path / "tokens").exists()


def test_files_of_the_user_are_not_overwritten(corpus, tmp_path):
    (tmp_path / "tokenizer.json").write_text("mine")
    with pytest.raises(InputError, match="not made by this run"):
        train(corpus, tmp_path, tiny_config(), redo=["corpus"])
    assert (tmp_path / "tokenizer.json").read_text() == "mine"


def test_a_time_budget_runs_the_whole_schedule_in_that_time(corpus, tmp_path, monkeypatch):
    now = [0.0]
    real = Stepper.step

    def slow_step(self, step, lr):
        now[0] += 1 if step else 15
        return real(self, step, lr)

    monkeypatch.setattr(Stepper, "step", slow_step)
    monkeypatch.setattr("baitless.train.engine.loop.time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    monkeypatch.setattr("baitless.train.stages.LOG_EVERY_STEPS", 1)
    config = with_time_budget(tiny_config(), minutes=1)
    train(corpus, tmp_path, config, stages=PRETRAINING)
    rows = read_metrics(tmp_path / "pretrain")
    rates = [row["lr"] / config.pretrain.lr for row in rows]
    assert (rows[-1]["seconds"], rows[-1]["step"]) == (45, 31)
    assert rates[1] < 0.1 and max(rates) > 0.95 and rates[-1] < 0.1
