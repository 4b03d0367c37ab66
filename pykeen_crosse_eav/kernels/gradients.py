"""Gradients that cost what a batch touches, not the size of the table."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_FLAGS = "_touched_rows"


@dataclasses.dataclass
class Touched:
    """The flags of the rows that hold a gradient. Whether any is set is kept apart: to ask a GPU is to wait for it."""

    flags: Tensor
    any: bool

    def set_all(self, value: bool) -> None:
        """Flag every row, or none."""
        self.flags.fill_(value)
        self.any = value


def touched_rows(table: Tensor) -> Touched | None:
    """Return which rows hold a gradient, or None outside :func:`gradients_in_place`."""
    return getattr(table, _FLAGS, None)


@contextlib.contextmanager
def gradients_in_place(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Let the kernels add straight into the ``.grad`` of these tables, and flag the rows that they write.

    Autograd would fill a zeroed copy of the table for each use of it, and then sum the copies.
    """
    with contextlib.ExitStack() as cleanup:
        for table in parameters:
            if table.ndim != 2:
                continue
            filled = table.grad is not None
            touched = Touched(torch.full((len(table),), filled, device=table.device), filled)

            def flag_all(gradient: Tensor | None, touched: Touched = touched) -> None:
                if gradient is not None:  # It comes from a torch operation, and may cover any row.
                    touched.set_all(True)

            setattr(table, _FLAGS, touched)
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
    touched = touched_rows(table)
    if touched is None:
        values = table.new_zeros(table.shape)
        return GradientTarget(values, table.new_zeros(len(table), dtype=torch.bool), values)
    if table.grad is None:
        table.grad = torch.zeros_like(table)
    touched.any = True
    return GradientTarget(table.grad, touched.flags, None)
