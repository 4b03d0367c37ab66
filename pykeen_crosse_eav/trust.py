"""How far a predictor can be trusted with each column: its gaps, its precision, what drives it, and some fills."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .answers.answerer import Answers, tail_queries
from .answers.applicability import Verdict
from .answers.bars import Bars
from .graph.queries import HEAD, RELATION, TAIL
from .predictor import Predictor
from .ranking.assembly import are_among
from .ranking.sample import some_of

#: The report counts the gaps that can be filled at each of these.
PRECISIONS = (0.8, 0.9, 0.95)
#: All columns together score at most so many gaps, and as many test cells, and explain so many answers.
_MAX_GAPS = 60_000
_MAX_EXPLAINED = 1200
#: One column explains so many at most, and shows so many fills and drivers.
_EXPLAINED = 40
_SHOWN = 3
#: A driver has at least this share of the weights that speak for the column's answers.
_LEAST_SHARE = 0.1


class Example(NamedTuple):
    """The fill of a real gap, in display names."""

    head: str
    tail: str
    probability: float
    reason: str


class Trust(NamedTuple):
    """What is known of one column."""

    gaps: int
    #: How many gaps can be filled at each of the precisions. None where too few were held out to tell.
    fillable: list[int | None]
    #: Whether those counts are scaled up from a sample of the gaps.
    is_estimate: bool
    #: The mean probability of the best answers to the test cells, and the share that are right. None without any.
    said: float | None
    right: float | None
    #: What the parts of its explanations are about, each with its share of their weights.
    drivers: list[tuple[str, float]]
    examples: list[Example]


def _best(predictor: Predictor, heads: Tensor, relation: int) -> Answers:
    return predictor.answerer.best(tail_queries(heads, relation), TAIL, 1)


def _gaps(predictor: Predictor, relation: int) -> Tensor:
    applicability = predictor.applicability
    blanks = np.setdiff1d(predictor.graph.schema.link_entities.numpy(), applicability.roles.holders_of(relation))
    return torch.from_numpy(blanks[applicability.judge(relation, applicability.entities, blanks) == Verdict.UNSURE])


def _fillable(predictor: Predictor, relation: int, probabilities: Tensor, count: int) -> list[int | None]:
    """Scale the fills of a sample, which have these probabilities, up to so many gaps."""
    if predictor.calibration.records is None:
        return [None] * len(PRECISIONS)
    bars = [Bars(predictor.calibration, None, precision).of(relation) for precision in PRECISIONS]
    scale = count / max(1, len(probabilities))
    return [
        None if bar.verdict == Verdict.UNTESTED else round(scale * int((probabilities >= bar.least).sum()))
        for bar in bars
    ]


def _drivers(predictor: Predictor, triples: Tensor) -> list[tuple[str, float]]:
    """Return what most speaks for ``(n, 3)`` answers, each with its share of the weights."""
    weights: dict[str, float] = {}
    for _, reasoned in predictor.reasoner.reasons(triples, TAIL):
        for part in reasoned.causes.shown(max_against=0):
            weights[part.about] = weights.get(part.about, 0.0) + part.weight
    total = sum(weights.values())
    if not total:  # An only candidate has a part, but no weight.
        return []
    shares = [(about, weights[about] / total) for about in sorted(weights, key=lambda about: -weights[about])[:_SHOWN]]
    return [(about, share) for about, share in shares if share >= _LEAST_SHARE]


def _examples(predictor: Predictor, fills: Answers) -> list[Example]:
    """Take fills from the surest to the median one."""
    fills = fills.likeliest_first()
    count = len(fills.rows)
    fills = fills.take(torch.linspace(0, count // 2, min(_SHOWN, count)).long().unique())
    facts = map(predictor.labels.named, predictor.labels.facts(fills.triples))
    reasons = predictor.reasoner.summaries(fills.triples, TAIL)
    return [
        Example(fact.head, fact.tail, probability, reason)
        for fact, probability, reason in zip(facts, fills.probabilities.tolist(), reasons, strict=True)
    ]


def trust_by_column(predictor: Predictor, tested: Tensor, held_out: Tensor) -> dict[str, Trust]:
    """Describe each target, or each attribute.

    :param tested: the ``(n, 3)`` facts that neither the model nor its calibration has seen.
    :param held_out: all true facts outside training.
    """
    schema = predictor.graph.schema
    relations = predictor.graph.targets or schema.attribute_relations.tolist()
    limit = max(1, _MAX_GAPS // max(1, len(relations)))
    explained = max(1, min(_EXPLAINED, _MAX_EXPLAINED // max(1, len(relations))))
    columns = {}
    for relation in relations:
        gaps = _gaps(predictor, relation)
        fills = _best(predictor, some_of(gaps, limit), relation)
        tested_heads = tested[tested[:, RELATION] == relation, HEAD].unique()
        tests = _best(predictor, some_of(tested_heads, limit), relation)
        has_tests = len(tests.rows) > 0
        columns[predictor.labels.relations.labels[relation]] = Trust(
            gaps=len(gaps),
            fillable=_fillable(predictor, relation, fills.probabilities, len(gaps)),
            is_estimate=len(gaps) > limit,
            said=float(tests.probabilities.mean()) if has_tests else None,
            right=float(are_among(tests.triples, held_out).float().mean()) if has_tests else None,
            drivers=_drivers(predictor, torch.cat([fills.triples, tests.triples])[:explained]),
            examples=_examples(predictor, fills),
        )
    return columns
