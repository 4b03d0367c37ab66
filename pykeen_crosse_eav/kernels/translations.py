"""The L1 norms of ``h + r - t`` for triples and for variants of them, read straight from the matrices.

The general kernels take queries that torch has made. For so cheap a score, making them costs more than comparing.
The derivative of the norm is one sign for each number, so the backward pass reads bits and no vectors.

A row of ``ids`` is a head, a relation and a tail, and then other heads, other relations and other tails. Those of
column c lie between ``bounds[c]`` and ``bounds[c + 1]``. The sum of the id at place p is number ``p - 2``.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import Comparison
from .gradients import gradient_target
from .launch import helper, kernel, owner, share
from .ragged import check_rows
from .simd import WIDE, add_wide, full_wide, load_wide, prefetch_row

Array = np.ndarray
_AHEAD = 2


@helper
def _sum_variants(
    matrix: Array,
    ids: Array,
    start: int,
    stop: int,
    sign: float,
    others: Any,
    at: int,
    count: int,
    sums: Array,
    signs: Array,
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):  # Unsigned indexes spare the check for negative ones.
        difference = others + sign * load_wide(matrix, ids[place], at, count)
        sums[place - np.uint64(2)] += simd.total(simd.absolute(difference))
        signs[place - np.uint64(2)] = simd.sign_bits(difference)


@helper
def _sum_strip(
    entities: Array,
    relations: Array,
    ids: Array,
    bounds: Array,
    at: int,
    count: int,
    sums: Array,
    squares: Array,
    signs: Array,
) -> None:
    h = load_wide(entities, ids[0], at, count)
    t = load_wide(entities, ids[2], at, count)
    r = load_wide(relations, ids[1], at, count)
    squares[0] += simd.total(h * h)
    squares[1] += simd.total(r * r)
    squares[2] += simd.total(t * t)
    _sum_variants(entities, ids, 2, 3, -1.0, h + r, at, count, sums, signs)
    _sum_variants(entities, ids, bounds[0], bounds[1], 1.0, r - t, at, count, sums, signs)
    _sum_variants(relations, ids, bounds[1], bounds[2], 1.0, h - t, at, count, sums, signs)
    _sum_variants(entities, ids, bounds[2], bounds[3], -1.0, h + r, at, count, sums, signs)


@helper
def _sum_row(
    entities: Array, relations: Array, ids: Array, bounds: Array, sums: Array, squares: Array, signs: Array
) -> None:
    strips, rest = divmod(entities.shape[1], WIDE)
    for strip in range(strips):  # With a constant count, no load needs a mask or a branch.
        _sum_strip(entities, relations, ids, bounds, strip * WIDE, WIDE, sums, squares, signs[strip])
    if rest:
        _sum_strip(entities, relations, ids, bounds, strips * WIDE, rest, sums, squares, signs[strips])


@helper
def _column_of(place: int, bounds: Array) -> int:
    return place if place < 3 else (place >= bounds[1]) + (place >= bounds[2])


@kernel
def _sum(
    parts: int, entities: Array, relations: Array, ids: Array, bounds: Array, sums: Array, squares: Array, signs: Array
) -> None:
    for part in prange(parts):
        first, last = share(len(ids), part, parts)
        for row in range(first, last):
            for place in range(ids.shape[1]):
                if _column_of(place, bounds) != 1:
                    prefetch_row(entities, ids[min(row + _AHEAD, last - 1), place])
            _sum_row(entities, relations, ids[row], bounds, sums[row], squares[row], signs[row])


@helper
def _signed_total(total: Any, signs: Array, weights: Array, start: int, stop: int) -> Any:
    for place in range(np.uint64(start), np.uint64(stop)):
        total = total + simd.with_signs(weights[place], signs[place])
    return total


@helper
def _push_column(
    part: int,
    parts: int,
    column: int,
    matrix: Array,
    ids: Array,
    bounds: Array,
    signs: Array,
    weights: Array,
    square_weights: Array,
    gradient: Array,
    touched: Array,
    queue: Array,
) -> None:
    dim = matrix.shape[1]
    start = bounds[column]
    stop = bounds[column + 1]
    sign = -1.0 if column == 2 else 1.0
    queued = 0
    for row in range(len(ids)):  # Without a branch on the owner, which is a coin toss.
        queue[queued, 0] = row
        queued += owner(ids[row, column], parts) == part
    for turn in range(queued):  # A triple's own id is in every sum but those of the variants that replace it.
        ahead = ids[queue[min(turn + 4, queued - 1), 0], column]
        row = queue[turn, 0]
        prefetch_row(gradient, ahead)
        prefetch_row(matrix, ahead)
        item = ids[row, column]
        if not touched[item]:  # A write would take the line from the other thread.
            touched[item] = True
        for strip in range(signs.shape[1]):
            at = strip * WIDE
            total = _signed_total(full_wide(0), signs[row, strip], weights[row], 0, start - 2)
            total = _signed_total(total, signs[row, strip], weights[row], stop - 2, weights.shape[1])
            change = sign * total + 2 * square_weights[row, column] * load_wide(matrix, item, at, dim - at)
            add_wide(gradient, item, at, change)
    queued = 0
    for row in range(len(ids)):
        for place in range(start, stop):
            queue[queued, 0] = row
            queue[queued, 1] = place
            queued += owner(ids[row, place], parts) == part
    for turn in range(queued):
        ahead = min(turn + 8, queued - 1)
        row = queue[turn, 0]
        place = queue[turn, 1]
        prefetch_row(gradient, ids[queue[ahead, 0], queue[ahead, 1]])
        item = ids[row, place]
        weight = sign * weights[row, place - 2]
        if not touched[item]:
            touched[item] = True
        for strip in range(signs.shape[1]):
            add_wide(gradient, item, strip * WIDE, simd.with_signs(weight, signs[row, strip, place - 2]))


@kernel
def _push(
    parts: int,
    column: int,
    matrix: Array,
    ids: Array,
    bounds: Array,
    signs: Array,
    weights: Array,
    square_weights: Array,
    gradient: Array,
    touched: Array,
) -> None:
    for part in prange(parts):
        queue = np.empty((ids.size, 2), dtype=np.int32)
        _push_column(
            np.int64(part), parts, column, matrix, ids, bounds, signs, weights, square_weights, gradient, touched, queue
        )


class _Translations(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, entities: Tensor, relations: Tensor, ids: Tensor, bounds: Array) -> tuple[Tensor, Tensor]:
        sums = torch.zeros(len(ids), ids.shape[1] - 2)
        squares = torch.zeros(len(ids), 3)
        signs = torch.empty(len(ids), -(-entities.shape[1] // WIDE), sums.shape[1], dtype=simd.SIGN_BITS)
        _sum(entities, relations, ids, bounds, sums, squares, signs)
        ctx.save_for_backward(entities, relations, ids, signs)
        ctx.bounds = bounds
        return sums, squares

    @staticmethod
    def backward(ctx: Any, to_sums: Tensor, to_squares: Tensor) -> tuple[Tensor | None, ...]:
        *matrices, ids, signs = ctx.saved_tensors
        targets = list(map(gradient_target, matrices))
        weights = (to_sums.contiguous(), to_squares.contiguous())
        for column, kind in enumerate((0, 1, 0)):
            _push(column, matrices[kind], ids, ctx.bounds, signs, *weights, targets[kind].values, targets[kind].touched)
        return targets[0].for_autograd, targets[1].for_autograd, None, None


def compare_translations(
    comparison: Comparison, entities: Tensor, relations: Tensor, triples: Tensor, variants: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """Score ``(b, 3)`` triples by the L1 distance, and then their variants: ``(b, 1 + k)``. The matrices are native.

    :param variants: ``(b, k_i)`` other heads, other relations and other tails.
    :returns: also the ``(b, 3)`` squared lengths of the triples' vectors, which cost nothing more.
    """
    for column, matrix in enumerate((entities, relations, entities)):
        check_rows(triples[:, column], len(matrix))
        check_rows(variants[column], len(matrix))
    bounds = np.cumsum([3, *(variant.shape[1] for variant in variants)])
    sums, squares = _Translations.apply(entities, relations, torch.cat([triples, *variants], dim=1), bounds)
    return comparison.finish(sums), squares
