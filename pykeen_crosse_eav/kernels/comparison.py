"""The ways in which a query is compared with a candidate."""

import dataclasses
from typing import Any, Literal

import torch
from torch import Tensor

from . import simd
from .launch import helper

#: What the kernels sum over the dimensions: q * c, |q - c| or (q - c) ** 2.
PRODUCT, ABSOLUTE, SQUARE = range(3)

Measure = Literal["dot", "l1", "l2", "squared_l2"]
_TERMS = {"dot": PRODUCT, "l1": ABSOLUTE, "l2": SQUARE, "squared_l2": SQUARE}


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The score ``bias + scale * (q . c)``, or ``bias - scale * distance(q, c)``."""

    measure: Measure
    scale: float = 1.0
    bias: float = 0.0

    @property
    def term(self) -> int:
        """What is summed over the dimensions."""
        return _TERMS[self.measure]

    @property
    def takes_root(self) -> bool:
        """Whether the score uses the square root of the sum."""
        return self.measure == "l2"

    @property
    def factor(self) -> float:
        """The scale, with the sign that makes a higher score the better one."""
        return float(self.scale if self.measure == "dot" else -self.scale)

    def finish(self, sums: Tensor) -> Tensor:
        """Turn sums of terms into scores."""
        if self.takes_root:
            sums = sums.clamp_min(1e-24).sqrt()  # The root has no gradient at zero.
        if self.factor != 1:
            sums = sums * self.factor
        return sums + self.bias if self.bias else sums

    def __call__(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """Score in plain torch: ``(..., d)`` and ``(..., d)`` broadcast to ``(...)``."""
        return self.finish(sum_terms(self.term, queries, candidates))


def sum_terms(term: int, queries: Tensor, candidates: Tensor) -> Tensor:
    """Sum the terms of ``(..., d)`` and ``(..., d)`` vectors, which broadcast: ``(...)``."""
    if term == PRODUCT:
        return (queries * candidates).sum(dim=-1)
    difference = queries - candidates
    return (difference.abs() if term == ABSOLUTE else difference.square()).sum(dim=-1)


def onto_hyperplane(vectors: Tensor, normals: Tensor) -> Tensor:
    """Project ``(..., d)`` vectors onto the hyperplanes with these unit normals."""
    return vectors - torch.linalg.vecdot(vectors, normals).unsqueeze(-1) * normals


@helper
def add_term(term: int, sums: Any, query: Any, candidate: Any) -> Any:
    """Add one term to each lane of ``sums``."""
    if term == PRODUCT:
        return sums + query * candidate
    difference = query - candidate
    if term == ABSOLUTE:
        return sums + simd.absolute(difference)
    return sums + difference * difference


@helper
def term_slope(term: int, varied: Any, fixed: Any) -> Any:
    """Return the derivative of a term by one of its two arguments. All terms are symmetric."""
    if term == PRODUCT:
        return fixed
    difference = varied - fixed
    if term == ABSOLUTE:
        return simd.if_less(difference, 0.0, -1.0, simd.if_less(0.0, difference, 1.0, difference))
    return difference + difference
