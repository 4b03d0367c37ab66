"""The chance of a value in a cell, given the rest of its row, from counts that leave the cell out.

It is the value's share of its column, times a factor for each context. The factors' exponents are learned by telling
the cells from values drawn at random (noise-contrastive estimation), so no sum over a domain is needed.
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit

from .columns import Column, Guesses, best_two
from .contexts import Context
from .numbers import Numbers, Spread
from .spelling import Characters

#: Stands in for a chance of 0, whose logarithm could not be summed.
TINY = 1e-250
#: The strengths that are tried for a group's prior, in cells.
_PRIORS = 4.0 ** np.arange(-4, 7)
#: The exponents are fitted on at most so many cells, each against so many random values.
_SAMPLE = 3000
_NOISE = 3
#: The precision of the prior on an exponent. It shares the weight among contexts that say the same.
_SHRINKAGE = 3.0
#: One context moves the log-odds by at most so much, before its exponent.
_MAX_TERM = 20.0
#: Added to a group's count of a value, and to the count that is expected, so that a small group says little.
_PSEUDO_COUNT = 0.5


class GroupCounts:
    """How often each value occurs in each group of a context. A cell counts by the chance that it is right."""

    def __init__(self, column: Column, context: Context) -> None:
        self.column = column
        self.context = context
        #: Each cell's group. Group 0 has the cells that belong to none.
        self.groups = context.groups.astype(np.int64) + 1
        # A pair is a group with a value. Each cell has one, as a place among the keys.
        self.pairs, keys = pd.factorize(self.groups * len(column.labels) + column.codes)
        self.keys = pd.Index(keys)

    def _of_others(self, weights: np.ndarray) -> np.ndarray:
        """Sum over the group of each cell, without the cell's own row."""
        is_by_row = self.column.is_list and self.context.columns != (self.column.place,)
        own = np.bincount(self.column.rows, weights)[self.column.rows] if is_by_row else weights
        return (np.bincount(self.groups, weights)[self.groups] - own).clip(min=0)

    def count(self, weights: np.ndarray, newness: np.ndarray) -> None:
        """Count anew, with these weights of the cells, and the chance that each was drawn as a new value."""
        self.weights = np.where(self.groups > 0, weights, 0)
        self.hits = np.append(np.bincount(self.pairs, self.weights), 0)
        self.trials = self._of_others(self.weights)
        # A group of many values is open to new ones. In a group of one value, a stray is no precedent.
        agreeing = self._of_others(self.weights * self.hits[self.pairs])
        agreement = agreeing / ((self.trials + TINY) * (self.trials + self.weights) + TINY)
        self.openness = self._of_others(self.weights * newness) * (1 - agreement).clip(min=0)

    def _hits_of(self, guesses: Guesses, novelties: np.ndarray) -> np.ndarray:
        """Count the other cells of each guess's group that have its value. One with a new value has a share in all."""
        pairs = self.keys.get_indexer(self.groups[guesses.cells] * len(self.column.labels) + guesses.codes)
        own = np.where(pairs == self.pairs[guesses.cells], self.weights[guesses.cells], 0)
        hits = np.where(guesses.codes < 0, 0, self.hits[pairs] - own).clip(min=0)
        return hits + self.openness[guesses.cells] * novelties

    def fit_prior(self, guesses: Guesses, shares: np.ndarray, novelties: np.ndarray) -> None:
        """Choose how strongly a group leans to the column's shares, by the likelihood of some cells."""
        hits = self._hits_of(guesses, novelties)
        trials = self.trials[guesses.cells]
        chances = (hits + _PRIORS[:, None] * shares) / (trials + _PRIORS[:, None])
        self.prior = _PRIORS[np.argmax(np.log(chances) @ self.weights[guesses.cells])]

    def log_lifts(self, guesses: Guesses, shares: np.ndarray, novelties: np.ndarray) -> np.ndarray:
        """Return ``(2, n)`` logarithms of how much likelier each guess is in its group than in the column.

        By the first, a group speaks against any value that it lacks. By the second, only against one that is so
        common that the group should have had it.
        """
        hits = self._hits_of(guesses, novelties)
        trials = self.trials[guesses.cells]
        strict = (hits / shares + self.prior) / (trials + self.prior)
        lenient = (hits + _PSEUDO_COUNT) / (trials * shares + _PSEUDO_COUNT)
        return np.log([strict, lenient])

    def commonest(self, cells: np.ndarray) -> Guesses:
        """Return the two commonest values in the group of each cell."""
        groups, codes = np.divmod(self.keys.to_numpy(), len(self.column.labels))
        is_asked = np.isin(groups, self.groups[cells], kind="table") & (groups > 0)
        of_groups = best_two(groups[is_asked], self.hits[:-1][is_asked], int(groups.max()) + 1)
        best = of_groups[self.groups[cells]].ravel()
        is_found = best >= 0
        return self.column.guesses(np.repeat(cells, 2)[is_found], codes[is_asked][best[is_found]])


