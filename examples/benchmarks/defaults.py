"""What a user gets who sets nothing."""

import statistics
from typing import Any

from common import QUIET, Row, Rows, apart, figure, load, main, model_folder, peak_gigabytes, timed

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.report import calibration_errors, reliability

COLUMNS = {
    "Link MRR": "link.mrr",
    "Hits@10": "link.hits@10",
    "MR": "link.mr",
    "Relation Hits@1": "relation.hits@1",
    "Attribute Hits@1": "attribute.hits@1",
}


def _figures(results: eav.EAVMetricResults) -> Row:
    return {column: figure(results, metric) for column, metric in COLUMNS.items()}


def _fit(name: str, choice: dict[str, Any]) -> Row:
    dataset = load(name)
    predictor, seconds = timed(eav.fit, dataset, **choice, **QUIET)
    row = {"Data": name, "Model": choice.get("model", "KGEEAV"), **_figures(predictor.result.metric_results)}
    row |= {"fit, s": seconds, "GB": peak_gigabytes()}
    predictor.save(model_folder(name, **choice), overwrite=True)
    bins = reliability(predictor, dataset.testing.mapped_triples, predictor.held_out, limit=10**6)
    row |= {f"ECE, {task}s": error for task, error in calibration_errors(bins).items()}
    links = [fact for fact in dataset.testing.triples[::20].tolist() if fact[1] not in predictor.attributes]
    times = [timed(predictor.predict, head, relation)[1] for head, relation, _ in links]
    times += [timed(predictor.predict, None, relation, tail)[1] for _, relation, tail in links]
    return row | {"Query, ms": 1000 * statistics.median(times)}


def fb24k() -> Rows:
    """The defaults on FB24k."""
    yield apart(_fit, "FB24k", {})


def link_graphs() -> Rows:
    """The defaults on the usual graphs of link prediction."""
    for name in ("FB15k-237", "WN18RR", "CoDEx-S"):
        yield apart(_fit, name, {})


def _peak(name: str) -> Row:
    eav.fit(load(name), epochs=1, **QUIET)
    return {"Data": name, "GB": peak_gigabytes()}


def memory() -> Rows:
    """The peak of a fit. It comes while the evidence is weighed, so one epoch shows it."""
    for name in ("FB24k", "FB15k-237"):
        yield apart(_peak, name)


def other_graphs() -> Rows:
    """The defaults on small graphs, and with the other two embeddings."""
    for name in ("People", "UMLS", "Kinships"):
        yield apart(_fit, name, {})
    for name, model in (("People", "KREAR"), ("People", "FastCrossE"), ("CoDEx-S", "FastCrossE")):
        yield apart(_fit, name, {"model": model})


def _hurried(name: str, choice: dict[str, Any]) -> Row:
    predictor, seconds = timed(eav.fit, load(name), **choice, **QUIET)
    result = predictor.result
    call = ", ".join(f"{name}={value}" for name, value in choice.items())
    seconds -= result.evaluate_seconds
    return {"Data": name, "Call": f"`{call}`", **_figures(result.metric_results), "s": seconds}


def time_to_quality() -> Rows:
    """What few epochs give. The time is that of ``fit``, less the ranking of the test part."""
    yield apart(_hurried, "FB15k-237", {"epochs": 3})
    yield apart(_hurried, "FB24k", {"epochs": 1})
    yield apart(_hurried, "FB24k", {"epochs": 1, "evidence": ["paths", "priors", "neighbours"]})


if __name__ == "__main__":
    main(fb24k, link_graphs, memory, other_graphs, time_to_quality)
