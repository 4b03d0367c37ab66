"""Sort ``(n, 3)`` id triples by one number each. numpy's ``unique`` along an axis takes ten times as long."""

import numpy as np


def triple_keys(triples: np.ndarray) -> np.ndarray:
    """Return a number for each triple, which equal ones share. They sort by head, then relation, then tail."""
    sizes = [int(column.max(initial=0)) + 1 for column in triples.T]
    return np.ravel_multi_index(tuple(triples.T), sizes)


def distinct_triples(triples: np.ndarray) -> np.ndarray:
    """Return each triple once, in sorted order."""
    keys = triple_keys(triples)
    order = np.argsort(keys)
    is_first = np.diff(keys[order], prepend=-1) != 0
    return triples[order[is_first]]
