"""The adapter between our losses and PyKEEN's loops."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ..kernels.gradients import gradients_in_place


class ScoredRows(NamedTuple):
    """``(b, 3)`` rows that a loop has scored, and the column that it took candidates for, if any."""

    rows: Tensor
    column: int | None


class Ledger:
    """Keeps the rows that were scored in training, until the model learns from them.

    PyKEEN's loops take only scores from a model, and then ask for one more term without saying of what. The EAV loop
    computes all its losses from the batch, and never comes here.
    """

    def __init__(self) -> None:
        self._backward = contextlib.ExitStack()
        self.restart()

    def __reduce__(self) -> tuple[type[Ledger], tuple[()]]:
        return Ledger, ()

    def restart(self) -> None:
        """Forget all rows."""
        self._backward.close()
        self._loop_reports_back = False
        self._scored: list[ScoredRows] = []
        self._pool: list[Tensor] = []
        #: The rows that are still to come before the pool is full. A first batch never waits.
        self._lacking = 0

    def note(self, rows: Tensor, column: int | None) -> None:
        """Remember rows of the current batch."""
        self._scored.append(ScoredRows(rows, column))

    @property
    def is_waiting(self) -> bool:
        """Whether the current batch only joins the pool. The sLCWA loop scores its true facts first."""
        facts, column = self._scored[0]
        return column is None and len(facts) < self._lacking

    def close_batch(self) -> list[ScoredRows]:
        """Return the current batch's rows, and start the next."""
        scored = self._scored
        self._scored = []
        return scored if any(len(rows) for rows, _ in scored) else []

    def begin_backward(self, parameters: Iterable[Tensor]) -> None:
        """Let the kernels add into each matrix's one gradient, once this loop has called the method below."""
        self._backward.close()
        if self._loop_reports_back:
            self._backward.enter_context(gradients_in_place(parameters))

    def end_backward(self) -> None:
        """Hand the gradients back to autograd."""
        self._backward.close()
        self._loop_reports_back = True

    def pool(self, facts: Tensor, size: int) -> Tensor | None:
        """Add a batch's ``(b, 3)`` true facts to the pool. Once that has ``size``, empty it and return them all."""
        self._pool.append(facts)
        self._lacking -= len(facts)
        if self._lacking > 0:
            return None
        pooled = torch.cat(self._pool)
        self._pool = []
        self._lacking = size
        return pooled
