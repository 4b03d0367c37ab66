"""Gradients that cost what a batch touches, not the size of the table."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_FLAGS = "_touched_rows"


def touched_rows(table: Tensor) -> Tensor | None:
    """Return the flags of the rows that hold a gradient, or None outside :func:`gradients_in_place`."""
    return getattr(table, _FLAGS, None)


@contextlib.contextmanager
def gradients_in_place(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Let the kernels add straight into the ``.grad`` of these tables, and flag the rows that they write.

    Autograd would fill a zeroed copy of the table for each use of it, and then sum the copies.
    """
    with contextlib.ExitStack() as cleanup:
        for table in parameters:
            if table.ndim != 2 or not table.is_cpu:
                continue
            flags = torch.full((len(table),), table.grad is not None)

            def flag_all(gradient: Tensor | None, flags: Tensor = flags) -> None:
                if gradient is not None:  # It comes from a torch operation, and may cover any row.
                    flags.fill_(True)

            setattr(table, _FLAGS, flags)
            cleanup.callback(delattr, table, _FLAGS)
            cleanup.callback(table.register_hook(torch.utils.hooks.unserializable_hook(flag_all)).remove)
        yield


class GradientTarget(NamedTuple):
    """Where a backward kernel adds a table's gradient, and what it then hands to autograd."""

    values: Tensor
    touched: Tensor
    for_autograd: Tensor | None


def gradient_target(table: Tensor) -> GradientTarget:
    """Return the table's own ``.grad`` under :func:`gradients_in_place`, and fresh zeros elsewhere."""
    flags = touched_rows(table)
    if flags is None:
        values = torch.zeros(table.shape)
        return GradientTarget(values, torch.zeros(len(table), dtype=torch.bool), values)
    if table.grad is None:
        table.grad = torch.zeros_like(table)
    return GradientTarget(table.grad, flags, None)
