"""The logistic loss and its derivative, in one pass."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import softplus

from . import simd
from .device import upload
from .launch import helper, is_native, kernel, share
from .simd import LANES, full, load, store

Array = np.ndarray


@helper
def _row_loss(scores: Array, row: int, signs: Array, weight: float, slopes: Array) -> float:
    losses = full(0)
    for at in range(0, scores.shape[1], LANES):
        count = scores.shape[1] - at
        sign = load(signs, 0, at, count)
        x = sign * load(scores, row, at, count)
        factor = simd.if_less(sign, 0.0, weight, sign)
        small = simd.exp(0.0 - simd.absolute(x))
        losses = losses + factor * (simd.at_least(x, 0.0) + simd.log1p(small))
        store(slopes, row, at, count, factor * sign * simd.if_less(x, 0.0, small, 1.0) / (1.0 + small))
    return simd.total(losses)


@kernel
def _losses(parts: int, scores: Array, signs: Array, weights: Array, losses: Array, slopes: Array) -> None:
    for part in prange(parts):
        first, last = share(len(scores), part, parts)
        for row in range(first, last):
            losses[row] = _row_loss(scores, row, signs, weights[row], slopes)


class _LogisticLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, weights: Tensor) -> Tensor:
        signs = torch.ones(1, scores.shape[1])
        losses = torch.empty(len(scores))
        ctx.slopes = torch.empty_like(scores)
        signs[0, 0] = -1
        _losses(scores, signs, weights, losses, ctx.slopes)
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.slopes * upstream, None


def logistic_loss(scores: Tensor, weights: Tensor | None = None) -> Tensor:
    """Sum ``-weights * log σ(scores[:, 0])``, and ``-log σ(-score)`` over the rest of ``(b, 1 + k)`` scores."""
    weights = scores.new_ones(len(scores)) if weights is None else upload(weights.to(scores.dtype), scores.device)
    if is_native(scores):
        return _LogisticLoss.apply(scores.contiguous(), weights)
    return (weights * softplus(-scores[:, 0])).sum() + softplus(scores[:, 1:]).sum()
