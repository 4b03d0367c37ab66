"""Choose the candidates that are worth a closer look."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..evidence.source import Linear
from ..graph.queries import Queries
from ..kernels.shortlist import mark_best

#: So many of a query's known answers are listed beside the unknown ones, and take no place from them.
_KNOWN_NOMINEES = 16


def longest_shortlist(features: Iterable[Linear]) -> int:
    """Return how many candidates these features can nominate for a query that hides no fact."""
    return sum(feature.nominees for feature in features) + _KNOWN_NOMINEES


def make_shortlist(nominations: Sequence[tuple[Tensor, int]], queries: Queries) -> Tensor:
    """Unite the best candidates by each of some features. No weight has a say, so no held-out fact has.

    :param nominations: ``(b, n)`` features, each with the number of its nominees. The first names the known answers.
    :returns: ``(b, k)`` rising places among the candidates, and -1 after them.
    """
    known = queries.known
    if known.shape[1] <= sum(count for _, count in nominations):
        return torch.arange(known.shape[1]).expand(len(known), -1).contiguous()
    chosen = torch.zeros_like(known)
    for feature, count in nominations:
        mark_best(feature, known, False, count, chosen)
    mark_best(nominations[0][0], known, True, _KNOWN_NOMINEES, chosen)
    if queries.hides:
        chosen |= queries.candidates == queries.triples[:, queries.column, None]
    rows, places = map(torch.from_numpy, np.divmod(np.flatnonzero(chosen.numpy()), known.shape[1]))
    lengths = rows.bincount(minlength=len(known))
    is_filled = torch.arange(max(1, int(lengths.max()))) < lengths.unsqueeze(1)
    return torch.full(is_filled.shape, -1).masked_scatter_(is_filled, places)
