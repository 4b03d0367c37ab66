"""From scores to ranks."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import NaNScoreError
from ..kernels.known import Known
from ..kernels.ranks import compare_with_truth, count_ranks


class Ranks(NamedTuple):
    """``(b,)`` ranks with and without the other true answers, and whether the answer was a candidate at all."""

    raw: Tensor
    filtered: Tensor
    answerable: Tensor


def rank(scores: Tensor, answers: Tensor, known: Known) -> Ranks:
    """Rank column ``answers[i]`` of each row of ``(b, n)`` scores. Ties get their mean rank.

    An answer of -1 or with a score of minus infinity is no candidate, and ranks one past the last.

    :param known: the columns of each row's true answers, its own among them.
    """
    device = scores.device
    answers = answers.to(scores.device)
    truths = scores.new_full((len(scores),), -torch.inf)
    listed = (answers >= 0).nonzero()[:, 0]
    truths[listed] = scores[listed, answers[listed]]
    counts = count_ranks(scores, truths)
    if counts.nan.any():
        raise NaNScoreError(
            f"The model scored NaN {int(counts.nan.sum())} times. If training diverged, lower the learning rate."
        )
    lists = known.lists().to(device)
    rows = lists.rows()
    masks = compare_with_truth(scores[rows, lists.items], truths[rows])[:3]
    above, equal, candidates = (rows[mask].bincount(minlength=len(scores)) for mask in masks)
    answerable = truths > -torch.inf
    raw = torch.where(answerable, counts.above + (counts.equal + 1).double() / 2, counts.candidates + 1)
    filtered = raw - torch.where(answerable, above + (equal - 1).double() / 2, candidates)
    return Ranks(raw.cpu(), filtered.cpu(), answerable.cpu())
