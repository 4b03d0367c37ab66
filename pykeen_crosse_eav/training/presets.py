"""PyKEEN pipeline configurations: the papers' models, and the defaults of :func:`~pykeen_crosse_eav.fit`."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from ..errors import look_up, unknown_name


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over a configuration. Its ``*_kwargs`` are merged, unless the class that takes them is exchanged."""
    result = dict(base)
    for name in ("optimizer", "stopper", "evaluator"):
        if name in changes and str(changes[name]).lower() != str(base.get(name)).lower():
            result.pop(f"{name}_kwargs", None)
    for name, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if both else value
    return result


def _eav_preset(title: str, model: str, link_interaction: str) -> dict[str, Any]:
    training = {"num_epochs": 400, "batch_size": 8192, "objective": "logistic", "attribute_share": 0.1}
    if link_interaction == "TransR":
        training |= {"num_epochs": 440, "warm_start_epochs": 400}
    pipeline = {
        "model": model,
        "model_kwargs": {
            "embedding_dim": 100,
            "link_interaction": link_interaction,
            "constraint_weight": 0.01,
            "aids": False,
        },
        "training_loop": "EAV",
        "training_kwargs": training | {"num_negatives": 10, "num_value_negatives": 1, "linear_decay": True},
        "optimizer": "LazyAdam",
        # As under the papers' SGD, a weight with little gradient should move little. Adam's usual eps overfits them.
        "optimizer_kwargs": {"lr": 0.01, "eps": 1e-6},
        "evaluator": "EAV",
    }
    return {"metadata": {"title": title}, "pipeline": pipeline}


_CROSSE = {
    "model": "FastCrossE",
    "model_kwargs": {"embedding_dim": 100, "dropout": 0.5, "aids": False},
    "dataset_kwargs": {"create_inverse_triples": True},
    "training_loop": "EAV",
    "training_kwargs": {
        "num_epochs": 200,
        "batch_size": 4000,
        "objective": "logistic",
        "targets": ["tail"],
        "num_negatives": 50,
        "weigh_by_answers": True,
        "linear_decay": True,
    },
    "optimizer": "Adam",
    "optimizer_kwargs": {"lr": 0.03, "weight_decay": 5e-9},
    "evaluator": "EAV",
    "evaluator_kwargs": {"tasks": ["link", "attribute"]},
}
_PRESETS = {
    "krear-transe": _eav_preset("KR-EAR (TransE)", "KREAR", "TransE"),
    "krear-transr": _eav_preset("KR-EAR (TransR)", "KREAR", "TransR"),
    "kgeeav-transe": _eav_preset("KGE-EAV (TransE)", "KGEEAV", "TransE"),
    "kgeeav-transr": _eav_preset("KGE-EAV (TransR)", "KGEEAV", "TransR"),
    "crosse": {"metadata": {"title": "CrossE"}, "pipeline": _CROSSE},
}
PRESETS = tuple(_PRESETS)
MODELS = ("KGEEAV", "KREAR", "FastCrossE")
#: From so many facts on, the time is better spent on a wider embedding than on more epochs.
_MANY_FACTS = 250_000


def preset(name: str) -> dict[str, Any]:
    """Return a paper's model as a configuration for ``pipeline_from_config``, which lacks only its dataset."""
    return copy.deepcopy(look_up("preset", name, _PRESETS))


def batch_size_for(num_facts: int) -> int:
    """Return a batch size. A small graph gets smaller batches, so that it too gets enough steps."""
    return 2 ** min(12, max(6, round(math.log2(max(1, num_facts) / 16))))


def epochs_for(num_facts: int) -> int:
    """Return the number of epochs that suits a graph of this size."""
    if num_facts >= _MANY_FACTS:
        return 16
    return 20 if num_facts >= 50_000 else 30


def _dimension_for(num_facts: int, num_entities: int) -> int:
    """Many facts about few entities fill a wide embedding. Very many entities need a narrow one, to fit in memory."""
    if not 5_000 <= num_entities < 300_000:
        return 128
    return 512 if num_facts >= max(_MANY_FACTS, 10 * num_entities) else 256


def defaults(model: str, num_facts: int, num_entities: int) -> dict[str, Any]:
    """Return the arguments of ``pipeline`` that suit a graph of this size."""
    name = {known.lower(): known for known in MODELS}.get(model.lower().replace("-", ""))
    if name is None:
        raise unknown_name("model", model, MODELS)
    model_kwargs: dict[str, Any] = {"embedding_dim": _dimension_for(num_facts, num_entities)}
    if name == "FastCrossE":
        model_kwargs |= {"dropout": 0.4, "input_dropout": 0.3, "cubic_weight": 0.02}
    else:
        model_kwargs |= {"link_interaction": "Affine", "value_dim": 64, "scoring_fct_norm": 2, "scale": 2.5}
        model_kwargs |= {"constraint_weight": 0.0, "cubic_weight": 0.025}
    return {
        "model": name,
        "model_kwargs": model_kwargs,
        "dataset_kwargs": {"create_inverse_triples": True},
        "training_loop": "EAV",
        "training_kwargs": {
            "num_epochs": epochs_for(num_facts),
            "batch_size": batch_size_for(num_facts),
            "linear_decay": True,
            "relation_weight": 0.0,
            "attribute_share": 0.5 if num_facts >= _MANY_FACTS else 1.0,
        },
        "optimizer": "LazyAdam",
        "optimizer_kwargs": {"lr": 0.05 if name == "FastCrossE" else 0.025 if num_facts >= _MANY_FACTS else 0.02},
        "evaluator": "EAV",
        "stopper": "early",
        "stopper_kwargs": {"metric": "overall.mrr", "patience": 4, "relative_delta": 0.0},
    }
