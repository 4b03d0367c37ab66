"""Draw answers that a query does not have."""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .device import CPU, resident, upload
from .known import Known, equal_ranges, find_sorted, lower_bound
from .launch import helper, kernel, share
from .segments import Segments, offsets_of

Array = np.ndarray


@helper
def random_bits(seed: int, index: int) -> np.uint64:
    """Return output number ``index`` of the SplitMix64 generator, which needs none of the outputs before it."""
    bits = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def draw_seed() -> int:
    """Draw a kernel's seed from torch's generator, which PyKEEN seeds and checkpoints."""
    return int(torch.randint(2**62, ()))


@helper
def _below(bits: np.uint64, size: int) -> int:
    """Scale the upper half of 64 random bits to a number below ``size``."""
    return np.int64((bits >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))


@helper
def _nth_unknown(answers: Array, start: int, count: int, n: int) -> int:
    # Below answers[start + j] lie answers[start + j] - j unknown numbers. Count the answers that n must skip.
    skipped = 0
    while count > 0:
        half = count >> 1
        passed = answers[start + skipped + half] - (skipped + half) <= n
        skipped += passed * (count - half)
        count = half
    return n + skipped


@kernel
def _cover(
    parts: int, seed: int, answers: Array, starts: Array, stops: Array, unknown: Array, offsets: Array, out: Array
) -> None:
    for part in prange(parts):
        first, last = share(len(starts), part, parts)
        for row in range(first, last):
            draws = offsets[row + 1] - offsets[row]
            passed = starts[row]
            stratum = unknown[row] / max(draws, 1)
            for draw in range(draws):
                n = draw
                if draws < unknown[row]:
                    uniform = (random_bits(seed, offsets[row] + draw) >> np.uint64(32)) * 2.0**-32
                    n = min(np.int64((draw + uniform) * stratum), unknown[row] - 1)
                while passed < stops[row] and answers[passed] <= n + passed - starts[row]:
                    passed += 1
                out[offsets[row] + draw] = n + passed - starts[row]


