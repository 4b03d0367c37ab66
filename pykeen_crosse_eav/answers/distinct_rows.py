"""A table's rows by id, each distinct one once, and how they differ from what a graph knows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..graph.traits import EntityTraits
from ..kernels.segments import Segments, offsets_of

#: Stands for a value that training never saw, and for the entity of a row that has no known key.
UNKNOWN = -1
#: The mean of a cell's numbers may differ by this share, if they come in another order.
ROUNDING = 1e-14


class Column(NamedTuple):
    """A column's cells."""

    #: The place of each row's cell among the distinct ones.
    codes: np.ndarray
    #: The sorted tails in each distinct cell.
    cells: Segments


def places_by_row(rows: Tensor, count: int) -> Segments:
    """List, for each of ``count`` rows, the places at which ``(n,)`` numbers name it."""
    return Segments(rows.argsort(stable=True), offsets_of(rows.bincount(minlength=count)))


def _codes_of(traits: EntityTraits) -> np.ndarray:
    """Number the distinct traits of some rows, whatever their order."""
    if not traits.words.nnz and not traits.numbers.size:
        return np.zeros(len(traits.numbers), dtype=int)
    bags = np.split(traits.words.indices.astype(np.int64), traits.words.indptr[1:-1])
    numbers = np.nan_to_num(traits.numbers, nan=np.inf)
    keys = (of_row.tobytes() + bag.tobytes() for of_row, bag in zip(numbers, bags, strict=True))
    return pd.factorize(np.fromiter(keys, object, len(bags)), sort=True)[0]


def _edges_of_cells(cells: Segments, relation: int) -> Tensor:
    return torch.stack([cells.rows(), torch.full_like(cells.items, 2 * relation), cells.items], dim=1)


class DistinctRows:
    """The distinct rows of a table, in an order that does not depend on the table's.

    Edges are ``(n, 3)`` tensors of start, label and end. Those of the rows start at their places.
    """

    def __init__(self, entities: np.ndarray, columns: Mapping[int, Column], traits: EntityTraits) -> None:
        """``entities`` has that of each row's key, ``columns`` are by relation, and ``traits`` are the rows' own."""
        self.relations = sorted(columns)
        codes = [columns[relation].codes for relation in self.relations]
        rows = np.column_stack([entities, *codes, _codes_of(traits)])
        _, firsts, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        #: Each of the table's rows as a place among the distinct ones.
        self.copies = copies.ravel()
        self.entities = torch.from_numpy(entities[firsts])
        self.traits = traits.select(firsts)
        #: For each relation, the tails in each distinct row.
        self.cells = {
            relation: columns[relation].cells.select(torch.from_numpy(columns[relation].codes[firsts]))
            for relation in self.relations
        }
        self._cell_edges = torch.cat([_edges_of_cells(cells, relation) for relation, cells in self.cells.items()])

    def __len__(self) -> int:
        return len(self.entities)

    def count_unseen(self, relation: int) -> int:
        """Count the table's cells of a relation that hold a value which training never saw."""
        cells = self.cells[relation]
        with_unseen = cells.rows()[cells.items == UNKNOWN]
        return int(np.isin(self.copies, with_unseen.numpy()).sum())

    def _inherited(self, edges: Tensor) -> Tensor:
        """Give each row those of a graph's edges that start at its entity."""
        rows = (self.entities != UNKNOWN).nonzero()[:, 0]
        count = int(self.entities.max()) + 1
        edges = edges[edges[:, 0] < count]
        places = places_by_row(edges[:, 0], count).select(self.entities[rows])
        return torch.column_stack([places.spread(rows), edges[places.items, 1:]])

    def _has_column(self, edges: Tensor) -> Tensor:
        return torch.isin(edges[:, 1], 2 * torch.tensor(self.relations))

    def edges(self, of_graph: Tensor) -> Tensor:
        """Return the rows' edges: their cells, and what a graph knows of their entities beside the table's columns."""
        return torch.cat([self._cell_edges, self._inherited(of_graph[~self._has_column(of_graph)])])

    def match(self, of_graph: Tensor) -> Tensor:
        """Flag the rows whose cells hold just what a graph's edges say of their entity."""
        known = self._inherited(of_graph[self._has_column(of_graph)])
        both = torch.cat([self._cell_edges, known]).numpy()
        both[:, 2] -= UNKNOWN  # No end may be negative.
        sizes = both.max(axis=0, initial=0) + 1
        keys, counts = np.unique(np.ravel_multi_index(tuple(both.T), sizes), return_counts=True)
        # An edge that comes once is in the table or in the graph, but not in both.
        differing = np.unravel_index(keys[counts == 1], sizes)[0]
        is_same = self.entities != UNKNOWN
        is_same[differing.copy()] = False
        return is_same

    def match_traits(self, of_graph: EntityTraits) -> Tensor:
        """Flag the rows that have just the words and the numbers which a graph knows of their entity."""
        known = of_graph.select(self.entities.numpy())
        has_same_words = abs(known.words - self.traits.words).sum(axis=1) == 0
        has_same_numbers = np.isclose(known.numbers, self.traits.numbers, rtol=ROUNDING, atol=0, equal_nan=True)
        return torch.from_numpy(has_same_words & has_same_numbers.all(axis=1))
