"""How probable a fill must be for the fills of its column to be right so often."""

import math
from collections.abc import Sequence

import numpy as np

#: Fewer fills than this tell nothing of a precision.
_MIN_FILLS = 20
#: Precisions are told apart in so many steps.
_STEPS = 500

#: For one relation: rising precisions, each with the least probability at which held-out fills reach it.
Record = list[tuple[float, float]]


def record_of(probabilities: np.ndarray, are_right: np.ndarray) -> Record:
    """Sum up the answers to held-out gaps. One more wrong answer is counted, so that a few promise little."""
    order = np.argsort(-probabilities, kind="stable")
    falling = probabilities[order]
    counts = np.arange(1, len(order) + 1)
    precisions = np.floor(_STEPS * are_right[order].cumsum() / (counts + 1)) / _STEPS
    # A threshold cannot part equal probabilities.
    is_cut = (np.diff(falling, append=-1) < 0) & (counts >= _MIN_FILLS)
    precisions = precisions[is_cut][::-1]
    rising = falling[is_cut][::-1]
    best, firsts = np.unique(np.maximum.accumulate(precisions), return_index=True)
    return list(zip(best.tolist(), rising[firsts].tolist(), strict=True))


def least_probability(record: Sequence[Sequence[float]], precision: float) -> float:
    """Return the lowest threshold that reaches a precision, or infinity."""
    return next((least for reached, least in record if reached >= precision), math.inf)


def are_too_few(count: int, precision: float) -> bool:
    """Tell whether so many held-out gaps could not show a precision even if all were answered rightly."""
    return count < _MIN_FILLS or count / (count + 1) < precision
