"""The adapter between our losses and PyKEEN's loops."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class ScoredRows(NamedTuple):
    """``(b, 3)`` rows that a loop has scored, and the column that it took candidates for, if any."""

    rows: Tensor
    column: int | None


class SideLosses:
    """Hands ``collect_regularization_term`` the losses that are no function of the scores.

    PyKEEN's loops take only scores from a model, and then ask for one more term without saying of what. So the rows
    are noted as they are scored. The EAV loop computes all its losses from the batch, and never comes here.
    """

    def __init__(self) -> None:
        self._noted: list[ScoredRows] = []

    def note(self, rows: Tensor, column: int | None) -> None:
        """Remember rows that were scored in training."""
        self._noted.append(ScoredRows(rows, column))

    def collect(self, loss_of: Callable[[list[ScoredRows]], Tensor | float]) -> Tensor | float:
        """Return the loss of the rows that were noted since the last call."""
        noted = self._noted
        self._noted = []
        return loss_of(noted) if any(len(scored.rows) for scored in noted) else 0.0
