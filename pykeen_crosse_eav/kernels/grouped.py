"""Multiply each row by the matrix of its group, without gathering a matrix for each row."""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from .comparison import PRODUCT
from .device import upload
from .gradients import gradient_target
from .launch import helper, kernel, share
from .pairwise import four_from, store_tile, tile_sums
from .ragged import check_rows
from .simd import DOUBLE, full_double, load_double, prefetch, prefetch_row, store
from .twins import with_twin

Array = np.ndarray
#: Six double vectors take twelve registers, which leaves AVX2 the four that it needs for their factors.
Six = tuple[Any, Any, Any, Any, Any, Any]
#: So many rows of a group stay in the first-level cache while they are worked on.
_RUN = 24


@helper
def _run_stop(groups: Array, start: int, limit: int) -> int:
    stop = start + 1
    while stop < min(limit, start + _RUN) and groups[stop] == groups[start]:
        stop += 1
    return stop


@helper
def _gather_run(source: Array, order: Array, start: int, stop: int, run: Array) -> None:
    """Copy some rows to a place where they are aligned and padded, and start to fetch as many of the next."""
    for place in range(start, stop):
        prefetch_row(source, order[min(place + _RUN, len(order) - 1)])
        for at in range(0, source.shape[1], DOUBLE):
            store(run, place - start, at, DOUBLE, load_double(source, order[place], at, source.shape[1] - at))


@helper
def _product_tile(
    left: Array,
    first: int,
    across: int,
    down: int,
    right: Array,
    base: int,
    ahead: int,
    depth: int,
    at: int,
    count: int,
) -> Six:
    """Sum ``left[first + i * across + k * down] * right[base + k, at:]`` over k, for six values of i."""
    a = b = c = d = e = f = full_double(0)
    # Unsigned indexes spare the check for negative ones.
    places = np.uint64(across), np.uint64(2 * across), np.uint64(3 * across), np.uint64(4 * across)
    for k in range(depth):
        prefetch(right, ahead + k, at)  # The next matrix.
        strip = load_double(right, base + k, at, count)
        i = np.uint64(first + k * down)
        a = a + left[i] * strip
        b = b + left[i + places[0]] * strip
        c = c + left[i + places[1]] * strip
        d = d + left[i + places[2]] * strip
        e = e + left[i + places[3]] * strip
        f = f + left[i + places[3] + places[0]] * strip
    return a, b, c, d, e, f


@helper
def _multiply_run(
    flat: Array, across: int, depth: int, matrices: Array, base: int, ahead: int, rows: Array, out: Array
) -> None:
    for at in range(0, out.shape[1], DOUBLE):
        count = out.shape[1] - at
        for first in range(0, len(rows), 6):
            if count >= DOUBLE:  # With a constant count, no load needs a mask or a branch.
                tile = _product_tile(flat, first * across, across, 1, matrices, base, ahead, depth, at, DOUBLE)
            else:
                tile = _product_tile(flat, first * across, across, 1, matrices, base, ahead, depth, at, count)
            for i in range(6):
                if first + i < len(rows):
                    store(out, rows[first + i], at, count, tile[i])


