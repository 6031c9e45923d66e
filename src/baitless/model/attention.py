"""Attention over a flat run of tokens, and the layouts that say which tokens see each other."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

# Token counts are rounded up to this on a card, so that cuBLAS and the allocator see few distinct shapes.
TOKEN_MULTIPLE = 64


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How N flat tokens form sequences, in one of three ways.

    - A grid of rows of `length`, with an optional `mask` [rows, length] of real tokens.
    - Packed for flash attention: `starts` [sequences + 1] holds each sequence's offset, and none exceeds `length`.
    - Packed where flash attention is absent: `slots` [N] places each token in a grid whose `mask` is given.
    """

    length: int
    mask: Tensor | None = None
    starts: Tensor | None = None
    slots: Tensor | None = None

    def to_grid(self, flat: Tensor) -> Tensor:
        """[N, ...] to [rows, length, ...], with zeros as padding."""
        if self.slots is not None:
            assert self.mask is not None
            flat = flat.new_zeros(self.mask.numel(), *flat.shape[1:]).index_copy(0, self.slots, flat)
        return flat.unflatten(0, (-1, self.length))

    def to_flat(self, grid: Tensor) -> Tensor:
        flat = grid.flatten(0, 1)
        return flat if self.slots is None else flat.index_select(0, self.slots)


@dataclass(frozen=True)
class Tokens:
    """The encoder's input: `ids` [N], `positions` [N] and their layout."""

    ids: Tensor
    positions: Tensor
    layout: Layout

    @classmethod
    def grid(cls, ids: Tensor, mask: Tensor | None = None) -> "Tokens":
        """From `ids` [rows, length]."""
        rows, length = ids.shape
        positions = torch.arange(length, device=ids.device).repeat(rows)
        return cls(ids.flatten(), positions, Layout(length=length, mask=mask))

    @classmethod
    def packed(
        cls, ids: NDArray[np.integer], lengths: NDArray[np.integer], device: torch.device, flash: bool
    ) -> "Tokens":
        """From sequences laid end to end. Positions restart with each; the given tokens keep their offsets."""
        if flash and (filler := -len(ids) % TOKEN_MULTIPLE):
            ids, lengths = np.pad(ids, (0, filler)), np.append(lengths, np.ones(filler, lengths.dtype))
        starts = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.arange(len(ids)) - np.repeat(starts[:-1], lengths)
        longest = int(lengths.max())
        if flash:
            layout = Layout(
                length=longest + -longest % TOKEN_MULTIPLE, starts=to_device(starts.astype(np.int32), device)
            )
        else:
            mask = np.arange(longest) < lengths[:, None]
            layout = Layout(length=longest, mask=to_device(mask, device), slots=to_device(np.flatnonzero(mask), device))
        return cls(to_device(ids.astype(np.int64), device), to_device(positions, device), layout)


def to_device(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Copy to `device` without waiting for the work queued there."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def has_flash(device: torch.device) -> bool:
    """Whether `device` has bf16 and flash attention: Ampere or later."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def attend(query: Tensor, key: Tensor, value: Tensor, layout: Layout, dropout: float) -> Tensor:
    """Three [N, heads, d_head] tensors to [N, d_model]. The packed flash kernel has no dropout."""
    if layout.starts is not None:
        from torch.nn.attention.varlen import varlen_attn

        mixed = varlen_attn(query, key, value, layout.starts, layout.starts, layout.length, layout.length)
        assert isinstance(mixed, Tensor)
        return mixed.flatten(1)
    query, key, value = (layout.to_grid(part).transpose(1, 2) for part in (query, key, value))
    mask = None if layout.mask is None else layout.mask[:, None, None, :]
    mixed = functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=dropout)
    return layout.to_flat(mixed.transpose(1, 2)).flatten(1)
