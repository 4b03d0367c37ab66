"""Gradients that cost what a batch touches, not the size of the matrix."""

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


def touched_rows(matrix: Tensor) -> Touched | None:
    """Return which rows hold a gradient, or None outside :func:`gradients_in_place`."""
    return getattr(matrix, _FLAGS, None)


@contextlib.contextmanager
def gradients_in_place(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Let the kernels add straight into the ``.grad`` of these matrices, and flag the rows that they write.

    Autograd would fill a zeroed copy of the matrix for each use of it, and then sum the copies.
    """
    with contextlib.ExitStack() as cleanup:
        for matrix in parameters:
            if matrix.ndim != 2:
                continue
            filled = matrix.grad is not None
            touched = Touched(torch.full((len(matrix),), filled, device=matrix.device), filled)

            def flag_all(gradient: Tensor | None, touched: Touched = touched) -> None:
                if gradient is not None:  # It comes from a torch operation, and may cover any row.
                    touched.set_all(True)

            setattr(matrix, _FLAGS, touched)
            cleanup.callback(delattr, matrix, _FLAGS)
            cleanup.callback(matrix.register_hook(torch.utils.hooks.unserializable_hook(flag_all)).remove)
        yield


class GradientTarget(NamedTuple):
    """Where a backward kernel adds a matrix's gradient, and what it then hands to autograd."""

    values: Tensor
    touched: Tensor
    for_autograd: Tensor | None


def gradient_target(matrix: Tensor) -> GradientTarget:
    """Return the matrix's own ``.grad`` under :func:`gradients_in_place`, and fresh zeros elsewhere."""
    touched = touched_rows(matrix)
    if touched is None:
        values = matrix.new_zeros(matrix.shape)
        return GradientTarget(values, matrix.new_zeros(len(matrix), dtype=torch.bool), values)
    if matrix.grad is None:
        matrix.grad = torch.zeros_like(matrix)
    touched.any = True
    return GradientTarget(matrix.grad, touched.flags, None)
