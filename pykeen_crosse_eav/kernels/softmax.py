"""The denominators of softmax losses."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import simd
from .comparison import ABSOLUTE, PRODUCT, Comparison
from .device import upload
from .known import Known
from .launch import helper, is_native, kernel, share
from .pairwise import compare_pairwise
from .segments import Segments
from .simd import LANES, full, load, store

Array = np.ndarray
#: Rows are taken in blocks of about this many scores, which the allocator reuses and the cache holds.
_BLOCK = 2**22


class SharedNegatives(NamedTuple):
    """Candidates that all rows of a batch share."""

    #: ``(k,)`` distinct numbers, of the kind that :class:`Known` holds.
    columns: Tensor
    #: ``(k,)`` added to each candidate's score: minus the log of its chance to be drawn.
    corrections: Tensor
    #: What each row must not count as a negative.
    known: Known


@functools.cache
def has_fast_bfloat16() -> bool:
    """Tell whether this processor multiplies bfloat16 matrices in hardware."""
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@helper
def _exponentiate_row(
    distance: bool,
    root: bool,
    factor: float,
    floor: float,
    products: Array,
    row: int,
    query_square: float,
    per_column: Array,
    base: float,
    scratch: Array,
) -> tuple[float, float, float]:
    width = products.shape[1]
    peaks = full(base)
    for at in range(0, width, LANES):
        sums = load(products, row, at, width - at)
        slope = full(factor)
        if distance:
            squares = load(per_column, 1, at, LANES) + query_square
            sums = simd.at_least(squares - 2.0 * sums, squares * floor + 1e-20)
            if root:
                sums = simd.sqrt(sums)
                slope = 0.5 * factor / sums
        scores = sums * factor + load(per_column, 0, at, LANES)
        store(scratch, 0, at, LANES, scores)
        store(scratch, 1, at, LANES, slope)
        peaks = simd.at_least(scores, peaks)
    peak = simd.largest(peaks)
    mass = slopes = full(0)
    for at in range(0, width, LANES):
        weights = simd.exp(load(scratch, 0, at, LANES) - peak)
        mass = mass + weights
        weights = weights * load(scratch, 1, at, LANES)
        slopes = slopes + weights
        store(products, row, at, width - at, weights)
    return peak, simd.total(mass) + np.exp(base - peak), simd.total(slopes)


@kernel
def _exponentiate(
    parts: int,
    distance: bool,
    root: bool,
    factor: float,
    floor: float,
    products: Array,
    query_squares: Array,
    per_column: Array,
    bases: Array,
    per_row: Array,
) -> None:
    """Turn dot products into scores, and overwrite them with the derivatives of ``sum(exp(scores - peak))``."""
    for part in prange(parts):
        scratch = np.empty(per_column.shape, dtype=np.float32)
        first, last = share(len(products), part, parts)
        for row in range(first, last):
            per_row[row, 0], per_row[row, 1], per_row[row, 2] = _exponentiate_row(
                distance, root, factor, floor, products, row, query_squares[row], per_column, bases[row], scratch
            )


class _SharedLogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        candidates: Tensor,
        bases: Tensor,
        comparison: Comparison,
        negatives: SharedNegatives,
        dtype: torch.dtype,
    ) -> Tensor:
        distance = comparison.term != PRODUCT
        width = len(candidates)
        per_column = torch.zeros(2, -(-width // LANES) * LANES)
        per_column[0, :width] = negatives.corrections + comparison.bias
        per_column[0, width:] = -torch.inf
        query_squares = bases  # Unused by dot products.
        if distance:
            per_column[1, :width] = torch.linalg.vector_norm(candidates, dim=1).square()
            query_squares = torch.linalg.vector_norm(queries, dim=1).square()
        rounded = candidates.to(dtype)
        per_row = torch.empty(len(queries), 3)
        step = max(64, _BLOCK // width)
        ctx.blocks = []
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            products = negatives.known.take(rows).mask_(queries[rows].to(dtype) @ rounded.T, negatives.columns)
            # A squared distance below the rounding error of the products is noise, and its root's slope explodes.
            floor = torch.finfo(dtype).eps / 4
            _exponentiate(
                distance,
                comparison.takes_root,
                comparison.factor,
                floor,
                products,
                query_squares[rows],
                per_column,
                bases[rows],
                per_row[rows],
            )
            ctx.blocks.append((rows, products))
        totals = per_row[:, 0] + per_row[:, 1].log()
        ctx.save_for_backward(queries, candidates, rounded, per_row, (bases - totals).exp())
        ctx.distance = distance
        return totals

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, candidates, rounded, per_row, base_shares = ctx.saved_tensors
        # The derivatives of |q - c|^2 are -2 (c - q) by q and -2 (q - c) by c.
        scales = (upstream / per_row[:, 1] * (-2 if ctx.distance else 1)).unsqueeze(1)
        to_queries = torch.empty_like(queries)
        to_candidates = torch.zeros_like(candidates)
        scaled = queries * scales
        for rows, slopes in ctx.blocks:
            to_queries[rows] = slopes @ rounded
            to_candidates += slopes.T @ scaled[rows].to(slopes.dtype)
            if ctx.distance:
                to_candidates.addcmul_((scales[rows].T.to(slopes.dtype) @ slopes).T.float(), candidates, value=-1)
        to_queries *= scales
        if ctx.distance:
            to_queries.addcmul_(scaled, per_row[:, 2:], value=-1)
        return to_queries, to_candidates, upstream * base_shares, None, None, None


def masked_logsumexp(scores: Tensor, bases: Tensor, negatives: SharedNegatives) -> Tensor:
    """Return ``log(exp(bases) + sum(exp(scores + corrections)))`` over each row's unknown candidates: ``(b,)``."""
    corrections = upload(negatives.corrections, scores.device)
    shifts = negatives.known.mask_(corrections.repeat(len(scores), 1), negatives.columns)
    return torch.cat([bases.unsqueeze(1), scores + shifts], dim=1).logsumexp(dim=1)


def shared_logsumexp(
    comparison: Comparison,
    queries: Tensor,
    candidates: Tensor,
    bases: Tensor,
    negatives: SharedNegatives,
    bfloat16: bool = False,
) -> Tensor:
    """Do :func:`masked_logsumexp` on the scores of ``(b, d)`` queries and ``(k, d)`` candidates, in one pass.

    :param bfloat16: round the operands of the three matrix products. All other arithmetic stays in float32.
    """
    if comparison.term == ABSOLUTE or not is_native(queries, candidates):
        return masked_logsumexp(compare_pairwise(comparison, queries, candidates), bases, negatives)
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    return _SharedLogSumExp.apply(queries, candidates, bases.contiguous(), comparison, negatives, dtype)


def ragged_logsumexp(scores: Tensor, lists: Segments, bases: Tensor) -> Tensor:
    """Return ``log(exp(bases) + sum(exp(scores)))`` over each row's list: ``(b,)``."""
    with torch.no_grad():
        peaks = torch.maximum(bases, torch.segment_reduce(scores, "max", offsets=lists.offsets, initial=-torch.inf))
    mass = torch.segment_reduce((scores - lists.spread(peaks)).exp(), "sum", offsets=lists.offsets)
    return peaks + (mass + (bases - peaks).exp()).log()
