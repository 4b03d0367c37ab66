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
from ..kernels.comparison import Comparison
from ..kernels.pairwise import compare_pairwise
from ..models.similarity import Embeddings


class Analogies(NamedTuple):
    """The supports of some triples, with how near each one's relation and entity are, so smaller k can be read."""

    #: One row for each support of each pattern of each triple: ``triple`` (a row number), the ``first`` and ``second``
    #: label of the pattern, the support's ``head`` and ``tail``, and ``relation_rank`` and ``entity_rank`` from 1.
    supports: pd.DataFrame
    num_triples: int

    def metrics(self, k_r: int | None = None, k_e: int | None = None) -> dict[str, float]:
        """Return the share of triples with an explanation, and the mean number of supports among those."""
        near = (self.supports["relation_rank"] <= (k_r or np.inf)) & (self.supports["entity_rank"] <= (k_e or np.inf))
        explained = self.supports["triple"][near].nunique()
        return {"recall": explained / max(1, self.num_triples), "avg_support": float(near.sum() / max(1, explained))}


def _patterns(index: PathIndex, heads: Tensor, tails: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct (row, pattern) of the paths between pairs."""
    found = index.between(heads, tails).patterns
    size = (index.stop + 1) ** 2
    keys = (found.rows() * size + found.items).unique()
    return keys // size, keys % size


def analogies(model: Model, training: CoreTriplesFactory, triples: Tensor, k_r: int = 3, k_e: int = 10) -> Analogies:
    """Explain ``(n, 3)`` id triples as the paper does, with any model that has entity and relation vectors.

    A relation is its own nearest neighbour, and an entity is not. A support is a known fact, and counts once for each
    pattern that it shares with the triple, however many paths of that pattern join its ends.
    """
    require_counts(k_r=k_r, k_e=k_e)
    known = training.mapped_triples
    size = training.num_entities
    embeddings = Embeddings(model)
    index = PathIndex(known, size, training.real_num_relations)
    tails_of = FactIndex(known[:, 0], known[:, 1], known[:, 2], size)
    columns = ["triple", "pattern", "relation_rank", "head", "tail", "entity_rank"]
    frames = [pd.DataFrame(columns=columns, dtype=np.int64)]
    for relation in triples[:, 1].unique().tolist():
        vectors = embeddings.entities(relation)
        for members in (triples[:, 1] == relation).nonzero()[:, 0].split(max(1, 2**22 // size)):
            heads = triples[members, 0]
            tails = triples[members, 2]
            distances = (
                embeddings.relation_distances(heads, relation).clone().index_fill_(1, torch.tensor(relation), -1)
            )
            relation_ranks = distances.argsort(dim=1, stable=True).argsort(dim=1) + 1
            rows, patterns = _patterns(index, heads, tails)
            ranks = relation_ranks[rows, index.steps(patterns)[0] // 2]
            near = (ranks <= k_r) & (patterns != 2 * relation * (index.stop + 1) + index.stop)
            own = pd.DataFrame(torch.stack([members[rows], patterns, ranks], dim=1)[near].numpy(), columns=columns[:3])

            closeness = compare_pairwise(Comparison("squared_l2"), vectors[heads], vectors)
            similar = closeness.scatter_(1, heads.unsqueeze(1), -torch.inf).topk(min(k_e, size - 1), dim=1).indices
            cases = tails_of.known(similar.flatten(), torch.full((similar.numel(),), relation)).lists()
            places = cases.rows()
            rows, patterns = _patterns(index, similar.flatten()[places], cases.items)
            places = places[rows]
            width = max(1, similar.shape[1])
            found = [
                members[places // width],
                patterns,
                similar.flatten()[places],
                cases.items[rows],
                places % width + 1,
            ]
            frames.append(own.merge(pd.DataFrame(torch.stack(found, dim=1).numpy(), columns=columns[:2] + columns[3:])))
    supports = pd.concat(frames, ignore_index=True)
    first, second = np.divmod(supports.pop("pattern"), index.stop + 1)
    return Analogies(supports.assign(first=first, second=second.where(second < index.stop, -1)), len(triples))
