"""Dropout and penalties in one pass each. In torch they cost more than the scores that they serve."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .known import draw_seed, random_bits
from .launch import helper, is_native, kernel, share
from .simd import LANES, full, load, store

Array = np.ndarray


@kernel
def _drop(parts: int, seed: int, rate: float, inputs: Array, out: Array) -> None:
    threshold, scale = np.uint64(rate * 2.0**64), np.float32(1 / (1 - rate))
    for part in prange(parts):
        first, last = share(len(inputs), part, parts)
        source, target = inputs[first:last], out[first:last]
        for i in range(len(source)):
            target[i] = source[i] * (scale if random_bits(seed, first + i) >= threshold else np.float32(0))


def _dropped(seed: int, rate: float, inputs: Tensor) -> Tensor:
    out = torch.empty(inputs.shape)
    _drop(seed, rate, inputs.contiguous().view(-1), out.view(-1))
    return out


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, rate: float) -> Tensor:
        ctx.seed, ctx.rate = draw_seed(), rate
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
def _penalise_row(cubic: bool, vectors: Array, row: int, slopes: Array) -> float:
    dim = vectors.shape[1]
    lanes = full(0)
    for at in range(0, dim, LANES):
        x = load(vectors, row, at, dim - at)
        lanes = lanes + (x * x * simd.absolute(x) if cubic else x * x)
    penalty = simd.total(lanes) if cubic else simd.total(lanes) - np.float32(1)
    for at in range(0, dim, LANES):
        x = load(vectors, row, at, dim - at)
        store(slopes, row, at, dim - at, 3.0 * x * simd.absolute(x) if cubic else x * (2.0 if penalty > 0 else 0.0))
    return np.float32(0) if penalty < 0 else penalty


@kernel
def _penalise(parts: int, cubic: bool, vectors: Array, penalties: Array, slopes: Array) -> None:
    for part in prange(parts):
        first, last = share(len(vectors), part, parts)
        for row in range(first, last):
            penalties[row] = _penalise_row(cubic, vectors, row, slopes)


class _Penalty(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, cubic: bool) -> Tensor:
        penalties, slopes = torch.empty(vectors.shape[:-1]), torch.empty(vectors.shape)
        dim = vectors.shape[-1]
        _penalise(cubic, vectors.contiguous().view(-1, dim), penalties.view(-1), slopes.view(-1, dim))
        ctx.save_for_backward(slopes)
        return penalties.sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * upstream, None


def ball_excess(vectors: Tensor) -> Tensor:
    """Sum ``max(0, |x|^2 - 1)`` over ``(..., d)`` vectors."""
    if is_native(vectors):
        return _Penalty.apply(vectors, False)
    return (vectors.square().sum(dim=-1) - 1).relu().sum()


def cubic_sum(vectors: Tensor) -> Tensor:
    """Sum ``|x| ** 3`` over all numbers."""
    return _Penalty.apply(vectors, True) if is_native(vectors) else vectors.abs().pow(3).sum()
