"""Describe a row also by the rows that foreign keys tie it to, as a join of their tables would."""

import numpy as np
import scipy.sparse

from ..graph.graph import Graph
from .descriptions import describe, edges_in, host_of

#: A row is described by at most so many of those that refer to it in one way, which bounds the work.
_MAX_REFERRERS = 32
#: The tokens of a joined row weigh so much beside a row's own.
_WEIGHT = 0.5


def foreign_keys(graph: Graph) -> np.ndarray:
    """Return the attributes, by relation id, all of whose values are entities in their own right."""
    schema = graph.schema
    mere_values = schema.domains.rows()[~schema.is_linkable[schema.domains.items]]
    is_key = mere_values.bincount(minlength=schema.num_attributes) == 0
    return schema.attribute_relations[is_key & ~schema.is_literal[schema.attribute_relations]].numpy()


def _references(graph: Graph, keys: np.ndarray) -> np.ndarray:
    """Return the ``(n, 3)`` edges of these foreign keys that start at a graph's entities, or at its guests."""
    edges = edges_in(graph)
    return edges[np.isin(edges[:, 1], 2 * keys) & (edges[:, 2] >= 0)]


def _steps(edges: np.ndarray, graph: Graph) -> scipy.sparse.csr_array:
    """Return entities, or guests, × entities. The ends of an entity's edges of one label weigh 1 together."""
    edges = edges[np.lexsort(edges.T[::-1])]
    _, firsts, fans, sizes = np.unique(edges[:, :2], axis=0, return_index=True, return_inverse=True, return_counts=True)
    kept = np.arange(len(edges)) - firsts[fans] < _MAX_REFERRERS
    weights = 1 / np.minimum(sizes, _MAX_REFERRERS).astype(np.float32)[fans]
    shape = (len(graph.traits.numbers), graph.schema.num_entities)
    return scipy.sparse.csr_array((weights[kept], (edges[kept, 0], edges[kept, 2])), shape=shape)


def joined_tokens(graph: Graph, relation: int, entities: np.ndarray) -> scipy.sparse.csr_array:
    """Return the descriptions of some entities, or guests, plus those of the rows that are joined to them.

    These are the rows that they refer to, those that these refer to in turn, and the mean of those that refer to
    them. No step follows ``relation``, which is to be predicted.
    """
    own = describe(graph).matrix[entities]
    host = host_of(graph)
    keys = np.setdiff1d(foreign_keys(host), relation)
    if not len(keys):
        return own
    of_host = _references(host, keys)
    referred = _steps(_references(graph, keys), graph)[entities]
    joined = referred + referred @ _steps(of_host, host)
    if not graph.has_guests:  # No row refers to a guest.
        joined += _steps(of_host[:, ::-1], host)[entities]
    return own + _WEIGHT * joined @ describe(host).matrix
