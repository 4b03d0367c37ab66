"""Each query against its own list of matrix rows, with no ``(batch, candidates, d)`` tensor in between."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import PRODUCT, Comparison, add_term, term_slope
from .device import upload
from .gradients import gradient_target
from .launch import helper, kernel, owner
from .segments import Segments
from .simd import WIDE, full_wide, load_wide, prefetch_row, store
from .twins import with_twin

Array = np.ndarray
_LOOKAHEAD = 8


@helper
def _share_rows(offsets: Array, part: int, parts: int) -> tuple[int, int]:
    """Return the rows of one thread, chosen so that all threads get about as many items."""
    rows = len(offsets) - 1
    index = np.int64(part)
    start = np.searchsorted(offsets, offsets[rows] * index // parts)
    return start, rows if index + 1 == parts else np.searchsorted(offsets, offsets[rows] * (index + 1) // parts)


@helper
def _candidate(matrix: Array, item: int, normals: Array | None, row: int, height: float, at: int) -> Any:
    """Load a strip of a matrix row, less ``height`` times the query's normal."""
    count = matrix.shape[1] - at
    strip = load_wide(matrix, item, at, count)
    if normals is not None:
        strip = strip - height * load_wide(normals, row, at, count)
    return strip


@helper
def _compare_row(
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    row: int,
    start: int,
    stop: int,
    heights: Array,
    sums: Array,
) -> None:
    dim = matrix.shape[1]
    for pair in range(start, stop):
        prefetch_row(matrix, items[min(pair + _LOOKAHEAD, len(items) - 1)])
        item = items[pair]
        height = np.float32(0)
        if normals is not None:
            lanes = full_wide(0)
            for at in range(0, dim, WIDE):
                lanes = lanes + load_wide(normals, row, at, dim - at) * load_wide(matrix, item, at, dim - at)
            height = heights[pair] = simd.total(lanes)
        lanes = full_wide(0)
        for at in range(0, dim, WIDE):
            candidate = _candidate(matrix, item, normals, row, height, at)
            lanes = add_term(term, lanes, load_wide(queries, row, at, dim - at), candidate)
        sums[pair] = simd.total(lanes)


@with_twin("compare")
@kernel
def _compare(
    parts: int,
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    offsets: Array,
    heights: Array,
    sums: Array,
) -> None:
    for part in prange(parts):
        first, last = _share_rows(offsets, part, parts)
        for row in range(first, last):
            _compare_row(term, queries, matrix, normals, items, row, offsets[row], offsets[row + 1], heights, sums)


@helper
def _pull_row(
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    row: int,
    start: int,
    stop: int,
    weights: Array,
    heights: Array,
    tilts: Array,
    to_queries: Array,
    to_normals: Array,
) -> None:
    dim = matrix.shape[1]
    if normals is not None:
        for pair in range(start, stop):
            lanes = full_wide(0)
            for at in range(0, dim, WIDE):
                candidate = _candidate(matrix, items[pair], normals, row, heights[pair], at)
                slope = term_slope(term, candidate, load_wide(queries, row, at, dim - at))
                lanes = lanes + slope * load_wide(normals, row, at, dim - at)
            tilts[pair] = simd.total(lanes)
    for at in range(0, dim, WIDE):
        query = load_wide(queries, row, at, dim - at)
        to_query = to_normal = full_wide(0)
        for pair in range(start, stop):
            if at == 0:
                prefetch_row(matrix, items[min(pair + _LOOKAHEAD, len(items) - 1)])
            height = np.float32(0) if normals is None else heights[pair]
            candidate = _candidate(matrix, items[pair], normals, row, height, at)
            to_query = to_query + weights[pair] * term_slope(term, query, candidate)
            if normals is not None:
                unprojected = load_wide(matrix, items[pair], at, dim - at)
                slope = term_slope(term, candidate, query)
                to_normal = to_normal - weights[pair] * (tilts[pair] * unprojected + height * slope)
        store(to_queries, row, at, dim - at, to_query)
        if normals is not None:
            store(to_normals, row, at, dim - at, to_normal)


