"""Each entity as one sparse row: its words, its exact numbers, and the other ends of its facts."""

import weakref
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from ..graph.graph import Graph
from ..graph.guests import GuestGraph, edges_of
from ..traits import MIN_ROWS

#: A *token* is a label with an end: that of an edge, or else a word's place or the relation of a number.
WORD = -1
NUMBER = -2
_END_BITS = 32


class Descriptions(NamedTuple):
    """Entities × tokens.

    A number is its rank, from above 0 to 1. The other tokens weigh their idf, and those of one column of text, or of
    one label, have a length of 1 together. So to hide a column changes no other.
    """

    #: ``(m, 2)`` sorted labels and ends.
    tokens: np.ndarray
    matrix: scipy.sparse.csr_array
    #: Finds a token by one number for its label and its end.
    keys: pd.Index

    def columns_of(self, tokens: np.ndarray) -> np.ndarray:
        """Return the column of each of ``(n, 2)`` tokens, or -1."""
        return self.keys.get_indexer(_keys(tokens))

    def is_usable_for(self, relation: int) -> np.ndarray:
        """Flag the tokens that do not give a relation's answers away."""
        labels, ends = self.tokens.T
        return (labels // 2 != relation) & ~((labels == NUMBER) & (ends == relation))


_CACHE: weakref.WeakKeyDictionary[Graph, Descriptions] = weakref.WeakKeyDictionary()


def host_of(graph: Graph) -> Graph:
    """Return the graph whose facts are counted."""
    return graph.host if isinstance(graph, GuestGraph) else graph


def edges_in(graph: Graph) -> np.ndarray:
    """Return the ``(n, 3)`` edges of a graph's entities, or of its guests."""
    return (graph.edges if isinstance(graph, GuestGraph) else edges_of(graph.triples, graph.schema)).numpy()


def _keys(tokens: np.ndarray) -> np.ndarray:
    return (tokens[:, 0].astype(np.int64) << _END_BITS) + tokens[:, 1]


def _held_tokens(graph: Graph) -> np.ndarray:
    """Return ``(n, 3)`` entities with the label and the end of each of their tokens."""
    traits = graph.traits
    worded, words = traits.words.nonzero()
    numbered, places = np.nonzero(~np.isnan(traits.numbers))
    of_words = np.column_stack([worded, np.full(len(words), WORD), words])
    of_numbers = np.column_stack([numbered, np.full(len(places), NUMBER), traits.relations[places]])
    return np.concatenate([edges_in(graph), of_words, of_numbers])


def _ranks(numbers: np.ndarray, known: np.ndarray) -> np.ndarray:
    distinct, counts = np.unique(known[~np.isnan(known)], return_counts=True)
    return np.interp(numbers, distinct, (counts.cumsum() - counts / 2) / counts.sum())


def _weighed(held: np.ndarray, holders: np.ndarray, graph: Graph) -> np.ndarray:
    """Return the entry of each held token, which so many of the host's entities hold."""
    entities, labels, ends = held.T
    host = host_of(graph)
    text_of_word = pd.factorize(np.array([column for column, _ in graph.traits.vocabulary], dtype=object))[0]
    groups = labels.copy()
    groups[labels == WORD] = NUMBER - 1 - text_of_word[ends[labels == WORD]]
    members = np.unique(_keys(np.column_stack([groups, entities])), return_inverse=True)[1]
    entries = np.log1p(host.schema.num_entities / holders)
    entries /= np.sqrt(np.bincount(members, entries**2))[members]
    numbers = np.flatnonzero(labels == NUMBER)
    for relation, places in pd.Series(numbers).groupby(ends[numbers]):
        own = graph.traits.numbers_of(relation)[entities[places]]
        entries[places] = _ranks(own, host.traits.numbers_of(relation))
    return entries.astype(np.float32)


def _describe(graph: Graph) -> Descriptions:
    held = _held_tokens(graph)
    if isinstance(graph, GuestGraph):
        tokens, matrix, _ = describe(graph.host)
        counts = np.bincount(matrix.indices, minlength=len(tokens))
    else:
        _, firsts, counts = np.unique(_keys(held[:, 1:]), return_index=True, return_counts=True)
        tokens = held[firsts[counts >= MIN_ROWS], 1:]
        counts = counts[counts >= MIN_ROWS]
    keys = pd.Index(_keys(tokens))
    columns = keys.get_indexer(_keys(held[:, 1:]))
    held = held[columns >= 0]
    columns = columns[columns >= 0]
    entries = (_weighed(held, counts[columns], graph), (held[:, 0], columns))
    return Descriptions(tokens, scipy.sparse.csr_array(entries, shape=(len(graph.traits.numbers), len(tokens))), keys)


def describe(graph: Graph) -> Descriptions:
    """Describe a graph's entities, or its guests, by the tokens that several of its entities share."""
    if graph not in _CACHE:
        _CACHE[graph] = _describe(graph)
    return _CACHE[graph]
