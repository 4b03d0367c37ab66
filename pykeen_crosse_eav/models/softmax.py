"""The cross-entropy of links among their wrong answers. No training fact is ever a negative."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..graph.graph import Graph
from ..graph.queries import HEAD, RELATION, TAIL
from ..kernels.device import upload
from ..kernels.pairwise import compare_pairwise
from ..kernels.softmax import SharedNegatives, masked_logsumexp, shared_logsumexp
from .links import LinkBatch
from .negatives import SharedSampler

#: Where each relation needs a query of its own, a link meets only so many.
_OWN_RELATIONS = 4
#: A batch shares at least so many relations, which are cheap.
_SHARED_RELATIONS = 256
#: Adds nothing to a softmax. Minus infinity would make NaN of the gradient where there is no negative either.
NO_SCORE = -1e30
#: Below this, ``exp`` would give subnormal numbers, which are slow.
_LEAST_LOG_SHARE = -60.0


def only_where(rows: Tensor, scores: Tensor) -> Tensor:
    """Give minus infinity to those rows of ``(b, k)`` scores whose ``(b,)`` flag is off."""
    return scores if rows.all() else scores.masked_fill(upload(~rows.unsqueeze(1), scores.device), -torch.inf)


class LinkSoftmax:
    """Ranks each link's true answer among a sample that the batch shares.

    The sample is drawn by the square root of the candidates' frequency, and each score is corrected by the log of
    the chance to be drawn.
    """

    def __init__(
        self,
        graph: Graph,
        columns: Sequence[int],
        num_negatives: int,
        own_negatives: int | None = None,
        num_learned: int | None = None,
        bfloat16: bool = False,
    ) -> None:
        """Prepare to predict some columns.

        :param own_negatives: if given, a link meets so many entities of its own where the shared ones would have to
            be mapped anew for each relation.
        :param num_learned: if given, the gradient of an L1 score passes through only so many of a link's shared
            negatives. They are drawn by their share of the softmax, so that its mean stays the same.
        """
        self.graph = graph
        self.num_learned = num_learned
        self.bfloat16 = bfloat16
        self.own_negatives = {HEAD: own_negatives, RELATION: _OWN_RELATIONS, TAIL: own_negatives}
        self.samplers: dict[int, SharedSampler] = {}
        rows = graph.link_rows(graph.links)
        for column in columns if len(rows) else ():
            counts = graph.slots[column][rows[:, column]].bincount(minlength=len(graph.candidates[column]))
            size = max(num_negatives, _SHARED_RELATIONS) if column == RELATION else num_negatives
            self.samplers[column] = SharedSampler((counts + 1).sqrt(), size)

    def shuffle(self) -> None:
        """Change which candidates are drawn together."""
        for sampler in self.samplers.values():
            sampler.shuffle()

    def loss(self, links: LinkBatch, weights: dict[int, float]) -> Tensor | float:
        """Return the summed loss of some links, with a weight for each column to predict."""
        if not weights:
            return 0.0
        truths = links.score()
        losses = ((self.log_mass(links, column, truths) - truths).sum() * weight for column, weight in weights.items())
        return sum(losses)

    def _sampled_log_mass(
        self, links: LinkBatch, column: int, query: Tensor, ids: Tensor, negatives: SharedNegatives
    ) -> Tensor:
        """Return the ``(b,)`` log-sums over the shared negatives, with the gradient of a few."""
        assert self.num_learned
        with torch.no_grad():
            scores = compare_pairwise(links.comparison, query, links.space.matrix(column)(ids))
            scores += upload(negatives.corrections, scores.device)
            peaks = negatives.known.mask_(scores, negatives.columns).amax(dim=1, keepdim=True).clamp_min_(NO_SCORE)
            ends = scores.sub_(peaks).clamp_min_(_LEAST_LOG_SHARE).exp_().cumsum_(dim=1)
            masses = ends[:, -1:]
            strata = torch.arange(self.num_learned, device=ends.device) + torch.rand_like(masses)
            places = torch.searchsorted(ends, strata * (masses / self.num_learned)).clamp_max_(len(ids) - 1)
        drawn = links.score_own(column, upload(ids, places.device)[places]).mean(dim=1)
        return (peaks + masses.log())[:, 0] + (drawn - drawn.detach())

    def log_mass(self, links: LinkBatch, column: int, truths: Tensor) -> Tensor:
        """Return the ``(b,)`` logs of the softmax's denominators, which include the ``(b,)`` true scores."""
        query = links.direct_query(column)
        if query is None and (count := self.own_negatives[column]):
            others, possible = self.graph.link_index(column).draw_wrong(links.rows, count, truths.device)
            wrong = only_where(possible, links.score_own(column, others))
            return torch.cat([truths.unsqueeze(1), wrong], dim=1).logsumexp(dim=1)
        sampler = self.samplers[column]
        known = self.graph.link_index(column).known_for(links.rows)
        bases = truths
        if column != RELATION and not sampler.takes_all:
            # A query tends to lie near its own entity, which a sample would seldom put right.
            itself = links.rows[:, TAIL if column == HEAD else HEAD]
            is_wrong = ~known.contains(self.graph.slots[column][itself])
            bases = torch.logaddexp(truths, only_where(is_wrong, links.score_own(column, itself.unsqueeze(1)))[:, 0])
        negatives = SharedNegatives(*sampler.draw(), known)
        ids = self.graph.candidates[column][negatives.columns]
        if query is None:
            return masked_logsumexp(links.score_shared(column, ids), bases, negatives)
        if self.num_learned and links.comparison.measure == "l1" and len(ids) > 2 * self.num_learned:
            return torch.logaddexp(bases, self._sampled_log_mass(links, column, query, ids, negatives))
        candidates = links.space.matrix(column)(ids)
        return shared_logsumexp(links.comparison, query, candidates, bases, negatives, self.bfloat16)