@helper
def _multiply_run_transposed(run: Array, matrices: Array, base: int, ahead: int, rows: Array, out: Array) -> None:
    for column in range(0, out.shape[1], 4):
        columns = four_from(base + column, base + out.shape[1])
        for first in range(0, len(rows), 4):
            prefetch_row(matrices, ahead + column + first // 4 % 4)
            a, b, c, d = four = four_from(first, len(rows))
            tile = tile_sums(PRODUCT, run, four, matrices, columns)
            store_tile(out, (rows[a], rows[b], rows[c], rows[d]), column, out.shape[1] - column, tile)


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _room_for_run(width: int) -> tuple[Array, Array]:
    """Return zeros that start on a cache line, as a matrix and flat. A tile may read past a row's end."""
    padded = (width + 5 + DOUBLE) // DOUBLE * DOUBLE
    room = np.zeros(_RUN * padded + 16, dtype=np.float32)
    flat = room[-np.int64(room.ctypes.data) // 4 % 16 :][: _RUN * padded]
    return flat.reshape(_RUN, padded), flat


@with_twin("multiply")
@kernel
def _multiply(
    parts: int, transposed: bool, inputs: Array, matrices: Array, groups: Array, order: Array, out: Array
) -> None:
    for part in prange(parts):
        start, last = share(len(order), part, parts)
        run, flat = _room_for_run(inputs.shape[1])
        while start < last:
            stop = _run_stop(groups, start, last)
            height = (out if transposed else inputs).shape[1]
            base = groups[start] * height
            ahead = groups[min(stop, last - 1)] * height
            rows = order[start:stop]
            _gather_run(inputs, order, start, stop, run)
            for row in rows:
                prefetch_row(out, row)
            if transposed:
                _multiply_run_transposed(run, matrices, base, ahead, rows, out)
            else:
                _multiply_run(flat, run.shape[1], height, matrices, base, ahead, rows, out)
            start = stop


@helper
def _add_outer_products(
    inputs: Array, down: int, upstream: Array, depth: int, first: int, last: int, base: int, gradient: Array
) -> None:
    for inner in range(first, last, 6):
        for row in range(inner + 6, min(inner + 12, last)):
            prefetch_row(gradient, base + row)
        for at in range(0, gradient.shape[1], DOUBLE):
            tile = _product_tile(inputs, inner, 1, down, upstream, 0, 0, depth, at, DOUBLE)
            count = gradient.shape[1] - at
            for i in range(6):
                if inner + i < last:
                    row = base + inner + i
                    store(gradient, row, at, count, load_double(gradient, row, at, count) + tile[i])


@with_twin("matrix_gradient")
@kernel
def _matrix_gradient(
    parts: int, inputs: Array, upstream: Array, groups: Array, order: Array, gradient: Array, touched: Array
) -> None:
    for part in prange(parts):
        # Threads split the rows of every matrix: one group may hold most of the batch.
        first, last = share(inputs.shape[1], part, parts)
        left, flat = _room_for_run(inputs.shape[1])
        right, _ = _room_for_run(upstream.shape[1])
        start = 0
        while start < len(order):
            stop = _run_stop(groups, start, len(order))
            base = groups[start] * inputs.shape[1]
            touched[groups[start]] = True
            _gather_run(inputs, order, start, stop, left)
            _gather_run(upstream, order, start, stop, right)
            _add_outer_products(flat, left.shape[1], right, stop - start, first, last, base, gradient)
            start = stop


class _GroupedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, stack: Tensor, ids: Tensor) -> Tensor:
        width = stack.shape[1] // inputs.shape[1]
        if ids.is_cpu and len(stack) <= 2**16:  # numpy sorts 16-bit keys by radix, several times as fast.
            order = torch.from_numpy(np.argsort(ids.numpy().astype(np.uint16), kind="stable"))
        else:
            order = ids.argsort(stable=True)
        groups = ids.index_select(0, order)
        out = inputs.new_empty(len(inputs), width)
        _multiply(False, inputs, stack.view(-1, width), groups, order, out)
        ctx.save_for_backward(inputs, stack, groups, order)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, stack, groups, order = ctx.saved_tensors
        upstream = upstream.contiguous()
        to_inputs = torch.empty_like(inputs)
        target = gradient_target(stack)
        width = upstream.shape[1]
        _multiply(True, upstream, stack.view(-1, width), groups, order, to_inputs)
        _matrix_gradient(inputs, upstream, groups, order, target.values.view(-1, width), target.touched)
        return to_inputs, target.for_autograd, None


class Matrices(NamedTuple):
    """Stands for ``stack[ids]``, where each row of the stack is a flattened matrix."""

    stack: Tensor
    ids: Tensor


def project(vectors: Tensor, matrices: Tensor | Matrices) -> Tensor:
    """Multiply ``(..., n)`` vectors by ``(..., n, m)`` matrices, with broadcasting: ``(..., m)``."""
    if isinstance(matrices, Tensor):
        return torch.einsum("...n,...nm->...m", vectors, matrices)
    check_rows(matrices.ids, len(matrices.stack))
    stack = matrices.stack
    ids = upload(matrices.ids, matrices.stack.device)
    dim = vectors.shape[-1]
    shape = np.broadcast_shapes(vectors.shape[:-1], ids.shape)
    inputs = vectors.expand(*shape, dim).reshape(-1, dim)
    ids = ids.expand(shape).reshape(-1).long()
    out = _GroupedProduct.apply(inputs.contiguous(), stack, ids)
    return out.view(*shape, stack.shape[1] // dim)
