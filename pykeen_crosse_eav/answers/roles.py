"""Tell kinds of entity apart by their roles. A *role* is to be the head of a relation, or the tail of a link."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from torch import Tensor

from ..graph.graph import incidence

#: An entity is like a relation's heads if its likeness reaches this share of what is usual among them.
_OF_USUAL = 0.5


def role_matrix(edges: Tensor, count: int, num_relations: int) -> scipy.sparse.csr_array:
    """Return entities × roles for ``(n, 3)`` edges. A role is numbered as the label of its edges."""
    return incidence(edges[:, 0], edges[:, 1], (count, 2 * num_relations)).sign()


def _likeness(roles: scipy.sparse.csr_array, role: int, shares: np.ndarray) -> np.ndarray:
    """Return for each entity the mean of the shares of its roles, but for one role."""
    is_other = np.arange(len(shares)) != role
    num_other_roles = roles @ is_other
    return roles @ (shares * is_other) / np.maximum(num_other_roles, 1)


class Kind(NamedTuple):
    """The entities that are like a relation's heads.

    An entity's likeness is the mean, over its other roles, of the share of that role's players who have the relation.
    """

    role: int
    shares: np.ndarray
    least_likeness: float

    def includes(self, roles: scipy.sparse.csr_array) -> np.ndarray:
        """Flag the rows of a :func:`role_matrix` that are of this kind."""
        likeness = _likeness(roles, self.role, self.shares)
        return (likeness > 0) & (likeness >= self.least_likeness)


class Roles:
    """The roles of a graph's entities."""

    def __init__(self, edges: Tensor, count: int, num_relations: int) -> None:
        self.matrix = role_matrix(edges, count, num_relations)
        self._by_role = self.matrix.tocsc()

    def holders_of(self, relation: int) -> np.ndarray:
        """Return the heads of a relation."""
        start, stop = self._by_role.indptr[2 * relation : 2 * relation + 2]
        return self._by_role.indices[start:stop].astype(np.int64)

    def kind_of(self, relation: int) -> Kind:
        """Describe the heads of a relation by their other roles."""
        head_role = 2 * relation
        of_heads = self.matrix[self.holders_of(relation)]
        num_players = np.diff(self._by_role.indptr)
        shares = of_heads.sum(axis=0) / np.maximum(num_players, 1)
        usual = np.median(_likeness(of_heads, head_role, shares)) if of_heads.shape[0] else 0.0
        return Kind(head_role, shares, _OF_USUAL * float(usual))
