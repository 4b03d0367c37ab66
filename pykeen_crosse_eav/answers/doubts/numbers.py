"""How likely a number or a date is: in its column, beside the rest of its row, and as a slip for another."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .columns import Column
from .contexts import Context

#: Right numbers follow Student's t, with heavy or with light tails: these are its degrees of freedom.
_FREEDOMS = (3, 10)
#: A spread is measured on this share of the numbers, so that errors among the rest do not widen it.
_BULK = 0.9
#: When the tails are chosen, this share of the numbers may be strays.
_STRAY_SHARE = 0.02
#: A median stands for a group if it is of so many numbers, so that one wrong number does not move it.
_MIN_MEDIAN = 3
#: The places that a number's last digit can have, in decimals.
_DECIMALS = np.arange(-6, 9)
#: A wholly wrong number comes from a distribution so many times as wide as its column's.
_STRAY_WIDTH = 10
#: Below a hundredth of the smallest number the logarithm turns linear, so that it takes 0 and negative numbers.
_LINEAR_PART = 0.01
#: Distributions are fitted on at most so many cells.
_SAMPLE = 2000
#: A regression takes so many reweighted steps, and needs so many cells for each term.
_STEPS = 8
_CELLS_PER_TERM = 8
#: It reads at most so many columns of numbers, and the medians of so many contexts, if they cover this share of cells.
_MAX_NUMBERS = 24
_MAX_MEDIANS = 3
_COVERAGE = 0.7
#: A regression must narrow the spread to this share.
_WORTHWHILE = 0.9
#: A term stays if it moves the prediction by this share of the residuals' spread. In an exact fit, that spread is
#: rounding, so it must move it by this share of the numbers' spread too.
_NOTABLE = 0.3
_NEGLIGIBLE = 1e-5
#: The factors of a misplaced decimal point, a wrong metric unit and a wrong sign.
_FACTORS = (10, 0.1, 100, 0.01, 1000, 0.001, -1)
#: Neighbouring digits are swapped among so many leading ones.
_DIGITS = 6
#: A year is miscounted by one in one of its digits.
_YEAR_SLIPS = (1, -1, 10, -10, 100, -100)
#: Two numbers that differ by this share differ by rounding.
_ROUNDING = 1e-14
#: One number counts for at most one in so many of those that a spread is measured on.
_CELLS_PER_REPEAT = 10


def _decimals(numbers: np.ndarray) -> np.ndarray:
    """Return the place of each number's last digit that is not 0."""
    decimals = np.full(len(numbers), _DECIMALS[-1])
    for place in _DECIMALS[-2::-1]:
        decimals[np.abs(np.round(numbers, place) - numbers) <= _ROUNDING * np.abs(numbers)] = place
    return np.where(numbers == 0, 0, decimals)


