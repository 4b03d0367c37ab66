"""The papers' correlations, counted on training facts and stored sparsely."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ..graph.graph import Graph, as_segments, incidence
from ..kernels.comparison import Comparison
from ..kernels.device import upload
from ..kernels.known import Known
from ..kernels.ragged import compare_ragged, weighted_sums
from ..kernels.segments import Segments, blocks_of
from .matrices import EmbeddingMatrix

#: Candidates meet an entity's known values in blocks of about this many meetings.
_BLOCK = 2**21


def _row_shares(matrix: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return scipy.sparse.diags_array(1 / np.maximum(matrix.sum(axis=1), 1)) @ matrix


class AttributeCorrelations(nn.Module):
    """AC: ``z(e, a, v)`` is the mean of ``P((a, v) | (a′, v′)) * (A_a . A_a′)`` over e's other values (a′, v′).

    As in the authors' code, ``σ(z - 2)`` is trained as a second classifier, and multiplies the embeddings'
    probability. Unlike there, P is counted without e's own facts, or a training fact would give itself away.
    """

    def __init__(self, graph: Graph, dim: int) -> None:
        super().__init__()
        self.graph = graph
        self.vectors = EmbeddingMatrix(graph.schema.num_attributes, shape=dim, initializer=_equal_vectors)
        self.held = graph.held
        #: For each pair, the pairs that share an entity with it, and in how many entities.
        self.companions, self.together = as_segments(graph.together)
        self.holders = self.held.items.bincount(minlength=graph.schema.num_pairs)
        self.attribute_of_pair = graph.schema.domains.rows()

    def evidence(self, entities: Tensor, attributes: Tensor, pairs: Segments, hidden: Tensor | None = None) -> Tensor:
        """Return z for each listed pair. ``hidden`` is one pair for each row that counts as unknown."""
        others = self.held.select(entities)
        own = Known(others.items, others.offsets[:-1], others.offsets[1:]).find(pairs) >= 0
        if hidden is not None:
            others = others.keep(others.items != others.spread(hidden))
        lists = others.through(self.attribute_of_pair)
        affinities = compare_ragged(Comparison("dot"), self.vectors(attributes), self.vectors.weight, lists)

        meetings = others.locate(pairs.rows())
        met = meetings.through(others.items)
        starts = self.companions.offsets
        places = Known(self.companions.items, starts[pairs.items], starts[pairs.items + 1]).find(met)
        is_other = met.items != met.spread(pairs.items)
        counts = self.together[places] * (places >= 0) - met.spread(own).float()
        chances = counts * is_other / (self.holders[met.items] - 1).clamp_min(1)
        chances /= met.spread(met.keep(is_other).lengths.clamp_min(1))
        return weighted_sums(affinities.unsqueeze(1), meetings, chances).squeeze(1)

    def loss(self, size: int) -> Tensor:
        """Return the logistic loss of ``size`` random training facts, each against one wrong value."""
        facts = self.graph.facts[torch.randint(len(self.graph.facts), (size,))]
        wrong, possible = self.graph.value_index.draw_wrong(facts, 1)
        pairs = Segments.from_matrix(torch.cat([facts[:, 2:], wrong], dim=1))
        logits = self.evidence(facts[:, 0], facts[:, 1], pairs, hidden=facts[:, 2]).view(-1, 2) - 2
        return -((logsigmoid(logits[:, 0]) + logsigmoid(-logits[:, 1])) * upload(possible, logits.device)).sum()

    def adjust(self, scores: Tensor, entities: Tensor, attributes: Tensor, pairs: Segments) -> Tensor:
        """Return the log of the product of the two classifiers' probabilities."""
        blocks = [
            torch.arange(len(entities))[rows] for rows in blocks_of(pairs.lengths * self.held.lengths[entities], _BLOCK)
        ]
        evidence = [self.evidence(entities[rows], attributes[rows], pairs.select(rows)) for rows in blocks]
        return logsigmoid(scores) + logsigmoid(torch.cat(evidence) - 2) if evidence else scores


def _equal_vectors(weights: Tensor) -> Tensor:
    """Start every product A_a . A_a′ near 1, so that z starts as the plain mean of the chances."""
    return (1 + 0.1 * torch.randn_like(weights)) / weights.shape[-1] ** 0.5


class RelationCorrelations:
    """CRA: ``σ(link score) + 0.3 * (mean P(r | head has (a, v)) + mean P(r | tail has (a, v)))``.

    The means run over the values of the head and of the tail.
    """

    weight = 0.3

    def __init__(self, graph: Graph) -> None:
        links = graph.links
        shape = (graph.schema.num_entities, graph.schema.num_relations)
        self.has_inverses = graph.has_inverses
        self.shares = _row_shares(graph.holdings)
        #: Pairs × relations, for heads and for tails.
        self.chances = [_row_shares(graph.holdings.T @ incidence(links[:, end], links[:, 1], shape)) for end in (0, 2)]

    def _mean_chances(self, heads: Tensor, tails: Tensor) -> Tensor:
        by_head, by_tail = (
            self.shares[ends.numpy()] @ chances for ends, chances in zip((heads, tails), self.chances, strict=True)
        )
        return torch.from_numpy((by_head + by_tail).toarray())

    def adjust(self, scores: Tensor, rows: Tensor, relations: Tensor) -> Tensor:
        """Return the final score of ``(b, k)`` relations, by the model's ids, between the ends of ``(b, 3)`` rows."""
        chances = self._mean_chances(rows[:, 0], rows[:, 2])
        if self.has_inverses:
            chances = torch.stack([chances, self._mean_chances(rows[:, 2], rows[:, 0])], dim=2).flatten(1)
        return scores.sigmoid() + self.weight * chances.gather(1, relations).to(scores)
