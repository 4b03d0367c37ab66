"""Search for better settings with Optuna, through PyKEEN's HPO."""

import dataclasses
import hashlib
import os
import pathlib
import random
import time
from collections.abc import Mapping
from inspect import signature
from typing import Any

import optuna
from pykeen.datasets import Dataset
from pykeen.hpo import hpo_pipeline
from pykeen.models import model_resolver
from sqlalchemy.exc import SQLAlchemyError

from .errors import InputError, require, require_counts
from .evaluation.results import EAVMetricResults
from .fitting import configure, load_dataset, with_data
from .training.loop import EAVTrainingLoop
from .training.settings import Settings


def _choice(*choices: float) -> dict[str, Any]:
    return {"type": "categorical", "choices": list(choices)}


#: KGE-EAV's published grid, as ranges for ``hpo_pipeline``. The paper chose by cross-validation, and we by validation.
KGEEAV_GRID: Mapping[str, Mapping[str, Any]] = {
    "model": {
        "embedding_dim": _choice(20, 50, 80, 100),
        "value_dim": _choice(20, 50, 80, 100),
        "constraint_weight": _choice(0.1, 0.01, 0.001),
        "link_bias": {"type": int, "low": -10, "high": 10},
        "attribute_bias": {"type": int, "low": -10, "high": 10},
    },
    "optimizer": {"lr": _choice(0.1, 0.01, 0.001)},
}
_RATE = {"lr": {"type": float, "low": 2e-3, "high": 5e-2, "log": True}}
_PARTS = ("model", "optimizer", "training")


