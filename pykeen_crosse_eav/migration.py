"""Open what version 0.1.0 stored: models of format version 1, and settings files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .evidence.catalogue import SOURCES
from .evidence.source import Knowledge
from .graph.queries import LINK_TASK, RELATION_TASK, VALUE_TASK
from .models.base import RETIRED, QueryModel
from .ranking.combiner import Combiner
from .ranking.model import RankedModel
from .ranking.ranker import Ranker

#: The constants of version 1. A value's paths counted by this factor.
_VALUE_PATH_FACTOR = 0.6
#: The networks' shares of the score. That for values fell as links became as many as attribute facts.
_RELATION_SHARE = 0.75
_VALUE_SHARE_WITHOUT_LINKS = 0.95
_VALUE_SHARE_WITH_LINKS = 0.65
#: The sources that each retired argument switched on.
_SOURCES_OF = {"path_weight": ("paths", "loops"), "learned_correlations": ("value_network", "relation_network")}


def upgraded_settings(model_kwargs: Mapping[str, Any], default: bool) -> tuple[dict[str, Any], bool | list[str]]:
    """Take the retired arguments out of a model's, and return the ``evidence`` that they asked for.

    :param default: whether the evidence is on where they say nothing.
    """
    rest = {name: value for name, value in model_kwargs.items() if name not in RETIRED}
    is_on = {name: bool(model_kwargs.get(name, default)) for name in RETIRED}
    if len(set(is_on.values())) == 1:
        return rest, all(is_on.values())
    switched = {source for name in RETIRED if is_on[name] != default for source in _SOURCES_OF[name]}
    return rest, [name for name in SOURCES if (name in switched) != default]


class Version1(NamedTuple):
    """A model of format version 1, parted into its embedding and what it added to that."""

    arguments: dict[str, Any]
    state: dict[str, Tensor]
    path_weight: float
    predict_with_sigmoid: bool
    #: The state of each network that it had, by its task.
    networks: dict[str, dict[str, Tensor]]

    @classmethod
    def of(cls, arguments: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Version1:
        """Read a saved model's arguments and tensors."""
        state = dict(tensors)

        def take(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): state.pop(name) for name in list(state) if name.startswith(prefix)}

        networks = {RELATION_TASK: take("learned_relations.")}
        if "value_correlations.0.mix.weight" in state:
            networks[VALUE_TASK] = take("value_correlations.0.")
        for place in range(2):
            state |= {
                f"attribute_correlations.{name}": own for name, own in take(f"value_correlations.{place}.").items()
            }
        networks = {task: own for task, own in networks.items() if own}
        path_weight = float(arguments.get("path_weight", 0))
        rest = {name: value for name, value in arguments.items() if name not in RETIRED}
        # The sigmoid came last, so it leaves the embedding if anything was added.
        sigmoid = bool(networks or path_weight) and bool(rest.pop("predict_with_sigmoid", False))
        return cls(rest, state, path_weight, sigmoid, networks)

    def with_additions(self, embedding: QueryModel) -> QueryModel | RankedModel:
        """Return the model that scores as this one did, with its constants as the weights of combiners."""
        if not self.networks and not self.path_weight:
            return embedding
        graph = embedding.graph
        weights = {task: {"embedding.score": 1.0} for task in (LINK_TASK, VALUE_TASK, RELATION_TASK)}
        blind = {}
        states: dict[str, dict[str, Tensor]] = {"embedding": {}}
        for task, state in self.networks.items():
            share = _RELATION_SHARE
            if task == VALUE_TASK:
                linked = min(1.0, len(graph.links) / len(graph.facts))
                share = (1 - linked) * _VALUE_SHARE_WITHOUT_LINKS + linked * _VALUE_SHARE_WITH_LINKS
            name = f"{task}_network"
            if getattr(embedding, "attribute_correlations" if task == VALUE_TASK else "relation_correlations", None):
                name = f"blended_{name}"
                state = state | {"share": torch.tensor(share)}
                weights[task] = {f"{name}.blend": 1.0}
            else:
                weights[task] = {"embedding.score": 1 - share, f"{name}.score": share}
            states[name] = state
            blind[task] = {f"{name}.score": 1.0}
        if self.path_weight:
            states |= {"paths": {}, "loops": {}}
            weights[LINK_TASK] |= {"paths.confidence": self.path_weight, "loops.share": self.path_weight}
            weights[VALUE_TASK] |= {"paths.confidence": _VALUE_PATH_FACTOR * self.path_weight}
        description = {"sources": list(states), "combiners": {}, "normalises": False}
        ranker = Ranker.from_description(Knowledge(graph, embedding), description)
        for name, state in states.items():
            ranker.sources[name].load_state_dict(state)
        for task, own in weights.items():
            ranker.combiners[task] = Combiner.of_constants(own, blind.get(task, own), 2 * graph.schema.num_relations)
        return RankedModel(ranker, predict_with_sigmoid=self.predict_with_sigmoid)
