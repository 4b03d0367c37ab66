"""Random walks from a node, at a bounded cost."""

import numpy as np
from numba import prange
from torch import Tensor

from .launch import helper, kernel
from .passes import scratch, zeros
from .paths import Neighbours, copy_set
from .tokens import Asked

Array = np.ndarray


@helper
def is_hidden(node: int, end: int, label: int, anchor: int, asked_label: int, hidden: int) -> bool:
    """Tell whether an edge is the one that a query passes over, in either direction."""
    return (node == anchor and end == hidden and label == asked_label) or (
        node == hidden and end == anchor and label == asked_label ^ 1
    )


@helper
def take_step(
    budget: int,
    neighbours: Neighbours,
    anchor: int,
    label: int,
    hidden: int,
    nodes: Array,
    chances: Array,
    next_nodes: Array,
    next_chances: Array,
) -> int:
    """Move the chances of these nodes one step on, and return how many ``next_nodes`` then lists.

    A walk ends where it would put less than ``1 / budget`` on each edge, so a step follows at most so many edges.
    """
    ends, offsets, labels = neighbours
    count = 0
    for node in nodes:
        is_touched = node == hidden or (node == anchor and hidden >= 0)
        share = chances[node] / max(1, offsets[node + 1] - offsets[node] - is_touched)
        chances[node] = 0
        if share * budget < 1:
            continue
        for edge in range(offsets[node], offsets[node + 1]):
            end = ends[edge]
            if not (is_touched and is_hidden(node, end, labels[edge], anchor, label, hidden)):
                next_nodes[count] = end
                count += next_chances[end] == 0
                next_chances[end] += share
    return count


@kernel
def _walk(
    parts: int, budget: int, neighbours: Neighbours, asked: Asked, wanted: Array, all_chances: Array, found: Array
) -> None:
    for part in prange(parts):
        chances = all_chances[part]
        nodes = np.empty((2, 2 * budget), dtype=np.int64)
        for row in range(part, len(asked.anchors), parts):
            anchor = asked.anchors[row]
            nodes[0, 0] = anchor
            chances[0, anchor] = 1
            count = 1
            for step in range(len(found) + 1):
                now = step % 2
                then = 1 - step % 2
                count = take_step(
                    budget,
                    neighbours,
                    anchor,
                    asked.labels[row],
                    asked.hidden[row],
                    nodes[now, :count],
                    chances[now],
                    nodes[then],
                    chances[then],
                )
                if step:
                    copy_set(chances[then], nodes[then, :count], wanted, found[step - 1, row])
            last = (len(found) + 1) % 2
            for node in nodes[last, :count]:
                chances[last, node] = 0


def walk_chances(neighbours: Neighbours, asked: Asked, nodes: Tensor, longest: int, budget: int) -> Tensor:
    """Return the chances to be at ``(n,)`` sorted nodes after 2 to ``longest`` steps: ``(longest - 1, b, n)``."""
    found = zeros(longest - 1, len(asked.anchors), len(nodes))
    _walk(budget, neighbours, asked, nodes.contiguous(), scratch(2, len(neighbours.offsets)), found)
    return found
