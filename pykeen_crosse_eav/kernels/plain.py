"""Twins of the kernels in plain torch, for float64 and for the GPUs that Triton does not serve.

Each function takes the arguments of the kernel that names it, and writes the same outputs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .comparison import ABSOLUTE, PRODUCT, onto_hyperplane, sum_terms
from .segments import Segments

#: Pairs are taken in blocks whose vectors have about so many numbers.
_BLOCK = 2**22


class _Pairs(NamedTuple):
    """A block of ``p`` pairs of a query and a matrix row."""

    places: slice
    #: The ``(p,)`` numbers of the queries, and the ``(p, d)`` vectors of each pair.
    rows: Tensor
    queries: Tensor
    stored: Tensor
    normals: Tensor | None

    @property
    def candidates(self) -> Tensor:
        """The matrix's rows, as the queries see them."""
        return self.stored if self.normals is None else onto_hyperplane(self.stored, self.normals)


def _blocks(
    queries: Tensor, matrix: Tensor, normals: Tensor | None, items: Tensor, offsets: Tensor
) -> Iterator[_Pairs]:
    all_rows = Segments(items, offsets).rows()
    step = max(1, _BLOCK // matrix.shape[1])
    for start in range(0, len(items), step):
        places = slice(start, start + step)
        rows = all_rows[places]
        own_normals = None if normals is None else normals.index_select(0, rows)
        yield _Pairs(places, rows, queries.index_select(0, rows), matrix.index_select(0, items[places]), own_normals)


def _slopes(term: int, varied: Tensor, fixed: Tensor) -> Tensor:
    if term == PRODUCT:
        return fixed
    return (varied - fixed).sign() if term == ABSOLUTE else 2 * (varied - fixed)


def compare(
    term: int,
    queries: Tensor,
    matrix: Tensor,
    normals: Tensor | None,
    items: Tensor,
    offsets: Tensor,
    heights: Tensor,
    sums: Tensor,
) -> None:
    """Sum the terms of each listed pair."""
    for pairs in _blocks(queries, matrix, normals, items, offsets):
        sums[pairs.places] = sum_terms(term, pairs.queries, pairs.candidates)


def pull(
    term: int,
    queries: Tensor,
    matrix: Tensor,
    normals: Tensor | None,
    items: Tensor,
    offsets: Tensor,
    weights: Tensor,
    heights: Tensor,
    tilts: Tensor,
    to_queries: Tensor,
    to_normals: Tensor,
) -> None:
    """Sum, for each query and its normal, the weighted derivatives of its pairs."""
    to_queries.zero_()
    to_normals.zero_()
    for pairs in _blocks(queries, matrix, normals, items, offsets):
        slopes = weights[pairs.places, None] * _slopes(term, pairs.queries, pairs.candidates)
        to_queries.index_add_(0, pairs.rows, slopes)
        if pairs.normals is not None:
            slopes = weights[pairs.places, None] * _slopes(term, pairs.candidates, pairs.queries)
            tilt = (slopes * pairs.normals).sum(dim=1, keepdim=True)
            height = (pairs.stored * pairs.normals).sum(dim=1, keepdim=True)
            to_normals.index_add_(0, pairs.rows, tilt * pairs.stored + height * slopes, alpha=-1)


def push(
    term: int,
    queries: Tensor,
    matrix: Tensor,
    normals: Tensor | None,
    items: Tensor,
    offsets: Tensor,
    weights: Tensor,
    heights: Tensor,
    tilts: Tensor,
    to_matrix: Tensor,
    touched: Tensor,
) -> None:
    """Add, to each matrix row, the weighted derivatives of the pairs that it is in."""
    for pairs in _blocks(queries, matrix, normals, items, offsets):
        slopes = weights[pairs.places, None] * _slopes(term, pairs.candidates, pairs.queries)
        slopes = slopes if pairs.normals is None else onto_hyperplane(slopes, pairs.normals)
        to_matrix.index_add_(0, items[pairs.places], slopes)
    touched.index_fill_(0, items, True)


def pairwise_sums(term: int, queries: Tensor, candidates: Tensor) -> Tensor:
    """Sum the terms of ``(b, d)`` queries and ``(n, d)`` candidates: ``(b, n)``."""
    if term == ABSOLUTE:
        return torch.cdist(queries, candidates, p=1)
    if term == PRODUCT:
        return queries @ candidates.T
    squares = queries.square().sum(dim=1, keepdim=True) + candidates.square().sum(dim=1)
    return torch.addmm(squares, queries, candidates.T, alpha=-2)


def score(term: int, root: bool, factor: float, bias: float, queries: Tensor, candidates: Tensor, out: Tensor) -> None:
    """Score every query against every candidate."""
    sums = pairwise_sums(term, queries, candidates)
    out.copy_(factor * (sums.clamp_min(0).sqrt() if root else sums) + bias)


def _runs(groups: Tensor, order: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Yield each group with its rows."""
    distinct, sizes = groups.unique_consecutive(return_counts=True)
    return zip(distinct.tolist(), order.split(sizes.tolist()), strict=False)


def multiply(transposed: bool, inputs: Tensor, matrices: Tensor, groups: Tensor, order: Tensor, out: Tensor) -> None:
    """Multiply each row by its group's matrix."""
    matrices = matrices.unflatten(0, (-1, (out if transposed else inputs).shape[1]))
    for group, rows in _runs(groups, order):
        out[rows] = inputs[rows] @ (matrices[group].T if transposed else matrices[group])


def matrix_gradient(
    inputs: Tensor, upstream: Tensor, groups: Tensor, order: Tensor, gradient: Tensor, touched: Tensor
) -> None:
    """Add each row's outer product to its group's matrix."""
    matrices = gradient.unflatten(0, (-1, inputs.shape[1]))
    for group, rows in _runs(groups, order):
        matrices[group].addmm_(inputs[rows].T, upstream[rows])
    touched.index_fill_(0, groups, True)


def update(
    constants: np.ndarray, weights: Tensor, gradients: Tensor, means: Tensor, squares: Tensor, rows: Tensor
) -> None:
    """Take an Adam step on some rows, which are listed or flagged."""
    rate, beta1, beta2, epsilon, retention = constants.tolist()
    gradient = gradients[rows]
    mean = means[rows].lerp_(gradient, 1 - beta1)
    square = squares[rows].lerp_(gradient.square(), 1 - beta2)
    weights[rows] = retention * weights[rows] - rate * mean / (square.sqrt() + epsilon)
    means[rows] = mean
    squares[rows] = square
    gradients[rows] = 0
