"""Turn scores into probabilities, with a few numbers that are fitted on validation facts."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.optimize
import scipy.special
import torch
from torch import Tensor

from ..graph.index import QUERY_COLUMNS
from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, VALUE_TASK
from .sample import HeldOut, some_of
from .scoring import Scored, Scorer

#: Each kind of query is calibrated on at most so many validation facts. So many scores are held at once.
_MAX_FACTS = 4000
_MAX_SCORES = 2**24
#: Curves are fitted to each query's best few candidates: those are the ones that users see.
_TOP = 3
_MIN_ODDS, _MAX_ODDS = -50.0, 15.0


def _features(scored: Scored, sharpness: float, places: Tensor) -> Tensor:
    """Describe ``(b, k)`` candidates, each as if it were not known itself: ``(b, k, 5)``.

    The first feature is the log-odds under a softmax over the candidate's rivals. The second leaves its strongest
    rival out, which may be a second true answer. The others tell how many answers the query knows. Known answers are
    no rivals, except where a query has room for one answer only.
    """
    own, rivals = scored.scores.gather(1, places) * sharpness, scored.scores * sharpness
    if not scored.single:
        rivals.masked_fill_(scored.known, -torch.inf)
    is_rival = rivals.gather(1, places) > -torch.inf
    # The best two are summed apart: subtracting them from the total would cancel.
    first, first_place = rivals.max(dim=1, keepdim=True)
    second, second_place = rivals.scatter_(1, first_place, -torch.inf).max(dim=1, keepdim=True)
    rest = rivals.scatter_(1, second_place, -torch.inf).logsumexp(dim=1, keepdim=True)
    weaker = torch.logaddexp(second, rest).expand_as(own)
    weaker = torch.where(is_rival, weaker + (-(own - weaker).exp()).log1p(), weaker)
    is_first, is_second = (is_rival & (places == place) for place in (first_place, second_place))
    weaker = torch.where(is_first | is_second, rest, weaker)
    odds = own - torch.logaddexp(torch.where(is_first, second, first), weaker)
    both = torch.stack([odds, torch.where(weaker > -torch.inf, own - weaker, odds)], dim=-1)
    crowd = scored.known.sum(dim=1, keepdim=True).log1p().expand_as(own)
    context = torch.stack([torch.ones_like(own), crowd, (crowd > 0).float()], dim=-1)
    return torch.cat([both.nan_to_num(_MIN_ODDS).clamp(_MIN_ODDS, _MAX_ODDS), context], dim=-1)


def _fit_curve(features: Tensor, targets: Tensor, weights: Tensor, start: list[float]) -> list[float]:
    """Fit a logistic curve. It is pulled toward its start, so that a handful of facts moves it little."""
    x, y, w = (part.double().numpy() for part in (features, targets, weights))

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits, shift = x @ coefficients, coefficients - start
        value = w @ (np.logaddexp(0, logits) - y * logits) + shift @ shift
        return value, x.T @ (w * (scipy.special.expit(logits) - y)) + 2 * shift

    bounds = [(0.05, 20.0), (0.0, 20.0)] + [(-20.0, 20.0)] * 3  # A better score must stay the likelier one.
    return scipy.optimize.minimize(loss, np.array(start), jac=True, method="L-BFGS-B", bounds=bounds).x.tolist()


@dataclasses.dataclass
class Curve:
    """The calibration of one kind of query."""

    #: Multiplies the scores before the softmax.
    sharpness: float = 1.0
    #: The same for single attributes, by the id of their relation: some are much harder to guess than others.
    sharpness_by_relation: dict[str, float] = dataclasses.field(default_factory=dict)
    #: The logistic curve for a query that is known to lack an answer, and that for any query with some answer.
    asked: list[float] = dataclasses.field(default_factory=lambda: [1.0, 0.0, 0.0, 0.0, 0.0])
    further: list[float] = dataclasses.field(default_factory=lambda: [1.0, 0.0, -2.0, 0.0, 0.0])

    def features(self, scored: Scored, places: Tensor) -> Tensor:
        """Return what the logistic curves read of ``(b, k)`` candidates."""
        return _features(scored, self.sharpness_by_relation.get(_relation(scored), self.sharpness), places)

    def probabilities(self, scored: Scored, places: Tensor, further: bool = False) -> Tensor:
        """Return the probabilities of ``(b, k)`` candidates. With ``further``, a query may be complete already."""
        features = self.features(scored, places)
        logits = features @ torch.tensor(self.asked)
        if further:
            lower = torch.minimum(logits, features @ torch.tensor(self.further))
            logits = torch.where(features[..., -1] > 0, lower, logits)
        return logits.sigmoid()


def _name(scored: Scored) -> str:
    return f"{scored.kind}.{'single' if scored.single else 'multi'}"


def _relation(scored: Scored) -> str:
    return str(int(scored.queries[0, RELATION]))


class _Sample(NamedTuple):
    """Scored validation queries, with the place of each one's answer and flags on all its validation answers."""

    scored: Scored
    answers: Tensor
    held_out: Tensor


