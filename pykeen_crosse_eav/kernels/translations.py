"""Distances of ``h + r - t`` for triples and for variants of them, read straight from the tables.

The general kernels take queries that torch has made. For so cheap a score, making them costs more than comparing.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import Comparison, add_term, term_slope
from .gradients import gradient_target
from .launch import helper, kernel, owner, share
from .ragged import check_rows
from .simd import WIDE, full_wide, load_wide, prefetch_row, store

Array = np.ndarray
_AHEAD = 2


@helper
def _prefetch_triple(entities: Array, ids: Array, bounds: Array, row: int, part: int, parts: int) -> None:
    for place in range(ids.shape[1]):
        if place != 1 and place < bounds[1] and owner(ids[row, place], parts) == part:
            prefetch_row(entities, ids[row, place])


@helper
def _sum_variants(
    term: int, target: Any, table: Array, ids: Array, start: int, stop: int, at: int, sums: Array
) -> None:
    for place in range(start, stop):
        varied = load_wide(table, ids[place], at, table.shape[1] - at)
        sums[place - 2] += simd.total(add_term(term, full_wide(0), varied, target))


@helper
def _sum_row(term: int, entities: Array, relations: Array, ids: Array, bounds: Array, sums: Array) -> None:
    for at in range(0, entities.shape[1], WIDE):
        count = entities.shape[1] - at
        h, t = load_wide(entities, ids[0], at, count), load_wide(entities, ids[2], at, count)
        r = load_wide(relations, ids[1], at, count)
        _sum_variants(term, h + r, entities, ids, 2, bounds[0], at, sums)
        _sum_variants(term, t - r, entities, ids, bounds[0], bounds[1], at, sums)
        _sum_variants(term, t - h, relations, ids, bounds[1], bounds[2], at, sums)


@kernel
def _sum(parts: int, term: int, entities: Array, relations: Array, ids: Array, bounds: Array, sums: Array) -> None:
    for part in prange(parts):
        first, last = share(len(ids), part, parts)
        for row in range(first, last):
            _prefetch_triple(entities, ids, bounds, min(row + _AHEAD, last - 1), 0, 1)
            _sum_row(term, entities, relations, ids[row], bounds, sums[row])


@helper
def _add_if_owned(part: int, parts: int, gradient: Array, row: int, at: int, change: Any) -> None:
    if owner(row, parts) == part:
        count = gradient.shape[1] - at
        store(gradient, row, at, count, load_wide(gradient, row, at, count) + change)


@helper
def _push_variants(
    part: int, parts: int, term: int, target: Any, table: Array, gradient: Array, ids: Array, start: int, stop: int,
    at: int, weights: Array,
) -> Any:  # fmt: skip
    """Add the derivatives by the varied rows, and return their sum."""
    total = full_wide(0)
    for place in range(start, stop):
        slope = weights[place - 2] * term_slope(term, load_wide(table, ids[place], at, table.shape[1] - at), target)
        _add_if_owned(part, parts, gradient, ids[place], at, slope)
        total = total + slope
    return total


@helper
def _push_row(
    part: int, parts: int, term: int, entities: Array, relations: Array, ids: Array, bounds: Array, weights: Array,
    to_entities: Array, to_relations: Array,
) -> None:  # fmt: skip
    for at in range(0, entities.shape[1], WIDE):
        count = entities.shape[1] - at
        h, t = load_wide(entities, ids[0], at, count), load_wide(entities, ids[2], at, count)
        r = load_wide(relations, ids[1], at, count)
        tails = _push_variants(part, parts, term, h + r, entities, to_entities, ids, 2, bounds[0], at, weights)
        heads = _push_variants(part, parts, term, t - r, entities, to_entities, ids, bounds[0], bounds[1], at, weights)
        links = _push_variants(
            part, parts, term, t - h, relations, to_relations, ids, bounds[1], bounds[2], at, weights
        )
        _add_if_owned(part, parts, to_entities, ids[0], at, links - tails)
        _add_if_owned(part, parts, to_relations, ids[1], at, heads - tails)
        _add_if_owned(part, parts, to_entities, ids[2], at, 0.0 - heads - links)


@kernel
def _push_all(
    parts: int, term: int, entities: Array, relations: Array, ids: Array, bounds: Array, weights: Array,
    to_entities: Array, to_relations: Array, touched_entities: Array, touched_relations: Array,
) -> None:  # fmt: skip
    for part in prange(parts):
        index = np.int64(part)
        for row in range(len(ids)):
            ahead = min(row + _AHEAD, len(ids) - 1)
            _prefetch_triple(entities, ids, bounds, ahead, 0, 1)
            _prefetch_triple(to_entities, ids, bounds, ahead, index, parts)
            _push_row(
                index, parts, term, entities, relations, ids[row], bounds, weights[row], to_entities, to_relations
            )
        for row in range(len(ids) if index == 0 else 0):
            for place in range(ids.shape[1]):
                if place == 1 or place >= bounds[1]:
                    touched_relations[ids[row, place]] = True
                else:
                    touched_entities[ids[row, place]] = True


class _Translations(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, entities: Tensor, relations: Tensor, ids: Tensor, bounds: Array, term: int) -> Tensor:
        sums = torch.zeros(len(ids), ids.shape[1] - 2)
        _sum(term, entities, relations, ids, bounds, sums)
        ctx.save_for_backward(entities, relations, ids)
        ctx.bounds, ctx.term = bounds, term
        return sums

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        entities, relations, ids = ctx.saved_tensors
        values, touched, for_autograd = zip(gradient_target(entities), gradient_target(relations), strict=True)
        _push_all(ctx.term, entities, relations, ids, ctx.bounds, upstream.contiguous(), *values, *touched)
        return *for_autograd, None, None, None


def compare_translations(
    comparison: Comparison,
    entities: Tensor,
    relations: Tensor,
    triples: Tensor,
    variants: tuple[Tensor, Tensor, Tensor],
) -> Tensor:
    """Score ``(b, 3)`` triples by a distance, and then their variants: ``(b, 1 + k)``. The tables are native.

    :param variants: ``(b, k_i)`` other tails, other heads and other relations.
    """
    ids = torch.cat([triples, *variants], dim=1)
    bounds = 3 + np.cumsum([variant.shape[1] for variant in variants])
    check_rows(torch.cat([triples[:, ::2], *variants[:2]], dim=1), len(entities))
    check_rows(torch.cat([triples[:, 1:2], variants[2]], dim=1), len(relations))
    return comparison.finish(_Translations.apply(entities, relations, ids, bounds, comparison.term))
