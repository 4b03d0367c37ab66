"""Train with one call."""

import inspect
import pathlib
from collections.abc import Mapping
from typing import Any

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.datasets import Dataset, get_dataset
from pykeen.models import model_resolver
from pykeen.pipeline import PipelineResult, pipeline
from pykeen.triples import CoreTriplesFactory

from .errors import InputError, require, require_counts, unknown_name
from .graph.schema import Schema
from .models.eav import EAVModel
from .predictor import Predictor
from .training import presets

#: With its frequency unset, the stopper looks at the validation facts about so many times.
_LOOKS = 10


def load_dataset(dataset: Dataset | str, kwargs: dict[str, Any]) -> Dataset:
    """Resolve a dataset's name, taking ``dataset_kwargs`` out of the arguments but for the choice of inverses."""
    given = dict(kwargs.pop("dataset_kwargs", None) or {})
    if "create_inverse_triples" in given:
        kwargs["dataset_kwargs"] = {"create_inverse_triples": given.pop("create_inverse_triples")}
    return get_dataset(dataset=dataset, dataset_kwargs=given or None)


def _check_device(device: Any) -> None:
    """PyKEEN would fall back to the CPU, and a long run would go on there unnoticed."""
    try:
        kind = torch.device("cuda" if device == "gpu" else device or "cpu").type
    except RuntimeError:
        raise unknown_name("device", device, ["cpu", "cuda"]) from None
    require(kind != "cuda" or torch.cuda.is_available(), "device", device, "'cpu', as torch sees no GPU")


def _check_seed(config: Mapping[str, Any]) -> None:
    """PyKEEN would take a checkpoint's seed in place of the one that was asked for."""
    training = config["training_kwargs"]
    path = pathlib.Path(
        training.get("checkpoint_directory") or PYKEEN_CHECKPOINTS, training.get("checkpoint_name") or ""
    )
    if not path.is_file():
        return
    then = torch.load(path, weights_only=False, mmap=True)["random_seed"]  # Mapped, the weights are not read.
    if then != config["random_seed"]:
        raise InputError(
            f"The checkpoint {path} is of another run: seed was {then} and is {config['random_seed']}. Undo that, or "
            "name another."
        )


def configure(
    training: CoreTriplesFactory, model: str | None, preset: str | None, epochs: int | None, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments of ``pipeline`` but for the data: the defaults or a preset, with the changes laid over."""
    require(model is None or preset is None, "model", model, "unset where a preset is chosen")
    name = getattr(model, "__name__", model or "KGEEAV")
    base = (
        presets.preset(preset)["pipeline"]
        if preset
        else presets.defaults(name, training.num_triples, training.num_entities)
    )
    if unknown := set(changes) - set(inspect.signature(pipeline).parameters):
        raise unknown_name("argument", min(unknown), inspect.signature(pipeline).parameters)
    _check_device(changes.get("device"))
    planned = base["training_kwargs"]
    epochs = (
        epochs if epochs is not None else changes.get("training_kwargs", {}).get("num_epochs", planned["num_epochs"])
    )
    require_counts(epochs=epochs)
    if "warm_start_epochs" in planned:
        planned["warm_start_epochs"] = planned["warm_start_epochs"] * epochs // planned["num_epochs"]
    if changes.get("lr_scheduler"):
        del planned["linear_decay"]
    if "stopper_kwargs" in base:
        base["stopper_kwargs"]["frequency"] = max(1, epochs // _LOOKS)
    for name in changes.get("training_loop_kwargs") or ():  # The loop takes its settings in either place.
        planned.pop(name, None)
    config = presets.merged(presets.merged(base, changes), {"training_kwargs": {"num_epochs": epochs}})
    if not issubclass(model_resolver.lookup(config["model"]), EAVModel):
        known = Schema.from_factory(training).as_arguments()
        if known["attributes"]:
            config["evaluator_kwargs"] = known | config.get("evaluator_kwargs", {})
    return config


def with_data(
    config: Mapping[str, Any],
    training: CoreTriplesFactory,
    validation: CoreTriplesFactory | None,
    testing: CoreTriplesFactory,
) -> dict[str, Any]:
    """Add the data to a configuration. Without validation facts there is no stopper."""
    arguments = dict(config)
    inverses = arguments.pop("dataset_kwargs", {}).get("create_inverse_triples", training.create_inverse_triples)
    if validation is None or not validation.num_triples:
        validation = None
        arguments.pop("stopper", None)
        arguments.pop("stopper_kwargs", None)
    training = training.clone_and_exchange_triples(training.mapped_triples, create_inverse_triples=inverses)
    arguments.setdefault("device", "cuda" if torch.cuda.is_available() else "cpu")
    return arguments | {"training": training, "validation": validation, "testing": testing}


def fit(
    dataset: Dataset | str,
    *,
    model: str | None = None,
    preset: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    **kwargs: Any,
) -> Predictor:
    """Train on a dataset's training part, stop and calibrate on its validation part, and measure on its test part.

    :param model: ``"KGEEAV"``, ``"KREAR"`` or ``"FastCrossE"``, with our tuned defaults.
    :param preset: one of the papers' models, from ``PRESETS``.
    :param epochs: the most epochs to train for.
    :param kwargs: arguments of PyKEEN's ``pipeline``. Its ``*_kwargs`` are merged with the defaults.
    """
    dataset = load_dataset(dataset, kwargs)
    config = configure(dataset.training, model, preset, epochs, {"random_seed": seed, **kwargs})
    testing = dataset.testing if dataset.testing.num_triples else dataset.validation
    if testing is None or not testing.num_triples:
        raise InputError("The dataset holds no fact out, so nothing could be measured. It may have too few facts.")
    _check_seed(config)
    result = pipeline(**with_data(config, dataset.training, dataset.validation, testing))
    predictor = Predictor.from_result(result, dataset)
    predictor.config = config
    return predictor


def train_again(config: Mapping[str, Any], first: PipelineResult, everything: CoreTriplesFactory) -> PipelineResult:
    """Train as the first run did and for as long as served it best, on other facts. The metrics mean nothing."""
    epochs = getattr(first.stopper, "best_epoch", None) or len(first.losses)
    training = {name: value for name, value in config["training_kwargs"].items() if not name.startswith("checkpoint")}
    changed = {**config, "training_kwargs": training | {"num_epochs": epochs}, "use_testing_data": True}
    token = everything.clone_and_exchange_triples(everything.mapped_triples[:1], create_inverse_triples=False)
    changed["evaluation_kwargs"] = {"use_tqdm": False}
    changed["evaluator_kwargs"] = {k: v for k, v in config.get("evaluator_kwargs", {}).items() if k != "tasks"}
    changed.pop("result_tracker", None)  # It would log a metric of a training fact.
    changed.pop("result_tracker_kwargs", None)
    return pipeline(**with_data(changed, everything, None, token))
