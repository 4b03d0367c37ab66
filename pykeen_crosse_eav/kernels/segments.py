"""Lists of different lengths, one for each row of a batch."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from .device import resident, upload


def offsets_of(lengths: Tensor) -> Tensor:
    """Return where each of ``n`` consecutive lists starts, and where the last one stops: ``(n + 1,)``."""
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


def blocks_of(costs: Tensor, budget: int) -> list[slice]:
    """Cut rows into consecutive blocks. None costs more than the budget and its first row."""
    sizes = (costs.cumsum(0) // budget).unique_consecutive(return_counts=True)[1]
    return [slice(start, stop) for start, stop in itertools.pairwise(offsets_of(sizes).tolist())]


class Segments(NamedTuple):
    """Row ``i`` holds ``items[offsets[i]:offsets[i + 1]]``."""

    items: Tensor
    offsets: Tensor

    @classmethod
    def from_matrix(cls, items: Tensor) -> Segments:
        """Read each row of a ``(rows, k)`` matrix as a list."""
        rows, width = items.shape
        return cls(items.reshape(-1).contiguous(), torch.arange(rows + 1, device=items.device) * width)

    @classmethod
    def from_ranges(cls, starts: Tensor, lengths: Tensor) -> Segments:
        """Give row ``i`` the ``lengths[i]`` numbers from ``starts[i]`` on."""
        offsets = offsets_of(lengths)
        shifts = (starts - offsets[:-1]).repeat_interleave(lengths)
        return cls(shifts.add_(torch.arange(len(shifts), device=starts.device)), offsets)

    @property
    def lengths(self) -> Tensor:
        """The number of items in each row."""
        return self.offsets.diff()

    def spread(self, per_row: Tensor) -> Tensor:
        """Repeat each row's entry once for each of its items."""
        return upload(per_row, self.offsets.device).repeat_interleave(self.lengths, dim=0, output_size=len(self.items))

    def rows(self) -> Tensor:
        """Return the row of each item."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.items))

    def locate(self, rows: Tensor) -> Segments:
        """Return, for these rows, the places of their items in ``items``."""
        starts = self.offsets[rows]
        return Segments.from_ranges(starts, self.offsets[rows + 1] - starts)

    def select(self, rows: Tensor) -> Segments:
        """Return the lists of these rows."""
        return self.locate(rows).through(self.items)

    def keep(self, mask: Tensor) -> Segments:
        """Drop the items whose mask is false."""
        return Segments(self.items[mask], offsets_of(mask.long())[self.offsets])

    def through(self, mapping: Tensor) -> Segments:
        """Replace each item by ``mapping[item]``."""
        return Segments(resident(mapping, self.items.device).index_select(0, self.items), self.offsets)

    def to(self, device: torch.device) -> Segments:
        """Move the lists to a device."""
        return Segments(upload(self.items, device), upload(self.offsets, device))


class SameLists(Segments):
    """Every row holds the same list, which a kernel then need not read anew for each."""

    @classmethod
    def of(cls, items: Tensor, rows: int) -> SameLists:
        """Give ``(k,)`` items to one or more rows."""
        return cls(*Segments.from_matrix(items.expand(rows, -1)))

    @property
    def first(self) -> Tensor:
        """The list."""
        return self.items[: len(self.items) // (len(self.offsets) - 1)]

    def through(self, mapping: Tensor) -> SameLists:
        return SameLists.of(mapping[self.first], len(self.offsets) - 1)
