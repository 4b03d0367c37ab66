"""Search sorted lists of known answers: to look one up, or to mask them."""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .launch import helper, kernel, share
from .segments import Segments
from .simd import full, store

Array = np.ndarray


@helper
def lower_bound(values: Array, start: int, stop: int, wanted: int) -> int:
    """Return the first place in the sorted ``values[start:stop]`` that holds ``wanted`` or more."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if values[middle] < wanted else (start, middle)
    return start


@helper
def find_sorted(values: Array, start: int, stop: int, wanted: int) -> int:
    """Return the place of ``wanted`` in the sorted ``values[start:stop]``, or -1."""
    place = lower_bound(values, start, stop, wanted)
    return place if place < stop and values[place] == wanted else -1


@kernel
def _narrow(parts: int, keys: Array, offsets: Array, rows: Array, wanted: Array, starts: Array, stops: Array) -> None:
    for part in prange(parts):
        first, last = share(len(rows), part, parts)
        for i in range(first, last):
            stop = offsets[rows[i] + 1]
            starts[i] = lower_bound(keys, offsets[rows[i]], stop, wanted[i])
            stops[i] = lower_bound(keys, starts[i], stop, wanted[i] + 1)


def equal_ranges(keys: Segments, rows: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Return where ``wanted[i]`` starts and stops in the sorted list ``rows[i]``, as places in ``keys.items``."""
    starts, stops = torch.empty(2, len(rows), dtype=torch.long)
    _narrow(*keys, rows.contiguous(), wanted.contiguous(), starts, stops)
    return starts, stops


@kernel
def _find(parts: int, answers: Array, starts: Array, stops: Array, items: Array, offsets: Array, out: Array) -> None:
    for part in prange(parts):
        first, last = share(len(starts), part, parts)
        for row in range(first, last):
            for i in range(offsets[row], offsets[row + 1]):
                out[i] = find_sorted(answers, starts[row], stops[row], items[i])


@kernel
def _mask(parts: int, answers: Array, starts: Array, stops: Array, columns: Array, slots: Array, out: Array) -> None:
    for part in prange(parts):
        first, last = share(len(starts), part, parts)
        for row in range(first, last):
            _mask_row(answers, starts[row], stops[row], columns, slots, out, row)


@helper
def _mask_row(answers: Array, start: int, stop: int, columns: Array, slots: Array, out: Array, row: int) -> None:
    if stop - start > 16 * len(columns):  # A hub: searching its answers is cheaper than reading them all.
        for slot in range(len(columns)):
            if find_sorted(answers, start, stop, columns[slot]) >= 0:
                store(out, row, slot, 1, full(-np.inf))
    else:
        for place in range(start, stop):
            if answers[place] < len(slots) and slots[answers[place]] >= 0:
                store(out, row, slots[answers[place]], 1, full(-np.inf))


class Known(NamedTuple):
    """Row ``i`` knows ``answers[starts[i]:stops[i]]``, which are sorted and distinct. All lie on the CPU."""

    answers: Tensor
    starts: Tensor
    stops: Tensor

    @property
    def counts(self) -> Tensor:
        """How many answers each row knows."""
        return self.stops - self.starts

    def take(self, rows: slice | Tensor) -> "Known":
        """Keep these rows."""
        return Known(self.answers, self.starts[rows], self.stops[rows])

    def places(self) -> Segments:
        """List, for each row, the places of its answers in ``answers``."""
        return Segments.from_ranges(self.starts, self.counts)

    def lists(self) -> Segments:
        """List each row's answers."""
        return self.places().through(self.answers)

    def find(self, wanted: Segments) -> Tensor:
        """Return each wanted item's place in ``answers`` if its row knows it, and otherwise -1."""
        places = torch.empty_like(wanted.items)
        _find(*self, *wanted, places)
        return places

    def contains(self, wanted: Tensor) -> Tensor:
        """Tell whether row ``i`` knows ``wanted[i]``."""
        return self.find(Segments.from_matrix(wanted.unsqueeze(1))) >= 0

    def mask_(self, scores: Tensor, columns: Tensor) -> Tensor:
        """Set ``scores[i, j]`` to minus infinity where row ``i`` knows ``columns[j]``. The columns are distinct."""
        slots = torch.full((int(columns.max()) + 1,), -1, dtype=torch.int32)
        slots[columns] = torch.arange(len(columns), dtype=torch.int32)
        _mask(*self, columns, slots, scores)
        return scores
