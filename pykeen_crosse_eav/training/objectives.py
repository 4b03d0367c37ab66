"""The losses of links and of attribute facts. No training fact is ever a negative."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..kernels.segments import Segments
from ..kernels.softmax import SharedNegatives, has_fast_bfloat16, masked_logsumexp, shared_logsumexp
from ..models.attributes import AttributeQueries, value_cross_entropy
from ..models.base import QueryModel
from ..models.links import HEAD, RELATION, TAIL, VARIED, LinkBatch
from .batches import EAVBatch
from .negatives import SharedSampler
from .settings import COLUMNS, Settings


class Objective(ABC):
    """The summed loss of a batch."""

    default_negatives: int
    default_value_negatives: int

    def __init__(self, model: QueryModel, settings: Settings) -> None:
        self.model: Any = model
        self.graph, self.settings, self.space = model.graph, settings, model.link_space()
        default_targets = COLUMNS[1:] if model.use_inverse_triples else COLUMNS
        self.columns = sorted({COLUMNS.index(target) for target in settings.targets or default_targets})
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
            total = total + self.model.correlation_loss(len(batch.links), len(facts))
        return total + batch.size * self.model.collect_regularization_term()

    @abstractmethod
    def link_loss(self, links: LinkBatch) -> Tensor:
        """Return the summed loss of some links."""

    @abstractmethod
    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        """Return the summed loss of some attribute facts."""


def _only_where(rows: Tensor, scores: Tensor) -> Tensor:
    return scores if rows.all() else scores.masked_fill(~rows.to(scores.device).unsqueeze(1), -torch.inf)


class LogisticObjective(Objective):
    """The papers' loss: ``-log σ(score)`` for a fact, and ``-log σ(-score)`` for each of its own negatives."""

    default_negatives = 10
    default_value_negatives = 1

    def link_loss(self, links: LinkBatch) -> Tensor:
        # Where the negatives do not divide evenly among the targets, the odd ones go to random targets.
        even, odd = divmod(self.num_negatives, len(self.columns))
        counts = dict(zip(self.columns, (even + (torch.randperm(len(self.columns)) < odd)).tolist(), strict=True))
        drawn = {c: self.graph.link_index(c).draw_wrong(links.rows, counts[c]) for c in VARIED if counts.get(c)}
        scores = links.score_variants({column: wrong for column, (wrong, _) in drawn.items()})
        losses, wrong = softplus(-scores[:, 0]), scores[:, 1:]
        if not all(possible.all() for _, possible in drawn.values()):
            real = torch.cat([possible.unsqueeze(1).expand_as(ids) for ids, possible in drawn.values()], dim=1)
            wrong = wrong[real]
        if self.settings.weigh_by_answers:
            losses = losses * self.graph.link_index(TAIL).known_for(links.rows).counts.to(losses)
        return losses.sum() + softplus(wrong).sum()

    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        wrong, possible = self.graph.value_index.draw_wrong(facts, self.num_value_negatives)
        pairs = torch.cat([facts[:, 2:], wrong], dim=1)
        scores = self.model.attribute_space.score(queries, Segments.from_matrix(pairs)).view(pairs.shape)
        return softplus(-scores[:, 0]).sum() + softplus(_only_where(possible, scores[:, 1:])).sum()


class SoftmaxObjective(Objective):
    """Cross-entropy of the true answer among the wrong ones.

    A sample stands in for all entities. It is drawn by the square root of their frequency, and each score is
    corrected by the log of the chance to be drawn.
    """

    default_negatives = 1024
    default_value_negatives = 1024
    #: Where each relation needs a query of its own, a link meets only so many.
    sampled_relations = 4

    def __init__(self, model: QueryModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self.bfloat16 = has_fast_bfloat16() if settings.bfloat16 is None else settings.bfloat16
        if not settings.relation_weight:
            self.columns = [column for column in self.columns if column != RELATION] or self.columns
        rows = self.graph.link_rows(self.graph.links)
        self.samplers = {}
        for column in self.columns if len(rows) else ():
            counts = self.graph.slots[column][rows[:, column]].bincount(minlength=len(self.graph.candidates[column]))
            size = max(self.num_negatives, 256) if column == RELATION else self.num_negatives
            self.samplers[column] = SharedSampler((counts + 1).sqrt(), size)

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        for sampler in self.samplers.values():
            sampler.shuffle()

    def link_loss(self, links: LinkBatch) -> Tensor:
        truths = links.score()
        losses = {column: (self._log_mass(links, column, truths) - truths).sum() for column in self.columns}
        return sum(
            loss * (self.settings.relation_weight if column == RELATION else 1) for column, loss in losses.items()
        )  # type: ignore[return-value]

    def _log_mass(self, links: LinkBatch, column: int, truths: Tensor) -> Tensor:
        query, sampler = links.direct_query(column), self.samplers[column]
        if query is None and column == RELATION:
            others, possible = self.graph.link_index(column).draw_wrong(links.rows, self.sampled_relations)
            wrong = _only_where(possible, links.score_own(column, others))
            return torch.cat([truths.unsqueeze(1), wrong], dim=1).logsumexp(dim=1)
        known, bases = self.graph.link_index(column).known_for(links.rows), truths
        if column != RELATION and not sampler.takes_all:
            # A query tends to lie near its own entity, which a sample would seldom put right.
            itself = links.rows[:, TAIL if column == HEAD else HEAD]
            is_wrong = ~known.contains(self.graph.slots[column][itself])
            bases = torch.logaddexp(truths, _only_where(is_wrong, links.score_own(column, itself.unsqueeze(1)))[:, 0])
        negatives = SharedNegatives(*sampler.draw(), known)
        ids = self.graph.candidates[column][negatives.columns]
        if query is None:
            return masked_logsumexp(links.score_shared(column, ids), bases, negatives)
        return shared_logsumexp(links.comparison, query, self.space.table(column)(ids), bases, negatives, self.bfloat16)

    def fact_loss(self, facts: Tensor, queries: AttributeQueries) -> Tensor:
        return value_cross_entropy(
            self.graph, facts, lambda pairs: self.model.attribute_space.score(queries, pairs), self.num_value_negatives
        )


OBJECTIVES: dict[str, type[Objective]] = {"logistic": LogisticObjective, "softmax": SoftmaxObjective}
