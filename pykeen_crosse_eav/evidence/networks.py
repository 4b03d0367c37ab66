"""What the learned networks share: bags of features, and their training."""

import functools
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..errors import NaNScoreError
from ..graph.paths import PathIndex
from ..graph.queries import Queries
from ..kernels.gradients import gradients_in_place
from ..kernels.ragged import weighted_sums
from ..kernels.segments import Segments
from ..models.matrices import EmbeddingMatrix
from ..training.optimizer import LazyAdam
from .embedding import standing
from .source import Features, Source

#: The weights of the networks over bags are scaled by this, which slows their learning.
PACE = 0.3


def random_matrix(rows: int, dim: int, spread: float) -> EmbeddingMatrix:
    """Make an embedding matrix of normal random numbers."""
    matrix = EmbeddingMatrix(max(1, rows), shape=dim, initializer=functools.partial(nn.init.normal_, std=spread))
    matrix.reset_parameters()
    return matrix


def gelu(inputs: Tensor) -> Tensor:
    """Do as torch's own, which keeps a compiled routine for each shape. Ours vary, and that fragments the heap."""
    return inputs * torch.special.ndtr(inputs)


class Bags(NamedTuple):
    """For each entity, a list of features and their weights."""

    features: Segments
    weights: Tensor

    def select(self, rows: Tensor) -> Bags:
        """Return the bags of these entities."""
        places = self.features.locate(rows)
        return Bags(places.through(self.features.items), self.weights.index_select(0, places.items))

    def sum(self, matrix: EmbeddingMatrix) -> Tensor:
        """Return each bag's weighted sum of a matrix's rows."""
        return weighted_sums(matrix.weight, self.features, self.weights)


def even_bags(features: Segments) -> Bags:
    """Weigh each list's features equally, with squares that sum to 1."""
    return Bags(features, features.spread(features.lengths.rsqrt()))


def counted_bags(features: Segments, counts: Tensor) -> Bags:
    """Weigh each feature as in :func:`even_bags`, and by the log of how often it occurs."""
    return Bags(features, even_bags(features).weights * counts.log1p())


def role_bags(paths: PathIndex, nodes: Tensor, hidden: Tensor) -> Bags:
    """Describe ``(b,)`` nodes by the labels of their edges, each node less one edge of its hidden label, or -1."""
    fans = Segments(paths.fans.labels, paths.fans.offsets).locate(nodes)
    labels = fans.through(paths.fans.labels)
    sizes = paths.fan_sizes.index_select(0, fans.items) - (labels.items == labels.spread(hidden)).long()
    return counted_bags(labels.keep(sizes > 0), sizes[sizes > 0])


class Network(Source, ABC):
    """A source that learns to predict the known facts, each hidden in its turn. Its feature is called ``score``."""

    #: Adam's rate at the first step. It falls evenly to zero.
    rate = 0.02

    @abstractmethod
    def plan(self, epochs: int) -> tuple[int, int]:
        """Return the number of steps, and of facts in each, that match so many epochs of the embedding."""

    @abstractmethod
    def loss(self, size: int) -> Tensor:
        """Return the summed loss of about so many random facts."""

    def learn(self, epochs: int) -> None:
        steps, size = self.plan(epochs)
        parameters = list(self.parameters())
        optimizer = LazyAdam(parameters, self.rate)
        self.train()
        with torch.enable_grad(), gradients_in_place(parameters):
            for step in range(steps):
                optimizer.param_groups[0]["lr"] = self.rate * (1 - step / steps)
                (self.loss(size) / size).backward()
                optimizer.step()
                optimizer.zero_grad()
        self.eval().zero_grad()
        if not all(parameter.isfinite().all() for parameter in parameters):
            raise NaNScoreError(f"The training of the source {self.name!r} diverged.")

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        return standing(surveyed["score"], queries, shortlist)
