"""Choose answers: the best for a query, and those that fill a graph's gaps."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..graph.guests import edges_of
from ..graph.queries import HEAD, RELATION, TAIL
from ..ranking.calibration import Calibration
from ..ranking.sample import HeldOut
from ..ranking.scoring import Scored, Scorer
from .applicability import Applicability, Verdict
from .bars import Bars
from .roles import Roles
from .tally import Tally

#: ``complete`` adds at most so many answers to one entity and relation.
MAX_ADDED = 20


class Answers(NamedTuple):
    """``(n, 3)`` triples, with the query that each answers, its score and probability, and whether it is known."""

    rows: Tensor
    triples: Tensor
    scores: Tensor
    probabilities: Tensor
    known: Tensor

    @classmethod
    def join(cls, parts: Iterable[Answers]) -> Answers:
        """Put answers one after another."""
        nothing = cls(
            torch.empty(0).long(), torch.empty(0, 3).long(), torch.empty(0), torch.empty(0), torch.empty(0).bool()
        )
        return cls(*map(torch.cat, zip(nothing, *parts, strict=True)))

    def take(self, chosen: Tensor | slice) -> Answers:
        """Keep these answers, in this order."""
        return Answers(*(column[chosen] for column in self))

    def likeliest_first(self) -> Answers:
        """Sort by probability."""
        return self.take(self.probabilities.argsort(descending=True, stable=True))


class Answerer:
    """Answers queries by id."""

    def __init__(self, scorer: Scorer, calibration: Calibration, rejected: Tensor | None = None) -> None:
        """``rejected`` has ``(n, 3)`` facts that are never offered."""
        self.scorer = scorer
        self.calibration = calibration
        self.schema = scorer.schema
        self._rejected = None if rejected is None or not len(rejected) else HeldOut(scorer.graph, rejected)

    def with_rejected(self, barred: Tensor, queries: Tensor, column: int, candidates: Tensor) -> Tensor:
        """Return ``(b, n)`` flags on some queries' candidates, and on those that are never offered."""
        return barred if self._rejected is None else barred | self._rejected.flags(queries, column, candidates)

    def _best(self, scored: Scored, k: int, among: Tensor | None, with_known: bool, further: bool = False) -> Answers:
        curve = self.calibration.curve(scored)
        scores = scored.scores
        barred = scored.known & (not with_known)
        barred = self.with_rejected(barred, scored.queries, scored.column, scored.candidates)
        if among is not None:
            barred = barred | ~torch.isin(scored.candidates, among)
        scores, places = scores.masked_fill(barred, -torch.inf).topk(min(k, scores.shape[1]), dim=1)
        probabilities = curve.probabilities(scored, places, further)
        known = scored.known.gather(1, places)
        real = scores > -torch.inf
        rows = real.nonzero()[:, 0]
        triples = scored.queries[rows]
        triples[:, scored.column] = scored.candidates[places[real]]
        return Answers(scored.rows[rows], triples, scores[real], probabilities[real], known[real])

    def best(self, queries: Tensor, column: int, k: int, among: Tensor | None, with_known: bool) -> Answers:
        """Return the best ``k`` answers for a column of each of ``(b, 3)`` queries, in the order of the queries."""
        asks_holder = (self.schema.attribute_of[queries[:, RELATION]] >= 0) & (column == HEAD)
        rows = (~asks_holder).nonzero()[:, 0]
        parts = [
            self._best(scored._replace(rows=rows[scored.rows]), k, among, with_known)
            for scored in self.scorer.score(queries[rows], column)
        ]
        parts += [
            self._holders(row, queries[row], k, among, with_known) for row in asks_holder.nonzero()[:, 0].tolist()
        ]
        answers = Answers.join(parts)
        return answers.take(answers.rows.argsort(stable=True))

    def _holders(self, row: int, query: Tensor, k: int, among: Tensor | None, with_known: bool) -> Answers:
        """Rank entities by their own chance of the value: its scores for different entities do not compare."""
        entities = self.entities_for(int(query[RELATION])) if among is None else among.unique()
        scored = self.score_tails(entities, int(query[RELATION]))
        answers = Answers.join(self._best(part, 1, query[TAIL:], with_known, further=True) for part in scored)
        answers = answers.likeliest_first().take(slice(k))
        return answers._replace(rows=torch.full_like(answers.rows, row))

    def score_tails(self, entities: Tensor, relation: int) -> Iterator[Scored]:
        """Score the tails of one relation for ``(b,)`` heads."""
        queries = torch.stack([entities, torch.full_like(entities, relation), torch.zeros_like(entities)], dim=1)
        return self.scorer.score(queries, TAIL)

    @functools.cached_property
    def _roles(self) -> Roles:
        edges = edges_of(self.scorer.graph.triples, self.schema)
        return Roles(edges, self.schema.num_entities, self.schema.num_relations)

    def entities_for(self, relation: int) -> Tensor:
        """Return the heads of a relation, and the entities whose other roles are like theirs."""
        is_alike = self._roles.kind_of(relation).includes(self._roles.matrix)
        is_alike[self._roles.holders_of(relation)] = True
        return torch.from_numpy(np.flatnonzero(is_alike))

    def additions(self, scored: Scored, k: int, least: float) -> Answers:
        """Return at most ``k`` unknown answers for each query, of those whose probability is ``least`` or more."""
        answers = self._best(scored, k, None, False, further=True)
        return answers.take(answers.probabilities >= least)

    def complete(
        self, relation: int, bars: Bars, among: np.ndarray, applicability: Applicability
    ) -> tuple[Answers, Tally]:
        """Return a relation's unknown facts of some distinct entities, where it applies and is probable enough."""
        bar = bars.of(relation)
        is_single = self.scorer.is_single(relation)
        is_known = np.isin(among, self._roles.holders_of(relation))
        lacking = among[~is_known]
        verdicts = applicability.judge(relation, applicability.entities, lacking)
        asked = lacking[verdicts == Verdict.UNSURE]
        if not is_single and applicability.is_fillable(relation) and bars.precision is None:
            asked = np.union1d(asked, among[is_known])
        scored = self.score_tails(torch.from_numpy(asked), relation)
        answers = Answers.join(self.additions(part, 1 if is_single else MAX_ADDED, bar.least) for part in scored)
        answered = np.unique(answers.triples[:, HEAD].numpy())
        verdicts[verdicts == Verdict.UNSURE] = bar.verdict
        verdicts[np.isin(lacking, answered)] = Verdict.FILLED
        is_blank = ~np.isin(lacking, applicability.roles.holders_of(relation))
        return answers, Tally(verdicts[is_blank], added=len(np.setdiff1d(answered, lacking[is_blank])))