def cover_unknown(known: Known, sizes: Tensor | int, limit: int, device: torch.device = CPU) -> tuple[Segments, Tensor]:
    """List the unknown numbers below each row's size, or an even sample of ``limit`` where there are more.

    :returns: on the device, the lists, and for each row how many numbers one listed number stands for.
    """
    unknown = sizes - known.counts
    lengths = unknown.clamp_max(limit)
    offsets = offsets_of(lengths)
    lists = Segments(torch.empty(int(offsets[-1]), dtype=torch.long, device=device), upload(offsets, device))
    if device == CPU:
        _cover(draw_seed(), *known, unknown, offsets, lists.items)
    else:
        rows = lists.rows()
        draws = torch.arange(len(rows), device=device) - lists.offsets[rows]
        # Every stratum holds a whole number of answers and a part of one, so the point is drawn in finer units.
        spans, counts = (upload(column, device)[rows] for column in (unknown, lengths))
        lists.items.copy_(known.nth_unknown(rows, (draws * spans + _random_below(spans)) // counts))
    return lists, upload(unknown.clamp_min(1) / lengths.clamp_min(1), device)


def _random_below(sizes: Tensor) -> Tensor:
    return torch.randint_like(sizes, 2**62) % sizes.clamp_min(1)


@helper
def _bloom_place(start: int, stop: int, query_bits: np.uint64, answer: int) -> tuple[np.uint64, int]:
    """Return a word of the filter, and up to three of its bits. The rows from ``start`` to ``stop`` own two each."""
    bits = (query_bits + np.uint64(answer)) * np.uint64(0x9E3779B97F4A7C15)
    low = np.int64(bits >> np.uint64(20))
    word = np.uint64(2 * start + _below(bits, 2 * (stop - start)))
    return word, 1 << (low & 15) | 1 << (low >> 4 & 15) | 1 << (low >> 8 & 15)


@kernel
def _fill_bloom(parts: int, keys: Array, offsets: Array, answers: Array, bloom: Array) -> None:
    for first in range(len(offsets) - 1):
        for row in range(offsets[first], offsets[first + 1]):
            query_bits = random_bits(first << 32, keys[row])
            word, mask = _bloom_place(offsets[first], offsets[first + 1], query_bits, answers[row])
            bloom[word] |= mask


@helper
def _redraw_if_known(answers: Array, start: int, stop: int, size: int, drawn: int, bits: np.uint64) -> int:
    if find_sorted(answers, start, stop, drawn) < 0:
        return drawn
    unknown = size - (stop - start)
    return _nth_unknown(answers, start, stop - start, _below(bits << np.uint64(32), unknown)) if unknown else -1


@kernel
def _draw(
    parts: int,
    seed: int,
    keys: Array,
    offsets: Array,
    answers: Array,
    bloom: Array,
    firsts: Array,
    seconds: Array,
    pool: Array,
    pool_offsets: Array,
    out: Array,
    possible: Array,
) -> None:
    for part in prange(parts):
        start, stop = share(len(firsts), part, parts)
        for row in range(start, stop):  # A pass without a branch, so that its cache misses overlap.
            first = firsts[row]
            own = seconds[row] if len(pool_offsets) > 2 else 0
            size = pool_offsets[own + 1] - pool_offsets[own]
            query_bits = random_bits(first << 32, seconds[row])
            begin = offsets[first]
            end = offsets[first + 1]
            line = out[row]
            for column in range(len(line)):
                drawn = _below(random_bits(seed, row * len(line) + column), size)
                word, mask = _bloom_place(begin, end, query_bits, drawn)
                line[column] = drawn ^ -np.int64(bloom[word] & mask == mask)  # Negative if it may be known.
        for row in range(start, stop):
            first = firsts[row]
            second = seconds[row]
            own = second if len(pool_offsets) > 2 else 0
            base = pool_offsets[own]
            size = pool_offsets[own + 1] - base
            line = out[row]
            found = True
            low = -1
            high = -1
            for column in range(len(line)):
                drawn = line[column] if size else -1
                if drawn < 0 < size:
                    if low < 0:
                        low = lower_bound(keys, offsets[first], offsets[first + 1], second)
                        high = lower_bound(keys, low, offsets[first + 1], second + 1)
                    bits = random_bits(seed, row * len(line) + column)
                    drawn = _redraw_if_known(answers, low, high, size, ~drawn, bits)
                found = drawn >= 0
                line[column] = pool[np.uint64(base + drawn if found else 0)]
            possible[row] = found


class UnknownSampler(NamedTuple):
    """Draws from a pool what a (first, second) query does not know. Known answers are places in the query's pool."""

    #: For each first, the sorted seconds of its rows, and each row's answer.
    seconds: Segments
    answers: Tensor
    #: One list for all queries, or one for each second.
    pools: Segments
    #: A Bloom filter of each first's rows. It clears most draws without the cache misses of a search.
    bloom: Tensor

    @classmethod
    def make(cls, seconds: Segments, answers: Tensor, pools: Segments) -> UnknownSampler:
        """Make the sampler, with four bytes of filter for each row."""
        bloom = torch.zeros(2 * len(answers) + 1, dtype=torch.uint16)
        _fill_bloom(*seconds, answers, bloom)
        return cls(seconds, answers, pools, bloom)

    def draw(self, firsts: Tensor, seconds: Tensor, draws: int, device: torch.device = CPU) -> tuple[Tensor, Tensor]:
        """Draw ``(rows, draws)`` items uniformly on a device, and tell on the CPU which rows had any to draw from."""
        if device != CPU:
            return self._draw_in_torch(firsts, seconds, draws, device)
        drawn = torch.empty(len(firsts), draws, dtype=torch.long)
        possible = torch.empty(len(firsts), dtype=torch.bool)
        queries = (firsts.contiguous(), seconds.contiguous())
        _draw(draw_seed(), *self.seconds, self.answers, self.bloom, *queries, *self.pools, drawn, possible)
        return drawn, possible

    def _draw_in_torch(
        self, firsts: Tensor, seconds: Tensor, draws: int, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Do :meth:`draw` with torch's operations."""
        known = Known(self.answers, *equal_ranges(self.seconds, firsts, seconds))
        own = seconds if len(self.pools.offsets) > 2 else torch.zeros_like(seconds)
        unknown = self.pools.lengths[own] - known.counts
        rows = torch.arange(len(own), device=device).unsqueeze(1)
        sizes, bases = upload(torch.stack([unknown, self.pools.offsets[own]]), device).unsqueeze(2)
        places = bases + known.nth_unknown(rows, _random_below(sizes.expand(-1, draws)))
        return resident(self.pools.items, device)[places * (sizes > 0)], unknown > 0
