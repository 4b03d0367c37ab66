"""Score the candidates of queries with any PyKEEN model."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from pykeen.models import Model
from torch import Tensor

from ..errors import NaNScoreError
from ..graph.graph import Graph
from ..graph.index import AnswerIndex
from ..kernels.known import Known
from ..models.links import HEAD, RELATION, TAIL, TARGETS

#: Queries are scored in blocks of about this many scores.
_BLOCK = 2**21


class Scored(NamedTuple):
    """Some queries of one kind, with the scores of their common candidates."""

    #: Which of the asked queries these are, and their ``(b, 3)`` stored ids.
    rows: Tensor
    queries: Tensor
    column: int
    #: ``value``, ``entity`` or ``relation``, and whether a query can have one answer only.
    kind: str
    single: bool
    #: ``(k,)`` ids, their ``(b, k)`` scores, and which of them the training facts give as answers.
    candidates: Tensor
    scores: Tensor
    known: Tensor


def mask_of(known: Known, width: int) -> Tensor:
    """Return ``(b, width)`` flags of the known answers."""
    lists, mask = known.lists(), torch.zeros(len(known.starts), width, dtype=torch.bool)
    mask[lists.rows(), lists.items] = True
    return mask


class Scorer:
    """A model and the facts that it was trained on."""

    def __init__(self, model: Model, graph: Graph) -> None:
        self.model, self.graph, self.schema = model.eval(), graph, graph.schema
        self._indexes: dict[int, AnswerIndex] = {}

    def _link_index(self, column: int) -> AnswerIndex:
        if column not in self._indexes:
            links, size = self.graph.links, self.schema.num_entities
            places = torch.searchsorted(self.link_candidates(column), links[:, column].contiguous())
            self._indexes[column] = AnswerIndex(links, column, places, size)
        return self._indexes[column]

    def link_candidates(self, column: int) -> Tensor:
        """Return the sorted ids that may stand in a column of a link."""
        return self.schema.link_relations if column == RELATION else self.schema.link_entities

    @functools.cached_property
    def _is_single(self) -> Tensor:
        """Columns × relations: whether no training query has two answers. A few facts prove that of no link."""
        single, links = torch.zeros(3, self.schema.num_relations, dtype=torch.bool), self.graph.links
        count = functools.partial(torch.bincount, minlength=self.schema.num_relations)
        for column in (HEAD, TAIL):
            repeated = links[self._link_index(column).known_for(links).counts > 1, RELATION]
            single[column] = (count(repeated) == 0) & (count(links[:, RELATION]) >= 50)
        single[TAIL, self.schema.attribute_relations] = ~self.schema.multi_valued
        return single

    def is_single(self, relation: int) -> bool:
        """Tell whether a head has room for one tail only."""
        return bool(self._is_single[TAIL, relation])

    def score(self, queries: Tensor, column: int, hide: bool = False) -> Iterator[Scored]:
        """Score every candidate for one column of ``(b, 3)`` queries. An attribute is asked for its tail only.

        :param hide: the queries are training facts. Treat each as unknown, as far as the model can forget it.
        """
        if column == RELATION:
            groups = torch.full((len(queries),), -1)
        else:
            attributes = self.schema.attribute_of[queries[:, RELATION]]
            groups = torch.where(attributes >= 0, attributes, -1 - self._is_single[column, queries[:, RELATION]].long())
        groups, order = groups.sort(stable=True)
        distinct, sizes = groups.unique_consecutive(return_counts=True)
        for group, members in zip(distinct.tolist(), order.split(sizes.tolist()), strict=False):
            candidates = self.link_candidates(column) if group < 0 else self.schema.domain(group)
            # Each query also takes a few vectors, however few its candidates.
            for rows in members.split(max(1, _BLOCK // (len(candidates) + 512))) if len(candidates) else ():
                yield self._score_block(rows, queries[rows], column, group, candidates, hide)

    def _score_block(
        self, rows: Tensor, queries: Tensor, column: int, group: int, candidates: Tensor, hide: bool
    ) -> Scored:
        if group >= 0:
            facts = queries.clone()
            facts[:, RELATION] = group
            kind, single, known = "value", not self.schema.multi_valued[group], self.graph.value_index.known_for(facts)
        else:
            kind, single = "relation" if column == RELATION else "entity", group == -2
            known = self._link_index(column).known_for(queries)
        mask = mask_of(known, len(candidates))
        if hide:
            mask &= candidates != queries[:, column : column + 1]
        with torch.no_grad():
            if hide and group >= 0 and (learned := getattr(self.model, "learned_values", None)):
                scores = learned.score_without(self.schema.split(queries)[1]).view(mask.shape).cpu()
            else:
                scores = self._predict(queries, column, candidates)
        if scores.isnan().any():
            raise NaNScoreError("The model scored NaN. If training diverged, lower the learning rate.")
        return Scored(rows, queries, column, kind, single, candidates, scores, mask)

    def _predict(self, queries: Tensor, column: int, ids: Tensor) -> Tensor:
        if column != RELATION and ids is self.schema.link_entities:  # To score all spares a copy of their vectors.
            scores = self.model.predict(queries, TARGETS[column]).float().cpu()
            return scores if len(ids) == scores.shape[1] else scores.index_select(1, ids)
        ids = ids * 2 if column == RELATION and self.model.use_inverse_triples else ids
        return self.model.predict(queries, TARGETS[column], ids=ids.to(self.model.device)).float().cpu()
