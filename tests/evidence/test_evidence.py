"""Each source against a plain formula on random small graphs, and the networks on planted rules."""

import collections
import itertools
import math
import unittest.mock

import numpy as np
import pytest
import torch
from graph_helpers import NODES, RELATIONS, edges_of, graph_of, graphs, paths_of, rules_of, tokens_of
from helpers import dataset_of
from hypothesis import given
from hypothesis import strategies as st

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.evidence.catalogue import SOURCES
from pykeen_crosse_eav.evidence.source import Knowledge
from pykeen_crosse_eav.graph.graph import Graph
from pykeen_crosse_eav.graph.queries import HEAD, RELATION, TAIL, batches_of
from pykeen_crosse_eav.kernels.shortlist import mark_best
from pykeen_crosse_eav.kernels.subgraphs import extract_subgraphs, pass_messages
from pykeen_crosse_eav.kernels.tokens import Asked

pytestmark = pytest.mark.usefixtures("two_threads")

EVERY_TRIPLE = torch.tensor(list(itertools.product(range(NODES), range(RELATIONS), range(NODES))))
ANCHORS_AND_LABELS = list(itertools.product(range(NODES), range(2 * RELATIONS)))


def all_features(source, queries):
    shortlist = torch.arange(len(queries.candidates)).expand(len(queries), -1).contiguous()
    with torch.no_grad():
        surveyed = source.survey(queries)
        return surveyed | source.inspect(queries, shortlist, surveyed)


def feature(name, facts):
    """Return a feature as anchors × labels × candidates."""
    source_name, own = name.split(".")
    graph, found = graph_of(facts), torch.zeros(NODES, 2 * RELATIONS, NODES, dtype=torch.float64)
    source = SOURCES[source_name](Knowledge(graph, None))
    for column in (HEAD, TAIL):
        for queries in batches_of(graph, EVERY_TRIPLE[EVERY_TRIPLE[:, column] == 0], column):
            found[queries.anchors, queries.labels] = all_features(source, queries)[own].double()
    return found


def check(name, facts, formula, tolerance=1e-4):
    expected = [[formula(anchor, label, end) for end in range(NODES)] for anchor, label in ANCHORS_AND_LABELS]
    expected = torch.tensor(expected, dtype=torch.float64).view(NODES, -1, NODES)
    torch.testing.assert_close(feature(name, facts), expected, atol=tolerance, rtol=tolerance)


