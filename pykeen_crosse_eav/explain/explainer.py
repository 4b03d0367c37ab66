"""Put explanations together: of answers, of doubts and of blanks."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import scipy.special
import torch

from ..answers.applicability import Applicability
from ..answers.bars import Bar
from ..answers.doubts.doubter import Doubter
from ..errors import InputError
from ..graph.queries import HEAD, RELATION, TAIL
from ..labels import PARTS, Ids, Labels
from ..ranking.model import embedding_of
from .blanks import blank_in_words
from .doubting import parts_of_doubt, verdict_on_doubt
from .explanation import Explanation
from .parts import Part
from .reasoner import Contender, Reasoner
from .search import USUAL_LIMITS, Finder, Limits


class Explainer:
    """Explains facts by id."""

    def __init__(self, reasoner: Reasoner, labels: Labels) -> None:
        self.answerer = reasoner.answerer
        self.reasoner = reasoner
        self.labels = labels
        self.finder = Finder(embedding_of(reasoner.scorer.model), reasoner.graph, labels)

    def explain(self, triple: Ids, column: int, limits: Limits = USUAL_LIMITS, hide: bool = False) -> Explanation:
        """Explain a fact as an answer for one column. With ``hide``, a known one is judged as if it were unknown."""
        answer, *others = self._contenders(triple, column, hide)
        if self._asks_holder(triple, column):
            others = self._other_holder(triple)
        explanation = self._of_answer(answer, column, limits)
        if not others:
            return explanation
        # The search for the runner-up's supports would be a tenth of the time.
        runner_up = self._of_answer(others[0], column, limits._replace(supports=0))
        contrast = _contrast(answer, others[0], runner_up.names[runner_up.fact][column])
        return dataclasses.replace(explanation, runner_up=runner_up, contrast=contrast)

    def explain_blank(self, applicability: Applicability, entity: int, relation: int, bar: Bar) -> Explanation:
        """Explain the best answer for a blank, and say what becomes of it."""
        naming = self.reasoner.naming
        subject = f"The {naming.relation(2 * relation)} of {naming.node(entity)}"
        if entity in applicability.roles.holders_of(relation):
            raise InputError(f"{subject} must be blank, but it has a known or held-out value.")
        best = self.answerer.best(torch.tensor([[entity, relation, 0]]), TAIL, 1)
        if not len(best.rows):
            raise InputError(f"{subject} has no value left that it could be.")
        why = self.explain((entity, relation, int(best.triples[0, TAIL])), TAIL)
        outcome = blank_in_words(applicability, naming, entity, relation, why.probability, bar)
        return dataclasses.replace(why, verdict=f"{subject} {outcome}")

    def explain_doubt(self, doubter: Doubter, triple: Ids, number: float) -> Explanation:
        """Explain why a fact looks wrong, or why it does not. ``number`` is its exact one, if that is known."""
        head, relation, tail = triple

        def is_tail(label: str) -> bool:
            is_same_number = math.isnan(number) or self.labels.number_of(relation, label) == number
            return is_same_number and self.labels.tail_label(relation, label) == self.labels.entities.labels[tail]

        doubt = doubter.doubt_of(head, relation, is_tail)
        if doubt is None:
            is_known = bool((doubter.known == torch.tensor(triple)).all(dim=1).any())
            explanation = self.explain(triple, TAIL, hide=is_known)
            return dataclasses.replace(explanation, verdict="This is its score as if it were not known.")
        runner_up = None
        instead = self.labels.values_of(relation).find(self.labels.tail_label(relation, doubt.reason.instead))
        if instead is not None:
            alternative = self._contenders((head, relation, instead), TAIL)[0]
            runner_up = self._of_answer(alternative, TAIL, USUAL_LIMITS)
        return self._with_findings(
            triple,
            parts_of_doubt(doubt, self.labels.fact(triple), doubter.facts_of),
            USUAL_LIMITS,
            asked=PARTS[TAIL],
            score=doubt.score,
            probability=float(scipy.special.expit(doubt.score)),
            runner_up=runner_up,
            verdict=verdict_on_doubt(doubt),
        )

    def _with_findings(self, triple: Ids, parts: Sequence[Part], limits: Limits, **fields: Any) -> Explanation:
        """Join parts, and the other fields of an explanation, with what the graph holds about a fact."""
        findings = self.finder.find(triple, limits)
        findings.names.update({fact: self.labels.named(fact) for part in parts for fact in part.facts})
        return Explanation(**vars(findings), parts=tuple(parts), **fields)

    def _of_answer(self, answer: Contender, column: int, limits: Limits) -> Explanation:
        reasoned, probability = answer
        figures = {"asked": PARTS[column], "score": reasoned.score, "probability": probability}
        return self._with_findings(reasoned.triple, reasoned.parts(), limits, **figures)

    def _asks_holder(self, triple: Ids, column: int) -> bool:
        """Tell whether the query is who has a value. Each holder then answers its own query for that value."""
        return column == HEAD and bool(self.labels.schema.attribute_of[triple[RELATION]] >= 0)

    def _contenders(self, triple: Ids, column: int, hide: bool = False) -> list[Contender]:
        asks_holder = self._asks_holder(triple, column)
        if contenders := self.reasoner.contenders(triple, TAIL if asks_holder else column, asks_holder, hide):
            return contenders
        fact = self.labels.fact(triple)
        raise InputError(
            f"{fact[column]!r} is no candidate for the {PARTS[column]} of {tuple(fact)}, so it has no score. A link "
            "joins two entities, and an attribute is no answer to a query for the relation."
        )

    def _other_holder(self, triple: Ids) -> list[Contender]:
        """Return the likeliest other holder of a value, or none."""
        head, relation, tail = triple
        for holder in self.answerer.best(torch.tensor([triple]), HEAD, 2).triples[:, HEAD].tolist():
            if holder != head:
                return self._contenders((holder, relation, tail), HEAD)[:1]
        return []


def _contrast(answer: Contender, other: Contender, name: str) -> str:
    """Name the other answer, and the cause that most puts the better of the two ahead."""
    lead = answer.reasoned.score - other.reasoned.score
    # The holders of a value answer different queries, so they are ranked by their probabilities.
    is_one_query = answer.reasoned.causes.case.edge[0] == other.reasoned.causes.case.edge[0]
    wins = lead >= 0 if is_one_query else answer.probability >= other.probability
    figures = f"probability {other.probability:.2f}"
    if is_one_query:
        figures += f", score {abs(lead):.2f} {'lower' if wins else 'higher'}"
    text = f"The {'runner-up' if wins else 'best answer'} is {name} ({figures})."
    leader, follower = (answer, other) if wins else (other, answer)
    if (found := leader.reasoned.causes.lead_over(follower.reasoned.causes)) is None:
        return text
    part, gap = found
    return f"{text} What most sets the two apart is {part.about}, by {gap:.2f}."
