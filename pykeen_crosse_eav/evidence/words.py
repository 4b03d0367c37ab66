"""The vote of the entities that share rare words with the query's."""

import functools

import numpy as np
import scipy.sparse
import torch

from ..graph.graph import Graph
from ..graph.queries import LINK_TASK, VALUE_TASK, Queries
from ..kernels.passes import zeros
from .cases import Case, Ground
from .descriptions import host_of
from .grounds import word_grounds
from .source import Features, Knowledge, Linear, Source

#: A word of more entities than this tells little about any one of them, and would take long to follow.
_MAX_HOLDERS = 200
#: A voter weighs this power of its cosine, so that a few close ones outweigh many that share one word.
_POWER = 3
#: The weight below which the feature fades, and the weight of no voter at all beside which shares are taken.
_UNIT = 0.002
_ABSTENTIONS = 0.002


class Words(Source):
    """Gives a candidate's share of the vote of the entities with like text. It serves any number of candidates."""

    name = "words"
    tasks = (LINK_TASK, VALUE_TASK)
    linear = {"vote": Linear(prior=0.3, nominees=16)}  # noqa: RUF012

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.traits.vocabulary) > 0

    def _vectors(self, graph: Graph) -> scipy.sparse.csr_array:
        """Return entities × words, weighted by idf and of length 1, and then without the common words."""
        known = host_of(graph).traits.words
        holders = np.maximum(known.sum(axis=0), 1)
        weighted = graph.traits.words @ scipy.sparse.diags_array(np.log1p(known.shape[0] / holders))
        lengths = np.maximum(weighted.power(2).sum(axis=1), 1e-12) ** 0.5
        return (scipy.sparse.diags_array(1 / lengths) @ weighted).tocsr()[:, holders <= _MAX_HOLDERS]

    @functools.cached_property
    def _asking(self) -> scipy.sparse.csr_array:
        return self._vectors(self.graph)

    @functools.cached_property
    def _voting(self) -> scipy.sparse.csr_array:
        return self._vectors(host_of(self.graph)).T.tocsr()

    def voters(self, entities: np.ndarray) -> scipy.sparse.csr_array:
        """Return the weight of each other entity's vote for each of these."""
        weights = (self._asking[entities] @ self._voting).tocsr()
        weights.data[weights.indices == entities.repeat(np.diff(weights.indptr))] = 0
        weights.data **= _POWER
        return weights

    def _answers(self, label: int, nodes: torch.Tensor) -> scipy.sparse.csr_array:
        """Return entities × candidates, with 1 where an edge of this label joins the two."""
        size = self.graph.schema.num_entities
        holders = host_of(self.graph).paths.ends_of(nodes, torch.full_like(nodes, label ^ 1)).lists()
        entries = (np.ones(len(holders.items), dtype=np.float32), holders.items.numpy(), holders.offsets.numpy())
        return scipy.sparse.csc_array(entries, shape=(size, len(nodes))).tocsr()

    @functools.cached_property
    def _answers_by_label(self) -> dict[int, scipy.sparse.csr_array]:
        return {}

    def survey(self, queries: Queries) -> Features:
        votes = zeros(*queries.known.shape)
        for label in queries.labels.unique().tolist():
            if label not in self._answers_by_label:
                self._answers_by_label[label] = self._answers(label, queries.nodes)
            rows = (queries.labels == label).nonzero()[:, 0]
            sums = self.voters(queries.anchors[rows].numpy()) @ self._answers_by_label[label]
            totals = sums.sum(axis=1) + _ABSTENTIONS
            sums = sums.tocoo()
            shares = torch.from_numpy(sums.data / totals[sums.row]).float()
            votes[rows[sums.row], sums.col] = (shares / _UNIT).log1p()
        return {"vote": votes}

    def grounds(self, case: Case) -> list[Ground]:
        counts = case.words[1]
        return word_grounds(case, counts.excess * np.abs(counts.excess) * (counts.trials <= _MAX_HOLDERS))
