"""From raw mail or a built corpus to a bundle, one resumable stage after another."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baitless.config.loading import require
from baitless.config.run import RunConfig, load_config
from baitless.corpus.store import Corpus, is_corpus
from baitless.errors import InputError, TrainingError
from baitless.progress import SILENT, Progress
from baitless.storage import write_json
from baitless.train.loop import CHECKPOINT
from baitless.train.memory import release_memory
from baitless.train.run_folder import STAGES, RunFolder
from baitless.train.runtime import start_runtime
from baitless.train.stages import Stages

if TYPE_CHECKING:
    from baitless.mail.columns import TableOptions

_ON_EVERY_RANK = ("pretrain", "finetune")
_PRETRAIN_SHARE_OF_TIME = 0.75
# How a stage is computed or watched may change at any time; what it computes may not.
_NO_BEARING_ON_RESULTS = ("grad_checkpointing", "checkpoint_minutes")


def with_time_budget(config: RunConfig, minutes: float) -> RunConfig:
    """Share `minutes` between the two training stages. Pre-training fills its part; fine-tuning may end sooner."""
    require(minutes > 0, "the time budget must be positive")
    if config.finetune.start_from or not config.pretrain.epochs:
        return replace(config, finetune=replace(config.finetune, minutes=minutes))
    share = _PRETRAIN_SHARE_OF_TIME * minutes
    return replace(
        config,
        pretrain=replace(config.pretrain, minutes=share),
        finetune=replace(config.finetune, minutes=minutes - share),
    )


def _fingerprint(source: str) -> Any:
    """What tells that a source has changed, without reading it."""
    path = Path(source)
    if is_corpus(path):
        return {split: entry["sha256"] for split, entry in Corpus.open(path).manifest["splits"].items()}
    if "://" in source or source == "-":
        return source
    if not path.exists():
        raise InputError(f"{source} does not exist")
    sizes = (
        [file.stat().st_size for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path.stat().st_size]
    )
    return [path.resolve().name, len(sizes), sum(sizes)]


def _settings(stage: str, stages: Stages) -> dict[str, Any]:
    """The settings that the result of `stage` depends on."""
    config = stages.config

    def table(name: str) -> dict[str, Any]:
        values = asdict(getattr(config, name))
        return {name: {key: value for key, value in values.items() if key not in _NO_BEARING_ON_RESULTS}}

    if stage == "corpus":
        mail = {"SOURCE": [_fingerprint(source) for source in stages.sources]}
        if is_corpus(stages.sources[0]):
            return mail
        options = asdict(stages.table_options) if stages.table_options else {}
        return mail | table("corpus") | {"table options": options}
    by_stage: dict[str, dict[str, Any]] = {
        "tokenizer": {"model.vocab_size": config.model.vocab_size, "finetune.start_from": config.finetune.start_from},
        "pack": {
            "model.max_seq_len": config.model.max_seq_len,
            "pretrain.document_tokens": config.pretrain.document_tokens,
            "pretrain.epochs > 0": config.pretrain.epochs > 0,
        },
        "pretrain": {"seed": config.seed} | table("model") | table("pretrain"),
        "examples": table("examples"),
        "finetune": table("finetune"),
        "bundle": table("detector") | table("bundle"),
    }
    return by_stage[stage]


def train(
    sources: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    config: RunConfig | None = None,
    *,
    stages: Sequence[str] = (),
    redo: Sequence[str] = (),
    table_options: "TableOptions | None" = None,
    progress: Progress = SILENT,
) -> Path:
    """Run what is left of `stages`, by default of all, in `out`, and return the bundle's folder.

    `sources` are files and folders of mail, or one built corpus. `redo` first discards those stages' results, and
    all that builds on them. Under `torchrun`, call this on every rank.
    """
    config, out = config or load_config(), Path(out)
    require(sources and not isinstance(sources, str), "training needs a list of one or more sources")
    for stage in (*stages, *redo):
        require(stage in STAGES, f"unknown stage {stage!r}; choose from {', '.join(STAGES)}")
    for source in sources:
        require(not out.resolve().is_relative_to(Path(source).resolve()), f"the run's folder cannot be inside {source}")
    with start_runtime(config.compute, config.vram) as runtime:
        first = runtime.rank == 0
        work = Stages(
            [os.fspath(s) for s in sources],
            RunFolder(out),
            config,
            runtime,
            table_options,
            progress if first else SILENT,
        )
        work.progress.note(f"{config.name} on {runtime.describe()}")
        runtime.from_every_rank(None)
        for stage in redo if first else ():
            work.run.discard(stage)
        for stage in STAGES:
            wanted = not stages or stage in stages
            if runtime.from_first_rank(first and wanted and _begin(stage, work)):
                _run(stage, work)
    return work.run["bundle"]


def _begin(stage: str, work: Stages) -> bool:
    if not work.run.begin(stage, _settings(stage, work)):
        work.progress.note(f"{stage}: already done")
        return False
    write_json(work.run.path / "config.json", asdict(work.config))
    return True


def _run(stage: str, work: Stages) -> None:
    first = work.runtime.rank == 0
    try:
        if first or stage in _ON_EVERY_RANK:
            getattr(work, stage)()
    except OSError as error:
        raise TrainingError(
            f"the {stage} stage failed: {error}. Earlier stages are kept: run again to resume"
        ) from error
    if first:
        work.run.finish(stage)
        if stage in _ON_EVERY_RANK:
            (work.run[stage] / CHECKPOINT).unlink(missing_ok=True)
    release_memory()
