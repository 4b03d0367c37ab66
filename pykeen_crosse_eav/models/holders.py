"""Keep the scores of all entities as holders of the commonest values.

PyKEEN's evaluator asks for them once for each test fact, and each attribute maps every entity anew.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ..graph.graph import Graph
from ..graph.schema import slots_of

#: At most so many scores are kept.
_MAX_SCORES = 2**26
#: Once the entities are mapped, so many more of the attribute's values cost as much again.
_AHEAD = 8


class HolderScores:
    """The rows of the commonest pairs, each filled when first needed, for as long as the weights stay the same."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._checksums: Tensor | None = None

    def __reduce__(self) -> tuple[type[HolderScores], tuple[Graph]]:
        return HolderScores, (self.graph,)

    def follow(self, parameters: Iterable[Tensor]) -> None:
        """Forget all scores if the weights have changed. Kernels write to them unseen, so only their sums tell."""
        checksums = torch.stack([weights.detach().sum() for weights in parameters])
        former = self._checksums
        is_alike = former is not None and (former.device, former.dtype) == (checksums.device, checksums.dtype)
        if former is not None and is_alike and torch.equal(former, checksums):
            return
        schema = self.graph.schema
        counts = self.graph.facts[:, 2].bincount(minlength=schema.num_pairs)
        self._checksums = checksums
        self._common = counts.argsort(descending=True, stable=True)[: _MAX_SCORES // schema.num_entities]
        self._attributes = schema.domains.rows()[self._common]
        self._slots = slots_of(self._common, schema.num_pairs)
        with torch.inference_mode(False):  # They are written in any mode.
            self._is_filled = torch.zeros(len(self._common), dtype=torch.bool)
            self._scores = checksums.new_empty(len(self._common), schema.num_entities)

    def of(self, attribute: int, pairs: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the ``(b, entities)`` scores of ``(b,)`` pairs of one attribute, which ``score`` would compute."""
        slots = self._slots[pairs]
        is_kept = torch.isin(slots, self._is_filled.nonzero()[:, 0])
        scores = self._scores.new_empty(len(pairs), self._scores.shape[1])
        scores[is_kept] = self._scores[slots[is_kept]]
        if is_kept.all():
            return scores
        ahead = self._common[(self._attributes == attribute) & ~self._is_filled][:_AHEAD]
        wanted = torch.cat([pairs[~is_kept], ahead]).unique()
        fresh = score(wanted)
        scores[~is_kept] = fresh[torch.searchsorted(wanted, pairs[~is_kept])]
        slots = self._slots[wanted]
        self._scores[slots[slots >= 0]] = fresh[slots >= 0]
        self._is_filled[slots[slots >= 0]] = True
        return scores
