"""Doubt facts by the final scores: links, and all facts of a model of format version 1."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...graph.queries import HEAD, RELATION, TAIL
from ...graph.schema import Schema
from ...ranking.calibration import Calibration
from ...ranking.model import RankedModel
from ...ranking.scoring import Scored, Scorer
from ..answerer import Answerer, Answers
from .prediction import TINY
from .table import FIRST_RATES

#: Of more known links than this, the embedding alone picks those that the evidence is asked about.
MAX_DOUBTED_LINKS = 20_000


def _best_alternatives(scored: Scored, is_own: Tensor, held_out: Tensor, schema: Schema) -> tuple[Tensor, Tensor]:
    """Return the ``(b,)`` best scores, and their places, among the tails that each query is not known to have."""
    scores = scored.scores.masked_fill(scored.known | is_own, -torch.inf)
    asked_keys = scored.queries[:, HEAD] * schema.num_relations + scored.queries[:, RELATION]
    held_keys = held_out[:, HEAD] * schema.num_relations + held_out[:, RELATION]
    is_asked = torch.isin(held_keys, asked_keys)
    rows, facts = (asked_keys[:, None] == held_keys[is_asked]).nonzero().T
    held_tails = held_out[is_asked, TAIL][facts]
    scores[rows, torch.searchsorted(scored.candidates, held_tails)] = -torch.inf
    return scores.max(dim=1)


def least_likely(answerer: Answerer, facts: Tensor, k: int, held_out: Tensor, hide: bool) -> tuple[Answers, Tensor]:
    """Return the ``k`` least likely of those ``(n, 3)`` facts that another tail beats, and these tails.

    :param held_out: further true links, whose tails are no alternatives.
    :param hide: whether they are training facts, each to be scored as if hidden.
    """
    scorer = answerer.scorer
    is_link = scorer.schema.attribute_of[facts[:, RELATION]] < 0
    limit = max(k, MAX_DOUBTED_LINKS)
    if isinstance(scorer.model, RankedModel) and is_link.sum() > limit:
        by_embedding = Answerer(Scorer(scorer.model.embedding, scorer.graph, scorer.single), Calibration())
        suspects, _ = least_likely(by_embedding, facts[is_link], limit, held_out, hide)
        facts = torch.cat([suspects.triples, facts[~is_link]])
    parts = []
    alternatives = [torch.empty(0, dtype=torch.long)]
    for scored in scorer.score(facts, TAIL, hide=hide):
        is_own = scored.candidates == scored.queries[:, TAIL:]
        own_scores = scored.scores[is_own]
        own_places = is_own.nonzero()[:, 1:]
        probabilities = answerer.calibration.curve(scored).probabilities(scored, own_places)[:, 0]
        best_scores, best_places = _best_alternatives(scored, is_own, held_out, scorer.schema)
        is_beaten = best_scores > own_scores
        answers = Answers(scored.rows, scored.queries, own_scores, probabilities, torch.full_like(is_beaten, hide))
        parts.append(answers.take(is_beaten))
        alternatives.append(scored.candidates[best_places[is_beaten]])
    beaten = Answers.join(parts)
    order = beaten.probabilities.argsort(stable=True)[:k]
    return beaten.take(order), torch.cat(alternatives)[order]


def odds_of_mix_up(answers: Answers, facts: np.ndarray) -> np.ndarray:
    """Return the odds that each answer's tail was drawn from those that its relation has in ``(n, 3)`` facts."""
    counts = pd.DataFrame(facts[:, RELATION:]).value_counts()
    asked = answers.triples.numpy()
    of_tail = counts.loc[pd.MultiIndex.from_arrays(asked[:, RELATION:].T)].to_numpy()
    of_relation = (counts + 1).groupby(level=0).sum().loc[asked[:, RELATION]].to_numpy()
    chances = answers.probabilities.double().numpy()
    return FIRST_RATES.mix_up * (of_tail / of_relation) * (1 - chances) / (chances + TINY) + TINY
