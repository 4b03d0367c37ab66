"""Weigh, for each cell of a column, that it is right against the ways in which it may have gone wrong.

A *mix-up* writes some other value: mostly one of the column's, sometimes a stray. A *slip* garbles the true value: a
typo, swapped digits, a misplaced decimal point, a day for a month. A slip that was made once may be made again.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .columns import Guesses, best_two
from .prediction import TINY, Prediction
from .spelling import extends, habit_chances, likely_sources, replacements, typo_chances

#: Of the mix-ups, this share takes any of the column's values alike, and as many again take a stray one.
_ODD_SHARE = 0.01
#: Alternatives are sought for this share of a column's cells, the most suspect, and for at least so many.
_EXAMINED_SHARE = 0.05
MIN_EXAMINED = 2000
#: A misspelling is seldom more common than this share of the right spelling.
_REPEAT_SHARE = 0.1
#: The weight of a value that may be one, before anything is judged.
_SUSPECT_WEIGHT = 0.05
#: A value that recurs is more often real than a repeated slip, so a repeat counts for a slip by this share only.
_REPEAT_TRUST = 0.5
#: This share of a number's slips leave no trace of what was meant: another unit, or 999 for a gap.
_GROSS_SHARE = 0.2
#: This share of a word's slips add something to its end.
_ADDITION_SHARE = 0.1
#: The alphabet of a column that has only numbers.
_NUM_DIGITS = 10


class Rates(NamedTuple):
    """The shares of a column's cells that are mixed up, and that have slipped."""

    mix_up: float
    slip: float


class Judgement(NamedTuple):
    """What is thought of each cell of a column."""

    #: The odds that it is wrong, and the part of that chance which is a slip's.
    odds: np.ndarray
    slipped: np.ndarray
    #: ``(terms, n)`` logarithms of what each term multiplies its chance by.
    terms: np.ndarray
    #: For the cells that have a likelier alternative: the one that was most likely meant, its terms, and whether the
    #: cell is a slip for it.
    instead: Guesses
    instead_terms: np.ndarray
    is_slip: np.ndarray


