"""Deal an epoch's links and attribute facts into batches."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..kernels.segments import Segments

#: At most so many links of one query come together. A hub's would otherwise fill a batch, and pull it one way.
_MAX_RUN = 32


class EAVBatch(NamedTuple):
    """``(n, 3)`` link rows with the model's relation ids, and ``(m, 3)`` facts as (entity, attribute, pair)."""

    links: Tensor
    facts: Tensor

    @property
    def size(self) -> int:
        """The number of rows of both kinds."""
        return len(self.links) + len(self.facts)

    def part(self, start: int, stop: int) -> EAVBatch:
        """Return a sub-batch, counting the links first."""
        skipped = len(self.links)
        return EAVBatch(self.links[start:stop], self.facts[max(0, start - skipped) : max(0, stop - skipped)])


def _shuffled_runs(links: Tensor) -> Tensor:
    order = torch.randperm(len(links))
    keys, by_key = (links[order, 0] << 32 | links[order, 1]).sort(stable=True)
    sizes = keys.unique_consecutive(return_counts=True)[1]
    starts = (Segments.from_ranges(torch.zeros_like(sizes), sizes).items % _MAX_RUN == 0).nonzero()[:, 0]
    runs = Segments(order[by_key], torch.nn.functional.pad(starts, (0, 1), value=len(links)))
    return runs.select(torch.randperm(len(starts))).items


class EAVBatches:
    """Shuffles both kinds of row, and spreads them evenly over the steps that the more numerous kind needs.

    A kind that would fill less than half a batch comes in fewer steps: each visit has a fixed cost.
    """

    def __init__(
        self, links: Tensor, facts: Tensor, batch_size: int, attribute_share: float, by_query: bool = False
    ) -> None:
        """``by_query`` keeps the links of one head and relation together."""
        self.kinds = [(links, len(links)), (facts, math.ceil(attribute_share * len(facts)))]
        self.batch_size = batch_size
        self.by_query = by_query

    def drop_last(self) -> None:
        """Leave out, anew in each epoch, the rows that would not fill a batch."""
        most = max(count for _, count in self.kinds) // self.batch_size * self.batch_size
        self.kinds = [(rows, min(count, most)) for rows, count in self.kinds]

    def __len__(self) -> int:
        return math.ceil(max(count for _, count in self.kinds) / self.batch_size)

    @property
    def mean_size(self) -> float:
        """The number of rows in an average batch."""
        return sum(count for _, count in self.kinds) / max(1, len(self))

    def _deal(self, rows: Tensor, count: int, by_query: bool = False) -> Iterator[Tensor]:
        steps = len(self)
        visits = min(steps, max(1, 2 * count // self.batch_size))
        order = _shuffled_runs(rows) if by_query else torch.randperm(len(rows))
        stops = [(step * visits // steps) * count // visits for step in range(steps + 1)]
        return (rows.index_select(0, order[start:stop]) for start, stop in itertools.pairwise(stops))

    def __iter__(self) -> Iterator[EAVBatch]:
        return map(EAVBatch, self._deal(*self.kinds[0], self.by_query), self._deal(*self.kinds[1]), strict=True)
