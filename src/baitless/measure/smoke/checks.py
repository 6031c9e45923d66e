"""The report's pass or fail table."""

from collections.abc import Iterator
from typing import Any, Literal, TypedDict

from baitless.config.training import SmokeConfig

FIRST_LOSS_TOLERANCE = 0.4


class Check(TypedDict):
    """A `note` is worth knowing and fails nothing."""

    name: str
    result: Literal["pass", "fail", "note", "skipped"]
    detail: str


def _check(name: str, passed: bool, detail: str, otherwise: Literal["fail", "note"] = "fail") -> Check:
    return Check(name=name, result="pass" if passed else otherwise, detail=detail)


def _skipped(name: str, reason: str) -> Check:
    return Check(name=name, result="skipped", detail=reason)


def _memory(report: dict[str, Any]) -> Iterator[Check]:
    finder, policy = report["finder"], report["vram_policy"]
    if "finder" in report["not_measured"]:
        yield _skipped("memory", report["not_measured"]["finder"])
        return
    peak = finder["throughput_peak_reserved_gib"]
    yield _check(
        "a micro-batch fits", peak is not None, finder["reason" if finder["chosen_micro_batch"] else "reason_ckpt"]
    )
    if peak is not None:
        low, high = policy["target_gb_low"], policy["target_gb_high"]
        yield _check(
            "peak under the cap", finder["throughput_within_hard_cap"], f"{peak} of {policy['hard_cap_gb']:g} GiB"
        )
        # A small model cannot fill a large card, so that is only a note.
        in_band = finder["throughput_in_target_band"]
        yield _check(
            "peak in the band", in_band, f"{peak} GiB; band {low:g} to {high:g}", "note" if peak < low else "fail"
        )


def _training(report: dict[str, Any], config: SmokeConfig) -> Iterator[Check]:
    speed, curve = report["throughput"], report["convergence"]
    if "throughput" in report["not_measured"]:
        yield _skipped("training", report["not_measured"]["throughput"])
        return
    hours, planned = speed["hours_per_epoch"], speed["hours_planned"]
    epochs = f"; an epoch in {60 * hours:.1f} min, all of pre-training in {60 * planned:.1f} min" if hours else ""
    detail = f"{speed['effective_batch']} sequences at {speed['tokens_per_s_effective']:,} tokens/s{epochs}"
    yield _check("exact effective batch", speed["effective_batch_matches_target"], detail)
    first, drop = curve["first_loss"], curve["drop"]
    at_chance = first is not None and abs(first - curve["ln_vocab"]) <= FIRST_LOSS_TOLERANCE
    yield _check("first loss at chance", at_chance, f"{first}; ln(vocab) is {curve['ln_vocab']}")
    fell = drop is not None and drop >= config.min_loss_drop
    yield _check("loss falls", fell, f"by {drop} in {curve['steps']} steps; {config.min_loss_drop:g} wanted")


def _scoring(report: dict[str, Any]) -> Iterator[Check]:
    latency, attention = report["latency"], report["sdpa_backends"]
    on_card = attention["flash_no_mask"] is not None
    if on_card:
        yield _check("flash attention", attention["flash_no_mask"] == "ran", attention["flash_no_mask"], "note")
        yield _check("masked attention", attention["efficient_bool_mask"] == "ran", attention["efficient_bool_mask"])
    budget = latency["instructor_benchmark_ms"]
    for key, figures in latency.items():
        if isinstance(figures, dict) and figures["p50_ms"] is not None:
            # Only the device that would do the scoring must meet the budget.
            required = key.startswith("gpu") if on_card else key == "cpu_fp32_128"
            detail = f"median {figures['p50_ms']:.2f} ms; budget {budget:g} ms"
            if "512" in key and (window := latency["long_window_tokens"]) < 512:
                detail += f"; this model reads only {window} tokens"
            yield _check(f"latency {key}", figures["p50_ms"] <= budget, detail, "fail" if required else "note")


def run_checks(report: dict[str, Any], config: SmokeConfig) -> list[Check]:
    return [*_memory(report), *_training(report, config), *_scoring(report)]