class Channel:
    """Judges the cells of one column."""

    def __init__(self, prediction: Prediction, least_examined: int) -> None:
        """Alternatives are sought for ``least_examined`` cells or more."""
        column = prediction.column
        self.prediction = prediction
        self.column = column
        self.num_examined = max(MIN_EXAMINED, least_examined, int(_EXAMINED_SHARE * len(column)))
        self.alphabet = _NUM_DIGITS if prediction.characters is None else prediction.characters.alphabet
        #: The two values that each value may be a typo of, or -1.
        may_be_misspelt = prediction.words[~np.isin(prediction.words, column.keys)]
        self.sources = likely_sources(column.labels, column.counts, may_be_misspelt, self.alphabet)
        #: For each value, the chance that a slip gives it whatever was meant.
        self.gross = np.where(np.isnan(column.numbers), 0, _GROSS_SHARE * prediction.strays)
        #: For each value, how many cells could have slipped to it.
        self.exposed = np.where(np.isnan(column.numbers), column.counts[self.sources[:, 0]], len(column))
        #: The chance that each cell has slipped.
        self.slipped = np.zeros(len(column))
        self.adopt({})

    def adopt(self, habits: Mapping[str, float]) -> None:
        """Take on the table's habits in typos, and work out the chance that a slip in any cell gives each value."""
        self.habits = habits
        codes = self.column.codes
        _, one_cell_of_each = np.unique(codes, return_index=True)
        meant, chances = self._slips(one_cell_of_each)
        masses = self.prediction.shares(meant) * chances
        self.slip_shares = self.gross + np.bincount(codes[meant.cells], masses, len(self.gross))

    def typos(self) -> tuple[list[str], np.ndarray]:
        """Return for the values that may be typos the character that was written for another, and that chance."""
        column = self.column
        suspects = np.flatnonzero(self.sources[:, 0] >= 0)
        chances = (np.bincount(column.codes, self.slipped) / column.counts)[suspects]
        return replacements(column.labels[suspects], column.labels[self.sources[suspects, 0]]), chances

    def _typo_chances(self, guesses: Guesses) -> np.ndarray:
        """Return the chance that a typo of each guess gives what its cell holds."""
        labels = self.column.labels
        pairs, places = np.unique(self.column.codes[guesses.cells] * len(labels) + guesses.codes, return_inverse=True)
        written, meant = np.divmod(pairs, len(labels))
        chances = typo_chances(labels[written], labels[meant], self.alphabet)
        words = np.flatnonzero(np.isnan(self.column.numbers[written]))
        if self.habits:
            chances[words] += habit_chances(labels[written[words]], labels[meant[words]], self.habits)
        added = words[extends(labels[written[words]], labels[meant[words]])]
        # What is added to a value is as likely as it would be at the end of a new one.
        endings = self.prediction.novelties[written[added]] * self.prediction.reality.sum()
        chances[added] += _ADDITION_SHARE * endings.clip(max=1)
        chances[np.isin(written, self.column.keys)] = 0
        return chances[places]

    def _slips(self, cells: np.ndarray) -> tuple[Guesses, np.ndarray]:
        """Return the values that these cells may be slips for, whatever their rows, and the chance of each slip."""
        column = self.column
        numbers = self.prediction.numbers
        sources = self.sources[column.codes[cells]].ravel()
        typos = column.guesses(np.repeat(cells, 2), sources).take(sources >= 0)
        if numbers is None:
            return typos, self._typo_chances(typos)
        meant, chance = numbers.slips(numbers.own[cells])
        is_other = np.isfinite(meant) & (meant != numbers.own[cells])
        others = column.number_guesses(np.broadcast_to(cells, meant.shape)[is_other], meant[is_other])
        chances = np.append(self._typo_chances(typos), np.full(len(others.cells), chance))
        return Guesses.join([typos, others]), chances

    def first_weights(self, rates: Rates) -> np.ndarray:
        """Return the chance that each cell is right, by its value alone and as if no other cell had that value.

        So a typo that was made several times does not start out as a value in good standing.
        """
        prediction = self.prediction
        counts = self.column.counts
        # Nor may the typos teach the model of characters that new values resemble old ones.
        may_be_typo = (self.sources[:, 0] >= 0) & (counts <= _REPEAT_SHARE * self.exposed)
        prediction.count(np.where(may_be_typo, _SUSPECT_WEIGHT, 1)[self.column.codes])
        as_slip = rates.slip * len(self.column) * self.slip_shares
        # The further a value's count exceeds what chance would give, the less it looks like a slip.
        beyond_chance = ((1 + as_slip) / counts).clip(max=1) ** 2
        beyond_repeats = np.exp(-(counts - 1) / (_REPEAT_SHARE * self.exposed))
        as_slip *= beyond_chance * beyond_repeats
        as_real = (len(counts) + prediction.novelty * len(self.column)) * prediction.novelties + TINY
        self.slipped = (as_slip / (as_slip + as_real))[self.column.codes]
        return 1 - self.slipped

    def _alternatives(self, cells: np.ndarray) -> tuple[Guesses, np.ndarray]:
        """Return the distinct values that these cells might hold instead, and the chance of a slip from each."""
        column = self.column
        prediction = self.prediction
        commonest = np.argsort(-prediction.totals, kind="stable")[:2]
        of_column = column.guesses(np.repeat(cells, len(commonest)), np.tile(commonest, len(cells)))
        common = Guesses.join([of_column, *(counts.commonest(cells) for counts in prediction.group_counts)])
        slips, of_slips = self._slips(cells)
        parts = [slips, common]
        slip_chances = [of_slips, self._typo_chances(common)]
        if prediction.numbers is not None:
            expected = prediction.numbers.expected(prediction.regression or prediction.numbers.spread, cells)
            parts.append(column.number_guesses(cells, expected).take(np.isfinite(expected)))
            slip_chances.append(np.zeros(len(parts[-1].cells)))
        alternatives = Guesses.join(parts)
        kept = _distinct(alternatives)
        kept = kept[~column.is_held(alternatives.take(kept))]
        return alternatives.take(kept), np.concatenate(slip_chances)[kept]

    def _repeats(self) -> np.ndarray:
        """Return for each cell how often the others that could have slipped to its value have done so."""
        codes = self.column.codes
        others = np.bincount(codes, self.slipped)[codes] - self.slipped
        trust = _REPEAT_TRUST * (1 - self.prediction.novelty)
        return trust * others.clip(min=0) / (self.exposed + self.column.counts)[codes]

    def _mix_ups(self, held: Guesses, weights: np.ndarray, rate: float) -> np.ndarray:
        """Return the chance that a mix-up writes what each cell holds."""
        prediction = self.prediction
        is_known = (prediction.totals[held.codes] - weights).clip(0, 1)
        odd = is_known / len(self.column.labels) + prediction.strays[held.codes]
        return rate * ((1 - 2 * _ODD_SHARE) * prediction.shares(held) + _ODD_SHARE * odd)

    def judge(self, weights: np.ndarray, rates: Rates) -> Judgement:
        """Judge every cell, by counts in which the other cells have these weights.

        An ``as_`` array has, for each cell, the chance that it came about in that way. A ``by_`` array has the same
        for each alternative: that it was meant, and became the cell's value in that way.
        """
        column = self.column
        prediction = self.prediction
        prediction.fit(weights, 1 - self.slipped, rates.mix_up)
        held = column.guesses(np.arange(len(column)), column.codes)
        as_right, terms = prediction.chances(held)
        mix_ups = self._mix_ups(held, weights, rates.mix_up)
        as_mix_up = mix_ups * (1 - as_right)

        suspicion = (as_mix_up + rates.slip * self.slip_shares[held.codes]) / as_right + self.slipped
        alternatives, slip_chances = self._alternatives(np.argsort(-suspicion, kind="stable")[: self.num_examined])
        cells = alternatives.cells
        chances, alternative_terms = prediction.chances(alternatives)
        chances /= np.maximum(np.bincount(cells, chances)[cells], 1)

        repeats = self._repeats()
        is_source = (alternatives.codes >= 0) & (alternatives.codes == self.sources[held.codes[cells], 0])
        by_slip = chances * (rates.slip * slip_chances + is_source * repeats[cells])
        gross_slips = rates.slip * self.gross[held.codes] + repeats * ~np.isnan(held.numbers)
        as_slip = np.bincount(cells, by_slip, len(column)) + gross_slips * (1 - as_right)
        # A gross slip tells as little of what was meant as a mix-up does.
        by_mix_up = chances * mix_ups[cells] + chances * gross_slips[cells]

        odds = (as_slip + as_mix_up) / (as_right * (1 - sum(rates)))
        slipped = as_slip / (as_slip + as_mix_up + TINY)
        self.slipped = slipped * odds / (1 + odds)
        likelier = np.flatnonzero((chances > as_right[cells]) | (odds[cells] > 1))
        best = best_two(cells[likelier], (by_slip + by_mix_up)[likelier], len(column))[:, 0]
        best = likelier[best[best >= 0]]
        is_slip = by_slip[best] > by_mix_up[best]
        return Judgement(odds, slipped, terms, alternatives.take(best), alternative_terms[:, best], is_slip)


def _distinct(guesses: Guesses) -> np.ndarray:
    """Return the place of the first of each distinct guess, sorted by cell."""
    order = np.lexsort((np.nan_to_num(guesses.numbers), guesses.codes, guesses.cells))
    keys = np.nan_to_num(np.stack(guesses.take(order)))
    is_first = (np.diff(keys, prepend=-1) != 0).any(axis=0)
    return order[is_first]
