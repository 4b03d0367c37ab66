"""Paths of one and two steps: list them between two nodes, count them, and follow them from one.

An edge has a *label* below ``stop``, and a twin that runs backwards. A path's *pattern* is ``first * (stop + 1) +
second``, where the second label of a single step is ``stop``. A *rule* is a label with a pattern that may imply it.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .known import find_sorted, lower_bound
from .launch import helper, kernel
from .passes import scratch, zeros
from .segments import Segments, offsets_of

Array = np.ndarray
#: To search for one node takes as long as to read so many in order.
_SEARCH_COST = 128


class Neighbours(NamedTuple):
    """Each node's edges, sorted by their other end and then by label."""

    nodes: Tensor
    offsets: Tensor
    labels: Tensor


class Fans(NamedTuple):
    """Each node's edges, sorted by label. A fan is those of one node and one label."""

    #: The label of each fan, and each node's range of fans.
    labels: Tensor
    offsets: Tensor
    #: The other end of each edge, and each fan's range of edges.
    ends: Tensor
    starts: Tensor


@helper
def _gallop(values: Array, start: int, stop: int, wanted: int) -> int:
    """Do ``lower_bound``, at a cost that grows with the distance from ``start`` alone."""
    step = 1
    while start + step < stop and values[start + step - 1] < wanted:
        start = start + step
        step = 2 * step
    return lower_bound(values, start, min(start + step, stop), wanted)


@helper
def _list_paths(
    stop: int,
    limit: int,
    nodes: Array,
    offsets: Array,
    labels: Array,
    head: int,
    tail: int,
    patterns: Array,
    middles: Array,
    at: int,
    room: int,
) -> tuple[int, bool]:
    """Count the paths, write the first ``room`` of them at ``at``, and tell whether the limit cut the search."""
    count = 0
    i_stop = offsets[head + 1]
    j = offsets[tail]
    j_stop = offsets[tail + 1]
    i = lower_bound(nodes, offsets[head], i_stop, tail)
    while i < i_stop and nodes[i] == tail:
        if count < room:
            patterns[at + count] = labels[i] * (stop + 1) + stop
            middles[at + count] = -1
        count = count + 1
        i = i + 1
    i = offsets[head]
    steps = 0
    while i < i_stop and j < j_stop and head != tail:
        steps += 1
        if steps + count > limit:
            return count, True
        if nodes[i] < nodes[j]:
            i = _gallop(nodes, i + 1, i_stop, nodes[j])
        elif nodes[j] < nodes[i]:
            j = _gallop(nodes, j + 1, j_stop, nodes[i])
        else:
            back = j
            while back < j_stop and nodes[back] == nodes[i]:
                if count < room:
                    patterns[at + count] = labels[i] * (stop + 1) + (labels[back] ^ 1)
                    middles[at + count] = nodes[i]
                count = count + 1
                back = back + 1
            i += 1
    return count, False


@kernel
def _between(
    parts: int,
    stop: int,
    limit: int,
    nodes: Array,
    offsets: Array,
    labels: Array,
    heads: Array,
    tails: Array,
    places: Array,
    patterns: Array,
    middles: Array,
    counts: Array,
    cut: Array,
) -> None:
    for part in prange(parts):
        for block in range(64 * part, len(heads), 64 * parts):  # Hubs come in runs, so the threads take turns.
            for row in range(block, min(block + 64, len(heads))):
                counts[row], cut[row] = _list_paths(
                    stop,
                    limit,
                    nodes,
                    offsets,
                    labels,
                    heads[row],
                    tails[row],
                    patterns,
                    middles,
                    places[row],
                    places[row + 1] - places[row],
                )


class Paths(NamedTuple):
    """The paths between some pairs of nodes."""

    patterns: Segments
    #: Each path's middle node, or -1 for a single step.
    middles: Tensor
    #: For each pair, whether the search stopped at its limit.
    cut: Tensor


def count_paths(neighbours: Neighbours, stop: int, heads: Tensor, tails: Tensor, limit: int = 2**62) -> Tensor:
    """Return how many paths :func:`list_paths` finds for each pair."""
    counts = torch.empty(len(heads), dtype=torch.long)
    cut = torch.empty(len(heads), dtype=torch.bool)
    nowhere = torch.zeros(len(heads) + 1, dtype=torch.long)
    _between(stop, limit, *neighbours, heads.contiguous(), tails.contiguous(), nowhere, nowhere, nowhere, counts, cut)
    return counts


def list_paths(
    neighbours: Neighbours, stop: int, heads: Tensor, tails: Tensor, limit: int = 2**62, counts: Tensor | None = None
) -> Paths:
    """List the paths between ``(b,)`` pairs, in at most ``limit`` steps of search for each."""
    counts = count_paths(neighbours, stop, heads, tails, limit) if counts is None else counts.clone()
    places = offsets_of(counts)
    cut = torch.empty(len(heads), dtype=torch.bool)
    patterns, middles = torch.empty(2, int(places[-1]), dtype=torch.long)
    _between(stop, limit, *neighbours, heads.contiguous(), tails.contiguous(), places, patterns, middles, counts, cut)
    return Paths(Segments(patterns, places), middles, cut)


@helper
def _tally_fan(
    sign: int,
    node: int,
    fan: int,
    nodes: Array,
    offsets: Array,
    labels: Array,
    fan_labels: Array,
    fan_offsets: Array,
    ends: Array,
    starts: Array,
    tally: Array,
) -> None:
    """Add, for each second label, the number of paths that begin with this fan and do not return to its node."""
    tally[len(tally) - 1] += sign * (starts[fan + 1] - starts[fan])
    back = offsets[node]
    for edge in range(starts[fan], starts[fan + 1]):
        middle = ends[edge]
        for onward in range(fan_offsets[middle], fan_offsets[middle + 1]):
            tally[fan_labels[onward]] += sign * (starts[onward + 1] - starts[onward])
        back = _gallop(nodes, back, offsets[node + 1], middle)
        while back < offsets[node + 1] and nodes[back] == middle:
            tally[labels[back] ^ 1] -= sign
            back += 1


