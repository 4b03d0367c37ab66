"""Multiply each row by the matrix of its group, without gathering a matrix for each row."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .comparison import PRODUCT
from .gradients import gradient_target
from .launch import helper, is_native, kernel, share
from .pairwise import Four, Tile, four_from, store_tile, tile_sums
from .ragged import check_rows
from .simd import TILE_FITS, WIDE, full_wide, load_wide, store

Array = np.ndarray
#: So many rows of a group stay in the first-level cache while the gradient of its matrix is summed.
_RUN = 32


@helper
def _group_stop(groups: Array, start: int, limit: int) -> int:
    stop = start + 1
    while stop < limit and groups[stop] == groups[start]:
        stop += 1
    return stop


@helper
def _four_rows(order: Array, first: int, stop: int) -> Four:
    a, b, c, d = four_from(first, stop)
    return order[a], order[b], order[c], order[d]


@helper
def _add_scaled(sums: Tile, strip: Any, a: float, b: float, c: float, d: float) -> Tile:
    return sums[0] + a * strip, sums[1] + b * strip, sums[2] + c * strip, sums[3] + d * strip


@helper
def _product_tile(inputs: Array, rows: Four, matrices: Array, base: int, at: int, count: int) -> Tile:
    sums = full_wide(0), full_wide(0), full_wide(0), full_wide(0)
    a, b, c, d = inputs[rows[0]], inputs[rows[1]], inputs[rows[2]], inputs[rows[3]]
    for inner in range(inputs.shape[1]):
        sums = _add_scaled(sums, load_wide(matrices, base + inner, at, count), a[inner], b[inner], c[inner], d[inner])
    return sums


@helper
def _multiply_strip(inputs: Array, rows: Four, matrices: Array, base: int, at: int, count: int, out: Array) -> None:
    tile = _product_tile(inputs, rows, matrices, base, at, count)
    if not TILE_FITS:
        tile = tile[:2] + _product_tile(inputs, rows, matrices, base, at, count)[2:]
    store_tile(out, rows, at, count, tile)


@helper
def _multiply_four(inputs: Array, rows: Four, matrices: Array, base: int, out: Array) -> None:
    strips, rest = divmod(out.shape[1], WIDE)
    for strip in range(strips):  # With a constant count, no load needs a mask or a branch.
        _multiply_strip(inputs, rows, matrices, base, strip * WIDE, WIDE, out)
    if rest:
        _multiply_strip(inputs, rows, matrices, base, strips * WIDE, rest, out)


@helper
def _multiply_four_transposed(inputs: Array, rows: Four, matrices: Array, base: int, out: Array) -> None:
    for column in range(0, out.shape[1], 4):
        tile = tile_sums(PRODUCT, inputs, rows, matrices, four_from(base + column, base + out.shape[1]))
        store_tile(out, rows, column, out.shape[1] - column, tile)


@kernel
def _multiply(
    parts: int, transposed: bool, inputs: Array, matrices: Array, groups: Array, order: Array, out: Array
) -> None:
    for part in prange(parts):
        start, last = share(len(order), part, parts)
        while start < last:
            stop = _group_stop(groups, start, min(start + 4, last))
            rows = _four_rows(order, start, stop)
            if transposed:
                _multiply_four_transposed(inputs, rows, matrices, groups[start] * out.shape[1], out)
            else:
                _multiply_four(inputs, rows, matrices, groups[start] * inputs.shape[1], out)
            start = stop


@helper
def _outer_tile(inputs: Array, upstream: Array, rows: Array, inner: Four, at: int, count: int) -> Tile:
    sums = full_wide(0), full_wide(0), full_wide(0), full_wide(0)
    # Unsigned indexes spare the check for negative ones.
    a, b, c, d = np.uint64(inner[0]), np.uint64(inner[1]), np.uint64(inner[2]), np.uint64(inner[3])
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        strip = load_wide(upstream, row, at, count)
        sums = _add_scaled(sums, strip, inputs[row, a], inputs[row, b], inputs[row, c], inputs[row, d])
    return sums


@helper
def _add_to_row(gradient: Array, row: int, at: int, count: int, change: Any) -> None:
    store(gradient, row, at, count, load_wide(gradient, row, at, count) + change)


@helper
def _add_outer_strip(
    inputs: Array, upstream: Array, rows: Array, inner: Four, base: int, at: int, count: int, gradient: Array
) -> None:
    tile = _outer_tile(inputs, upstream, rows, inner, at, count)
    _add_to_row(gradient, base + inner[0], at, count, tile[0])
    if inner[1] > inner[0]:  # The last row repeats where fewer than four are left.
        _add_to_row(gradient, base + inner[1], at, count, tile[1])
    if not TILE_FITS:
        tile = _outer_tile(inputs, upstream, rows, inner, at, count)
    if inner[2] > inner[1]:
        _add_to_row(gradient, base + inner[2], at, count, tile[2])
    if inner[3] > inner[2]:
        _add_to_row(gradient, base + inner[3], at, count, tile[3])


@helper
def _add_outer_products(inputs: Array, upstream: Array, rows: Array, inner: Four, base: int, gradient: Array) -> None:
    strips, rest = divmod(upstream.shape[1], WIDE)
    for strip in range(strips):
        _add_outer_strip(inputs, upstream, rows, inner, base, strip * WIDE, WIDE, gradient)
    if rest:
        _add_outer_strip(inputs, upstream, rows, inner, base, strips * WIDE, rest, gradient)


@kernel
def _matrix_gradient(
    parts: int, inputs: Array, upstream: Array, groups: Array, order: Array, gradient: Array, touched: Array
) -> None:
    for part in prange(parts):
        # Threads split the rows of every matrix: one group may hold most of the batch.
        first, last = share(inputs.shape[1], part, parts)
        start = 0
        while start < len(order):
            stop = _group_stop(groups, start, min(start + _RUN, len(order)))
            touched[groups[start]] = True
            base = groups[start] * inputs.shape[1]
            for inner in range(first, last, 4):
                _add_outer_products(inputs, upstream, order[start:stop], four_from(inner, last), base, gradient)
            start = stop


class _GroupedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        width = table.shape[1] // inputs.shape[1]
        # numpy sorts 16-bit keys by radix, several times as fast as any comparison sort.
        keys = ids.numpy().astype(np.uint16) if len(table) <= 2**16 else ids.numpy()
        order = torch.from_numpy(np.argsort(keys, kind="stable"))
        groups, out = ids.index_select(0, order), torch.empty(len(inputs), width)
        _multiply(False, inputs, table.view(-1, width), groups, order, out)
        ctx.save_for_backward(inputs, table, groups, order)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, table, groups, order = ctx.saved_tensors
        upstream, to_inputs, target = upstream.contiguous(), torch.empty_like(inputs), gradient_target(table)
        width = upstream.shape[1]
        _multiply(True, upstream, table.view(-1, width), groups, order, to_inputs)
        _matrix_gradient(inputs, upstream, groups, order, target.values.view(-1, width), target.touched)
        return to_inputs, target.for_autograd, None


class Matrices(NamedTuple):
    """Stands for ``table[ids]``, where each row of the table is a flattened matrix."""

    table: Tensor
    ids: Tensor


def project(vectors: Tensor, matrices: Tensor | Matrices) -> Tensor:
    """Multiply ``(..., n)`` vectors by ``(..., n, m)`` matrices, with broadcasting: ``(..., m)``."""
    if isinstance(matrices, Tensor):
        return torch.einsum("...n,...nm->...m", vectors, matrices)
    table, ids = matrices
    dim = vectors.shape[-1]
    shape = torch.broadcast_shapes(vectors.shape[:-1], ids.shape)
    inputs, ids = vectors.expand(*shape, dim).reshape(-1, dim), ids.expand(shape).reshape(-1).long()
    if is_native(inputs, table):
        check_rows(ids, len(table))
        out = _GroupedProduct.apply(inputs.contiguous(), table, ids)
    else:
        groups, sizes = ids.unique(return_counts=True)
        order = ids.argsort()
        runs = zip(inputs[order].split(sizes.tolist()), table[groups].unflatten(1, (dim, -1)), strict=True)
        out = torch.cat([table.new_empty(0, table.shape[1] // dim), *(rows @ matrix for rows, matrix in runs)])
        out = out[order.argsort()]
    return out.view(*shape, table.shape[1] // dim)