@with_twin("pull")
@kernel
def _pull(
    parts: int,
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    offsets: Array,
    weights: Array,
    heights: Array,
    tilts: Array,
    to_queries: Array,
    to_normals: Array,
) -> None:
    """Sum, for each query and its normal, the weighted derivatives of its pairs."""
    for part in prange(parts):
        first, last = _share_rows(offsets, part, parts)
        for row in range(first, last):
            _pull_row(
                term,
                queries,
                matrix,
                normals,
                items,
                row,
                offsets[row],
                offsets[row + 1],
                weights,
                heights,
                tilts,
                to_queries,
                to_normals,
            )


@helper
def _push_part(
    part: int,
    parts: int,
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    offsets: Array,
    weights: Array,
    heights: Array,
    tilts: Array,
    to_matrix: Array,
    touched: Array,
    queue: Array,
) -> None:
    # Each matrix row belongs to one thread, so no two threads write it, and its sum always has the same order.
    dim = matrix.shape[1]
    row = 0
    scanned = 0
    while scanned < len(items):
        queued = 0
        while scanned < len(items) and queued < len(queue):  # Without a branch on the owner, which is a coin toss.
            while offsets[row + 1] <= scanned:
                row += 1
            queue[queued, 0] = scanned
            queue[queued, 1] = row
            queued += owner(items[scanned], parts) == part
            scanned += 1
        for place in range(queued):
            prefetch_row(to_matrix, items[queue[min(place + _LOOKAHEAD, queued - 1), 0]])
            pair = queue[place, 0]
            source = queue[place, 1]
            item = items[pair]
            if not touched[item]:
                touched[item] = True
            height = np.float32(0) if normals is None else heights[pair]
            for at in range(0, dim, WIDE):
                slope = load_wide(queries, source, at, dim - at)
                if term != PRODUCT:
                    slope = term_slope(term, _candidate(matrix, item, normals, source, height, at), slope)
                if normals is not None:
                    slope = slope - tilts[pair] * load_wide(normals, source, at, dim - at)
                simd.add_wide(to_matrix, item, at, weights[pair] * slope)


@with_twin("push")
@kernel
def _push(
    parts: int,
    term: int,
    queries: Array,
    matrix: Array,
    normals: Array | None,
    items: Array,
    offsets: Array,
    weights: Array,
    heights: Array,
    tilts: Array,
    to_matrix: Array,
    touched: Array,
) -> None:
    """Add, to each matrix row, the weighted derivatives of the pairs that it is in."""
    for part in prange(parts):
        queue = np.empty((1024, 2), dtype=np.int64)
        _push_part(
            np.int64(part),
            parts,
            term,
            queries,
            matrix,
            normals,
            items,
            offsets,
            weights,
            heights,
            tilts,
            to_matrix,
            touched,
            queue,
        )


_UNUSED = torch.empty(0)


def _matrix_gradient(
    term: int,
    queries: Tensor,
    matrix: Tensor,
    lists: Segments,
    weights: Tensor,
    normals: Tensor | None = None,
    heights: Tensor = _UNUSED,
    tilts: Tensor = _UNUSED,
) -> Tensor | None:
    target = gradient_target(matrix)
    _push(term, queries, matrix, normals, *lists, weights, heights, tilts, target.values, target.touched)
    return target.for_autograd


