"""Choose the best answers to queries."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..graph.guests import edges_of
from ..graph.queries import HEAD, RELATION, TAIL
from ..kernels.passes import filled, top
from ..ranking.calibration import Calibration
from ..ranking.sample import HeldOut
from ..ranking.scoring import Scored, Scorer
from .roles import Roles


class Answers(NamedTuple):
    """``n`` answers to some queries."""

    #: The ``(n,)`` query that each answers, and the ``(n, 3)`` ids of the fact that it makes.
    rows: Tensor
    triples: Tensor
    scores: Tensor
    probabilities: Tensor
    #: Whether each is a training fact.
    known: Tensor
    #: The main reason for each in words, if reasons were asked for.
    reasons: np.ndarray | None = None

    @classmethod
    def join(cls, parts: Iterable[Answers]) -> Answers:
        """Put answers one after another."""
        parts = [_NO_ANSWERS, *parts]
        reasons = [part.reasons for part in parts if part.reasons is not None]
        return cls(
            torch.cat([part.rows for part in parts]),
            torch.cat([part.triples for part in parts]),
            torch.cat([part.scores for part in parts]),
            torch.cat([part.probabilities for part in parts]),
            torch.cat([part.known for part in parts]),
            np.concatenate(reasons) if reasons else None,
        )

    def take(self, chosen: Tensor) -> Answers:
        """Keep the answers at some places, in that order, or those that some flags choose."""
        return Answers(
            self.rows[chosen],
            self.triples[chosen],
            self.scores[chosen],
            self.probabilities[chosen],
            self.known[chosen],
            None if self.reasons is None else self.reasons[chosen.numpy()],
        )

    def likeliest_first(self, count: int | None = None) -> Answers:
        """Sort by probability, and keep at most ``count``."""
        return self.take(self.probabilities.argsort(descending=True, stable=True)[:count])


_NO_ANSWERS = Answers(
    rows=torch.empty(0, dtype=torch.long),
    triples=torch.empty(0, 3, dtype=torch.long),
    scores=torch.empty(0),
    probabilities=torch.empty(0),
    known=torch.empty(0, dtype=torch.bool),
)


class Batch(NamedTuple):
    """Scored queries, and what can give the reasons for their answers without scoring them again."""

    scored: Scored
    #: Takes ``(b, p)`` places among the candidates and ``(b, p)`` flags, and gives a sentence for each flagged one.
    summarise: Callable[[Tensor, Tensor], list[str]] | None = None


#: Scores every candidate for one column of ``(b, 3)`` queries.
type Scoring = Callable[[Tensor, int], Iterator[Batch]]


class Choice(NamedTuple):
    """Which of a query's candidates are its answers."""

    #: The best so many.
    k: int
    #: The ids of the only candidates that may be chosen. None allows all.
    among: Tensor | None = None
    with_known: bool = False
    #: Whether the probabilities allow for a query that lacks no answer, as most do when a graph is completed.
    may_be_complete: bool = False
    min_probability: float = 0.0


def tail_queries(heads: Tensor, relation: int) -> Tensor:
    """Return the ``(b, 3)`` queries for the tails that one relation gives ``(b,)`` heads."""
    return torch.stack([heads, torch.full_like(heads, relation), torch.zeros_like(heads)], dim=1)


