"""Deal an epoch's links and attribute facts into batches."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor


class EAVBatch(NamedTuple):
    """``(n, 3)`` link rows with the model's relation ids, and ``(m, 3)`` facts as (entity, attribute, pair)."""

    links: Tensor
    facts: Tensor

    @property
    def size(self) -> int:
        """The number of rows of both kinds."""
        return len(self.links) + len(self.facts)

    def part(self, start: int, stop: int) -> "EAVBatch":
        """Return a sub-batch, counting the links first."""
        skipped = len(self.links)
        return EAVBatch(self.links[start:stop], self.facts[max(0, start - skipped) : max(0, stop - skipped)])


class EAVBatches:
    """Shuffles both kinds of row, and spreads them evenly over the steps that the more numerous kind needs.

    A kind that would fill less than half a batch comes in fewer steps: each visit has a fixed cost.
    """

    def __init__(self, links: Tensor, facts: Tensor, batch_size: int, attribute_share: float) -> None:
        self.kinds = ((links, len(links)), (facts, math.ceil(attribute_share * len(facts))))
        self.batch_size = batch_size

    def __len__(self) -> int:
        return math.ceil(max(count for _, count in self.kinds) / self.batch_size)

    @property
    def mean_size(self) -> float:
        """The number of rows in an average batch."""
        return sum(count for _, count in self.kinds) / len(self)

    def _deal(self, rows: Tensor, count: int) -> Iterator[Tensor]:
        steps = len(self)
        visits = min(steps, max(1, 2 * count // self.batch_size))
        order = torch.randperm(len(rows))
        stops = [(step * visits // steps) * count // visits for step in range(steps + 1)]
        return (rows.index_select(0, order[start:stop]) for start, stop in itertools.pairwise(stops))

    def __iter__(self) -> Iterator[EAVBatch]:
        return map(EAVBatch, *(self._deal(*kind) for kind in self.kinds))
