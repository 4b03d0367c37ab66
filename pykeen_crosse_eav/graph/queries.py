"""Queries in batches that share their candidates, with what the known facts say of them."""

import dataclasses
import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from ..kernels.known import Known
from .graph import Graph

#: The columns of a triple.
HEAD, RELATION, TAIL = range(3)
#: What a query asks for: an end of a link, an attribute's value, or the link between two entities.
TASKS = LINK_TASK, VALUE_TASK, RELATION_TASK = ("link", "value", "relation")
#: A batch has about so many scores. Each query counts for some more, as it takes a few vectors in any case.
_BATCH_SCORES = 2**21
_SCORES_OF_ANY_QUERY = 1024


def fold_of(entities: Tensor, count: int) -> Tensor:
    """Spread entities over so many folds by a hash, as ids may follow a pattern."""
    return (entities * 2654435761 >> 16) % count


def mask_of(known: Known, width: int) -> Tensor:
    """Return ``(b, width)`` flags of the known answers."""
    lists = known.lists()
    mask = torch.zeros(len(known.starts), width, dtype=torch.bool)
    mask[lists.rows(), lists.items] = True
    return mask


@dataclasses.dataclass(frozen=True)
class Queries:
    """``b`` queries of one task that have the same ``n`` candidates."""

    graph: Graph
    task: str
    #: Which of the asked queries these are, their ``(b, 3)`` stored ids, and the column that they ask for.
    rows: Tensor
    triples: Tensor
    column: int
    #: The ``(n,)`` sorted ids of the candidates, and ``(b, n)`` flags on those that are known answers.
    candidates: Tensor
    known: Tensor
    #: Whether each triple is itself a known fact, which counts as unknown. Otherwise the asked column means nothing.
    hides: bool

    def __len__(self) -> int:
        return len(self.triples)

    @functools.cached_property
    def anchors(self) -> Tensor:
        """The ``(b,)`` entities that the queries start from."""
        return self.triples[:, TAIL if self.column == HEAD else HEAD].contiguous()

    @functools.cached_property
    def labels(self) -> Tensor:
        """The ``(b,)`` labels of the edges that lead from the anchors to the answers. 0 if that is the question."""
        if self.task == RELATION_TASK:
            return torch.zeros(len(self), dtype=torch.long)
        return 2 * self.triples[:, RELATION] + (self.column == HEAD)

    @functools.cached_property
    def nodes(self) -> Tensor:
        """The ``(n,)`` nodes of candidate entities or values in the graph's paths."""
        if self.task == LINK_TASK:
            return self.candidates
        return self.graph.tail_nodes(self.triples[0, RELATION], self.candidates)

    @functools.cached_property
    def hidden_nodes(self) -> Tensor:
        """The ``(b,)`` nodes at the end of the edges that count as unknown, or -1."""
        if not self.hides:
            return torch.full((len(self),), -1)
        return self.graph.tail_nodes(self.triples[:, RELATION], self.triples[:, self.column])

    @functools.cached_property
    def attributes(self) -> Tensor:
        """The ``(b,)`` attributes of queries for values, which are all one. A link has -1."""
        return self.graph.schema.attribute_of[self.triples[:, RELATION]]

    @functools.cached_property
    def pairs(self) -> Tensor:
        """The ``(n,)`` pairs of candidate values."""
        return self.graph.schema.domains.offsets[self.attributes[0]] + torch.arange(len(self.candidates))

    def nodes_at(self, places: Tensor) -> Tensor:
        """Return the nodes at ``(b, k)`` places among the candidates. A place of -1 gives -1."""
        return torch.where(places >= 0, self.nodes[places], -1)


def batches_of(graph: Graph, triples: Tensor, column: int, hides: bool = False) -> Iterator[Queries]:
    """Ask ``(b, 3)`` triples for one column. An attribute is asked for its tail only."""
    schema = graph.schema
    relations = torch.zeros_like(triples[:, 0]) if column == RELATION else triples[:, RELATION]
    attributes = torch.full_like(relations, -1) if column == RELATION else schema.attribute_of[relations]
    # Queries of one relation share work, so they come together.
    order = ((attributes + 1) * schema.num_relations + relations).argsort(stable=True)
    distinct, sizes = attributes[order].unique_consecutive(return_counts=True)
    for attribute, members in zip(distinct.tolist(), order.split(sizes.tolist()), strict=False):
        task = VALUE_TASK if attribute >= 0 else RELATION_TASK if column == RELATION else LINK_TASK
        candidates = schema.domain(attribute) if attribute >= 0 else schema.link_candidates(column)
        if not len(candidates):
            continue
        for rows in members.split(max(1, _BATCH_SCORES // (len(candidates) + _SCORES_OF_ANY_QUERY))):
            asked = triples[rows]
            known = mask_of(_known_answers(graph, asked, column, attribute), len(candidates))
            if hides:
                known &= candidates != asked[:, column : column + 1]
            yield Queries(graph, task, rows, asked, column, candidates, known, hides)


def _known_answers(graph: Graph, triples: Tensor, column: int, attribute: int) -> Known:
    if attribute < 0:
        return graph.answer_index(column).known_for(triples)
    facts = triples.clone()
    facts[:, RELATION] = attribute
    return graph.value_index.known_for(facts)
