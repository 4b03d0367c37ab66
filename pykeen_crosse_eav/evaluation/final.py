"""Measure a model on held-out facts, as PyKEEN's pipeline would."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

import torch
from pykeen.evaluation import evaluator_resolver
from pykeen.models import Model
from pykeen.trackers import ResultTracker
from torch import Tensor
lazy from pykeen.pipeline import PipelineResult


def measured_again(
    result: PipelineResult,
    model: Model,
    facts: Tensor,
    known: list[Tensor],
    config: Mapping[str, Any],
) -> PipelineResult:
    """Return the result with the metrics of another model on ``(n, 3)`` facts.

    :param known: the other true facts, which are filtered.
    :param config: arguments of ``pipeline``, of which those for the evaluator and the evaluation count.
    """
    evaluator = evaluator_resolver.make(config.get("evaluator"), config.get("evaluator_kwargs"))
    options = dict(config.get("evaluation_kwargs") or {})
    if config.get("use_tqdm") is not None:
        options["use_tqdm"] = config["use_tqdm"]
    further = options.pop("additional_filter_triples", [])
    if evaluator.filtered:
        options["additional_filter_triples"] = [*known, *([further] if torch.is_tensor(further) else further)]
    start = time.perf_counter()
    metrics = evaluator.evaluate(model=model, mapped_triples=facts, **options)
    return dataclasses.replace(result, metric_results=metrics, evaluate_seconds=time.perf_counter() - start)


def log_and_end(tracker: ResultTracker, result: PipelineResult, part: str, step: int | None) -> None:
    """Give a tracker the metrics of a part of the data, as the pipeline does, and end its run."""
    tracker.log_metrics({"final_evaluation": result.evaluate_seconds}, step=step, prefix="times")
    tracker.log_metrics(result.metric_results.to_dict(), step=step, prefix=part)
    tracker.end_run()
