"""What the evidence adds: source by source, to stock models, and against hard negatives."""

import numpy as np
import pandas as pd
import torch
from common import QUIET, Rows, data_file, evaluate, figure, load, main, timed, trained
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.evidence.catalogue import chosen_sources
from pykeen_crosse_eav.evidence.source import Source
from pykeen_crosse_eav.randomness import seeded
from pykeen_crosse_eav.ranking.assembly import Fold, assemble, fit_combiners
from pykeen_crosse_eav.ranking.model import RankedModel
from pykeen_crosse_eav.ranking.ranker import Ranker
from pykeen_crosse_eav.ranking.sample import HeldOut
from pykeen_crosse_eav.training.presets import epochs_for

#: The graphs and tasks of the ablation, each with its metric.
ABLATED = [
    ("FB15k-237", "link", "link.mrr"),
    ("WN18RR", "link", "link.mrr"),
    ("CoDEx-S", "link", "link.mrr"),
    ("FB24k", "link", "link.mrr"),
    ("FB24k", "value", "attribute.hits@1"),
    ("FB24k", "relation", "relation.hits@1"),
]
ABLATION_FACTS = 1500


def _weighed_anew(predictor: eav.Predictor, kept: list[Source], facts: torch.Tensor, task: str) -> Ranker:
    with seeded(0):
        combiners = fit_combiners([kept], [HeldOut(predictor.graph, facts)], [task])
    return Ranker(predictor.model.ranker.knowledge, kept, combiners, normalises=True)


def sources() -> Rows:
    """Cross-fitted figures on validation facts, as each source is left out and the combiner is fitted anew."""
    for name, task, metric in ABLATED:
        predictor = trained(name)
        validation = HeldOut(predictor.graph, load(name).validation.mapped_triples)
        facts = validation.of_task(task, ABLATION_FACTS)
        known = [predictor.training.mapped_triples, validation.facts]
        evaluator = eav.EAVEvaluator(tasks=[metric.split(".")[0]])
        every = [source for source in predictor.model.ranker.sources.values() if task in source.tasks]
        models = {"embedding alone": predictor.model.embedding}
        for left_out in (None, *every[1:]):
            ranker = _weighed_anew(predictor, [source for source in every if source is not left_out], facts, task)
            models[f"without {left_out.name}" if left_out else "all"] = RankedModel(ranker, cross_fitted=True)
        row = {"Data": name, "Metric": metric}
        for title, model in models.items():
            results = evaluator.evaluate(model, facts, additional_filter_triples=known, use_tqdm=False)
            row[title] = figure(results, metric)
        yield row


def unlinked() -> Rows:
    """FB15k-237's test facts, without the source that learns that no test pair is linked in training."""
    dataset = load("FB15k-237")
    predictor = trained("FB15k-237")
    kept = [source for source in predictor.model.ranker.sources.values() if source.name != "linked"]
    ranker = _weighed_anew(predictor, kept, dataset.validation.mapped_triples, "link")
    yield {"Link MRR": figure(evaluate(RankedModel(ranker), dataset, tasks=["link"]), "link.mrr")}


def stock_models() -> Rows:
    """Three of PyKEEN's models on CoDEx-S, alone and through ``Predictor.from_result``."""
    dataset = load("CoDEx-S")
    settings = {
        "model_kwargs": {"embedding_dim": 64},
        "loss": "nssa",
        "negative_sampler_kwargs": {"num_negs_per_pos": 8},
        "optimizer_kwargs": {"lr": 0.01},
        "training_kwargs": {"num_epochs": 25, "batch_size": 1024},
        "evaluator": "EAV",
        "evaluator_kwargs": {"tasks": ["link"]},
    }
    for model in ("TransE", "DistMult", "RotatE"):
        result = pipeline(dataset=dataset, model=model, random_seed=0, **settings, **QUIET)
        predictor, seconds = timed(eav.Predictor.from_result, result, dataset)
        figures = [figure(own.metric_results, "link.mrr") for own in (result, predictor.result)]
        yield {"Model": model, "Alone": figures[0], "With evidence": figures[1], "`from_result`, s": seconds}


def _judged(model: RankedModel, true: TriplesFactory, part: str) -> pd.DataFrame:
    """Score a part's facts and their hard negatives, as the sum of the scores in both directions."""
    negatives = np.loadtxt(data_file(f"tasks/codex-s/{part}_negatives.txt"), dtype=str)
    triples = torch.cat([true.mapped_triples, true.map_triples(negatives)])
    scores = model.predict_hrt(triples) + model.predict_h(triples[:, 1:], heads=triples[:, :1])
    is_true = np.arange(len(triples)) < true.num_triples
    return pd.DataFrame({"relation": triples[:, 1].numpy(), "score": scores[:, 0].numpy(), "true": is_true})


def _best_threshold(judged: pd.DataFrame) -> float:
    ordered = judged.sort_values("score")
    gains = np.concatenate([[0], np.where(ordered["true"], -1, 1).cumsum()])
    scores = np.concatenate([[-np.inf], ordered["score"], [np.inf]])
    return scores[gains.argmax() : gains.argmax() + 2].mean()


def hard_negatives() -> Rows:
    """CoDEx-S's facts against its hard negatives, with a threshold for each relation from cross-fitted scores."""
    dataset = load("CoDEx-S")
    predictor = trained("CoDEx-S")
    fold = Fold(predictor.model.ranker.knowledge, dataset.validation.mapped_triples, len(predictor.held_out))
    assembly = assemble([fold], chosen_sources(True), epochs_for(dataset.training.num_triples), seed=0)
    validation = _judged(assembly.cross_fitted, dataset.validation, "valid")
    testing = _judged(assembly.model, dataset.testing, "test")
    thresholds = {relation: _best_threshold(own) for relation, own in validation.groupby("relation")}
    thresholds = testing["relation"].map(thresholds).fillna(_best_threshold(validation))
    yield {"Accuracy": ((testing["score"] > thresholds) == testing["true"]).mean()}


if __name__ == "__main__":
    main(sources, unlinked, stock_models, hard_negatives)