def _fit_sharpness(samples: list[_Sample], usual: float = 1.0) -> float:
    """Maximise the likelihood of the answers, under a log-normal prior around what is usual."""
    prepared = []
    for scored, answers, held_out in samples:
        truths = scored.scores.gather(1, answers.unsqueeze(1))
        gaps = (scored.scores - truths).masked_fill_((scored.known & (not scored.single)) | held_out, -torch.inf)
        prepared.append(gaps[truths[:, 0].isfinite()])

    def loss(log_sharpness: float) -> float:
        masses = [(gaps * np.exp(log_sharpness)).logsumexp(dim=1) for gaps in prepared]
        return float(torch.nn.functional.softplus(torch.cat(masses)).sum()) + (log_sharpness - np.log(usual)) ** 2 / 2

    best = scipy.optimize.minimize_scalar(loss, bounds=(-6, 6), method="bounded", options={"xatol": 0.02})
    return float(np.exp(best.x))


def _top(scored: Scored, curve: Curve) -> tuple[Tensor, Tensor, Tensor]:
    """Return the features and places of each query's best unknown candidates, and which are candidates at all."""
    scores, places = scored.scores.masked_fill(scored.known, -torch.inf).topk(min(_TOP, len(scored.candidates)), dim=1)
    return curve.features(scored, places), places, scores > -torch.inf


