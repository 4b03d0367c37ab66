"""Train with one call."""

import inspect
import math
import pathlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pykeen.constants import PYKEEN_CHECKPOINTS
from pykeen.datasets import Dataset, get_dataset
from pykeen.datasets.base import EagerDataset
from pykeen.models import Model, model_resolver
from pykeen.pipeline import pipeline
from pykeen.trackers import resolve_result_trackers
from pykeen.triples import CoreTriplesFactory

from . import workers
from .datasets.factories import aligned, with_parts
from .datasets.holding_out import parts_like_gaps
from .devices import chosen_device
from .errors import InputError, require, require_counts, unknown_name
from .evaluation.final import log_and_end
from .evaluation.results import EAVMetricResults
from .evidence.catalogue import SOURCES, chosen_sources
from .evidence.ridge import Ridge
from .evidence.source import Knowledge
from .graph.schema import Schema
from .migration import upgraded_settings
from .models.base import QueryModel
from .models.eav import EAVModel
from .predictor import Predictor
from .ranking.assembly import Fold, graph_of
from .ranking.sample import some_of
from .training import presets, runs

type ModelHint = str | type[Model] | Model | None

#: With its frequency unset, the stopper looks at the validation facts about so many times.
_LOOKS = 10
#: On a large graph, the ridge regressions take as long as a whole fit of fewer epochs than this.
_EPOCHS_FOR_RIDGE = 3
#: A look makes about so many scores for each end of the facts, and takes so many facts in any case.
_MAX_WATCHED_SCORES = 2**27
_MIN_WATCHED = 200
#: Without a validation part, this share of the training facts becomes one, but no more than so many.
_VALIDATION_SHARE = 0.05
_MAX_VALIDATION = 10_000
#: A small graph gives more, up to a fifth, so that the part has about so many facts.
_WANTED_VALIDATION = 500
#: Fewer validation facts than this weigh and calibrate poorly. So further models are trained, each without another
#: fifth of the training facts, but only where that is as quick as it is for so few facts.
_ENOUGH_HELD_OUT = 200
_FOLDS = 5
_MAX_FACTS_FOR_FOLDS = 5000


def load_dataset(dataset: Dataset | CoreTriplesFactory | str, kwargs: dict[str, Any], seed: int) -> Dataset:
    """Resolve a dataset's name, taking ``dataset_kwargs`` out of the arguments but for the choice of inverses."""
    given = dict(kwargs.pop("dataset_kwargs", None) or {})
    if "create_inverse_triples" in given:
        kwargs["dataset_kwargs"] = {"create_inverse_triples": given.pop("create_inverse_triples")}
    if isinstance(dataset, CoreTriplesFactory):
        nothing = dataset.clone_and_exchange_triples(dataset.mapped_triples[:0], create_inverse_triples=False)
        return _with_validation(EagerDataset(dataset, nothing), seed)
    loaded = get_dataset(dataset=dataset, dataset_kwargs=given or None)
    return aligned(loaded, loaded.training)


def _check_seed(config: Mapping[str, Any]) -> None:
    """PyKEEN would take a checkpoint's seed in place of the one that was asked for."""
    training = config["training_kwargs"]
    path = pathlib.Path(
        training.get("checkpoint_directory") or PYKEEN_CHECKPOINTS, training.get("checkpoint_name") or ""
    )
    if not path.is_file():
        return
    try:
        then = torch.load(path, weights_only=False, mmap=True)["random_seed"]  # Mapped, the weights are not read.
    except (RuntimeError, pickle.UnpicklingError, LookupError, TypeError, EOFError, ValueError) as error:
        raise InputError(f"{path} exists and is no checkpoint of a training run. Name another file.") from error
    if then != config["random_seed"]:
        raise InputError(
            f"The checkpoint {path} is of another run: seed was {then} and is {config['random_seed']}. Undo that, or "
            "name another."
        )


def _family_of(model: ModelHint) -> str:
    """Return the name of the model whose defaults serve."""
    if model is None or isinstance(model, str):
        return model or "KGEEAV"
    kind = model if isinstance(model, type) else type(model)
    for base in kind.__mro__:
        if base.__name__ in presets.MODELS:
            return base.__name__
    raise InputError(
        f"fit trains {', '.join(presets.MODELS)}, not {kind.__name__}. Train that with PyKEEN's pipeline, and call "
        "Predictor.from_result(result, dataset)."
    )