def ragged_gradients(
    term: int,
    queries: Tensor,
    matrix: Tensor,
    lists: Segments,
    weights: Tensor,
    normals: Tensor | None = None,
    heights: Tensor = _UNUSED,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Return the gradients of ``sum(weights * sums)`` by the queries, the matrix and the normals."""
    to_queries = torch.empty_like(queries)
    tilts = torch.empty_like(heights)
    to_normals = to_queries if normals is None else torch.empty_like(normals)
    if queries.requires_grad or normals is not None:
        _pull(term, queries, matrix, normals, *lists, weights, heights, tilts, to_queries, to_normals)
    to_matrix = None
    if matrix.requires_grad:
        to_matrix = _matrix_gradient(term, queries, matrix, lists, weights, normals, heights, tilts)
    return to_queries, to_matrix, None if normals is None else to_normals


class _RaggedSums(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, matrix: Tensor, normals: Tensor | None, lists: Segments, term: int
    ) -> Tensor:
        sums = matrix.new_empty(len(lists.items))
        heights = _UNUSED if normals is None else torch.empty_like(sums)
        _compare(term, queries, matrix, normals, *lists, heights, sums)
        ctx.save_for_backward(queries, matrix, normals, heights)
        ctx.lists = lists
        ctx.term = term
        return sums

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, matrix, normals, heights = ctx.saved_tensors
        gradients = ragged_gradients(ctx.term, queries, matrix, ctx.lists, upstream.contiguous(), normals, heights)
        return *gradients, None, None


def check_rows(ids: Tensor, rows: int) -> None:
    """Refuse ids outside a matrix: the kernels would read past it. Ids on a GPU were drawn there, and lie inside."""
    if ids.is_cpu and ids.numel():
        lowest, highest = torch.aminmax(ids)
        if int(lowest) < 0 or int(highest) >= rows:
            raise IndexError(f"Ids must lie in [0, {rows}), but they range from {int(lowest)} to {int(highest)}.")


def compare_ragged(
    comparison: Comparison, queries: Tensor, matrix: Tensor, lists: Segments, normals: Tensor | None = None
) -> Tensor:
    """Score each of ``(b, d)`` queries against its list of rows of a ``(n, d)`` matrix: one score for each item.

    With ``(b, d)`` unit normals, a query sees its candidates projected onto its hyperplane.
    """
    check_rows(lists.items, len(matrix))
    lists = lists.to(matrix.device)
    normals = None if normals is None else normals.contiguous()
    sums = _RaggedSums.apply(queries.contiguous(), matrix.contiguous(), normals, lists, comparison.term)
    return comparison.finish(sums)


def compare_aligned(comparison: Comparison, queries: Tensor, candidates: Tensor) -> Tensor:
    """Score ``(b, d)`` queries against their own ``(b, k, d)`` candidates: ``(b, k)``."""
    rows, width, dim = candidates.shape
    lists = Segments.from_matrix(torch.arange(rows * width, device=queries.device).view(rows, width))
    return compare_ragged(comparison, queries, candidates.reshape(-1, dim), lists).view(rows, width)


class _WeightedSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, lists: Segments, weights: Tensor) -> Tensor:
        # The derivative of a dot product is the other vector, so the backward kernels do this job too.
        sums = matrix.new_empty(len(lists.offsets) - 1, matrix.shape[1])
        _pull(PRODUCT, sums, matrix, None, *lists, weights, _UNUSED, _UNUSED, sums, sums)
        ctx.save_for_backward(matrix, weights)
        ctx.lists = lists
        return sums

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        matrix, weights = ctx.saved_tensors
        return _matrix_gradient(PRODUCT, upstream.contiguous(), matrix, ctx.lists, weights), None, None


def weighted_sums(matrix: Tensor, lists: Segments, weights: Tensor) -> Tensor:
    """Sum each list's rows of a ``(n, d)`` matrix, with one constant weight for each item: ``(lists, d)``."""
    check_rows(lists.items, len(matrix))
    lists = lists.to(matrix.device)
    weights = upload(weights.to(matrix.dtype), matrix.device)
    return _WeightedSums.apply(matrix, lists, weights)


class _GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, ids: Tensor) -> Tensor:
        ctx.save_for_backward(matrix, ids)
        return matrix.index_select(0, ids)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        matrix, ids = ctx.saved_tensors
        lists = Segments.from_matrix(ids.unsqueeze(1))
        return _matrix_gradient(PRODUCT, upstream.contiguous(), matrix, lists, matrix.new_ones(len(ids))), None


def gather_rows(matrix: Tensor, ids: Tensor) -> Tensor:
    """Return ``matrix[ids]``, with a backward pass that writes those rows only."""
    if not matrix.is_cpu:  # There, torch would only assert, and leave the device unusable.
        check_rows(ids, len(matrix))
    ids = upload(ids, matrix.device)
    return _GatherRows.apply(matrix, ids.reshape(-1).long()).view(*ids.shape, matrix.shape[1])
