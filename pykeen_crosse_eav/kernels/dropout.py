"""Dropout in one pass. In torch it costs more than the scores that it serves."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .draws import draw_seed
from .launch import helper, is_native, kernel, share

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
        first, last = share(len(inputs), part, parts)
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
