"""Find the exact reasons for the scores of some answers."""

import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..answers.completion import Answerer
from ..evidence.cases import Case, Naming
from ..evidence.descriptions import host_of
from ..evidence.embedding import EmbeddingScore
from ..evidence.source import Knowledge
from ..graph.graph import Graph
from ..graph.holders import Edges, Holders
from ..graph.queries import HEAD, RELATION, TAIL, Queries, batches_of
from ..labels import Labels
from ..ranking.model import RankedModel
from ..ranking.ranker import Ranker
from ..ranking.scoring import Scored
from .parts import Causes, Part, closing_parts, summary_of

_HOLDERS: weakref.WeakKeyDictionary[Graph, Holders] = weakref.WeakKeyDictionary()


class Reasoned(NamedTuple):
    """One answer: its ids, its score and probability, and the causes of that score."""

    triple: tuple[int, int, int]
    score: float
    probability: float
    baseline: float
    causes: Causes

    def parts(self) -> tuple[Part, ...]:
        """Return the parts that matter, and then the rest and the baseline."""
        shown = self.causes.shown()
        return (*shown, *closing_parts(self.score, self.baseline, shown))

    def summary(self) -> str:
        """Return the main reason in one line."""
        return summary_of(self.causes.shown(2, 0) or self.causes.shown())


class Brief(NamedTuple):
    """The main reason for an answer, and the id and the probability of the best other one."""

    reason: str
    runner_up: int | None = None
    probability: float = 0.0


class _Pending(NamedTuple):
    """An answer whose score is taken apart, and whose causes are still to be sought."""

    queries: Queries
    row: int
    candidate: int
    score: float
    probability: float
    baseline: float
    weights: dict[str, float]
    leads: dict[str, float]


class Reasoner:
    """Explains the answers of one answerer, by id."""

    def __init__(self, answerer: Answerer, labels: Labels, rows: Mapping[int, str] | None = None) -> None:
        """``rows`` has the labels of the ids that stand for a table's new rows."""
        self.answerer = answerer
        self.scorer = answerer.scorer
        self.graph = answerer.scorer.graph
        self.naming = Naming(labels, self.graph, rows or {})

    @functools.cached_property
    def _ranker(self) -> Ranker:
        model = self.scorer.model
        if isinstance(model, RankedModel):
            return model.ranker
        knowledge = Knowledge(self.graph, model)
        return Ranker(knowledge, [EmbeddingScore(knowledge)], {}, normalises=False)

    @functools.cached_property
    def _holders(self) -> Holders:
        host = host_of(self.graph)
        if host not in _HOLDERS:
            _HOLDERS[host] = Holders(host)
        return _HOLDERS[host]

    @functools.cached_property
    def _edges(self) -> Edges:
        return Edges(self.graph.paths) if self.graph.has_guests else self._holders.edges

    def _reasoned(self, pending: _Pending) -> Reasoned:
        queries = pending.queries
        triple = queries.triples[pending.row].tolist()
        triple[queries.column] = pending.candidate
        head, relation, tail = triple
        node = tail + self.graph.schema.num_entities * bool(self.graph.schema.is_literal[relation])
        edge = (node, 2 * relation + 1, head) if queries.column == HEAD else (head, 2 * relation, node)
        known = (self.graph, self._edges, self._holders, self.naming)
        case = Case(*known, queries.task, edge, pending.candidate, pending.leads)
        causes = Causes(case, self._ranker.sources, pending.weights if pending.score > -torch.inf else {})
        return Reasoned((head, relation, tail), pending.score, pending.probability, pending.baseline, causes)

    def _probabilities(self, queries: Queries, scores: Tensor, places: Tensor, further: bool) -> Tensor:
        probabilities = torch.empty(places.shape)
        is_single = self.scorer.are_single(queries.triples, queries.column)
        for single in is_single.unique().tolist():
            rows = (is_single == single).nonzero()[:, 0]
            scored = Scored.of(queries, scores, single).take(rows)
            probabilities[rows] = self.answerer.calibration.curve(scored).probabilities(scored, places[rows], further)
        return probabilities

    def _in_batch(self, queries: Queries, further: bool) -> Iterator[tuple[int, _Pending, _Pending | None]]:
        asked = queries.triples[:, queries.column].contiguous()
        own = torch.searchsorted(queries.candidates, asked).clamp_max(len(queries.candidates) - 1).unsqueeze(1)
        scores, take_apart = self._ranker.dissect(queries)
        scores = self.scorer.finished(scores)
        barred = self.answerer.with_rejected(queries.known, queries.triples, queries.column, queries.candidates)
        others = scores.masked_fill(barred, -torch.inf).scatter_(1, own, -torch.inf)
        best, other = others.max(dim=1, keepdim=True)
        places = torch.cat([own, other], dim=1)
        terms = take_apart(places)
        probabilities = self._probabilities(queries, scores, places, further)
        figures = [scores.gather(1, places), probabilities, terms.baseline.unsqueeze(1).expand_as(places)]
        tables = [
            torch.stack(list(own), dim=2).tolist() for own in (figures, terms.weights.values(), terms.leads.values())
        ]
        candidates = queries.candidates[places].tolist()

        def pending(row: int, which: int) -> _Pending:
            (score, probability, baseline), weights, leads = (table[row][which] for table in tables)
            by_name = dict(zip(terms.weights, weights, strict=True)), dict(zip(terms.leads, leads, strict=True))
            return _Pending(queries, row, candidates[row][which], score, probability, baseline, *by_name)

        has_other = (best[:, 0] > -torch.inf).tolist()
        for row in (queries.candidates[own[:, 0]] == asked).nonzero()[:, 0].tolist():
            yield int(queries.rows[row]), pending(row, 0), pending(row, 1) if has_other[row] else None

    def reasons(
        self, triples: Tensor, column: int, further: bool = False, hide: bool = False, with_runner_up: bool = True
    ) -> Iterator[tuple[int, Reasoned, Reasoned | None]]:
        """Explain ``(b, 3)`` triples as answers for one column, each with the best other unknown answer.

        They come in any order, each after its row. A triple that is no candidate is passed over.

        :param further: give the probability that allows for a query that lacks no answer, as ``complete`` does.
        :param hide: the triples are known facts, each to be judged as if it were unknown.
        """
        for queries in batches_of(self.graph, triples, column, hide):
            for row, own, other in self._in_batch(queries, further):
                yield row, self._reasoned(own), self._reasoned(other) if other is not None and with_runner_up else None

    def briefs(self, triples: Tensor, column: int, further: bool = False) -> list[Brief]:
        """Do as :meth:`reasons`, but say no more than the main reason and the runner-up of each triple."""
        briefs = [Brief("")] * len(triples)
        for queries in batches_of(self.graph, triples, column):
            for row, own, other in self._in_batch(queries, further):
                reason = self._reasoned(own).summary()
                briefs[row] = Brief(reason) if other is None else Brief(reason, other.candidate, other.probability)
        return briefs

    def summaries(self, triples: Tensor, column: int) -> list[str]:
        """Return the main reason for each of ``(b, 3)`` answers. A value's holder is ranked by its own query."""
        columns = torch.where(self.graph.schema.attribute_of[triples[:, RELATION]] >= 0, TAIL, column)
        reasons = [""] * len(triples)
        for asked in columns.unique().tolist():
            rows = (columns == asked).nonzero()[:, 0]
            for row, brief in zip(rows.tolist(), self.briefs(triples[rows], asked), strict=True):
                reasons[row] = brief.reason
        return reasons
