"""How often each pattern of path comes with each relation in the known facts."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.known import Known, equal_ranges
from ..kernels.passes import zeros
from ..kernels.paths import Fans, Neighbours, Paths, count_paths, count_trials, list_paths
from ..kernels.segments import Segments, blocks_of, offsets_of
from .index import FactIndex

#: A rule's confidence is ``hits / (trials + SMOOTHING)``, so that two hits in two trials are no certainty.
SMOOTHING = 5
#: Where more than this share of the edges has changed, their triangles are most of the graph's.
_MAX_CHANGED_SHARE = 0.01


class _Tally(NamedTuple):
    """Sorted keys, and a count for each that is not zero."""

    keys: np.ndarray
    counts: np.ndarray

    def plus(self, other: _Tally) -> _Tally:
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        return _Tally(keys[counts != 0], counts[counts != 0])

    def minus(self, other: _Tally) -> _Tally:
        return self.plus(_Tally(other.keys, -other.counts))


def index_edges(edges: Tensor, num_nodes: int, stop: int) -> tuple[Neighbours, Fans]:
    """Sort ``(n, 3)`` edges, each a start below ``num_nodes``, a label below ``stop`` and an end, in both ways."""
    starts, labels, ends = edges.T
    by_end = FactIndex(starts, ends, labels, num_nodes)
    by_label = FactIndex(starts, labels, ends, num_nodes)
    labels, offsets = by_label.seconds
    opens_fan = torch.ones(len(labels) + 1, dtype=torch.bool)
    torch.ne(labels[1:], labels[:-1], out=opens_fan[1:-1])
    opens_fan[offsets] = True
    fan_starts = opens_fan.nonzero()[:, 0]
    fans = Fans(labels[fan_starts[:-1]], torch.searchsorted(fan_starts, offsets), by_label.answers, fan_starts)
    return Neighbours(*by_end.seconds, by_end.answers), fans


def _both_ways(triples: Tensor) -> Tensor:
    """Return the ``(2n, 3)`` edges of those facts that are no loops."""
    heads, relations, tails = triples[triples[:, 0] != triples[:, 2]].T
    edges = torch.empty(3, 2, len(heads), dtype=torch.long)
    edges[0, 0] = edges[2, 1] = heads
    edges[2, 0] = edges[0, 1] = tails
    edges[1, 0] = 2 * relations
    edges[1, 1] = 2 * relations + 1
    return edges.flatten(1).T


class PathIndex:
    """The edges of a graph, and its rules.

    Relation r has the labels 2r and, backwards, 2r + 1. A rule's *trials* are the paths of its pattern that start at
    a node with some edge of its label. Its *hits* are those whose ends that label joins. No path visits a node twice,
    so a fact is never part of its own two-step paths, and loops are left out.
    """

    def __init__(self, triples: Tensor, num_nodes: int, num_relations: int) -> None:
        self.stop = 2 * num_relations
        self.neighbours, self.fans = index_edges(_both_ways(triples), num_nodes, self.stop)

    @functools.cached_property
    def degrees(self) -> Tensor:
        """The number of edges of each node."""
        return self.neighbours.offsets.diff()

    @functools.cached_property
    def fan_sizes(self) -> Tensor:
        """The number of edges in each fan."""
        return self.fans.starts.diff()

    @functools.cached_property
    def label_sizes(self) -> Tensor:
        """The number of edges of each label."""
        return self.neighbours.labels.bincount(minlength=self.stop)

    @functools.cached_property
    def label_starts(self) -> Tensor:
        """The number of nodes that have an edge of each label."""
        return self.fans.labels.bincount(minlength=self.stop)

    def fans_of(self, nodes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the range of fans of ``(b,)`` nodes and labels. It holds one fan or none."""
        return equal_ranges(Segments(self.fans.labels, self.fans.offsets), nodes, labels)

    @functools.cached_property
    def _narrow_labels(self) -> np.ndarray:
        """The fans' labels in as few bytes as hold them, which are quicker to search."""
        return self.fans.labels.numpy().astype(np.min_scalar_type(self.stop))

    def sizes_of(self, label: int) -> Tensor:
        """Return each node's number of edges of one label."""
        fans = torch.from_numpy(np.flatnonzero(self._narrow_labels == label))
        sizes = zeros(len(self.fans.offsets) - 1)
        nodes = torch.searchsorted(self.fans.offsets, fans, right=True) - 1
        sizes[nodes] = (self.fans.starts[fans + 1] - self.fans.starts[fans]).float()
        return sizes

    def ends_of(self, nodes: Tensor, labels: Tensor) -> Known:
        """Return where the edges of ``(b,)`` nodes and labels lead."""
        first, last = self.fans_of(nodes, labels)
        return Known(self.fans.ends, self.fans.starts[first], self.fans.starts[last])

    @functools.cached_property
    def tokens(self) -> Tensor:
        """For each edge of the fans, the fan of its twin: that lists all who have this label to this end."""
        labels = Segments(self.fans.ends, self.fans.starts).spread(self.fans.labels)
        return self.fans_of(self.fans.ends, labels.bitwise_xor_(1))[0].clone()

    def between(self, heads: Tensor, tails: Tensor, limit: int = 2**62) -> Paths:
        """List the paths between ``(b,)`` pairs of nodes."""
        return list_paths(self.neighbours, self.stop, heads, tails, limit)

    def steps(self, patterns: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first and second label of patterns. A single step's second is ``stop``."""
        return patterns // (self.stop + 1), patterns % (self.stop + 1)

    def backwards(self, patterns: Tensor) -> Tensor:
        """Return the patterns of the same paths, walked from their other end."""
        first, second = self.steps(patterns)
        base = self.stop + 1
        return torch.where(second == self.stop, (first ^ 1) * base + second, (second ^ 1) * base + (first ^ 1))

    @functools.cached_property
    def _forward_hits(self) -> _Tally:
        """The hits of each rule of a forward label, whose key is the label followed by the pattern."""
        forward = self.neighbours.labels % 2 == 0
        heads = Segments(*self.neighbours[:2]).rows()[forward]
        tails = self.neighbours.nodes[forward]
        labels = self.neighbours.labels[forward]
        counts = count_paths(self.neighbours, self.stop, heads, tails)
        size = (self.stop + 1) ** 2
        total = _Tally(*np.zeros((2, 0), dtype=np.int64))
        for rows in blocks_of(counts, 2**22):
            paths = list_paths(self.neighbours, self.stop, heads[rows], tails[rows], counts=counts[rows]).patterns
            keys = paths.spread(labels[rows] * size) + paths.items
            total = total.plus(_Tally(*np.unique(keys.numpy(), return_counts=True)))
        return total

    def _edges_between(self, pairs: Tensor) -> Tensor:
        """Return the ``(m, 3)`` facts that join ``(n, 2)`` pairs of nodes, in either direction."""
        starts, ends = torch.cat([pairs, pairs.flip(1)]).T.contiguous()
        first, last = equal_ranges(Segments(*self.neighbours[:2]), starts, ends)
        edges = Segments.from_ranges(first, last - first)
        labels = self.neighbours.labels[edges.items]
        facts = torch.stack([edges.spread(starts), labels // 2, edges.spread(ends)], dim=1)
        return facts[labels % 2 == 0]

    def _hits_through(self, pairs: Tensor) -> _Tally:
        """Count the hits whose fact or path has an edge between one of ``(n, 2)`` pairs of nodes."""
        size = len(self.degrees)
        found = self.between(*pairs.T)
        corners = pairs[found.patterns.rows()]
        sides = torch.stack([corners.flatten(), found.middles.repeat_interleave(2)], dim=1)
        sides = sides[sides[:, 1] >= 0]
        own, others = (part.amin(dim=1).mul(size).add(part.amax(dim=1)).unique() for part in (pairs, sides))
        own, others = (
            self._edges_between(torch.stack([keys // size, keys % size], dim=1))
            for keys in (own, others[~torch.isin(others, own)])
        )
        around, apart = (PathIndex(facts, size, self.stop // 2) for facts in (torch.cat([own, others]), others))
        return around._forward_hits.minus(apart._forward_hits)

    def take_over_hits(self, former: PathIndex, former_pairs: Tensor, pairs: Tensor) -> None:
        """Correct the hits that another index has counted, where that is quicker than to count them all again.

        :param former_pairs: the ``(n, 2)`` pairs of nodes whose edges differ between the two, by the other's numbers.
        :param pairs: the same by this one's. Each list leaves out the nodes that its index has not got.
        """
        if "_forward_hits" in vars(former) and len(pairs) <= _MAX_CHANGED_SHARE * len(self.neighbours.nodes):
            lasting = former._forward_hits.minus(former._hits_through(former_pairs))
            self._forward_hits = lasting.plus(self._hits_through(pairs))

    @functools.cached_property
    def _rules(self) -> tuple[Segments, Tensor]:
        keys, hits = map(torch.from_numpy, self._forward_hits)
        labels = keys // (self.stop + 1) ** 2
        patterns = keys % (self.stop + 1) ** 2
        other = patterns != labels * (self.stop + 1) + self.stop  # Each fact is a path between its own ends.
        labels = labels[other]
        patterns = patterns[other]
        hits = hits[other]
        labels = torch.cat([labels, labels + 1])
        patterns = torch.cat([patterns, self.backwards(patterns)])
        order = (labels * (self.stop + 1) ** 2 + patterns).argsort()
        return Segments(patterns[order], offsets_of(labels.bincount(minlength=self.stop))), hits.repeat(2)[order]

    @property
    def rules(self) -> Segments:
        """For each label, the sorted patterns that have a hit."""
        return self._rules[0]

    @property
    def hits(self) -> Tensor:
        """The hits of each rule."""
        return self._rules[1]

    @functools.cached_property
    def trials(self) -> Tensor:
        """The trials of each rule."""
        return count_trials(self.neighbours, self.fans, self.stop, self.rules)

    @property
    def counts(self) -> dict[str, Tensor]:
        """What has been counted of the rules, for :meth:`restore`. Counting takes longer than all other indexing."""
        if "trials" not in vars(self):
            return {}
        keys, hits = map(torch.from_numpy, self._forward_hits)
        return {"keys": keys, "hits": hits, "trials": self.trials}

    def restore(self, counts: Mapping[str, Tensor]) -> None:
        """Take the :attr:`counts` of an index of the same facts."""
        if counts:
            self._forward_hits = _Tally(counts["keys"].numpy(), counts["hits"].numpy())
            self.trials = counts["trials"]

    def has_label(self, node: int, label: int) -> bool:
        """Tell whether a node has an edge of this label."""
        start, stop = self.fans.offsets.numpy()[node : node + 2]
        return label in self.fans.labels.numpy()[start:stop]
