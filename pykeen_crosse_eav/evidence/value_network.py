"""A network for values: our generalisation of the papers' AC."""

import functools
from typing import Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from ..graph.graph import Graph, as_segments, incidence
from ..graph.guests import GuestGraph, edges_of
from ..graph.origins import NEW, Origins, carried, places_among
from ..graph.queries import VALUE_TASK, Queries
from ..kernels.comparison import Comparison
from ..kernels.elementwise import dropout
from ..kernels.pairwise import compare_lists
from ..kernels.ragged import gather_rows
from ..kernels.segments import SameLists, Segments
from ..models.attributes import value_cross_entropy
from ..training.presets import batch_size_for
from .networks import PACE, Bags, Network, even_bags, table_of
from .source import Features, Knowledge, Linear

#: An entity is described by at most so many neighbours, those with the fewest links, and so many of their values.
_MAX_NEIGHBOURS, _MAX_VALUES = 64, 128
#: A neighbour with fewer links than this is no feature itself: the network would learn its few entities by heart.
_POPULAR = 30
_DIM = 256
_DROPOUT = 0.3
#: Training hides this share of an entity's values, and ranks each among at most so many negatives.
_HIDDEN_SHARE = 0.2
_MAX_NEGATIVES = 256


def _keep_largest(matrix: scipy.sparse.csr_array, limit: int) -> scipy.sparse.csr_array:
    """Keep the ``limit`` largest entries of each row."""
    entries, kept = matrix.tocoo(), np.ones(matrix.nnz, dtype=bool)
    crowded = np.flatnonzero(np.diff(matrix.indptr)[entries.row] > limit)
    order = crowded[np.lexsort((-entries.data[crowded], entries.row[crowded]))]
    kept[order] = crowded - matrix.indptr[entries.row[crowded]] < limit
    return scipy.sparse.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), shape=matrix.shape)


