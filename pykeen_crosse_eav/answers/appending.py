"""How probable it is that a list lacks a value, by the company that the value keeps in other lists.

A table's cells are held out whole, so calibration never meets a list with a value missing, and cannot tell.
"""

import numpy as np
import torch
from torch import Tensor

from ..graph.graph import Graph
from ..graph.paths import SMOOTHING
from ..kernels.segments import Segments

#: Lists that are asked to grow are taken to miss this share of their values, which is what is held out by default.
_MISSING_SHARE = 0.2


class Company:
    """How often the values of one attribute come together."""

    def __init__(self, graph: Graph, attribute: int) -> None:
        start, stop = graph.schema.domains.offsets[attribute : attribute + 2].tolist()
        holdings = graph.holdings[:, start:stop]
        self._domain = graph.schema.domain(attribute).numpy()
        self._together = (holdings.T @ holdings).tocsr()
        self._counts = self._together.diagonal()

    def chances(self, lists: Segments, values: Tensor) -> Tensor:
        """Return the chance that each of ``(b,)`` values is true and missing from its list of known values."""
        listed = np.searchsorted(self._domain, lists.items.numpy())
        asked = np.searchsorted(self._domain, lists.spread(values).numpy())
        confidences = self._together[listed, asked] / (self._counts[listed] + SMOOTHING)
        best = np.zeros(len(values), dtype=np.float32)
        np.maximum.at(best, lists.rows().numpy(), confidences)
        # Of the lists that lack the value, this share would have lost it.
        lost = best / (1 - best) * _MISSING_SHARE / (1 - _MISSING_SHARE)
        return torch.from_numpy(np.minimum(best, lost))
