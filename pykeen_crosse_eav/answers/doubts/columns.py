"""The facts of one relation, as a column of cells with exact values."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...io.ranges import Scale


class Guesses(NamedTuple):
    """Values that some cells of a column might hold."""

    cells: np.ndarray
    #: Each value's place among the column's, or -1 for a number that no cell has.
    codes: np.ndarray
    #: NaN for what is no number.
    numbers: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Guesses]) -> Guesses:
        """Put guesses one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> Guesses:
        """Keep these guesses, in this order."""
        return Guesses(*(part[chosen] for part in self))


@dataclasses.dataclass(eq=False)
class Column:
    """Cells, sorted by row. A row has several where the column holds lists."""

    #: Its place in the table, and its relation.
    place: int
    relation: int
    #: Each cell's row, and its value as a place among ``labels``.
    rows: np.ndarray
    codes: np.ndarray
    labels: np.ndarray
    #: The number of each label, or NaN. The numbers come first, and ascend.
    numbers: np.ndarray
    num_rows: int
    #: How its numbers or dates are read, if it has any.
    scale: Scale | None = None
    #: The codes of the values that name a row of their own. Such a one is no typo, however like another it is spelt.
    keys: Sequence[int] | np.ndarray = ()

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many cells have each value."""
        return np.bincount(self.codes, minlength=len(self.labels))

    @functools.cached_property
    def is_list(self) -> bool:
        """Whether any row has several cells."""
        return bool((np.diff(self.rows) == 0).any())

    @property
    def has_dates(self) -> bool:
        """Whether its numbers are days."""
        return self.scale is not None and self.scale.is_date

    def by_row(self, values: np.ndarray, preference: np.ndarray | None = None, missing: float = -1) -> np.ndarray:
        """Spread one value for each cell over the rows. Of a row's cells, that with the highest preference counts."""
        order = np.argsort(preference, kind="stable") if self.is_list and preference is not None else slice(None)
        spread = np.full(self.num_rows, missing, dtype=values.dtype)
        spread[self.rows[order]] = values[order]
        return spread

    def guesses(self, cells: np.ndarray, codes: np.ndarray) -> Guesses:
        """Pair cells with values of the column."""
        return Guesses(cells, codes, self.numbers[codes])

    def number_guesses(self, cells: np.ndarray, numbers: np.ndarray) -> Guesses:
        """Pair cells with any numbers."""
        places = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        return Guesses(cells, np.where(self.numbers[places] == numbers, places, -1), numbers)

    def is_held(self, guesses: Guesses) -> np.ndarray:
        """Tell whether the row of each guess has that value already."""
        if not self.is_list:
            return guesses.codes == self.codes[guesses.cells]
        size = len(self.labels)
        is_held = np.isin(self.rows[guesses.cells] * size + guesses.codes, self.rows * size + self.codes)
        return is_held & (guesses.codes >= 0)

    def label_of(self, code: int, number: float) -> str:
        """Return the label of a guess."""
        if code >= 0 or self.scale is None:
            return self.labels[code]
        return self.scale.labels(np.array([number]))[0]


def best_two(groups: np.ndarray, scores: np.ndarray, num_groups: int) -> np.ndarray:
    """Return the places of the two highest scores in each group, as ``(num_groups, 2)``, or -1."""
    order = np.lexsort((-scores, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    best = np.full((num_groups, 2), -1)
    is_top = ranks < 2
    best[groups[order][is_top], ranks[is_top]] = order[is_top]
    return best
