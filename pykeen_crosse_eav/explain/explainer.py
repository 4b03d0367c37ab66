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
from ..labels import Labels
from ..ranking.model import embedding_of
from .blanks import blank_in_words
from .doubting import parts_of_doubt
from .explanation import Explanation
from .parts import Part
from .reasoner import Reasoned, Reasoner
from .search import Finder, Ids

#: The name of each column of a fact.
ASKED = ("head", "relation", "tail")


class Explainer:
    """Explains facts by id."""

    def __init__(self, reasoner: Reasoner, labels: Labels) -> None:
        self.answerer = reasoner.answerer
        self.reasoner = reasoner
        self.labels = labels
        self.finder = Finder(embedding_of(reasoner.scorer.model), reasoner.graph, labels)

    def with_parts(self, triple: Ids, parts: Sequence[Part], limits: tuple[int, int], **fields: Any) -> Explanation:
        """Join parts with what the graph holds about a fact. ``limits`` are those of its paths and their supports."""
        findings = self.finder.find(*triple, *limits)
        findings.names.update({fact: self.labels.named(fact) for part in parts for fact in part.facts})
        return Explanation(**vars(findings), parts=tuple(parts), **fields)

    def _of(self, reasoned: Reasoned, column: int, limits: tuple[int, int]) -> Explanation:
        figures = {"asked": ASKED[column], "score": reasoned.score, "probability": reasoned.probability}
        return self.with_parts(reasoned.triple, reasoned.parts(), limits, **figures)

    def _as_answer(self, triple: Ids, column: int, hide: bool = False) -> tuple[Reasoned, Reasoned | None]:
        is_holder = column == HEAD and self.labels.schema.attribute_of[triple[RELATION]] >= 0
        asked = torch.tensor([triple])
        for _, own, other in self.reasoner.reasons(asked, TAIL if is_holder else column, bool(is_holder), hide):
            return own, other
        fact = self.labels.facts(asked)[0]
        raise InputError(
            f"{fact[column]!r} is no candidate for the {ASKED[column]} of {tuple(fact)}, so it has no score. A link "
            "joins two entities, and an attribute is no answer to a query for the relation."
        )

    def _other_holder(self, triple: Ids) -> Reasoned | None:
        """Return the likeliest other holder of a value. Each answers a query of its own."""
        holders = self.answerer.best(torch.tensor([triple]), HEAD, 2, None, False).triples[:, HEAD].tolist()
        others = ((head, triple[RELATION], triple[TAIL]) for head in holders if head != triple[HEAD])
        return next((self._as_answer(other, HEAD)[0] for other in others), None)

    def explain(self, triple: Ids, column: int, limits: tuple[int, int], hide: bool = False) -> Explanation:
        """Explain a fact as an answer for one column. With ``hide``, a known one is judged as if it were unknown."""
        own, other = self._as_answer(triple, column, hide)
        if column == HEAD and self.labels.schema.attribute_of[triple[RELATION]] >= 0:
            other = self._other_holder(triple)
        explanation = self._of(own, column, limits)
        if other is None:
            return explanation
        runner_up = self._of(other, column, (limits[0], 0))  # The search for supports would be a tenth of the time.
        contrast = _contrast(own, other, runner_up.names[runner_up.fact][column])
        return dataclasses.replace(explanation, runner_up=runner_up, contrast=contrast)

    def explain_blank(
        self, applicability: Applicability, entity: int, relation: int, bar: Bar, limits: tuple[int, int]
    ) -> Explanation:
        """Explain the best answer for a blank, and say what becomes of it."""
        naming = self.reasoner.naming
        subject = f"The {naming.relation(2 * relation)} of {naming.node(entity)}"
        if entity in applicability.roles.holders_of(relation):
            raise InputError(f"{subject} must be blank, and it has a known or held-out value.")
        best = self.answerer.best(torch.tensor([[entity, relation, 0]]), TAIL, 1, None, False)
        if not len(best.rows):
            raise InputError(f"{subject} has no value left that it could be.")
        why = self.explain((entity, relation, int(best.triples[0, TAIL])), TAIL, limits)
        outcome = blank_in_words(applicability, naming, entity, relation, why.probability, bar)
        return dataclasses.replace(why, verdict=f"{subject} {outcome}")

    def explain_doubt(self, doubter: Doubter, triple: Ids, number: float, limits: tuple[int, int]) -> Explanation:
        """Explain why a fact looks wrong, or why it does not. ``number`` is its exact one, if that is known."""
        head, relation, tail = triple

        def is_tail(label: str) -> bool:
            is_same = math.isnan(number) or self.labels.number_of(relation, label) == number
            return is_same and self.labels.tail_label(relation, label) == self.labels.entities.labels[tail]

        if (found := doubter.doubt_of(head, relation, is_tail)) is None:
            is_known = bool((doubter.known == torch.tensor(triple)).all(dim=1).any())
            explanation = self.explain(triple, TAIL, limits, hide=is_known)
            return dataclasses.replace(explanation, verdict="This is its score as if it were not known.")
        label, score, reason = found
        fact = self.labels.facts(torch.tensor([triple]))[0]
        parts = parts_of_doubt(reason, fact, score, doubter.facts_of)
        instead = self.labels.values_of(relation).find(self.labels.tail_label(relation, reason.instead))
        fields = {"asked": ASKED[TAIL], "score": score, "probability": float(scipy.special.expit(score))}
        verdict = f"{label} may well be {reason.instead}: {reason}."
        if score > 0:
            verdict = f"{label} is more likely right than wrong. If it is wrong, it may be {reason.instead}."
        runner_up = (
            None if instead is None else self._of(self._as_answer((head, relation, instead), TAIL)[0], TAIL, limits)
        )
        return self.with_parts(triple, parts, limits, runner_up=runner_up, verdict=verdict, **fields)


def _contrast(own: Reasoned, other: Reasoned, name: str) -> str:
    """Name the other answer, and the cause that most puts the better of the two ahead."""
    # The holders of a value answer different queries, so they are ranked by their probabilities.
    is_one_query = own.causes.case.edge[0] == other.causes.case.edge[0]
    wins = own.score >= other.score if is_one_query else own.probability >= other.probability
    leader, follower = (own, other) if wins else (other, own)
    text = f"The {'runner-up' if wins else 'best answer'} is {name} (probability {other.probability:.2f})"
    text += f", {abs(own.score - other.score):.2f} {'behind' if wins else 'ahead'}." if is_one_query else "."
    if (found := leader.causes.lead_over(follower.causes)) is None:
        return text
    part, gap = found
    return f"{text} What most sets the two apart is {part.about} ({gap:.2f})."
