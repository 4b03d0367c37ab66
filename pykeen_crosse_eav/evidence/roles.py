"""Whether a candidate is the kind of entity that answers a relation."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.graph import incidence
from ..graph.guests import GuestGraph
from ..graph.holders import are_in
from ..graph.paths import SMOOTHING
from ..graph.queries import HEAD, LINK_TASK, TAIL, Queries
from ..io.account import counted
from ..kernels.segments import Segments
from .cases import Case, Ground, Telling
from .grounds import usual_ground
from .source import Features, Knowledge, Linear, Source, kept_by_label

#: The share below which the features fade.
_UNIT = 1e-3
#: The first query of each relation reads all facts several times, and their matrices take 120 bytes for each.
_MAX_LINKS = 2_000_000


class _Groups:
    """Groups of nodes. The members of each are there by an edge of one label."""

    def __init__(self, members: scipy.sparse.csr_array, labels: np.ndarray) -> None:
        """``members`` is nodes × groups, and ``labels`` has one for each group."""
        self.members = members
        self.labels = labels
        self.weights = 1 / (members.sum(axis=0) - 1 + SMOOTHING)

    def mean_shares(self, players: np.ndarray, role: int) -> np.ndarray:
        """Return each node's mean, over its groups but for the role's own, of the players' share among the others."""
        of_players = self.members[players]
        is_other = self.labels != role
        weights = self.weights * is_other
        totals = self.members @ (of_players.sum(axis=0) * weights)
        totals[players] -= of_players @ weights
        counts = np.diff(self.members.indptr)
        counts[players] = of_players @ is_other
        return totals.clip(0) / counts.clip(1)


def _tell_kind(case: Case, lead: float) -> Telling | None:
    """Name the candidate's role whose other players most often, or least often, answer this relation."""
    _, label, end = case.edge
    naming = case.naming
    players = case.holders.of(label ^ 1, None)
    roles, firsts = np.unique(case.edges.labels_of(end), return_index=True)
    found = []
    for role, other in zip(roles.tolist(), case.edges.ends[case.edges.of(end)][firsts].tolist(), strict=True):
        likes = case.holders.of(role, None)
        hits = int(are_in(likes[likes != end], players).sum())
        trials = len(likes) - 1
        if role != label ^ 1:
            found.append((lead * hits / (trials + SMOOTHING), hits, trials, (end, role, other)))
    if not found:
        return None
    _, hits, trials, edge = max(found)
    text = f"{naming.clause(edge)}, and {hits:,} of {counted(trials, 'other')} {naming.role(edge[1])} are among those"
    return Telling("kind", "its kind", f"{text} {naming.role(label ^ 1)}", [edge], hits, trials)


class Roles(Source):
    """Gives the share of a candidate's likes that play the *role* which is asked for, such as to be a birthplace.

    Its likes are those with one of its other roles, those with one of its facts, and its neighbours. This orders the
    many candidates that have never played the role, of which paths and rules say little.
    """

    name = "roles"
    tasks = (LINK_TASK,)
    linear = dict.fromkeys(("by_roles", "by_facts", "by_neighbours"), Linear())

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.links) <= _MAX_LINKS

    @functools.cached_property
    def _by_roles(self) -> _Groups:
        paths = self.graph.paths
        nodes = Segments(paths.fans.labels, paths.fans.offsets).rows()
        return _Groups(incidence(nodes, paths.fans.labels, (len(paths.degrees), paths.stop)), np.arange(paths.stop))

    @functools.cached_property
    def _by_facts(self) -> _Groups:
        paths = self.graph.paths
        labels = paths.fans.labels.numpy() ^ 1
        return _Groups(self._by_edge(paths.tokens, len(labels)), labels)

    @functools.cached_property
    def _adjacent(self) -> scipy.sparse.csr_array:
        paths = self.graph.paths
        return self._by_edge(paths.neighbours.nodes, len(paths.degrees)).sign()

    @functools.cached_property
    def _by_role(self) -> scipy.sparse.csc_array:
        return self._by_roles.members.tocsc()

    def _by_edge(self, columns: Tensor, width: int) -> scipy.sparse.csr_array:
        """Return nodes × columns, with an entry for each edge of a node."""
        offsets = self.graph.paths.neighbours.offsets
        return incidence(Segments(columns, offsets).rows(), columns, (len(offsets) - 1, width))

    def _shares(self, role: int) -> np.ndarray:
        """Return the ``(3, nodes)`` shares, in the order of ``linear``."""
        start, stop = self._by_role.indptr[role : role + 2]
        players = self._by_role.indices[start:stop]
        of_neighbours = self._adjacent[players].sum(axis=0) / np.diff(self._adjacent.indptr).clip(1)
        of_groups = [groups.mean_shares(players, role) for groups in (self._by_roles, self._by_facts)]
        return np.stack([*of_groups, of_neighbours], dtype=np.float32)

    @functools.cached_property
    def _features(self) -> Callable[[int], Tensor]:
        """Gives the ``(3, n)`` features of the candidates for a role."""
        schema = self.graph.schema

        def features(role: int) -> Tensor:
            candidates = schema.link_candidates(TAIL if role % 2 else HEAD).numpy()
            return torch.from_numpy(self._shares(role).take(candidates, axis=1)).div_(_UNIT).log1p_()

        return kept_by_label(features, len(self.linear) * schema.num_entities)

    def hosting(self, guests: GuestGraph) -> Self:
        """Guests are no candidates, and nothing else matters here."""
        return self

    def survey(self, queries: Queries) -> Features:
        roles, rows = (queries.labels ^ 1).unique(return_inverse=True)
        features = torch.stack([self._features(role) for role in roles.tolist()], dim=1)
        return {name: own.index_select(0, rows) for name, own in zip(self.linear, features, strict=True)}

    def grounds(self, case: Case) -> list[Ground]:
        lead = sum(case.leads[f"{self.name}.{name}"] for name in self.linear)
        if len(case.others) and lead > 0:
            return [usual_ground(case, lead)]
        return [Ground("kind", lead, functools.partial(_tell_kind, case, lead))]
