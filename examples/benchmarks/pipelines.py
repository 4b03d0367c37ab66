"""``pipeline`` with nothing set but the model and the dataset, beside the same call with stock TransE."""

import functools
from typing import Any

from common import QUIET, Row, Rows, apart, evaluate, figure, load, main, peak_gigabytes, timed
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav

MODELS = ("TransE", "KGEEAV", "KREAR", "FastCrossE")
EAV = {"training_loop": "EAV", "evaluator": "EAV"}
COLUMNS = {"Link MRR": "link.mrr", "Hits@10": "link.hits@10", "Attribute Hits@1": "attribute.hits@1"}


def _call(name: str, model: str, settings: dict[str, Any]) -> Row:
    dataset = load(name)
    result, seconds = timed(pipeline, model=model, dataset=dataset, random_seed=0, **settings, **QUIET)
    costs = {"s": seconds, "of which ranking": result.evaluate_seconds, "GB": peak_gigabytes()}
    domains = eav.Schema.from_factory(dataset.training).as_arguments()
    ranks = evaluate(result.model, dataset, tasks=["link", "attribute"], **domains)
    figures = {column: figure(ranks, metric) for column, metric in COLUMNS.items()}
    return {"Data": name, "Model": model, "Loop": settings.get("training_loop", "sLCWA"), **figures, **costs}


call = functools.partial(apart, _call)


def fb24k() -> Rows:
    """FB24k, under PyKEEN's loop and evaluator and under ours."""
    for model in MODELS:
        yield call("FB24k", model, {})
    for model in MODELS[1:]:
        yield call("FB24k", model, EAV)


def link_graphs() -> Rows:
    """Graphs without attributes."""
    for name in ("Nations", "UMLS", "Kinships", "FB15k-237"):
        row = {"Link MRR": name}
        for model in MODELS:  # The evaluator changes no weight, and ours is quicker.
            result = pipeline(model=model, dataset=load(name), evaluator="EAV", random_seed=0, **QUIET)
            row[model] = figure(result.metric_results, "link.mrr")
        yield row


def search() -> Rows:
    """Ten trials of 20 epochs on UMLS, against the bare call, by validation MRR. A bare trial has 100 to 1,000."""
    for model in ("KGEEAV", "FastCrossE"):  # Without attributes, KREAR is KGEEAV but for a bias.
        bare = pipeline(model=model, dataset="UMLS", random_seed=0, use_testing_data=False, **QUIET)
        seeded = {"sampler_kwargs": {"seed": 0}, "training_kwargs": {"use_tqdm": False}}
        found, seconds = timed(hpo_pipeline, model=model, dataset="UMLS", n_trials=10, epochs=20, **seeded)
        yield {"Model": model, "Bare MRR": bare.get_metric("mrr"), "Best trial": found.study.best_value, "s": seconds}


if __name__ == "__main__":
    main(fb24k, link_graphs, search)
