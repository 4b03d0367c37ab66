"""Find the facts that a graph lacks."""

import dataclasses
import math

import numpy as np
import torch

from ..graph.queries import HEAD, TAIL
from .answerer import Answerer, Answers, Choice, Scoring, tail_queries
from .applicability import Applicability, Verdict
from .bars import Bars
from .tally import Tally

#: At most so many answers are added to one entity and relation.
MAX_ADDED = 20
#: Queries that make more scores than this, which take a core about ten seconds, are first tried on a sample.
_MANY_SCORES = 2**27
#: The sample has so many queries. The rest are asked if one of these reaches this share of the least probability.
_SAMPLE_SIZE = 1000
_PROMISING_SHARE = 0.1


@dataclasses.dataclass
class Completer:
    """Finds missing facts, by id."""

    answerer: Answerer
    applicability: Applicability
    bars: Bars
    #: Whether every query is asked, even of a relation for which a sample shows no promise.
    is_exhaustive: bool
    #: Scores the queries so that the answers come with their reasons.
    scoring: Scoring | None = None

    def complete(self, relations: list[int], entities: np.ndarray) -> tuple[Answers, dict[int, Tally]]:
        """Return the probable unknown facts of some distinct entities, the likeliest first, and a tally by relation."""
        parts = []
        tallies = {}
        for relation in relations:
            answers, tallies[relation] = self._complete(relation, entities)
            parts.append(answers)
        return Answers.join(parts).likeliest_first(), tallies

    def _complete(self, relation: int, entities: np.ndarray) -> tuple[Answers, Tally]:
        bar = self.bars.of(relation)
        is_holder = np.isin(entities, self.answerer.roles.holders_of(relation))
        lacking = entities[~is_holder]
        verdicts = self.applicability.judge(relation, self.applicability.entities, lacking)
        groups = [lacking[verdicts == Verdict.UNSURE]]
        if self._may_grow(relation):
            groups.append(entities[is_holder])
        promising = [group for group in groups if self._is_promising(group, relation, bar.least)]
        asked = np.unique(np.concatenate([entities[:0], *promising]))
        answers = self._additions(asked, relation, bar.least, self.scoring)

        answered = np.unique(answers.triples[:, HEAD].numpy())
        verdicts[verdicts == Verdict.UNSURE] = bar.verdict
        verdicts[np.isin(lacking, answered)] = Verdict.FILLED
        # An entity whose answer is held out lacks it in the model, but has no blank.
        is_blank = ~np.isin(lacking, self.applicability.roles.holders_of(relation))
        num_added = len(np.setdiff1d(answered, lacking[is_blank]))
        num_unasked = sum(map(len, groups)) - len(asked)
        return answers, Tally(verdicts[is_blank], added=num_added, unasked=num_unasked)

    def _may_grow(self, relation: int) -> bool:
        """Tell whether an entity that has an answer may gain another. A precision is measured on blanks alone."""
        is_single = self.answerer.scorer.is_single(relation)
        return not is_single and self.applicability.is_fillable(relation) and self.bars.precision is None

    def _additions(self, heads: np.ndarray, relation: int, least: float, scoring: Scoring | None = None) -> Answers:
        if math.isinf(least):
            return Answers.join([])
        count = 1 if self.answerer.scorer.is_single(relation) else MAX_ADDED
        choice = Choice(count, may_be_complete=True, min_probability=least)
        return self.answerer.answer(tail_queries(torch.from_numpy(heads), relation), TAIL, choice, scoring)

    def _is_promising(self, heads: np.ndarray, relation: int, least: float) -> bool:
        """Tell whether some heads are worth asking. Most of the work goes to wide domains that nothing predicts."""
        schema = self.answerer.schema
        attribute = int(schema.attribute_of[relation])
        num_candidates = len(schema.link_entities if attribute < 0 else schema.domain(attribute))
        is_cheap = len(heads) * num_candidates <= _MANY_SCORES or len(heads) <= 2 * _SAMPLE_SIZE
        if self.is_exhaustive or is_cheap or math.isinf(least):
            return True
        sample = np.random.default_rng(0).choice(heads, _SAMPLE_SIZE, replace=False)
        return len(self._additions(sample, relation, _PROMISING_SHARE * least).rows) > 0
