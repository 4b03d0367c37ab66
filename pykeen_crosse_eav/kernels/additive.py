"""The softmax loss of an additive score, and its gradient, in one pass over compact features."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .launch import kernel, share

Array = np.ndarray
#: A position among the knots is stored in a byte, with so many steps from one knot to the next.
STEPS_PER_KNOT = 16
_SHIFT = 4


class Columns(NamedTuple):
    """The ``m`` candidates of some queries. Each query's first is its answer."""

    #: Where each query's candidates start, and where the last one's stop.
    starts: Tensor
    #: ``(m,)`` added to each score.
    offsets: Tensor
    #: ``(m, d)`` features with a linear term.
    linear: Tensor
    #: ``(m,)`` flags on those that have the piecewise-linear terms, and their ``(m, f)`` positions among the knots.
    is_listed: Tensor
    positions: Tensor


@kernel
def _losses(
    parts: int,
    columns: Columns,
    queries: Array,
    slopes: Array,
    heights: Array,
    losses: Array,
    to_slopes: Array,
    to_heights: Array,
) -> None:
    widest = np.max(columns.starts[queries + 1] - columns.starts[queries])
    for part in prange(parts):
        scores = np.empty(widest, dtype=np.float32)
        first, last = share(len(queries), part, parts)
        for row in range(first, last):
            start = columns.starts[queries[row]]
            stop = columns.starts[queries[row] + 1]
            own = heights[row]
            to_own = to_heights[row]
            for column in range(start, stop):
                score = columns.offsets[column]
                for feature in range(slopes.shape[1]):
                    score += slopes[row, feature] * columns.linear[column, feature]
                for feature in range(len(own) if columns.is_listed[column] else 0):
                    position = columns.positions[column, feature]
                    knot = np.uint64(position >> _SHIFT)
                    part_way = np.float32(position & (STEPS_PER_KNOT - 1)) * np.float32(1 / STEPS_PER_KNOT)
                    score += own[feature, knot] + part_way * (own[feature, knot + np.uint64(1)] - own[feature, knot])
                scores[column - start] = score
            peak = np.max(scores[: stop - start])
            losses[row] = peak - scores[0]
            mass = np.float32(0)
            for place in range(stop - start):
                scores[place] = np.exp(scores[place] - peak)
                mass += scores[place]
            losses[row] += np.log(mass)
            for column in range(start, stop):
                pull = scores[column - start] / mass - np.float32(column == start)
                for feature in range(slopes.shape[1]):
                    to_slopes[row, feature] += pull * columns.linear[column, feature]
                for feature in range(len(own) if columns.is_listed[column] else 0):
                    position = columns.positions[column, feature]
                    knot = np.uint64(position >> _SHIFT)
                    above = pull * np.float32(position & (STEPS_PER_KNOT - 1)) * np.float32(1 / STEPS_PER_KNOT)
                    to_own[feature, knot] += pull - above
                    to_own[feature, knot + np.uint64(1)] += above


class _AdditiveLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, slopes: Tensor, heights: Tensor, columns: Columns, queries: Tensor) -> Tensor:
        losses = torch.empty(len(queries))
        gradients = (torch.zeros_like(slopes), torch.zeros_like(heights))
        _losses(columns, queries, slopes, heights, losses, *gradients)
        ctx.save_for_backward(*gradients)
        return losses

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        to_slopes, to_heights = ctx.saved_tensors
        return to_slopes * upstream.view(-1, 1), to_heights * upstream.view(-1, 1, 1), None, None


def additive_loss(slopes: Tensor, heights: Tensor, columns: Columns, queries: Tensor) -> Tensor:
    """Return the cross-entropy of the answers of ``(b,)`` queries, each with weights of its own.

    :param slopes: ``(b, d)`` weights of the linear features.
    :param heights: ``(b, f, knots)`` values of the piecewise-linear terms. No position may reach the last knot.
    """
    return _AdditiveLoss.apply(slopes.contiguous(), heights.contiguous(), columns, queries.contiguous())