class Answerer:
    """Answers queries by id."""

    def __init__(self, scorer: Scorer, calibration: Calibration, rejected: Tensor | None = None) -> None:
        """``rejected`` has ``(n, 3)`` facts that are never offered."""
        self.scorer = scorer
        self.calibration = calibration
        self.graph = scorer.graph
        self.schema = scorer.schema
        self._rejected = None if rejected is None or not len(rejected) else HeldOut(scorer.graph, rejected)

    @functools.cached_property
    def roles(self) -> Roles:
        """The roles that the known facts give the entities."""
        edges = edges_of(self.graph.triples, self.schema)
        return Roles(edges, self.schema.num_entities, self.schema.num_relations)

    def score(self, queries: Tensor, column: int) -> Iterator[Batch]:
        """Score every candidate for one column of ``(b, 3)`` queries, without a way to give reasons."""
        return map(Batch, self.scorer.score(queries, column))

    def barred(self, scored: Scored, with_known: bool = False) -> Tensor:
        """Return ``(b, n)`` flags on the candidates that are not offered: the rejected ones, and the known ones."""
        barred = torch.zeros_like(scored.known) if with_known else scored.known
        if self._rejected is None:
            return barred
        return barred | self._rejected.flags(scored.queries, scored.column, scored.candidates)

    def choose(self, batch: Batch, choice: Choice) -> Answers:
        """Return the answers to one batch of queries. Those of a query come together, the best first."""
        scored = batch.scored
        barred = self.barred(scored, choice.with_known)
        if choice.among is not None:
            barred = barred | ~torch.isin(scored.candidates, choice.among)
        count = min(choice.k, len(scored.candidates))
        scores, places = top(filled(scored.scores, barred, -torch.inf), count)
        probabilities = self.calibration.curve(scored).probabilities(scored, places, choice.may_be_complete)
        is_chosen = (scores > -torch.inf) & (probabilities >= choice.min_probability)
        rows = is_chosen.nonzero()[:, 0]
        triples = scored.queries[rows]
        triples[:, scored.column] = scored.candidates[places[is_chosen]]
        known = scored.known.gather(1, places)[is_chosen]
        reasons = None if batch.summarise is None else np.array(batch.summarise(places, is_chosen), dtype=object)
        return Answers(scored.rows[rows], triples, scores[is_chosen], probabilities[is_chosen], known, reasons)

    def answer(self, queries: Tensor, column: int, choice: Choice, scoring: Scoring | None = None) -> Answers:
        """Return the answers for a column of ``(b, 3)`` queries, in any order. None may ask for a value's holder.

        :param scoring: takes the place of :meth:`score`, so that the answers come with their reasons.
        """
        batches = (scoring or self.score)(queries, column)
        return Answers.join(self.choose(batch, choice) for batch in batches)

    def best(
        self,
        queries: Tensor,
        column: int,
        k: int,
        among: Tensor | None = None,
        with_known: bool = False,
        scoring: Scoring | None = None,
    ) -> Answers:
        """Return the best ``k`` answers for a column of each of ``(b, 3)`` queries, in the order of the queries."""
        choice = Choice(k, among, with_known)
        asks_holder = (self.schema.attribute_of[queries[:, RELATION]] >= 0) & (column == HEAD)
        usual_rows = (~asks_holder).nonzero()[:, 0]
        usual = self.answer(queries[usual_rows], column, choice, scoring)
        parts = [usual._replace(rows=usual_rows[usual.rows])]
        for row in asks_holder.nonzero()[:, 0].tolist():
            holders = self._holders(queries[row], choice, scoring)
            parts.append(holders._replace(rows=torch.full_like(holders.rows, row)))
        answers = Answers.join(parts)
        return answers.take(answers.rows.argsort(stable=True))

    def _holders(self, query: Tensor, choice: Choice, scoring: Scoring | None) -> Answers:
        """Rank entities by their own chance of a value, as its scores for different entities do not compare."""
        relation = int(query[RELATION])
        entities = self._possible_heads(relation) if choice.among is None else choice.among.unique()
        of_value = Choice(1, query[TAIL:], choice.with_known, may_be_complete=True)
        holders = self.answer(tail_queries(entities, relation), TAIL, of_value).likeliest_first(choice.k)
        if scoring is None:
            return holders
        # Only the few that are listed need reasons.
        explained = self.answer(holders.triples, TAIL, of_value, scoring)
        return holders._replace(reasons=explained.take(explained.rows.argsort()).reasons)

    def _possible_heads(self, relation: int) -> Tensor:
        """Return the heads of a relation, and the entities whose other roles are like theirs."""
        is_alike = self.roles.kind_of(relation).includes(self.roles.matrix)
        is_alike[self.roles.holders_of(relation)] = True
        return torch.from_numpy(np.flatnonzero(is_alike))
