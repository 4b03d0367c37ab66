"""Turn scores into probabilities."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from ..graph.queries import RELATION
from ..kernels.passes import filled
from .precision import Record
from .scoring import Scored

_MIN_ODDS = -50.0
_MAX_ODDS = 15.0
#: A query lacks a further answer for about so many that it knows. Below that, its known answers hardly matter.
_KNOWN_PER_MISSING = 10
#: The place of the feature that tells whether a query knows any answer.
_KNOWS_ANY = 4


def _features(scored: Scored, sharpness: float, places: Tensor) -> Tensor:
    """Describe ``(b, k)`` candidates, each as if it were not known itself: ``(b, k, 6)``.

    The first feature is the log-odds under a softmax over the candidate's competitors. The second leaves out the
    strongest, which may be a second true answer. The others tell how many answers the query knows. Known answers do
    not compete, except where a query has room for one answer only.
    """
    own = scored.scores.gather(1, places) * sharpness
    competing = scored.scores.clone() if scored.single else filled(scored.scores, scored.known, -torch.inf)
    competing *= sharpness
    competes = competing.gather(1, places) > -torch.inf
    # The best two are summed apart: subtracting them from the total would cancel.
    first, first_place = competing.max(dim=1, keepdim=True)
    second, second_place = competing.scatter_(1, first_place, -torch.inf).max(dim=1, keepdim=True)
    rest = competing.scatter_(1, second_place, -torch.inf).logsumexp(dim=1, keepdim=True)
    weaker = torch.logaddexp(second, rest).expand_as(own)
    weaker = torch.where(competes, weaker + (-(own - weaker).exp()).log1p(), weaker)
    is_first, is_second = (competes & (places == place) for place in (first_place, second_place))
    weaker = torch.where(is_first | is_second, rest, weaker)
    odds = own - torch.logaddexp(torch.where(is_first, second, first), weaker)
    both = torch.stack([odds, torch.where(weaker > -torch.inf, own - weaker, odds)], dim=-1)
    counts = scored.known.sum(dim=1, keepdim=True, dtype=torch.int32).expand_as(own)
    context = [torch.ones_like(own), counts.log1p(), (counts > 0).float(), (counts / _KNOWN_PER_MISSING).log1p()]
    return torch.cat([both.nan_to_num(_MIN_ODDS).clamp(_MIN_ODDS, _MAX_ODDS), torch.stack(context, dim=-1)], dim=-1)


def _logits(features: Tensor, coefficients: list[float]) -> Tensor:
    """The curves of format version 1 read the first five features."""
    return features[..., : len(coefficients)] @ torch.tensor(coefficients)


def kind_of(scored: Scored) -> str:
    """Return the name of the curve for some queries."""
    return f"{scored.kind}.{'single' if scored.single else 'multi'}"


def relation_of(scored: Scored) -> str:
    """Return the key of the attribute that some queries ask for."""
    return str(int(scored.queries[0, RELATION]))


@dataclasses.dataclass
class Curve:
    """The calibration of one kind of query."""

    #: The inverse of the temperature: it multiplies the scores before the softmax. Saved models use this name.
    sharpness: float = 1.0
    #: The same for single attributes, by the id of their relation: some are much harder to guess than others.
    sharpness_by_relation: dict[str, float] = dataclasses.field(default_factory=dict)
    #: The logistic curve for a query that is known to lack an answer, and that for any query with some answer.
    asked: list[float] = dataclasses.field(default_factory=lambda: [1.0, 0.0, 0.0, 0.0, 0.0, 0.0])
    further: list[float] = dataclasses.field(default_factory=lambda: [1.0, 0.0, -2.0, 0.0, 0.0, 0.0])
    #: The first of these for single attributes: a cell with several values is easier to hit.
    asked_by_relation: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    #: Where a query has one answer: the chance that it follows no evidence, and is any candidate alike.
    noise: float = 0.0
    noise_by_relation: dict[str, float] = dataclasses.field(default_factory=dict)

    def features(self, scored: Scored, places: Tensor) -> Tensor:
        """Return what the logistic curves read of ``(b, k)`` candidates."""
        return _features(scored, self.sharpness_by_relation.get(relation_of(scored), self.sharpness), places)

    def probabilities(self, scored: Scored, places: Tensor, further: bool = False) -> Tensor:
        """Return the probabilities of ``(b, k)`` candidates. With ``further``, a query may be complete already."""
        features = self.features(scored, places)
        logits = _logits(features, self.asked_by_relation.get(relation_of(scored), self.asked))
        if further:
            lower = torch.minimum(logits, _logits(features, self.further))
            logits = torch.where(features[..., _KNOWS_ANY] > 0, lower, logits)
        noise = self.noise_by_relation.get(relation_of(scored), self.noise)
        return (1 - noise) * logits.sigmoid() + noise / len(scored.candidates)


class Calibration(dict[str, Curve]):
    """A curve for each kind of query. Where there is none, a probability is a plain softmax."""

    def __init__(
        self,
        curves: Mapping[str, Curve] | None = None,
        single: list[list[int]] | None = None,
        records: Mapping[str, tuple[int, Record]] | None = None,
    ) -> None:
        """Keep the curves.

        :param single: for each column, the relations that the curves take to have one answer only.
        :param records: by the id of a relation, its number of held-out gaps and how precisely they were filled. None
            if no held-out fact was at hand.
        """
        super().__init__(curves or {})
        self.single = single
        self.records = records

    def as_data(self) -> dict[str, Any]:
        """Return JSON data."""
        curves = {name: dataclasses.asdict(curve) for name, curve in self.items()}
        return {"curves": curves, "single": self.single, "records": self.records}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Read what :meth:`as_data` returned."""
        curves = {name: Curve(**fields) for name, fields in data["curves"].items()}
        return cls(curves, data["single"], data.get("records"))

    def curve(self, scored: Scored) -> Curve:
        """Return the curve of these queries."""
        return self.get(kind_of(scored)) or Curve()
