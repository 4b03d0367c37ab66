"""A regression on the words, numbers and values of an entity and of those that its links lead to."""

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special

from ..graph.graph import Graph
from .classifiers import Classify, Examples, State
from .descriptions import describe, host_of
from .regression import saved_weights, weights_of
from .source import Knowledge, Linear
from .spreading import AlongLinks

#: A walk takes at most so many steps, and goes on after each with this chance.
_STEPS = 6
_ONWARD = 0.8
_PENALTY = 0.02
_ITERATIONS = 25


def _steps(links: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Return the chances of a walk's next step."""
    return (scipy.sparse.diags_array(_ONWARD / np.maximum(links.sum(axis=1), 1)) @ links).astype(np.float32)


def _at_ends(steps: scipy.sparse.csr_array, scores: np.ndarray, count: int = _STEPS) -> np.ndarray:
    """Return, for each entity, the mean score of those at which its walks end."""
    means = scores
    for _ in range(count):
        means = (1 - _ONWARD) * scores + steps @ means
    return means


class Surroundings(AlongLinks):
    """Gives each entity the sum of its tokens' weights, and averages those sums over short walks along the links.

    It is a linear APPNP (Gasteiger et al., 2019). As it is fitted through the walks, a few known values teach it the
    words of all the entities around them.
    """

    name = "surroundings"
    linear = {"score": Linear(prior=1.5)}  # noqa: RUF012
    budget = 10_000_000

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return super().suits(knowledge) and knowledge.graph.traits.has_any

    def fit(self, examples: Examples) -> State:
        described = describe(host_of(self.graph))
        is_link = np.isin(described.tokens[:, 0] // 2, self.graph.schema.link_relations.numpy())
        columns = np.flatnonzero(described.is_usable_for(examples.relation) & ~is_link)
        rows = described.matrix[:, columns]
        steps = _steps(self.links_of(host_of(self.graph)))
        holders = examples.holders
        answers = examples.answers[holders].toarray()
        shape = (len(columns), len(examples.tails))

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            scores = _at_ends(steps, rows @ flat.reshape(shape).astype(np.float32))
            logs = scipy.special.log_softmax(scores[holders], axis=1)
            errors = np.zeros_like(scores)
            errors[holders] = np.exp(logs) * answers.sum(axis=1, keepdims=True) - answers
            gradient = (rows.T @ _at_ends(steps.T, errors)).ravel() + _PENALTY * flat
            return _PENALTY * flat @ flat / 2 - (logs * answers).sum(dtype=np.float64), gradient

        weights = np.zeros(shape)
        if weights.size:
            options = {"maxiter": _ITERATIONS, "maxcor": 5}
            weights = scipy.optimize.minimize(loss, weights.ravel(), jac=True, method="L-BFGS-B", options=options).x
        return saved_weights(described.tokens[columns], weights.reshape(shape))

    def prepare(self, state: State, examples: Examples) -> Classify:
        host = host_of(self.graph)
        weights = weights_of(state, describe(host), len(examples.tails))
        further = _at_ends(_steps(self.links_of(host)), (describe(host).matrix @ weights).toarray(), _STEPS - 1)

        def classify(graph: Graph, entities: np.ndarray) -> dict[str, np.ndarray]:
            own = (describe(graph).matrix[entities] @ weights).toarray()
            return {"score": (1 - _ONWARD) * own + _steps(self.links_of(graph)[entities]) @ further}

        return classify
