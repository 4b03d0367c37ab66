"""Every query against every candidate."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import ABSOLUTE, PRODUCT, SQUARE, Comparison, add_term
from .launch import helper, is_native, kernel, share
from .ragged import ragged_gradients
from .segments import Segments
from .simd import LANES, full_wide, join, load, store

Array = np.ndarray
Four = tuple[int, int, int, int]
#: So many numbers of the candidates stay in the second-level cache while all queries pass over them.
_BLOCK = 32_768


@helper
def four_from(first: int, stop: int) -> Four:
    """Return four consecutive rows. The last one repeats where fewer are left."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@helper
def _add_query(term: int, sums: Any, queries: Array, row: int, at: int, candidates: Any) -> Any:
    query = load(queries, row, at, queries.shape[1] - at)
    return add_term(term, sums, join(query, query, query, query), candidates)


@helper
def tile_sums(term: int, queries: Array, rows: Four, candidates: Array, columns: Four) -> tuple[Any, Any, Any, Any]:
    """Sum the terms of four queries and four candidates in registers: a vector of four for each query."""
    a = b = c = d = full_wide(0)
    for at in range(0, queries.shape[1], LANES):
        count = queries.shape[1] - at
        block = join(
            load(candidates, columns[0], at, count),
            load(candidates, columns[1], at, count),
            load(candidates, columns[2], at, count),
            load(candidates, columns[3], at, count),
        )
        a = _add_query(term, a, queries, rows[0], at, block)
        b = _add_query(term, b, queries, rows[1], at, block)
        c = _add_query(term, c, queries, rows[2], at, block)
        d = _add_query(term, d, queries, rows[3], at, block)
    return simd.quarter_totals(a), simd.quarter_totals(b), simd.quarter_totals(c), simd.quarter_totals(d)


@helper
def store_tile(out: Array, rows: Four, column: int, count: int, tile: tuple[Any, Any, Any, Any]) -> None:
    """Write four vectors to four rows."""
    store(out, rows[0], column, count, tile[0])
    store(out, rows[1], column, count, tile[1])
    store(out, rows[2], column, count, tile[2])
    store(out, rows[3], column, count, tile[3])


@helper
def _score_block(
    term: int, root: bool, factor: float, bias: float, queries: Array, candidates: Array, start: int, stop: int,
    scores: Array,
) -> None:  # fmt: skip
    for first in range(0, len(queries), 4):
        rows = four_from(first, len(queries))
        for column in range(start, stop, 4):
            tile = tile_sums(term, queries, rows, candidates, four_from(column, stop))
            store_tile(scores, rows, column, stop - column, tile)
        for row in range(first, rows[3] + 1):
            for column in range(start, stop, LANES):
                sums = load(scores, row, column, stop - column)
                store(scores, row, column, stop - column, (simd.sqrt(sums) if root else sums) * factor + bias)


@kernel
def _score(
    parts: int, term: int, root: bool, factor: float, bias: float, queries: Array, candidates: Array, scores: Array
) -> None:
    step = max(LANES, _BLOCK // queries.shape[1] // LANES * LANES)
    for part in prange(parts):
        first, last = share(len(candidates), part, parts)
        for start in range(first, last, step):
            stop = min(start + step, last)
            # A constant term lets the compiler drop the branch from the innermost loop.
            if term == PRODUCT:
                _score_block(PRODUCT, root, factor, bias, queries, candidates, start, stop, scores)
            elif term == ABSOLUTE:
                _score_block(ABSOLUTE, root, factor, bias, queries, candidates, start, stop, scores)
            else:
                _score_block(SQUARE, root, factor, bias, queries, candidates, start, stop, scores)


def _native_scores(comparison: Comparison, queries: Tensor, candidates: Tensor) -> Tensor:
    scores = torch.empty(len(queries), len(candidates))
    _score(
        comparison.term, comparison.takes_root, comparison.factor, float(comparison.bias), queries, candidates, scores
    )
    return scores


class _PairwiseL1(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, candidates: Tensor, comparison: Comparison) -> Tensor:
        ctx.save_for_backward(queries, candidates)
        ctx.factor = comparison.factor
        return _native_scores(comparison, queries, candidates)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, candidates = ctx.saved_tensors
        lists = Segments.from_matrix(torch.arange(len(candidates)).expand(len(queries), -1))
        return ragged_gradients(ABSOLUTE, queries, candidates, lists, (upstream * ctx.factor).reshape(-1))


def compare_pairwise(comparison: Comparison, queries: Tensor, candidates: Tensor) -> Tensor:
    """Score ``(b, d)`` queries against ``(n, d)`` candidates: ``(b, n)``.

    Without gradients on a CPU, each score is summed in the same order wherever it lies in the batch. Equal
    candidates therefore tie exactly and ranks do not depend on the batch size, which a BLAS does not promise.
    """
    if is_native(queries, candidates):
        queries, candidates = queries.contiguous(), candidates.contiguous()
        if not (torch.is_grad_enabled() and (queries.requires_grad or candidates.requires_grad)):
            return _native_scores(comparison, queries, candidates)
        if comparison.term == ABSOLUTE:
            return _PairwiseL1.apply(queries, candidates, comparison)
    if comparison.term == ABSOLUTE:
        return comparison.finish(torch.cdist(queries, candidates, p=1))
    if comparison.term == PRODUCT:
        return comparison.finish(queries @ candidates.T)
    squares = queries.square().sum(dim=1, keepdim=True) + candidates.square().sum(dim=1)
    return comparison.finish(torch.addmm(squares, queries, candidates.T, alpha=-2))
