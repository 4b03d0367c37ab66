"""Known values, spread along the links."""

import functools
import weakref
from typing import ClassVar

import numpy as np
import scipy.sparse
import torch

from ..graph.graph import Graph, incidence
from ..graph.queries import VALUE_TASK
from .cases import Case, Ground
from .classifiers import Classifiers, Classify, Examples, State
from .descriptions import edges_in, host_of
from .grounds import neighbour_grounds
from .source import Knowledge, Linear

#: A value takes so many steps. It keeps one of these shares of its weight in each: the first finds an entity's
#: circle, and the second what is common all over its part of the graph.
_STEPS = 20
_KEPT = {"near": 0.7, "far": 0.95}
#: The share below which a feature fades.
_UNIT = 0.002


class AlongLinks(Classifiers):
    """Classifiers of values that follow all links alike, in both directions."""

    tasks = (VALUE_TASK,)
    #: The attributes with the most facts for each value are learned, while a step for all makes so many products.
    budget: ClassVar[int]

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.links) > 0 and len(knowledge.graph.facts) > 0

    @functools.cached_property
    def tails_to_learn(self) -> dict[int, np.ndarray]:
        found = super().tails_to_learn
        relations = sorted(found, key=lambda relation: len(found[relation]) / len(self._facts[relation]))
        size = 2 * len(self.graph.links) + self.graph.schema.num_entities + self.graph.traits.words.nnz
        count = np.searchsorted(np.cumsum([size * len(found[relation]) for relation in relations]), self.budget)
        return {relation: found[relation] for relation in relations[: max(1, int(count))]}

    @functools.cached_property
    def _links(self) -> weakref.WeakKeyDictionary[Graph, scipy.sparse.csr_array]:
        return weakref.WeakKeyDictionary()

    def links_of(self, graph: Graph) -> scipy.sparse.csr_array:
        """Return a graph's entities, or its guests, × entities, with 1 where any link joins the two."""
        if graph not in self._links:
            edges = torch.from_numpy(edges_in(graph))
            starts, _, ends = edges[(graph.schema.attribute_of[edges[:, 1] // 2] < 0) & (edges[:, 0] != edges[:, 2])].T
            self._links[graph] = incidence(starts, ends, (len(graph.traits.numbers), graph.schema.num_entities)).sign()
        return self._links[graph]

    def grounds(self, case: Case) -> list[Ground]:
        return neighbour_grounds(case, case.leads[f"{self.name}.{next(iter(self.linear))}"])


def _log_shares(weights: np.ndarray) -> np.ndarray:
    return np.log1p(weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30) / _UNIT)


class Spreading(AlongLinks):
    """Gives a value's share of what reaches an entity along the links.

    It is the label spreading of Zhou et al. (2004), in which a link weighs less the more links its two ends have.
    """

    name = "spreading"
    linear = {"near": Linear(prior=1.0), "far": Linear()}  # noqa: RUF012
    budget = 30_000_000

    def fit(self, examples: Examples) -> State:
        return {}

    def prepare(self, state: State, examples: Examples) -> Classify:
        links = self.links_of(host_of(self.graph))
        scales = (np.maximum(links.sum(axis=1), 1) ** -0.5)[:, None]
        known = examples.answers.toarray()
        # What each entity passes on to each of its neighbours.
        passed = dict.fromkeys(_KEPT, scales * known)
        for _ in range(_STEPS - 1):
            passed = {name: scales * (known + _KEPT[name] * scales * (links @ own)) for name, own in passed.items()}

        def classify(graph: Graph, entities: np.ndarray) -> dict[str, np.ndarray]:
            neighbours = self.links_of(graph)[entities]
            return {name: _log_shares(neighbours @ own) for name, own in passed.items()}

        return classify
