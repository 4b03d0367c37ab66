"""Embedding matrices that the kernels can read and train row by row."""

from collections.abc import Callable
from typing import Any

import torch
from pykeen.nn.representation import Embedding
from torch import Tensor, nn

from ..kernels.grouped import Matrices
from ..kernels.ragged import gather_rows

Initializer = Callable[[Tensor], Tensor]


def near_zero(weights: Tensor) -> Tensor:
    """Start vectors of n numbers with a standard deviation of 1 / n, as KR-EAR does.

    :param weights: the ``(..., n)`` vectors to overwrite.
    """
    return weights.normal_(std=1 / weights.shape[-1])


def identity(weights: Tensor) -> Tensor:
    """Start each matrix as the identity."""
    return torch.eye(*weights.shape[1:]).to(weights).expand_as(weights).clone()


def partly_mirrored(weights: Tensor) -> Tensor:
    """Start a change to the identity's diagonal so that every fourth coordinate is mirrored."""
    changes = torch.zeros_like(weights)
    changes[..., ::4] = -2
    return changes


def wide_uniform(weights: Tensor) -> Tensor:
    """Start vectors of d numbers uniformly in ±6 / √d, as CrossE does."""
    bound = 6 / weights.shape[-1] ** 0.5
    return torch.empty_like(weights).uniform_(-bound, bound)


class EmbeddingMatrix(Embedding):
    """An embedding whose gradient is written only to the rows that were read."""

    def __init__(self, *args: Any, unique: bool = False, **kwargs: Any) -> None:
        """PyKEEN would infer the same ``unique``, and log a line for each."""
        super().__init__(*args, unique=unique, **kwargs)

    @property
    def weight(self) -> Tensor:
        """All rows, each flattened."""
        return self._embeddings.weight

    def reset_parameters(self) -> None:
        """Start from a copy. PyKEEN would train a pretrained tensor itself, and overwrite it at the next reset."""
        super().reset_parameters()
        self.weight.data = self.weight.data.clone()

    def forward(self, indices: Tensor | None = None) -> Tensor:
        """Return these rows. A regularizer is not shown none at all, as their mean would be NaN."""
        if indices is not None and not indices.numel():
            return self._plain_forward(indices)
        return super().forward(indices)

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        weight = self.weight
        rows = weight if indices is None else gather_rows(weight, indices)
        return rows if len(self.shape) == 1 else rows.unflatten(-1, self.shape)

    def look_up(self, ids: Tensor) -> Tensor | Matrices:
        """Return these rows. Matrices are only referred to, for :func:`project` to group by."""
        return Matrices(self.weight, ids) if len(self.shape) == 2 else self(ids)


def initialised[Part: nn.Module](part: Part) -> Part:
    """Start the matrices of a part that joins a model late. PyKEEN has started the others already."""
    for matrix in part.modules():
        if isinstance(matrix, EmbeddingMatrix):
            matrix.reset_parameters()
    return part
