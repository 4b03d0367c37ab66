"""Running numbers as evidence: rows that were entered one after another are often alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .structure import MAX_KEY_DIGITS

#: A key falls into a run of each of these lengths, and into another that starts half-way.
_RUNS = (8, 32)
#: A shorter table has too few runs to learn from.
_MIN_ROWS = 100


def runs_of(keys: Sequence[str], entities: Sequence[str], relation: str) -> pd.DataFrame | None:
    """Return facts of text, such as ``16to23``, that name the runs around each key, if the keys are running numbers."""
    if len(keys) < _MIN_ROWS or not all(key.isdecimal() and len(key) <= MAX_KEY_DIGITS for key in keys):
        return None
    numbers = np.array(list(map(int, keys)))
    if np.median(np.diff(np.sort(numbers))) != 1:
        return None
    frames = []
    for length in _RUNS:
        for shift in (0, length // 2):
            starts = numbers - (numbers + shift) % length
            words = [f"{max(start, 0)}to{start + length - 1}" for start in starts.tolist()]
            frames.append(pd.DataFrame({"head": entities, "relation": relation, "tail": words}, dtype=object))
    return pd.concat(frames, ignore_index=True)
