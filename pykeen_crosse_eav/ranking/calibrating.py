"""Fit the calibration to held-out facts, by scores that have not seen them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
import torch
from torch import Tensor

from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, VALUE_TASK
from ..kernels.passes import filled, top
from .calibration import Calibration, Curve, kind_of, relation_of
from .precision import Record, record_of
from .sample import HeldOut, some_of
from .scoring import Scored, Scorer

#: Each kind of query is calibrated on at most so many facts and so many scores, and holds so many scores at once.
_MAX_FACTS = 4000
_MAX_SCORES = 2**28
_MAX_HELD_SCORES = 2**23
#: Of one query's scores, at most about so many are held.
_MAX_GAPS_KEPT = 2**17
#: Curves are fitted to each query's best few candidates: those are the ones that users see.
_TOP = 3
#: Before any fact is seen, this much noise is expected, as firmly as so many facts would show it.
_USUAL_NOISE = 0.03
_NOISE_PRIOR_FACTS = 20
#: The folds of a tiny table share most of their rows, so a chance pattern holds in all of them, and not in the gaps.
#: With so few held-out values, the noise is at least this. That falls with the square of their number.
_FEW_FACTS = 70
_NOISE_OF_FEW = 0.11
#: The precision of fills is measured on at most so many gaps of each task, and so many answers to each.
_MAX_GAPS = {VALUE_TASK: 20_000, LINK_TASK: 2000}
_FILLS_PER_GAP = 10


class Trial(NamedTuple):
    """A model, and some facts that it has not seen."""

    scorer: Scorer
    held_out: HeldOut
    #: How many facts the model lacks for each of these. The others are unseen, as test facts are.
    stands_for: float

    def limit(self, task: str, max_scores: int) -> int:
        """Return the number of queries that make about so many scores."""
        return self.held_out.affordable(task, _MAX_FACTS, max_scores)

    def score(self, queries: Tensor, column: int) -> Iterator[tuple[Scored, Tensor]]:
        """Score queries, and flag the candidates that the held-out facts give as their answers."""
        for scored in self.scorer.score(queries, column):
            yield scored, self.held_out.flags(scored.queries, column, scored.candidates)

    def score_facts(self, max_scores: int) -> Iterator[tuple[Scored, Tensor]]:
        """Do :meth:`score` for every kind of query that some of the held-out facts make."""
        for task, columns in ((VALUE_TASK, [TAIL]), (LINK_TASK, [HEAD, RELATION, TAIL])):
            for column in columns:
                yield from self.score(self.held_out.of_task(task, self.limit(task, max_scores)), column)


class _Examples(NamedTuple):
    """``(n, 6)`` features of candidates, how likely each is to be true, and how many it stands for."""

    features: Tensor
    targets: Tensor
    weights: Tensor


def _is_answer(scored: Scored) -> Tensor:
    return scored.candidates == scored.queries[:, scored.column, None]


class _Gaps(NamedTuple):
    """By how much ``(b, k)`` wrong candidates outscore their queries' answers."""

    gaps: Tensor
    #: The ``(k,)`` logs of how many candidates each column stands for, and the number of all.
    log_counts: Tensor
    num_candidates: int

    @classmethod
    def of(cls, gaps: Tensor) -> _Gaps:
        """Of very many candidates, keep the best, and evenly spaced ones to stand for the rest."""
        width = gaps.shape[1]
        if width <= _MAX_GAPS_KEPT:
            return cls(gaps, torch.zeros(width), width)
        best, places = gaps.topk(_MAX_GAPS_KEPT // 2, dim=1, sorted=False)
        stride = math.ceil(2 * width / _MAX_GAPS_KEPT)
        rest = gaps.scatter(1, places, -torch.inf)[:, ::stride]
        log_counts = torch.cat([torch.zeros(best.shape[1]), torch.full(rest.shape[1:], math.log(stride))])
        return cls(torch.cat([best, rest], dim=1), log_counts, width)

    def log_masses(self, sharpness: float) -> Tensor:
        """Return the ``(b,)`` log-odds of all wrong candidates against the answer."""
        return self.log_counts.add(self.gaps, alpha=sharpness).logsumexp(dim=1)


def _gaps(scored: Scored, held_out: Tensor) -> _Gaps:
    """Return the gaps of the queries whose answer is a candidate."""
    truths = scored.scores.masked_fill(~_is_answer(scored), -torch.inf).amax(dim=1, keepdim=True)
    gaps = (scored.scores - truths).masked_fill_(held_out | (scored.known & (not scored.single)), -torch.inf)
    return _Gaps.of(gaps[truths[:, 0].isfinite()])


def _minimise(loss: Callable[[float], float], low: float, high: float) -> scipy.optimize.OptimizeResult:
    return scipy.optimize.minimize_scalar(loss, bounds=(low, high), method="bounded", options={"xatol": 0.02})


def _fit_softmax(gaps: Sequence[_Gaps], usual: Curve) -> tuple[float, float]:
    """Return the likeliest sharpness and noise, under priors around the usual ones. No usual noise means none."""
    evenly = np.concatenate([np.full(len(own.gaps), 1 / own.num_candidates) for own in gaps])

    def with_noise(log_sharpness: float) -> tuple[float, float]:
        masses = torch.cat([own.log_masses(math.exp(log_sharpness)) for own in gaps]).double().numpy()
        prior = (log_sharpness - np.log(usual.sharpness)) ** 2 / 2
        if not usual.noise:
            return prior + np.logaddexp(0, masses).sum(), 0.0
        chances = scipy.special.expit(-masses)

        def loss(logit: float) -> float:
            noise = scipy.special.expit(logit)
            expected = usual.noise * np.log(noise) + (1 - usual.noise) * np.log1p(-noise)
            return -np.log((1 - noise) * chances + noise * evenly).sum() - _NOISE_PRIOR_FACTS * expected

        best = _minimise(loss, -10, 3)
        return prior + best.fun, float(scipy.special.expit(best.x))

    log_sharpness = _minimise(lambda log_sharpness: with_noise(log_sharpness)[0], -6, 6).x
    return float(np.exp(log_sharpness)), with_noise(log_sharpness)[1]


def _softmax_curves(trials: Sequence[Trial]) -> dict[str, Curve]:
    gaps: dict[str, dict[str, list[_Gaps]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for scored, held_out in trial.score_facts(_MAX_HELD_SCORES):
            relation = relation_of(scored) if scored.kind == "value" else ""
            gaps[kind_of(scored)][relation].append(_gaps(scored, held_out))
    curves = {}
    for kind, by_relation in gaps.items():
        usual = Curve(noise=_USUAL_NOISE if kind.endswith("single") else 0.0)
        sharpness, noise = _fit_softmax([own for parts in by_relation.values() for own in parts], usual)
        curve = curves[kind] = Curve(sharpness, noise=noise)
        count = sum(len(own.gaps) for parts in by_relation.values() for own in parts)
        least_noise = _NOISE_OF_FEW * (_FEW_FACTS / max(count, _FEW_FACTS)) ** 2 if usual.noise else 0.0
        for relation in filter(None, by_relation):
            sharpness, noise = _fit_softmax(by_relation[relation], curve)
            curve.sharpness_by_relation[relation] = sharpness
            curve.noise_by_relation[relation] = max(noise, least_noise)
    return curves


def _best_examples(scored: Scored, curve: Curve, targets: Tensor, weight: Tensor | float) -> _Examples:
    """Describe each query's best unknown candidates. ``weight`` is that of all queries, or ``(b, 1)`` of each."""
    scores, places = top(filled(scored.scores, scored.known, -torch.inf), min(_TOP, len(scored.candidates)))
    real = scores > -torch.inf
    weights = (torch.ones(real.shape) * weight)[real]
    return _Examples(curve.features(scored, places)[real], targets.gather(1, places)[real], weights)


def _asked_examples(trial: Trial, curves: dict[str, Curve]) -> Iterator[tuple[str, str, _Examples]]:
    """With one answer the softmax is kept, as it sums to 1. Other queries may lack several answers."""
    for scored, held_out in trial.score_facts(_MAX_SCORES):
        if not scored.single and (kind := kind_of(scored)) in curves:
            # What is held out at once, as a cell's values are, stands for no other facts.
            is_cell = ~scored.known.any(dim=1, keepdim=True) & (scored.kind == "value")
            targets = torch.where(_is_answer(scored), 1, torch.where(is_cell, 1, trial.stands_for) * held_out)
            # Such a cell is one query, though each of its values asks it. A long list is the easier one to hit.
            weights = torch.where(is_cell, 1 / held_out.sum(dim=1, keepdim=True).clamp_min(1), 1)
            attribute = relation_of(scored) if scored.kind == "value" else ""
            yield kind, attribute, _best_examples(scored, curves[kind], targets, weights)


def _further_examples(trial: Trial, curves: dict[str, Curve]) -> Iterator[tuple[str, _Examples]]:
    """Ask queries with a known answer: those that lack one more and the others, each in its true share."""
    schema = trial.scorer.schema
    for task, kind in ((VALUE_TASK, "value.multi"), (LINK_TASK, "entity.multi")):
        if kind not in curves:
            continue
        keys = []
        for facts in (trial.scorer.graph.triples, trial.held_out.facts):
            facts = facts[(schema.attribute_of[facts[:, RELATION]] < 0) == (task == LINK_TASK)]
            keys.append((facts[:, RELATION] * schema.num_entities + facts[:, HEAD]).unique())
        lacks = torch.isin(*keys)
        for group in (keys[0][lacks], keys[0][~lacks]):
            chosen = some_of(group, trial.limit(task, 2 * _MAX_HELD_SCORES))
            columns = [chosen % schema.num_entities, chosen // schema.num_entities, torch.zeros_like(chosen)]
            for scored, held_out in trial.score(torch.stack(columns, dim=1), TAIL):
                if kind_of(scored) == kind:
                    targets = trial.stands_for * held_out
                    yield kind, _best_examples(scored, curves[kind], targets, len(group) / len(chosen))


def _fit_logistic(examples: Sequence[_Examples], start: list[float]) -> list[float]:
    """Fit a logistic curve. It is pulled toward its start, so that a handful of facts moves it little."""
    x, y, w = (torch.cat(parts).double().numpy() for parts in zip(*examples, strict=True))

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ coefficients
        shift = coefficients - start
        value = w @ (np.logaddexp(0, logits) - y * logits) + shift @ shift
        return value, x.T @ (w * (scipy.special.expit(logits) - y)) + 2 * shift

    # A better score must stay the likelier one.
    bounds = [(0.05, 20.0), (0.0, 20.0)] + [(-20.0, 20.0)] * (len(start) - 2)
    return scipy.optimize.minimize(loss, np.array(start), jac=True, method="L-BFGS-B", bounds=bounds).x.tolist()


def _held_out_gaps(trial: Trial) -> Iterator[tuple[Scored, Tensor]]:
    """Ask for the tails of the held-out facts whose head has no known one."""
    schema = trial.scorer.schema
    known, held = (
        facts[:, RELATION] * schema.num_entities + facts[:, HEAD]
        for facts in (trial.scorer.graph.triples, trial.held_out.facts)
    )
    keys = held[~torch.isin(held, known)].unique()
    gaps = torch.stack([keys % schema.num_entities, keys // schema.num_entities, torch.zeros_like(keys)], dim=1)
    is_link = schema.attribute_of[gaps[:, RELATION]] < 0
    for task, limit in _MAX_GAPS.items():
        limit = min(limit, trial.limit(task, _MAX_SCORES) * limit // _MAX_FACTS)
        yield from trial.score(some_of(gaps[is_link == (task == LINK_TASK)], limit), TAIL)


def _records(trials: Sequence[Trial], calibration: Calibration) -> dict[str, tuple[int, Record]]:
    """Fill the held-out gaps, and sum up how each relation's fills turn out."""
    found: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
    for scored, held_out in (batch for trial in trials for batch in _held_out_gaps(trial)):
        places = scored.scores.topk(1 if scored.single else min(_FILLS_PER_GAP, len(scored.candidates)), dim=1).indices
        probabilities = calibration.curve(scored).probabilities(scored, places, further=True)
        for relation in scored.queries[:, RELATION].unique().tolist():
            rows = scored.queries[:, RELATION] == relation
            found[relation].append((probabilities[rows], held_out[rows].gather(1, places[rows])))
    records = {}
    for relation, parts in found.items():
        fills = (torch.cat([own.flatten() for own in column]).numpy() for column in zip(*parts, strict=True))
        records[str(relation)] = (sum(len(own) for own, _ in parts), record_of(*fills))
    return records


def calibrate(trials: Sequence[Trial]) -> Calibration:
    """Fit a curve for each kind of query that the trials' facts make."""
    curves = _softmax_curves(trials)
    asked: dict[str, dict[str, list[_Examples]]] = defaultdict(lambda: defaultdict(list))
    further = defaultdict(list)
    for trial in trials:
        for kind, attribute, examples in _asked_examples(trial, curves):
            asked[kind][attribute].append(examples)
        for kind, examples in _further_examples(trial, curves):
            further[kind].append(examples)
    for kind, by_attribute in asked.items():
        curve = curves[kind]
        curve.asked = _fit_logistic([own for parts in by_attribute.values() for own in parts], curve.asked)
        for attribute in filter(None, by_attribute):
            curve.asked_by_relation[attribute] = _fit_logistic(by_attribute[attribute], curve.asked)
    for kind, own in further.items():
        curves[kind].further = _fit_logistic(own, curves[kind].further)
    calibration = Calibration(curves, trials[0].scorer.single)
    calibration.records = _records(trials, calibration)
    return calibration