@kernel
def _count_trials(
    parts: int,
    stop: int,
    nodes: Array,
    offsets: Array,
    labels: Array,
    fan_labels: Array,
    fan_offsets: Array,
    ends: Array,
    starts: Array,
    rule_patterns: Array,
    rule_offsets: Array,
    rule_seconds: Array,
    trials: Array,
) -> None:
    for part in prange(parts):
        tally = np.zeros(stop + 1, dtype=np.int64)
        for lane in range(part, len(trials), parts):
            for node in range(lane, len(offsets) - 1, len(trials)):
                for fan in range(fan_offsets[node], fan_offsets[node + 1]):
                    _tally_fan(1, node, fan, nodes, offsets, labels, fan_labels, fan_offsets, ends, starts, tally)
                    lowest = fan_labels[fan] * (stop + 1)
                    for label in fan_labels[fan_offsets[node] : fan_offsets[node + 1]]:
                        rule = lower_bound(rule_patterns, rule_offsets[label], rule_offsets[label + 1], lowest)
                        while rule < rule_offsets[label + 1] and rule_patterns[rule] <= lowest + stop:
                            trials[lane, rule] += tally[rule_seconds[rule]]
                            rule += 1
                    if stop < 4096:
                        tally[:] = 0
                    else:
                        _tally_fan(-1, node, fan, nodes, offsets, labels, fan_labels, fan_offsets, ends, starts, tally)


def count_trials(neighbours: Neighbours, fans: Fans, stop: int, rules: Segments) -> Tensor:
    """Count, for each rule, the paths of its pattern that start at a node with an edge of its label.

    :param rules: for each label, its sorted patterns.
    """
    trials = torch.zeros(min(8, torch.get_num_threads()), len(rules.items), dtype=torch.long)
    _count_trials(stop, *neighbours, *fans, *rules, rules.items % (stop + 1), trials)
    return trials.sum(dim=0)


@helper
def copy_set(amounts: Array, nodes: Array, wanted: Array, out: Array) -> None:
    """Turn zeros into ``amounts[wanted]``, where only ``nodes`` have an amount and ``wanted`` is sorted."""
    if len(nodes) * _SEARCH_COST > len(wanted):
        for place in range(len(wanted)):
            out[place] = amounts[wanted[place]]
        return
    for node in nodes:
        place = find_sorted(wanted, 0, len(wanted), node)
        if place >= 0:
            out[place] = amounts[node]


@helper
def _add_fan(
    ends: Array, start: int, stop: int, origin: int, weight: float, sums: Array, seen: Array, count: int
) -> int:
    for edge in range(start, stop):
        end = ends[edge]
        if end != origin:
            seen[count] = end
            count += sums[end] == 0
            sums[end] += weight
    return count


@helper
def _walk(
    stop: int,
    labels: Array,
    offsets: Array,
    ends: Array,
    starts: Array,
    patterns: Array,
    weights: Array,
    rule: int,
    last_rule: int,
    node: int,
    sums: Array,
    seen: Array,
) -> int:
    """Add each rule's weight to the end of each of its paths. Return how many ends ``seen`` then lists."""
    count = 0
    for fan in range(offsets[node], offsets[node + 1]):
        lowest = labels[fan] * (stop + 1)
        first = _gallop(patterns, rule, last_rule, lowest)
        rule = _gallop(patterns, first, last_rule, lowest + stop)
        if rule < last_rule and patterns[rule] == lowest + stop:
            count = _add_fan(ends, starts[fan], starts[fan + 1], node, weights[rule], sums, seen, count)
        for edge in range(starts[fan], starts[fan + 1] if first < rule else 0):
            i = first
            onward = offsets[ends[edge]]
            last = offsets[ends[edge] + 1]
            while i < rule and onward < last:
                second = patterns[i] - lowest
                if second == labels[onward]:
                    count = _add_fan(ends, starts[onward], starts[onward + 1], node, weights[i], sums, seen, count)
                i = i + (second <= labels[onward])
                onward = onward + (labels[onward] <= second)
    return count


@kernel
def _follow(
    parts: int,
    stop: int,
    labels: Array,
    offsets: Array,
    ends: Array,
    starts: Array,
    patterns: Array,
    rule_offsets: Array,
    weights: Array,
    origins: Array,
    asked: Array,
    wanted: Array,
    all_sums: Array,
    found: Array,
) -> None:
    for part in prange(parts):
        sums = all_sums[part]
        seen = np.empty(len(offsets), dtype=np.int64)
        for row in range(part, len(origins), parts):
            first = rule_offsets[asked[row]]
            last = rule_offsets[asked[row] + 1]
            count = _walk(stop, labels, offsets, ends, starts, patterns, weights, first, last, origins[row], sums, seen)
            copy_set(sums, seen[:count], wanted, found[row])
            for end in seen[:count]:
                sums[end] = 0


def follow_rules(
    fans: Fans, stop: int, rules: Segments, weights: Tensor, origins: Tensor, labels: Tensor, wanted: Tensor
) -> Tensor:
    """Sum the positive weights of a label's rules over their paths from ``(b,)`` origins to ``(n,)`` sorted nodes."""
    found = zeros(len(origins), len(wanted))
    queries = (origins.contiguous(), labels.contiguous(), wanted.contiguous())
    _follow(stop, *fans, *rules, weights, *queries, scratch(len(fans.offsets)), found)
    return found
