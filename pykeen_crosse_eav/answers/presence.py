"""Learn in which rows a column is present, by a decision tree that splits only where chance is no explanation.

A row's *traits* are its roles, and each role with its other end, such as (status, alive). scikit-learn's trees would
take any split. Here a trait may count only in one direction, as cells that go missing together are gaps all the same.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import scipy.stats

#: The chance that noise makes a split, and the share of the traits in a split on many that noise may have put there.
_FALSE_SPLITS = 0.02
_FALSE_TRAITS = 0.05
#: These bound the work. What is rarer than the splits that fit is left in one group.
_MAX_DEPTH = 6
_MAX_SPLITS = 64


class Traits:
    """Rows × traits, in two layouts."""

    def __init__(self, matrix: scipy.sparse.csr_array) -> None:
        self.size = matrix.shape[0]
        self._by_row = matrix
        self._by_trait = matrix.tocsc()

    def count(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of these rows have each trait."""
        return np.bincount(self._by_row[rows].indices, minlength=self._by_row.shape[1])

    def have_any(self, rows: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """Flag those of the rows that have one of the traits."""
        flags = np.zeros(self.size, dtype=bool)
        flags[self._by_trait[:, traits].indices] = True
        return flags[rows]


@dataclasses.dataclass
class Tree:
    """A row goes to the first branch of whose traits it has one. If there is none, it has this rate of presence."""

    branches: list[tuple[np.ndarray, Tree]]
    rate: float

    def rates(self, traits: Traits, rows: np.ndarray) -> np.ndarray:
        """Return how often the column is present in rows like these."""
        rates = np.full(len(rows), self.rate)
        left = np.arange(len(rows))
        for chosen, branch in self.branches:
            taken = traits.have_any(rows[left], chosen)
            rates[left[taken]] = branch.rates(traits, rows[left[taken]])
            left = left[~taken]
        return rates


class _Counts(NamedTuple):
    """For each trait, the rows that have it, and those of them in which the column is present."""

    rows: np.ndarray
    present: np.ndarray


def _log_likelihood(present: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of groups of so many rows, each under its own rate of presence."""
    blank = rows - present
    return scipy.special.xlogy(present, present) + scipy.special.xlogy(blank, blank) - scipy.special.xlogy(rows, rows)


@dataclasses.dataclass
class Learner:
    """Grows the tree of one column."""

    traits: Traits
    #: For each trait, the trait that is its role, and whether it may be split on.
    role_of: np.ndarray
    is_usable: np.ndarray
    #: For each row, whether the column is present.
    is_present: np.ndarray

    def learn(self, rows: np.ndarray) -> Tree:
        """Return the tree of these rows."""
        return self._grow(rows, self._count(rows), _MAX_DEPTH)

    def _count(self, rows: np.ndarray) -> _Counts:
        is_present = self.is_present[rows]
        present = self.traits.count(rows[is_present])
        return _Counts(present + self.traits.count(rows[~is_present]), present)

    def _grow(self, rows: np.ndarray, counts: _Counts, depth: int) -> Tree:
        branches: list[tuple[np.ndarray, Tree]] = []
        while depth and len(branches) < _MAX_SPLITS:
            chosen = self._split(rows, counts)
            if not len(chosen):
                break
            taken = self.traits.have_any(rows, chosen)
            if taken.all():
                break
            of_branch = self._count(rows[taken])
            branches.append((chosen, self._grow(rows[taken], of_branch, depth - 1)))
            rows = rows[~taken]
            counts = _Counts(counts.rows - of_branch.rows, counts.present - of_branch.present)
        return Tree(branches, float(self.is_present[rows].mean()) if len(rows) else 0.0)

    def _split(self, rows: np.ndarray, counts: _Counts) -> np.ndarray:
        """Return the traits to split these rows on: the one that tells most, or else all that never see the column."""
        total = np.count_nonzero(self.is_present[rows])
        traits = np.flatnonzero(self.is_usable & (counts.rows > 1) & (counts.rows < len(rows)))
        if total in (0, len(rows)) or not len(traits):
            return traits[:0]
        # A value is compared with the other values of its role, and a role with all rows.
        roles = self.role_of[traits]
        is_role = roles == traits
        among = np.where(is_role, len(rows), counts.rows[roles])
        present_among = np.where(is_role, total, counts.present[roles])
        size = counts.rows[traits]
        present = counts.present[traits]
        gains = _log_likelihood(present, size) + _log_likelihood(present_among - present, among - size)
        gains -= _log_likelihood(present_among, among)
        # A row that lacks what most rows have has a gap there, which is no reason to leave it another.
        is_of_most = 2 * size > among
        raises_presence = present * among > present_among * size
        gains[is_role & is_of_most & raises_presence] = 0
        if gains.max() > np.log(len(traits) / _FALSE_SPLITS):
            return traits[gains.argmax(), None]
        # How likely it is by chance that none of a trait's rows has the column.
        p_values = np.where(present == 0, (1 - present_among / among) ** size, 1.0)
        return traits[scipy.stats.false_discovery_control(p_values) < _FALSE_TRAITS]
