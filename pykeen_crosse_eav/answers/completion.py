"""Choose answers: the best for a query, those that fill a graph's gaps, and the known facts that look wrong."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.graph import incidence
from ..graph.queries import HEAD, RELATION, TAIL
from ..ranking.calibration import Calibration
from ..ranking.model import RankedModel
from ..ranking.scoring import Scored, Scorer

#: ``complete`` adds at most so many answers to one entity and relation.
MAX_ADDED = 20
#: Of more known links than this, the embedding alone picks those that the evidence is asked about.
_MAX_DOUBTED_LINKS = 20_000


class Answers(NamedTuple):
    """``(n, 3)`` triples, with the query that each answers, its score and probability, and whether it is known."""

    rows: Tensor
    triples: Tensor
    scores: Tensor
    probabilities: Tensor
    known: Tensor

    @classmethod
    def join(cls, parts: Iterable["Answers"]) -> "Answers":
        """Put answers one after another."""
        nothing = cls(
            torch.empty(0).long(), torch.empty(0, 3).long(), torch.empty(0), torch.empty(0), torch.empty(0).bool()
        )
        return cls(*map(torch.cat, zip(nothing, *parts, strict=True)))

    def take(self, chosen: Tensor | slice) -> "Answers":
        """Keep these answers, in this order."""
        return Answers(*(column[chosen] for column in self))

    def likeliest_first(self) -> "Answers":
        """Sort by probability."""
        return self.take(self.probabilities.argsort(descending=True, stable=True))


class Answerer:
    """Answers queries by id."""

    def __init__(self, scorer: Scorer, calibration: Calibration) -> None:
        self.scorer, self.calibration, self.schema = scorer, calibration, scorer.schema

    def _best(self, scored: Scored, k: int, among: Tensor | None, with_known: bool, further: bool = False) -> Answers:
        curve, scores = self.calibration.curve(scored), scored.scores
        barred = scored.known & (not with_known)
        if among is not None:
            barred = barred | ~torch.isin(scored.candidates, among)
        scores, places = scores.masked_fill(barred, -torch.inf).topk(min(k, scores.shape[1]), dim=1)
        probabilities, known = curve.probabilities(scored, places, further), scored.known.gather(1, places)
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
        scored = self._score_tails(entities, int(query[RELATION]))
        answers = Answers.join(self._best(part, 1, query[TAIL:], with_known, further=True) for part in scored)
        answers = answers.likeliest_first().take(slice(k))
        return answers._replace(rows=torch.full_like(answers.rows, row))

    def _score_tails(self, entities: Tensor, relation: int) -> Iterator[Scored]:
        queries = torch.stack([entities, torch.full_like(entities, relation), torch.zeros_like(entities)], dim=1)
        return self.scorer.score(queries, TAIL)

    @functools.cached_property
    def _roles(self) -> tuple[scipy.sparse.csr_array, scipy.sparse.csc_array]:
        """Entities × roles, in two layouts. A role is to be the head of a relation, or the tail of a link."""
        heads, links = self.scorer.graph.triples, self.scorer.graph.links
        entities, roles = torch.cat([heads[:, HEAD], links[:, TAIL]]), torch.cat([2 * heads[:, 1], 2 * links[:, 1] + 1])
        matrix = incidence(entities, roles, (self.schema.num_entities, 2 * self.schema.num_relations)).sign()
        return matrix, matrix.tocsc()

    def holders_of(self, relation: int) -> Tensor:
        """Return the heads of a relation."""
        by_role = self._roles[1]
        return torch.from_numpy(by_role.indices[by_role.indptr[2 * relation] : by_role.indptr[2 * relation + 1]]).long()

    def entities_for(self, relation: int) -> Tensor:
        """Return the entities that a relation applies to: its heads, and those whose other roles are like theirs.

        An entity's likeness is the mean, over its roles, of the share of that role's players who have the relation.
        It must reach half of what is usual among the heads.
        """
        (roles, by_role), holders = self._roles, self.holders_of(relation).numpy()
        if not len(holders):
            return torch.from_numpy(holders)
        shares = roles[holders].sum(axis=0) / np.maximum(np.diff(by_role.indptr), 1)
        shares[2 * relation] = 0
        others = np.diff(roles.indptr).astype(float)
        others[holders] -= 1
        likeness = roles @ shares / np.maximum(others, 1)
        applies = (likeness > 0) & (likeness >= np.median(likeness[holders]) / 2)
        applies[holders] = True
        return torch.from_numpy(np.flatnonzero(applies))

    def complete(self, relations: Iterable[int], least: float, among: Tensor | None) -> Answers:
        """Return the unknown facts of these relations whose probability is ``least`` or more."""
        parts = []
        for relation in relations:
            entities = self.entities_for(relation)
            entities = entities if among is None else entities[torch.isin(entities, among)]
            if single := self.scorer.is_single(relation):
                entities = entities[~torch.isin(entities, self.holders_of(relation))]
            for scored in self._score_tails(entities, relation):
                answers = self._best(scored, 1 if single else MAX_ADDED, None, False, further=True)
                parts.append(answers.take(answers.probabilities >= least))
        return Answers.join(parts).likeliest_first()

    def doubts(self, facts: Tensor, k: int) -> tuple[Answers, Tensor]:
        """Return the ``k`` least likely of ``(n, 3)`` known facts, each scored as if hidden, and their best rivals."""
        is_link = self.schema.attribute_of[facts[:, RELATION]] < 0
        if isinstance(self.scorer.model, RankedModel) and is_link.sum() > (limit := max(k, _MAX_DOUBTED_LINKS)):
            screen = Scorer(self.scorer.model.embedding, self.scorer.graph, self.scorer.single)
            suspects = Answerer(screen, Calibration()).doubts(facts[is_link], limit)[0]
            facts = torch.cat([suspects.triples, facts[~is_link]])
        parts, rivals = [], [torch.empty(0).long()]
        for scored in self.scorer.score(facts, TAIL, hide=True):
            curve, own = self.calibration.curve(scored), scored.candidates == scored.queries[:, TAIL:]
            probabilities = curve.probabilities(scored, own.nonzero()[:, 1:])[:, 0]
            best, places = scored.scores.masked_fill(scored.known | own, -torch.inf).max(dim=1)
            beaten = best > scored.scores[own]
            parts.append(Answers(scored.rows, scored.queries, scored.scores[own], probabilities, beaten).take(beaten))
            rivals.append(scored.candidates[places[beaten]])
        answers = Answers.join(parts)
        order = answers.probabilities.argsort(stable=True)[:k]
        return answers.take(order), torch.cat(rivals)[order]
