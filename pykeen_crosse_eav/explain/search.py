"""Find the evidence for a fact among the known ones."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from pykeen.models import Model

from ..graph.graph import Graph, incidence
from ..graph.holders import are_in
from ..graph.paths import SMOOTHING
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.routes import Routes, edges_along, routes_between
from ..labels import Fact, Ids, Labels
from ..models.similarity import Embeddings
from .findings import BaseRate, Clue, Findings, Path, Support

#: Supports are sought among at most so many facts of the relation, in so many steps for each.
_MAX_FACTS = 20_000
_SUPPORT_STEPS = 2_000
#: The vectors of at most so many of them are compared with the head's.
_MAX_COMPARED = 512
#: The cases of so many relations are kept.
_KEPT_RELATIONS = 1024
#: So many patterns are tried for each path that is wanted.
_TRIES_PER_PATH = 3
#: A clue must hold for so many others, and raise the value's chance by this factor, or half way to certainty.
_MIN_HITS = 2
_LIFT = 1.5
#: Of so many confidences, the last counts less than a millionth.
_MAX_COMBINED = 20


class Limits(NamedTuple):
    """The most paths, and clues, that an explanation lists, and the most supports of each."""

    paths: int
    supports: int


USUAL_LIMITS = Limits(paths=5, supports=3)


class _Cases(NamedTuple):
    """The first path of each pattern between the ends of each known fact of one relation, sorted by pattern."""

    patterns: np.ndarray
    heads: np.ndarray
    middles: np.ndarray
    tails: np.ndarray


class _ValueCounts(NamedTuple):
    """How often values come together. A *pair* is an attribute with one of its values."""

    #: Pairs × pairs, and attributes × pairs: how many entities have both.
    with_pair: scipy.sparse.csr_array
    with_attribute: scipy.sparse.csr_array
    #: How many entities have each attribute.
    holders: np.ndarray


class _Namer:
    """Turns ids into facts, and notes their display names."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self.names: dict[Fact, Fact] = {}

    def fact(self, start: int, relation: int, end: int) -> Fact:
        """Return the fact between two nodes. A literal value's node lies past the entities."""
        size = self._labels.schema.num_entities
        fact = self._labels.fact((start % size, relation, end % size))
        self.names[fact] = self._labels.named(fact)
        return fact


def _combined(confidences: list[float]) -> float:
    """Join confidences as a noisy-or in which each counts half as much as the one before: they overlap."""
    ordered = np.sort(confidences)[::-1][:_MAX_COMBINED]
    return float(1 - np.prod(1 - ordered * 0.5 ** np.arange(len(ordered))))


def _stride(count: int, limit: int) -> int:
    """Return the step that leaves at most ``limit`` of so many items."""
    return max(1, math.ceil(count / limit))


def _occurrences(item: int, rising: np.ndarray) -> int:
    start, stop = np.searchsorted(rising, (item, item + 1))
    return int(stop - start)


def _entries(matrix: scipy.sparse.csr_array, row: int, columns: np.ndarray) -> np.ndarray:
    """Return some entries of a row, in a tenth of the time that indexing takes."""
    start, stop = matrix.indptr[row : row + 2]
    if start == stop:
        return np.zeros(len(columns))
    places = np.minimum(start + np.searchsorted(matrix.indices[start:stop], columns), stop - 1)
    return np.where(matrix.indices[places] == columns, matrix.data[places], 0).astype(float)


