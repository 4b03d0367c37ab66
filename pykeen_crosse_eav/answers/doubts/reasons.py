"""Why a cell is doubted, as data and in words."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ...io.account import counted
from .columns import Column
from .contexts import Context
from .spelling import count_edits
from .table import Judged

#: A term is named if it makes the other value so many times as likely as the cell's own, as a logarithm.
_NOTABLE = 0.3
#: So many of the rows that have the other value are named.
_WITNESSES = 3


@dataclasses.dataclass(frozen=True)
class Ground:
    """What some other columns of the row say."""

    #: Their relations. A list is grounds for its own items too.
    relations: tuple[str, ...]
    #: The logarithm of how much they favour the other value over the cell's own.
    weight: float
    #: What they add to the log-odds that the cell is right.
    on_score: float
    #: How many other rows are like this one there, and how many of those have the other value and the cell's own.
    #: None for a number that is computed from these columns.
    rows: int | None = None
    with_instead: int = 0
    with_tail: int = 0
    #: Some of those that have the other value.
    witnesses: tuple[str, ...] = ()
    #: Whether the rows only resemble this one there: by a range of numbers, or by one item of a list.
    is_loose: bool = False

    def in_words(self, instead: str) -> str:
        """Say it in one clause."""
        names = " and ".join(self.relations)
        if self.rows is None:
            return f"{instead} fits its {names} better"
        alike = f"{counted(self.rows, 'other row')} with {'a similar' if self.is_loose else 'the same'} {names}"
        if self.with_instead > self.with_tail:
            return f"{self.with_instead:,} of {alike} {'has' if self.with_instead == 1 else 'have'} {instead}"
        return f"{self.with_tail:,} of {alike} {'has' if self.with_tail == 1 else 'have'} this value"


@dataclasses.dataclass(frozen=True)
class Reason:
    """Why a cell is doubted."""

    instead: str
    #: The strongest first.
    grounds: tuple[Ground, ...] = ()
    #: How many other cells the column has, and how many have the cell's value and the other one. None for a link that
    #: the final scores doubt.
    cells: int | None = None
    with_tail: int = 0
    with_instead: int = 0
    #: How the other value may have turned into the cell's, if it was garbled and not just mixed up.
    slip: str | None = None
    #: The log-odds that a typical cell of the column is right, and what all the row's other columns add to this one's.
    typical: float = 0.0
    of_row: float = 0.0

    def __str__(self) -> str:
        if self.cells is None:
            return f"the other facts point to {self.instead}"
        if self.grounds:
            evidence = self.grounds[0].in_words(self.instead)
        elif self.with_instead:
            counts = f"{self.with_instead:,} of {counted(self.cells, 'other cell')}"
            evidence = f"{self.instead} is in {counts}, and this value in {self.with_tail or 'none'}"
        else:
            evidence = f"{self.instead} is more like the other values of the column"
        return evidence if self.slip is None else f"{evidence}; {self.slip}"


def _slip_in_words(column: Column, code: int, meant: str, number: float) -> str:
    """Say how the value that was meant, or its number, may have become the value of a code."""
    written = column.labels[code]
    if column.scale is not None and not np.isnan(column.numbers[code]) and not np.isnan(number):
        if sorted(written) == sorted(meant):
            return "two digits, or the day and the month, are swapped" if column.has_dates else "two digits are swapped"
        if column.has_dates:
            return "the year or the month differs"
        if column.numbers[code] == -number:
            return "the sign differs"
        if written.replace(".", "").strip("0") == meant.replace(".", "").strip("0"):
            return f"this value is {column.numbers[code] / number:g} times that"
    return f"the two are {counted(int(count_edits([written], [meant])[0]), 'keystroke')} apart"


def _with_counts(ground: Ground, column: Column, context: Context, cell: int, meant: int, rows: np.ndarray) -> Ground:
    """Count the other rows of a cell's group, and those of them that have its value or the one that was meant."""
    mates = np.flatnonzero((context.groups == context.groups[cell]) & (column.rows != column.rows[cell]))
    agreeing = mates[column.codes[mates] == meant]
    return dataclasses.replace(
        ground,
        rows=len(np.unique(column.rows[mates])),
        with_instead=len(agreeing),
        with_tail=int((column.codes[mates] == column.codes[cell]).sum()),
        witnesses=tuple(rows[column.rows[agreeing[:_WITNESSES]]]),
        is_loose=context.is_loose,
    )


def reason_for(judged: Judged, doubt: int, relations: Sequence[str], rows: np.ndarray) -> Reason:
    """Give the reason for one of a judgement's ``instead``.

    :param relations: the name of each column of the table.
    :param rows: the label of each row.
    """
    prediction, judgement = judged
    column = judged.column
    cell = int(judgement.instead.cells[doubt])
    code = int(column.codes[cell])
    meant = int(judgement.instead.codes[doubt])
    number = float(judgement.instead.numbers[doubt])
    weights = judgement.instead_terms[:, doubt] - judgement.terms[:, cell]
    # A slip is as likely as what was meant. A mix-up is not, so there the other value's terms do not count.
    on_score = judgement.terms[:, cell] - judgement.slipped[cell] * judgement.instead_terms[:, doubt]
    grounds = []
    for term in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights > _NOTABLE)]:
        read = tuple(relations[place] for place in prediction.readings[term])
        ground = Ground(read, float(weights[term]), float(on_score[term]))
        if term < len(prediction.group_counts):  # A term after these is the regression's.
            ground = _with_counts(ground, column, prediction.group_counts[term].context, cell, meant, rows)
        if ground.rows != 0:
            grounds.append(ground)
    instead = column.label_of(meant, number)
    return Reason(
        instead=instead,
        grounds=tuple(grounds),
        cells=len(column) - 1,
        with_tail=int(column.counts[code]) - 1,
        with_instead=int(column.counts[meant]) if meant >= 0 else 0,
        slip=_slip_in_words(column, code, instead, number) if judgement.is_slip[doubt] else None,
        typical=judged.typical_score,
        of_row=float(on_score.sum()),
    )
