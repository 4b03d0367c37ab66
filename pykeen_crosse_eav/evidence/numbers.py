"""The vote of the entities whose numbers are near."""

import functools
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from sklearn.tree import ExtraTreeClassifier

from ..graph.graph import Graph, incidence
from ..kernels.classifiers import find_leaves
from .cases import Case, Ground, Telling
from .classifiers import Classifiers, Classify, Examples, State
from .descriptions import NUMBER, WORD, describe, host_of
from .grounds import NAMED, counted_effects, likeness, rule_grounds
from .source import Knowledge, Linear

#: The trees split on the numbers, and on so many of the commonest values and linked entities.
_MAX_TOKENS = 32
#: Each tree learns from at most so many facts, and has about so many leaves at most.
_MAX_FACTS = 20_000
_MAX_LEAVES = 2_000
#: All trees together read about so many cells, but each relation's number of them stays within bounds.
_BUDGET = 30_000_000
_MIN_TREES = 8
_MAX_TREES = 64
#: At most so many entities vote.
_MAX_VOTERS = 50_000
#: An explanation seeks the nearest among so many of the entities that have the answer.
_MAX_COMPARED = 1000
_KEPT_ANSWERS = 128
#: The share of the vote below which the feature fades.
_UNIT = 0.01


def _cells(graph: Graph, entities: np.ndarray, columns: np.ndarray, is_number: np.ndarray) -> np.ndarray:
    """Return the ranks of numbers, and 1 for other tokens. What an entity lacks, or a column of -1, is 0."""
    cells = describe(graph).matrix[entities][:, np.maximum(columns, 0)].toarray() * (columns >= 0)
    return np.ascontiguousarray(np.where(is_number, cells, cells > 0), dtype=np.float32)


