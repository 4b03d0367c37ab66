"""What a source is asked when an answer is explained, and what it replies."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..graph.graph import Graph
from ..graph.holders import Counts, Edges, Holders, are_in
from ..graph.routes import Edge, Routes, routes_between
from ..labels import Fact, Labels

#: Of a hub, so many evenly spaced facts are weighed.
_MAX_TOKENS = 1024


class Telling(NamedTuple):
    """One finding in words."""

    #: Such as ``rule`` or ``path``, and what the finding is about: a column, a relation, or else its kind in words.
    kind: str
    about: str
    #: One plain sentence, with no full stop.
    text: str
    #: The known facts that it rests on.
    edges: Sequence[Edge] = ()
    #: The two counts that the sentence gives, if it has any.
    hits: int | None = None
    trials: int | None = None


class Ground(NamedTuple):
    """Something in the known facts that stands behind a source's features."""

    #: Grounds of one cause make one part of an explanation, whichever sources name them.
    cause: Hashable
    #: Above 0 it speaks for the candidate. A source's weight is shared in proportion. None may speak either way.
    effect: float | None
    #: Puts it in words. None means that chance would explain it.
    tell: Callable[[], Telling | None]


class Naming:
    """Words for the nodes and edges of a graph."""

    def __init__(self, labels: Labels, graph: Graph, rows: Mapping[int, str]) -> None:
        """``rows`` has the labels of the nodes that stand for a table's new rows."""
        self.labels = labels
        self._size = graph.schema.num_entities
        self._rows = rows

    def _label(self, node: int) -> str:
        return self._rows.get(node) or self.labels.entities.labels[node % self._size]

    def node(self, node: int) -> str:
        """Return a node's display name. A literal value has none but its label."""
        is_literal = node >= self._size and node not in self._rows
        return self._label(node) if is_literal else self.labels.name(self._label(node))

    def relation(self, label: int) -> str:
        """Return the display name of the relation of an edge's label."""
        return self.labels.name(self.labels.relations.labels[label // 2])

    def fact(self, edge: Edge) -> Fact:
        """Return the labels of the fact that an edge stands for."""
        start, label, end = edge
        head, tail = (end, start) if label % 2 else (start, end)
        return Fact(self._label(head), self.labels.relations.labels[label // 2], self._label(tail))

    def predicate(self, label: int, end: int, plural: bool = False) -> str:
        """Say what an edge says of its start, such as ``has team red`` or ``is in Ada's team``."""
        if label % 2:
            return f"{'are' if plural else 'is'} in {self.node(end)}'s {self.relation(label)}"
        return f"{'have' if plural else 'has'} {self.relation(label)} {self.node(end)}"

    def clause(self, edge: Edge) -> str:
        """Say an edge, with its start as the subject."""
        return f"{self.node(edge[0])} {self.predicate(*edge[1:])}"

    def statement(self, edge: Edge) -> str:
        """Say the fact that an edge stands for, with its head as the subject."""
        start, label, end = edge
        return self.clause((end, label ^ 1, start) if label % 2 else edge)

    def role(self, label: int) -> str:
        """Describe those that have any edge of a label, such as ``with any team``."""
        return f"in any {self.relation(label)}" if label % 2 else f"with any {self.relation(label)}"


class Rules(NamedTuple):
    """The rules that lead from each of a node's own facts to one answer."""

    #: The answer, and the ``(m,)`` label, end and token of the node's other edges.
    edge: Edge
    labels: np.ndarray
    ends: np.ndarray
    tokens: np.ndarray
    counts: Counts


@dataclasses.dataclass
class Case:
    """One candidate of one query."""

    graph: Graph
    #: The graph's edges, the counts over its known facts, and its words.
    edges: Edges
    holders: Holders
    naming: Naming
    task: str
    #: The fact that is in question, from the query's entity. A query for a relation starts at the head.
    edge: Edge
    #: The candidate's id, and by how much each feature, by its full name, exceeds that of a typical candidate.
    candidate: int
    leads: Mapping[str, float]

    @functools.cached_property
    def is_known(self) -> bool:
        """Whether the fact is a known one. It is never its own evidence."""
        start, label, end = self.edge
        return bool(are_in(np.array([end]), self.edges.ends_of(start, label))[0])

    @functools.cached_property
    def others(self) -> np.ndarray:
        """The other entities that have this answer, sorted."""
        start, label, end = self.edge
        holders = self.holders.of(label, end)
        return holders[holders != start]

    @functools.cached_property
    def routes(self) -> Routes:
        """The paths of one and two steps."""
        is_counted = not self.graph.has_guests
        return routes_between(self.graph.paths, self.edge, self.is_known and is_counted, is_counted)

    def _rules(self, start: int, label: int, end: int) -> Rules:
        own = self.edges.of(start)
        labels = self.edges.labels_of(start)
        ends = self.edges.ends[own]
        tokens = self.edges.tokens[own]
        kept = np.flatnonzero((labels != label) | (ends != end))[:: -(-len(ends) // _MAX_TOKENS) or 1]
        counts = self.holders.counts(tokens[kept], start, label, end)
        return Rules((start, label, end), labels[kept], ends[kept], tokens[kept], counts)

    @functools.cached_property
    def rules(self) -> Rules:
        """Those from the facts of the query's entity."""
        return self._rules(*self.edge)

    @functools.cached_property
    def rules_back(self) -> Rules:
        """Those from the facts of the candidate. A guest is no answer of any, so it has none."""
        start, label, end = self.edge
        return self._rules(end, label ^ 1, start)

    @functools.cached_property
    def words(self) -> tuple[np.ndarray, Counts]:
        """The words of the query's entity, and the rules that lead from each."""
        start, label, end = self.edge
        matrix = self.graph.traits.words
        own = matrix.indices[matrix.indptr[start] : matrix.indptr[start + 1]]
        return own, self.holders.counts(own, start, label, end, of_words=True)
