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


@dataclasses.dataclass
class Completer:
    """Finds missing facts, by id."""

    answerer: Answerer
    applicability: Applicability
    bars: Bars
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
        asked = lacking[verdicts == Verdict.UNSURE]
        if self._may_grow(relation):
            asked = np.concatenate([asked, entities[is_holder]])
        answers = self._additions(np.sort(asked), relation, bar.least)

        answered = np.unique(answers.triples[:, HEAD].numpy())
        verdicts[verdicts == Verdict.UNSURE] = bar.verdict
        verdicts[np.isin(lacking, answered)] = Verdict.FILLED
        # An entity whose answer is held out lacks it in the model, but has no blank.
        is_blank = ~np.isin(lacking, self.applicability.roles.holders_of(relation))
        num_added = len(np.setdiff1d(answered, lacking[is_blank]))
        return answers, Tally(verdicts[is_blank], added=num_added)

    def _may_grow(self, relation: int) -> bool:
        """Tell whether an entity that has an answer may gain another. A precision is measured on blanks alone."""
        is_single = self.answerer.scorer.is_single(relation)
        return not is_single and self.applicability.is_fillable(relation) and self.bars.precision is None

    def _additions(self, heads: np.ndarray, relation: int, least: float) -> Answers:
        if math.isinf(least):
            return Answers.join([])
        count = 1 if self.answerer.scorer.is_single(relation) else MAX_ADDED
        choice = Choice(count, may_be_complete=True, min_probability=least)
        return self.answerer.answer(tail_queries(torch.from_numpy(heads), relation), TAIL, choice, self.scoring)