def _unit_rows(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return scipy.sparse.diags_array(np.maximum(matrix.power(2).sum(axis=1), 1e-12) ** -0.5) @ matrix


def _adjacency(edges: Tensor, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    starts, _, ends = edges[edges[:, 0] != edges[:, 2]].T
    return incidence(starts, ends, shape).sign()


def _surroundings(graph: Graph, guests: GuestGraph | None = None) -> tuple[Bags, Tensor]:
    """Describe each entity, or guest, by its kinds of link, its neighbours' values and its popular neighbours.

    :returns: the descriptions, and the popular entities.
    """
    schema = graph.schema
    size = schema.num_entities
    edges = edges_of(graph.links, schema)
    adjacent = _adjacency(edges, (size, size))
    degrees = adjacent.sum(axis=0)
    if guests is not None:
        size = guests.size
        edges = guests.edges[schema.attribute_of[guests.edges[:, 1] // 2] < 0]
        adjacent = _adjacency(edges, (size, schema.num_entities))
    kinds = incidence(edges[:, 0], edges[:, 1], (size, 2 * schema.num_relations))
    neighbours = _keep_largest(adjacent @ scipy.sparse.diags_array(1 / np.log(2 + degrees)), _MAX_NEIGHBOURS)
    popular = np.flatnonzero(degrees >= _POPULAR)
    blocks = (neighbours[start : start + 2**15] @ graph.holdings for start in range(0, size, 2**15))
    values = scipy.sparse.vstack([_keep_largest(block, _MAX_VALUES) for block in blocks], format="csr")
    features = [_unit_rows(kinds.log1p()), _unit_rows(values), _unit_rows(neighbours)[:, popular]]
    return Bags(*as_segments(scipy.sparse.hstack(features, format="csr"))), torch.from_numpy(popular)


class ValueNetwork(Network):
    """A small network that predicts an entity's values from what surrounds it.

    It reads the entity's other values, its kinds of link, its neighbours and their values. It is trained by hiding a
    fifth of an entity's values and predicting them. It has no vector of the entity's own, so it serves new ones too.
    """

    name = "value_network"
    tasks = (VALUE_TASK,)
    linear = {"score": Linear(prior=1.5, nominees=64)}  # noqa: RUF012

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        schema = self.graph.schema
        table = functools.partial(table_of, dim=_DIM, spread=0.05 / PACE)
        self.own = table(schema.num_pairs)
        self.answers = table(schema.num_pairs)
        self.surroundings, self.popular = _surroundings(self.graph)
        self.around = table(2 * schema.num_relations + schema.num_pairs + len(self.popular))
        self.asked = table(schema.num_attributes, spread=0.0)
        self.mix = nn.Linear(_DIM, _DIM)
        self.holders = self.graph.held.lengths.nonzero().view(-1)
        self.attribute_of_pair = schema.domains.rows()

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.facts) > 0

    def adopt(self, trained: Self, origins: Origins) -> None:
        """New values, and entities that have become popular, get the mean vector."""
        num_kinds = 2 * self.graph.schema.num_relations
        popular = places_among(trained.popular, origins.entities[self.popular])
        first_popular = num_kinds + trained.graph.schema.num_pairs
        blocks = [(0, torch.arange(num_kinds)), (num_kinds, origins.pairs), (first_popular, popular)]
        around = torch.cat([torch.where(rows == NEW, NEW, start + rows) for start, rows in blocks])
        state = trained.state_dict()
        for name, rows in {"own": origins.pairs, "answers": origins.pairs, "around": around}.items():
            state[f"{name}._embeddings.weight"] = carried(getattr(trained, name).weight, rows)
        self.load_state_dict(state)

    def hosting(self, guests: GuestGraph) -> Self:
        source = super().hosting(guests)
        source.surroundings = _surroundings(self.graph, guests)[0]
        return source

    def plan(self, epochs: int) -> tuple[int, int]:
        size = batch_size_for(len(self.graph.facts))
        return epochs * -(-len(self.graph.facts) // size), size

    def _states(self, entities: Tensor, held: Segments) -> Tensor:
        around = self.surroundings.select(entities)
        around = Bags(around.features, dropout(around.weights, _DROPOUT, self.training))
        states = dropout(PACE * (even_bags(held).sum(self.own) + around.sum(self.around)), _DROPOUT, self.training)
        return states.add(self.mix(states.relu()), alpha=PACE)

    def _queries(self, states: Tensor, attributes: Tensor) -> Tensor:
        return dropout(nn.functional.gelu(states.add(self.asked(attributes), alpha=PACE)), _DROPOUT, self.training)

    def _logits(self, queries: Tensor, pairs: Segments) -> Tensor:
        return compare_lists(Comparison("dot", PACE), queries, self.answers.weight, pairs)

    def loss(self, size: int) -> Tensor:
        """Return the summed cross-entropy of about ``size`` values, hidden from random entities."""
        count = max(1, round(size * len(self.holders) / (_HIDDEN_SHARE * len(self.graph.facts))))
        entities = self.holders[torch.randint(len(self.holders), (count,))]
        held = self.graph.held.select(entities)
        hidden = torch.rand(len(held.items)) < _HIDDEN_SHARE
        rows, pairs = held.rows()[hidden], held.items[hidden]
        facts = torch.stack([entities[rows], self.attribute_of_pair[pairs], pairs], dim=1)
        states = self._states(entities, held.keep(~hidden))
        queries = self._queries(gather_rows(states, rows), facts[:, 1])
        return value_cross_entropy(self.graph, facts, functools.partial(self._logits, queries), _MAX_NEGATIVES)

    def survey(self, queries: Queries) -> Features:
        held = self.graph.held.select(queries.anchors)
        if queries.hides:
            held = held.keep(held.items != held.spread(self.graph.schema.split(queries.triples)[1][:, 2]))
        vectors = self._queries(self._states(queries.anchors, held), queries.attributes)
        return {"score": self._logits(vectors, SameLists.of(queries.pairs, len(queries))).view(len(queries), -1)}
