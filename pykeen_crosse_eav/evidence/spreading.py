"""Known values, spread along the links."""

import functools

import numpy as np
import scipy.sparse
import torch

from ..graph.graph import Graph, incidence
from ..graph.queries import VALUE_TASK
from .classifiers import Classifiers, Classify, Examples, State
from .descriptions import edges_in, host_of
from .source import Knowledge, Linear

#: A value takes so many steps, and keeps this share of its weight in each.
_STEPS = 16
_KEPT = 0.85
#: The attributes with the fewest values are spread, until one step for all of them would make more products than this.
_BUDGET = 50_000_000
#: The share below which a feature fades.
_UNIT = 0.002


def _adjacency(graph: Graph) -> scipy.sparse.csr_array:
    """Return entities, or guests, × entities, with 1 where any link joins the two."""
    edges = torch.from_numpy(edges_in(graph))
    starts, _, ends = edges[(graph.schema.attribute_of[edges[:, 1] // 2] < 0) & (edges[:, 0] != edges[:, 2])].T
    return incidence(starts, ends, (len(graph.traits.numbers), graph.schema.num_entities)).sign()


def _log_shares(weights: np.ndarray) -> np.ndarray:
    return np.log1p(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30) / _UNIT)


class Spreading(Classifiers):
    """Gives a value's share of what reaches an entity along links: from near and far, and within two steps.

    It is the label spreading of Zhou et al. (2004), in which a link weighs less the more links its two ends have.
    """

    name = "spreading"
    tasks = (VALUE_TASK,)
    linear = {"far": Linear(prior=1.0), "near": Linear()}  # noqa: RUF012

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.links) > 0 and len(knowledge.graph.facts) > 0

    @functools.cached_property
    def tails_to_learn(self) -> dict[int, np.ndarray]:
        found = super().tails_to_learn
        relations = sorted(found, key=lambda relation: len(found[relation]) / len(self._facts[relation]))
        size = 2 * len(self.graph.links) + self.graph.schema.num_entities
        count = np.searchsorted(np.cumsum([size * len(found[relation]) for relation in relations]), _BUDGET)
        return {relation: found[relation] for relation in relations[: max(1, int(count))]}

    @functools.cached_property
    def _links(self) -> scipy.sparse.csr_array:
        return _adjacency(host_of(self.graph))

    def fit(self, examples: Examples) -> State:
        return {}

    def prepare(self, state: State, examples: Examples) -> Classify:
        links = self._links
        scales = (np.maximum(links.sum(axis=1), 1) ** -0.5)[:, None]
        known = examples.answers.toarray()
        # What each entity passes on to each of its neighbours.
        passed = {"far": scales * known}
        for _ in range(_STEPS - 1):
            passed["far"] = scales * (known + _KEPT * scales * (links @ passed["far"]))
            passed.setdefault("near", passed["far"])

        def classify(graph: Graph, entities: np.ndarray) -> dict[str, np.ndarray]:
            own = (_adjacency(graph) if graph.has_guests else links)[entities]
            return {name: _log_shares(own @ weights) for name, weights in passed.items()}

        return classify
