"""Triton twins of the CPU's kernels. Each function takes the arguments of the kernel that names it.

Gradients are added atomically, so the order of their sums, and with it the last bits, can differ between runs.
"""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from . import comparison

_PRODUCT = tl.constexpr(comparison.PRODUCT)
_ABSOLUTE = tl.constexpr(comparison.ABSOLUTE)
_COMPARE = tl.constexpr(0)
_PULL = tl.constexpr(1)
_PUSH = tl.constexpr(2)
#: The numbers that one program holds in a tile, and the side of a square tile.
_TILE = 2048
_SIDE = 64


def launch(program: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run a program on the device of its first argument."""
    if all(grid):
        with torch.cuda.device(arguments[0].device):
            program[grid](*arguments, **constants)


@triton.jit
def _terms(query: tl.tensor, candidate: tl.tensor, TERM: tl.constexpr) -> tl.tensor:
    if TERM == _PRODUCT:
        terms = query * candidate
    elif TERM == _ABSOLUTE:
        terms = tl.abs(query - candidate)
    else:
        terms = (query - candidate) * (query - candidate)
    return terms


@triton.jit
def _slopes(varied: tl.tensor, fixed: tl.tensor, TERM: tl.constexpr) -> tl.tensor:
    difference = varied - fixed
    if TERM == _PRODUCT:
        slopes = fixed + tl.zeros_like(difference)
    elif TERM == _ABSOLUTE:
        slopes = tl.where(difference < 0, -1.0, tl.where(difference > 0, 1.0, difference))
    else:
        slopes = 2 * difference
    return slopes


@triton.jit
def _ragged(
    matrix: tl.tensor,
    queries: tl.tensor,
    normals: tl.tensor,
    items: tl.tensor,
    offsets: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    side_out: tl.tensor,
    dim: tl.int32,
    JOB: tl.constexpr,
    TERM: tl.constexpr,
    PROJECTED: tl.constexpr,
    ITEMS: tl.constexpr,
    DIM: tl.constexpr,
) -> None:
    """Walk one query's list, for its sums, for the derivatives by the query and its normal, or for the matrix's."""
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, DIM)[None, :]
    own = row * dim + columns
    inside = columns < dim
    query = tl.load(queries + own, inside, other=0.0)
    if PROJECTED:
        normal = tl.load(normals + own, inside, other=0.0)
    to_query = tl.zeros((1, DIM), tl.float32)
    to_normal = tl.zeros((1, DIM), tl.float32)
    start = tl.load(offsets + row)
    stop = tl.load(offsets + row + 1)
    while start < stop:
        pairs = start + tl.arange(0, ITEMS)[:, None]
        listed = pairs < stop
        ids = tl.load(items + pairs, listed, other=0)
        stored = tl.load(matrix + ids * dim + columns, listed & inside, other=0.0)
        candidates = stored
        if PROJECTED:
            heights = tl.sum(stored * normal, 1, keep_dims=True)
            candidates = stored - heights * normal
        if JOB == _COMPARE:
            tl.store(out + pairs, tl.sum(_terms(query, candidates, TERM), 1, keep_dims=True), listed)
        else:
            weight = tl.load(weights + pairs, listed, other=0.0)
            slopes = weight * _slopes(candidates, query, TERM)
            if PROJECTED:
                tilts = tl.sum(slopes * normal, 1, keep_dims=True)
                to_normal -= tl.sum(tilts * stored + heights * slopes, 0, keep_dims=True)
                slopes -= tilts * normal
            if JOB == _PULL:
                to_query += tl.sum(weight * _slopes(query, candidates, TERM), 0, keep_dims=True)
            else:
                tl.atomic_add(out + ids * dim + columns, slopes, listed & inside, sem="relaxed")
        start += ITEMS
    if JOB == _PULL:
        tl.store(out + own, to_query, inside)
        if PROJECTED:
            tl.store(side_out + own, to_normal, inside)


def _walk(
    job: Any,
    term: int,
    queries: Tensor,
    matrix: Tensor,
    normals: Tensor | None,
    items: Tensor,
    offsets: Tensor,
    weights: Tensor,
    out: Tensor,
    side_out: Tensor,
) -> None:
    dim = triton.next_power_of_2(matrix.shape[1])
    at_once = 1 if len(items) <= len(queries) else max(1, min(16, _TILE // dim))
    tensors = (matrix, queries, queries if normals is None else normals, items, offsets, weights, out, side_out)
    shape = {"PROJECTED": normals is not None, "ITEMS": at_once, "DIM": dim}
    launch(_ragged, (len(queries),), *tensors, matrix.shape[1], JOB=job.value, TERM=term, **shape)


def compare(*arguments: Any) -> None:
    """Sum the terms of each listed pair."""
    *inputs, _, sums = arguments
    _walk(_COMPARE, *inputs, sums, sums, sums)  # type: ignore[call-arg]


def pull(*arguments: Any) -> None:
    """Sum, for each query and its normal, the weighted derivatives of its pairs."""
    *inputs, _, _, to_queries, to_normals = arguments
    _walk(_PULL, *inputs, to_queries, to_normals)  # type: ignore[call-arg]


def push(*arguments: Any) -> None:
    """Add, to each matrix row, the weighted derivatives of the pairs that it is in."""
    *inputs, items, offsets, weights, _, _, to_matrix, touched = arguments
    _walk(_PUSH, *inputs, items, offsets, weights, to_matrix, to_matrix)  # type: ignore[call-arg]
    touched.index_fill_(0, items, True)


@triton.jit
def _pairwise(
    queries: tl.tensor,
    candidates: tl.tensor,
    sums: tl.tensor,
    height: tl.int32,
    width: tl.int32,
    dim: tl.int32,
    TERM: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """Sum one tile. The inputs are transposed, so that neighbouring threads read neighbouring numbers."""
    tile = tl.program_id(0).to(tl.int64)
    across = tl.cdiv(width, SIDE)
    rows = tile // across * SIDE + tl.arange(0, SIDE)
    columns = tile % across * SIDE + tl.arange(0, SIDE)
    totals = tl.zeros((SIDE, SIDE), tl.float32)
    query_at = queries + rows
    candidate_at = candidates + columns
    done = 0
    while done < dim:
        query = tl.load(query_at, rows < height, other=0.0)
        candidate = tl.load(candidate_at, columns < width, other=0.0)
        totals += _terms(query[:, None], candidate[None, :], TERM)
        query_at = query_at + height
        candidate_at = candidate_at + width
        done = done + 1
    tl.store(sums + rows[:, None] * width + columns[None, :], totals, (rows[:, None] < height) & (columns < width))


def score(term: int, root: bool, factor: float, bias: float, queries: Tensor, candidates: Tensor, out: Tensor) -> None:
    """Score every query against every candidate."""
    tiles = triton.cdiv(len(queries), _SIDE) * triton.cdiv(len(candidates), _SIDE)
    inputs = queries.T.contiguous(), candidates.T.contiguous()
    launch(_pairwise, (tiles,), *inputs, out, *out.shape, queries.shape[1], TERM=term, SIDE=_SIDE)
    (out.sqrt_() if root else out).mul_(factor).add_(bias)


@triton.jit
def _multiply(
    inputs: tl.tensor,
    matrices: tl.tensor,
    groups: tl.tensor,
    order: tl.tensor,
    out: tl.tensor,
    depth: tl.int32,
    width: tl.int32,
    down: tl.int32,
    across: tl.int32,
    SIDE: tl.constexpr,
) -> None:
    """Make one strip of one row. Neighbouring programs share their matrix, and find it in the cache."""
    row = tl.load(order + tl.program_id(0))
    matrix = matrices + tl.load(groups + tl.program_id(0)) * depth * width
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    totals = tl.zeros((SIDE,), tl.float32)
    done = 0
    while done < depth:
        inner = done + tl.arange(0, SIDE)[:, None]
        block = tl.load(matrix + inner * down + columns * across, (inner < depth) & (columns < width), other=0.0)
        totals += tl.sum(tl.load(inputs + row * depth + inner, inner < depth, other=0.0) * block, 0)
        done += SIDE
    tl.store(out + row * width + columns, totals, columns < width)


def multiply(transposed: bool, inputs: Tensor, matrices: Tensor, groups: Tensor, order: Tensor, out: Tensor) -> None:
    """Multiply each row by its group's matrix."""
    depth = inputs.shape[1]
    width = out.shape[1]
    grid = (len(order), triton.cdiv(width, _SIDE))
    strides = (1, depth) if transposed else (width, 1)
    launch(_multiply, grid, inputs, matrices, groups, order, out, depth, width, *strides, SIDE=_SIDE)


@triton.jit
def _outer_products(
    inputs: tl.tensor,
    upstream: tl.tensor,
    groups: tl.tensor,
    order: tl.tensor,
    gradient: tl.tensor,
    count: tl.int32,
    depth: tl.int32,
    width: tl.int32,
    SIDE: tl.constexpr,
) -> None:
    """Sum one tile over a run of sorted rows, and add it to the gradient wherever the group changes."""
    inner = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[:, None]
    columns = tl.program_id(2) * SIDE + tl.arange(0, SIDE)
    place = tl.program_id(0) * SIDE
    totals = tl.zeros((SIDE, SIDE), tl.float32)
    stop = tl.minimum(place + SIDE, count)
    while place < stop:
        row = tl.load(order + place)
        group = tl.load(groups + place)
        left = tl.load(inputs + row * depth + inner, inner < depth, other=0.0)
        totals += left * tl.load(upstream + row * width + columns, columns < width, other=0.0)
        place += 1
        if tl.load(groups + place, place < stop, other=-1) != group:
            target = gradient + (group * depth + inner) * width + columns
            tl.atomic_add(target, totals, (inner < depth) & (columns < width), sem="relaxed")
            totals = tl.zeros((SIDE, SIDE), tl.float32)


def matrix_gradient(
    inputs: Tensor, upstream: Tensor, groups: Tensor, order: Tensor, gradient: Tensor, touched: Tensor
) -> None:
    """Add each row's outer product to its group's matrix."""
    sizes = (*inputs.shape, upstream.shape[1])
    grid = tuple(triton.cdiv(size, _SIDE) for size in sizes)
    launch(_outer_products, grid, inputs, upstream, groups, order, gradient, *sizes, SIDE=_SIDE)
    touched.index_fill_(0, groups, True)


@triton.jit
def _adam(
    weights: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    touched: tl.tensor,
    size: tl.int64,
    dim: tl.int32,
    rate: tl.float32,
    beta1: tl.float32,
    beta2: tl.float32,
    epsilon: tl.float32,
    retention: tl.float32,
    TILE: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    live = tl.load(touched + at // dim, at < size, other=0) != 0
    gradient = tl.load(gradients + at, live, other=0.0)
    mean = beta1 * tl.load(means + at, live, other=0.0) + (1 - beta1) * gradient
    square = beta2 * tl.load(squares + at, live, other=0.0) + (1 - beta2) * gradient * gradient
    change = rate * mean / (tl.sqrt(square) + epsilon)
    tl.store(weights + at, retention * tl.load(weights + at, live, other=0.0) - change, live)
    tl.store(means + at, mean, live)
    tl.store(squares + at, square, live)
    tl.store(gradients + at, 0.0, live)


def update(constants: np.ndarray, weights: Tensor, *others: Tensor) -> None:
    """Take an Adam step on the touched rows."""
    *matrices, touched = others
    sizes = (weights.numel(), weights.shape[1])
    grid = (triton.cdiv(weights.numel(), _TILE),)
    launch(_adam, grid, weights, *matrices, touched.view(torch.uint8), *sizes, *constants.tolist(), TILE=_TILE)
