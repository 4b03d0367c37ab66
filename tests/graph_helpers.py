"""Random graphs, and plain ways to count what is in them."""

import collections
import itertools

import torch
from hypothesis import strategies as st
from pykeen.triples import CoreTriplesFactory

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.graph.graph import Graph

NODES, RELATIONS = 7, 3


graphs = st.sets(st.tuples(*(st.integers(0, n - 1) for n in (NODES, RELATIONS, NODES))), min_size=1, max_size=40)


def edges_of(facts):
    return {edge for h, r, t in facts if h != t for edge in ((h, 2 * r, t), (t, 2 * r + 1, h))}


def paths_of(facts):
    """List (start, pattern, end) for every path. The second label of a single step is -1."""
    edges = edges_of(facts)
    two = [(a, (first, second), c) for a, first, b in edges for b2, second, c in edges if b == b2 and a != c]
    return [(a, (label, -1), b) for a, label, b in edges] + two


def rules_of(facts):
    edges, hits, trials = edges_of(facts), collections.Counter(), collections.Counter()
    for (a, pattern, b), label in itertools.product(paths_of(facts), range(2 * RELATIONS)):
        if pattern != (label, -1) and any(edge[:2] == (a, label) for edge in edges):
            trials[label, pattern] += 1
            hits[label, pattern] += (a, label, b) in edges
    return {rule: (count, trials[rule]) for rule, count in hits.items() if count}


def graph_of(facts):
    return Graph(CoreTriplesFactory(torch.tensor(sorted(facts)), NODES, RELATIONS), eav.Schema(NODES, RELATIONS))


def tokens_of(edges):
    return [{(label, end) for start, label, end in edges if start == node} for node in range(NODES)]