class Numbers(Classifiers):
    """Gives a tail's share among the entities that fall in the same leaves of a forest.

    The trees only decide which numbers matter, alone or together, and how near is near. The known facts vote.
    """

    name = "numbers"
    linear = {"vote": Linear(prior=0.5)}  # noqa: RUF012

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.traits.relations) > 0

    @functools.cached_property
    def _num_trees(self) -> int:
        width = len(self.graph.traits.relations) + _MAX_TOKENS
        facts = sum(min(_MAX_FACTS, len(self._facts[relation])) for relation in self.tails_to_learn)
        return int(np.clip(_BUDGET // max(1, width * facts), _MIN_TREES, _MAX_TREES))

    def _columns(self, relation: int, holders: np.ndarray) -> np.ndarray:
        """Choose the tokens to split on. Without a number, there are none."""
        described = describe(host_of(self.graph))
        labels = described.tokens[:, 0]
        counts = np.bincount(described.matrix[holders].indices, minlength=len(labels))
        counts[~described.is_usable_for(relation) | (labels == WORD)] = 0
        numbers = np.flatnonzero((labels == NUMBER) & (counts > 0))
        counts[(labels == NUMBER) | np.isin(labels // 2, self.graph.traits.relations)] = 0  # Ranges add nothing.
        common = np.argsort(-counts, kind="stable")[: _MAX_TOKENS if len(numbers) else 0]
        return np.concatenate([numbers, common[counts[common] > 0]])

    def fit(self, examples: Examples) -> State:
        host = host_of(self.graph)
        holders = examples.holders[:_MAX_FACTS]
        columns = self._columns(examples.relation, holders)
        tokens = describe(host).tokens[columns]
        if not len(columns):
            return {"tokens": tokens}
        rows, tails = (part[:_MAX_FACTS] for part in examples.answers[holders].nonzero())
        cells = np.asfortranarray(_cells(host, holders, columns, tokens[:, 0] == NUMBER)[rows])
        options = {"max_features": None, "min_samples_leaf": 2 + len(rows) // _MAX_LEAVES}
        trees = [ExtraTreeClassifier(**options, random_state=seed) for seed in range(self._num_trees)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # A link may well have many tails.
            nodes = [tree.fit(cells, tails.astype(np.float64)).tree_ for tree in trees]
        sizes = [own.node_count for own in nodes]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([np.column_stack([own.children_left, own.children_right]) for own in nodes])
        return {
            "tokens": tokens,
            "roots": roots,
            "children": np.where(children < 0, -1, children + roots.repeat(sizes)[:, None]).astype(np.int32),
            "columns": np.concatenate([own.feature for own in nodes]).astype(np.int32),
            "thresholds": np.concatenate([own.threshold for own in nodes]).astype(np.float32),
        }

    def leaves_of(self, state: State, graph: Graph, entities: np.ndarray) -> scipy.sparse.csr_array:
        """Return entities × nodes, with 1 at each tree's leaf."""
        tokens = state["tokens"]
        cells = _cells(graph, entities, describe(graph).columns_of(tokens), tokens[:, 0] == NUMBER)
        leaves = torch.empty(len(entities), len(state["roots"]), dtype=torch.long)
        find_leaves(cells, state["roots"], state["children"], state["columns"], state["thresholds"], leaves)
        rows = torch.arange(len(entities)).repeat_interleave(leaves.shape[1])
        return incidence(rows, leaves.flatten(), (len(entities), len(state["children"])))

    def prepare(self, state: State, examples: Examples) -> Classify:
        if not len(state["tokens"]):
            return lambda graph, entities: {}
        voters = examples.holders[:_MAX_VOTERS]
        counts = self.leaves_of(state, host_of(self.graph), voters).T.tocsr() @ examples.answers[voters]
        shares = scipy.sparse.diags_array(1 / (np.maximum(counts.sum(axis=1), 1) * len(state["roots"]))) @ counts

        def classify(graph: Graph, entities: np.ndarray) -> dict[str, np.ndarray]:
            return {"vote": np.log1p((self.leaves_of(state, graph, entities) @ shares).toarray() / _UNIT)}

        return classify

    def grounds(self, case: Case) -> list[Ground]:
        """A number is told by its range. Where no range tells, it is the numbers together, or their last digits."""
        rules = case.rules
        lead = case.leads["numbers.vote"]
        effects = counted_effects(rules) * rules.counts.are_telling
        is_number = np.isin(rules.labels, 2 * case.graph.traits.relations)
        if (effects[is_number] * lead > 0).any():
            return rule_grounds(case, rules, effects * (is_number & (effects * lead > 0)))
        return [Ground("numbers", lead, functools.partial(self._tell_nearest, case))] if lead > 0 else []

    def _tell_nearest(self, case: Case) -> Telling | None:
        start, label, _ = case.edge
        state = self.state_of(label // 2)
        if not len(case.others) or "roots" not in state:
            return None
        others = case.others[:: -(-len(case.others) // _MAX_COMPARED)]
        own = self.leaves_of(state, self.graph, np.array([start]))
        shared = self._leaves(label // 2, others.astype(np.int64).tobytes()) @ own.toarray()[0]
        nearest = np.argsort(-shared, kind="stable")[: min(NAMED, np.count_nonzero(shared))]
        if not len(nearest):
            return None
        text, edges = likeness(case, others[nearest].tolist())
        subject = f"The entities whose numbers and values are near those of {case.naming.node(start)}"
        return Telling("number", "like numbers", f"{subject} vote for it: {text}", edges)

    @functools.cached_property
    def _leaves(self) -> Callable[[int, bytes], scipy.sparse.csr_array]:
        """Gives the leaves, in a relation's forest, of the entities whose ids are these bytes."""

        @functools.lru_cache(_KEPT_ANSWERS)
        def leaves(relation: int, entities: bytes) -> scipy.sparse.csr_array:
            return self.leaves_of(self.state_of(relation), host_of(self.graph), np.frombuffer(entities, np.int64))

        return leaves