@given(graphs)
def test_paths_and_loops(facts):
    squares = collections.Counter()
    for ((label, pattern), (hits, trials)), (a, found, b) in itertools.product(
        rules_of(facts).items(), paths_of(facts)
    ):
        squares[a, label, b] += (found == pattern) * (hits / (trials + 5)) ** 2
    check("paths.confidence", facts, lambda *edge: math.log1p(math.sqrt(squares[edge]) / 0.03))

    def loop(anchor, label, end):
        loops = [head == tail for head, relation, tail in facts if relation == label // 2]
        return (anchor == end) * math.log((sum(loops) + 1) / (len(loops) + 1))

    check("loops.share", facts, loop)
    graph = graph_of(facts)
    (queries,) = batches_of(graph, EVERY_TRIPLE[EVERY_TRIPLE[:, RELATION] == 0], RELATION)
    expected = [[squares[h, 2 * r, t] for r in range(RELATIONS)] for h, _, t in queries.triples.tolist()]
    found = SOURCES["paths"](Knowledge(graph, None)).survey(queries)["confidence"]
    torch.testing.assert_close(found, (torch.tensor(expected).float().sqrt() / 0.1).log1p())


@given(graphs)
def test_priors_and_linked_already(facts):
    edges = edges_of(facts)
    check("priors.count", facts, lambda _, label, end: math.log1p(sum(edge[1:] == (label, end) for edge in edges)))
    check("priors.degree", facts, lambda _, __, end: math.log1p(sum(edge[2] == end for edge in edges)))
    check(
        "linked.facts",
        facts,
        lambda anchor, label, end: math.log1p(sum(e[::2] == (anchor, end) and e[1] != label for e in edges)),
    )


@given(graphs)
def test_ridge_predicts_each_entity_by_a_regression_on_the_others(facts):
    tokens = tokens_of(edges_of(facts))
    every = sorted(set().union(*tokens))

    def score(start, label, end):
        others = [node for node in range(NODES) if node != start and label in dict(tokens[node])]
        if label not in dict(tokens[start]) or not others:
            return 0.0
        scales = [1 if own == label else 0 if own == label ^ 1 else 0.5**0.5 for own, _ in every]
        own, *rows = np.array([[token in tokens[node] for token in every] for node in (start, *others)]) * scales
        rows = np.array(rows)
        weights = np.linalg.solve(rows @ rows.T + 100 * np.eye(len(rows)), rows @ own)
        return math.asinh(weights @ [(label, end) in tokens[node] for node in others] / 0.02)

    with unittest.mock.patch("pykeen_crosse_eav.evidence.ridge._MIN_EDGES", 1):
        check("ridge.of_anchor", facts, score, 1e-3)  # The weights are kept in half precision.
        check("ridge.of_candidate", facts, lambda anchor, label, end: score(end, label ^ 1, anchor), 1e-3)


@given(graphs)
def test_roles(facts):
    tokens = tokens_of(edges_of(facts))
    roles = [{label for label, _ in own} for own in tokens]

    def faded(shares):
        return math.log1p(sum(shares) / max(1, len(shares)) / 1e-3)

    def shares(groups, end, role, of_role):
        for group in groups[end]:
            others = [node for node in range(NODES) if group in groups[node] and node != end]
            if not of_role(group):
                yield sum(role in roles[node] for node in others) / (len(others) + 5)

    def by_roles(_, label, end):
        return faded(list(shares(roles, end, label ^ 1, lambda role: role == label ^ 1)))

    def by_facts(_, label, end):
        return faded(list(shares(tokens, end, label ^ 1, lambda token: token[0] == label ^ 1)))

    def by_neighbours(_, label, end):
        return faded([label ^ 1 in roles[node] for node in {node for _, node in tokens[end]}])

    for formula in (by_roles, by_facts, by_neighbours):
        check(f"roles.{formula.__name__}", facts, formula)


@given(graphs, st.sampled_from(["best", "second", "fifth", "noisy_or"]))
def test_rules_with_constants(facts, summary):
    tokens = tokens_of(edges_of(facts))

    def confidences(node, answer, counts):
        """Of the rules from a node's tokens to the token `answer`, among the others that count."""
        for token in tokens[node] - {answer}:
            holders = [own for other, own in enumerate(tokens) if token in own and other != node and counts(own)]
            yield sum(answer in own for own in holders) / (len(holders) + 5)

    def summed_up(found):
        best = sorted(found, reverse=True) + [0] * 5
        summaries = {"best": best[0], "second": best[1], "fifth": best[4], "noisy_or": -np.log1p(-np.array(best)).sum()}
        return math.log1p(summaries[summary] / 0.01)

    def of_anchor(anchor, label, end):
        return summed_up(confidences(anchor, (label, end), lambda own: any(token[0] == label for token in own)))

    check(f"rules.anchor_{summary}", facts, of_anchor)
    check(
        f"rules.candidate_{summary}",
        facts,
        lambda anchor, label, end: summed_up(confidences(end, (label ^ 1, anchor), lambda own: True)),
    )


@given(graphs)
def test_the_neighbours_vote(facts):
    tokens = tokens_of(edges_of(facts))
    holders = collections.Counter(token for own in tokens for token in own)

    def weight(some):
        return sum(math.log1p(NODES / holders[token]) ** 2 for token in some)

    def vote(anchor, label, end):
        voters = [own for node, own in enumerate(tokens) if node != anchor and any(t[0] == label for t in own)]
        squares = [weight(own & tokens[anchor]) ** 2 / weight(own) for own in voters]
        share = sum(square for square, own in zip(squares, voters, strict=True) if (label, end) in own)
        return math.log1p(share / sum(squares) / 0.02) if share else 0

    check("neighbours.vote", facts, vote)


@given(graphs, st.integers(2, 4))
def test_walks(facts, steps):
    counts = np.zeros((NODES, NODES))
    for start, _, end in edges_of(facts):
        counts[start, end] += 1
    chances = np.linalg.matrix_power(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), steps)
    found = feature(f"walks.{steps}_steps", facts)[:, 0].expm1() / 32768
    # A walk ends where its chance is too small to follow.
    torch.testing.assert_close(found, torch.from_numpy(chances), atol=2e-3, rtol=0)


