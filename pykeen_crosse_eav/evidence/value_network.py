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
from ..kernels.dropout import dropout
from ..kernels.pairwise import compare_lists
from ..kernels.ragged import gather_rows
from ..kernels.segments import SameLists, Segments
from ..models.attributes import value_cross_entropy
from ..training.presets import batch_size_for
from .cases import Case, Ground
from .grounds import counted_effects, neighbour_grounds, path_grounds, rule_grounds, usual_ground
from .networks import PACE, Bags, Network, even_bags, gelu, random_matrix
from .source import Features, Knowledge, Linear

#: An entity is described by at most so many neighbours, those with the fewest links, and so many of their values.
_MAX_NEIGHBOURS = 64
_MAX_VALUES = 128
#: A neighbour with fewer links than this is no feature itself: the network would learn its few entities by heart.
_POPULAR = 30
_DIM = 256
_DROPOUT = 0.3
#: Training hides this share of an entity's values, and ranks each among at most so many negatives.
_HIDDEN_SHARE = 0.2
_MAX_NEGATIVES = 256


def _keep_largest(matrix: scipy.sparse.csr_array, limit: int) -> scipy.sparse.csr_array:
    """Keep the ``limit`` largest entries of each row."""
    entries = matrix.tocoo()
    kept = np.ones(matrix.nnz, dtype=bool)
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


def _target_flags(graph: Graph) -> Tensor:
    """Flag the attributes that are to be predicted."""
    relations = graph.schema.attribute_relations
    return torch.isin(relations, relations if graph.targets is None else torch.tensor(graph.targets))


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
        matrix = functools.partial(random_matrix, dim=_DIM, spread=0.05 / PACE)
        self.own = matrix(schema.num_pairs)
        self.answers = matrix(schema.num_pairs)
        self.surroundings, self.popular = _surroundings(self.graph)
        self.around = matrix(2 * schema.num_relations + schema.num_pairs + len(self.popular))
        self.asked = matrix(schema.num_attributes, spread=0.0)
        self.mix = nn.Linear(_DIM, _DIM)
        self.attribute_of_pair = schema.domains.rows()
        self.is_target = _target_flags(self.graph)
        #: The entity of each fact that is learned, and each of those entities once.
        self.learned = self.graph.facts[self.is_target[self.graph.facts[:, 1]], 0]
        self.holders = self.learned.unique()

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return bool(_target_flags(knowledge.graph)[knowledge.graph.facts[:, 1]].any())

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
        size = batch_size_for(len(self.learned))
        return epochs * -(-len(self.learned) // size), size

    def _states(self, entities: Tensor, held: Segments) -> Tensor:
        around = self.surroundings.select(entities)
        around = Bags(around.features, dropout(around.weights, _DROPOUT, self.training))
        return self._mixed(even_bags(held).sum(self.own) + around.sum(self.around))

    def _mixed(self, sums: Tensor) -> Tensor:
        states = dropout(PACE * sums, _DROPOUT, self.training)
        return states.add(self.mix(states.relu()), alpha=PACE)

    def _queries(self, states: Tensor, attributes: Tensor) -> Tensor:
        return dropout(gelu(states.add(self.asked(attributes), alpha=PACE)), _DROPOUT, self.training)

    def _logits(self, queries: Tensor, pairs: Segments) -> Tensor:
        return compare_lists(Comparison("dot", PACE), queries, self.answers.weight, pairs)

    def loss(self, size: int) -> Tensor:
        """Return the summed cross-entropy of about ``size`` values, hidden from random entities."""
        count = max(1, round(size * len(self.holders) / (_HIDDEN_SHARE * len(self.learned))))
        entities = self.holders[torch.randint(len(self.holders), (count,))]
        held = self.graph.held.select(entities)
        hidden = torch.rand(len(held.items)) < _HIDDEN_SHARE
        asked = hidden & self.is_target[self.attribute_of_pair[held.items]]
        rows = held.rows()[asked]
        pairs = held.items[asked]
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

    @torch.no_grad()
    def grounds(self, case: Case) -> list[Ground]:
        """Leave out each of the entity's values in turn, then all that its links bring, and then everything."""
        start, label, _ = case.edge
        schema = self.graph.schema
        rules = case.rules
        attribute = int(schema.attribute_of[label // 2])
        entity = torch.tensor([start])
        pairs = self.graph.held.select(entity).items
        inputs = self.own.weight[pairs] * max(1, len(pairs)) ** -0.5
        inputs = torch.cat([inputs, self.surroundings.select(entity).sum(self.around), torch.zeros(1, _DIM)])
        sums = torch.cat([torch.zeros(1, _DIM), inputs.sum(dim=0) - inputs])
        vectors = self._queries(self._mixed(sums), torch.tensor([attribute]))
        answers = self.answers.weight[slice(*schema.domains.offsets[attribute : attribute + 2].tolist())]
        own = answers[torch.searchsorted(schema.domain(attribute), case.candidate)] - answers.mean(dim=0)
        of_nothing, *without, of_all = (vectors @ own).tolist()
        *of_values, of_links = (of_all - logit for logit in without)
        labels = 2 * schema.attribute_relations[self.attribute_of_pair[pairs]]
        values = zip(labels.tolist(), schema.domains.items[pairs].tolist(), strict=True)
        by_value = dict(zip(values, of_values, strict=True))
        held = zip(rules.labels.tolist(), (rules.ends % schema.num_entities).tolist(), strict=True)
        effects = np.array([by_value.get(value, 0.0) for value in held])
        return [
            *rule_grounds(case, rules, effects),
            *self._link_grounds(case, of_links),
            usual_ground(case, of_nothing),
        ]

    def _link_grounds(self, case: Case, effect: float) -> list[Ground]:
        """Share the effect of the links among the paths and the rules that start with one."""
        is_link = self.graph.schema.attribute_of.numpy()[case.rules.labels // 2] < 0
        if not is_link.any():
            return []
        found = [*path_grounds(case), *rule_grounds(case, case.rules, counted_effects(case.rules) * is_link)]
        found = [ground for ground in found if (ground.effect or 0) * effect > 0]
        total = sum(ground.effect or 0 for ground in found)
        shared = [ground._replace(effect=effect * (ground.effect or 0) / total) for ground in found]
        return shared or neighbour_grounds(case, effect)
