"""Training speed, with the data loader and the optimizer included."""

import math
from dataclasses import dataclass, replace
from typing import Any

from baitless.config.run import RunConfig
from baitless.config.training import StageConfig
from baitless.measure.data import Sample
from baitless.train.engine.memory import memory_in_use, release_memory
from baitless.train.engine.objective import Objective
from baitless.train.engine.order import DataOrder
from baitless.train.engine.runtime import Runtime
from baitless.train.engine.stepper import Stepper
from baitless.train.finder import Choice
from baitless.train.pretrain.objective import MaskedLanguageObjective, new_language_model
from baitless.train.pretrain.packing import Rows

TIMED_MICRO_STEPS = 20
# One step compiles each shape of pass, and the next captures it.
WARM_UP_STEPS = 2
NO_MEMORY_FIGURES = dict.fromkeys(("allocated_gb", "reserved_gb", "max_allocated_gb", "max_reserved_gb"))
_MEASURED = (
    "micro_batch grad_accumulation effective_batch effective_batch_matches_target peak_reserved_gib peak_allocated_gib "
    "timed_micro_steps warmup_micro_steps ms_per_micro_step_raw ms_fwd_bwd ms_optimizer_step "
    "ms_per_optimizer_step_total tokens_per_s_raw tokens_per_s_effective hours_per_epoch hours_3_epochs "
    "hours_planned"
)


@dataclass(frozen=True)
class Timing:
    """`steps` optimizer steps took `seconds`. One more update, timed alone, took `update_s`."""

    steps: int
    tokens: int
    seconds: float
    update_s: float

    @property
    def tokens_per_s(self) -> float:
        return self.tokens / self.seconds

    @property
    def passes_s(self) -> float:
        """The time of the forward and backward passes alone."""
        return self.seconds - self.steps * self.update_s


def time_steps(objective: Objective, config: StageConfig, steps: int, warm_up: int = WARM_UP_STEPS) -> Timing:
    """Real steps at a tenth of the rate, which needs no schedule. As in training, nothing waits between them."""
    stepper, clock, lr = Stepper(objective, config), objective.runtime.clock, config.lr / 10
    for step in range(warm_up):
        stepper.step(step, lr)
    started = clock()
    tokens = sum(stepper.step(step, lr)[2] for step in range(warm_up, warm_up + steps))
    seconds = clock() - started
    stepper.accumulate(objective.batch(warm_up + steps))
    started = clock()
    stepper.update(lr)
    return Timing(steps, tokens, seconds, clock() - started)


def full_batch_objective(config: RunConfig, runtime: Runtime, choice: Choice, rows: Rows) -> MaskedLanguageObjective:
    """A new model's pre-training as it runs once the batch ramp is over. Peak memory counts from here."""
    release_memory()
    config = replace(config, pretrain=replace(config.pretrain, batch_ramp_steps=0))
    model = new_language_model(config, runtime)
    model.encoder.grad_checkpointing = choice.grad_checkpointing
    return MaskedLanguageObjective(model, config, runtime, choice.micro_batch, rows)


def time_pretraining(config: RunConfig, runtime: Runtime, choice: Choice, rows: Rows) -> Timing:
    steps = max(2, math.ceil(TIMED_MICRO_STEPS / math.ceil(config.pretrain.batch / choice.micro_batch)))
    return time_steps(full_batch_objective(config, runtime, choice, rows), config.pretrain, steps)


def planned_seconds(config: RunConfig, epoch_tokens: float, timing: Timing) -> float:
    """Pre-training as it is configured. While the batch is still growing, the same tokens take more updates."""
    pretrain = config.pretrain
    if not pretrain.epochs:
        return 0.0
    if pretrain.minutes:
        return 60 * pretrain.minutes
    order = DataOrder(math.ceil(epoch_tokens / config.model.max_seq_len), pretrain.batch, 0, pretrain.batch_ramp_steps)
    per_token = timing.passes_s / timing.tokens
    return pretrain.epochs * epoch_tokens * per_token + order.steps_for(pretrain.epochs) * timing.update_s


def throughput_section(config: RunConfig, runtime: Runtime, choice: Choice | None, sample: Sample) -> dict[str, Any]:
    """With no `choice`, the measured figures are None."""
    target, length, epoch_tokens = config.pretrain.batch, config.model.max_seq_len, sample.epoch_tokens
    section: dict[str, Any] = dict.fromkeys(_MEASURED.split()) | {
        "effective_batch_target": target,
        "epoch_tokens": epoch_tokens,
        "optimizer_steps_per_epoch": epoch_tokens and math.ceil(epoch_tokens / (target * length)),
        "vram": NO_MEMORY_FIGURES,
        "epoch_tokens_source": sample.epoch_source,
    }
    if choice is None:
        return section
    timing = time_pretraining(config, runtime, choice, sample.rows)
    accumulation = math.ceil(target / choice.micro_batch)
    micro_steps, batch = timing.steps * accumulation, timing.tokens // timing.steps // length
    section |= {
        "micro_batch": choice.micro_batch,
        "grad_accumulation": accumulation,
        "effective_batch": batch,
        "effective_batch_matches_target": batch == target,
        "timed_micro_steps": micro_steps,
        "warmup_micro_steps": WARM_UP_STEPS * accumulation,
        "ms_per_micro_step_raw": round(1000 * timing.seconds / micro_steps, 2),
        "ms_fwd_bwd": round(1000 * timing.passes_s / micro_steps, 2),
        "ms_optimizer_step": round(1000 * timing.update_s, 2),
        "ms_per_optimizer_step_total": round(1000 * timing.seconds / timing.steps, 1),
        "tokens_per_s_raw": round(timing.tokens / timing.passes_s),
        "tokens_per_s_effective": round(timing.tokens_per_s),
    }
    if epoch_tokens:
        hours = epoch_tokens / timing.tokens_per_s / 3600
        section |= {
            "hours_per_epoch": round(hours, 4),
            "hours_3_epochs": round(3 * hours, 4),
            "hours_planned": round(planned_seconds(config, epoch_tokens, timing) / 3600, 4),
        }
    if runtime.on_card:
        memory = memory_in_use()
        section |= {
            "peak_reserved_gib": round(memory["max_reserved_gb"], 3),
            "peak_allocated_gib": round(memory["max_allocated_gb"], 3),
            "vram": memory,
        }
    return section
