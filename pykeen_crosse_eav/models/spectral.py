"""Start entities with like facts near each other, which spares training its first epochs."""

import numpy as np
import scipy.sparse
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..graph.graph import Graph, incidence

#: Passes of the power method. Training mends what more would.
_ITERATIONS = 2


def spectral_vectors(graph: Graph, dim: int) -> Tensor:
    """Return ``(entities, dim)`` unit vectors from a truncated SVD of the entities' neighbours and values."""
    schema = graph.schema
    size = schema.num_entities
    heads, _, tails = graph.links.T
    adjacent = incidence(torch.cat([heads, tails]), torch.cat([tails, heads]), (size, size))
    adjacent = adjacent + scipy.sparse.eye_array(size, dtype=np.float32)
    features = scipy.sparse.hstack([adjacent.sign(), graph.holdings], format="csr")
    # A long row, and less so a common feature, would otherwise take the leading directions for itself.
    by_row = scipy.sparse.diags_array(np.maximum(features.sum(axis=1), 1) ** -0.5)
    by_column = scipy.sparse.diags_array(np.maximum(features.sum(axis=0), 1) ** -0.25)
    seed = int(torch.randint(2**31, ()))
    weighted = by_row @ features @ by_column
    left, spectrum, _ = randomized_svd(weighted, min(dim, size), n_iter=_ITERATIONS, random_state=seed)
    vectors = torch.from_numpy(left * np.sqrt(spectrum)).float()
    # A rotation spreads each direction over all coordinates, which an L1 distance needs.
    rotation = torch.nn.init.orthogonal_(torch.empty(vectors.shape[1], dim))
    return torch.nn.functional.normalize((vectors - vectors.mean(dim=0)) @ rotation, dim=1)
