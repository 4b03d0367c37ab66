"""The ways from one node to another: the short ones with their rules' counts, and one longer chain."""

from typing import NamedTuple

import numpy as np
import torch

from .paths import SMOOTHING, PathIndex

#: An edge is a start, a label and an end.
Edge = tuple[int, int, int]
#: The search between two nodes takes at most so many steps, which is some milliseconds.
MAX_STEPS = 200_000
#: A longer chain is sought through so many neighbours of each end, those with the fewest edges, in so many steps each.
_CHAIN_NEIGHBOURS = 12
_CHAIN_STEPS = 500


class Routes(NamedTuple):
    """The patterns of one or two steps that join two nodes, and that have a rule for some label."""

    patterns: np.ndarray
    #: For each, the middle node with the fewest edges or -1, and the number of such paths.
    middles: np.ndarray
    counts: np.ndarray
    #: The counts of its rule, without these paths.
    hits: np.ndarray
    trials: np.ndarray
    #: Whether the search stopped at its bound.
    cut: bool

    @property
    def confidences(self) -> np.ndarray:
        """That of each rule."""
        return self.hits / (self.trials + SMOOTHING)


def edges_along(index: PathIndex, pattern: int, start: int, middle: int, end: int) -> list[Edge]:
    """Return the one or two edges of a path."""
    first, second = divmod(pattern, index.stop + 1)
    return [(start, first, end)] if second == index.stop else [(start, first, middle), (middle, second, end)]


def routes_between(index: PathIndex, edge: Edge, is_known: bool, is_counted: bool = True) -> Routes:
    """Find the paths between the ends of an edge, which may be a known one.

    :param is_counted: whether the start's paths are among the rules' trials. A guest's are not.
    """
    start, label, end = edge
    found = index.between(torch.tensor([start]), torch.tensor([end]), MAX_STEPS)
    middles = found.middles.numpy()
    by_hub = np.argsort(index.degrees.numpy()[middles], kind="stable")
    patterns, firsts, counts = np.unique(found.patterns.items.numpy()[by_hub], return_index=True, return_counts=True)
    of_rules, offsets = (part.numpy() for part in index.rules)
    first, stop = offsets[label : label + 2]
    rules = first + np.searchsorted(of_rules[first:stop], patterns)
    listed = np.flatnonzero(rules < stop)
    listed = listed[of_rules[rules[listed]] == patterns[listed]]
    own = counts[listed]
    # These paths were counted as trials if their start has the label at all.
    trials = index.trials.numpy()[rules[listed]] - own * (is_counted and index.has_label(start, label))
    hits = index.hits.numpy()[rules[listed]] - own * is_known
    return Routes(patterns[listed], middles[by_hub[firsts[listed]]], own, hits, trials, bool(found.cut))


def _first_steps(index: PathIndex, node: int, other: int) -> list[list[Edge]]:
    """Return no step, and then each single one to some neighbours that are no hubs."""
    nodes, offsets, labels = (part.numpy() for part in index.neighbours)
    own = slice(offsets[node], offsets[node + 1])
    chosen = np.argsort(index.degrees.numpy()[nodes[own]], kind="stable")[:_CHAIN_NEIGHBOURS]
    steps = zip(labels[own][chosen].tolist(), nodes[own][chosen].tolist(), strict=True)
    return [[], *([(node, label, end)] for label, end in steps if end != other)]


def chain_between(index: PathIndex, start: int, end: int) -> list[Edge]:
    """Return a short chain of two to four edges that avoids hubs, or none."""
    pairs = [(first, last) for first in _first_steps(index, start, end) for last in _first_steps(index, end, start)]
    starts = [first[0][2] if first else start for first, _ in pairs]
    ends = [last[0][2] if last else end for _, last in pairs]
    found = index.between(torch.tensor(starts), torch.tensor(ends), _CHAIN_STEPS)
    rows = found.patterns.rows().numpy()
    middles = found.middles.numpy()
    places = np.flatnonzero((middles >= 0) & (middles != start) & (middles != end))
    if not len(places):
        return []
    lengths = np.array([len(first) + len(last) for first, last in pairs])[rows[places]]
    best = places[np.lexsort((index.degrees.numpy()[middles[places]], lengths))[0]]
    row = rows[best]
    first, last = pairs[row]
    inner = edges_along(index, int(found.patterns.items[best]), starts[row], int(middles[best]), ends[row])
    return [*first, *inner, *((to, label ^ 1, source) for source, label, to in last)]
