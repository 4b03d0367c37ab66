"""A softmax regression on all of an entity's tokens."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch

from ..graph.graph import Graph, as_segments, incidence
from ..kernels.classifiers import descend_softmax
from .cases import Case, Ground
from .classifiers import Classifiers, Classify, Examples, State
from .descriptions import NUMBER, WORD, Descriptions, describe, host_of
from .grounds import counted_effects, rule_grounds, usual_ground, word_grounds
from .joins import foreign_keys, joined_tokens
from .source import Knowledge, Linear

_EPOCHS = 5
_RATE = 1.0
#: A token starts as if it had seen gradients of this square, so that a rare one moves less than a common one.
_FIRST_SQUARES = 0.3
#: A regression learns from at most so many entities.
_MAX_ROWS = 50_000
#: Smaller weights are not kept. They are most, and change next to nothing.
_LEAST_WEIGHT = 0.01
#: Explanations keep the weights for so many answers at hand.
_KEPT_CONTRASTS = 128


def saved_weights(tokens: np.ndarray, weights: np.ndarray) -> State:
    """Return those of the ``(m, t)`` weights of ``(m, 2)`` tokens that matter, in a sparse form."""
    rows, tails = np.nonzero(np.abs(weights) >= _LEAST_WEIGHT)
    used, counts = np.unique(rows, return_counts=True)
    return {
        "tokens": tokens[used].astype(np.int32),
        "offsets": np.append(0, counts.cumsum()).astype(np.int32),
        "places": tails.astype(np.uint8),
        "weights": weights[rows, tails].astype(np.float16),
    }


def weights_of(state: State, described: Descriptions, num_tails: int) -> scipy.sparse.csr_array:
    """Return saved weights as the tokens of some descriptions × the tails."""
    parts = (state["weights"].astype(np.float32), state["places"].astype(np.int32), state["offsets"])
    saved = scipy.sparse.csr_array(parts, shape=(len(state["tokens"]), num_tails))
    columns = torch.from_numpy(described.columns_of(state["tokens"]))
    kept = (columns >= 0).nonzero()[:, 0]
    return incidence(columns[kept], kept, (len(described.tokens), len(columns))) @ saved


class Regression(Classifiers):
    """Gives a tail the sum of its weights for the entity's words, numbers, values and linked entities.

    The rows that foreign keys join to the entity count too.
    """

    name = "regression"
    linear = {"score": Linear(prior=1.5, nominees=16)}  # noqa: RUF012

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return knowledge.graph.traits.has_any

    def fit(self, examples: Examples) -> State:
        described = describe(host_of(self.graph))
        holders = examples.holders[:_MAX_ROWS]
        rows = joined_tokens(host_of(self.graph), examples.relation, holders)
        is_held = np.bincount(rows.indices, minlength=rows.shape[1]) > 0
        columns = np.flatnonzero(is_held & described.is_usable_for(examples.relation))
        # A last token that every row has learns the base rates.
        ones = scipy.sparse.csr_array(np.ones((len(holders), 1), dtype=np.float32))
        lists, entries = as_segments(scipy.sparse.hstack([rows[:, columns], ones], format="csr"))
        answers = torch.from_numpy(examples.answers[holders].toarray())
        weights = torch.zeros(len(columns) + 1, len(examples.tails))
        weights[-1] = answers.sum(dim=0).log1p()
        generator = torch.Generator().manual_seed(0)
        order = torch.cat([torch.randperm(len(holders), generator=generator) for _ in range(_EPOCHS)])
        squares = torch.full((len(weights),), _FIRST_SQUARES)
        # Each fact counts alike, so that the best tail is the likeliest to be in a list, be that long or short.
        wanted = answers / answers.sum(dim=1).mean()
        descend_softmax(lists.offsets, lists.items, entries, wanted, order, _RATE, squares, weights)
        return saved_weights(described.tokens[columns], weights[:-1].numpy()) | {"biases": weights[-1].numpy().copy()}

    def prepare(self, state: State, examples: Examples) -> Classify:
        weights = weights_of(state, describe(host_of(self.graph)), len(examples.tails))

        def classify(graph: Graph, entities: np.ndarray) -> dict[str, np.ndarray]:
            rows = joined_tokens(graph, examples.relation, entities)
            return {"score": (rows @ weights).toarray() + state["biases"]}

        return classify

    @functools.cached_property
    def _contrasts(self) -> Callable[[int, int], tuple[np.ndarray, float]]:
        """Gives each token's weight for a relation's tail, and its bias, each less the mean for all tails."""

        @functools.lru_cache(_KEPT_CONTRASTS)
        def contrasts(relation: int, tail: int) -> tuple[np.ndarray, float]:
            state = self.state_of(relation)
            described = describe(host_of(self.graph))
            if not state:
                return np.zeros(len(described.tokens), dtype=np.float32), 0.0
            is_tail = state["tails"] == tail
            contrast = (is_tail - is_tail.mean()).astype(np.float32)
            return weights_of(state, described, len(is_tail)) @ contrast, float(state["biases"] @ contrast)

        return contrasts

    def grounds(self, case: Case) -> list[Ground]:
        """The score is a sum over the tokens, so each has its own term. What joined rows add goes to the keys."""
        start, label, _ = case.edge
        if label % 2:
            return []
        tokens, matrix, _ = describe(self.graph)
        row = slice(matrix.indptr[start], matrix.indptr[start + 1])
        labels, ends = tokens[matrix.indices[row]].T
        weights, bias = self._contrasts(label // 2, case.candidate)
        effects = matrix.data[row] * weights[matrix.indices[row]]
        of_tokens = dict(zip(zip(labels.tolist(), ends.tolist(), strict=True), effects.tolist(), strict=True))
        rules = case.rules
        size = self.graph.schema.num_entities
        of_words = np.array([of_tokens.get((WORD, word), 0.0) for word in case.words[0].tolist()])
        of_facts = np.array(
            [
                of_tokens.get((own, end % size), 0.0) + of_tokens.get((NUMBER, own // 2), 0.0)
                for own, end in zip(rules.labels.tolist(), rules.ends.tolist(), strict=True)
            ]
        )
        if (is_key := np.isin(rules.labels, 2 * self._foreign_keys) & (rules.labels != label)).any():
            shares = np.abs(counted_effects(rules)) * is_key
            of_facts += (case.leads["regression.score"] - effects.sum() - bias) * shares / max(shares.sum(), 1e-9)
        return [*word_grounds(case, of_words), *rule_grounds(case, rules, of_facts), usual_ground(case, bias)]

    @functools.cached_property
    def _foreign_keys(self) -> np.ndarray:
        return foreign_keys(host_of(self.graph))
