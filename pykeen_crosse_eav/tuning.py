"""Search for better settings with Optuna."""

import dataclasses
import hashlib
import os
import pathlib
import random
import time
from collections.abc import Mapping
from typing import Any

import optuna
from pykeen.datasets import Dataset
from pykeen.hpo.hpo import suggest_kwargs
from pykeen.models import model_resolver
from pykeen.triples import CoreTriplesFactory
from sqlalchemy.exc import SQLAlchemyError

from .errors import InputError, require, require_counts
from .evaluation.results import EAVMetricResults
from .fitting import configure, fit, load_dataset
from .migration import upgraded_settings
from .training.loop import EAVTrainingLoop
from .training.presets import merged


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
#: The attribute of a stored study that gives the number of its first trial whose figure compares with new ones.
_FIRST_TRIAL = "first_comparable_trial"


def _ranges(config: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the settings worth searching around a configuration. Its norm, loss and number of epochs stay."""
    model = dict(model_resolver.lookup(config["model"]).hpo_default)
    model.pop("scoring_fct_norm", None)
    model.pop("aids", None)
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
    #: That trial's metric.
    best_value: float


def tune(
    dataset: Dataset | CoreTriplesFactory | str,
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
    """Optimise a metric of the final scores on the validation facts, each scored by weights that have not seen it.

    A trial whose embedding falls behind the others' on that same metric is pruned.

    :param dataset: a PyKEEN dataset with a validation part, its name, or a triples factory.
    :param model: as for :func:`fit`.
    :param preset: as for :func:`fit`.
    :param epochs: the most epochs of a trial.
    :param seed: that of each trial, and of a search without a ``storage``.
    :param metric: a name of the EAV evaluator's. A mean rank is minimised, and all others are maximised.
    :param trials: how many this call adds to the study.
    :param storage: an SQLite file or a database URL. The same call resumes its study, and workers may share it.
    :param ranges: for ``model``, ``optimizer`` and ``training``, the ranges to search, as ``hpo_pipeline`` takes them.
    :param kwargs: as for :func:`fit`. What they set is not searched.
    :returns: the ``study``, its ``best_value``, and the arguments ``best`` with which ``fit`` replays that trial.

    >>> tuning = eav.tune(dataset, trials=1, epochs=1, evidence=False)
    >>> sorted(tuning.best["optimizer_kwargs"])
    ['lr']
    """
    require_counts(trials=trials)
    require(set(ranges or ()) <= set(_PARTS), "The keys of ranges", list(ranges or ()), f"among {_PARTS}")
    key = EAVMetricResults.key_from_string(metric)
    metric = ".".join(key)
    larger = key.metric != "mr"
    dataset = load_dataset(dataset, kwargs, seed)
    if dataset.validation is None:
        raise InputError("Tuning needs validation facts, and the dataset has none.")
    evidence = kwargs.pop("evidence", None)
    if "model_kwargs" in kwargs:
        kwargs["model_kwargs"], usual = upgraded_settings(kwargs["model_kwargs"], default=preset is None)
        evidence = usual if evidence is None and usual != (preset is None) else evidence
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
    chosen = {"model": model, "preset": preset, "epochs": epochs, "evidence": evidence}
    fixed = {name: value for name, value in chosen.items() if value is not None} | changes
    direction: Any = "maximize" if larger else "minimize"
    if storage is None:
        study = optuna.create_study(direction=direction, sampler=optuna.samplers.TPESampler(seed=seed))
    else:  # With a seed, workers that share the study would all draw the same settings.
        described = {name: value for name, value in config.items() if name != "device"}  # Workers may differ in that.
        if evidence is not None:
            described["evidence"] = evidence
        identity = {"facts": _fingerprint(dataset), "settings": repr((sorted(described.items()), searched))}
        study = _open_study(str(storage), direction, identity, repr(searched))
    objective = _Objective(dataset, fixed, searched, metric, seed)
    study.optimize(objective, n_trials=trials, catch=(MemoryError, RuntimeError))
    finished = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    finished = [trial for trial in finished if trial.number >= study.user_attrs.get(_FIRST_TRIAL, 0)]
    if not finished:
        raise InputError("No trial finished. The log above gives each one's cause.")
    best = (max if larger else min)(finished, key=lambda trial: trial.values[0])
    return Tuning(study, objective.arguments_of(best), best.values[0])


@dataclasses.dataclass
class _Objective:
    """Fits a trial's settings, and returns its metric. The test facts play no part."""

    dataset: Dataset
    fixed: dict[str, Any]
    searched: dict[str, dict[str, Any]]
    metric: str
    seed: int

    def arguments_of(self, trial: optuna.trial.BaseTrial) -> dict[str, Any]:
        """Return the arguments of ``fit`` that make a trial."""
        arguments = self.fixed | {"seed": trial.user_attrs["random_seed"]}
        for name, value in trial.params.items():
            part, setting = name.split(".")
            arguments = merged(arguments, {f"{part}_kwargs": {setting: value}})
        return arguments

    def __call__(self, trial: optuna.Trial) -> float:
        for part, spans in self.searched.items():
            suggest_kwargs(trial, part, spans)
        trial.set_user_attr("random_seed", self.seed)

        def prune_if_behind(_: Any, value: float, epoch: int) -> None:
            trial.report(value, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        arguments = merged(self.arguments_of(trial), {"stopper_kwargs": {"result_callbacks": [prune_if_behind]}})
        return fit(self.dataset, **arguments, use_testing_data=False).metrics[self.metric]


def _open_study(storage: str, direction: Any, identity: Mapping[str, str], ranges: str) -> optuna.Study:
    """Make or find the study. One of another job is refused. The settings in ``identity`` end with the ``ranges``."""
    url = storage if "://" in storage else f"sqlite:///{pathlib.Path(storage).expanduser()}"
    for attempts_left in reversed(range(6)):
        try:
            study = optuna.create_study(storage=url, study_name="crosse-eav", load_if_exists=True, direction=direction)
            break
        except SQLAlchemyError as error:  # Workers that start together race to make a new database's tables.
            if not attempts_left:
                raise InputError(f"The storage cannot be opened: {getattr(error, 'orig', error)}.") from error
            time.sleep(random.SystemRandom().uniform(0.1, 0.6))
    stored = study.user_attrs
    is_old = "settings" in stored and _FIRST_TRIAL not in stored
    if is_old and stored["settings"].endswith(f"{ranges})"):
        # Version 0.1.0 made it. Its trials guide the search, but their figures are of other defaults and splits.
        stored = {_FIRST_TRIAL: len(study.trials)}
    for name, value in identity.items():
        if stored.get(name, value) != value:
            raise InputError(f"The stored study has other {name}. Repeat its call, or start one in a new file.")
    for name, value in {_FIRST_TRIAL: stored.get(_FIRST_TRIAL, 0), **identity}.items():
        study.set_user_attr(name, value)
    return study


def _fingerprint(dataset: Dataset) -> str:
    assert dataset.validation is not None
    parts = (dataset.training.mapped_triples, dataset.validation.mapped_triples)
    return hashlib.sha256(b"|".join(part.contiguous().numpy().tobytes() for part in parts)).hexdigest()
