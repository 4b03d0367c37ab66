"""Score a batch of links against candidates, by the fastest route that its interaction allows."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..graph.queries import HEAD, RELATION, TAIL
from ..kernels.device import upload
from ..kernels.launch import is_native
from ..kernels.pairwise import compare_pairwise
from ..kernels.ragged import compare_aligned, compare_ragged, gather_rows
from ..kernels.segments import Segments
from ..kernels.translations import compare_translations
from .interactions import LinkInteraction, TransELink
from .matrices import EmbeddingMatrix
from .penalties import ball_excess, ball_excess_of_rows, n3_penalty

#: PyKEEN's names for the three columns.
TARGETS: Any = ("head", "relation", "tail")
#: Where each candidate needs a vector of its own, rows are taken in blocks of about this many numbers.
_BLOCK = 2**21


def with_truths(rows: Tensor, others: Tensor) -> Tensor:
    """Put the last id of each of ``(b, 3)`` rows before its ``(b, k)`` others, on their device."""
    return torch.cat([upload(rows[:, 2:], others.device), others], dim=1)


class LinkSpace(NamedTuple):
    """An interaction with the matrices that it reads, and the weights of their penalties."""

    interaction: LinkInteraction
    entities: EmbeddingMatrix
    relations: Sequence[EmbeddingMatrix]
    constraint_weight: float
    cubic_weight: float

    def matrix(self, column: int) -> EmbeddingMatrix:
        """Return the matrix that a direct query for this column is compared with."""
        return self.relations[0] if column == RELATION else self.entities

    def look_up(self, column: int, ids: Tensor) -> Any:
        """Return what the interaction takes for these ids of a column."""
        if column != RELATION:
            return self.entities(ids)
        parts = tuple(matrix.look_up(ids) for matrix in self.relations)
        return parts if len(parts) > 1 else parts[0]


class LinkBatch:
    """``(b, 3)`` link rows on the CPU. Each of their vectors is made once, when it is first needed.

    The column that a method scores candidates for is never read.
    """

    def __init__(self, space: LinkSpace, rows: Tensor, unread: int | None = None) -> None:
        """``unread`` is a column that holds no ids."""
        self.space = space
        self.rows = rows
        self.unread = unread
        self.interaction = space.interaction
        self.comparison = space.interaction.comparison
        self._parts: dict[int, Any] = {}
        self._squared_lengths: Tensor | None = None

    def part(self, column: int) -> Any:
        """Return a column's representations, with vectors of shape ``(b, 1, d)``."""
        if column not in self._parts:
            self._parts[column] = self.space.look_up(column, self.rows[:, column : column + 1])
        return self._parts[column]

    @functools.cached_property
    def _left(self) -> Tensor:
        return self.interaction.query(self.part(HEAD), self.part(RELATION))

    @functools.cached_property
    def _right(self) -> Tensor:
        return self.interaction.candidate(self.part(TAIL), self.part(RELATION))

    def direct_query(self, column: int) -> Tensor | None:
        """Return ``(b, d)`` vectors to compare with the column's stored vectors, if the interaction has such."""
        if column == TAIL:
            query = None if self.interaction.maps_candidates else self._left
        elif column == HEAD:
            query = self.interaction.head_query(self.part(RELATION), self.part(TAIL))
        else:
            query = self.interaction.relation_query(self.part(HEAD), self.part(TAIL))
        return None if query is None else query.squeeze(1)

    def score(self) -> Tensor:
        """Score the rows themselves: ``(b,)``."""
        return compare_aligned(self.comparison, self._left.squeeze(1), self._right).squeeze(1)

    def _anchor(self, column: int) -> Tensor:
        return (self._left if column == TAIL else self._right).squeeze(1)

    def _map(self, column: int, entities: Tensor, relation: Any) -> Tensor:
        return (self.interaction.candidate if column == TAIL else self.interaction.query)(entities, relation)

    def score_own(self, column: int, ids: Tensor) -> Tensor:
        """Score each row with its own ``(b, k)`` candidates in a column: ``(b, k)``."""
        if (query := self.direct_query(column)) is not None:
            lists = Segments.from_matrix(ids)
            return compare_ragged(self.comparison, query, self.space.matrix(column).weight, lists).view(ids.shape)
        candidates = self.space.look_up(column, ids)
        if column != RELATION:
            return compare_aligned(
                self.comparison, self._anchor(column), self._map(column, candidates, self.part(RELATION))
            )
        left, right = self.interaction.sides(self.part(HEAD), candidates, self.part(TAIL))
        if right.shape[1] == 1:
            return compare_aligned(self.comparison, right.squeeze(1), left)
        return compare_aligned(self.comparison, left.flatten(0, 1), right.flatten(0, 1).unsqueeze(1)).view(ids.shape)

    def score_variants(self, variants: Mapping[int, Tensor]) -> Tensor:
        """Score the rows, and then their own candidates for some columns, in order of column: ``(b, 1 + k)``."""
        matrices = self.space.entities.weight, self.space.relations[0].weight
        is_plain = type(self.interaction) is TransELink and self.space.entities.regularizer is None
        if is_plain and self.comparison.measure == "l1" and is_native(*matrices):
            ordered = [variants.get(column, self.rows[:, :0]) for column in range(3)]
            scores, self._squared_lengths = compare_translations(self.comparison, *matrices, self.rows, ordered)
            return scores
        if list(variants) == [TAIL] and not self.interaction.maps_candidates:  # The true tail is one more candidate.
            return self.score_own(TAIL, with_truths(self.rows, variants[TAIL]))
        others = [self.score_own(column, variants[column]) for column in sorted(variants)]
        return torch.cat([self.score().unsqueeze(1), *others], dim=1)

    def score_shared(self, column: int, ids: Tensor | None = None) -> Tensor:
        """Score every row with the same ``(k,)`` candidates in a column, or with all: ``(b, k)``."""
        matrix = self.space.matrix(column)
        if (query := self.direct_query(column)) is not None:
            return compare_pairwise(self.comparison, query, matrix(ids))
        if column == RELATION:
            ids = torch.arange(matrix.max_id) if ids is None else ids
            # A list of small results would pin the heap between the blocks, and their memory would not be reused.
            scores = matrix.weight.new_empty(len(self.rows), len(ids))
            step = max(1, _BLOCK // max(1, len(ids) * matrix.shape[0]))
            for start in range(0, len(scores), step):
                rows = self.rows[start : start + step]
                scores[start : start + step] = LinkBatch(self.space, rows).score_own(column, ids.expand(len(rows), -1))
            return scores
        # The candidates look different to each relation, so rows are grouped by relation.
        relations, order = self.rows[:, RELATION].sort(stable=True)
        distinct, sizes = relations.unique_consecutive(return_counts=True)
        entities = matrix(ids)
        anchors = self._anchor(column)
        is_sorted = torch.equal(relations, self.rows[:, RELATION])
        anchors = anchors if is_sorted else gather_rows(anchors, order)
        groups = [
            compare_pairwise(
                self.comparison, group, self._map(column, entities, self.space.look_up(RELATION, relation))
            )
            for relation, group in zip(distinct.split(1), anchors.split(sizes.tolist()), strict=False)
        ]
        if len(groups) <= 1:
            return groups[0] if groups else anchors.new_empty(0, len(entities))
        return torch.cat(groups) if is_sorted else gather_rows(torch.cat(groups), order.argsort())

    @property
    def _read_columns(self) -> list[int]:
        return [column for column in (HEAD, RELATION, TAIL) if column != self.unread]

    def _ball_excess(self) -> Tensor:
        """Sum how far the rows' vectors, and their images under a relation, lie outside the unit ball."""
        if self._squared_lengths is not None:
            return (self._squared_lengths - 1).relu().sum()
        ends = self.rows[:, [column for column in self._read_columns if column != RELATION]]
        total = ball_excess_of_rows(self.space.entities.weight, ends)
        if self.unread != RELATION:
            total = total + ball_excess_of_rows(self.space.relations[0].weight, self.rows[:, RELATION])
        if self.interaction.maps_candidates and self.unread is None:
            head_images = self.interaction.head_image(self.part(HEAD), self.part(RELATION), self._left)
            total = total + ball_excess(head_images) + ball_excess(self._right)
        return total

    def _n3_penalty(self) -> Tensor | float:
        vectors: list[Any] = []
        for part in map(self.part, self._read_columns):
            vectors += part[self.interaction.penalised_parts] if isinstance(part, tuple) else [part]
        return sum(n3_penalty(vector) for vector in vectors if isinstance(vector, Tensor))

    def penalty(self) -> Tensor | float:
        """Sum the penalties of the rows' vectors, but for an unread column's."""
        total: Tensor | float = 0.0
        if self.space.constraint_weight:
            total = self.space.constraint_weight * self._ball_excess()
        if self.space.cubic_weight:
            total = total + self.space.cubic_weight * self._n3_penalty()
        return total
