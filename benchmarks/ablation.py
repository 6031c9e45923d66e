"""What each part of the bundled recipe adds, on mail from sources that were never trained on.

    python benchmarks/ablation.py WORK MAIL --corpus CORPUS --corpus-with-pot CORPUS --out FILE

Each row changes one thing. A seed draws other examples; the rows of one size and corpus share their pre-training.
Run again, it resumes.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from baitless.config.run import load_config
from baitless.evaluate.run import evaluate
from baitless.storage import write_json
from baitless.train.pipeline import train
from baitless.train.run_folder import STAGES, STATE, RunFolder

RECIPE = Path(__file__).resolve().parents[1] / "recipes" / "bundled.toml"
PRETRAINING = ("corpus", "tokenizer", "pack", "pretrain")
SMALL = "small", ["compute.micro_batch=128", "pretrain.epochs=5", "pretrain.evaluations=1"]
BASES = {
    "small": SMALL,
    "with-pot": SMALL,
    "large": ("large", ["compute.micro_batch=16", "pretrain.epochs=0.6", "pretrain.evaluations=1"]),
}
NO_AUGMENTATION = tuple(f"examples.{name}=0" for name in ("vary_headers", "drop_fields", "drop_words", "filler"))


@dataclass(frozen=True)
class Row:
    """`redo` is the first stage that differs from the run of the row before it in its chain, or from its base."""

    name: str
    overrides: tuple[str, ...] = ()
    base: str = "small"
    redo: str = "examples"


CHAINS = [
    [Row("large", ("finetune.epochs=0.5",), base="large")],
    [
        Row("whole recipe"),
        Row("encoder alone", ("detector.linear_weight=0",), redo="bundle"),
        Row("linear model alone", ("detector.linear_weight=1",), redo="bundle"),
    ],
    [Row("with phishing-pot", base="with-pot")],
    [Row("no MLM pre-training", ("pretrain.epochs=0",), redo="pack")],
    [Row("no model-written mail", ("examples.synthetic=false",))],
    [Row("no cues", ("examples.cues=false",))],
    [Row("no forged twins", ("examples.twins=0",))],
    [Row("no honest twins", ("examples.honest_twins=0",))],
    [Row("no balancing or other augmentation", ("examples.balance=false", *NO_AUGMENTATION))],
]


def train_from(given, base, folder, overrides=(), **options):
    preset, changes = BASES[base]
    corpus = given.corpus_with_pot if base == "with-pot" else given.corpus
    return train([corpus], folder, load_config(preset, RECIPE, [*changes, *overrides, *given.set]), **options)


def branch(parent, folder):
    """A run that starts with all of `parent`'s results, as links. Returns whether it is new."""
    if (folder / STATE).exists():
        return False
    folder.mkdir(parents=True)
    run = RunFolder(parent)
    for stage in filter(run.is_done, STAGES):
        (folder / run[stage].name).symlink_to(run[stage].resolve())
    shutil.copy(parent / STATE, folder)
    return True


def figures(model, mail):
    # Away from its corpus, which spares every row the search for near-copies.
    apart = model.rename(model.parent.with_suffix(".model"))
    try:
        result = evaluate([mail], apart, baseline=False, jobs=1).model.all
    finally:
        apart.rename(model)
    raw, text = (result.by_form[form] for form in ("raw mail", "text only"))
    alarms = {name: source.at_threshold["phishing"].false_alarms for name, source in result.by_source.items()}
    return {
        "raw_recall_at_1_percent": raw.recall_at["1%"].value,
        "raw_recall": raw.at_threshold["phishing"].recall.value,
        "text_only_recall": text.at_threshold["phishing"].recall.value,
        "text_only_recall_at_1_percent": text.recall_at["1%"].value,
        **{f"false_alarms_{name}": rate.count for name, rate in alarms.items() if rate},
    }


def run_chain(given, chain, seed):
    parent, results = given.work / chain[0].base, {}
    for row in chain:
        folder = given.work / f"{row.name.replace(' ', '-')}-{seed}"
        redo = [row.redo] if branch(parent, folder) else []
        shared = (
            f"examples.seed={seed}",
            f"examples.count={given.examples}",
            "bundle.fp32_weights=true",
            "compute.jobs=1",
            "finetune.evaluations=1",
        )
        results[row.name] = figures(
            train_from(given, row.base, folder, (*shared, *row.overrides), redo=redo), given.mail
        )
        parent = folder
    return results


def pretrain(given, base):
    train_from(given, base, given.work / base, stages=PRETRAINING)
    return base


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("mail", type=Path)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--corpus-with-pot", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a change to every row")
    given = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="4")
    table = {row.name: [] for chain in CHAINS for row in chain}
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [
            pool.submit(run_chain, given, chain, seed)
            for pretrained in as_completed([pool.submit(pretrain, given, base) for base in BASES])
            for seed in range(given.seeds)
            for chain in CHAINS
            if chain[0].base == pretrained.result()
        ]
        for finished in as_completed(runs):
            if error := finished.exception():
                print("a row failed:", repr(error))
                continue
            for name, measured in finished.result().items():
                table[name].append(measured)
            write_json(given.out, {"examples": given.examples, "rows": table})
    for name, seeds in table.items():
        means = {key: round(statistics.fmean(seed[key] or 0 for seed in seeds), 3) for key in seeds[0]} if seeds else {}
        print(f"{name}, {len(seeds)} seeds: {json.dumps(means)}")


if __name__ == "__main__":
    main()
