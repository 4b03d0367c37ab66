"""Explanations that add up to the prediction's own score."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from graph_helpers import NODES, RELATIONS, edges_of, graph_of, graphs, tokens_of
from helpers import QUIET, dataset_of, labelled
from hypothesis import given
from reading_helpers import read

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.graph.holders import Holders
from pykeen_crosse_eav.graph.queries import TAIL, batches_of
from pykeen_crosse_eav.graph.routes import chain_between
from pykeen_crosse_eav.ranking.combiner import Combiner
from pykeen_crosse_eav.ranking.measuring import measure

PARTS = ["head", "relation", "tail"]
SIZE = 400


def shop():
    """The aisle follows the kind, the brand a word of the name, and the size the weight. The luck follows nothing."""
    random = np.random.default_rng(0)
    kinds, brands = random.integers(4, size=(2, SIZE))
    weights = random.uniform(0, 89.9, SIZE).round(1)
    fillers = random.integers(60, size=(SIZE, 6))
    makers = ["acme", "bolt", "crest", "dune"]
    columns = {
        "id": [f"item {row}" for row in range(SIZE)],
        "name": [" ".join([makers[b], *(f"w{w}" for w in own)]) for b, own in zip(brands, fillers, strict=True)],
        "kind": [f"kind {k}" for k in kinds],
        "aisle": [f"aisle {k}" for k in kinds],
        "brand": [f"brand {b}" for b in brands],
        "weight": weights,
        "size": np.array(["small", "medium", "large"])[(weights // 30).astype(int)],
        "luck": [f"luck {n}" for n in random.integers(5, size=SIZE)],
        "care": np.where(kinds == 0, np.array(["wash", "wipe"])[brands % 2], None),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def table():
    frame = shop()
    for start, column in enumerate(["aisle", "brand", "size"]):
        frame.loc[start:120:3, column] = None
    frame.loc[200, "aisle"] = "aisle 9"
    return frame


@pytest.fixture(scope="module")
def of_table(table):
    return eav.fit(read(table=table), epochs=15, **QUIET).refit()


def assert_adds_up(why, score, probability, known):
    assert (why.score, why.probability) == pytest.approx((score, probability), abs=1e-4)
    assert sum(part.weight for part in why.parts) == pytest.approx(why.score, abs=1e-9)
    assert [part.kind for part in why.parts[-2:]] == ["rest", "baseline"]
    assert {fact for part in why.parts for fact in part.facts} <= known - {why.fact}
    assert all(str(why).count(part.text) == 1 for part in why.parts)


@pytest.mark.parametrize("asked", PARTS)
def test_any_candidate_of_any_query_is_explained_by_its_own_score(predictor, people, asked):
    known = labelled(people.training)
    facts = pd.DataFrame(people.testing.triples, columns=PARTS).drop_duplicates("relation")
    for fact in facts[~facts["relation"].isin(predictor.attributes) | (asked != "relation")].to_dict("records"):
        answers = predictor.predict(**(fact | {asked: None}), k=40, why=True)
        for place in {0, 1, len(answers) - 1}:
            row = answers.iloc[place]
            why = predictor.explain(*row[PARTS], asked=asked)
            assert_adds_up(why, row["score"], row["probability"], known)
            assert row["why"] == why.summary()
            other = answers.iloc[int(place == 0)]
            assert why.runner_up.fact == tuple(other[PARTS])
            assert_adds_up(why.runner_up, other["score"], other["probability"], known)
            assert f"{'runner-up' if place == 0 else 'best answer'} is {other[asked]} " in why.contrast


def test_reasons_take_no_second_scoring_and_change_no_answer(predictor, people, monkeypatch):
    heads, relations, _ = people.testing.triples[::200].T
    plain = predictor.predict(heads, relations, k=35)
    some = {"relations": "language", "entities": people.testing.triples[::20, 0], "quiet": True}
    plain_fills = predictor.complete(**some)
    scored = []
    score = Combiner.score
    monkeypatch.setattr(Combiner, "score", lambda *given: scored.append(len(given[-1])) or score(*given))
    explained = predictor.predict(heads, relations, k=35, why=True)
    assert sum(scored) == len(heads)
    pd.testing.assert_frame_equal(explained.drop(columns="why"), plain)
    for row in explained.iloc[::33].to_dict("records"):
        assert row["why"] == predictor.explain(row["head"], row["relation"], row["tail"]).summary()
    fills = predictor.complete(**some, why=True)
    pd.testing.assert_frame_equal(fills.drop(columns="why"), plain_fills)
    assert fills["why"].iloc[-1] == predictor.explain(*fills.iloc[-1][PARTS]).summary()


def test_the_sources_weights_are_the_combiners_terms_and_leave_nothing_over(predictor, people):
    ranker = predictor.model.ranker
    for queries in batches_of(predictor.graph, people.testing.mapped_triples[::25], TAIL):
        scores, take_apart = ranker.dissect(queries)
        places = scores.topk(2, dim=1).indices
        terms = take_apart(places)
        total = sum(terms.weights.values()) + terms.baseline.unsqueeze(1)
        torch.testing.assert_close(total, ranker.score(queries).gather(1, places), atol=1e-3, rtol=0)
        # A source's weights differ between two candidates as the scores would if no other source told them apart.
        measured = measure(ranker.sources.values(), queries)
        alone = measured._replace(
            everywhere={name: own * name.startswith("paths.") for name, own in measured.everywhere.items()},
            listed={name: own * name.startswith("paths.") for name, own in measured.listed.items()},
        )
        own = ranker.combiners[queries.task].score(alone, queries.labels, ranker.members_for(queries)).gather(1, places)
        torch.testing.assert_close(terms.weights["paths"].diff(), own.diff(), atol=1e-3, rtol=0)


@given(graphs)
def test_the_counts_of_rules_are_exact_and_leave_the_entity_out(facts):
    tokens, holders = tokens_of(edges_of(facts)), Holders(graph_of(facts))
    for node, label, end in ((0, 0, 1), (1, 1, 0), (2, 2 * RELATIONS - 1, 3)):
        own = holders.edges.of(node)
        counts = holders.counts(holders.edges.tokens[own], node, label, end)
        for place, token in enumerate(zip(holders.edges.labels_of(node), holders.edges.ends[own], strict=True)):
            others = [tokens[other] for other in range(NODES) if other != node and token in tokens[other]]
            assert counts.hits[place] == sum((label, end) in held for held in others)
            assert counts.trials[place] == sum(label in dict(held) for held in others)


@given(graphs)
def test_a_chain_is_made_of_known_facts_that_follow_each_other(facts):
    chain = chain_between(graph_of(facts).paths, 0, 1)
    assert set(chain) <= set(edges_of(facts))
    assert [edge[0] for edge in chain] + [1] == [0] * bool(chain) + [edge[2] for edge in chain] + [1] * (not chain)


def test_each_column_is_explained_by_what_drives_it_and_not_by_noise(of_table, table):
    fills = of_table.complete(relations=["aisle", "brand", "size"], quiet=True)
    explained = [of_table.explain(*fact) for fact in fills[PARTS].to_numpy()]
    assert len(explained) > 100
    drivers = {"aisle": {"kind", "care"}, "brand": {"name", "care"}, "size": {"weight", "like numbers"}}
    firsts = [next(part for part in why.parts if part.kind not in ("embedding", "similar")) for why in explained]
    assert (
        np.mean([part.about in drivers[why.fact.relation] for part, why in zip(firsts, explained, strict=True)]) > 0.9
    )
    assert np.mean(["luck" in str(why) for why in explained]) <= 0.05
    why = next(why for why in explained if why.parts[0].about == "kind")
    ((head, _, kind),) = why.parts[0].facts
    likes = table[(table["kind"] == kind) & (table["id"] != head)]["aisle"].dropna()
    assert (why.parts[0].hits, why.parts[0].trials) == ((likes == why.fact.tail).sum(), len(likes))
    assert why.parts[0].text.startswith(f"{head} has kind {kind}, and {why.parts[0].hits} of {len(likes)} such others")


def test_what_speaks_against_an_answer_is_said(of_table, table):
    wrong = next(f"aisle {k}" for k in range(4) if f"kind {k}" != table["kind"][0])
    why = of_table.explain("item 0", "aisle", wrong)
    assert re.search(rf"Against: item 0 has kind {table['kind'][0]}, and 0 of \d+ such others", str(why))
    assert "What most sets the two apart is kind" in why.contrast
    assert json.loads(why.to_json())["runner_up"]["fact"]["tail"] == table["kind"][0].replace("kind", "aisle")


def test_new_rows_get_their_reasons(of_table, table):
    new = table[:30].assign(id=lambda frame: "new " + frame["id"])
    fills = of_table.find_fills(new, relations="aisle", why=True).fills
    assert len(fills) == 10
    assert all("This row has" in fill.why or "this row" in fill.why for fill in fills)
    assert all(re.fullmatch(r"aisle \d \(0\.\d\d\)", fill.runner_up) for fill in fills)
    marks = of_table.fill_table(new, relations="aisle", why=True, quiet=True)["predicted"]
    assert marks[0].endswith(f"[{fills[0].why}]")
    facts = [("Zoe", "kind", "kind 2")]
    best = of_table.predict("Zoe", "aisle", facts=facts).iloc[0]
    why = of_table.explain("Zoe", "aisle", "aisle 2", facts=facts)
    assert_adds_up(why, best["score"], best["probability"], labelled(of_table.training) | set(facts))
    assert why.parts[0].facts == tuple(facts)


def test_a_doubt_adds_up_to_its_own_score(of_table, table):
    doubt = of_table.doubts(1).iloc[0]
    assert (doubt["head"], doubt["tail"]) == ("item 200", "aisle 9")
    why = of_table.explain_doubt(*doubt[PARTS])
    assert_adds_up(why, doubt["score"], doubt["probability"], labelled(of_table.training))
    assert any(part.kind == "spelling" and part.weight < 0 for part in why.parts)
    assert why.runner_up.fact.tail == doubt["instead"]
    assert of_table.explain_doubt("item 201", "aisle", table["aisle"][201]).probability > 0.8
    with pytest.raises(InputError, match="one that the model has"):
        of_table.explain_doubt("item 0", "aisle", "aisle 1")


def test_a_blank_that_is_left_says_why(of_table, table):
    other = table.index[table["kind"] == "kind 1"][0]
    why = of_table.explain_blank(f"item {other}", "care")
    assert re.search(r"left blank: it does not apply.*has (kind|aisle) .*, and 0 of \d+ such others", why.summary())
    assert of_table.explain_blank("item 0", "aisle").verdict.endswith("is filled.")
    assert "1.00 is needed" in of_table.explain_blank("item 0", "aisle", 1.0).verdict
    with pytest.raises(InputError, match="must be blank"):
        of_table.explain_blank("item 0", "kind")


def test_where_the_embedding_decides_it_shows_analogies(people):
    alone = eav.fit(people, epochs=10, evidence=False, **QUIET)
    best = alone.complete(0, relations="language", quiet=True).iloc[0]
    why = alone.explain(*best[PARTS])
    assert [part.kind for part in why.parts] == ["embedding", "rest", "baseline"]
    assert why.parts[1].weight == pytest.approx(0, abs=1e-4)
    likes = [fact.head for fact in why.parts[0].facts if fact[1:] == why.fact[1:]]
    holders = {head for head, *rest in labelled(people.training) if tuple(rest) == why.fact[1:]}
    vectors, ids = alone.model.entity_representations[0]().detach(), alone.training.entity_to_id
    assert likes == sorted(holders, key=lambda like: (vectors[ids[like]] - vectors[ids[best["head"]]]).norm())[:3]


def test_names_stand_in_place_of_ids(people):
    names = {label: f"Name{place}x" for label, place in people.entity_to_id.items()}
    frame = pd.DataFrame(people.training.triples).replace(
        {0: (ids := {k: f"/m/{v}" for k, v in names.items()}), 2: ids}
    )
    dataset = read(frame, names={ids[label]: name.lower() for label, name in names.items()})
    named = eav.fit(dataset, epochs=2, **QUIET)
    for fact in dataset.testing.triples[::40]:
        assert "/m/" not in str(named.explain(*fact)) + named.explain(*fact).to_html()


def test_what_is_no_candidate_is_refused(predictor, people):
    fact = next(fact for fact in people.testing.triples if fact[1] == "language")
    with pytest.raises(InputError, match="no candidate for the relation"):
        predictor.explain(*fact, asked="relation")
    with pytest.raises(InputError, match="asked"):
        predictor.explain(*fact, asked="value")


def test_an_only_candidate_is_explained_by_those_who_have_it():
    dataset = dataset_of([f"p{i} pays euro" for i in range(5)] + ["p5 knows p0"], attributes=["pays"])
    model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=4, random_seed=0)
    part = eav.Predictor(model, dataset.training).explain("p5", "pays", "euro").parts[0]
    assert (part.weight, part.hits, part.facts[0]) == (0, 5, ("p0", "pays", "euro"))
