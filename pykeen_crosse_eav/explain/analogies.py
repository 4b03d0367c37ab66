"""The explanations of the CrossE paper, reconstructed from its prose, and their two metrics."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import require_counts
from ..graph.index import FactIndex
from ..graph.paths import PathIndex
from ..graph.queries import HEAD, RELATION, TAIL
from ..kernels.comparison import Comparison
from ..kernels.pairwise import compare_pairwise
from ..models.similarity import Embeddings

#: A batch of heads is compared with all entities in about so many distances.
_BATCH_DISTANCES = 2**22
_OF_PATHS = ["triple", "pattern", "relation_rank"]
_OF_CASES = ["triple", "pattern", "head", "tail", "entity_rank"]


class Analogies(NamedTuple):
    """The supports of some triples, with how near each one's relation and entity are, so smaller k can be read."""

    #: One row for each support of each pattern of each triple: ``triple`` (a row number), the ``first`` and ``second``
    #: label of the pattern, the support's ``head`` and ``tail``, and ``relation_rank`` and ``entity_rank`` from 1.
    supports: pd.DataFrame
    num_triples: int

    def metrics(self, k_r: int | None = None, k_e: int | None = None) -> dict[str, float]:
        """Return ``recall``, the share of triples with an explanation, and ``avg_support``, their mean of supports.

        :param k_r: count only the paths that start with one of so many nearest relations. None counts all.
        :param k_e: count only the supports about one of so many nearest entities. None counts all.
        """
        has_near_relation = self.supports["relation_rank"] <= (k_r or np.inf)
        has_near_entity = self.supports["entity_rank"] <= (k_e or np.inf)
        supported = self.supports["triple"][has_near_relation & has_near_entity]
        num_explained = supported.nunique()
        return {
            "recall": num_explained / max(1, self.num_triples),
            "avg_support": len(supported) / max(1, num_explained),
        }


def _frame(names: list[str], *columns: Tensor) -> pd.DataFrame:
    return pd.DataFrame(torch.stack(columns, dim=1).numpy(), columns=names)


class _Search:
    """Finds the paths and the analogous cases of ``(b, 3)`` triples of one relation, known by ``(b,)`` numbers."""

    def __init__(self, model: Model, training: CoreTriplesFactory) -> None:
        known = training.mapped_triples
        self.embeddings = Embeddings(model)
        self.index = PathIndex(known, training.num_entities, training.real_num_relations)
        self._tails = FactIndex(known[:, HEAD], known[:, RELATION], known[:, TAIL], training.num_entities)

    def _patterns(self, heads: Tensor, tails: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distinct (row, pattern) of the paths between pairs."""
        found = self.index.between(heads, tails).patterns
        num_patterns = (self.index.stop + 1) ** 2
        keys = (found.rows() * num_patterns + found.items).unique()
        return keys // num_patterns, keys % num_patterns

    def paths(self, numbers: Tensor, triples: Tensor, relation: int, k_r: int) -> pd.DataFrame:
        """Return the patterns that join each triple's ends, and start with one of the nearest relations."""
        distances = self.embeddings.relation_distances(triples[:, HEAD], relation).clone()
        distances[:, relation] = -1
        relation_ranks = distances.argsort(dim=1, stable=True).argsort(dim=1) + 1
        rows, patterns = self._patterns(triples[:, HEAD], triples[:, TAIL])
        first_labels, _ = self.index.steps(patterns)
        ranks = relation_ranks[rows, first_labels // 2]
        the_fact_itself = 2 * relation * (self.index.stop + 1) + self.index.stop
        is_near = (ranks <= k_r) & (patterns != the_fact_itself)
        return _frame(_OF_PATHS, numbers[rows][is_near], patterns[is_near], ranks[is_near])

    def cases(self, numbers: Tensor, triples: Tensor, relation: int, vectors: Tensor, k_e: int) -> pd.DataFrame:
        """Return the relation's known facts about the entities nearest to each head, with the patterns of each."""
        heads = triples[:, HEAD]
        closeness = compare_pairwise(Comparison("squared_l2"), vectors[heads], vectors)
        closeness.scatter_(1, heads.unsqueeze(1), -torch.inf)
        count = min(k_e, len(vectors) - 1)
        similar = closeness.topk(count, dim=1).indices.flatten()
        tails = self._tails.known(similar, torch.full_like(similar, relation)).lists()
        cases, patterns = self._patterns(similar[tails.rows()], tails.items)
        places = tails.rows()[cases]
        rows = places // max(1, count)
        ranks = places % max(1, count) + 1
        return _frame(_OF_CASES, numbers[rows], patterns, similar[places], tails.items[cases], ranks)


def analogies(model: Model, training: CoreTriplesFactory, triples: Tensor, k_r: int = 3, k_e: int = 10) -> Analogies:
    """Explain triples as the CrossE paper does, and return their ``supports``, from which come its ``metrics()``.

    A relation is its own nearest neighbour, and an entity is not. A support is a known fact, and counts once for each
    pattern that it shares with the triple, however many paths of that pattern join its ends.

    :param model: any PyKEEN model that has entity and relation vectors.
    :param training: the factory that it was trained on.
    :param triples: the ``(n, 3)`` ids of the triples to explain.
    :param k_r: a path must start with one of so many relations that are nearest to the triple's.
    :param k_e: a support must be about one of so many entities that are nearest to the triple's head.

    >>> found = eav.analogies(predictor.model, predictor.training, dataset.testing.mapped_triples[:50])
    >>> sorted(found.metrics())
    ['avg_support', 'recall']
    """
    require_counts(k_r=k_r, k_e=k_e)
    search = _Search(model, training)
    batch_size = max(1, _BATCH_DISTANCES // training.num_entities)
    frames = [pd.DataFrame(columns=list(dict.fromkeys(_OF_PATHS + _OF_CASES)), dtype=np.int64)]
    for relation in triples[:, RELATION].unique().tolist():
        vectors = search.embeddings.entities(relation)
        for numbers in (triples[:, RELATION] == relation).nonzero()[:, 0].split(batch_size):
            paths = search.paths(numbers, triples[numbers], relation, k_r)
            frames.append(paths.merge(search.cases(numbers, triples[numbers], relation, vectors, k_e)))
    supports = pd.concat(frames, ignore_index=True)
    no_step = search.index.stop
    first, second = np.divmod(supports.pop("pattern"), no_step + 1)
    return Analogies(supports.assign(first=first, second=second.where(second < no_step, -1)), len(triples))
