"""Dropout and penalties in one pass each. In torch they cost more than the scores that they serve."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import Comparison
from .draws import draw_seed
from .launch import helper, is_native, kernel, share
from .ragged import compare_ragged, gather_rows
from .segments import Segments
from .simd import LANES, full, load

Array = np.ndarray


@helper
def _mixed(index: int, low: np.uint32, high: np.uint32) -> np.uint32:
    """Hash an index under two keys, in 32 bits, which vector units multiply. The constants are Wellons's lowbias32."""
    bits = np.uint32(np.uint32(index) + low)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15)) ^ high) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ (bits >> np.uint32(16)))


@kernel
def _drop(parts: int, seed: int, rate: float, inputs: Array, out: Array) -> None:
    threshold = np.uint32(rate * (2.0**32 - 1))
    scale = np.float32(1 / (1 - rate))
    for part in prange(parts):
        (first, last) = share(len(inputs), part, parts)
        low = np.uint32(seed)
        high = np.uint32(seed >> 30)
        source = inputs[first:last]
        target = out[first:last]
        for i in range(len(source)):
            target[i] = source[i] * (scale if _mixed(first + i, low, high) >= threshold else np.float32(0))


def _dropped(seed: int, rate: float, inputs: Tensor) -> Tensor:
    out = torch.empty(inputs.shape)
    _drop(seed, rate, inputs.contiguous().view(-1), out.view(-1))
    return out


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, rate: float) -> Tensor:
        ctx.seed = draw_seed()
        ctx.rate = rate
        return _dropped(ctx.seed, rate, inputs)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _dropped(ctx.seed, ctx.rate, upstream), None


def dropout(inputs: Tensor, rate: float, training: bool) -> Tensor:
    """In training, zero each number with probability ``rate`` and scale the others up to make good the loss."""
    if training and rate and is_native(inputs):
        return _Dropout.apply(inputs, float(rate))
    return torch.nn.functional.dropout(inputs, rate, training)


@helper
def _penalty_of(cubic: bool, vectors: Array, row: int) -> float:
    lanes = full(0)
    for at in range(0, vectors.shape[1], LANES):
        x = load(vectors, row, at, vectors.shape[1] - at)
        lanes = lanes + (x * x * simd.absolute(x) if cubic else x * x)
    penalty = simd.total(lanes) if cubic else simd.total(lanes) - np.float32(1)
    return np.float32(0) if penalty < 0 else penalty


@kernel
def _penalise(parts: int, cubic: bool, vectors: Array, penalties: Array) -> None:
    for part in prange(parts):
        first, last = share(len(vectors), part, parts)
        for row in range(first, last):
            penalties[row] = _penalty_of(cubic, vectors, row)


class _Penalty(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, cubic: bool) -> Tensor:
        penalties = torch.empty(*vectors.shape[:-1], 1)
        _penalise(cubic, vectors.contiguous().view(-1, vectors.shape[-1]), penalties.view(-1))
        ctx.save_for_backward(vectors, penalties)
        ctx.cubic = cubic
        return penalties.sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        vectors, penalties = ctx.saved_tensors
        if ctx.cubic:
            return vectors.abs().mul_(vectors).mul_(3 * upstream), None
        return vectors * (penalties.sign() * (2 * upstream)), None


def ball_excess(vectors: Tensor) -> Tensor:
    """Sum ``max(0, |x|^2 - 1)`` over ``(..., d)`` vectors."""
    if is_native(vectors):
        return _Penalty.apply(vectors, False)
    return (vectors.square().sum(dim=-1) - 1).relu().sum()


def ball_excess_of_rows(table: Tensor, ids: Tensor) -> Tensor:
    """Return ``ball_excess(table[ids])`` without copying the rows: a norm is a distance from zero."""
    if not is_native(table):
        return ball_excess(gather_rows(table, ids))
    lists = Segments(ids.reshape(-1).contiguous(), torch.arange(9) * ids.numel() // 8)
    excess = compare_ragged(Comparison("squared_l2", -1, -1), torch.zeros(8, table.shape[1]), table, lists)
    return excess.relu().sum()


def cubic_sum(vectors: Tensor) -> Tensor:
    """Sum ``|x| ** 3`` over all numbers."""
    return _Penalty.apply(vectors, True) if is_native(vectors) else vectors.abs().pow(3).sum()
