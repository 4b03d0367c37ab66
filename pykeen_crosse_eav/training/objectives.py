"""The losses of links and of attribute facts. No training fact is ever a negative."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..graph.queries import HEAD, RELATION, TAIL
from ..kernels.device import upload
from ..kernels.ragged import compare_ragged
from ..kernels.segments import Segments, offsets_of
from ..kernels.softmax import has_fast_bfloat16
from ..models.attributes import AttributeQueries, value_cross_entropy
from ..models.base import QueryModel
from ..models.links import TARGETS, LinkBatch, with_truths
from ..models.softmax import NO_SCORE, LinkSoftmax, only_where
from .batches import EAVBatch
from .settings import Settings


class Objective(ABC):
    """The summed loss of a batch."""

    default_negatives: int
    default_value_negatives: int
    #: Whether links cost less when those of one head and relation come together.
    shares_queries = False

    def __init__(self, model: QueryModel, settings: Settings) -> None:
        self.model: Any = model
        self.graph = model.graph
        self.settings = settings
        self.space = model.link_space()
        default_targets = TARGETS[1:] if model.use_inverse_triples else TARGETS
        self.columns = sorted({TARGETS.index(target) for target in settings.targets or default_targets})
        negatives = settings.num_negatives or self.default_negatives
        self.num_negatives = model.num_entities if negatives == "all" else int(negatives)
        self.num_value_negatives = settings.num_value_negatives or self.default_value_negatives

    def start_epoch(self, epoch: int) -> None:
        """Prepare for an epoch, counted from 1."""
        self.space = self.model.link_space(warm_start=epoch <= self.settings.warm_start_epochs)

    def __call__(self, batch: EAVBatch) -> Tensor:
        total: Any = 0.0
        if len(batch.links):
            links = LinkBatch(self.space, batch.links)
            total = self.link_loss(links) + links.penalty()
        if len(facts := batch.facts):
            space = self.model.attribute_space
            queries = space.queries(self.space.entities, facts[:, 0], facts[:, 1])
            total = total + self.settings.attribute_weight * self.fact_loss(facts, queries)
            total = total + space.penalty(queries, facts[:, 2])
        if self.model.training:
            total = total + self.model.correlation_loss(len(facts))
        return total + batch.size * self.model.regularizer_loss()

    def _draw_wrong(self, links: LinkBatch, column: int, count: int) -> tuple[Tensor, Tensor]:
        return self.graph.link_index(column).draw_wrong(links.rows, count, self.model.device)

    @abstractmethod
    def link_loss(self, links: LinkBatch) -> Tensor:
        """Return the summed loss of some links."""

    @abstractmethod
    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        """Return the summed loss of some attribute facts."""


def _without_impossible(scores: Tensor, *draws: tuple[Tensor, Tensor]) -> Tensor:
    """Bar the negatives, which follow the true score, of the rows that had nothing wrong to draw."""
    if all(possible.all() for _, possible in draws):
        return scores
    truths, *parts = scores.split([1, *(wrong.shape[1] for wrong, _ in draws)], dim=1)
    return torch.cat([truths, *map(only_where, (possible for _, possible in draws), parts, strict=True)], dim=1)


def logistic_loss(scores: Tensor, weights: Tensor | None = None) -> Tensor:
    """Sum ``-weights * log σ(scores[:, 0])``, and ``-log σ(-score)`` over the rest of ``(b, 1 + k)`` scores."""
    of_truths = softplus(-scores[:, 0])
    if weights is not None:
        of_truths = of_truths * upload(weights.to(scores.dtype), scores.device)
    return of_truths.sum() + softplus(scores[:, 1:]).sum()


class LogisticObjective(Objective):
    """The papers' loss: ``-log σ(score)`` for a fact, and ``-log σ(-score)`` for each of its own negatives."""

    default_negatives = 10
    default_value_negatives = 1

    def link_loss(self, links: LinkBatch) -> Tensor:
        # Where the negatives do not divide evenly among the targets, the odd ones go to random targets.
        even, odd = divmod(self.num_negatives, len(self.columns))
        counts = dict(zip(self.columns, (even + (torch.randperm(len(self.columns)) < odd)).tolist(), strict=True))
        drawn = {c: self._draw_wrong(links, c, count) for c, count in counts.items() if count}
        scores = links.score_variants({column: wrong for column, (wrong, _) in drawn.items()})
        weights = self.graph.link_index(TAIL).known_for(links.rows).counts if self.settings.weigh_by_answers else None
        return logistic_loss(_without_impossible(scores, *drawn.values()), weights)

    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        wrong, possible = self.graph.value_index.draw_wrong(facts, self.num_value_negatives, self.model.device)
        pairs = with_truths(facts, wrong)
        scores = self.model.attribute_space.score(queries, Segments.from_matrix(pairs)).view(pairs.shape)
        return logistic_loss(_without_impossible(scores, (wrong, possible)))


class SoftmaxObjective(Objective):
    """Cross-entropy of the true answer among the wrong ones, for which a sample stands in."""

    default_negatives = 1024
    default_value_negatives = 1024

    def __init__(self, model: QueryModel, settings: Settings) -> None:
        super().__init__(model, settings)
        if not settings.relation_weight:
            self.columns = [column for column in self.columns if column != RELATION] or self.columns
        self.shares_queries = (
            settings.num_negatives == "all"
            and TAIL in self.columns
            and HEAD not in self.columns
            and not model.interaction.maps_candidates
        )
        bfloat16 = has_fast_bfloat16() if settings.bfloat16 is None else settings.bfloat16
        self.softmax = LinkSoftmax(
            self.graph,
            self.columns,
            self.num_negatives,
            settings.num_own_negatives,
            settings.num_learned_negatives,
            bfloat16,
        )

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        self.softmax.shuffle()

    def link_loss(self, links: LinkBatch) -> Tensor:
        weights = {column: self.settings.relation_weight if column == RELATION else 1.0 for column in self.columns}
        total: Any = 0.0
        if self.shares_queries:
            del weights[TAIL]
            total = self._loss_by_query(links.rows)
        return total + self.softmax.loss(links, weights)

    def _loss_by_query(self, rows: Tensor) -> Tensor:
        """Return the tails' loss. Consecutive rows of one head and relation are scored against all entities once."""
        sizes = (rows[:, HEAD] << 32 | rows[:, RELATION]).unique_consecutive(return_counts=True)[1]
        tails = Segments(rows[:, TAIL].contiguous(), offsets_of(sizes))
        asked = LinkBatch(self.space, rows[tails.offsets[:-1]])
        query: Any = asked.direct_query(TAIL)
        truths = compare_ragged(asked.comparison, query, self.space.entities.weight, tails)
        of_negatives = self.softmax.log_mass(asked, TAIL, truths.new_full((len(sizes),), NO_SCORE))
        return (torch.logaddexp(truths, tails.to(truths.device).spread(of_negatives)) - truths).sum()

    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        return value_cross_entropy(
            self.graph, facts, lambda pairs: self.model.attribute_space.score(queries, pairs), self.num_value_negatives
        )


OBJECTIVES: dict[str, type[Objective]] = {"logistic": LogisticObjective, "softmax": SoftmaxObjective}
