"""A teacher's opinion of each window of the training examples."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from baitless.bundle import TOKENIZER, Bundle
from baitless.detector.backends import open_backend, uses_gpu
from baitless.errors import InputError
from baitless.features.tokenizer import MailTokenizer
from baitless.model.heads import Classifier, without_kind_head
from baitless.model.inference import TorchBackend, Window, pack_windows
from baitless.model.pretrained import PretrainedClassifier, pretrained_tokenizer
from baitless.model.weights import build_model, load_tensors
from baitless.progress import Progress
from baitless.train.engine.loop import CHECKPOINT, WEIGHTS
from baitless.train.engine.runtime import Runtime
from baitless.train.examples.store import Examples
from baitless.train.finetune.windows import distinct_windows

_WINDOWS_AT_ONCE = 512


class Teacher:
    """The encoder of a bundle, or of a run that has been fine-tuned. It reads through its own tokenizer."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._run: Callable[[Sequence[Window]], NDArray[np.float32]]
        if not (path / "finetune").is_dir():
            bundle = Bundle.open(path)
            self._window_tokens = bundle.info.encoder.window_tokens
            self._tokenizer = MailTokenizer.load(bundle.path(TOKENIZER), bundle.info.encoder.special_tokens)
            backend = open_backend(bundle, uses_gpu(bundle, "auto"))
            self._run = lambda windows: backend.run([list(map(int, window)) for window in windows])[0]
            return
        if not (path / "finetune" / WEIGHTS).exists() or (path / "finetune" / CHECKPOINT).exists():
            raise InputError(f"the run in {path} cannot teach yet: its finetune stage is not done")
        config, weights = json.loads((path / "config.json").read_bytes()), load_tensors(path / "finetune" / WEIGHTS)
        settings = config["finetune"]
        self._window_tokens = settings["window_tokens"]
        if name := settings["start_from"]:
            self._tokenizer, model = pretrained_tokenizer(name, self._window_tokens), PretrainedClassifier(name, 0.0)
            model.load_state_dict(without_kind_head(weights))
            self._run = partial(_run_pretrained, model.to(runtime.device).eval(), runtime)
        else:
            self._tokenizer = MailTokenizer.load(path / TOKENIZER)
            ours = TorchBackend(build_model(Classifier, config["model"], weights), str(runtime.device))
            self._run = lambda windows: ours.run(windows)[0]

    def logits(self, examples: Examples, progress: Progress) -> NDArray[np.float32]:
        """One for each passage. It is NaN where the sender is shown: a teacher is there for what it knows of words."""
        asked = [not (examples.form.request_apart and row.shows_sender) for row in examples.rows]
        windows, own = distinct_windows(self._tokenizer, list(compress(examples.rows, asked)), self._window_tokens)
        order, margins = np.argsort(list(map(len, windows))), np.zeros(len(windows), np.float32)
        with progress.task("asking the teacher", len(windows)) as task:
            for start in range(0, len(windows), _WINDOWS_AT_ONCE):
                places = order[start : start + _WINDOWS_AT_ONCE]
                logits = self._run([windows[place] for place in places])
                margins[places] = logits[:, 1] - logits[:, 0]
                task.advance(len(places))
        is_asked = np.repeat(asked, [len(row.passages) for row in examples.rows])
        taught = np.full(len(is_asked), np.nan, np.float32)
        taught[is_asked] = margins[own]
        return taught


@torch.no_grad()
def _run_pretrained(model: PretrainedClassifier, runtime: Runtime, windows: Sequence[Window]) -> NDArray[np.float32]:
    with runtime.autocast():
        return model(*pack_windows(windows, runtime.device, flash=False))[0].cpu().numpy()
