"""Count the candidates that beat or equal the true answer."""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .launch import is_native, kernel, share

Array = np.ndarray


class RankCounts(NamedTuple):
    """For each row, how many scores are of each kind."""

    above: Tensor
    equal: Tensor
    #: Greater than minus infinity, which marks what is no candidate.
    candidates: Tensor
    nan: Tensor


@kernel
def _count(parts: int, scores: Array, truths: Array, counts: Array) -> None:
    for part in prange(parts):
        first, last = share(len(scores), part, parts)
        for row in range(first, last):
            line = scores[row]
            truth = truths[row]
            above = equal = candidates = nan = np.int32(0)
            for column in range(len(line)):
                score = line[column]
                above = np.int32(above + (score > truth))
                equal = np.int32(equal + (score == truth))
                candidates = np.int32(candidates + (score > np.float32(-np.inf)))
                nan = np.int32(nan + (score != score))
            counts[0, row] = above
            counts[1, row] = equal
            counts[2, row] = candidates
            counts[3, row] = nan


def compare_with_truth(scores: Tensor, truths: Tensor) -> tuple[Tensor, ...]:
    """Return the four masks that :class:`RankCounts` counts."""
    return scores > truths, scores == truths, scores > -torch.inf, scores.isnan()


def count_ranks(scores: Tensor, truths: Tensor) -> RankCounts:
    """Compare ``(b, n)`` scores with ``(b,)`` true scores, in one pass."""
    if not is_native(scores):
        return RankCounts(*(mask.sum(dim=1) for mask in compare_with_truth(scores, truths.unsqueeze(1))))
    counts = torch.empty(4, len(scores), dtype=torch.long)
    _count(scores.contiguous(), truths.contiguous(), counts)
    return RankCounts(*counts)
