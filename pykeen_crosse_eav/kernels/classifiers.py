"""Fit a softmax regression to sparse rows, and find the leaves of trees."""

import numpy as np
from numba import prange

from .launch import kernel

Array = np.ndarray
#: A class whose gradient is smaller than this is not worth a write for each token.
_NEGLIGIBLE = 2e-3


@kernel
def descend_softmax(
    parts: int,
    offsets: Array,
    tokens: Array,
    entries: Array,
    wanted: Array,
    order: Array,
    rate: float,
    squares: Array,
    weights: Array,
) -> None:
    """Take one step of Adagrad for each row in ``order``, at a rate that falls evenly to zero.

    scikit-learn's solvers take minutes for 100 classes of 50,000 tokens, as they visit all weights in each step.

    :param offsets: with ``tokens`` and ``entries``, the rows of a CSR matrix.
    :param wanted: each row's ``(n, c)`` counts of the classes.
    :param squares: each token's ``(m,)`` sum of squared gradients so far, and ``weights`` its ``(m, c)`` weights.
    """
    size = weights.shape[1]
    errors = np.empty(size, np.float32)
    moved = np.empty(size, np.int64)
    for step in range(len(order)):
        row = order[step]
        errors[:] = 0
        for place in range(offsets[row], offsets[row + 1]):
            own = weights[tokens[place]]
            entry = entries[place]
            for answer in range(size):
                errors[answer] += entry * own[answer]
        best = errors.max()
        for answer in range(size):
            errors[answer] = np.exp(errors[answer] - best)
        total = errors.sum() / wanted[row].sum()
        count = 0
        square = 0.0
        for answer in range(size):
            errors[answer] = wanted[row, answer] - errors[answer] / total
            square += errors[answer] ** 2
            moved[count] = answer
            count += abs(errors[answer]) > _NEGLIGIBLE
        for place in range(offsets[row], offsets[row + 1]):
            token = tokens[place]
            squares[token] += square * entries[place] ** 2
            stride = np.float32(rate * (1 - step / len(order)) * entries[place] / np.sqrt(squares[token]))
            for answer in moved[:count]:
                weights[token, answer] += stride * errors[answer]


@kernel
def find_leaves(
    parts: int, rows: Array, roots: Array, children: Array, columns: Array, thresholds: Array, leaves: Array
) -> None:
    """Write the ``(n, t)`` leaves of ``(n, f)`` rows. A node's ``(2,)`` children are negative at a leaf."""
    for part in prange(parts):
        for tree in range(np.int64(part), len(roots), parts):
            for row in range(len(rows)):
                node = roots[tree]
                while children[node, 0] >= 0:
                    node = children[node, np.int64(rows[row, columns[node]] > thresholds[node])]
                leaves[row, tree] = node