class _Warp(NamedTuple):
    """The numbers as they are, or about their logarithms."""

    unit: float | None = None

    @classmethod
    def of(cls, column: Column, logarithmic: bool) -> _Warp:
        sizes = np.abs(column.numbers[np.nan_to_num(column.numbers) != 0])
        if not logarithmic or not len(sizes) or column.has_dates:
            return cls()
        return cls(_LINEAR_PART * sizes.min())

    def apply(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.unit is None else np.arcsinh(numbers / self.unit)

    def undo(self, warped: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return warped if self.unit is None else np.sinh(warped) * self.unit

    def slope(self, numbers: np.ndarray) -> np.ndarray:
        return np.ones_like(numbers) if self.unit is None else 1 / np.hypot(numbers, self.unit)


class Spread(NamedTuple):
    """A t distribution of warped numbers around each cell's centre, which is NaN where nothing is predicted."""

    warp: _Warp
    centres: np.ndarray
    #: How far the bulk of the numbers reaches below the centre, and above it.
    reaches: np.ndarray
    #: The column's usual precision. No distribution is narrower.
    step: float
    #: The places of the columns that the centres are computed from.
    columns: tuple[int, ...] = ()
    freedom: int = _FREEDOMS[0]

    def log_density(self, cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the log-density of a number in each of these cells."""
        quantile, log_peak = _shape(self.freedom)
        widths = self.reaches / quantile
        centres = self.centres[cells]
        with np.errstate(all="ignore"):
            least = self.step * self.warp.slope(self.warp.undo(centres)) / 2
            residuals = self.warp.apply(numbers) - centres
            deviations = residuals / (np.where(residuals < 0, *widths) + least)
            tails = -(self.freedom + 1) / 2 * np.log1p(deviations**2 / self.freedom)
            return log_peak + tails + np.log(self.warp.slope(numbers) / (widths.mean() + least))

    def of_strays(self) -> Spread:
        """Return the distribution of wholly wrong numbers."""
        reach = self.reaches.max() or self.step
        return self._replace(reaches=np.full(2, _STRAY_WIDTH * reach), freedom=_FREEDOMS[0])

    def fits(self, cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the log-density of numbers among which some are strays."""
        as_stray = np.log(_STRAY_SHARE) + self.of_strays().log_density(cells, numbers)
        with np.errstate(invalid="ignore"):
            return np.logaddexp(self.log_density(cells, numbers), as_stray)

    def with_best_tails(self, cells: np.ndarray, numbers: np.ndarray) -> Spread:
        """Choose the tails by the numbers of some cells."""
        spreads = [self._replace(freedom=freedom) for freedom in _FREEDOMS]
        return max(spreads, key=lambda spread: spread.fits(cells, numbers).sum())


@functools.cache
def _shape(freedom: int) -> tuple[float, float]:
    """Return how far the bulk of a standard t distribution reaches, and its log-density at 0."""
    return stats.t.ppf((1 + _BULK) / 2, freedom), stats.t.logpdf(0, freedom)


def _width(residuals: np.ndarray) -> float:
    return float(np.quantile(np.abs(residuals), _BULK)) / _shape(_FREEDOMS[0])[0]


def _reaches(residuals: np.ndarray) -> np.ndarray:
    """Measure each side apart, as many columns have one long tail."""
    return np.abs(np.quantile(residuals, [(1 - _BULK) / 2, (1 + _BULK) / 2]))


def _robust_fit(terms: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit standardised terms so that the far rows hardly matter.

    :returns: the intercept with the slopes, and by how much each term moves the prediction where no other could.
    """
    design = np.column_stack([np.ones(len(terms)), terms])
    # The tiny summands below keep an exact fit from dividing by zero.
    trust = 1 / (1 + (np.abs(terms).max(axis=1, initial=0) / _STRAY_WIDTH) ** 2)
    residuals = targets - np.median(targets)
    for _ in range(_STEPS):
        roots = trust / np.hypot(residuals, _width(residuals) + 1e-9 * _width(targets) + 1e-12)
        coefficients = np.linalg.lstsq(design * roots[:, None], targets * roots, rcond=1e-10)[0]
        residuals = targets - design @ coefficients
    weighted = design * roots[:, None] / np.linalg.norm(roots)
    precisions = np.linalg.inv(weighted.T @ weighted + 1e-12 * np.eye(design.shape[1])).diagonal()
    return coefficients, (np.abs(coefficients) / np.sqrt(np.abs(precisions)))[1:]


def _medians_of_others(groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return for each cell the median of the other numbers in its group, or NaN."""
    order = np.lexsort((numbers, groups))
    order = order[(groups[order] >= 0) & ~np.isnan(numbers[order])]
    starts = np.searchsorted(groups[order], groups[order], side="left")
    sizes = np.searchsorted(groups[order], groups[order], side="right") - starts
    # The two middle places among the others. Those from the cell's own place on lie one further.
    middles = np.stack([starts + (sizes - 2) // 2, starts + (sizes - 1) // 2])
    middles += middles >= np.arange(len(order))
    of_others = numbers[order][middles.clip(0, len(order) - 1)].mean(axis=0)
    medians = np.full(len(numbers), np.nan)
    medians[order] = np.where(sizes > _MIN_MEDIAN, of_others, np.nan)
    return medians


class _Term(NamedTuple):
    """An input of a regression: the places of the columns that it comes from, and a number for each cell."""

    columns: tuple[int, ...]
    numbers: np.ndarray


class Numbers:
    """The distribution of a column's numbers or dates."""

    def __init__(self, column: Column, random: np.random.Generator) -> None:
        self.column = column
        #: The number in each cell, or NaN.
        self.own = column.numbers[column.codes]
        self.sample = random.permutation(np.flatnonzero(~np.isnan(self.own)))[:_SAMPLE]
        decimals = _decimals(self.own[self.sample])
        fewest = 0 if column.has_dates else _DECIMALS[0]
        #: The place of the last digit that the column usually writes.
        self.decimals = max(int(np.quantile(decimals, _BULK, method="lower")), fewest)
        # Numbers that are rounder than usual are so by chance, and count as usual ones.
        counts = np.bincount(decimals.clip(min=self.decimals) - _DECIMALS[0], minlength=len(_DECIMALS))
        self._precisions = (counts + 1 / len(_DECIMALS)) / (counts.sum() + 1) * 10.0**-_DECIMALS
        self.spread = max((self._spread(logarithmic) for logarithmic in (False, True)), key=self._fit_of)

    def _fit_of(self, spread: Spread) -> float:
        return float(spread.fits(self.sample, self.own[self.sample]).sum())

    def _gain_of(self, regression: Spread) -> float:
        asked = (self.sample, self.own[self.sample])
        return float(np.nansum(regression.fits(*asked) - self.spread.fits(*asked)))

    def _spread(self, logarithmic: bool) -> Spread:
        warp = _Warp.of(self.column, logarithmic)
        # One very common number, such as 0, says nothing of where the others lie.
        distinct, counts = np.unique(self.own[self.sample], return_counts=True)
        warped = warp.apply(np.repeat(distinct, counts.clip(max=1 + len(self.sample) // _CELLS_PER_REPEAT)))
        centre = np.median(warped)
        spread = Spread(warp, np.broadcast_to(centre, len(self.own)), _reaches(warped - centre), 10.0**-self.decimals)
        return spread.with_best_tails(self.sample, self.own[self.sample])

    def chances(self, numbers: np.ndarray, stray: bool = False) -> np.ndarray:
        """Return the chance that a new number of the column is each of these, or that a wholly wrong one is."""
        spread = self.spread.of_strays() if stray else self.spread
        precisions = self._precisions[_decimals(numbers).clip(min=self.decimals) - _DECIMALS[0]]
        any_cell = np.zeros(len(numbers), dtype=int)  # All cells have the same centre.
        return np.nan_to_num(np.exp(spread.log_density(any_cell, numbers)) * precisions).clip(max=1)

    def regression(self, place: int, columns: Sequence[Column], contexts: Sequence[Context]) -> Spread | None:
        """Predict each cell from its row's other numbers and its groups' medians, by a sum or by a product."""
        others = [other for other, column in enumerate(columns) if column.scale is not None and other != place]
        others = sorted(others, key=lambda other: abs(other - place))[:_MAX_NUMBERS]
        found = []
        for logarithmic in (False, True):
            warp = _Warp.of(self.column, logarithmic)
            terms = [self._term_of(columns[other], logarithmic) for other in others]
            found.append(self._regress(warp, terms))
            warped = warp.apply(self.own)
            medians = [
                _Term(context.columns, _medians_of_others(context.groups, warped))
                for context in contexts[:_MAX_MEDIANS]
            ]
            if medians:  # They are missing in the smallest groups, so they must earn their place.
                found.append(self._regress(warp, medians + terms))
        return max(filter(None, found), key=self._gain_of, default=None)

    def _term_of(self, other: Column, logarithmic: bool) -> _Term:
        numbers = other.by_row(other.numbers[other.codes], missing=np.nan)[self.column.rows]
        return _Term((other.place,), _Warp.of(other, logarithmic).apply(numbers))

    def _regress(self, warp: _Warp, terms: list[_Term]) -> Spread | None:
        """Fit the terms, and drop the idle ones until none is left. None means that they do not help."""
        terms = [term for term in terms if np.isfinite(term.numbers[self.sample]).mean() >= _COVERAGE]
        if not terms:
            return None
        matrix = np.stack([term.numbers for term in terms], axis=1)
        matrix -= np.nanmedian(matrix[self.sample], axis=0)
        widths = np.nanquantile(np.abs(matrix[self.sample]), _BULK, axis=0)
        matrix /= np.where(widths > 0, widths, 1)
        targets = warp.apply(self.own)
        kept = np.arange(len(terms))
        while len(kept):
            cells = self.sample[np.isfinite(matrix[self.sample][:, kept]).all(axis=1)]
            if len(cells) < _CELLS_PER_TERM * (len(kept) + 1):
                kept = kept[:-1]
                continue
            coefficients, effects = _robust_fit(matrix[cells][:, kept], targets[cells])
            centres = coefficients[0] + matrix[:, kept] @ coefficients[1:]
            width = _width(targets[cells] - centres[cells])
            if width > _WORTHWHILE * _width(targets[cells] - np.median(targets[cells])):
                break
            least_effect = _NOTABLE * width + _NEGLIGIBLE * _width(targets[cells] - coefficients[0])
            num_idle = np.count_nonzero(effects <= least_effect)
            if not num_idle:
                places = tuple(dict.fromkeys(place for term in kept for place in terms[term].columns))
                spread = Spread(warp, centres, _reaches(targets[cells] - centres[cells]), self.spread.step, places)
                return spread.with_best_tails(cells, self.own[cells])
            # Not all at once: of two terms that say the same, each is idle only beside the other.
            kept = np.delete(kept, np.argsort(effects)[: (num_idle + 1) // 2])
        return None

    def expected(self, spread: Spread, cells: np.ndarray) -> np.ndarray:
        """Return the centres of these cells, as precisely as the column writes its numbers."""
        return np.round(spread.warp.undo(spread.centres[cells]), self.decimals)

    def slips(self, numbers: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the ``(k, n)`` numbers that each may be a slip for, or NaN, and the chance of one such slip."""
        meant = np.stack(list(_date_slips(numbers) if self.column.has_dates else _number_slips(numbers)))
        return np.round(meant, _DECIMALS[-1]), 1 / len(meant)


def _number_slips(numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Misplace the decimal point, change the sign, and swap each two neighbouring digits."""
    for factor in _FACTORS:
        yield numbers * factor
    sizes = np.abs(numbers)
    leading = np.floor(np.log10(np.where(sizes > 0, sizes, 1)))
    last = 10.0 ** -_decimals(numbers).clip(min=0)
    for digit in range(1, _DIGITS):
        unit = 10.0 ** (leading - digit)
        high, low = np.divmod(np.floor(np.round(sizes / unit, 6)) % 100, 10)
        swapped = sizes + 9 * unit * (low - high)  # 10 low + high, less 10 high + low.
        is_written = unit >= last / 2
        yield np.where(is_written, np.sign(numbers) * swapped, np.nan)


def _date_slips(days: np.ndarray) -> Iterator[np.ndarray]:
    """Swap the day with the month, swap the last digits of the year, and miscount the year or the month."""
    dates = pd.DatetimeIndex(np.nan_to_num(days).astype("datetime64[D]"))
    year, month, day = (np.asarray(part, dtype=int) for part in (dates.year, dates.month, dates.day))
    swapped_year = year + 9 * (year % 10 - year // 10 % 10)
    may_be_month = day <= 12
    variants = [(year, np.where(may_be_month, day, month), np.where(may_be_month, month, day))]
    variants.append((swapped_year, month, day))
    variants += [(year + slip, month, day) for slip in _YEAR_SLIPS]
    variants += [(year, month + slip, day) for slip in (1, -1)]
    for years, months, of_month in variants:
        months_since_epoch = (years - 1970) * 12 + months - 1
        firsts = months_since_epoch.astype("datetime64[M]").astype("datetime64[D]")
        yield np.where(np.isnan(days), np.nan, firsts.astype(float) + of_month - 1)
