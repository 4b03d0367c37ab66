"""Open what release 0.1.0 stored: models of format version 1, and settings files.

Its score was the embedding's, mixed with a network's by a fixed share, plus a bonus for paths. Here those become
sources, and the constants become the weights of their combiners.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .evidence.catalogue import SOURCES
from .evidence.source import Knowledge
from .graph.graph import Graph
from .graph.queries import LINK_TASK, RELATION_TASK, TASKS, VALUE_TASK
from .models.base import RETIRED, QueryModel
from .ranking.combiner import Combiner
from .ranking.model import RankedModel
from .ranking.ranker import Ranker
from .ranking.scoring import single_valued

type State = dict[str, Tensor]

#: The constants of version 1. A value's paths counted by this factor.
_VALUE_PATH_FACTOR = 0.6
#: The networks' shares of the score. That for values fell as links became as many as attribute facts.
_RELATION_SHARE = 0.75
_VALUE_SHARE_WITHOUT_LINKS = 0.95
_VALUE_SHARE_WITH_LINKS = 0.65
#: The sources that each retired argument switched on.
_SOURCES_OF = {"path_weight": ("paths", "loops"), "learned_correlations": ("value_network", "relation_network")}
#: The embedding's member that holds a task's counted correlations, AC or CRA, where it has them.
_CORRELATIONS_OF = {VALUE_TASK: "attribute_correlations", RELATION_TASK: "relation_correlations"}


def pop_prefixed(state: State, prefix: str) -> State:
    """Take the tensors whose names have a prefix out of a state, and return them without it."""
    return {name.removeprefix(prefix): state.pop(name) for name in list(state) if name.startswith(prefix)}


def _without_retired(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in RETIRED}


def upgraded_settings(model_kwargs: Mapping[str, Any], default: bool) -> tuple[dict[str, Any], bool | list[str]]:
    """Return a model's arguments without the retired ones, and the ``evidence`` that those asked for.

    :param default: whether the evidence is on where they say nothing.
    """
    arguments = _without_retired(model_kwargs)
    switches = {name: bool(model_kwargs.get(name, default)) for name in RETIRED}
    if all(switches.values()):
        return arguments, True
    if not any(switches.values()):
        return arguments, False
    is_used = dict.fromkeys(SOURCES, default)
    for name, is_on in switches.items():
        is_used |= dict.fromkeys(_SOURCES_OF[name], is_on)
    return arguments, [source for source in SOURCES if is_used[source]]


def upgraded_notes(notes: Mapping[str, Any], graph: Graph) -> dict[str, Any]:
    """Return the notes of a version-1 model in today's form. For it, one second value made an attribute a list."""
    calibration = {"curves": notes["calibration"], "single": single_valued(graph, 0)}
    return {"calibration": calibration, "metrics": notes["metrics"]}


def _network_share(task: str, graph: Graph) -> float:
    if task == RELATION_TASK:
        return _RELATION_SHARE
    links_per_fact = min(1.0, len(graph.links) / len(graph.facts))
    return (1 - links_per_fact) * _VALUE_SHARE_WITHOUT_LINKS + links_per_fact * _VALUE_SHARE_WITH_LINKS


class _Network(NamedTuple):
    """A network as a source: its name and state, and the weights of its task's features."""

    name: str
    state: State
    weights: dict[str, float]

    @classmethod
    def of(cls, task: str, state: State, embedding: QueryModel) -> _Network:
        share = _network_share(task, embedding.graph)
        if getattr(embedding, _CORRELATIONS_OF[task], None):
            # The correlations were applied to the mix, so a source of its own has to make that.
            name = f"blended_{task}_network"
            return cls(name, state | {"share": torch.tensor(share)}, {f"{name}.blend": 1.0})
        name = f"{task}_network"
        return cls(name, state, {"embedding.score": 1 - share, f"{name}.score": share})


class Version1(NamedTuple):
    """A model of format version 1, parted into its embedding and what it added to that."""

    #: The embedding's arguments and state.
    arguments: dict[str, Any]
    state: State
    path_weight: float
    predict_with_sigmoid: bool
    #: The state of each network that it had, by its task.
    networks: dict[str, State]

    @classmethod
    def of(cls, arguments: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Version1:
        """Read a saved model's arguments and tensors."""
        state = dict(tensors)
        networks = {}
        if relation_network := pop_prefixed(state, "learned_relations."):
            networks[RELATION_TASK] = relation_network
        # One list held the value network, if there was one, and then AC.
        if "value_correlations.0.mix.weight" in state:
            networks[VALUE_TASK] = pop_prefixed(state, "value_correlations.0.")
        for prefix in ("value_correlations.0.", "value_correlations.1."):
            for name, tensor in pop_prefixed(state, prefix).items():
                state[f"attribute_correlations.{name}"] = tensor

        path_weight = float(arguments.get("path_weight", 0))
        embedding_arguments = _without_retired(arguments)
        sigmoid = False
        if networks or path_weight:  # The sigmoid came last, so it moves from the embedding to the final model.
            sigmoid = bool(embedding_arguments.pop("predict_with_sigmoid", False))
        return cls(embedding_arguments, state, path_weight, sigmoid, networks)

    def with_additions(self, embedding: QueryModel) -> QueryModel | RankedModel:
        """Return the model that scores as this one did."""
        if not self.networks and not self.path_weight:
            return embedding
        networks = {task: _Network.of(task, state, embedding) for task, state in self.networks.items()}
        sources = ["embedding", *(network.name for network in networks.values())]
        if self.path_weight:
            sources += _SOURCES_OF["path_weight"]
        description = {"sources": sources, "combiners": {}, "normalises": False}
        ranker = Ranker.from_description(Knowledge(embedding.graph, embedding), description)
        for network in networks.values():
            ranker.sources[network.name].load_state_dict(network.state)
        num_labels = 2 * embedding.graph.schema.num_relations
        for task in TASKS:
            ranker.combiners[task] = self._combiner(task, networks.get(task), num_labels)
        return RankedModel(ranker, predict_with_sigmoid=self.predict_with_sigmoid)

    def _combiner(self, task: str, network: _Network | None, num_labels: int) -> Combiner:
        weights = dict(network.weights) if network else {"embedding.score": 1.0}
        if self.path_weight and task == LINK_TASK:
            weights["paths.confidence"] = self.path_weight
            weights["loops.share"] = self.path_weight
        if self.path_weight and task == VALUE_TASK:
            weights["paths.confidence"] = _VALUE_PATH_FACTOR * self.path_weight
        # An entity without a trained vector is scored by the network alone.
        blind_weights = {f"{network.name}.score": 1.0} if network else weights
        return Combiner.of_constants(weights, blind_weights, num_labels)
