"""Score entities against the values of an attribute."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..graph.graph import Graph
from ..graph.schema import Schema
from ..kernels.pairwise import compare_lists
from ..kernels.segments import SameLists, Segments
from ..kernels.softmax import ragged_logsumexp
from .interactions import KGEEAVInteraction, KREARInteraction
from .matrices import EmbeddingMatrix, identity, near_zero
from .penalties import ball_excess

#: KGE-EAV's ε: the cosine between e′ and the normal that goes unpunished.
_TOLERANCE = 0.1
#: The vectors of so many entities stay in the cache, and the allocator reuses their memory.
_ENTITIES_AT_ONCE = 4096


class AttributeQueries(NamedTuple):
    """``(b, n)`` entity vectors, their ``(b, m)`` images in the space of values, and their hyperplanes' normals."""

    entities: Tensor
    images: Tensor
    normals: Tensor | None


class AttributeSpace(nn.Module):
    """The parameters of the attribute score. A value has one vector, whichever attributes it belongs to."""

    def __init__(
        self,
        interaction: KREARInteraction,
        schema: Schema,
        embedding_dim: int,
        value_dim: int,
        constraint_weight: float,
    ) -> None:
        super().__init__()
        self.interaction = interaction
        self.constraint_weight = constraint_weight
        #: The entity id of each row of ``values``, and the row of each pair.
        self.value_ids, self.value_of_pair = schema.domains.items.unique(return_inverse=True)
        self.values = EmbeddingMatrix(max(1, len(self.value_ids)), shape=value_dim, initializer=near_zero)
        self.matrices = EmbeddingMatrix(schema.num_attributes, shape=(embedding_dim, value_dim), initializer=identity)
        self.offsets = EmbeddingMatrix(schema.num_attributes, shape=value_dim, initializer=torch.zeros_like)
        self.normals = None
        if isinstance(interaction, KGEEAVInteraction):
            self.normals = EmbeddingMatrix(schema.num_entities, shape=value_dim, initializer=_unit_vectors)

    def queries(self, entity_matrix: EmbeddingMatrix, entities: Tensor, attributes: Tensor) -> AttributeQueries:
        """Make the queries of ``(b,)`` entities and attributes."""
        vectors = entity_matrix(entities)
        head = vectors if self.normals is None else (vectors, self.normals(entities))
        relation = (self.matrices.look_up(attributes), self.offsets(attributes))
        return AttributeQueries(vectors, *self.interaction.query(head, relation))

    def score(self, queries: AttributeQueries, pairs: Segments) -> Tensor:
        """Score each query against its list of pairs."""
        values = pairs.through(self.value_of_pair)
        return compare_lists(self.interaction.comparison, queries.images, self.values.weight, values, queries.normals)

    def score_holders(self, entity_matrix: EmbeddingMatrix, attribute: int, pairs: Tensor) -> Tensor:
        """Score all entities as holders of ``(k,)`` pairs of one attribute: ``(k, entities)``."""
        blocks = torch.arange(entity_matrix.max_id).split(_ENTITIES_AT_ONCE)
        scores = entity_matrix.weight.new_empty(len(pairs), entity_matrix.max_id)
        for entities, out in zip(blocks, scores.split(_ENTITIES_AT_ONCE, dim=1), strict=True):
            queries = self.queries(entity_matrix, entities, torch.full_like(entities, attribute))
            out.copy_(self.score(queries, SameLists.of(pairs, len(entities))).view(len(entities), -1).T)
        return scores

    def penalty(self, queries: AttributeQueries, pairs: Tensor) -> Tensor | float:
        """Sum what holds e, e′ and these pairs' values in the unit ball, and e′ on its hyperplane."""
        if not self.constraint_weight:
            return 0.0
        total = sum(map(ball_excess, (queries.entities, queries.images, self.values(self.value_of_pair[pairs]))))
        if queries.normals is not None:
            cosines = torch.linalg.vecdot(queries.normals, nn.functional.normalize(queries.images, dim=-1))
            total = total + (cosines.square() - _TOLERANCE**2).relu().sum()
        return self.constraint_weight * total

    def extra_repr(self) -> str:
        return f"constraint_weight={self.constraint_weight}"


def _unit_vectors(weights: Tensor) -> Tensor:
    return nn.functional.normalize(torch.randn_like(weights), dim=-1)


def value_cross_entropy(graph: Graph, facts: Tensor, score: Callable[[Segments], Tensor], limit: int) -> Tensor:
    """Sum the cross-entropy of each fact among the values that its entity lacks, or among ``limit`` of them."""
    truths = score(Segments.from_matrix(facts[:, 2:]))
    wrong, stands_for = graph.cover_wrong_pairs(facts, limit, truths.device)
    truths = truths - stands_for.log()
    return (ragged_logsumexp(score(wrong), wrong, truths) - truths).sum()
