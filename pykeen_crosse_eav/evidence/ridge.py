"""A ridge regression of each entity's answers on those of the others, as recommenders use it (EASE; Steck, 2019)."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.graph import incidence
from ..graph.queries import LINK_TASK, Queries
from ..kernels.passes import zeros
from ..kernels.segments import Segments
from .cases import Case, Ground
from .grounds import counted_effects, rule_grounds
from .source import Features, Knowledge, Linear, Source

_PENALTY = 100.0
#: An entity's facts of other relations count so much beside its answers.
_OTHER_FACTS = 0.5
#: A label is fitted if it has so many edges, and at most so many starts. All fits together have so many weights.
_MIN_EDGES = 100
_MAX_STARTS = 5000
_MAX_WEIGHTS = 150_000_000
#: A token of more than one in so many starts is quicker in a dense product than in a sparse one.
_DENSE_FROM = 30
#: The score below which a feature fades.
_UNIT = 0.02


class _Fit(NamedTuple):
    """The regression of one label."""

    #: Its ``(s,)`` and ``(e,)`` sorted starts and ends, and ends × starts with 1 for each edge.
    starts: np.ndarray
    ends: np.ndarray
    edges: scipy.sparse.csr_array
    #: ``(s, s)`` in half precision: column i has the weight of each other start's answers in the scores of start i.
    weights: Tensor

    def scores_of_starts(self, places: np.ndarray) -> np.ndarray:
        """Return the ``(b, e)`` scores of all ends for some starts."""
        return (self.edges @ self.weights[:, places].float().numpy()).T

    def scores_of_ends(self, places: np.ndarray) -> np.ndarray:
        """Return the ``(b, s)`` scores of some ends for all starts."""
        edges = self.edges[places]
        holders, columns = np.unique(edges.indices, return_inverse=True)
        compact = scipy.sparse.csr_array((edges.data, columns, edges.indptr), shape=(len(places), len(holders)))
        return compact @ self.weights[holders].float().numpy()


def _gram(rows: scipy.sparse.csr_array) -> Tensor:
    """Return the products of all pairs of rows."""
    is_common = np.bincount(rows.indices, minlength=rows.shape[1]) * _DENSE_FROM > rows.shape[0]
    rare = rows[:, ~is_common]
    common = torch.from_numpy(rows[:, is_common].toarray())
    return torch.from_numpy((rare @ rare.T).toarray()).addmm_(common, common.T)


def _places(nodes: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which of some nodes a sorted array has, and where."""
    places = among.searchsorted(nodes).clip(max=len(among) - 1)
    found = np.flatnonzero(among[places] == nodes)
    return found, places[found]


class Ridge(Source):
    """Writes an entity's facts as a weighted sum of other entities' facts, and lets those vote with these weights.

    Unlike a vote by likeness, it counts once what many say alike. It is fitted from both ends of a relation, where
    that end has few entities, when it is first asked.
    """

    name = "ridge"
    tasks = (LINK_TASK,)
    linear = dict.fromkeys(("of_anchor", "of_candidate"), Linear())
    memorises = True

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.links) >= _MIN_EDGES

    @functools.cached_property
    def _fits(self) -> dict[int, _Fit | None]:
        """The labels that are fitted, each with its fit once it is made. Those with few starts come first."""
        paths = self.graph.paths
        labels = torch.cat([2 * self.graph.schema.link_relations + backward for backward in (0, 1)])
        labels = labels[(paths.label_sizes[labels] >= _MIN_EDGES) & (paths.label_starts[labels] <= _MAX_STARTS)]
        sizes, order = paths.label_starts[labels].sort(stable=True)
        return dict.fromkeys(labels[order][sizes.square().cumsum(0) <= _MAX_WEIGHTS].tolist())

    def _fit(self, label: int) -> _Fit:
        paths = self.graph.paths
        starts = Segments(paths.fans.labels, paths.fans.offsets).rows()[paths.fans.labels == label]
        tokens = Segments(paths.tokens, paths.neighbours.offsets).select(starts)
        distinct, columns = tokens.items.unique(return_inverse=True)
        labels = paths.fans.labels[distinct] ^ 1
        scales = torch.where(labels == label, 1, _OTHER_FACTS**0.5 * (labels != label ^ 1))
        rows = incidence(tokens.rows(), columns, (len(starts), len(distinct)))
        rows.data *= scales.numpy()[rows.indices]
        gram = _gram(rows)
        gram.diagonal().add_(_PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        weights = inverse.div_(-inverse.diagonal()).fill_diagonal_(0).half().contiguous()
        answers = paths.ends_of(starts, torch.full_like(starts, label)).lists()
        ends, places = answers.items.unique(return_inverse=True)
        edges = incidence(places, answers.rows(), (len(ends), len(starts)))
        return _Fit(starts.numpy(), ends.numpy(), edges, weights)

    def _fit_of(self, label: int) -> _Fit | None:
        if label in self._fits and self._fits[label] is None:
            self._fits[label] = self._fit(label)
        return self._fits.get(label)

    def survey(self, queries: Queries) -> Features:
        features = {name: zeros(*queries.known.shape) for name in self.linear}
        if queries.hides or self.graph.has_guests:
            return features

        def write(name: str, rows: np.ndarray, nodes: np.ndarray, scores: np.ndarray) -> None:
            found, places = _places(nodes, queries.nodes.numpy())
            features[name].numpy()[rows[:, None], places] = np.arcsinh(scores[:, found] / np.float32(_UNIT))

        for label in queries.labels.unique().tolist():
            rows = np.flatnonzero(queries.labels.numpy() == label)
            anchors = queries.anchors.numpy()[rows]
            if (fit := self._fit_of(label)) is not None:
                found, places = _places(anchors, fit.starts)
                write("of_anchor", rows[found], fit.ends, fit.scores_of_starts(places))
            if (fit := self._fit_of(label ^ 1)) is not None:
                found, places = _places(anchors, fit.ends)
                write("of_candidate", rows[found], fit.starts, fit.scores_of_ends(places))
        return features

    def grounds(self, case: Case) -> list[Ground]:
        """The weights come from the facts that entities share, which the rules of both ends name."""
        leads = (case.leads[f"{self.name}.{name}"] for name in self.linear)
        grounds = []
        for rules, lead in zip((case.rules, case.rules_back), leads, strict=True):
            effects = counted_effects(rules).clip(min=0)
            grounds += rule_grounds(case, rules, effects * max(lead, 0) / max(effects.sum(), 1e-12))
        return grounds
