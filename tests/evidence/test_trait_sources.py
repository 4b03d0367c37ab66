"""The sources that read words and numbers or follow links: against plain formulas, and on planted rules."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import torch
from dataset_helpers import notes, read

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.evidence.catalogue import SOURCES
from pykeen_crosse_eav.evidence.descriptions import describe
from pykeen_crosse_eav.evidence.source import Knowledge
from pykeen_crosse_eav.graph.graph import Graph
from pykeen_crosse_eav.graph.guests import GuestGraph, edges_of
from pykeen_crosse_eav.graph.queries import TAIL, batches_of
from pykeen_crosse_eav.kernels.classifiers import descend_softmax
from pykeen_crosse_eav.ranking.assembly import graph_of

NAMES = ["words", "regression", "numbers", "spreading", "surroundings"]


def circles(size=360, seed=0):
    """Rows in three circles, which show in the links and in the notes. A row's zone shows in two numbers together."""
    random = np.random.default_rng(seed)
    circle = np.arange(size) % 3
    north, east = random.uniform(-1, 1, (2, size)).round(4)
    table = pd.DataFrame({"id": [f"r{row}" for row in range(size)], "north": north, "east": east})
    table["note"] = [f"word{own}x{random.integers(12)} and filler{row}" for row, own in enumerate(circle)]
    table["circle"] = [f"circle {own}" for own in circle]
    table["zone"] = np.where((north > 0.13) == (east > -0.21), "even", "odd")
    table["noise"] = random.choice(["heads", "tails"], size)
    starts = np.arange(size).repeat(3)
    ends = (starts + 3 * random.integers(1, size // 3, len(starts))) % size
    links = pd.DataFrame({"head": table["id"].to_numpy()[starts], "relation": "knows", "tail": [f"r{e}" for e in ends]})
    return eav.read_dataset(links, table=table, split=(0, 0.2), quiet=True)


@pytest.fixture(scope="module")
def dataset():
    return circles()


def trained(name, factory):
    source = SOURCES[name](Knowledge(graph_of(None, factory), None))
    source.learn(1)
    return source


def ask(source, factory, column, hides=False):
    facts = factory.mapped_triples
    (queries,) = batches_of(source.graph, facts[facts[:, 1] == factory.relation_to_id[column]], TAIL, hides)
    return queries, source.survey(queries)


def accuracy(queries, features):
    best = next(iter(features.values())).argmax(dim=1)
    return float((queries.candidates[best] == queries.triples[:, TAIL]).float().mean())


@pytest.mark.parametrize("name", NAMES)
def test_a_source_finds_what_is_planted_and_no_hidden_fact_vouches_for_itself(dataset, name):
    source = trained(name, dataset.training)
    queries, features = ask(source, dataset.testing, "zone" if name == "numbers" else "circle")
    if name == "numbers":  # Where both are known.
        has_both = torch.from_numpy(~np.isnan(source.graph.traits.numbers[queries.anchors]).any(axis=1))
        features = {"vote": features["vote"][has_both]}
        (queries,) = batches_of(source.graph, queries.triples[has_both], TAIL)
    assert accuracy(queries, features) > 0.88
    assert accuracy(*ask(source, dataset.training, "noise", hides=True)) < 0.6


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_guest_with_the_facts_of_an_entity_gets_its_features(dataset, name):
    source = trained(name, dataset.training)
    graph = source.graph
    queries, features = ask(source, dataset.testing, "circle")
    count = graph.schema.num_entities
    guests = GuestGraph(graph, edges_of(graph.triples, graph.schema), count, graph.traits)
    (hosted,) = batches_of(guests, queries.triples + torch.tensor([guests.first, 0, 0]), TAIL)
    torch.testing.assert_close(source.hosting(guests).survey(hosted), features, atol=1e-4, rtol=1e-4)


def test_the_vote_by_words(dataset):
    source = trained("words", dataset.training)
    queries, features = ask(source, dataset.testing, "noise")
    words = source.graph.traits.words.toarray().astype(float)
    vectors = words * np.log1p(len(words) / words.sum(axis=0))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    sums = (vectors[queries.anchors] @ vectors.T) ** 3 @ source.graph.holdings.toarray()[:, queries.pairs]
    expected = np.log1p(sums / (sums.sum(axis=1, keepdims=True) + 0.002) / 0.002)
    np.testing.assert_allclose(features["vote"], expected, atol=1e-4)


def test_spreading(dataset):
    source = trained("spreading", dataset.training)
    queries, features = ask(source, dataset.testing, "noise")
    links = np.zeros((source.graph.schema.num_entities,) * 2)
    heads, _, tails = source.graph.links.T
    links[heads, tails] = links[tails, heads] = 1
    scales = np.maximum(links.sum(axis=1), 1) ** -0.5
    steps = scales[:, None] * links * scales
    known = source.graph.holdings.toarray()[:, queries.pairs]
    reached = sum(0.7**count * np.linalg.matrix_power(steps, count + 1) for count in range(20))[queries.anchors] @ known
    expected = np.log1p(reached / np.maximum(reached.sum(axis=1, keepdims=True), 1e-30) / 0.002)
    np.testing.assert_allclose(features["near"], expected - expected.min(axis=1, keepdims=True), atol=1e-4)


def test_the_descent_is_adagrad(dataset):
    rows = describe(graph_of(None, dataset.training)).matrix[10:60]
    wanted = np.random.default_rng(0).integers(1, 3, (50, 4)).astype(np.float32)
    weights = np.zeros((rows.shape[1], 4), dtype=np.float32)
    squares = np.ones(len(weights), dtype=np.float32)
    plain, plain_squares = weights.astype(float), squares.astype(float)
    descend_softmax(rows.indptr, rows.indices, rows.data, wanted, np.arange(50), 0.5, squares, weights)
    for step, (row, own) in enumerate(zip(rows.toarray(), wanted, strict=True)):
        gradient = np.outer(row, own - own.sum() * scipy.special.softmax(row @ plain))
        plain_squares += (gradient**2).sum(axis=1)
        plain += 0.5 * (1 - step / 50) * gradient / np.sqrt(plain_squares)[:, None]
    np.testing.assert_allclose(weights, plain, atol=2e-3)


def test_words_tell_the_target_of_a_reference():
    table = notes(300)[["id", "note", "topic"]]
    table = pd.concat([table, pd.DataFrame({"id": ["food", "sport", "music"]})])
    dataset = read(table, references=["topic"], targets=["topic"])
    as_links = Graph(dataset.training, eav.Schema.from_factory(dataset.training, attributes=[]))
    source = SOURCES["regression"](Knowledge(as_links, None))
    source.learn(1)
    assert accuracy(*ask(source, dataset.testing, "topic")) > 0.95


@pytest.fixture(scope="module")
def fitted():
    return eav.fit(read(notes(400), targets=["topic"]), epochs=5).refit()


def test_rows_are_answered_from_the_text_that_they_have_now(fitted):
    known = notes(400).assign(topic=None, shop=None)
    other = notes(400, seed=1)
    edited = fitted.fill_table(known.assign(note=other["note"]), quiet=True)
    assert (edited["topic"] == other["topic"]).mean() > 0.95
    assert edited["shop"].isna().all()
    only_text = fitted.fill_table(other[["note"]].assign(topic=None), quiet=True)
    assert (only_text["topic"] == other["topic"]).mean() > 0.95
    without_column = fitted.fill_table(known[["id", "topic"]], quiet=True)
    assert (without_column["topic"] == notes(400)["topic"]).mean() > 0.95


def test_the_classifiers_are_saved_and_follow_the_entities_through_an_update(fitted, tmp_path):
    table = notes(400, seed=1).assign(topic=None)
    before = fitted.fill_table(table, quiet=True)
    fitted.save(tmp_path / "model")
    pd.testing.assert_frame_equal(eav.load(tmp_path / "model").fill_table(table, quiet=True), before)
    facts = fitted.labels.frame(fitted.graph.triples)
    updated = fitted.without_facts(facts[facts["tail"] == "food"])
    after = updated.fill_table(table, min_probability=0, quiet=True)["topic"]
    assert "food" not in set(after)
    assert (after == before["topic"])[before["topic"] != "food"].mean() > 0.95
