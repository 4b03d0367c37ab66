"""PyKEEN pipeline configurations: the papers' models, and the defaults of :func:`~pykeen_crosse_eav.fit`."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from pykeen.triples import CoreTriplesFactory

from ..declaration import Declaration
from ..errors import look_up, unknown_name
from ..graph.schema import Schema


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
#: With so few epochs for so many facts, a batch shares so many negatives.
_FEW_EPOCHS = 4
_HURRIED_NEGATIVES = 256
#: A table's gaps are filled by the sources far more than by the embedding. So a large one is trained on about so many
#: facts in all, of which a link counts for several, but for some epochs in any case, and with short vectors.
_TABLE_BUDGET = 700_000
_LINK_COST = 3
_MIN_TABLE_EPOCHS = 3
_NARROW = 128
#: The sources rank relations far better than an embedding does. Without them, it has to learn that too.
_RELATION_WEIGHT = 0.25
#: From so many entities on, Adam's two moments would take more memory than all else.
_MANY_ENTITIES = 1_000_000
#: From so many on, the narrow vectors and their gradients would take over 2 GB, and a query reads them all.
_ENTITIES_FOR_NARROWEST = 2_000_000
#: A very large graph is trained on about so many facts in all.
_GRAPH_BUDGET = 40_000_000


def preset(name: str) -> dict[str, Any]:
    """Return a paper's model as a configuration for ``pipeline_from_config``, which lacks only its dataset.

    :param name: one of ``PRESETS``.

    >>> eav.preset("kgeeav-transr")["pipeline"]["model_kwargs"]["link_interaction"]
    'TransR'
    """
    return copy.deepcopy(look_up("preset", name, _PRESETS))


def batch_size_for(num_facts: int) -> int:
    """Return a batch size. A small graph gets smaller batches, so that it too gets enough steps."""
    return 2 ** min(12, max(6, round(math.log2(max(1, num_facts) / 16))))


def epochs_for(num_facts: int) -> int:
    """Return the number of epochs that suits a graph of this size."""
    if num_facts >= _MANY_FACTS:
        return min(16, math.ceil(_GRAPH_BUDGET / num_facts))
    return 20 if num_facts >= 50_000 else 30


def is_hurried(num_facts: int, epochs: int) -> bool:
    """Tell whether a large graph gets so few epochs that it cannot be overfitted, nor fill a wide embedding."""
    return num_facts >= _MANY_FACTS and epochs <= _FEW_EPOCHS


def _is_table(training: CoreTriplesFactory) -> bool:
    """Tell whether only values are asked for."""
    declared = Declaration.of_factory(training)
    asked = declared.targets or [name for name in declared.columns if name in declared.domains]
    return bool(asked) and set(asked) <= set(declared.domains)


def usual_epochs(training: CoreTriplesFactory, has_evidence: bool = True) -> int:
    """Return the number of epochs that ``fit`` takes where none is named."""
    epochs = epochs_for(training.num_triples)
    if not (has_evidence and _is_table(training)):
        return epochs
    links, facts = Schema.from_factory(training).split(training.mapped_triples)
    return min(epochs, max(_MIN_TABLE_EPOCHS, _TABLE_BUDGET // max(1, len(facts) + _LINK_COST * len(links))))


def _dimension_for(num_facts: int, num_entities: int, epochs: int) -> int:
    """Many facts about few entities fill a wide embedding, given the time. Very many entities need a narrow one."""
    if num_entities >= _ENTITIES_FOR_NARROWEST:
        return _NARROW // 2
    if not 5_000 <= num_entities < 300_000 or is_hurried(num_facts, epochs):
        return _NARROW
    return 512 if num_facts >= max(_MANY_FACTS, 10 * num_entities) else 256


def defaults(model: str, training: CoreTriplesFactory, has_evidence: bool, epochs: int | None) -> dict[str, Any]:
    """Return the arguments of ``pipeline`` that suit a graph, and the number of epochs if that is named."""
    num_facts = training.num_triples
    epochs = epochs or usual_epochs(training, has_evidence)
    name = {known.lower(): known for known in MODELS}.get(model.lower().replace("-", ""))
    if name is None:
        raise unknown_name("model", model, MODELS)
    model_kwargs: dict[str, Any] = {"embedding_dim": _dimension_for(num_facts, training.num_entities, epochs)}
    if has_evidence and _is_table(training):
        model_kwargs["embedding_dim"] = _NARROW
    rate = 0.05 if name == "FastCrossE" else 0.025 if num_facts >= _MANY_FACTS else 0.02
    optimizer = {"optimizer": "LazyAdam", "optimizer_kwargs": {"lr": rate}}
    if training.num_entities >= _MANY_ENTITIES:
        optimizer = {"optimizer": "RowAdagrad", "optimizer_kwargs": {"lr": 0.2}}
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
            "num_epochs": epochs,
            "batch_size": batch_size_for(num_facts),
            "linear_decay": True,
            "relation_weight": 0.0 if has_evidence else _RELATION_WEIGHT,
            "attribute_share": 0.5 if num_facts >= _MANY_FACTS else 1.0,
            **({"num_negatives": _HURRIED_NEGATIVES} if is_hurried(num_facts, epochs) else {}),
        },
        **optimizer,
        "evaluator": "EAV",
        "stopper": "early",
        "stopper_kwargs": {"metric": "overall.mrr", "patience": 4, "relative_delta": 0.0},
    }
