"""Doubt facts by the final scores: links, and all facts of a model that release 0.1.0 saved."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...graph.queries import HEAD, RELATION, TAIL
from ...graph.schema import Schema
from ...ranking.calibration import Calibration
from ...ranking.model import RankedModel
from ...ranking.scoring import Scored, Scorer
from ..completion import Answerer, Answers
from .prediction import TINY
from .table import FIRST_RATES

#: Of more known links than this, the embedding alone picks those that the evidence is asked about.
MAX_DOUBTED_LINKS = 20_000


def _best_rivals(scored: Scored, own: Tensor, held_out: Tensor, schema: Schema) -> tuple[Tensor, Tensor]:
    """Return the best score and its place among the tails that each query is not known to have."""
    scores = scored.scores.masked_fill(scored.known | own, -torch.inf)
    keys = [each[:, HEAD] * schema.num_relations + each[:, RELATION] for each in (scored.queries, held_out)]
    is_asked = torch.isin(keys[1], keys[0])
    rows, facts = (keys[0][:, None] == keys[1][is_asked]).nonzero().T
    scores[rows, torch.searchsorted(scored.candidates, held_out[is_asked, TAIL][facts])] = -torch.inf
    return scores.max(dim=1)


def least_likely(answerer: Answerer, facts: Tensor, k: int, held_out: Tensor, hide: bool) -> tuple[Answers, Tensor]:
    """Return the ``k`` least likely of those ``(n, 3)`` facts that another tail beats, and these tails.

    :param held_out: further true links, whose tails are no rivals.
    :param hide: whether they are training facts, each to be scored as if hidden.
    """
    scorer = answerer.scorer
    is_link = scorer.schema.attribute_of[facts[:, RELATION]] < 0
    if isinstance(scorer.model, RankedModel) and is_link.sum() > (limit := max(k, MAX_DOUBTED_LINKS)):
        screen = Answerer(Scorer(scorer.model.embedding, scorer.graph, scorer.single), Calibration())
        facts = torch.cat([least_likely(screen, facts[is_link], limit, held_out, hide)[0].triples, facts[~is_link]])
    parts = []
    rivals = [torch.empty(0).long()]
    for scored in scorer.score(facts, TAIL, hide=hide):
        own = scored.candidates == scored.queries[:, TAIL:]
        probabilities = answerer.calibration.curve(scored).probabilities(scored, own.nonzero()[:, 1:])[:, 0]
        best, places = _best_rivals(scored, own, held_out, scorer.schema)
        beaten = best > scored.scores[own]
        parts.append(Answers(scored.rows, scored.queries, scored.scores[own], probabilities, beaten).take(beaten))
        rivals.append(scored.candidates[places[beaten]])
    answers = Answers.join(parts)
    order = answers.probabilities.argsort(stable=True)[:k]
    return answers.take(order), torch.cat(rivals)[order]


def odds_of_mix_up(answers: Answers, facts: np.ndarray) -> np.ndarray:
    """Return the odds that each answer's tail was drawn from those that its relation has in ``(n, 3)`` facts."""
    counts = pd.DataFrame(facts[:, RELATION:]).value_counts()
    asked = answers.triples.numpy()
    hits = counts.loc[pd.MultiIndex.from_arrays(asked[:, RELATION:].T)].to_numpy()
    trials = (counts + 1).groupby(level=0).sum().loc[asked[:, RELATION]].to_numpy()
    chances = answers.probabilities.double().numpy()
    return FIRST_RATES.mix_up * (hits / trials) * (1 - chances) / (chances + TINY) + TINY
