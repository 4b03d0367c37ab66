"""Count what the holders of an answer have in common: their facts and their words."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special

from .graph import Graph
from .paths import SMOOTHING, PathIndex

#: The counts for so many answers and relations are kept.
_KEPT = 2048
#: Counts are *telling* if their log-likelihood ratio against the base rate passes this: three standard errors.
_TELLING = 4.5


def gathered(offsets: np.ndarray, items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the items of some rows' lists, one list after another."""
    lengths = offsets[rows + 1] - offsets[rows]
    stops = lengths.cumsum()
    return items[np.arange(lengths.sum()) + np.repeat(offsets[rows] - stops + lengths, lengths)]


def are_in(items: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """Flag the items that a sorted array has."""
    if not len(rising):
        return np.zeros(len(items), dtype=bool)
    return rising[rising.searchsorted(items).clip(max=len(rising) - 1)] == items


class Edges:
    """The edges of a :class:`PathIndex`, one node at a time."""

    def __init__(self, paths: PathIndex) -> None:
        self._labels, self._offsets, self.ends, self._starts = (part.numpy() for part in paths.fans)
        #: For each edge, the *token* that it gives its start: its label with its end.
        self.tokens = paths.tokens.numpy()
        #: Where each node's edges start.
        self.firsts = self._starts[self._offsets]
        self.degrees = np.diff(self.firsts)
        self.token_sizes = np.diff(self._starts)

    def of(self, node: int) -> slice:
        """Return the places of a node's edges."""
        return slice(self.firsts[node], self.firsts[node + 1])

    def labels_of(self, node: int) -> np.ndarray:
        """Return the label of each of a node's edges."""
        fans = slice(self._offsets[node], self._offsets[node + 1])
        return self._labels[fans].repeat(self.token_sizes[fans])

    def ends_of(self, node: int, label: int) -> np.ndarray:
        """Return the sorted nodes that a node's edges of one label lead to."""
        first, stop = self._offsets[node : node + 2]
        fan = first + self._labels[first:stop].searchsorted(label)
        return self.holders_of(fan) if fan < stop and self._labels[fan] == label else self.ends[:0]

    def holders_of(self, token: int) -> np.ndarray:
        """Return the sorted nodes that hold a token."""
        return self.ends[self._starts[token] : self._starts[token + 1]]

    def all_holders(self, tokens: np.ndarray) -> np.ndarray:
        """Do :meth:`holders_of` for one token after another."""
        return gathered(self._starts, self.ends, tokens)

    def starts_of(self, label: int) -> np.ndarray:
        """Return the sorted nodes that have an edge of this label."""
        return self._offsets.searchsorted(np.flatnonzero(self._labels == label), side="right") - 1


class Counts(NamedTuple):
    """For each of an entity's tokens or words: of ``trials`` others with it and any answer, ``hits`` have this one."""

    hits: np.ndarray
    trials: np.ndarray
    #: The share of all others with any answer that have this one.
    usual: float

    @property
    def excess(self) -> np.ndarray:
        """By how much each rule's confidence exceeds the base rate. Few trials leave it near 0."""
        return (self.hits - self.usual * self.trials) / (self.trials + SMOOTHING)

    @property
    def strength(self) -> np.ndarray:
        """The log-likelihood ratio of each count against the base rate."""
        expected = self.trials * min(max(self.usual, 1e-9), 1 - 1e-9)
        misses = scipy.special.rel_entr(self.trials - self.hits, self.trials - expected)
        return scipy.special.rel_entr(self.hits, expected) + misses

    @property
    def are_telling(self) -> np.ndarray:
        """Flag the counts that chance does not explain."""
        return self.are_telling_among(1)

    def are_telling_among(self, count: int) -> np.ndarray:
        """Flag those that it does not explain even as the best of so many."""
        return self.strength > _TELLING + np.log(count)


class Holders:
    """Counts over the known facts of a graph, which has no guests."""

    def __init__(self, graph: Graph) -> None:
        self.edges = Edges(graph.paths)
        self._words = graph.traits.words
        self.starts_of = functools.lru_cache(_KEPT)(self.edges.starts_of)
        self._tally = functools.lru_cache(_KEPT)(self._count)

    def of(self, label: int, end: int | None) -> np.ndarray:
        """Return the sorted nodes whose edge of this label leads to this end, or with None to any."""
        return self.starts_of(label) if end is None else self.edges.ends_of(end, label ^ 1)

    @functools.cached_property
    def _by_word(self) -> scipy.sparse.csc_array:
        return self._words.tocsc()

    def with_word(self, word: int) -> np.ndarray:
        """Return the entities that have a word."""
        return self._by_word.indices[self._by_word.indptr[word] : self._by_word.indptr[word + 1]]

    def _count(self, label: int, end: int | None, of_words: bool) -> tuple[np.ndarray, np.ndarray]:
        offsets = self._words.indptr if of_words else self.edges.firsts
        held = self._words.indices if of_words else self.edges.tokens
        items, counts = np.unique(gathered(offsets, held, self.of(label, end)), return_counts=True)
        return np.append(items, np.iinfo(np.int64).max), np.append(counts, 0)

    def _among(self, items: np.ndarray, owner: int, label: int, end: int | None, of_words: bool) -> np.ndarray:
        known, counts = self._tally(label, end, of_words)
        places = known.searchsorted(items)
        return np.where(known[places] == items, counts[places], 0) - self._holds(owner, label, end)

    def _holds(self, node: int, label: int, end: int | None) -> int:
        return int(are_in(np.array([node]), self.of(label, end))[0])

    def base_rate(self, node: int, label: int, end: int) -> tuple[int, int]:
        """Return how many others than a node have this answer, and how many have any."""
        hits, trials = (len(self.of(label, own)) - self._holds(node, label, own) for own in (end, None))
        return hits, trials

    def counts(self, items: np.ndarray, owner: int, label: int, end: int, of_words: bool = False) -> Counts:
        """Count the rules that lead from some tokens or words of a node to an answer. The node itself is left out."""
        hits, trials = self.base_rate(owner, label, end)
        with_answer, with_any = (self._among(items, owner, label, own, of_words) for own in (end, None))
        return Counts(with_answer, with_any, hits / max(1, trials))
