"""The words and the exact numbers of entities, by id."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from pykeen.triples import CoreTriplesFactory

from ..declaration import Declaration
from .schema import label_maps


def ids_of(labels: pd.Series, ids: Mapping[str, int]) -> np.ndarray:
    """Return the id of each label, or -1."""
    codes, distinct = pd.factorize(labels)
    return np.array([ids.get(label, -1) for label in distinct], dtype=np.int64)[codes]


def bags_of(rows: np.ndarray, words: np.ndarray, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """Return rows × words, with 1 where a row has a word."""
    return scipy.sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows, words)), shape=shape).sign()


def numbered_facts(factory: CoreTriplesFactory, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return those of ``(n, 3)`` facts that stand for an exact number, once for each number, and the numbers."""
    entities, relations = label_maps(factory)
    declared = Declaration.of_factory(factory).traits.numbers
    maps = {"head": entities, "relation": relations, "tail": entities}
    numbers = pd.DataFrame({name: ids_of(declared[name], ids) for name, ids in maps.items()})
    numbers["number"] = declared["number"].to_numpy()
    known = pd.DataFrame(facts[np.isin(facts[:, 1], numbers["relation"].unique())], columns=list(maps))
    numbers = numbers.merge(known.drop_duplicates())
    return numbers[list(maps)].to_numpy(), numbers["number"].to_numpy()


class EntityTraits(NamedTuple):
    """What ``n`` entities have beside their facts."""

    #: Each word after its column, and entities × words with 1 where an entity has the word.
    vocabulary: Sequence[tuple[str, str]]
    words: scipy.sparse.csr_array
    #: The ``(k,)`` rising ids of the relations of numbers or dates, and ``(n, k)`` numbers: NaN where none is known,
    #: and the mean where several are.
    relations: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of_factory(cls, training: CoreTriplesFactory) -> EntityTraits:
        """Return the words of a factory's entities, and the numbers of its facts alone."""
        declared = Declaration.of_factory(training)
        entity_ids, relation_ids = label_maps(training)
        vocabulary = declared.traits.vocabulary
        size = training.num_entities
        heads = ids_of(declared.traits.words["head"], entity_ids)
        places = declared.traits.words["word"].to_numpy()
        words = bags_of(heads[heads >= 0], places[heads >= 0], (size, len(vocabulary)))
        relations = np.array(sorted(relation_ids[name] for name in declared.scales if name in relation_ids), dtype=int)
        facts, amounts = numbered_facts(training, training.mapped_triples.numpy())
        means = pd.Series(amounts).groupby(facts[:, 0] * len(relations) + relations.searchsorted(facts[:, 1])).mean()
        numbers = np.full((size, len(relations)), np.nan)
        numbers.flat[means.index.to_numpy()] = means.to_numpy()
        return cls(vocabulary, words, relations, numbers)

    @property
    def has_any(self) -> bool:
        """Whether there is a column of words or of numbers."""
        return len(self.vocabulary) + len(self.relations) > 0

    def select(self, rows: np.ndarray) -> EntityTraits:
        """Return the traits of these entities. A row of -1 has none."""
        is_real = rows >= 0
        chosen = bags_of(np.flatnonzero(is_real), rows[is_real], (len(rows), self.words.shape[0]))
        numbers = np.full((len(rows), len(self.relations)), np.nan)
        numbers[is_real] = self.numbers[rows[is_real]]
        return self._replace(words=(chosen @ self.words).sorted_indices(), numbers=numbers)

    def numbers_of(self, relation: int) -> np.ndarray:
        """Return each entity's number for one of :attr:`relations`, or NaN."""
        return self.numbers[:, self.relations.tolist().index(relation)]
