"""The subgraph around a query's entity, and passing messages along its edges."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .known import lower_bound
from .launch import helper, kernel, share
from .passes import scratch
from .paths import Neighbours
from .shortlist import find_bar
from .tokens import Asked
from .walks import is_hidden, take_step

Array = np.ndarray
#: Nearness sums the chances of walks of up to so many steps.
_STEPS = 5
#: The gradient of the labels' vectors is summed in so many lanes, whatever the number of threads.
_LANES = 4


class Subgraphs(NamedTuple):
    """``b`` subgraphs of up to ``m`` nodes, of which the first is the anchor."""

    #: ``(b, m)`` nodes or -1, and how near to the anchor each is.
    nodes: Tensor
    nearness: Tensor
    #: ``(b, e, 3)`` edges as the place of their start, their label and the place of their end, and how many are used.
    edges: Tensor
    num_edges: Tensor
    #: ``(b, m)`` numbers of the edges that lead to each node.
    fan_in: Tensor


@helper
def _note_edge(edges: Array, count: int, start: int, label: int, end: int) -> int:
    if count == len(edges):
        return count
    edges[count, 0] = start
    edges[count, 1] = label
    edges[count, 2] = end
    return count + 1


@helper
def _link_up(neighbours: Neighbours, asked: Asked, row: int, nodes: Array, places: Array, edges: Array) -> int:
    """List the edges among some nodes, as far as there is room, and return their number."""
    ends, offsets, labels = neighbours
    count = 0
    for place in range(len(nodes)):
        node = nodes[place]
        is_hub = offsets[node + 1] - offsets[node] > 16 * len(nodes)
        for other in range(len(nodes) if is_hub else 1):  # To search a hub for each node is cheaper than to read it.
            start = offsets[node]
            stop = offsets[node + 1]
            if is_hub:
                start = lower_bound(ends, start, stop, nodes[other])
                stop = lower_bound(ends, start, stop, nodes[other] + 1)
            for edge in range(start, stop):
                end = places[ends[edge]] - 1
                if end <= 0 or is_hidden(
                    node, ends[edge], labels[edge], nodes[0], asked.labels[row], asked.hidden[row]
                ):
                    continue
                count = _note_edge(edges, count, place, labels[edge], end)
                if place == 0:  # The anchor's edges are listed both ways from here, as none leads to a guest.
                    count = _note_edge(edges, count, end, labels[edge] ^ 1, 0)
    return count


@kernel
def _extract(
    parts: int,
    budget: int,
    neighbours: Neighbours,
    asked: Asked,
    all_chances: Array,
    all_totals: Array,
    all_places: Array,
    nodes: Array,
    nearness: Array,
    edges: Array,
    num_edges: Array,
    fan_in: Array,
) -> None:
    """The outputs come one by one: in a parallel loop, numba drops what is written to the fields of a tuple."""
    for part in prange(parts):
        chances = all_chances[part]
        totals = all_totals[part]
        places = all_places[part]  # Each chosen node's place, from 1.
        fronts = np.empty((2, 2 * budget), dtype=np.int64)
        met = np.empty(2 * _STEPS * budget, dtype=np.int64)
        sums = np.empty(len(met), dtype=np.float32)
        no_flags = np.zeros(len(met), dtype=np.bool_)
        heap = np.empty(nodes.shape[1], dtype=np.float32)
        for row in range(part, len(asked.anchors), parts):
            anchor = asked.anchors[row]
            fronts[0, 0] = anchor
            chances[0, anchor] = 1
            count = 1
            num_met = 0
            for step in range(_STEPS):
                now = step % 2
                then = 1 - step % 2
                count = take_step(
                    budget,
                    neighbours,
                    anchor,
                    asked.labels[row],
                    asked.hidden[row],
                    fronts[now, :count],
                    chances[now],
                    fronts[then],
                    chances[then],
                )
                for node in fronts[then, :count]:
                    if node != anchor:
                        met[num_met] = node
                        num_met += totals[node] == 0
                        totals[node] += chances[then, node]
            for node in fronts[_STEPS % 2, :count]:
                chances[_STEPS % 2, node] = 0
            for place in range(num_met):
                sums[place] = totals[met[place]]
                totals[met[place]] = 0
            bar = find_bar(sums[:num_met], no_flags, False, heap)
            nodes[row, 0] = anchor
            nearness[row, 0] = 1
            places[anchor] = 1
            chosen = 1
            for place in range(num_met):
                if sums[place] > bar:
                    nodes[row, chosen] = met[place]
                    nearness[row, chosen] = sums[place]
                    chosen += 1
                    places[met[place]] = chosen
            num_edges[row] = _link_up(neighbours, asked, row, nodes[row, :chosen], places, edges[row])
            for edge in range(num_edges[row]):
                fan_in[row, edges[row, edge, 2]] += 1
            for node in nodes[row, :chosen]:
                places[node] = 0


def extract_subgraphs(neighbours: Neighbours, asked: Asked, max_nodes: int, max_edges: int, budget: int) -> Subgraphs:
    """Return the nodes that random walks from each anchor visit most, and the edges among them but the hidden one."""
    shape = (len(asked.anchors), max_nodes)
    edges = torch.empty(len(asked.anchors), max_edges, 3, dtype=torch.int32)
    found = Subgraphs(
        torch.full(shape, -1), torch.zeros(shape), edges, torch.empty(shape[0]).long(), torch.zeros(shape)
    )
    size = len(neighbours.offsets)
    _extract(budget, neighbours, asked, scratch(2, size), scratch(size), scratch(size, dtype=np.int32), *found)
    return found


@helper
def _add_product(total: Array, left: Array, right: Array) -> None:
    for i in range(len(total)):
        total[i] += left[i] * right[i]


@kernel
def _send(parts: int, edges: Array, num_edges: Array, states: Array, gates: Array, sums: Array) -> None:
    for part in prange(parts):
        for row in range(part, len(states), parts):
            for edge in range(num_edges[row]):
                start = edges[row, edge, 0]
                label = edges[row, edge, 1]
                end = edges[row, edge, 2]
                _add_product(sums[row, end], states[row, start], gates[label])


@kernel
def _send_back(
    parts: int,
    edges: Array,
    num_edges: Array,
    states: Array,
    gates: Array,
    upstream: Array,
    to_states: Array,
    to_gates: Array,
) -> None:
    for part in prange(parts):
        first, last = share(len(to_gates), part, parts)
        for lane in range(first, last):
            for row in range(lane, len(states), len(to_gates)):
                for edge in range(num_edges[row]):
                    start = edges[row, edge, 0]
                    label = edges[row, edge, 1]
                    end = edges[row, edge, 2]
                    _add_product(to_states[row, start], upstream[row, end], gates[label])
                    _add_product(to_gates[lane, label], upstream[row, end], states[row, start])


class _PassMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, gates: Tensor, edges: Tensor, num_edges: Tensor) -> Tensor:
        ctx.save_for_backward(edges, num_edges, states, gates)
        sums = torch.zeros_like(states)
        _send(edges, num_edges, states, gates, sums)
        return sums

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        edges, num_edges, states, gates = ctx.saved_tensors
        to_states = torch.zeros_like(states)
        to_gates = torch.zeros(_LANES, *gates.shape)
        _send_back(edges, num_edges, states, gates, upstream.contiguous(), to_states, to_gates)
        return to_states, to_gates.sum(dim=0), None, None


def pass_messages(states: Tensor, gates: Tensor, subgraphs: Subgraphs) -> Tensor:
    """Sum, over the edges that lead to each node, its start's ``(b, m, d)`` state times its label's ``(d,)`` gate."""
    return _PassMessages.apply(states.contiguous(), gates.contiguous(), subgraphs.edges, subgraphs.num_edges)
