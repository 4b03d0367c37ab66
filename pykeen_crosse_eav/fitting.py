"""Train with one call."""

import copy
import inspect
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.datasets import Dataset, EagerDataset, get_dataset
from pykeen.models import model_resolver
from pykeen.pipeline import pipeline
from pykeen.trackers import resolve_result_trackers
from pykeen.triples import CoreTriplesFactory

from . import workers
from .errors import InputError, require, require_counts, unknown_name
from .evaluation.final import log_and_end
from .evaluation.results import EAVMetricResults
from .evidence.catalogue import chosen_sources
from .graph.schema import Schema
from .graph.splitting import hold_out_like_gaps
from .migration import upgraded_settings
from .models.eav import EAVModel
from .predictor import Predictor
from .training import presets, runs

#: With its frequency unset, the stopper looks at the validation facts about so many times.
_LOOKS = 10
#: Without a validation part, this share of the training facts becomes one, but no more than so many.
_VALIDATION_SHARE = 0.05
_MAX_VALIDATION = 10_000
#: A small graph gives more, up to a fifth, so that the part has about so many facts.
_WANTED_VALIDATION = 500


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


def _with_validation(dataset: Dataset, seed: int) -> Dataset:
    """Return the dataset, or if it has no validation facts a copy that holds some of its training facts out."""
    if dataset.validation is not None and dataset.validation.num_triples:
        return dataset
    known = dataset.training.mapped_triples.unique(dim=0)
    count = min(_MAX_VALIDATION, len(known) // 5, max(_WANTED_VALIDATION, round(_VALIDATION_SHARE * len(known))))
    training, validation = map(torch.from_numpy, hold_out_like_gaps(known.numpy(), [count], seed))
    if not len(validation):
        return dataset
    clone = dataset.training.clone_and_exchange_triples
    parted = (
        copy.copy(dataset) if isinstance(dataset, EagerDataset) else EagerDataset(dataset.training, dataset.testing)
    )
    parted.training = clone(training)
    parted.validation = clone(validation, create_inverse_triples=False)
    return parted


def _for_the_stopper(config: dict[str, Any]) -> dict[str, Any]:
    """While the embedding trains, the EAV evaluator ranks only what the stopper watches."""
    options = config.get("evaluator_kwargs", {})
    if config.get("evaluator") != "EAV" or "tasks" in options:
        return config
    watched = EAVMetricResults.key_from_string(config.get("stopper_kwargs", {}).get("metric")).task
    if watched == "relation":
        return config
    return config | {"evaluator_kwargs": options | {"tasks": ["link", "attribute"]}}


def fit(
    dataset: Dataset | str,
    *,
    model: str | None = None,
    preset: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    evidence: bool | Sequence[str] | None = None,
    **kwargs: Any,
) -> Predictor:
    """Train on a dataset's training part, weigh the evidence on its validation part, and measure on its test part.

    :param model: ``"KGEEAV"``, ``"KREAR"`` or ``"FastCrossE"``, with our tuned defaults.
    :param preset: one of the papers' models, from ``PRESETS``.
    :param epochs: the most epochs to train the embedding for. The sources' training grows in step.
    :param evidence: False for the embedding alone, or the names of the sources to use. By default a preset has none,
        and any other model all.
    :param kwargs: arguments of PyKEEN's ``pipeline``. Its ``*_kwargs`` are merged with the defaults.
    """
    dataset = load_dataset(dataset, kwargs)
    kwargs["model_kwargs"], usual = upgraded_settings(kwargs.get("model_kwargs") or {}, default=preset is None)
    evidence = usual if evidence is None else evidence
    if chosen_sources(evidence):
        dataset = _with_validation(dataset, seed)
    config = configure(dataset.training, model, preset, epochs, {"random_seed": seed, **kwargs})
    validation = dataset.validation if dataset.validation is not None and dataset.validation.num_triples else None
    if validation is None and not dataset.testing.num_triples:
        raise InputError("The dataset holds no fact out, so nothing could be measured. It may have too few facts.")
    _check_seed(config)
    tracker = resolve_result_trackers(config.get("result_tracker"), config.get("result_tracker_kwargs"))
    result = runs.train(_for_the_stopper(config), dataset.training, validation, tracker)

    planned = config["training_kwargs"]["num_epochs"]
    effort = planned if preset is None else presets.epochs_for(dataset.training.num_triples)
    predictor = Predictor.assembled(result, (validation, dataset.testing), evidence, effort, config)
    assert predictor.result is not None
    if not workers.rank():
        log_and_end(tracker, predictor.result, predictor.measured_on, planned)
    recipe = runs.recipe_of(config, getattr(result.stopper, "best_epoch", None) or len(result.losses))
    predictor.recipe = {"pipeline": recipe, "epochs": effort, "use_tqdm": config.get("use_tqdm")}
    predictor.dataset = dataset
    return predictor
