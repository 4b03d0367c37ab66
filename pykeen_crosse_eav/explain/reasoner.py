"""Find the exact reasons for the scores of some answers."""

import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..answers.answerer import Answerer, Batch
from ..evidence.cases import Case, Naming
from ..evidence.descriptions import host_of
from ..evidence.embedding import EmbeddingScore, score_candidates
from ..evidence.source import Knowledge
from ..graph.graph import Graph
from ..graph.holders import Edges, Holders
from ..graph.queries import HEAD, Queries, batches_of
from ..labels import Ids, Labels
from ..ranking.model import RankedModel
from ..ranking.ranker import Ranker
from ..ranking.scoring import Scored
from ..ranking.terms import Terms
from .parts import Causes, Part, closing_parts

#: The counts over a graph are made once, and serve the reasoners of all its guests.
_HOLDERS: weakref.WeakKeyDictionary[Graph, Holders] = weakref.WeakKeyDictionary()
#: So many answers of each query are taken apart at once, which bounds the memory.
_ANSWERS_AT_ONCE = 32


class Reasoned(NamedTuple):
    """One answer: its ids, its score, and the causes of that score."""

    triple: Ids
    score: float
    #: The score of a typical candidate.
    baseline: float
    causes: Causes

    def parts(self) -> tuple[Part, ...]:
        """Return the parts that matter, and then the rest and the baseline."""
        shown = self.causes.shown()
        return (*shown, *closing_parts(self.score, self.baseline, shown))


class Contender(NamedTuple):
    """An answer with its probability."""

    reasoned: Reasoned
    probability: float


class _Dissected(NamedTuple):
    """A batch of queries with scores that can be taken apart."""

    queries: Queries
    scored: Scored
    #: Gives the terms of the candidates at ``(b, p)`` places.
    take_apart: Callable[[Tensor], Terms]

    def asked_places(self) -> tuple[Tensor, Tensor]:
        """Return the ``(b, 1)`` place of what each triple has in the asked column, and whether that is a candidate."""
        candidates = self.queries.candidates
        asked = self.queries.triples[:, self.queries.column, None].contiguous()
        places = torch.searchsorted(candidates, asked).clamp_max(len(candidates) - 1)
        return places, candidates[places] == asked


def _by_answer(tensors: Mapping[str, Tensor], is_chosen: Tensor) -> list[dict[str, float]]:
    """Turn ``(b, p)`` tensors by name into numbers by name, for each flagged entry."""
    rows = torch.stack(list(tensors.values()), dim=2)[is_chosen].tolist()
    return [dict(zip(tensors, row, strict=True)) for row in rows]


