"""Every query against every candidate."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import ABSOLUTE, PRODUCT, SQUARE, Comparison, add_term
from .launch import helper, kernel, share
from .plain import pairwise_sums
from .ragged import compare_ragged, gather_rows, ragged_gradients
from .segments import SameLists, Segments
from .simd import LANES, TILE_FITS, full_wide, join, load, quarter_totals, store
from .twins import with_twin

Array = np.ndarray
Four = tuple[int, int, int, int]
Tile = tuple[Any, Any, Any, Any]
#: So many numbers of the candidates stay in the second-level cache while all queries pass over them.
_BLOCK = 32_768


@helper
def four_from(first: int, stop: int) -> Four:
    """Return four consecutive rows. The last one repeats where fewer are left."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@helper
def _add_query(term: int, sums: Any, queries: Array, row: int, at: int, count: int, candidates: Any) -> Any:
    query = load(queries, row, at, count)
    return add_term(term, sums, join(query, query, query, query), candidates)


@helper
def _add_strip(
    term: int, sums: Tile, queries: Array, rows: Four, candidates: Array, columns: Four, at: int, count: int
) -> Tile:
    block = join(
        load(candidates, columns[0], at, count),
        load(candidates, columns[1], at, count),
        load(candidates, columns[2], at, count),
        load(candidates, columns[3], at, count),
    )
    return (
        _add_query(term, sums[0], queries, rows[0], at, count, block),
        _add_query(term, sums[1], queries, rows[1], at, count, block),
        _add_query(term, sums[2], queries, rows[2], at, count, block),
        _add_query(term, sums[3], queries, rows[3], at, count, block),
    )


@helper
def _sum_tile(term: int, queries: Array, rows: Four, candidates: Array, columns: Four) -> Tile:
    sums = (full_wide(0), full_wide(0), full_wide(0), full_wide(0))
    strips, rest = divmod(candidates.shape[1], LANES)
    for strip in range(strips):
        sums = _add_strip(term, sums, queries, rows, candidates, columns, strip * LANES, LANES)
    if rest:
        sums = _add_strip(term, sums, queries, rows, candidates, columns, strips * LANES, rest)
    return quarter_totals(sums[0]), quarter_totals(sums[1]), quarter_totals(sums[2]), quarter_totals(sums[3])


@helper
def tile_sums(term: int, queries: Array, rows: Four, candidates: Array, columns: Four) -> Tile:
    """Sum the terms of four queries and four candidates in registers: a vector of four for each query."""
    tile = _sum_tile(term, queries, rows, candidates, columns)
    # The compiler drops the half of each tile that is not used.
    return tile if TILE_FITS else tile[:2] + _sum_tile(term, queries, rows, candidates, columns)[2:]


@helper
def store_tile(out: Array, rows: Four, column: int, count: int, tile: Tile) -> None:
    """Write four vectors to four rows."""
    store(out, rows[0], column, count, tile[0])
    store(out, rows[1], column, count, tile[1])
    store(out, rows[2], column, count, tile[2])
    store(out, rows[3], column, count, tile[3])


@helper
def _score_block(
    term: int,
    root: bool,
    factor: float,
    bias: float,
    queries: Array,
    candidates: Array,
    start: int,
    stop: int,
    scores: Array,
) -> None:
    for first in range(0, len(queries), 4):
        rows = four_from(first, len(queries))
        for column in range(start, stop, 4):
            columns = four_from(column, stop)
            if rows[3] == first:  # For a lone query the compiler drops three quarters of the work.
                store(scores, first, column, stop - column, _sum_tile(term, queries, rows, candidates, columns)[0])
            else:
                store_tile(scores, rows, column, stop - column, tile_sums(term, queries, rows, candidates, columns))
        for row in range(first, rows[3] + 1):
            for column in range(start, stop, LANES):
                sums = load(scores, row, column, stop - column)
                store(scores, row, column, stop - column, (simd.sqrt(sums) if root else sums) * factor + bias)


@with_twin("score")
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
    scores = queries.new_empty(len(queries), len(candidates))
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
        lists = Segments.from_matrix(torch.arange(len(candidates), device=queries.device).expand(len(queries), -1))
        return ragged_gradients(ABSOLUTE, queries, candidates, lists, (upstream * ctx.factor).reshape(-1))


def compare_pairwise(comparison: Comparison, queries: Tensor, candidates: Tensor) -> Tensor:
    """Score ``(b, d)`` queries against ``(n, d)`` candidates: ``(b, n)``.

    Without gradients, each score is summed in the same order wherever it lies in the batch. Equal
    candidates therefore tie exactly and ranks do not depend on the batch size, which a BLAS does not promise.
    """
    queries = queries.contiguous()
    candidates = candidates.contiguous()
    if not (torch.is_grad_enabled() and (queries.requires_grad or candidates.requires_grad)):
        return _native_scores(comparison, queries, candidates)
    if comparison.term == ABSOLUTE:
        return _PairwiseL1.apply(queries, candidates, comparison)
    return comparison.finish(pairwise_sums(comparison.term, queries, candidates))


def compare_lists(
    comparison: Comparison, queries: Tensor, matrix: Tensor, lists: Segments, normals: Tensor | None = None
) -> Tensor:
    """Do ``compare_ragged``, in tiles where many queries have the same list."""
    if not isinstance(lists, SameLists) or (normals is not None and comparison.term != SQUARE):
        return compare_ragged(comparison, queries, matrix, lists, normals)
    ids = lists.first
    is_range = len(ids) and bool((ids.diff() == 1).all())  # A slice spares the copy.
    candidates = matrix[int(ids[0]) : int(ids[-1]) + 1] if is_range else gather_rows(matrix, ids)
    if normals is None:
        return compare_pairwise(comparison, queries, candidates).view(-1)
    # With h = w . c and |w| = 1, the square of q - (c - h w) is |q - c|^2 + h (2 w . q - h).
    heights = compare_pairwise(Comparison("dot"), normals, candidates)
    squares = compare_pairwise(Comparison("squared_l2", -1), queries, candidates)
    squares = squares.addcmul(heights, 2 * torch.linalg.vecdot(normals, queries).unsqueeze(1) - heights)
    return comparison.finish(squares).view(-1)
