# mypy: allow-untyped-defs, allow-incomplete-defs
"""Triton kernels for everything in a block that lies between two matrix products.

Those steps are bound by memory, so each kernel reads its input once and writes all that its neighbours need.
Triton reads a kernel's annotations as types of its own, so only `constexpr` arguments carry one.
"""

import triton
import triton.language as tl


@triton.jit
def _gelu_gate(x):
    # (1 + tanh(u)) / 2 is sigmoid(2u).
    return tl.sigmoid(x * (1.5957691216 + 0.0713548163 * x * x))


@triton.jit
def _drop(x, seed, offsets, rate):
    return tl.where(tl.rand(seed, offsets) >= rate, x / (1 - rate), 0.0)


@triton.jit(do_not_specialize=["seed"])
def add_norm(
    x_ptr, delta_ptr, weight_ptr, bias_ptr, sum_ptr, normed_ptr, stats_ptr, eps, seed, rate,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    """One row: sum = x + dropout(delta); normed = layer_norm(sum); stats = its mean and reciprocal deviation."""
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < WIDTH
    offsets = row * WIDTH + columns
    delta = tl.load(delta_ptr + offsets, inside, 0.0).to(tl.float32)
    if DROPOUT:
        delta = _drop(delta, seed, offsets, rate)
    total = (tl.load(x_ptr + offsets, inside, 0.0).to(tl.float32) + delta).to(sum_ptr.dtype.element_ty)
    weight = tl.load(weight_ptr + columns, inside, 0.0).to(tl.float32)
    bias = tl.load(bias_ptr + columns, inside, 0.0).to(tl.float32)
    tl.store(sum_ptr + offsets, total, inside)
    x = total.to(tl.float32)
    mean = tl.sum(x) / WIDTH
    centred = tl.where(inside, x - mean, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred) / WIDTH + eps)
    tl.store(normed_ptr + offsets, centred * rstd * weight + bias, inside)
    tl.store(stats_ptr + 2 * row, mean)
    tl.store(stats_ptr + 2 * row + 1, rstd)


@triton.jit(do_not_specialize=["rows", "seed"])
def add_norm_backward(
    d_normed_ptr, d_sum_ptr, sum_ptr, weight_ptr, stats_ptr, d_x_ptr, d_delta_ptr, d_affine_ptr, rows, seed, rate,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr, ROWS: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    """`ROWS` rows of `add_norm`'s gradient. The norm's weight and bias gradients are added into d_affine [2, WIDTH]."""
    columns = tl.arange(0, BLOCK)
    weight = tl.load(weight_ptr + columns, columns < WIDTH, 0.0).to(tl.float32)
    d_weight = tl.zeros([BLOCK], tl.float32)
    d_bias = tl.zeros([BLOCK], tl.float32)
    for index in range(ROWS):
        row = tl.program_id(0) * ROWS + index
        inside = (columns < WIDTH) & (row < rows)
        offsets = row * WIDTH + columns
        mean = tl.load(stats_ptr + 2 * row, row < rows, 0.0)
        rstd = tl.load(stats_ptr + 2 * row + 1, row < rows, 0.0)
        unit = (tl.load(sum_ptr + offsets, inside, 0.0).to(tl.float32) - mean) * rstd
        d_normed = tl.load(d_normed_ptr + offsets, inside, 0.0).to(tl.float32)
        d_x = tl.load(d_sum_ptr + offsets, inside, 0.0).to(tl.float32)
        d_weight += d_normed * unit
        d_bias += d_normed
        d_unit = d_normed * weight
        d_x += (d_unit - (tl.sum(d_unit) + unit * tl.sum(d_unit * unit)) / WIDTH) * rstd
        tl.store(d_x_ptr + offsets, d_x, inside)
        if DROPOUT:
            tl.store(d_delta_ptr + offsets, _drop(d_x, seed, offsets, rate), inside)
    tl.atomic_add(d_affine_ptr + columns, d_weight, columns < WIDTH, sem="relaxed")
    tl.atomic_add(d_affine_ptr + WIDTH + columns, d_bias, columns < WIDTH, sem="relaxed")


@triton.jit
def prepare_operand(
    x_ptr, gelu_input_ptr, out_ptr, transposed_ptr, scaling_ptr, sums_ptr, rows, width, x_stride, out_stride,
    GELU: tl.constexpr, TILE_ROWS: tl.constexpr, TILE_COLUMNS: tl.constexpr,
):  # fmt: skip
    """One tile of a matrix product's operand. A pointer that is None switches its step off.

    Takes GELU of x, or multiplies x by GELU's slope at `gelu_input`; adds the column sums (a bias gradient) into
    `sums`; divides by `scaling[0]` and notes the largest magnitude in `scaling[1]`; writes the tile and its transpose.
    """
    row = tl.program_id(1) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    column = tl.program_id(0) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)
    inside = (row[:, None] < rows) & (column[None, :] < width)
    x = tl.load(x_ptr + row[:, None] * x_stride + column[None, :], inside, 0.0).to(tl.float32)
    if GELU:
        x *= _gelu_gate(x)
    if gelu_input_ptr is not None:
        at = tl.load(gelu_input_ptr + row[:, None] * width + column[None, :], inside, 0.0).to(tl.float32)
        gate = _gelu_gate(at)
        x *= gate + at * gate * (1 - gate) * (1.5957691216 + 0.2140644489 * at * at)
    if sums_ptr is not None:
        tl.atomic_add(sums_ptr + column, tl.sum(x, 0), column < width, sem="relaxed")
    if scaling_ptr is not None:
        tl.atomic_max(scaling_ptr + 1, tl.max(tl.abs(x)), sem="relaxed")
        # The conversion to FP8 saturates, so a value past the delayed scale's range needs no clamp.
        x *= 1 / tl.load(scaling_ptr)
    if out_ptr is not None:
        out = x.to(out_ptr.dtype.element_ty)
        tl.store(out_ptr + row[:, None] * out_stride + column[None, :], out, inside)
        if transposed_ptr is not None:
            inside = (column[:, None] < width) & (row[None, :] < rows)
            tl.store(transposed_ptr + column[:, None] * rows + row[None, :], tl.trans(out), inside)


@triton.jit
def cross_entropy(logits_ptr, labels_ptr, losses_ptr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """One row's loss. Its logits are overwritten with the loss's gradient."""
    row = tl.program_id(0)
    logits_ptr += row.to(tl.int64) * WIDTH
    columns = tl.arange(0, BLOCK)
    logits = tl.load(logits_ptr + columns, columns < WIDTH, -float("inf")).to(tl.float32)
    is_label = columns == tl.load(labels_ptr + row).to(tl.int32)
    logits -= tl.max(logits)
    label_logit = tl.sum(tl.where(is_label, logits, 0.0))
    weights = tl.exp(logits)
    total = tl.sum(weights)
    tl.store(losses_ptr + row, tl.log(total) - label_logit)
    tl.store(logits_ptr + columns, weights * (1 / total) - is_label.to(tl.float32), columns < WIDTH)
