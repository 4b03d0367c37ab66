"""Learned correlations for values: our generalisation of the papers' AC."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from ..graph.graph import Graph, as_segments, incidence
from ..kernels.comparison import Comparison
from ..kernels.elementwise import dropout
from ..kernels.pairwise import compare_lists
from ..kernels.ragged import gather_rows, weighted_sums
from ..kernels.segments import SameLists, Segments
from .attributes import value_cross_entropy
from .tables import Table

#: An entity is described by at most so many neighbours, those with the fewest links, and so many of their values.
_MAX_NEIGHBOURS, _MAX_VALUES = 64, 128
#: A neighbour with fewer links than this is no feature itself: the network would learn its few entities by heart.
_POPULAR = 30
#: The weights are scaled by this, so that they learn more slowly than the embeddings whose rate they share.
PACE = 0.3
_DIM, _HIDDEN_SHARE, _DROPOUT, _MAX_RIVALS = 256, 0.2, 0.3, 256
#: The network's share of the final score. Without links, the embeddings know nothing that it does not.
_SHARE_WITHOUT_LINKS, _SHARE_WITH_LINKS = 0.95, 0.65


def _keep_largest(matrix: scipy.sparse.csr_array, limit: int) -> scipy.sparse.csr_array:
    """Keep the ``limit`` largest entries of each row."""
    entries, kept = matrix.tocoo(), np.ones(matrix.nnz, dtype=bool)
    crowded = np.flatnonzero(np.diff(matrix.indptr)[entries.row] > limit)
    order = crowded[np.lexsort((-entries.data[crowded], entries.row[crowded]))]
    kept[order] = crowded - matrix.indptr[entries.row[crowded]] < limit
    return scipy.sparse.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), shape=matrix.shape)


def _unit_rows(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return scipy.sparse.diags_array(np.maximum(matrix.power(2).sum(axis=1), 1e-12) ** -0.5) @ matrix


class Bags(NamedTuple):
    """For each entity, a list of features and their weights."""

    features: Segments
    weights: Tensor

    def select(self, rows: Tensor) -> "Bags":
        """Return the bags of these entities."""
        places = self.features.locate(rows)
        return Bags(places.through(self.features.items), self.weights.index_select(0, places.items))

    def sum(self, table: Table) -> Tensor:
        """Return each bag's weighted sum of a table's rows."""
        return weighted_sums(table.weight, self.features, self.weights)


def even_bags(features: Segments) -> Bags:
    """Weigh each list's features equally, with squares that sum to 1."""
    return Bags(features, features.spread(features.lengths.rsqrt()))


def _surroundings(graph: Graph) -> tuple[Bags, Tensor]:
    """Describe each entity by its kinds of link, its neighbours' values and its popular neighbours. List those too."""
    size, (heads, relations, tails) = graph.schema.num_entities, graph.links.T
    starts, ends = torch.cat([heads, tails]), torch.cat([tails, heads])
    kinds = incidence(starts, torch.cat([2 * relations, 2 * relations + 1]), (size, 2 * graph.schema.num_relations))
    adjacent = incidence(starts[starts != ends], ends[starts != ends], (size, size)).sign()
    degrees = adjacent.sum(axis=0)
    neighbours = _keep_largest(adjacent @ scipy.sparse.diags_array(1 / np.log(2 + degrees)), _MAX_NEIGHBOURS)
    popular = np.flatnonzero(degrees >= _POPULAR)
    blocks = (neighbours[start : start + 2**15] @ graph.holdings for start in range(0, size, 2**15))
    values = scipy.sparse.vstack([_keep_largest(block, _MAX_VALUES) for block in blocks], format="csr")
    features = [_unit_rows(kinds.log1p()), _unit_rows(values), _unit_rows(neighbours)[:, popular]]
    return Bags(*as_segments(scipy.sparse.hstack(features, format="csr"))), torch.from_numpy(popular)


class LearnedValues(nn.Module):
    """A small network that predicts an entity's values from what surrounds it.

    It reads the entity's other values, its kinds of link, its neighbours and their values. It is trained by hiding a
    fifth of an entity's values and predicting them. It has no vector of the entity's own, so it serves new ones too.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, schema = graph, graph.schema
        table = functools.partial(Table, shape=_DIM, initializer=functools.partial(nn.init.normal_, std=0.05 / PACE))
        self.own, self.answers = table(schema.num_pairs), table(schema.num_pairs)
        self.surroundings, self.popular = _surroundings(graph)
        self.around = table(2 * schema.num_relations + schema.num_pairs + len(self.popular))
        self.asked = Table(schema.num_attributes, shape=_DIM, initializer=torch.zeros_like)
        self.mix = nn.Linear(_DIM, _DIM)
        self.holders = graph.held.lengths.nonzero().view(-1)
        self.attribute_of_pair = schema.domains.rows()
        linked = min(1.0, len(graph.links) / len(graph.facts))
        self.share = (1 - linked) * _SHARE_WITHOUT_LINKS + linked * _SHARE_WITH_LINKS

    def around_from(self, other: "LearnedValues") -> Tensor:
        """Return ``around`` as a network of fewer facts learned it. Newly popular entities get zeros."""
        fixed = self.around.max_id - len(self.popular)
        rows = torch.cat([torch.arange(fixed), fixed + torch.searchsorted(self.popular, other.popular)])
        weights = other.around.weight.detach()
        return weights.new_zeros(self.around.weight.shape).index_copy_(0, rows.to(weights.device), weights)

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
        return value_cross_entropy(self.graph, facts, functools.partial(self._logits, queries), _MAX_RIVALS)

    def score_without(self, facts: Tensor) -> Tensor:
        """Score the whole domain for (entity, attribute, pair) training facts of one attribute, each of them hidden."""
        held = self.graph.held.select(facts[:, 0])
        states = self._states(facts[:, 0], held.keep(held.items != held.spread(facts[:, 2])))
        pairs = SameLists.of(self.graph.schema.domains.locate(facts[:1, 1]).items, len(facts))
        return self._logits(self._queries(states, facts[:, 1]), pairs)

    def adjust(self, scores: Tensor, entities: Tensor, attributes: Tensor, pairs: Segments) -> Tensor:
        """Return the weighted mean of the embeddings' scores and the network's."""
        states = self._states(entities, self.graph.held.select(entities))
        return scores.lerp(self._logits(self._queries(states, attributes), pairs), self.share)