def _ranges(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the settings worth searching around a configuration. Its norm, loss and number of epochs stay."""
    model = dict(model_resolver.lookup(config["model"]).hpo_default)
    model.pop("scoring_fct_norm", None)
    if config["training_kwargs"].get("objective") == "logistic":
        return {"model": model, "optimizer": _RATE}
    model.pop("constraint_weight", None)
    weights = {name: EAVTrainingLoop.hpo_default[name] for name in ("attribute_weight", "relation_weight")}
    return {"model": model, "optimizer": _RATE, "training": weights}


@dataclasses.dataclass
class Tuning:
    """An Optuna study, and the arguments with which ``fit(dataset, **best)`` replays its best trial."""

    study: optuna.Study
    best: dict[str, Any]


def tune(
    dataset: Dataset | str,
    *,
    model: str | None = None,
    preset: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    metric: str = "overall.mrr",
    trials: int = 20,
    storage: str | os.PathLike[str] | None = None,
    ranges: Mapping[str, Mapping[str, Any]] | None = None,
    **kwargs: Any,
) -> Tuning:
    """Optimise a metric on the validation facts. Trials that fall behind on that same metric are pruned.

    :param trials: how many this call adds to the study.
    :param storage: an SQLite file or a database URL. The same call resumes its study, and workers may share it.
    :param ranges: for ``model``, ``optimizer`` and ``training``, the ranges to search, as ``hpo_pipeline`` takes them.
    :param kwargs: as for :func:`fit`. What they set is not searched.
    """
    require_counts(trials=trials)
    require(set(ranges or ()) <= set(_PARTS), "The keys of ranges", list(ranges or ()), f"among {_PARTS}")
    key = EAVMetricResults.key_from_string(metric)
    metric, larger = ".".join(key), key.metric != "mr"
    dataset = load_dataset(dataset, kwargs)
    if dataset.validation is None:
        raise InputError("Tuning needs validation facts, and the dataset has none.")
    watched = {"metric": metric, "larger_is_better": larger, "relative_delta": 0.0}
    changes: dict[str, Any] = kwargs | {
        "stopper": "early",
        "stopper_kwargs": watched | kwargs.get("stopper_kwargs", {}),
    }
    config = configure(dataset.training, model, preset, epochs, changes)
    config["stopper_kwargs"].setdefault("frequency", max(1, config["training_kwargs"]["num_epochs"] // 10))
    changes["stopper_kwargs"] = dict(config["stopper_kwargs"])
    searched = {
        part: {name: span for name, span in spans.items() if name not in kwargs.get(f"{part}_kwargs", {})}
        for part, spans in (ranges or _ranges(config)).items()
    }
    arguments = with_data(_fixing_the_rest(config, searched), dataset.training, dataset.validation, dataset.validation)
    if "use_tqdm" in arguments:
        use_tqdm = {"use_tqdm": arguments.pop("use_tqdm")}
        arguments["training_kwargs"] |= use_tqdm
        arguments["evaluation_kwargs"] = arguments.get("evaluation_kwargs", {}) | use_tqdm
    arguments |= {f"{part}_kwargs_ranges": spans for part, spans in searched.items()}
    arguments |= {"metric": metric, "direction": "maximize" if larger else "minimize", "n_trials": trials}
    if storage is None:
        arguments["sampler_kwargs"] = {"seed": seed}
    else:  # With a seed, workers that share the study would all draw the same settings.
        identity = {"facts": _fingerprint(dataset), "settings": repr((sorted(config.items()), searched))}
        arguments |= _open_study(str(storage), arguments["direction"], identity)
    study = hpo_pipeline(**arguments).study
    if not study.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
        raise InputError("No trial finished. The log above gives each one's cause.")
    best = {"model": model, "preset": preset, "epochs": epochs, "seed": study.best_trial.user_attrs["random_seed"]}
    for name, value in study.best_params.items():
        part, setting = name.split(".")
        changes[f"{part}_kwargs"] = {**changes.get(f"{part}_kwargs", {}), setting: value}
    return Tuning(study, {name: value for name, value in best.items() if value is not None} | changes)


def _open_study(storage: str, direction: Any, identity: Mapping[str, str]) -> dict[str, Any]:
    """Make or find the study, and return the arguments that name it. One of another job is refused."""
    url = storage if "://" in storage else f"sqlite:///{pathlib.Path(storage).expanduser()}"
    where: dict[str, Any] = {"storage": url, "study_name": "crosse-eav", "load_if_exists": True}
    for attempts_left in reversed(range(6)):
        try:
            study = optuna.create_study(**where, direction=direction)
            break
        except SQLAlchemyError as error:  # Workers that start together race to make a new database's tables.
            if not attempts_left:
                raise InputError(f"The storage cannot be opened: {getattr(error, 'orig', error)}.") from error
            time.sleep(random.SystemRandom().uniform(0.1, 0.6))
    for name, value in identity.items():
        if study.user_attrs.get(name, value) != value:
            raise InputError(f"The stored study has other {name}. Repeat its call, or start one in a new file.")
        study.set_user_attr(name, value)
    return where


def _fixing_the_rest(config: Mapping[str, Any], searched: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """PyKEEN searches each default range whose setting is not given. So give all those, and none that we search."""
    model, fixed = model_resolver.lookup(config["model"]), dict(config)
    usual = {
        "model": {name: signature(model.__init__).parameters[name].default for name in model.hpo_default},
        "training": {name: getattr(Settings, name) for name in EAVTrainingLoop.hpo_default if hasattr(Settings, name)},
    }
    for part in _PARTS:
        settings = usual.get(part, {}) | config[f"{part}_kwargs"]
        fixed[f"{part}_kwargs"] = {
            name: value for name, value in settings.items() if name not in searched.get(part, ())
        }
    fixed["training_kwargs"] |= {
        k: v for k, v in config.get("training_loop_kwargs", {}).items() if k not in searched.get("training", ())
    }
    return fixed


def _fingerprint(dataset: Dataset) -> str:
    assert dataset.validation is not None
    parts = (dataset.training.mapped_triples, dataset.validation.mapped_triples)
    return hashlib.sha256(b"|".join(part.contiguous().numpy().tobytes() for part in parts)).hexdigest()
