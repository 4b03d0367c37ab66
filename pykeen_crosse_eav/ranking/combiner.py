"""The final score: a sum with one term for each feature."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..evidence.source import Features
from .measuring import Measured

#: A piecewise-linear term has so many knots.
NUM_KNOTS = 8
#: The context of a query gets so many hidden units.
_HIDDEN_UNITS = 8
#: The context moves the weights at this share of the pace at which their common part moves.
_CONTEXT_PACE = 0.3
#: The doubt of a label must be able to go from 0 to 1 in the few steps of a small fit.
DOUBT_PACE = 2.0
#: The members that are kept: one fitted on all held-out facts, and one that also does without what memorises.
FINAL, BLIND = range(2)


def _heights_of_steps() -> Tensor:
    """Return the matrix that turns a level and the steps between knots into the heights at the knots."""
    rises = torch.ones(NUM_KNOTS, NUM_KNOTS).triu()
    rises -= rises.mean(dim=1, keepdim=True)
    rises[0] = 0.3  # Every term has a level, and together they should move no faster than a step.
    return rises


_HEIGHTS_OF_STEPS = _heights_of_steps()


class Combiner(nn.Module):
    """The weights of one task, for ``g`` members that differ in what they were fitted on.

    A candidate's score is ``sum(slope * feature)`` over the ``d`` linear features. On the shortlist it gains a
    piecewise-linear function of each of the ``f`` listed features. Slopes and heights depend on the query alone: on
    its context, and a little on its label.
    """

    #: ``(d,)`` units of the linear features, ``(f, knots)`` rising knots, and the ``(c,)`` units of the context.
    spreads: Tensor
    knots: Tensor
    context_means: Tensor
    context_spreads: Tensor
    #: ``(g, 1, d + f)`` 1 where a member uses a feature, and otherwise 0.
    uses: Tensor
    #: ``(d,)`` slopes that give the base rates. Where a label's evidence is in doubt, its score moves toward these.
    base_slopes: Tensor

    def __init__(
        self, linear: Sequence[str], listed: Sequence[str], num_context: int, num_labels: int, num_members: int
    ) -> None:
        super().__init__()
        self.linear = list(linear)
        self.listed = list(listed)
        self.register_buffer("spreads", torch.ones(len(linear)))
        self.register_buffer("knots", torch.zeros(len(listed), NUM_KNOTS))
        self.register_buffer("context_means", torch.zeros(num_context))
        self.register_buffer("context_spreads", torch.ones(num_context))
        self.register_buffer("base_slopes", torch.zeros(len(linear)))
        self.register_buffer("uses", torch.ones(num_members, 1, len(linear) + len(listed)))

        def zeros(rows: int, columns: int) -> nn.Parameter:
            return nn.Parameter(torch.zeros(num_members, rows, columns))

        self.hidden_weights = zeros(num_context, _HIDDEN_UNITS)
        self.hidden_biases = zeros(1, _HIDDEN_UNITS)
        self.slopes = zeros(1, len(linear))
        self.slopes_by_context = zeros(num_context + _HIDDEN_UNITS, len(linear))
        self.slopes_by_label = zeros(num_labels, len(linear))
        self.steps = zeros(1, len(listed) * NUM_KNOTS)
        self.steps_by_context = zeros(num_context + _HIDDEN_UNITS, len(listed) * NUM_KNOTS)
        self.gains_by_label = zeros(num_labels, len(listed))
        self.doubts_by_label = zeros(num_labels, 1)

    @classmethod
    def of_constants(cls, final: Mapping[str, float], blind: Mapping[str, float], num_labels: int) -> Self:
        """Make a plain weighted sum of linear features."""
        names = list({**final, **blind})
        combiner = cls(names, [], 0, num_labels, 2)
        combiner.slopes.data = torch.tensor([[[own.get(name, 0.0) for name in names]] for own in (final, blind)])
        return combiner

    @property
    def arguments(self) -> dict[str, Any]:
        """The JSON data that makes the combiner again, but for its state."""
        num_members, num_labels, _ = self.slopes_by_label.shape
        sizes = {"num_context": len(self.context_means), "num_labels": num_labels, "num_members": num_members}
        return {"linear": self.linear, "listed": self.listed, **sizes}

    def kept(self) -> Combiner:
        """Return a copy with the members ``FINAL`` and ``BLIND`` alone."""
        combiner = Combiner(self.linear, self.listed, len(self.context_means), self.slopes_by_label.shape[1], 2)
        of_members = {name: own[:2] for name, own in [*self.named_parameters(), ("uses", self.uses)]}
        combiner.load_state_dict(self.state_dict() | of_members)
        return combiner

    def weights(self, context: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ``(g, b, d)`` slopes and ``(g, b, f, knots)`` heights for each member's ``(g, b)`` queries."""
        context = (context - self.context_means) / self.context_spreads
        hidden = torch.baddbmm(self.hidden_biases, context, self.hidden_weights).tanh()
        context = _CONTEXT_PACE * torch.cat([context, hidden], dim=2)
        members = torch.arange(len(labels)).unsqueeze(1)
        uses_linear, uses_listed = self.uses.split([len(self.linear), len(self.listed)], dim=2)
        slopes = torch.baddbmm(self.slopes, context, self.slopes_by_context) + self.slopes_by_label[members, labels]
        steps = torch.baddbmm(self.steps, context, self.steps_by_context).view(
            *labels.shape, len(self.listed), NUM_KNOTS
        )
        doubts = DOUBT_PACE * self.doubts_by_label[members, labels]
        gains = (1 + self.gains_by_label[members, labels]) * uses_listed * (1 - doubts)
        slopes = (1 - doubts) * slopes * (uses_linear / self.spreads) + doubts * self.base_slopes
        return slopes, steps @ _HEIGHTS_OF_STEPS * gains.unsqueeze(3)

    def positions(self, listed: Tensor) -> Tensor:
        """Return where ``(f, m)`` features lie among their knots, from 0 to below the number of the last knot."""
        lower = (torch.searchsorted(self.knots, listed, right=True) - 1).clamp_(0, NUM_KNOTS - 2)
        part_way = (listed - self.knots.gather(1, lower)) / self.knots.diff(dim=1).gather(1, lower)
        return lower + part_way.clamp_(0, 0.999)

    def _weights_of(self, measured: Measured, labels: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
        count = len(self.slopes)
        context = measured.context[:, : len(self.context_means)]
        slopes, heights = self.weights(context.expand(count, -1, -1), labels.expand(count, -1))
        rows = torch.arange(len(labels))
        return slopes[members, rows], heights[members, rows]

    def _listed_terms(self, listed: Features, shortlist: Tensor, heights: Tensor) -> Tensor:
        """Return the ``(f, b, k)`` terms of the shortlist."""
        features = torch.stack([listed[name].float() for name in self.listed])
        positions = self.positions(features.flatten(1)).view(features.shape)
        lower = positions.long()
        heights = heights.transpose(0, 1)
        terms = heights.gather(2, lower).lerp_(heights.gather(2, lower + 1), positions.frac_())
        return terms.mul_(shortlist >= 0)

    @torch.no_grad()
    def score(self, measured: Measured, labels: Tensor, members: Tensor) -> Tensor:
        """Return the ``(b, n)`` sums of the terms, each query's by one of ``(b,)`` members."""
        slopes, heights = self._weights_of(measured, labels, members)
        scores = measured.everywhere[self.linear[0]] * slopes[:, :1]
        for place, name in enumerate(self.linear[1:], start=1):
            scores.addcmul_(measured.everywhere[name], slopes[:, place, None])
        if self.listed:
            terms = self._listed_terms(measured.listed, measured.shortlist, heights)
            scores.scatter_add_(1, measured.shortlist.clamp_min(0), terms.sum(dim=0))
        return scores

    @torch.no_grad()
    def terms(
        self, measured: Measured, labels: Tensor, members: Tensor, places: Tensor, shares: Tensor, leads: Features
    ) -> Features:
        """Return each feature's ``(b, p)`` terms for the candidates at some places, less that of the typical one.

        :param shares: ``(b, n)`` that of each candidate in the typical one.
        :param leads: by how much the linear features at those places exceed the typical one's.
        """
        slopes, heights = self._weights_of(measured, labels, members)
        terms = {name: slopes[:, place, None] * leads[name] for place, name in enumerate(self.linear)}
        if self.listed:
            shortlist = measured.shortlist
            choices = (shortlist.unsqueeze(2) == places.unsqueeze(1)).float()
            choices -= shares.gather(1, shortlist.clamp_min(0)).unsqueeze(2)
            listed = torch.einsum("fbk,bkp->fbp", self._listed_terms(measured.listed, shortlist, heights), choices)
            terms |= {name: terms.get(name, 0) + own for name, own in zip(self.listed, listed, strict=True)}
        return terms
