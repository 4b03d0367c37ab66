"""Judge all cells of a table together: share the blame within each row, and estimate the rates of errors."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from .channel import Channel, Judgement, Rates
from .columns import Column
from .contexts import Dependencies
from .prediction import Prediction

#: What is assumed of a table before it is read.
FIRST_RATES = Rates(mix_up=0.01, slip=0.01)
#: No more of a column is taken to have slipped.
_MAX_SLIP = 0.05
#: Data cannot tell mix-ups from true exceptions to a rule. Exceptions that are rarer than this are taken for mix-ups,
#: and to that end the estimate leans upward by a factor.
_MAX_MIX_UP = 0.01
_LEANING = 2
#: A column's rates lean to the table's as if by so many cells, and the table's to the first ones by so many.
_COLUMN_PRIOR = 300
_TABLE_PRIOR = 30
#: A float holds the exponential of this, with room to spare.
_MAX_LOG = 300
#: A habit needs this share of a table's typos, to which so many of no habit are added.
_MIN_HABIT = 0.1
_HABIT_PRIOR = 20
#: The steps of expectation maximisation.
_ROUNDS = 3
#: A typical cell is the median of about so many.
_MEDIAN_SAMPLE = 1000
#: Where other columns decide a cell, its odds of being wrong round to 0.
_LEAST_ODDS = 1e-9


class Judged(NamedTuple):
    """A column, what predicts it, and what is thought of its cells."""

    prediction: Prediction
    judgement: Judgement

    @property
    def column(self) -> Column:
        """The cells that are judged."""
        return self.prediction.column

    @property
    def typical_score(self) -> float:
        """The median log-odds that a cell is right."""
        odds = self.judgement.odds
        median = float(np.median(odds[:: 1 + len(odds) // _MEDIAN_SAMPLE]))
        return -math.log(max(_LEAST_ODDS, median))


def _reads(judged: Judged, other: int) -> np.ndarray:
    """Flag the terms that read another column."""
    return np.array([other in reading for reading in judged.prediction.readings], dtype=bool)


def _agreement(judged: Judged, other: int) -> np.ndarray:
    """Return the factor, up to 1, by which the terms that read another column lower each cell's chance."""
    return np.exp(judged.judgement.terms[_reads(judged, other)].sum(axis=0).clip(-_MAX_LOG, 0))


def _shared_blame(table: list[Judged], judged: Judged) -> Judged:
    """Excuse each cell as far as another of its row may be the wrong one: a contradiction needs one error only.

    Let the cell's odds be ``a``, and ``a'`` if the other is ignored. If the same contradiction gives the other the
    odds ``b``, the cell's become ``(a + a' b) / (1 + b)``.
    """
    column = judged.column
    judgement = judged.judgement
    odds = judgement.odds
    doubted = judgement.instead.cells
    for other in {place for reading in judged.prediction.readings for place in reading} - {column.place}:
        agreement = _agreement(judged, other)
        alone = judgement.odds * agreement
        # The other cell may also be what made the source of a slip likely.
        support = judgement.instead_terms[_reads(judged, other)].sum(axis=0).clip(min=0)
        alone[doubted] *= 1 - judgement.slipped[doubted] * (1 - np.exp(-support))
        theirs = table[other].judgement.odds * _agreement(table[other], column.place)
        theirs = table[other].column.by_row(theirs, preference=theirs, missing=0)[column.rows]
        is_right = agreement / (agreement + theirs)
        odds = np.minimum(odds, is_right * judgement.odds + (1 - is_right) * alone)
    return judged._replace(judgement=judgement._replace(odds=odds))


def _estimated_rates(judgements: list[Judgement]) -> list[Rates]:
    """Return each column's rates of errors, from the chances that its cells are wrong."""
    sizes = np.array([[len(judgement.odds)] for judgement in judgements])
    counts = np.zeros((len(judgements), len(FIRST_RATES)))
    for place, judgement in enumerate(judgements):
        wrong = judgement.odds / (1 + judgement.odds)
        counts[place] = Rates(mix_up=wrong @ (1 - judgement.slipped), slip=wrong @ judgement.slipped)
    pooled = (counts.sum(axis=0) + _TABLE_PRIOR * np.array(FIRST_RATES)) / (sizes.sum() + _TABLE_PRIOR)
    rates = (counts + _COLUMN_PRIOR * pooled) / (sizes + _COLUMN_PRIOR)
    return [Rates(min(_LEANING * mix_up, _MAX_MIX_UP), min(slip, _MAX_SLIP)) for mix_up, slip in rates]


def _habits(channels: list[Channel]) -> dict[str, float]:
    """Return the characters that many typos write for another, each with its share of the distinct typos."""
    typos = [channel.typos() for channel in channels]
    typed = np.concatenate([characters for characters, _ in typos])
    chances = np.concatenate([of_column for _, of_column in typos])
    shares = pd.Series(chances).groupby(typed).sum() / (chances.sum() + _HABIT_PRIOR)
    return shares[shares >= _MIN_HABIT].drop("", errors="ignore").to_dict()


def judge_table(columns: list[Column], least_examined: int = 0) -> list[Judged]:
    """Judge every cell. The same table always gets the same verdicts.

    :param least_examined: for so many cells of each column, at least, seek the value that was meant.
    """
    if not columns:
        return []
    dependencies = Dependencies(columns, np.random.default_rng(0))
    predictions = [
        Prediction(column, columns, dependencies.contexts_of(column.place), seed=column.place) for column in columns
    ]
    channels = [Channel(prediction, least_examined) for prediction in predictions]
    rates = [FIRST_RATES] * len(columns)
    weights = [channel.first_weights(FIRST_RATES) for channel in channels]
    if habits := _habits(channels):
        for channel in channels:
            channel.adopt(habits)
        weights = [channel.first_weights(FIRST_RATES) for channel in channels]
    for _ in range(_ROUNDS):
        judgements = list(map(Channel.judge, channels, weights, rates, strict=True))
        table = list(map(Judged, predictions, judgements, strict=True))
        table = [_shared_blame(table, judged) for judged in table]
        weights = [1 / (1 + judged.judgement.odds) for judged in table]
        rates = _estimated_rates([judged.judgement for judged in table])
    return table
