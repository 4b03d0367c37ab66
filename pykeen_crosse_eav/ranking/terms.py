"""The final score, taken apart by source."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..graph.queries import Queries


class Terms(NamedTuple):
    """How ``p`` chosen candidates of ``b`` queries differ from a *typical* one, a mean of the unknown ones."""

    #: For each source, the ``(b, p)`` weights. With the ``(b,)`` score of the typical candidate they sum to the scores.
    weights: dict[str, Tensor]
    baseline: Tensor
    #: For each feature that all candidates have, by how much the chosen ones exceed the typical one.
    leads: dict[str, Tensor]


def typical_shares(queries: Queries, scores: Tensor, log_counts: Tensor | None) -> Tensor:
    """Return the ``(b, n)`` share of each candidate in its query's typical one.

    :param log_counts: ``log(1 + n)`` of how often each answers the relation. Beside all entities alike, any answer
        would be explained first by being of the right kind.
    """
    competes = ~queries.known & scores.isfinite()
    competes |= ~competes.any(dim=1, keepdim=True)
    weights = competes * (1 if log_counts is None else log_counts.expm1() + 1 / scores.shape[1])
    return weights / weights.sum(dim=1, keepdim=True)


def mean_of(feature: Tensor, shares: Tensor) -> Tensor:
    """Return the ``(b, 1)`` feature of the typical candidate."""
    return torch.linalg.vecdot(feature, shares).unsqueeze(1)


def lead_of(feature: Tensor, places: Tensor, shares: Tensor) -> Tensor:
    """Return by how much a ``(b, n)`` feature of the ``(b, p)`` chosen candidates exceeds that of the typical one."""
    return feature.gather(1, places) - mean_of(feature, shares)
