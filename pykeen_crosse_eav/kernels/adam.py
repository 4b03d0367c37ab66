"""An Adam step on the rows that a batch touched."""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .launch import helper, kernel, owner
from .simd import LANES, full, load, prefetch_row, store
from .twins import with_twin

Array = np.ndarray


class AdamStep(NamedTuple):
    """The constants of one step, with the bias corrections folded in."""

    rate: float
    beta1: float
    beta2: float
    epsilon: float
    #: What decoupled weight decay leaves of a weight.
    retention: float


@helper
def _update_row(step: AdamStep, weights: Array, gradients: Array, means: Array, squares: Array, row: int) -> None:
    for at in range(0, weights.shape[1], LANES):
        count = weights.shape[1] - at
        gradient = load(gradients, row, at, count)
        mean = step.beta1 * load(means, row, at, count) + (1 - step.beta1) * gradient
        square = step.beta2 * load(squares, row, at, count) + (1 - step.beta2) * gradient * gradient
        change = step.rate * mean / (simd.sqrt(square) + step.epsilon)
        store(weights, row, at, count, step.retention * load(weights, row, at, count) - change)
        store(means, row, at, count, mean)
        store(squares, row, at, count, square)
        store(gradients, row, at, count, full(0))


@with_twin("update")
@kernel
def _update(
    parts: int, constants: Array, weights: Array, gradients: Array, means: Array, squares: Array, rows: Array
) -> None:
    """Update the listed rows. The twin takes flags, since to list them would wait for the GPU."""
    for part in prange(parts):
        step = AdamStep(constants[0], constants[1], constants[2], constants[3], constants[4])
        own = np.empty(len(rows), dtype=np.int64)
        count = 0
        for row in rows:
            own[count] = row
            # Rows of matrices are few and long, and their gradients have no owner.
            count += (owner(row, parts) if weights.shape[1] < 1024 else row % parts) == part
        for place in range(count):
            ahead = own[min(place + 4, count - 1)]
            prefetch_row(weights, ahead)
            prefetch_row(gradients, ahead)
            prefetch_row(means, ahead)
            prefetch_row(squares, ahead)
            _update_row(step, weights, gradients, means, squares, own[place])


def adam_(
    step: AdamStep, weights: Tensor, gradients: Tensor, means: Tensor, squares: Tensor, touched: Tensor | None
) -> None:
    """Update the flagged rows of ``weights``, or all, and their two moments. Their gradients are left at zero."""
    matrices = [
        tensor.view(len(tensor) if tensor.ndim > 1 else 1, -1) for tensor in (weights, gradients, means, squares)
    ]
    if touched is None:
        touched = weights.new_ones(len(matrices[0]), dtype=torch.bool)
    rows = torch.from_numpy(touched.numpy().nonzero()[0]) if touched.is_cpu else touched
    _update(np.array(step), *matrices, rows)
