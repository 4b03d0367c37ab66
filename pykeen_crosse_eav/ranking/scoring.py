"""Score the candidates of queries with any PyKEEN model."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from pykeen.models import Model
from torch import Tensor

from ..errors import NaNScoreError
from ..evidence.embedding import score_candidates
from ..graph.graph import Graph
from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, Queries, batches_of
from ..models.base import sigmoid_of_candidates
from .model import RankedModel

#: Fewer links than this do not show that a relation has room for one answer only.
_MIN_LINKS = 50
#: A relation stays single-valued if no more than this share of its queries, stray facts, have a second answer.
STRAY_SHARE = 0.02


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

    @classmethod
    def of(cls, queries: Queries, scores: Tensor, single: bool) -> Scored:
        """Join a batch of queries with its scores."""
        kind = "entity" if queries.task == LINK_TASK else queries.task
        return cls(
            queries.rows, queries.triples, queries.column, kind, single, queries.candidates, scores, queries.known
        )

    def take(self, rows: Tensor) -> Scored:
        """Keep these queries."""
        parts = ("rows", "queries", "scores", "known")
        return self._replace(**{name: getattr(self, name)[rows] for name in parts})


def single_valued(graph: Graph, stray_share: float = STRAY_SHARE) -> list[list[int]]:
    """Return, for each column, the relations whose known queries for that column have one answer, but for strays."""
    schema = graph.schema
    triples = graph.triples
    is_attribute = schema.attribute_of >= 0
    count = functools.partial(torch.bincount, minlength=schema.num_relations)
    is_shown = count(triples[:, RELATION]) >= _MIN_LINKS
    single = torch.zeros(3, schema.num_relations, dtype=torch.bool)
    for column in (HEAD, TAIL):
        keys = triples[:, RELATION] * schema.num_entities + triples[:, TAIL - column]
        queries, answers = keys.unique(return_counts=True)
        relations = queries // schema.num_entities
        single[column] = count(relations[answers > 1]) <= stray_share * count(relations)
    single[HEAD] &= is_shown & ~is_attribute
    single[TAIL] &= is_shown | is_attribute
    return [flags.nonzero()[:, 0].tolist() for flags in single]


class Scorer:
    """A model and the facts that it was trained on."""

    def __init__(self, model: Model, graph: Graph, single: list[list[int]]) -> None:
        """``single`` is as :func:`single_valued` returns it."""
        self.model = model.eval()
        self.graph = graph
        self.schema = graph.schema
        self.single = single
        self._is_single = torch.zeros(3, self.schema.num_relations, dtype=torch.bool)
        for column, relations in enumerate(single):
            self._is_single[column, relations] = True

    def is_single(self, relation: int) -> bool:
        """Tell whether a head has room for one tail only."""
        return bool(self._is_single[TAIL, relation])

    def are_single(self, triples: Tensor, column: int) -> Tensor:
        """Flag those of ``(b, 3)`` queries that have room for one answer only."""
        return self._is_single[column, triples[:, RELATION]]

    def finished(self, scores: Tensor) -> Tensor:
        """Do to a ranker's scores what its model does."""
        is_squashed = isinstance(self.model, RankedModel) and self.model.predict_with_sigmoid
        return sigmoid_of_candidates(scores) if is_squashed else scores

    def score(self, triples: Tensor, column: int, hide: bool = False) -> Iterator[Scored]:
        """Score every candidate for one column of ``(b, 3)`` queries. An attribute is asked for its tail only.

        :param hide: the queries are training facts. Treat each as unknown, as far as the model can forget it.
        """
        is_single = self.are_single(triples, column)
        for single in is_single.unique().tolist():
            rows = (is_single == single).nonzero()[:, 0]
            for queries in batches_of(self.graph, triples[rows], column, hide):
                if isinstance(self.model, RankedModel) and self.model.graph is self.graph:
                    scores = self.model.score_queries(queries)
                else:
                    scores = score_candidates(self.model, queries)
                if scores.amax().isnan():
                    raise NaNScoreError("The model scored NaN. If training diverged, lower the learning rate.")
                yield Scored.of(queries, scores, single)._replace(rows=rows[queries.rows])
