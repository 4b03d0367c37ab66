"""Give a pipeline's trained model the evidence, and measure the final scores on held-out facts."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from pykeen.datasets import Dataset
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor
lazy from pykeen.pipeline import PipelineResult

from .errors import InputError
from .evaluation.evaluator import EAVEvaluator
from .evaluation.final import measured_again
from .evaluation.results import EAVMetricResults
from .evidence.catalogue import chosen_sources
from .evidence.source import Knowledge
from .graph.graph import Graph
from .ranking.assembly import Fold, are_among, assemble, graph_of, unseen
from .ranking.calibration import Calibration
from .ranking.model import RankedModel, embedding_of

#: False for the embedding alone, True for all sources, or the names of some.
type Evidence = bool | Sequence[str]
#: The validation part and the test part.
type Parts = tuple[CoreTriplesFactory | None, CoreTriplesFactory | None]


class Assembled(NamedTuple):
    """What a predictor is made of."""

    #: The pipeline's, with the model that gives the final scores, and its metrics.
    result: PipelineResult
    calibration: Calibration
    #: The ``(n, 3)`` facts of both parts that are no training facts.
    held_out: Tensor
    #: The part that the metrics are of: "testing" or "validation".
    measured_on: str


def plan_for(
    result: PipelineResult, dataset: Dataset | None, evidence: Evidence
) -> tuple[Parts, Evidence, Mapping[str, Any] | None]:
    """Return the parts, the evidence and the ``config`` of :func:`assembled`, for the result of a user's pipeline."""
    of_stopper = getattr(result.stopper, "evaluation_triples_factory", None)
    validation = of_stopper if dataset is None else dataset.validation
    if chosen_sources(evidence) and (validation is None or not validation.num_triples):
        warnings.warn(
            "There are no validation facts to weigh the evidence on, so this predictor has the embedding alone. "
            "Pass a dataset with a validation part, or use eav.fit, which holds facts out.",
            stacklevel=3,
        )
        evidence = False
    keeps_metrics = not chosen_sources(evidence) and not isinstance(result.model, RankedModel)
    config = None if keeps_metrics else {"evaluator": EAVEvaluator, "use_tqdm": False}
    return (validation, None if dataset is None else dataset.testing), evidence, config


def assembled(
    result: PipelineResult,
    parts: Parts,
    evidence: Evidence,
    epochs: int,
    config: Mapping[str, Any] | None,
    further: Sequence[Fold],
) -> Assembled:
    """Do the work of :meth:`Predictor.assembled`."""
    known = result.training.mapped_triples
    validation, testing = (known[:0] if part is None else part.mapped_triples for part in parts)
    graph = graph_of(result.model, result.training)
    fresh = unseen(validation, known)
    fold = Fold(Knowledge(graph, embedding_of(result.model)), fresh, len(fresh) + len(testing))
    assembly = assemble([fold, *further], chosen_sources(evidence), epochs, result.random_seed or 0)
    held_out = unseen(torch.cat([validation, testing]), known)
    measured_on = "testing"
    if config is not None and len(held_out):
        if config.get("evaluator") in ("EAV", EAVEvaluator):
            arguments = _evaluator_arguments(assembly.model, graph, config.get("evaluator_kwargs") or {})
            config = {**config, "evaluator_kwargs": arguments}
        if len(testing) and config.get("use_testing_data", True):
            filtered = [known, validation] if config.get("filter_validation_when_testing", True) else [known]
            result = measured_again(result, assembly.model, testing, filtered, config)
        else:
            result = measured_again(result, assembly.cross_fitted, validation, [known], config)
            measured_on = "validation"
    return Assembled(dataclasses.replace(result, model=assembly.model), assembly.calibration, held_out, measured_on)


def evaluated(
    model: Model, graph: Graph, triples: Tensor, held_out: Tensor | None, arguments: Mapping[str, Any]
) -> EAVMetricResults:
    """Rank ``(n, 3)`` facts with an EAV evaluator of these arguments. None of them may be a known one."""
    known = graph.triples
    if num_seen := int(are_among(triples, known).sum()):
        raise InputError(
            f"The model was trained on {num_seen:,} of these {len(triples):,} facts, so they test nothing."
        )
    evaluator = EAVEvaluator(**_evaluator_arguments(model, graph, arguments))
    true = [known] if held_out is None else [known, held_out]
    return evaluator.evaluate(model, triples, additional_filter_triples=true, use_tqdm=False)


def _evaluator_arguments(model: Model, graph: Graph, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Tell the EAV evaluator the attributes, if the model does not know them."""
    if getattr(model, "knows_attributes", False):
        return dict(arguments)
    return graph.schema.as_arguments() | dict(arguments)
