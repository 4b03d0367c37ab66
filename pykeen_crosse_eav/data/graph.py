"""The training facts of a model, indexed on first use."""

import functools
from typing import Any

import numpy as np
import scipy.sparse
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import InputError
from ..kernels.known import Known
from ..kernels.segments import Segments
from .index import AnswerIndex
from .schema import Schema, slots_of


def incidence(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """Count how often each (row, column) occurs."""
    return scipy.sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows.numpy(), columns.numpy())), shape=shape)


def as_segments(matrix: scipy.sparse.csr_array) -> tuple[Segments, Tensor]:
    """Return the columns that each row of a sparse matrix holds, and their entries."""
    lists = Segments(torch.from_numpy(matrix.indices).long(), torch.from_numpy(matrix.indptr).long())
    return lists, torch.from_numpy(matrix.data).float()


class Graph:
    """Links and attribute facts on the CPU. It is made from training facts alone, so nothing held out can leak."""

    def __init__(self, training: CoreTriplesFactory, schema: Schema) -> None:
        if not training.num_triples:
            raise InputError("The training graph is empty: there is no fact to learn from.")
        self.schema, self.has_inverses = schema, training.create_inverse_triples
        #: ``(n, 3)`` stored links, and ``(m, 3)`` facts as (entity, attribute, pair).
        self.links, self.facts = schema.split(training.mapped_triples)
        self._indexes: dict[int, AnswerIndex] = {}

    def __getstate__(self) -> dict[str, Any]:
        stored = {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
        return stored | {"_indexes": {}}

    def link_rows(self, links: Tensor) -> Tensor:
        """Return links as the model sees them. With inverses, relation r is 2r, and 2r + 1 runs backwards."""
        if not self.has_inverses:
            return links
        forward = links * torch.tensor([1, 2, 1])
        return torch.cat([forward, forward.flip(1) + torch.tensor([0, 1, 0])])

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

    def known_answers(self, rows: Tensor, column: int) -> Known:
        """Return the known answers for one column of these link rows, as places among its candidates."""
        if column not in self._indexes:
            known = self.link_rows(self.links)
            slots = self.slots[column][known[:, column]]
            self._indexes[column] = AnswerIndex(known, column, slots, self.schema.num_entities)
        return self._indexes[column].known_for(rows)

    @functools.cached_property
    def _value_index(self) -> AnswerIndex:
        places = self.facts[:, 2] - self.schema.domains.offsets[self.facts[:, 1]]
        return AnswerIndex(self.facts, 2, places, self.schema.num_entities)

    def known_values(self, facts: Tensor) -> Known:
        """Return the values known for each (entity, attribute, ...) row, as places in the attribute's domain."""
        return self._value_index.known_for(facts)

    def draw_wrong_pairs(self, facts: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """Draw ``(b, draws)`` pairs of each fact's attribute that its entity lacks, and tell which rows have any."""
        places, possible = self.known_values(facts).draw_unknown(self.schema.domain_sizes[facts[:, 1]], draws)
        return places + self.schema.domains.offsets[facts[:, 1:2]], possible

    def cover_wrong_pairs(self, facts: Tensor, limit: int) -> tuple[Segments, Tensor]:
        """List such pairs, or an even sample of ``limit``, and tell how many each listed one stands for."""
        places, weights = self.known_values(facts).cover_unknown(self.schema.domain_sizes[facts[:, 1]], limit)
        return Segments(places.items + places.spread(self.schema.domains.offsets[facts[:, 1]]), places.offsets), weights

    @functools.cached_property
    def holdings(self) -> scipy.sparse.csr_array:
        """Entities × pairs: 1 where the entity has the value."""
        return incidence(self.facts[:, 0], self.facts[:, 2], (self.schema.num_entities, self.schema.num_pairs)).sign()
