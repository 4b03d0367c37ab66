"""Find the best few of many scores. ``torch.topk`` takes five times as long, needs a masked copy, and splits ties."""

import numpy as np
from numba import prange
from torch import Tensor

from .launch import helper, kernel, share

Array = np.ndarray
#: Scores are looked at in runs of so many, most of which hold none of the best.
_RUN = 64


@helper
def _replace_least(heap: Array, value: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = value


@helper
def _any_above(scores: Array, bar: float) -> bool:
    found = False
    for place in range(len(scores)):
        found |= scores[place] > bar
    return found


@helper
def find_bar(scores: Array, flags: Array, flag: bool, heap: Array) -> float:
    """Return the ``len(heap)``-th best of the scores that have this flag, or minus infinity."""
    heap[:] = -np.inf
    for start in range(0, len(scores), _RUN):
        if _any_above(scores[start : start + _RUN], heap[0]):
            for place in range(start, min(start + _RUN, len(scores))):
                if flags[place] == flag and scores[place] > heap[0]:
                    _replace_least(heap, scores[place])
    return heap[0]


@kernel
def _mark(parts: int, flag: bool, count: int, scores: Array, flags: Array, chosen: Array) -> None:
    for part in prange(parts):
        heap = np.empty(count + 1, dtype=np.float32)
        first, last = share(len(scores), part, parts)
        for row in range(first, last):
            line = scores[row]
            flagged = flags[row]
            marks = chosen[row]
            bar = find_bar(line, flagged, flag, heap)
            for place in range(len(line)):
                marks[place] |= (line[place] > bar) & (flagged[place] == flag)


def mark_best(scores: Tensor, flags: Tensor, flag: bool, count: int, chosen: Tensor) -> None:
    """Set ``chosen`` at each row's best ``count`` of the ``(b, n)`` scores that have this flag.

    Scores that tie across the cut are all left out, so that equal candidates are treated alike.
    """
    _mark(flag, count, scores.contiguous(), flags, chosen)