class Prediction:
    """Predicts the true values of one column."""

    def __init__(self, column: Column, table: list[Column], contexts: list[Context], seed: int) -> None:
        self.column = column
        self.random = np.random.default_rng(seed)
        self.group_counts = [GroupCounts(column, context) for context in contexts]
        #: The codes of the values that are no numbers.
        self.words = np.flatnonzero(np.isnan(column.numbers))
        self.characters = Characters(column.labels[self.words]) if len(self.words) else None
        self.numbers = Numbers(column, self.random) if len(self.words) < len(column.labels) else None
        self.regression: Spread | None = None
        #: The chance that a new value of the column is each of its values, and that a wholly wrong one is.
        self.novelties = np.zeros(len(column.labels))
        self.strays = np.zeros(len(column.labels))
        if self.numbers is not None:
            self.regression = self.numbers.regression(column.place, table, contexts)
            self.novelties = self.numbers.chances(column.numbers)
            self.strays = self.numbers.chances(column.numbers, stray=True)
        #: The columns that each term reads.
        self.readings = [context.columns for context in contexts]
        # Until the data tell better, the contexts are taken to repeat each other, and a regression to hold as fitted.
        usual = [1 / len(contexts) for _ in contexts]
        if self.regression is not None:
            self.readings.append(self.regression.columns)
            usual.append(1.0)
        self._usual_exponents = np.outer([1, 1, 0], usual).ravel()
        #: One for each of the three features of each term.
        self.exponents = self._usual_exponents
        self.count(np.ones(len(column)))

    def count(self, weights: np.ndarray) -> None:
        """Count the values anew, each cell by the chance that it is right."""
        self.weights = weights
        self.totals = np.bincount(self.column.codes, weights, len(self.column.labels))
        #: How far each value is a true one.
        self.reality = self.totals / self.column.counts
        if self.characters is not None:
            self.strays[self.words] = self.characters.chances(self.reality[self.words])
            share = (self.reality[self.words].sum() + TINY) / (self.reality.sum() + TINY)
            self.novelties[self.words] = share * self.strays[self.words]
        seen = (self.totals - self.reality) / max(self.totals.sum() - 1, 1) + TINY
        new = self.novelties + TINY

        def loss(logit: float) -> float:
            prior = log_expit(logit) + log_expit(-logit)
            return -prior - self.totals @ np.log(expit(logit) * new + expit(-logit) * seen)

        #: The share of cells that are drawn as new values and not copied, and the same among those of each value.
        self.novelty = expit(minimize_scalar(loss, bounds=(-_MAX_TERM, _MAX_TERM), options={"xatol": 0.01}).x)
        self.newness = self.novelty * new / (self.novelty * new + (1 - self.novelty) * seen)

    def _novelties_of(self, guesses: Guesses) -> np.ndarray:
        novelties = self.novelties[guesses.codes]
        if self.numbers is not None and (is_new := guesses.codes < 0).any():
            novelties[is_new] = self.numbers.chances(guesses.numbers[is_new])
        return novelties

    def shares(self, guesses: Guesses) -> np.ndarray:
        """Return the chance of each guess in a row of which nothing is known."""
        own = self.weights[guesses.cells]
        counts = self.totals[guesses.codes] - own * (guesses.codes == self.column.codes[guesses.cells])
        seen = np.where(guesses.codes < 0, 0, counts.clip(min=0)) / np.maximum(self.totals.sum() - own, 1)
        return (1 - self.novelty) * seen + self.novelty * self._novelties_of(guesses) + TINY

    def _features(self, guesses: Guesses, shares: np.ndarray) -> np.ndarray:
        """Return ``(3, terms, n)``: what each term says for the guesses, and in two ways what it says against them."""
        novelties = self._novelties_of(guesses)
        lifts = np.zeros((2, len(self.readings), len(shares)))
        for term, counts in enumerate(self.group_counts):
            lifts[:, term] = counts.log_lifts(guesses, shares, novelties)
        if self.numbers is not None and self.regression is not None:
            asked = (guesses.cells, guesses.numbers)
            lifts[0, -1] = np.nan_to_num(self.regression.log_density(*asked) - self.numbers.spread.log_density(*asked))
        return np.concatenate([lifts[:1].clip(0, _MAX_TERM), lifts.clip(-_MAX_TERM, 0)])

    def fit(self, weights: np.ndarray, intact: np.ndarray, mix_up_rate: float) -> None:
        """Count with these weights of the cells, and learn how far to trust each term.

        :param intact: the chance that each cell has not slipped. Of those, ``mix_up_rate`` follow no context.
        """
        self.count(weights)
        if not self.readings:
            return
        column = self.column
        cells = self.random.permutation(len(column))[:_SAMPLE]
        real = column.guesses(cells, column.codes[cells])
        for counts in self.group_counts:
            counts.count(weights, self.newness[column.codes])
            counts.fit_prior(real, self.shares(real), self._novelties_of(real))
        self._fit_exponents(real, intact, mix_up_rate)

    def _fit_exponents(self, real: Guesses, intact: np.ndarray, mix_up_rate: float) -> None:
        """Learn to tell what some cells hold from values that are drawn at random."""
        column = self.column
        cells = real.cells
        # Half of the noise is spread evenly over the values, or the rare ones would never be tried.
        usual = (self.totals + TINY) / (self.totals + TINY).sum()
        drawn = (usual + (self.reality + TINY) / (self.reality + TINY).sum()) / 2
        codes = np.concatenate([real.codes, self.random.choice(len(drawn), _NOISE * len(cells), p=drawn)])
        guesses = column.guesses(np.tile(cells, 1 + _NOISE), codes)
        signs = np.where(np.arange(len(codes)) < len(cells), 1.0, -1.0)
        features = self._features(guesses, self.shares(guesses)).reshape(-1, len(codes))
        offsets = np.log(usual / drawn / _NOISE)[codes]
        counted = intact[guesses.cells]

        def loss(exponents: np.ndarray) -> tuple[float, np.ndarray]:
            true = exponents @ features + np.log1p(-mix_up_rate)
            observed = np.logaddexp(true, np.log(mix_up_rate))
            margins = signs * (observed + offsets)
            slopes = counted * signs * expit(-margins) * np.exp(true - observed)
            departures = exponents - self._usual_exponents
            value = _SHRINKAGE * departures @ departures / 2 - counted @ log_expit(margins)
            return value, _SHRINKAGE * departures - features @ slopes

        bounds = [(0, None)] * len(self.exponents)
        self.exponents = minimize(loss, self.exponents, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5).x

    def chances(self, guesses: Guesses) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance of each guess, and ``(terms, n)`` logarithms of what each term multiplies it by."""
        shares = self.shares(guesses)
        features = self._features(guesses, shares)
        terms = np.einsum("kt,ktn->tn", self.exponents.reshape(features.shape[:2]), features)
        return np.exp(np.minimum(np.log(shares) + terms.sum(axis=0), 0)) + TINY, terms
