"""Deal an epoch's links and attribute facts into batches."""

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
    """Shuffles both kinds of row, and spreads them evenly over the steps that the more numerous kind needs."""

    def __init__(self, links: Tensor, facts: Tensor, batch_size: int, attribute_share: float) -> None:
        self.links, self.facts, self.batch_size = links, facts, batch_size
        self.facts_per_epoch = math.ceil(attribute_share * len(facts))

    def __len__(self) -> int:
        return math.ceil(max(len(self.links), self.facts_per_epoch) / self.batch_size)

    def __iter__(self) -> Iterator[EAVBatch]:
        links = torch.randperm(len(self.links)).tensor_split(len(self))
        facts = torch.randperm(len(self.facts))[: self.facts_per_epoch].tensor_split(len(self))
        for link_rows, fact_rows in zip(links, facts, strict=True):
            yield EAVBatch(self.links.index_select(0, link_rows), self.facts.index_select(0, fact_rows))
