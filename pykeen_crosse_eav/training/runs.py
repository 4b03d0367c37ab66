"""Train an embedding through PyKEEN's pipeline, and leave the measuring of it for later."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pykeen.evaluation import evaluator_resolver
from pykeen.models import model_resolver
from pykeen.trackers import ResultTracker
from pykeen.triples import CoreTriplesFactory
lazy from pykeen.pipeline import PipelineResult

from ..devices import chosen_device
from ..models.base import QueryModel
from ..randomness import generators_kept

#: The arguments of ``pipeline`` that decide what is learned. The others watch, measure or say where.
_OF_LEARNING = ("model", "loss", "regularizer", "optimizer", "lr_scheduler", "training_loop", "negative_sampler")
_LEARNING = {*_OF_LEARNING, *(f"{name}_kwargs" for name in (*_OF_LEARNING, "training", "dataset")), "random_seed"}
#: Prefixes of those of ``training_kwargs`` that belong to one run.
_OF_ONE_RUN = ("checkpoint", "callback", "use_tqdm", "tqdm")


class _UntilTrained(ResultTracker):
    """Passes on what is logged of training, and leaves the run open for the metrics of the final scores."""

    def __init__(self, tracker: ResultTracker) -> None:
        self.tracker = tracker

    def start_run(self, run_name: str | None = None) -> None:
        self.tracker.start_run(run_name)

    def log_params(self, params: Mapping[str, Any], prefix: str | None = None) -> None:
        self.tracker.log_params(params, prefix)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None, prefix: str | None = None) -> None:
        if prefix != "testing" and "final_evaluation" not in metrics:
            self.tracker.log_metrics(metrics, step, prefix)

    def end_run(self, success: bool = True) -> None:
        if not success:
            self.tracker.end_run(success)


def train(
    config: Mapping[str, Any],
    training: CoreTriplesFactory,
    validation: CoreTriplesFactory | None = None,
    tracker: ResultTracker | None = None,
) -> PipelineResult:
    """Run ``pipeline`` with these arguments. Without validation facts there is no stopper. The metrics mean nothing."""
    from pykeen.pipeline import pipeline  # It must not be imported while PyKEEN loads its entry points.

    arguments = dict(config)
    inverses = arguments.pop("dataset_kwargs", {}).get("create_inverse_triples", training.create_inverse_triples)
    if validation is None:
        arguments.pop("stopper", None)
        arguments.pop("stopper_kwargs", None)
    arguments["device"] = chosen_device(arguments.get("device"))
    if isinstance(arguments["model"], str | type) and issubclass(model_resolver.lookup(arguments["model"]), QueryModel):
        arguments["model_kwargs"] = {"aids": False} | arguments.get("model_kwargs", {})  # The settings are tuned.
    facts = training.mapped_triples
    # The pipeline insists on a test. One fact will do, or one of each relation where only some are ranked.
    ranks_any = {"link", "attribute"} <= set(arguments.get("evaluator_kwargs", {}).get("tasks", ("link", "attribute")))
    token = facts[:1] if ranks_any else facts[np.unique(facts[:, 1].numpy(), return_index=True)[1]]
    arguments |= {
        "training": training.clone_and_exchange_triples(facts, create_inverse_triples=inverses),
        "validation": validation,
        "testing": training.clone_and_exchange_triples(token, create_inverse_triples=False),
        "use_testing_data": True,
        "result_tracker": _UntilTrained(tracker or ResultTracker()),
        "result_tracker_kwargs": None,
        "evaluation_kwargs": arguments.get("evaluation_kwargs", {}) | {"tqdm_kwargs": {"disable": True}},
    }
    if arguments.get("evaluator") == "EAV":
        # For a filtering evaluator the pipeline hashes all facts as Python lists, which take 200 bytes for each.
        arguments["evaluator"] = evaluator_resolver.make("EAV", arguments.get("evaluator_kwargs"))
        arguments["evaluator"].filtered = False
        arguments["evaluation_kwargs"]["additional_filter_triples"] = []
    with generators_kept(arguments["device"]):
        return pipeline(**arguments)


def recipe_of(config: Mapping[str, Any], epochs: int) -> dict[str, Any]:
    """Return the part of a configuration that trains the same model again, for so many epochs."""
    training = {name: value for name, value in config["training_kwargs"].items() if not name.startswith(_OF_ONE_RUN)}
    learning = {name: value for name, value in config.items() if name in _LEARNING} | {"evaluator": "EAV"}
    return learning | {"training_kwargs": training | {"num_epochs": epochs}}
