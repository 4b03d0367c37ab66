"""Find the evidence for a fact among the known ones."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from pykeen.models import Model

from ..graph.graph import Graph, incidence
from ..graph.paths import SMOOTHING
from ..graph.routes import edges_along, routes_between
from ..labels import Fact, Labels
from ..models.similarity import Embeddings
from .findings import BaseRate, Clue, Findings, Path, Support

Ids = tuple[int, int, int]
#: Supports are sought among at most so many facts of the relation, so many steps for each. So many are compared.
_MAX_FACTS, _SUPPORT_STEPS, _MAX_COMPARED = 20_000, 2_000, 512
#: A value must raise the chance of the explained one by this factor, or half way to certainty, to count as a clue.
_LIFT = 1.5


class _Cases(NamedTuple):
    """The first path of each pattern between the ends of each known fact of one relation, sorted by pattern."""

    patterns: np.ndarray
    heads: np.ndarray
    middles: np.ndarray
    tails: np.ndarray


def combined(confidences: list[float]) -> float:
    """Join confidences as a noisy-or in which each counts half as much as the one before: they overlap."""
    ordered = np.sort(confidences)[::-1][:20]
    return float(1 - np.prod(1 - ordered * 0.5 ** np.arange(len(ordered))))


class Finder:
    """Finds the paths and the clues of facts, by id. Nodes are those of the graph's :class:`PathIndex`."""

    def __init__(self, model: Model, graph: Graph, labels: Labels) -> None:
        self.graph = graph
        self.labels = labels
        self.index = graph.paths
        self.embeddings = Embeddings(model)
        self.size = graph.schema.num_entities
        triples = graph.triples
        self._by_relation = triples[triples[:, 1].argsort(stable=True)].split(
            triples[:, 1].bincount(minlength=graph.schema.num_relations).tolist()
        )
        self._ends = functools.cache(self._find_ends)
        self._cases = functools.lru_cache(maxsize=1024)(self._find_cases)

    def _steps(self, pattern: int, head: int, middle: int, tail: int) -> list[tuple[Ids, bool]]:
        """Return the facts of a path as they are stored, and whether each is walked forwards."""
        edges = edges_along(self.index, pattern, head, middle, tail)
        return [((b, label // 2, a), False) if label % 2 else ((a, label // 2, b), True) for a, label, b in edges]

    def _fact(self, ids: Ids, names: dict[Fact, Fact]) -> Fact:
        entities = self.labels.entities.labels
        fact = Fact(entities[ids[0] % self.size], self.labels.relations.labels[ids[1]], entities[ids[2] % self.size])
        names[fact] = self.labels.named(fact)
        return fact

    def _find_cases(self, relation: int) -> _Cases:
        facts = self._by_relation[relation]
        facts = facts[:: -(-len(facts) // _MAX_FACTS) or 1]
        heads = facts[:, 0]
        tails = self.graph.tail_nodes(facts[:, 1], facts[:, 2])
        patterns, middles, _ = self.index.between(heads, tails, _SUPPORT_STEPS)
        keys, firsts = np.unique((patterns.items * len(facts) + patterns.rows()).numpy(), return_index=True)
        found, rows = np.divmod(keys, max(1, len(facts)))
        return _Cases(found, heads.numpy()[rows], middles.numpy()[firsts], tails.numpy()[rows])

    def _nearest_first(self, fact: Ids, heads: np.ndarray) -> np.ndarray:
        """Order heads by their distance from the fact's. That head itself comes last."""
        vectors = self.embeddings.entities(
            fact[1], torch.from_numpy(np.append(heads, fact[0]).astype(np.int64))
        ).numpy()
        gaps = vectors[:-1] - vectors[-1]
        return np.lexsort((np.einsum("nd,nd->n", gaps, gaps), heads == fact[0]))

    def _supports(self, fact: Ids, pattern: int, count: int, names: dict[Fact, Fact]) -> tuple[Support, ...]:
        """Return the cases whose head is nearest to the fact's."""
        cases = self._cases(fact[1])
        start, stop = np.searchsorted(cases.patterns, (pattern, pattern + 1))
        places = np.arange(start, stop, -(-(stop - start) // _MAX_COMPARED) or 1)
        supports = []
        for place in places[self._nearest_first(fact, cases.heads[places])].tolist():
            head = int(cases.heads[place])
            middle = int(cases.middles[place])
            tail = int(cases.tails[place])
            used = [(head, fact[1], tail), *(ids for ids, _ in self._steps(pattern, head, middle, tail))]
            if fact not in used:
                case, *path = (self._fact(ids, names) for ids in used)
                supports.append(Support(case, tuple(path)))
                if len(supports) == count:
                    break
        return tuple(supports)

    def _find_ends(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        facts = self._by_relation[relation].numpy()
        return np.unique(facts[:, 0]), np.sort(facts[:, 2])

    def _base_rate(self, head: int, relation: int, tail: int, known: bool) -> BaseRate:
        heads, tails = self._ends(relation)
        own, hits = (int(np.diff(np.searchsorted(ends, (i, i + 1)))[0]) for ends, i in ((heads, head), (tails, tail)))
        return BaseRate(hits - known, len(heads) - own)

    def _is_known(self, head: int, relation: int, tail: int) -> bool:
        if head == tail:  # The index has no loops.
            return bool((self._by_relation[relation][:, ::2] == head).all(dim=1).any())
        nodes, offsets, labels = (part.numpy() for part in self.index.neighbours)
        start, stop = offsets[head] + np.searchsorted(nodes[offsets[head] : offsets[head + 1]], (tail, tail + 1))
        return 2 * relation in labels[start:stop]

    def find(self, head: int, relation: int, tail: int, paths: int, supports: int) -> Findings:
        """Return the best paths of a fact, one for each pattern, and the head's values that point to it."""
        fact = (head, relation, tail + self.size * bool(self.graph.schema.is_literal[relation]))
        known, names = self._is_known(*fact), {}  # type: ignore[var-annotated]
        routes = routes_between(self.index, (head, 2 * relation, fact[2]), known)
        hits = routes.hits
        trials = routes.trials
        own = routes.counts
        confidences = routes.confidences
        chosen = []
        for i in np.argsort(-confidences, kind="stable")[: np.count_nonzero(hits > 0)].tolist()[: 3 * paths]:
            pattern = int(routes.patterns[i])
            cases = self._supports(fact, pattern, supports, names) if supports else ()
            if supports and not cases and known and hits[i] <= 2 * own[i]:  # Its only cases lean on the fact itself.
                confidences[i] = 0
                continue
            steps = self._steps(pattern, head, int(routes.middles[i]), fact[2])
            facts = tuple(self._fact(ids, names) for ids, _ in steps)
            forwards = tuple(way for _, way in steps)
            chosen.append(
                Path(facts, forwards, float(confidences[i]), int(hits[i]), int(trials[i]), int(own[i]), cases)
            )
            if len(chosen) == paths:
                break
        clues = self._clues((head, relation, tail), known, paths, supports, names)
        usual = self._base_rate(head, relation, tail, known)
        pieces = [*confidences.tolist(), *(clue.confidence for clue in clues), usual.hits / (usual.trials + SMOOTHING)]
        return Findings(
            self._fact(fact, names), known, combined(pieces), tuple(chosen), tuple(clues), usual, routes.cut, names
        )

    @functools.cached_property
    def _counts(self) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array, np.ndarray]:
        """How many holders of each pair, and of each attribute, hold each pair. And each attribute's holders."""
        graph = self.graph
        schema = self.graph.schema
        has = incidence(graph.facts[:, 0], graph.facts[:, 1], (self.size, schema.num_attributes)).sign()
        return graph.together, (has.T @ graph.holdings).tocsr().sorted_indices(), has.sum(axis=0)

    @functools.cached_property
    def _holders(self) -> scipy.sparse.csc_array:
        return self.graph.holdings.tocsc().sorted_indices()

    def _others_with_both(self, fact: Ids, *pairs: int) -> list[int]:
        starts = self._holders.indptr
        few, many = sorted((self._holders.indices[starts[pair] : starts[pair + 1]] for pair in pairs), key=len)
        few = few[:: -(-len(few) // _MAX_FACTS)]
        both = few[(many[np.searchsorted(many, few).clip(max=len(many) - 1)] == few) & (few != fact[0])]
        both = both[:: -(-len(both) // _MAX_COMPARED) or 1]
        return both[self._nearest_first(fact, both)].tolist()

    def _clues(self, fact: Ids, known: bool, count: int, supports: int, names: dict[Fact, Fact]) -> list[Clue]:
        (head, relation, tail) = fact
        schema = self.graph.schema
        holdings = self.graph.holdings
        if (attribute := int(schema.attribute_of[relation])) < 0:
            return []
        offsets = schema.domains.offsets.numpy()
        values = schema.domains.items.numpy()
        pair = offsets[attribute] + np.searchsorted(values[offsets[attribute] : offsets[attribute + 1]], tail)
        held = holdings.indices[holdings.indptr[head] : holdings.indptr[head + 1]]
        attributes = np.searchsorted(offsets, held, side="right") - 1
        has_attribute = attribute in attributes
        (together, with_attribute, holders) = self._counts
        hits = _entries(together, pair, held) - known
        trials = _entries(with_attribute, attribute, held) - has_attribute
        usual = (_entries(together, pair, np.array([pair]))[0] - known) / max(1, holders[attribute] - has_attribute)
        confidences = hits / (trials + SMOOTHING)
        telling = (held != pair) & (hits >= 2) & (confidences >= min(_LIFT * usual, (1 + usual) / 2))
        clues = []
        for i in sorted(np.flatnonzero(telling), key=lambda i: -confidences[i])[:count]:
            value = int(schema.attribute_relations[attributes[i]]), int(values[held[i]])
            cases = tuple(
                Support(self._fact((other, relation, tail), names), (self._fact((other, *value), names),))
                for other in (self._others_with_both(fact, pair, held[i])[:supports] if supports else ())
            )
            clues.append(
                Clue(self._fact((head, *value), names), float(confidences[i]), int(hits[i]), int(trials[i]), cases)
            )
        return clues


def _entries(matrix: scipy.sparse.csr_array, row: int, columns: np.ndarray) -> np.ndarray:
    """Return some entries of a row, in a tenth of the time that indexing takes."""
    start, stop = matrix.indptr[row : row + 2]
    if start == stop:
        return np.zeros(len(columns))
    places = np.minimum(start + np.searchsorted(matrix.indices[start:stop], columns), stop - 1)
    return np.where(matrix.indices[places] == columns, matrix.data[places], 0).astype(float)
