"""The training facts of a model, indexed on first use."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..declaration import Declaration
from ..errors import InputError
from ..kernels.draws import cover_unknown
from ..kernels.segments import Segments
from .index import AnswerIndex, TrainingIndex
from .paths import PathIndex
from .schema import Schema, label_maps, slots_of
from .traits import EntityTraits


def incidence(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """Count how often each (row, column) occurs."""
    return scipy.sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows.numpy(), columns.numpy())), shape=shape)


def as_segments(matrix: scipy.sparse.csr_array) -> tuple[Segments, Tensor]:
    """Return the columns that each row of a sparse matrix holds, and their entries."""
    lists = Segments(torch.from_numpy(matrix.indices).long(), torch.from_numpy(matrix.indptr).long())
    return lists, torch.from_numpy(matrix.data).float()


class Graph:
    """Links and attribute facts on the CPU. It is made from training facts alone, so nothing held out can leak."""

    #: Whether this is a view with guests, for which an embedding has no vectors.
    has_guests = False

    def __init__(self, training: CoreTriplesFactory, schema: Schema) -> None:
        if not training.num_triples:
            raise InputError("The training graph is empty: there is no fact to learn from.")
        self.schema = schema
        self.has_inverses = training.create_inverse_triples
        #: ``(n, 3)`` stored links, and ``(m, 3)`` facts as (entity, attribute, pair).
        self.links, self.facts = schema.split(training.mapped_triples)
        self.training = training
        self._indexes: dict[int, TrainingIndex] = {}
        self._answer_indexes: dict[int, AnswerIndex] = {}
        #: The counts of the rules that came with a saved model.
        self.saved_counts: Mapping[str, Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        stored = {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
        return stored | {"_indexes": {}, "_answer_indexes": {}}

    @functools.cached_property
    def traits(self) -> EntityTraits:
        """The entities' words, and the exact numbers of the known facts."""
        return EntityTraits.of_factory(self.training)

    @functools.cached_property
    def targets(self) -> list[int] | None:
        """The relations that the user wants predicted. None means that none was named."""
        relations = label_maps(self.training)[1]
        named = Declaration.of_factory(self.training).targets or ()
        return [relations[name] for name in named if name in relations] or None

    def is_of(self, factory: CoreTriplesFactory) -> bool:
        """Tell whether a factory holds just these facts."""
        own = self.training
        is_alike = (factory.num_entities, factory.real_num_relations) == (own.num_entities, own.real_num_relations)
        return is_alike and torch.equal(factory.mapped_triples, own.mapped_triples)

    def link_rows(self, links: Tensor) -> Tensor:
        """Return links as the model sees them. With inverses, relation r is 2r, and 2r + 1 runs backwards."""
        if not self.has_inverses:
            return links
        rows = links.repeat(2, 1)
        rows[:, 1] *= 2
        backward = rows[len(links) :]
        backward[:, 0] = links[:, 2]
        backward[:, 1] += 1
        backward[:, 2] = links[:, 0]
        return rows

    @functools.cached_property
    def candidates(self) -> tuple[Tensor, Tensor, Tensor]:
        """What may stand in each column of a link row."""
        relations = self.schema.link_relations
        if self.has_inverses:
            relations = (2 * relations.unsqueeze(1) + torch.arange(2)).view(-1)
        return self.schema.link_entities, relations, self.schema.link_entities

    @functools.cached_property
    def slots(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each column, every id's place among the candidates."""
        entities = slots_of(self.candidates[0], self.schema.num_entities)
        return entities, slots_of(self.candidates[1], self.schema.num_relations * (1 + self.has_inverses)), entities

    def link_index(self, column: int) -> TrainingIndex:
        """Return the known answers for one column of link rows, as places among its candidates."""
        if column not in self._indexes:
            rows = self.link_rows(self.links)
            pool = Segments.from_matrix(self.candidates[column].unsqueeze(0))
            slots = self.slots[column][rows[:, column]]
            self._indexes[column] = TrainingIndex(rows, column, slots, self.schema.num_entities, pool)
        return self._indexes[column]

    def forget_link_indexes(self) -> None:
        """Free the indexes that only training reads."""
        self._indexes = {}

    def answer_index(self, column: int) -> AnswerIndex:
        """Return the known answers for one column of stored links, as places among the schema's candidates."""
        if column not in self._answer_indexes:
            places = torch.searchsorted(self.schema.link_candidates(column), self.links[:, column].contiguous())
            self._answer_indexes[column] = AnswerIndex(self.links, column, places, self.schema.num_entities)
        return self._answer_indexes[column]

    @functools.cached_property
    def value_index(self) -> TrainingIndex:
        """The values known for (entity, attribute, ...) rows, as places in the attribute's domain. It draws pairs."""
        pools = Segments(torch.arange(self.schema.num_pairs), self.schema.domains.offsets)
        return TrainingIndex(self.facts, 2, self.schema.places_of(self.facts), self.schema.num_entities, pools)

    def cover_wrong_pairs(self, facts: Tensor, limit: int, device: torch.device) -> tuple[Segments, Tensor]:
        """List the pairs of each fact's attribute that its entity lacks, as :func:`cover_unknown` does."""
        known = self.value_index.known_for(facts)
        sizes = self.schema.domain_sizes[facts[:, 1]]
        places, weights = cover_unknown(known, sizes, limit, device)
        return Segments(places.items + places.spread(self.schema.domains.offsets[facts[:, 1]]), places.offsets), weights

    def tail_nodes(self, relations: Tensor, tails: Tensor) -> Tensor:
        """Return the nodes of :attr:`paths` for these tails. A literal value has a node apart from its namesake's."""
        return tails + self.schema.num_entities * self.schema.is_literal[relations]

    @property
    def num_nodes(self) -> int:
        """The number of nodes of :attr:`paths`."""
        return self.schema.num_entities * (1 + bool(self.schema.is_literal.any()))

    @property
    def triples(self) -> Tensor:
        """All facts as ``(n, 3)`` stored ids."""
        entities, attributes, pairs = self.facts.T
        columns = [entities, self.schema.attribute_relations[attributes], self.schema.domains.items[pairs]]
        return torch.cat([self.links, torch.stack(columns, dim=1)])

    @functools.cached_property
    def paths(self) -> PathIndex:
        """Links and attribute facts alike as edges, and the rules that they bear out."""
        edges = self.links
        if len(self.facts):
            edges = self.triples
            edges[:, 2] = self.tail_nodes(edges[:, 1], edges[:, 2])
        paths = PathIndex(edges, self.num_nodes, self.schema.num_relations)
        paths.restore(self.saved_counts)
        return paths

    @property
    def rule_counts(self) -> Mapping[str, Tensor]:
        """The counts of the rules, if they are at hand."""
        return self.paths.counts if "paths" in vars(self) else self.saved_counts

    @functools.cached_property
    def holdings(self) -> scipy.sparse.csr_array:
        """Entities × pairs: 1 where the entity has the value."""
        return incidence(self.facts[:, 0], self.facts[:, 2], (self.schema.num_entities, self.schema.num_pairs)).sign()

    @functools.cached_property
    def held(self) -> Segments:
        """Each entity's sorted pairs."""
        return as_segments(self.holdings)[0]

    @functools.cached_property
    def together(self) -> scipy.sparse.csr_array:
        """Pairs × pairs: how many entities have both."""
        return (self.holdings.T @ self.holdings).tocsr().sorted_indices()
