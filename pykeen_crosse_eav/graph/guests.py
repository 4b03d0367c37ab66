"""Entities that are asked about without joining the graph.

A *guest* has edges that lead into the graph, and none that leads to it. So it changes no count, and no guest meets
another.
"""

import functools

import numpy as np
import torch
from torch import Tensor

from ..kernels.paths import Fans, Neighbours
from ..kernels.segments import Segments
from .graph import Graph, as_segments, incidence
from .index import AnswerIndex
from .paths import PathIndex, index_edges
from .schema import Schema
from .traits import EntityTraits


def edges_of(triples: Tensor, schema: Schema) -> Tensor:
    """Return ``(n, 3)`` facts as (start, label, end) edges from their heads, and links from their tails too."""
    forward = triples * torch.tensor([1, 2, 1])
    is_link = schema.attribute_of[triples[:, 1]] < 0
    return torch.cat([forward, forward[is_link].flip(1) + torch.tensor([0, 1, 0])])


def facts_of(edges: Tensor) -> Tensor:
    """Return the fact that each of ``(n, 3)`` edges stands for."""
    is_backward = edges[:, 1:2] % 2 == 1
    return torch.where(is_backward, edges.flip(1), edges) // torch.tensor([1, 2, 1])


def _joined(first: Tensor, second: Tensor) -> Tensor:
    """Return the offsets of two runs of lists, one after the other."""
    return torch.cat([first, first[-1] + second[1:]])


class _GuestPaths(PathIndex):
    """The host's edges, followed by those of the guests. All rules and counts are the host's."""

    def __init__(self, host: PathIndex, edges: Tensor, count: int) -> None:
        """``edges`` start at the guests, numbered from 0, and end at the host's nodes."""
        self.host = host
        self.stop = host.stop
        neighbours, self._own = index_edges(edges, count, self.stop)
        self.neighbours = Neighbours(
            torch.cat([host.neighbours.nodes, neighbours.nodes]),
            _joined(host.neighbours.offsets, neighbours.offsets),
            torch.cat([host.neighbours.labels, neighbours.labels]),
        )
        # A last fan is empty, and belongs to no node. It stands for each token that only guests hold.
        empty = torch.zeros(2, dtype=torch.long)
        self.fans = Fans(
            torch.cat([host.fans.labels, self._own.labels, empty[:1]]),
            _joined(host.fans.offsets, self._own.offsets),
            torch.cat([host.fans.ends, self._own.ends]),
            _joined(_joined(host.fans.starts, self._own.starts), empty),
        )
        self.label_sizes = host.label_sizes
        self.label_starts = host.label_starts

    @functools.cached_property
    def tokens(self) -> Tensor:
        labels = Segments(self._own.ends, self._own.starts).spread(self._own.labels)
        first, last = self.host.fans_of(self._own.ends, labels ^ 1)
        return torch.cat([self.host.tokens, first.where(first < last, len(self.fans.labels) - 1)])

    @functools.cached_property
    def _rules(self) -> tuple[Segments, Tensor]:
        return self.host.rules, self.host.hits

    @functools.cached_property
    def trials(self) -> Tensor:
        return self.host.trials


class GuestGraph(Graph):
    """A view of a graph in which guests, and they alone, can be asked for tails."""

    has_guests = True

    def __init__(self, host: Graph, edges: Tensor, count: int, traits: EntityTraits | None = None) -> None:
        """Add ``count`` guests, numbered from 0 in their traits, and in ``(n, 3)`` edges as :func:`edges_of` makes."""
        self.host = host
        self.training = host.training
        self._own_traits = host.traits.select(np.full(count, -1)) if traits is None else traits
        self.schema = host.schema
        self.has_inverses = host.has_inverses
        self.links = host.links
        self.facts = host.facts
        #: The guests' ids run from ``first`` to below ``size``, after all of the host's nodes.
        self.first = host.num_nodes
        self.size = self.first + count
        self.edges = edges + torch.tensor([self.first, 0, 0])
        self._own_links, self._own_facts = self.schema.split(facts_of(self.edges[self.edges[:, 1] % 2 == 0]))
        self._answer_indexes = {}

    @functools.cached_property
    def traits(self) -> EntityTraits:
        return self._own_traits.select(np.arange(self.size) - self.first)

    def answer_index(self, column: int) -> AnswerIndex:
        if column not in self._answer_indexes:
            places = torch.searchsorted(self.schema.link_candidates(column), self._own_links[:, column].contiguous())
            self._answer_indexes[column] = AnswerIndex(self._own_links, column, places, self.size)
        return self._answer_indexes[column]

    @functools.cached_property
    def value_index(self) -> AnswerIndex:  # type: ignore[override]
        return AnswerIndex(self._own_facts, 2, self.schema.places_of(self._own_facts), self.size)

    @functools.cached_property
    def held(self) -> Segments:
        guests, _, pairs = self._own_facts.T
        return as_segments(incidence(guests, pairs, (self.size, self.schema.num_pairs)))[0]

    @functools.cached_property
    def paths(self) -> PathIndex:
        guests, labels, ends = self.edges.T
        edges = torch.stack([guests - self.first, labels, self.tail_nodes(labels // 2, ends)], dim=1)
        return _GuestPaths(self.host.paths, edges, self.size - self.first)