@given(graphs, st.sampled_from(["priors", "linked", "rules", "walks", "link_network"]), st.data())
def test_a_hidden_fact_counts_as_little_as_an_unknown_one(facts, name, data):
    fact = data.draw(st.sampled_from(sorted(facts)))
    if fact[0] == fact[2] or len(facts) == 1:
        return
    found = []
    for known, hides in ((facts, True), (facts - {fact}, False)):
        torch.manual_seed(0)
        source = SOURCES[name](Knowledge(graph := graph_of(known), None)).eval()
        (queries,) = batches_of(graph, torch.tensor([fact]), TAIL, hides)
        features = all_features(source, queries)
        found.append({own: value[0, fact[2]] for own, value in features.items() if own[0] != "_" and own != "back"})
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=200), st.integers(1, 20))
def test_the_best_few_leave_out_a_tie_at_the_cut(row, count):
    scores, flags = (torch.tensor([column]) for column in zip(*row, strict=True))
    mark_best(scores.float(), flags, False, count, chosen := torch.zeros_like(flags))
    open_scores = [score for score, flag in row if not flag]
    assert chosen[0].tolist() == [not flag and sum(s >= score for s in open_scores) <= count for score, flag in row]


@given(graphs, st.integers(2, 8))
def test_subgraphs_and_their_messages(facts, size):
    edges, fact = edges_of(facts), min(facts)
    asked = Asked(*torch.tensor([[fact[0]], [2 * fact[1]], [fact[2]]]))
    subgraphs = extract_subgraphs(graph_of(facts).paths.neighbours, asked, size, 100, 2**14)
    nodes, listed = subgraphs.nodes[0].tolist(), subgraphs.edges[0, : subgraphs.num_edges[0]].long()
    assert nodes[0] == fact[0]
    inside = {edge for edge in edges - edges_of({fact}) if {edge[0], edge[2]} <= set(nodes)}
    assert {(nodes[start], label, nodes[end]) for start, label, end in listed.tolist()} == inside
    given = [torch.randn(1, size, 32, requires_grad=True), torch.randn(2 * RELATIONS, 32, requires_grad=True)]
    states, gates = (tensor.double() for tensor in given)
    plain = torch.zeros_like(states).index_add(1, listed[:, 2], states[:, listed[:, 0]] * gates[listed[:, 1]]).float()
    upstream = torch.randn_like(plain)
    outcomes = [
        [sums, *torch.autograd.grad(sums, given, upstream)] for sums in (pass_messages(*given, subgraphs), plain)
    ]
    torch.testing.assert_close(*outcomes, atol=1e-5, rtol=1e-5)


def accuracy(name, dataset, column, epochs):
    """Return a source's share of right first answers on the test facts, before and after it learns."""
    graph = Graph(dataset.training, eav.Schema.from_factory(dataset.training))
    source, shares = SOURCES[name](Knowledge(graph, None)).eval(), []
    for _ in range(2):
        right = []
        for queries in batches_of(graph, dataset.testing.mapped_triples, column):
            best = all_features(source, queries)["score"].masked_fill(queries.known, -torch.inf).argmax(dim=1)
            right += (queries.candidates[best] == queries.triples[:, column]).tolist()
        shares.append(np.mean(right))
        if len(shares) == 1:
            source.learn(epochs)
    return shares


def test_the_value_network_learns_from_other_values_and_from_neighbours():
    trades = [f"p{i} trade t{i % 6}" for i in range(240)]
    tools = [f"p{i} tool x{i % 6}" for i in range(240)]
    by_value = dataset_of(trades[30:] + tools, testing=trades[:30], attributes=["trade", "tool"])
    masters = [f"p{i} serves m{i}" for i in range(240)] + [f"m{i} tool x{i % 6}" for i in range(240)]
    by_neighbour = dataset_of(trades[30:] + masters, testing=trades[:30], attributes=["trade", "tool"])
    for dataset in (by_value, by_neighbour):
        before, after = accuracy("value_network", dataset, TAIL, 10)
        assert before < 0.6 < 0.95 < after


def test_the_relation_network_learns_from_paths():
    steps = [f"a{i} s{i % 4} b{i}" for i in range(200)] + [f"b{i} t c{i}" for i in range(200)]
    links = [f"a{i} r{i % 4} c{i}" for i in range(200)]
    before, after = accuracy("relation_network", dataset_of(steps + links[40:], testing=links[:40]), RELATION, 20)
    assert before < 0.6 < 0.95 < after


def test_the_link_network_learns_a_path_of_three_steps():
    chains = [f"{a}{i} {a}{b} {b}{i}" for i in range(100) for a, b in ("ab", "bc", "cd", "ce")]
    links = [f"a{i} far d{i}" for i in range(100)]
    before, after = accuracy("link_network", dataset_of(chains + links[20:], testing=links[:20]), TAIL, 30)
    assert before < 0.6 < 0.95 < after