class Reasoner:
    """Explains the answers of one answerer, by id."""

    def __init__(self, answerer: Answerer, labels: Labels, rows: Mapping[int, str] | None = None) -> None:
        """``rows`` has the labels of the ids that stand for a table's new rows."""
        self.answerer = answerer
        self.scorer = answerer.scorer
        self.graph = answerer.graph
        self.naming = Naming(labels, self.graph, rows or {})

    def score(self, queries: Tensor, column: int) -> Iterator[Batch]:
        """Do as :meth:`Answerer.score`, but so that the answers come with their main reasons."""
        for batch in self._dissect(queries, column):
            yield Batch(batch.scored, functools.partial(self._summaries_at, batch))

    def reasons(self, triples: Tensor, column: int) -> Iterator[tuple[int, Reasoned]]:
        """Explain ``(b, 3)`` triples as answers for one column.

        They come in any order, each after its row. A triple that is no candidate is passed over.
        """
        for batch in self._dissect(triples, column):
            places, is_candidate = batch.asked_places()
            rows = batch.scored.rows[is_candidate[:, 0]].tolist()
            yield from zip(rows, self._reasons_at(batch, places, is_candidate), strict=True)

    def summaries(self, triples: Tensor, column: int) -> list[str]:
        """Return the main reason for each of ``(b, 3)`` triples as an answer for one column."""
        summaries = [""] * len(triples)
        for row, reasoned in self.reasons(triples, column):
            summaries[row] = reasoned.causes.summary()
        return summaries

    def contenders(self, triple: Ids, column: int, may_be_complete: bool, hide: bool) -> list[Contender]:
        """Explain a triple as an answer for one column, and then the best other unknown answer, if there is one.

        The list is empty if the triple is no candidate.

        :param may_be_complete: give the probability that allows for a query that lacks no answer.
        :param hide: the triple is a known fact, to be judged as if it were unknown.
        """
        batch = next(self._dissect(torch.tensor([triple]), column, hide), None)
        if batch is None:
            return []
        asked, is_candidate = batch.asked_places()
        if not is_candidate:
            return []
        scored = batch.scored
        others = scored.scores.masked_fill(self.answerer.barred(scored), -torch.inf).scatter_(1, asked, -torch.inf)
        best_score, best = others.max(dim=1, keepdim=True)
        places = torch.cat([asked, best], dim=1) if best_score > -torch.inf else asked
        probabilities = self.answerer.calibration.curve(scored).probabilities(scored, places, may_be_complete)
        reasons = self._reasons_at(batch, places, torch.ones_like(places, dtype=torch.bool))
        return list(map(Contender, reasons, probabilities[0].tolist(), strict=True))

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

    def _dissect(self, triples: Tensor, column: int, hide: bool = False) -> Iterator[_Dissected]:
        """Score ``(b, 3)`` queries in the batches of :meth:`Scorer.score`."""
        model = self.scorer.model
        # Its ranker knows no attributes, and gives the model's scores only if they are asked for as links.
        takes_attributes_for_links = isinstance(model, RankedModel) and model.graph is not self.graph
        is_single = self.scorer.are_single(triples, column)
        for single in is_single.unique().tolist():
            rows = (is_single == single).nonzero()[:, 0]
            for queries in batches_of(self.graph, triples[rows], column, hide):
                scores, take_apart = self._ranker.dissect(queries)
                scores = (
                    score_candidates(model, queries) if takes_attributes_for_links else self.scorer.finished(scores)
                )
                scored = Scored.of(queries, scores, single)._replace(rows=rows[queries.rows])
                yield _Dissected(queries, scored, take_apart)

    def _summaries_at(self, batch: _Dissected, places: Tensor, is_chosen: Tensor) -> list[str]:
        """Return the main reasons of the flagged candidates at ``(b, p)`` places, query by query."""
        summaries = {}
        for start in range(0, places.shape[1], _ANSWERS_AT_ONCE):
            some = slice(start, start + _ANSWERS_AT_ONCE)
            reasons = self._reasons_at(batch, places[:, some], is_chosen[:, some])
            for (row, rank), reasoned in zip(is_chosen[:, some].nonzero().tolist(), reasons, strict=True):
                summaries[row, start + rank] = reasoned.causes.summary()
        return [summaries[answer] for answer in sorted(summaries)]

    def _reasons_at(self, batch: _Dissected, places: Tensor, is_chosen: Tensor) -> Iterator[Reasoned]:
        """Explain the flagged candidates at ``(b, p)`` places, query by query."""
        if not is_chosen.any():
            return
        queries = batch.queries
        terms = batch.take_apart(places)
        rows = is_chosen.nonzero()[:, 0]
        triples = queries.triples[rows]
        triples[:, queries.column] = queries.candidates[places[is_chosen]]
        scores = batch.scored.scores[rows, places[is_chosen]].tolist()
        baselines = terms.baseline[rows].tolist()
        weights = _by_answer(terms.weights, is_chosen)
        leads = _by_answer(terms.leads, is_chosen)
        for place, (head, relation, tail) in enumerate(triples.tolist()):
            triple = (head, relation, tail)
            case = self._case(queries, triple, leads[place])
            causes = Causes(case, self._ranker.sources, weights[place] if scores[place] > -torch.inf else {})
            yield Reasoned(triple, scores[place], baselines[place], causes)

    def _case(self, queries: Queries, triple: Ids, leads: Mapping[str, float]) -> Case:
        head, relation, tail = triple
        schema = self.graph.schema
        tail_node = tail + schema.num_entities if schema.is_literal[relation] else tail
        edge = (tail_node, 2 * relation + 1, head) if queries.column == HEAD else (head, 2 * relation, tail_node)
        candidate = triple[queries.column]
        return Case(self.graph, self._edges, self._holders, self.naming, queries.task, edge, candidate, leads)
