"""A run's folder: where each stage's result lies, and with which settings it was made."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from baitless.errors import ConfigError, InputError
from baitless.storage import read_versioned_json, write_json

FORMAT_VERSION = 1
STATE = "stages.json"
# Each stage in order, with its result and the stages whose results it reads.
STAGES: dict[str, tuple[str, tuple[str, ...]]] = {
    "corpus": ("corpus", ()),
    "tokenizer": ("tokenizer.json", ("corpus",)),
    "pack": ("tokens", ("tokenizer",)),
    "pretrain": ("pretrain", ("pack",)),
    "examples": ("examples.parquet", ("corpus",)),
    "finetune": ("finetune", ("pretrain", "examples")),
    "bundle": ("model", ("finetune",)),
}
# These may differ when an unfinished stage resumes: a lower rate is the cure for a NaN loss.
_FREE_TO_CHANGE = ("lr", "clip_norm", "minutes")


def _differences(old: Any, new: Any, where: str = "") -> Iterator[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield where
        return
    # A setting that only one side knows belongs to another release. In a user's own table, every key counts.
    keys = old.keys() | new.keys() if where.endswith(("sources", "replace")) else old.keys() & new.keys()
    for key in sorted(keys):
        yield from _differences(old.get(key), new.get(key), f"{where}.{key}" if where else key)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stages: dict[str, dict[str, Any]] = {}
        if (path / STATE).exists():
            self._stages = read_versioned_json(path / STATE, FORMAT_VERSION)["stages"]

    def __getitem__(self, stage: str) -> Path:
        return self.path / STAGES[stage][0]

    def settings_of(self, stage: str) -> dict[str, Any]:
        if stage not in self._stages:
            raise InputError(f"{self.path} holds no {stage} stage")
        return dict(self._stages[stage]["settings"])

    def is_done(self, stage: str) -> bool:
        return bool(self._stages.get(stage, {}).get("done"))

    def begin(self, stage: str, settings: Mapping[str, Any]) -> bool:
        """Whether `stage` has work left. Raises rather than mix two sets of settings, or overwrite others' files."""
        for earlier in STAGES[stage][1]:
            if not self.is_done(earlier):
                raise ConfigError(f"the {stage} stage needs the {earlier} stage: run that first")
        settings = json.loads(json.dumps(settings))
        if stage in self._stages:
            # A stage that failed before it wrote anything binds no one.
            written = self[stage].is_file() or any(self[stage].rglob("*.safetensors"))
            for key in _differences(self.settings_of(stage), settings) if written or self.is_done(stage) else ():
                if self.is_done(stage) or key.rpartition(".")[2] not in _FREE_TO_CHANGE:
                    raise ConfigError(
                        f"{key} differs from the run in {self.path}: choose a new --out, or add --redo {stage}"
                    )
            if self.is_done(stage) and self[stage].exists():
                return False
        elif self[stage].exists():
            raise InputError(f"{self[stage]} was not made by this run: move it, or choose a new --out")
        self._stages[stage] = {"settings": settings, "done": False}
        self._save()
        return True

    def finish(self, stage: str) -> None:
        self._stages[stage]["done"] = True
        self._save()

    def discard(self, stage: str) -> None:
        """Remove the results of `stage` and of every stage that builds on it."""
        for later, (_, needs) in STAGES.items():
            if stage in needs:
                self.discard(later)
        if stage in self._stages:
            if self[stage].is_dir() and not self[stage].is_symlink():
                shutil.rmtree(self[stage])
            else:
                self[stage].unlink(missing_ok=True)
            del self._stages[stage]
            self._save()

    def _save(self) -> None:
        write_json(self.path / STATE, {"format_version": FORMAT_VERSION, "stages": self._stages})
