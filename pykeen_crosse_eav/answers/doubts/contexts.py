"""Find which columns each column depends on. A *context* parts the rows into groups by one or two columns."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from .columns import Column, best_two

#: A column is judged by at most so many contexts. More than a few repeat each other.
_MAX_CONTEXTS = 8
#: So many pairs of rows measure a dependency.
_SAMPLE = 4000
#: The log-likelihood ratio that a dependency must reach. Chance reaches it once in some thousand tries.
_SIGNIFICANT = 6.0
#: Two columns together must tell so many times as much as either does.
_PAIR_GAIN = 1.3
#: The pairs of so many columns are tried.
_MAX_PAIRED = 20
#: Numbers also group rows by so many ranges.
_RANGES = 12


class Context(NamedTuple):
    """A group for each cell of the column that is judged, or -1, and the places of the columns that give it."""

    columns: tuple[int, ...]
    groups: np.ndarray
    #: Whether the rows of a group only resemble each other there: by a range of numbers, or by one item of a list.
    is_loose: bool = False


class _Groupings(NamedTuple):
    """The ways in which a column groups the rows: when it is predicted, and when it predicts others."""

    as_target: list[Context]
    as_context: list[Context]


def _groupings(place: int, column: Column, random: np.random.Generator) -> _Groupings:
    codes = column.codes.astype(np.int32)
    if column.is_list:
        # One item stands for a list: a random one, its commonest, or its rarest that another row has too.
        counts = column.counts[codes]
        rarity = np.where(counts > 1, 1 / counts, 0)
        by_random, by_commonest, by_rarest = (
            Context((place,), column.by_row(codes, preference), is_loose=True)
            for preference in (random.random(len(codes)), counts, rarity)
        )
        return _Groupings([by_random], [by_commonest, by_rarest])
    groupings = [Context((place,), column.by_row(codes))]
    if column.scale is not None and len(column.labels) > _RANGES:
        ranges = (column.counts.cumsum() * _RANGES // (len(column) + 1)).astype(np.int32)
        groupings.append(Context((place,), column.by_row(ranges[codes]), is_loose=True))
    return _Groupings(groupings, groupings)


def _joint(first: Context, second: Context) -> Context:
    keys = first.groups.astype(np.int64) * (int(second.groups.max()) + 1) + second.groups
    groups = np.where((first.groups < 0) | (second.groups < 0), -1, pd.factorize(keys)[0])
    return Context(first.columns + second.columns, groups.astype(np.int32), first.is_loose or second.is_loose)


class _Agreement:
    """Measures how much more often two rows of one group agree in each column than any two rows do."""

    def __init__(self, targets: Sequence[Context], random: np.random.Generator) -> None:
        self.random = random
        self.table = np.stack([target.groups for target in targets], axis=1)
        self.shuffled = random.permutation(len(self.table))
        counts = [np.bincount(target.groups[target.groups >= 0]).astype(float) for target in targets]
        #: For each target, the chance that two random rows agree in it.
        self.chance = np.array([(count @ (count - 1) + 1) / (count.sum() ** 2 + 1) for count in counts])

    def gains(self, context: Context) -> np.ndarray:
        """Return the log-likelihood ratio for each target, over all rows, or 0 where it may be chance."""
        rows = self.shuffled[context.groups[self.shuffled] >= 0]
        rows = rows[np.argsort(context.groups[rows], kind="stable")]
        # Each row is paired with the next one of its group.
        mated = np.flatnonzero(np.diff(context.groups[rows]) == 0)
        drawn = self.random.choice(mated, min(len(mated), _SAMPLE), replace=False)
        left = self.table[rows[drawn]]
        right = self.table[rows[drawn + 1]]
        are_filled = (left >= 0) & (right >= 0)
        trials = are_filled.sum(axis=0)
        share = (are_filled & (left == right)).sum(axis=0) / trials.clip(min=1)
        gains = trials * (rel_entr(share, self.chance) + rel_entr(1 - share, 1 - self.chance))
        is_real = (share > self.chance) & (gains > _SIGNIFICANT)
        return np.where(is_real, gains * len(mated) / max(len(drawn), 1), 0)


def _siblings(place: int, column: Column) -> Context:
    """Group the items of lists by the commonest other item of their row."""
    best = best_two(column.rows, column.counts[column.codes], column.num_rows)[column.rows]
    others = np.where(best[:, 0] == np.arange(len(column)), best[:, 1], best[:, 0])
    return Context((place,), np.where(others < 0, -1, column.codes[others]), is_loose=True)


class Dependencies:
    """The contexts that tell most about each of a table's columns."""

    def __init__(self, columns: Sequence[Column], random: np.random.Generator) -> None:
        self.columns = columns
        groupings = [_groupings(place, column, random) for place, column in enumerate(columns)]
        targets = [target for of_column in groupings for target in of_column.as_target]
        #: The contexts that one column gives.
        self.singles = [context for of_column in groupings for context in of_column.as_context]
        #: The column of each target.
        self.owners = np.array([target.columns[0] for target in targets])
        agreement = _Agreement(targets, random)
        gains = [self._by_column(single, agreement) for single in self.singles]
        #: For each context that was tried, the one or two singles that it is made of.
        self.members: list[tuple[int, ...]] = [(place,) for place in range(len(self.singles))]
        for first, second in itertools.combinations(self._worth_pairing(), 2):
            joint = self._by_column(_joint(self.singles[first], self.singles[second]), agreement)
            gains.append(np.where(joint > _PAIR_GAIN * np.maximum(gains[first], gains[second]), joint, 0))
            self.members.append((first, second))
        #: Columns × contexts: how much each tells.
        self.gains = np.stack(gains, axis=1)

    def _by_column(self, context: Context, agreement: _Agreement) -> np.ndarray:
        gains = np.zeros(len(self.columns))
        np.maximum.at(gains, self.owners, agreement.gains(context))
        gains[list(context.columns)] = 0
        return gains

    def _worth_pairing(self) -> list[int]:
        """Return the groupings that give the most rows a mate, and not all the same one."""
        counts = [np.bincount(single.groups[single.groups >= 0]) for single in self.singles]
        mated = np.array([count[count > 1].sum() - count.max() for count in counts])
        return [place for place in np.argsort(-mated, kind="stable")[:_MAX_PAIRED].tolist() if mated[place] > 0]

    def contexts_of(self, place: int) -> list[Context]:
        """Return the contexts of a column's cells, the most telling first."""
        column = self.columns[place]
        gains = self.gains[place]
        ranked = [self.members[best] for best in np.argsort(-gains, kind="stable") if gains[best] > 0]
        # Pairs are many, and must not crowd the single columns out.
        spare = [members for members in ranked if len(members) > 1][_MAX_CONTEXTS // 2 :]
        contexts = []
        chosen = [members for members in ranked if members not in spare][:_MAX_CONTEXTS]
        for members in chosen:
            context = functools.reduce(_joint, (self.singles[member] for member in members))
            contexts.append(context._replace(groups=context.groups[column.rows]))
        return [*contexts, _siblings(place, column)] if column.is_list else contexts
