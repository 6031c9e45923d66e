"""Where and how a run computes: the device, its precision and kernels, and its place among the ranks."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec
from typing import TypeVar

import torch
from torch import distributed
from torch.nn.attention import SDPBackend, sdpa_kernel

from baitless.config.training import ComputeConfig, Kernels, VramConfig
from baitless.errors import ConfigError
from baitless.model.attention import has_flash
from baitless.model.inference import has_fused_kernels
from baitless.train.engine.memory import GIB, MemoryPolicy, use_expandable_segments

T = TypeVar("T")
# The other ranks wait while the first builds the corpus and the bundle.
_RANK_TIMEOUT = timedelta(hours=24)


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """What `ComputeConfig` asked for, reduced to what the device has. The defaults describe a CPU."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    kernels: Kernels = "eager"
    fp8: bool = False
    cudnn_attention: bool = False
    policy: MemoryPolicy | None = None
    rank: int = 0
    ranks: int = 1

    @property
    def on_card(self) -> bool:
        return self.device.type == "cuda"

    @property
    def flash(self) -> bool:
        return has_flash(self.device)

    def describe(self) -> str:
        where = torch.cuda.get_device_name(self.device) if self.on_card else f"CPU, {torch.get_num_threads()} threads"
        precision = str(self.dtype).removeprefix("torch.") + (" with FP8 in pre-training" if self.fp8 else "")
        return f"{where}; {precision}; {self.kernels} kernels" + (f"; {self.ranks} ranks" if self.ranks > 1 else "")

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False) if self.on_card else nullcontext()

    def attention(self) -> AbstractContextManager[object]:
        """The choice of attention kernel. It must span the backward pass too, where checkpointing runs it again."""
        if not self.cudnn_attention:
            return nullcontext()
        order = [
            SDPBackend.CUDNN_ATTENTION,
            SDPBackend.FLASH_ATTENTION,
            SDPBackend.EFFICIENT_ATTENTION,
            SDPBackend.MATH,
        ]
        return sdpa_kernel(order, set_priority=True)

    def clock(self) -> float:
        """Seconds, read once the card has done all that was queued."""
        if self.on_card:
            torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def from_first_rank(self, value: T) -> T:
        """The first rank's `value`, on every rank. The others wait for it."""
        box = [value]
        if self.ranks > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def from_every_rank(self, value: T) -> list[T]:
        values = [value] * self.ranks
        if self.ranks > 1:
            distributed.all_gather_object(values, value)
        return values


def choose_kernels(asked: Kernels, device: torch.device) -> Kernels:
    if asked == "eager" or find_spec("triton") is None or torch.cuda.get_device_capability(device) < (7, 0):
        return "eager"
    return "fused" if asked == "fused" and has_fused_kernels(device) else "compiled"


@contextmanager
def start_runtime(compute: ComputeConfig, vram: VramConfig) -> Iterator[Runtime]:
    """Pick the device, enforce the memory policy on it, and join the other ranks when started by `torchrun`."""
    use_expandable_segments()
    if compute.device == "cuda" and not torch.cuda.is_available():
        raise ConfigError('compute.device is "cuda", but torch finds no CUDA card')
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if compute.device == "cpu" or not torch.cuda.is_available():
        runtime = Runtime(device=torch.device("cpu"), rank=rank, ranks=ranks)
    else:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        capability, kernels = torch.cuda.get_device_capability(device), choose_kernels(compute.kernels, device)
        policy = MemoryPolicy.resolve(vram, torch.cuda.mem_get_info(device)[0] / GIB)
        policy.enforce(device)
        runtime = Runtime(
            device=device,
            dtype=torch.bfloat16 if has_flash(device) else torch.float16,
            kernels=kernels,
            fp8=compute.fp8 and kernels == "fused" and capability >= (8, 9),
            cudnn_attention=kernels != "eager" and capability >= (9, 0),
            policy=policy,
            rank=rank,
            ranks=ranks,
        )
    if ranks > 1:
        # Optimizers import this on first use. Imported once the group exists, torch keeps the group in default
        # arguments, so its threads outlive `destroy_process_group` and can abort the process as it exits.
        import_module("torch._dynamo")
        distributed.init_process_group("cpu:gloo,cuda:nccl" if runtime.on_card else "gloo", timeout=_RANK_TIMEOUT)
    try:
        yield runtime
    finally:
        if ranks > 1:
            distributed.destroy_process_group()
        if runtime.on_card:
            torch.cuda.set_per_process_memory_fraction(1.0, runtime.device)
