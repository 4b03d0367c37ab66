"""What a user gets who sets nothing, and what each of our additions gives."""

from typing import Any

from common import QUIET, Row, Rows, apart, evaluate, figure, load, main, model_folder, peak_gigabytes, timed, trained
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav

COLUMNS = {
    "Link MRR": "link.mrr",
    "Hits@10": "link.hits@10",
    "MR": "link.mr",
    "Relation Hits@1": "relation.hits@1",
    "Attribute Hits@1": "attribute.hits@1",
}
#: The papers' architecture under our loop's softmax.
PLAIN_PIPELINE = {
    "training_loop": "EAV",
    "evaluator": "EAV",
    "model_kwargs": {"scoring_fct_norm": 2, "scale": 4.0, "constraint_weight": 0.0, "cubic_weight": 0.01},
    "training_kwargs": {"num_epochs": 20, "batch_size": 4096, "linear_decay": True},
    "optimizer_kwargs": {"lr": 0.02},
}


def _figures(results: eav.EAVMetricResults) -> Row:
    return {column: figure(results, metric) for column, metric in COLUMNS.items()}


def _fit(name: str, choice: dict[str, Any]) -> Row:
    predictor, seconds = timed(eav.fit, load(name), **choice, **QUIET)
    row = {"Data": name, "Model": type(predictor.model).__name__, **_figures(predictor.result.metric_results)}
    row |= {"fit, s": seconds, "GB": peak_gigabytes()}
    predictor.save(model_folder(name, **choice), overwrite=True)
    return row


def fb24k() -> Rows:
    """The defaults on FB24k."""
    yield apart(_fit, "FB24k", {})


def fb15k237() -> Rows:
    """FastCrossE's defaults on FB15k-237."""
    yield apart(_fit, "FB15k-237", {"model": "FastCrossE"})


def other_graphs() -> Rows:
    """The defaults on small graphs and other shapes."""
    for name in ("People", "UMLS", "Kinships", "WN18RR"):
        for choice in ({}, {"model": "FastCrossE"}):
            yield apart(_fit, name, choice)


def ingredients() -> Rows:
    """FB24k, as our additions are taken away."""
    dataset, model = load("FB24k"), trained("FB24k").model
    model.path_evidence = None
    yield {"Model": "without paths"} | _figures(evaluate(model, dataset))
    model.learned_relations = None
    del model.value_correlations[:]
    yield {"Model": "without paths and learned correlations"} | _figures(evaluate(model, dataset))
    plain = {"path_weight": 0.0, "learned_correlations": False, "link_interaction": "TransE"}
    result = eav.fit(dataset, model_kwargs=plain, **QUIET).result
    yield {"Model": "and with TransE links"} | _figures(result.metric_results)


def _pipeline(name: str, settings: dict[str, Any]) -> Row:
    dataset = load("FB24k")
    result, seconds = timed(pipeline, model="KGEEAV", dataset=dataset, random_seed=0, **settings, **QUIET)
    return {"Call": name, **_figures(evaluate(result.model, dataset)), "s": seconds, "GB": peak_gigabytes()}


def pipelines() -> Rows:
    """KGEEAV on FB24k through ``pipeline``."""
    yield apart(_pipeline, "PyKEEN's loop and evaluator", {})
    yield apart(_pipeline, "EAV loop and evaluator", PLAIN_PIPELINE)


def time_to_quality() -> Rows:
    """How soon the defaults pass the best published figures on FB24k."""
    for epochs in (1, 2, 3):
        result = eav.fit(load("FB24k"), epochs=epochs, stopper=None, **QUIET).result
        yield {"Epochs": epochs, **_figures(result.metric_results), "Training, s": result.train_seconds}


if __name__ == "__main__":
    main(fb24k, fb15k237, other_graphs, ingredients, pipelines, time_to_quality)
