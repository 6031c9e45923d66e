"""One optimizer step: accumulation over passes, clipping and the update. Nothing here waits for the card."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from baitless.config.training import StageConfig
from baitless.train.objective import Batch, Objective, with_last
from baitless.train.optimizers import build_optimizers


class Stepper:
    def __init__(self, objective: Objective, config: StageConfig) -> None:
        runtime = objective.runtime
        self.objective, self._clip_norm = objective.train(), config.clip_norm
        self._weights = list(objective.parameters())
        self.optimizers = build_optimizers(objective, config, torch.bfloat16 if runtime.flash else torch.float32)
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)
        self._parallel = DistributedDataParallel(objective) if runtime.ranks > 1 else None

    def accumulate(self, batch: Batch) -> Tensor:
        """Add up the batch's gradients, and return this rank's part of its mean loss."""
        runtime = self.objective.runtime
        total = torch.zeros((), device=runtime.device)
        with runtime.attention():
            for micro, last in with_last(batch.passes):
                _seed(micro.seed, runtime.on_card)
                with nullcontext() if last or self._parallel is None else self._parallel.no_sync():
                    with runtime.autocast():
                        loss = (self._parallel or self.objective)(micro) / batch.targets
                    # The ranks' gradients are averaged, and their sum is wanted.
                    self.scaler.scale(loss * runtime.ranks).backward()
                total += loss.detach()
        return total

    def update(self, lr: float) -> Tensor:
        """Apply and clear the gradients, and return their norm before clipping."""
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self._weights, self._clip_norm)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = lr
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        # In fp16 an overflow is routine: the scaler has skipped the step.
        return norm.nan_to_num(0.0, 0.0) if self.scaler.is_enabled() else norm

    def step(self, step: int, lr: float) -> tuple[Tensor, Tensor, int]:
        """The loss, the gradient's norm and the tokens of the objective's batch number `step`."""
        batch = self.objective.batch(step)
        return self.accumulate(batch), self.update(lr), batch.tokens


def _seed(seed: int, on_card: bool) -> None:
    # torch.manual_seed would also visit every other kind of device, which costs more than a small model's pass.
    torch.default_generator.manual_seed(seed)
    if on_card:
        torch.cuda.manual_seed(seed)
