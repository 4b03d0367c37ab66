"""Search sorted lists of known answers: to look one up, or to mask them."""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .device import resident, upload
from .launch import helper, kernel, share
from .segments import Segments
from .simd import full, store

Array = np.ndarray
#: With so many times more answers than columns, to search them is cheaper than to read them all.
_HUB = 16
#: The size of the filter that spares most answers a search among the columns. It is a power of two.
_HASHES = 2**16


@helper
def lower_bound(values: Array, start: int, stop: int, wanted: int) -> int:
    """Return the first place in the sorted ``values[start:stop]`` that holds ``wanted`` or more."""
    count = stop - start
    while count > 0:  # Without a branch on the comparison, which is a coin toss.
        start += (values[np.uint64(start + (count >> 1))] < wanted) * (count - (count >> 1))
        count >>= 1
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
def _mask(
    parts: int, answers: Array, starts: Array, stops: Array, columns: Array, slots: Array, hashes: Array, out: Array
) -> None:
    """``columns`` are sorted, ``slots`` has the place of each in ``out``, and ``hashes`` flags their low bits."""
    for part in prange(parts):
        first, last = share(len(starts), part, parts)
        for row in range(first, last):
            start = starts[row]
            stop = stops[row]
            if stop - start > _HUB * len(columns):
                for column in range(len(columns)):
                    if find_sorted(answers, start, stop, columns[column]) >= 0:
                        store(out, row, slots[column], 1, full(-np.inf))
                continue
            for place in range(start, stop):
                if hashes[answers[place] & (len(hashes) - 1)]:
                    column = find_sorted(columns, 0, len(columns), answers[place])
                    if column >= 0:
                        store(out, row, slots[column], 1, full(-np.inf))


def _rising_keys(answers: Tensor) -> Tensor:
    """Lift each sorted run of answers above the one before, so that one search of all finds a place in any list."""
    runs = (answers.diff(prepend=answers[:1]) <= 0).cumsum(0)
    return torch.nn.functional.pad(runs * 2**32 + answers, (0, 1), value=2**62)


def _gap_keys(answers: Tensor) -> Tensor:
    """Within a list, these keys rise by the number of unknown answers between two known ones."""
    return _rising_keys(answers) - torch.arange(len(answers) + 1)


class Known(NamedTuple):
    """Row ``i`` knows ``answers[starts[i]:stops[i]]``, which are sorted and distinct. All lie on the CPU."""

    answers: Tensor
    starts: Tensor
    stops: Tensor

    @property
    def counts(self) -> Tensor:
        """How many answers each row knows."""
        return self.stops - self.starts

    def take(self, rows: slice | Tensor) -> Known:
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

    def _on(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Return, on a device, each row's start and stop and what was added to its answers: each ``(b, 1)``."""
        starts, stops = upload(torch.stack([self.starts, self.stops]), device).unsqueeze(2)
        return starts, stops, resident(self.answers, device, _rising_keys)[starts] >> 32 << 32

    def holds(self, wanted: Tensor) -> Tensor:
        """Tell, on their device, whether each row knows each of ``(k,)`` answers: ``(b, k)``."""
        starts, stops, lifts = self._on(wanted.device)
        keys = resident(self.answers, wanted.device, _rising_keys)
        places = torch.searchsorted(keys, lifts + wanted).clamp_(max=len(self.answers))
        return (starts <= places) & (places < stops) & (keys[places] == lifts + wanted)

    def nth_unknown(self, rows: Tensor, n: Tensor) -> Tensor:
        """Return, on their device, number ``n[i]`` of those that row ``rows[i]`` does not know, counted from 0."""
        starts, stops, lifts = (column[rows, 0] for column in self._on(n.device))
        passed = torch.searchsorted(resident(self.answers, n.device, _gap_keys), lifts + n - starts, right=True)
        return n + passed.clamp(starts, stops) - starts

    def mask_(self, scores: Tensor, columns: Tensor) -> Tensor:
        """Set ``scores[i, j]`` to minus infinity where row ``i`` knows ``columns[j]``. The columns are distinct."""
        if not scores.is_cpu:
            return scores.masked_fill_(self.holds(upload(columns, scores.device)), -torch.inf)
        hashes = torch.zeros(_HASHES, dtype=torch.bool).index_fill_(0, columns % _HASHES, True)
        _mask(*self, *columns.sort(), hashes, scores)
        return scores