class Calibration(dict[str, Curve]):
    """A curve for each kind of query. Where there is none, a probability is a plain softmax."""

    def __init__(self, curves: Mapping[str, Curve] | None = None, single: list[list[int]] | None = None) -> None:
        """``single`` lists, for each column, the relations that the curves take to have one answer only."""
        super().__init__(curves or {})
        self.single = single

    def as_data(self) -> dict[str, Any]:
        """Return JSON data."""
        return {"curves": {name: dataclasses.asdict(curve) for name, curve in self.items()}, "single": self.single}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Read what :meth:`as_data` returned."""
        return cls({name: Curve(**fields) for name, fields in data["curves"].items()}, data["single"])

    def curve(self, scored: Scored) -> Curve:
        """Return the curve of these queries."""
        return self.get(_name(scored)) or Curve()

    @classmethod
    def fit(cls, scorer: Scorer, validation: HeldOut, num_hidden: int) -> "Calibration":
        """Fit the curves to validation facts, by a scorer that has seen none of them.

        :param num_hidden: how many facts were held out in all. The others are unseen, so each validation fact stands
            for its share of them.
        """
        fitting = _Fitting(scorer, validation, num_hidden / len(validation.facts))
        curves = {name: fitting.curve(samples) for name, samples in fitting.samples().items()}
        calibration = cls(curves, scorer.single)
        for name in ("value.multi", "entity.multi"):
            if name in calibration:
                fitting.fit_further(name, calibration[name])
        return calibration


class _Fitting:
    def __init__(self, scorer: Scorer, held_out: HeldOut, stands_for: float) -> None:
        self.scorer, self.stands_for, self.size = scorer, stands_for, scorer.schema.num_entities
        self.is_link = lambda triples: scorer.schema.attribute_of[triples[:, RELATION]] < 0
        self.held_out = held_out

    def _score(self, queries: Tensor, column: int) -> Iterator[tuple[Scored, Tensor]]:
        """Score queries, and flag the candidates that validation facts give as their answers."""
        for scored in self.scorer.score(queries, column):
            yield scored, self.held_out.flags(scored.queries, column, scored.candidates)

    def _limit(self, links: bool) -> int:
        schema = self.scorer.schema
        width = self.size if links else int(schema.domain_sizes.max()) if schema.num_attributes else 1
        return min(_MAX_FACTS, max(100, _MAX_SCORES // max(1, width)))

    def samples(self) -> dict[str, list[_Sample]]:
        some = self.held_out.of_task
        jobs = [(some(VALUE_TASK, self._limit(False)), TAIL), (some(LINK_TASK, _MAX_FACTS), RELATION)]
        jobs += [(some(LINK_TASK, self._limit(True)), column) for column in (HEAD, TAIL)]
        samples = defaultdict(list)
        for queries, column in jobs:
            for scored, held_out in self._score(queries, column):
                matches = scored.candidates == scored.queries[:, column : column + 1]
                # An answer that is no candidate still counts against the curve, as a query that nothing answers.
                scored = scored._replace(scores=torch.nn.functional.pad(scored.scores, (0, 1), value=-torch.inf))
                scored = scored._replace(known=torch.nn.functional.pad(scored.known, (0, 1)))
                answers = torch.cat([matches, ~matches.any(dim=1, keepdim=True)], dim=1).byte().argmax(dim=1)
                samples[_name(scored)].append(_Sample(scored, answers, torch.nn.functional.pad(held_out, (0, 1))))
        return samples

    def curve(self, samples: list[_Sample]) -> Curve:
        curve = Curve(_fit_sharpness(samples))
        by_relation = defaultdict(list)
        for sample in samples if samples[0].scored.kind == "value" else ():
            by_relation[_relation(sample.scored)].append(sample)
        curve.sharpness_by_relation = {name: _fit_sharpness(own, curve.sharpness) for name, own in by_relation.items()}
        if not samples[0].scored.single:  # With one answer, the softmax is kept: it sums to 1.
            features, targets = [], []
            for scored, answers, held_out in samples:
                described, places, real = _top(scored, curve)
                hits = torch.where(places == answers.unsqueeze(1), 1.0, self.stands_for * held_out.gather(1, places))
                features.append(described[real])
                targets.append(hits[real])
            curve.asked = _fit_curve(
                torch.cat(features), torch.cat(targets), torch.ones(sum(map(len, targets))), curve.asked
            )
        return curve

    def fit_further(self, name: str, curve: Curve) -> None:
        """Fit to queries with a known answer: those that lack one more and the others, each in its true share."""
        links, training = name.startswith("entity"), self.scorer.graph.triples
        keys, lacking = (
            (rows[self.is_link(rows) == links][:, QUERY_COLUMNS[TAIL]] @ torch.tensor([1, self.size])).unique()
            for rows in (training, self.held_out.facts)
        )
        features, targets, weights = [], [], []
        lacks = torch.isin(keys, lacking)
        for group in (keys[lacks], keys[~lacks]):
            chosen = some_of(group, self._limit(links) // (2 if links else 1))
            queries = torch.stack([chosen % self.size, chosen // self.size, torch.zeros_like(chosen)], dim=1)
            for scored, held_out in self._score(queries, TAIL):
                if _name(scored) == name:
                    described, places, real = _top(scored, curve)
                    features.append(described[real])
                    targets.append(self.stands_for * held_out.gather(1, places)[real])
                    weights.append(torch.full((int(real.sum()),), len(group) / len(chosen)))
        if features:
            curve.further = _fit_curve(torch.cat(features), torch.cat(targets), torch.cat(weights), curve.further)