class Finder:
    """Finds the paths and the clues of facts, by id. Nodes are those of the graph's :class:`PathIndex`."""

    def __init__(self, model: Model, graph: Graph, labels: Labels) -> None:
        self.graph = graph
        self.labels = labels
        self.index = graph.paths
        self.embeddings = Embeddings(model)
        triples = graph.triples
        sizes = triples[:, RELATION].bincount(minlength=graph.schema.num_relations)
        self._by_relation = triples[triples[:, RELATION].argsort(stable=True)].split(sizes.tolist())
        self._ends = functools.cache(self._find_ends)
        self._cases = functools.lru_cache(_KEPT_RELATIONS)(self._find_cases)

    def find(self, triple: Ids, limits: Limits) -> Findings:
        """Return the best paths of a fact, one for each pattern, and the head's values that point to it."""
        head, relation, tail = triple
        schema = self.graph.schema
        tail_node = tail + schema.num_entities if schema.is_literal[relation] else tail
        between_nodes = (head, relation, tail_node)
        known = self._is_known(*between_nodes)
        namer = _Namer(self.labels)
        routes = routes_between(self.index, (head, 2 * relation, tail_node), known)
        paths, of_paths = self._paths(between_nodes, routes, known, limits, namer)
        clues = self._clues(triple, known, limits, namer)
        base_rate = self._base_rate(triple, known)
        usual = base_rate.hits / (base_rate.trials + SMOOTHING)
        confidence = _combined([*of_paths, *(clue.confidence for clue in clues), usual])
        return Findings(namer.fact(*triple), known, confidence, paths, clues, base_rate, routes.cut, namer.names)

    def _is_known(self, head: int, relation: int, tail: int) -> bool:
        if head == tail:  # The index has no loops.
            return bool((self._by_relation[relation][:, [HEAD, TAIL]] == head).all(dim=1).any())
        nodes, offsets, labels = (part.numpy() for part in self.index.neighbours)
        neighbours = nodes[offsets[head] : offsets[head + 1]]
        start, stop = offsets[head] + np.searchsorted(neighbours, (tail, tail + 1))
        return 2 * relation in labels[start:stop]

    def _find_ends(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a relation's distinct heads, and all its tails, both sorted."""
        facts = self._by_relation[relation].numpy()
        return np.unique(facts[:, HEAD]), np.sort(facts[:, TAIL])

    def _base_rate(self, triple: Ids, known: bool) -> BaseRate:
        head, relation, tail = triple
        heads, tails = self._ends(relation)
        return BaseRate(_occurrences(tail, tails) - known, len(heads) - _occurrences(head, heads))

    def _nearest_first(self, fact: Ids, heads: np.ndarray) -> np.ndarray:
        """Order heads by their distance from the fact's. That head itself comes last."""
        ids = torch.from_numpy(np.append(heads, fact[HEAD]).astype(np.int64))
        vectors = self.embeddings.entities(fact[RELATION], ids).numpy()
        gaps = vectors[:-1] - vectors[-1]
        return np.lexsort((np.einsum("nd,nd->n", gaps, gaps), heads == fact[HEAD]))

    # Paths

    def _paths(
        self, fact: Ids, routes: Routes, known: bool, limits: Limits, namer: _Namer
    ) -> tuple[tuple[Path, ...], list[float]]:
        """Return the best paths between a fact's nodes, and the confidences of all."""
        confidences = routes.confidences
        num_tried = min(np.count_nonzero(routes.hits > 0), _TRIES_PER_PATH * limits.paths)
        paths = []
        for place in np.argsort(-confidences, kind="stable")[:num_tried].tolist():
            pattern = int(routes.patterns[place])
            hits = int(routes.hits[place])
            count = int(routes.counts[place])
            supports = self._supports(fact, pattern, limits.supports, namer) if limits.supports else ()
            if limits.supports and not supports and known and hits <= 2 * count:
                confidences[place] = 0  # Its only cases lean on the fact itself.
                continue
            steps = self._steps(pattern, fact[HEAD], int(routes.middles[place]), fact[TAIL])
            facts = tuple(namer.fact(*ids) for ids, _ in steps)
            forwards = tuple(is_forward for _, is_forward in steps)
            paths.append(
                Path(facts, forwards, float(confidences[place]), hits, int(routes.trials[place]), count, supports)
            )
            if len(paths) == limits.paths:
                break
        return tuple(paths), confidences.tolist()

    def _steps(self, pattern: int, head: int, middle: int, tail: int) -> list[tuple[Ids, bool]]:
        """Return the facts of a path as they are stored, and whether each is walked forwards."""
        steps = []
        for start, label, end in edges_along(self.index, pattern, head, middle, tail):
            relation, is_backward = divmod(label, 2)
            stored = (end, relation, start) if is_backward else (start, relation, end)
            steps.append((stored, not is_backward))
        return steps

    def _find_cases(self, relation: int) -> _Cases:
        facts = self._by_relation[relation]
        facts = facts[:: _stride(len(facts), _MAX_FACTS)]
        heads = facts[:, HEAD]
        tails = self.graph.tail_nodes(facts[:, RELATION], facts[:, TAIL])
        found, middles, _ = self.index.between(heads, tails, _SUPPORT_STEPS)
        keys, firsts = np.unique((found.items * len(facts) + found.rows()).numpy(), return_index=True)
        patterns, rows = np.divmod(keys, max(1, len(facts)))
        return _Cases(patterns, heads.numpy()[rows], middles.numpy()[firsts], tails.numpy()[rows])

    def _supports(self, fact: Ids, pattern: int, count: int, namer: _Namer) -> tuple[Support, ...]:
        """Return the cases of a pattern whose head is nearest to the fact's."""
        cases = self._cases(fact[RELATION])
        start, stop = np.searchsorted(cases.patterns, (pattern, pattern + 1))
        places = np.arange(start, stop, _stride(stop - start, _MAX_COMPARED))
        supports = []
        for place in places[self._nearest_first(fact, cases.heads[places])].tolist():
            head = int(cases.heads[place])
            tail = int(cases.tails[place])
            case = (head, fact[RELATION], tail)
            path = [ids for ids, _ in self._steps(pattern, head, int(cases.middles[place]), tail)]
            if fact != case and fact not in path:
                supports.append(Support(namer.fact(*case), tuple(namer.fact(*ids) for ids in path)))
                if len(supports) == count:
                    break
        return tuple(supports)

    # Clues

    @functools.cached_property
    def _value_counts(self) -> _ValueCounts:
        graph = self.graph
        entities, attributes, _ = graph.facts.T
        has_attribute = incidence(entities, attributes, (graph.schema.num_entities, graph.schema.num_attributes)).sign()
        with_attribute = (has_attribute.T @ graph.holdings).tocsr().sorted_indices()
        return _ValueCounts(graph.together, with_attribute, has_attribute.sum(axis=0))

    @functools.cached_property
    def _holdings_by_pair(self) -> scipy.sparse.csc_array:
        return self.graph.holdings.tocsc().sorted_indices()

    def _others_with_both(self, fact: Ids, *pairs: int) -> list[int]:
        """Return some other entities that hold two pairs, the nearest to the fact's head first."""
        holdings = self._holdings_by_pair
        holders = [holdings.indices[holdings.indptr[pair] : holdings.indptr[pair + 1]] for pair in pairs]
        few, many = sorted(holders, key=len)
        few = few[:: _stride(len(few), _MAX_FACTS)]
        both = few[are_in(few, many) & (few != fact[HEAD])]
        both = both[:: _stride(len(both), _MAX_COMPARED)]
        return both[self._nearest_first(fact, both)].tolist()

    def _clues(self, fact: Ids, known: bool, limits: Limits, namer: _Namer) -> tuple[Clue, ...]:
        """Return the head's other values whose holders have the fact's value clearly more often than usual."""
        head, relation, tail = fact
        schema = self.graph.schema
        if (attribute := int(schema.attribute_of[relation])) < 0:
            return ()
        offsets = schema.domains.offsets.numpy()
        pair = offsets[attribute] + np.searchsorted(schema.domain(attribute).numpy(), tail)
        holdings = self.graph.holdings
        held = holdings.indices[holdings.indptr[head] : holdings.indptr[head + 1]]
        held_attributes = np.searchsorted(offsets, held, side="right") - 1

        # The head itself is left out of every count.
        has_attribute = attribute in held_attributes
        counts = self._value_counts
        hits = _entries(counts.with_pair, pair, held) - known
        trials = _entries(counts.with_attribute, attribute, held) - has_attribute
        num_holders = _entries(counts.with_pair, pair, np.array([pair]))[0] - known
        usual = num_holders / max(1, counts.holders[attribute] - has_attribute)
        confidences = hits / (trials + SMOOTHING)
        is_clue = (held != pair) & (hits >= _MIN_HITS) & (confidences >= min(_LIFT * usual, (1 + usual) / 2))

        clues = []
        for place in sorted(np.flatnonzero(is_clue), key=lambda place: -confidences[place])[: limits.paths]:
            clue_relation = int(schema.attribute_relations[held_attributes[place]])
            value = int(schema.domains.items[held[place]])
            others = self._others_with_both(fact, pair, held[place])[: limits.supports] if limits.supports else []
            supports = tuple(
                Support(namer.fact(other, relation, tail), (namer.fact(other, clue_relation, value),))
                for other in others
            )
            clue = namer.fact(head, clue_relation, value)
            clues.append(Clue(clue, float(confidences[place]), int(hits[place]), int(trials[place]), supports))
        return tuple(clues)
