"""Tell a gap from a blank that is meant: learn from an entity's other facts whether a relation applies to it."""

import enum
import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.graph import Graph, incidence
from ..graph.guests import edges_of
from ..graph.queries import RELATION
from ..graph.traits import EntityTraits
from .presence import Learner, Traits, Tree
from .roles import Kind, Roles, role_matrix

#: A relation applies where it is present at least this share as often as it is around its typical holder.
_OF_TYPICAL = 0.2
#: Where fewer than this share of the entities have a relation, and this share of them one value, it is a flag.
_SPARSE = 0.1
_DOMINANT = 0.8


class Verdict(enum.IntEnum):
    """What becomes of a blank."""

    FILLED = 0
    #: It is a gap, and no answer is probable enough. Each gap is this until it is filled.
    UNSURE = 1
    #: The others leave it blank, for the reasons that ``tally.REASONS`` gives.
    NOT_APPLICABLE = 2
    FLAG = 3
    TOO_FEW = 4
    NO_EVIDENCE = 5
    CLOSED = 6
    UNTESTED = 7
    IMPRECISE = 8
    REJECTED = 9


class Profiles(NamedTuple):
    """What it takes to judge whether a relation applies to some entities."""

    roles: scipy.sparse.csr_array
    traits: Traits
    #: Which of them have any known fact or word.
    is_described: np.ndarray


class _Scope(NamedTuple):
    """The entities that a relation applies to."""

    kind: Kind
    tree: Tree
    least_rate: float
    #: What becomes of their blanks.
    verdict: Verdict


class Applicability:
    """Learns from known and held-out facts alike: a held-out cell is no blank."""

    def __init__(self, graph: Graph, held_out: Tensor | None) -> None:
        schema = graph.schema
        self.schema = schema
        self._facts = graph.triples if held_out is None else torch.cat([graph.triples, held_out])
        #: The facts as ``(n, 3)`` edges: start, label and end.
        self.edges = edges_of(self._facts, schema)
        self._traits = graph.traits
        # To have words is one more role, so that a row with nothing but text is like the others that have some.
        self._num_relations = schema.num_relations + 1
        self._role_of_words = 2 * schema.num_relations
        self.roles = Roles(self._with_words(self.edges, graph.traits), schema.num_entities, self._num_relations)
        # The roles are the first traits. The others are those pairs of a role and an end that several entities share.
        keys, counts = np.unique(self._keys(self.edges).numpy(), return_counts=True)
        shared = keys[counts > 1]
        self._shared = torch.from_numpy(shared)
        self._role_of = np.concatenate([np.arange(2 * self._num_relations), shared // schema.num_entities])
        self._scopes: dict[int, _Scope] = {}

    def _keys(self, edges: Tensor) -> Tensor:
        """Return one number for the last two columns of each of ``(n, 3)`` edges or facts."""
        return edges[:, 1] * self.schema.num_entities + edges[:, 2]

    def _with_words(self, edges: Tensor, traits: EntityTraits) -> Tensor:
        """Add an edge without an end for each entity that has words."""
        worded = torch.from_numpy(np.flatnonzero(np.diff(traits.words.indptr)))
        role = torch.tensor([self._role_of_words, -1])
        return torch.cat([edges, torch.column_stack([worded, role.expand(len(worded), -1)])])

    def describe(self, edges: Tensor, traits: EntityTraits) -> Profiles:
        """Describe entities by their ``(n, 3)`` edges and their words. An end of -1 is a value that was never seen."""
        count = len(traits.numbers)
        edges = self._with_words(edges, traits)
        roles = role_matrix(edges, count, self._num_relations)
        has_end = edges[:, 2] >= 0
        described = edges[has_end | (edges[:, 1] == self._role_of_words), 0]
        is_described = described.bincount(minlength=count).numpy() > 0
        pairs = self._shared_pairs(edges[has_end], count)
        return Profiles(roles, Traits(scipy.sparse.hstack([roles, pairs], format="csr")), is_described)

    def _shared_pairs(self, edges: Tensor, count: int) -> scipy.sparse.csr_array:
        """Return ``count`` entities × the shared pairs of a role and an end."""
        keys = self._keys(edges)
        places = torch.searchsorted(self._shared, keys)
        is_shared = torch.nn.functional.pad(self._shared, (0, 1), value=-1)[places] == keys
        return incidence(edges[is_shared, 0], places[is_shared], (count, len(self._shared)))

    @functools.cached_property
    def entities(self) -> Profiles:
        """The graph's own entities."""
        return self.describe(self.edges, self._traits)

    @functools.cached_property
    def _commonest(self) -> np.ndarray:
        """For each relation, the number of facts with its commonest tail."""
        keys, counts = np.unique(self._keys(self._facts).numpy(), return_counts=True)
        commonest = np.zeros(self.schema.num_relations, dtype=np.int64)
        np.maximum.at(commonest, keys // self.schema.num_entities, counts)
        return commonest

    def _verdict(self, relation: int, num_holders: int, num_blanks: int) -> Verdict:
        """Tell what becomes of the blanks of the entities that a relation applies to."""
        num_facts = int((self._facts[:, RELATION] == relation).sum())
        share = self._commonest[relation] / max(1, num_facts)
        is_sparse = num_holders < _SPARSE * (num_holders + num_blanks)
        # A word such as "x" is a flag however many have it. An entity that most have, such as a currency, is none.
        if num_holders > 1 and share == 1 and (self.schema.is_literal[relation] or num_holders < num_blanks):
            return Verdict.FLAG
        if num_holders**2 < num_blanks:  # Each cell would have to speak for more blanks than there are cells.
            return Verdict.TOO_FEW
        return Verdict.FLAG if is_sparse and share >= _DOMINANT else Verdict.UNSURE

    def _learn(self, relation: int) -> _Scope:
        kind = self.roles.kind_of(relation)
        holders = self.roles.holders_of(relation)
        is_present = np.zeros(self.schema.num_entities, dtype=bool)
        is_present[holders] = True
        alike = np.flatnonzero(kind.includes(self.roles.matrix))
        traits = self.entities.traits
        is_of_other_relation = self._role_of // 2 != relation
        tree = Learner(traits, self._role_of, is_of_other_relation, is_present).learn(alike)
        rates = tree.rates(traits, alike)
        of_holders = rates[is_present[alike]]
        least_rate = _OF_TYPICAL * float(np.median(of_holders)) if len(of_holders) else np.inf
        num_blanks = np.count_nonzero(rates[~is_present[alike]] >= least_rate)
        return _Scope(kind, tree, least_rate, self._verdict(relation, len(holders), int(num_blanks)))

    def _scope(self, relation: int) -> _Scope:
        if relation not in self._scopes:
            self._scopes[relation] = self._learn(relation)
        return self._scopes[relation]

    def is_fillable(self, relation: int) -> bool:
        """Tell whether a relation can be filled at all."""
        return self._scope(relation).verdict == Verdict.UNSURE

    def judge(self, relation: int, profiles: Profiles, rows: np.ndarray) -> np.ndarray:
        """Return the :class:`Verdict` on the blanks that these rows have for a relation. A gap is ``UNSURE``."""
        scope = self._scope(relation)
        verdicts = np.full(len(rows), scope.verdict)
        if scope.verdict == Verdict.UNSURE:
            is_alike = scope.kind.includes(profiles.roles[rows])
            is_usual = scope.tree.rates(profiles.traits, rows) >= scope.least_rate
            verdicts[~(is_alike & is_usual)] = Verdict.NOT_APPLICABLE
            verdicts[~profiles.is_described[rows]] = Verdict.NO_EVIDENCE
        return verdicts
