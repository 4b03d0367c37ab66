"""The penalties on vectors."""

from typing import Any

import torch
from torch import Tensor

from ..kernels.comparison import Comparison
from ..kernels.ragged import compare_ragged
from ..kernels.segments import Segments

#: Rows are dealt into so many lists, for the threads to share.
_LISTS = 8
_SQUARE_LESS_ONE = Comparison("squared_l2", scale=-1, bias=-1)


def ball_excess(vectors: Tensor) -> Tensor:
    """Sum ``max(0, |x|^2 - 1)`` over ``(..., d)`` vectors."""
    return (torch.linalg.vecdot(vectors, vectors) - 1).relu().sum()


def ball_excess_of_rows(matrix: Tensor, ids: Tensor) -> Tensor:
    """Return ``ball_excess(matrix[ids])`` without copying the rows: a norm is a distance from zero."""
    lists = Segments(ids.reshape(-1).contiguous(), torch.arange(_LISTS + 1) * ids.numel() // _LISTS)
    return compare_ragged(_SQUARE_LESS_ONE, matrix.new_zeros(_LISTS, matrix.shape[1]), matrix, lists).relu().sum()


class _N3(torch.autograd.Function):
    """Keeps the gradient from the forward pass, which spares autograd's four passes."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        ctx.signed_squares = vectors.abs().mul_(vectors)
        return torch.dot(ctx.signed_squares.flatten(), vectors.flatten())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return ctx.signed_squares * (3 * upstream)


def n3_penalty(vectors: Tensor) -> Tensor:
    """Sum ``|x| ** 3`` over all numbers (Lacroix et al., 2018)."""
    return _N3.apply(vectors)