def _is_made_for(model: ModelHint, training: CoreTriplesFactory) -> bool:
    """Tell whether this is an instance that can be trained on these facts."""
    return isinstance(model, QueryModel) and model.graph.is_of(training)


def _frequency_for(epochs: int) -> int:
    """Return how many epochs lie between the stopper's looks. It keeps no weights that it has not looked at."""
    longer = math.ceil(epochs / _LOOKS)
    return longer if epochs % longer == 0 else max(1, epochs // _LOOKS)


def configure(
    training: CoreTriplesFactory,
    model: ModelHint,
    preset: str | None,
    epochs: int | None,
    changes: Mapping[str, Any],
    has_evidence: bool = False,
) -> dict[str, Any]:
    """Return the arguments of ``pipeline`` but for the data: the defaults or a preset, with the changes laid over."""
    require(model is None or preset is None, "model", model, "unset where a preset is chosen")
    epochs = changes.get("training_kwargs", {}).get("num_epochs") if epochs is None else epochs
    if epochs is not None:
        require_counts(epochs=epochs)
    if preset:
        base = presets.preset(preset)["pipeline"]
    else:
        base = presets.defaults(_family_of(model), training, has_evidence, epochs)
    if isinstance(model, QueryModel):
        require(not changes.get("model_kwargs"), "model_kwargs", changes.get("model_kwargs"), "unset beside a model")
        base["model"] = type(model).__name__ if type(model).__name__ in presets.MODELS else type(model)
        base["model_kwargs"] = model.arguments | model.training_arguments
        base["dataset_kwargs"] = {"create_inverse_triples": model.use_inverse_triples}
    if unknown := set(changes) - set(inspect.signature(pipeline).parameters):
        raise unknown_name("argument", min(unknown), inspect.signature(pipeline).parameters)
    chosen_device(changes.get("device") or "cpu")
    planned = base["training_kwargs"]
    epochs = epochs or planned["num_epochs"]
    if "warm_start_epochs" in planned:
        planned["warm_start_epochs"] = planned["warm_start_epochs"] * epochs // planned["num_epochs"]
    if changes.get("lr_scheduler"):
        del planned["linear_decay"]
    if "stopper_kwargs" in base:
        looks_once = presets.is_hurried(training.num_triples, epochs)
        base["stopper_kwargs"]["frequency"] = epochs if looks_once else _frequency_for(epochs)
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
    size = dataset.training.num_triples
    count = min(_MAX_VALIDATION, size // _FOLDS, max(_WANTED_VALIDATION, round(_VALIDATION_SHARE * size)))
    training, validation = parts_like_gaps(dataset.training, None, [count], seed)
    if not len(validation):
        return dataset
    clone = dataset.training.clone_and_exchange_triples
    return with_parts(dataset, training=clone(training), validation=clone(validation, create_inverse_triples=False))


def _further_folds(dataset: Dataset, recipe: Mapping[str, Any], seed: int) -> list[Fold]:
    """Train more embeddings on parts of a small graph, to have more facts that a model has not seen."""
    training = dataset.training
    validation = dataset.validation
    size = training.num_triples // _FOLDS
    if validation is None or not size or training.num_triples > _MAX_FACTS_FOR_FOLDS:
        return []
    count = min(_FOLDS - 1, math.ceil((_ENOUGH_HELD_OUT - validation.num_triples) / size))
    if count <= 0:
        return []
    parts = parts_like_gaps(training, validation, [size] * count, seed)
    num_hidden = validation.num_triples + dataset.testing.num_triples
    folds = []
    for held in filter(len, parts[1:]):
        known = torch.cat([part for part in parts if part is not held])
        result = runs.train(recipe, training.clone_and_exchange_triples(known))
        knowledge = Knowledge(graph_of(result.model, result.training), result.model)
        folds.append(Fold(knowledge, held, len(held) + num_hidden))
    return folds


def _has_screen() -> bool:
    """Tell whether progress bars would be seen. In a pipe or a file they are a flood of lines."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _for_the_stopper(config: dict[str, Any]) -> dict[str, Any]:
    """While the embedding trains, the EAV evaluator ranks only what the stopper watches."""
    options = config.get("evaluator_kwargs", {})
    if config.get("evaluator") != "EAV" or "tasks" in options:
        return config
    watched = EAVMetricResults.key_from_string(config.get("stopper_kwargs", {}).get("metric")).task
    if watched == "relation":
        return config
    return config | {"evaluator_kwargs": options | {"tasks": ["link", "attribute"]}}


def _watched_part(validation: CoreTriplesFactory | None) -> CoreTriplesFactory | None:
    """Return the validation facts that the stopper ranks: all, or as many as a bounded number of scores allows."""
    if validation is None:
        return None
    limit = max(_MIN_WATCHED, _MAX_WATCHED_SCORES // validation.num_entities)
    if validation.num_triples <= limit:
        return validation
    return validation.clone_and_exchange_triples(some_of(validation.mapped_triples, limit))


def fit(
    dataset: Dataset | CoreTriplesFactory | str,
    *,
    model: ModelHint = None,
    preset: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    evidence: bool | Sequence[str] | None = None,
    **kwargs: Any,
) -> Predictor:
    """Train on a dataset's training part, weigh the evidence on its validation part, and measure on its test part.

    :param dataset: a PyKEEN dataset or its name, or a triples factory, of which some facts are held out.
    :param model: ``"KGEEAV"``, ``"KREAR"`` or ``"FastCrossE"``, with our tuned defaults. An instance of one is trained
        from the start with its own arguments; if it was made for other training facts, a new one like it is.
    :param preset: one of the papers' models, from ``PRESETS``.
    :param epochs: the most epochs to train the embedding for. The sources' training grows in step.
    :param seed: fixes the result on one machine and number of threads.
    :param evidence: False for the embedding alone, or the names of the sources to use. By default a preset has none,
        and any other model all.
    :param kwargs: arguments of PyKEEN's ``pipeline``. Its ``*_kwargs`` are merged with the defaults.
    :returns: the predictor, with its metrics.

    >>> quick = eav.fit(dataset, epochs=2, evidence=False, model_kwargs={"embedding_dim": 16})
    >>> quick.measured_on
    'testing'
    """
    dataset = load_dataset(dataset, kwargs, seed)
    kwargs["model_kwargs"], usual = upgraded_settings(kwargs.get("model_kwargs") or {}, default=preset is None)
    evidence = usual if evidence is None else evidence
    if chosen_sources(evidence):
        dataset = _with_validation(dataset, seed)
    changes = {"random_seed": seed, **kwargs}
    config = configure(dataset.training, model, preset, epochs, changes, bool(chosen_sources(evidence)))
    validation = dataset.validation if dataset.validation is not None and dataset.validation.num_triples else None
    if validation is None and not dataset.testing.num_triples:
        raise InputError("The dataset holds no fact out, so nothing could be measured. It may have too few facts.")
    _check_seed(config)
    if not _has_screen():
        config.setdefault("use_tqdm", False)
    tracker = resolve_result_trackers(config.get("result_tracker"), config.get("result_tracker_kwargs"))
    run = _for_the_stopper(config)
    if _is_made_for(model, dataset.training):
        run = run | {"model": model}
    result = runs.train(run, dataset.training, _watched_part(validation), tracker)

    planned = config["training_kwargs"]["num_epochs"]
    effort = planned if preset is None else presets.epochs_for(dataset.training.num_triples)
    if evidence is True and effort < _EPOCHS_FOR_RIDGE and presets.is_hurried(dataset.training.num_triples, effort):
        evidence = [name for name in SOURCES if name != Ridge.name]
    recipe = runs.recipe_of(config, getattr(result.stopper, "best_epoch", None) or len(result.losses))
    quietly = recipe | {"device": result.model.device, "use_tqdm": False}
    folds = _further_folds(dataset, quietly, seed) if chosen_sources(evidence) else []
    predictor = Predictor.assembled(result, (validation, dataset.testing), evidence, effort, config, folds)
    assert predictor.result is not None
    if not workers.rank():
        log_and_end(tracker, predictor.result, predictor.measured_on, planned)
    predictor.recipe = {"pipeline": recipe, "epochs": effort, "use_tqdm": config.get("use_tqdm")}
    predictor.dataset = dataset
    return predictor
