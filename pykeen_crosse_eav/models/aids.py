"""What lets a model learn well from ``pipeline``'s defaults: five epochs of small batches at a low rate.

A model chooses neither the loop, the optimiser, the batch nor the sampler. But it chooses how its weights start and
what it learns from a batch, and has the last word on its weights after each step.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from pykeen.losses import Loss, MarginRankingLoss
from torch import Tensor, nn

from ..errors import require_counts, require_numbers
from ..graph.graph import Graph
from ..graph.queries import HEAD, TAIL
from .softmax import LinkSoftmax

#: ``pipeline``'s batch, its Adam's rate, and its epochs, in which the steps fall back to the optimiser's own.
USUAL_BATCH = 256
_USUAL_RATE = 0.001
_USUAL_EPOCHS = 5
#: An epoch makes at least so many pools, of at most so many facts.
_POOLS_PER_EPOCH = 64
_LARGEST_POOL = 2048
#: By default the steps start this much longer, over the root of their number and within these bounds.
_SCALE_OF_ONE_STEP = 475
_LEAST_SCALE = 10.0
_GREATEST_SCALE = 50.0
#: A pool shares so many wrong entities, or each of its links has so many where sharing would cost more.
SHARED_NEGATIVES = 512
OWN_NEGATIVES = 16
#: The gradient of an L1 score costs five times the score, so it passes through so many of the shared ones.
LEARNED_NEGATIVES = 16
#: An attribute fact meets at most so many wrong values.
VALUE_NEGATIVES = 64
_PROGRESS = "progress"
#: Its name in the state of a model.
PROGRESS_KEY = f"aids.{_PROGRESS}"


def is_unnamed_loss(loss: Loss) -> bool:
    """Tell whether a loss is the one that ``pipeline`` passes when none is named."""
    usual = MarginRankingLoss()
    settings = [(type(own), own.reduction, getattr(own, "margin", None), repr(own)) for own in (loss, usual)]
    return settings[0] == settings[1]


class Aids(nn.Module):
    """Pools of facts with a softmax loss, and steps that start longer than the optimiser's."""

    def __init__(self, graph: Graph, step_scale: float | None, pool_size: int | None) -> None:
        super().__init__()
        self.graph = graph
        self._num_links = len(graph.links) * (1 + graph.has_inverses)
        self._rows_per_epoch = self._num_links + len(graph.facts)
        if pool_size is None:
            pool_size = min(_LARGEST_POOL, math.ceil(self._rows_per_epoch / _POOLS_PER_EPOCH))
        require_counts(pool_size=pool_size)
        if step_scale is None:
            steps = _USUAL_EPOCHS * self._rows_per_epoch / max(USUAL_BATCH, pool_size)
            step_scale = min(_GREATEST_SCALE, max(_LEAST_SCALE, round(_SCALE_OF_ONE_STEP / steps**0.5)))
        require_numbers(1, step_scale=step_scale)
        self.pool_size = pool_size
        self.step_scale = step_scale
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start a new run."""
        #: How much longer the first step was made, or 0 before it, and the rows that have been learned from.
        self._first_scale = 0.0
        self._num_rows = 0.0
        self._before: list[tuple[Tensor, Tensor]] = []

    @functools.cached_property
    def softmax(self) -> LinkSoftmax:
        """The loss of a pool's links."""
        return LinkSoftmax(self.graph, self.columns, SHARED_NEGATIVES, OWN_NEGATIVES, LEARNED_NEGATIVES)

    @property
    def columns(self) -> list[int]:
        """The ends of a link that are predicted. Inverse triples stand in for the head."""
        return [TAIL] if self.graph.has_inverses else [HEAD, TAIL]

    @property
    def batch_size(self) -> int:
        """The EAV loop's batch that holds a pool. It counts the links or the attribute facts, whichever are more."""
        share = max(self._num_links, len(self.graph.facts)) / self._rows_per_epoch
        return max(USUAL_BATCH, round(share * self.pool_size))

    def _scale(self) -> float:
        remaining = max(0.0, 1 - self._num_rows / (_USUAL_EPOCHS * self._rows_per_epoch))
        return 1 + (self._first_scale - 1) * remaining

    def before_step(self, parameters: Iterable[Tensor], num_rows: int) -> None:
        """Note the weights, which are about to learn from so many rows."""
        self._num_rows += num_rows
        if not self._before and (not self._first_scale or self._scale() > 1):
            self._before = [(weights, weights.detach().clone()) for weights in parameters]

    @torch.no_grad()
    def lengthen_step(self) -> None:
        """Move the weights further along the step that the optimiser has just taken."""
        before = self._before
        self._before = []
        if before and not self._first_scale:
            # Adam's first step is as long as its rate. Where the user has raised that, less is added, or nothing.
            longest = max(float((weights - former).abs().max()) for weights, former in before if weights.numel())
            if not longest:
                return
            self._first_scale = min(self.step_scale, max(1.0, self.step_scale * _USUAL_RATE / longest))
        for weights, former in before:
            weights.lerp_(former, 1 - self._scale())

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """A checkpoint needs the progress. It is optional, so that models with and without aids can swap states."""
        destination[prefix + _PROGRESS] = torch.tensor([self._first_scale, self._num_rows], dtype=torch.float64)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        if prefix + _PROGRESS in state_dict:
            self._first_scale, self._num_rows = state_dict[prefix + _PROGRESS].tolist()

    def extra_repr(self) -> str:
        return f"step_scale={self.step_scale}, pool_size={self.pool_size}"
