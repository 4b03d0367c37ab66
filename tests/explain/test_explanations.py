"""Paths, counts and supports against brute force on random small graphs."""

import collections
import itertools
import json
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch
from graph_helpers import NODES, RELATIONS, edges_of, graphs, paths_of, rules_of
from helpers import dataset_of, labelled, scramble
from hypothesis import given
from hypothesis import strategies as st
from pykeen.models import CrossE, TransE
from pykeen.triples import CoreTriplesFactory

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.graph import routes
from pykeen_crosse_eav.graph.paths import PathIndex

pytestmark = pytest.mark.usefixtures("two_threads")


def factory_of(facts, inverses=False):
    return CoreTriplesFactory(torch.tensor(sorted(facts)), NODES, RELATIONS, inverses)


@given(graphs)
def test_rules_against_brute_force(facts):
    index = PathIndex(torch.tensor(sorted(facts)), NODES, RELATIONS)
    first, second = index.steps(index.rules.items)
    columns = (index.rules.rows(), first, second.masked_fill(second == index.stop, -1), index.hits, index.trials)
    assert {
        (label, (a, b)): (hits, trials) for label, a, b, hits, trials in torch.stack(columns, 1).tolist()
    } == rules_of(facts)


@given(graphs, st.sampled_from([eav.FastCrossE, CrossE, TransE]), st.integers(1, 3), st.integers(1, 6), st.booleans())
@torch.no_grad()
def test_the_papers_method_against_brute_force(facts, model_class, k_r, k_e, inverses):
    training = factory_of(facts, inverses)
    model = scramble(model_class(triples_factory=training, embedding_dim=5, random_seed=0))
    entities, (relations, *gates) = (
        model.entity_representations[0](),
        [part()[:: 1 + inverses] for part in model.relation_representations],
    )
    patterns = collections.defaultdict(set)
    for a, pattern, b in paths_of(facts):
        patterns[a, b].add(pattern)
    asked, counts = list(itertools.product(range(3), range(RELATIONS), range(NODES))), []
    for h, r, t in asked:
        as_heads, as_seen = (
            (entities * gates[0][r], gates[0] * entities[h] * relations) if gates else (entities, relations)
        )
        near_relations = (as_seen - as_seen[r]).norm(dim=1).argsort()[:k_r].tolist()
        near_entities = (as_heads - as_heads[h]).norm(dim=1).argsort()[1 : k_e + 1].tolist()
        own = {pattern for pattern in patterns[h, t] if pattern[0] // 2 in near_relations} - {(2 * r, -1)}
        counts.append(
            sum(len(own & patterns[a, b]) for a, relation, b in facts if relation == r and a in near_entities)
        )
    explained = sum(count > 0 for count in counts)
    expected = {"recall": explained / len(asked), "avg_support": sum(counts) / max(1, explained)}
    assert eav.analogies(model, training, torch.tensor(asked), k_r, k_e).metrics() == pytest.approx(expected)
    assert eav.analogies(model, training, torch.tensor(asked), 3, 6).metrics(k_r, k_e) == pytest.approx(expected)


def untrained(training):
    return eav.Predictor(scramble(eav.KGEEAV(triples_factory=training, embedding_dim=4, random_seed=0)), training)


def walk(start, facts, forwards):
    for (head, _, tail), forward in zip(facts, forwards, strict=True):
        assert start == (head if forward else tail)
        start = tail if forward else head
    return start


@given(graphs, st.booleans())
def test_explanations_show_only_other_known_facts_and_true_counts(facts, inverses):
    predictor, rules, paths = untrained(factory_of(facts, inverses)), rules_of(facts), paths_of(facts)
    known = {tuple(map(str, fact)) for fact in facts}
    for h, r, t in itertools.product(range(2), range(RELATIONS), range(NODES)):
        why = predictor.explain(str(h), str(r), str(t), paths=99)
        assert why.known == ((h, r, t) in facts)
        assert [path.confidence for path in why.paths] == sorted((path.confidence for path in why.paths), reverse=True)
        if not why.known:
            assert len(why.paths) == len(
                {pattern for a, pattern, b in paths if (a, b) == (h, t) and (2 * r, pattern) in rules}
            )
        for path in why.paths:
            labels = [
                2 * int(fact.relation) + (not forward) for fact, forward in zip(path.facts, path.forwards, strict=True)
            ]
            pattern = (*labels, -1)[:2]
            (hits, trials), own = rules[2 * r, pattern], paths.count((h, pattern, t))
            has_relation = any(edge[:2] == (h, 2 * r) for edge in edges_of(facts))
            assert (path.hits, path.trials, path.count) == (hits - own * why.known, trials - own * has_relation, own)
            assert walk(str(h), path.facts, path.forwards) == str(t)
            assert set(path.facts) <= known - {why.fact}
            assert path.supports or why.known
            for support in path.supports:
                assert {support.fact, *support.path} <= known - {why.fact}
                assert [fact.relation for fact in (support.fact, *support.path)] == [
                    str(r),
                    *(f.relation for f in path.facts),
                ]
                assert walk(support.fact.head, support.path, path.forwards) == support.fact.tail


def test_a_value_is_explained_by_paths_and_by_other_values():
    facts = [f"p{i} {rest}" for i in range(9) for rest in ("lives lyon", "drinks wine")] + [
        "lyon speaks fr",
        "oslo speaks no",
    ]
    facts += [f"p{i} speaks fr" for i in range(1, 8)] + ["p8 speaks no"] + [f"q{i} speaks no" for i in range(20)]
    predictor = untrained(dataset_of(facts, attributes=["speaks", "drinks"]).training)
    why = predictor.explain("p0", "speaks", "fr", supports=9)
    path, clue = why.paths[0], why.clues[0]
    assert (path.facts, path.hits, path.trials) == ((("p0", "lives", "lyon"), ("lyon", "speaks", "fr")), 7, 8)
    assert (clue.fact, clue.hits, clue.trials) == (("p0", "drinks", "wine"), 7, 8)
    assert {(case.fact, case.path) for case in clue.supports} == {
        ((f"p{i}", "speaks", "fr"), ((f"p{i}", "drinks", "wine"),)) for i in range(1, 8)
    }
    usual = predictor.explain("p1", "speaks", "fr").base_rate
    assert (usual.hits, usual.trials) == (7, 29)
    assert (why.base_rate.hits, why.base_rate.trials) == (8, 30)
    vectors, ids = predictor.model.entity_representations[0]().detach(), predictor.training.entity_to_id
    distances = [float((vectors[ids[support.fact.head]] - vectors[ids["p0"]]).norm()) for support in path.supports]
    assert (len(distances), distances) == (7, sorted(distances))
    assert "p0 lives lyon; lyon speaks fr. Such a path comes with speaks in 7 of 8 cases, such as p" in str(why)
    assert json.loads(why.to_json())["paths"][0]["facts"][1] == {
        "head": "lyon",
        "relation": "speaks",
        "tail": "fr",
        "text": "lyon speaks fr",
    }
    assert predictor.predict("p0", "speaks", candidates=["fr"], why=True)["why"][0] == why.summary()


def test_a_path_passes_through_a_cell_only_if_it_names_an_entity():
    rows = [[f"p{i}", "Lyon", "fr" if i else ""] for i in range(9)] + [["Lyon", "", "fr"]]
    table = pd.DataFrame(rows, columns=["name", "home", "speaks"])
    for references, expected in (([], 0), (["home"], 1)):
        options = {"attributes": ["home", "speaks"], "references": references, "split": (0, 0), "quiet": True}
        assert (
            len(untrained(eav.read_dataset(table=table, **options).training).explain("p0", "speaks", "fr").paths)
            == expected
        )


def test_the_planted_rule_comes_first(predictor, people):
    known = labelled(people.training)
    asked = [(h, r, t) for h, r, t in labelled(people.testing) if r == "language" and (h, "mother_tongue", t) in known]
    firsts = [predictor.explain(*fact).paths[0].facts[0].relation for fact in asked]
    assert len(firsts) > 20
    assert sum(first in ("mother_tongue", "lives_in") for first in firsts) >= 0.9 * len(firsts)


def test_the_search_between_hubs_is_cut_and_says_so(monkeypatch):
    facts = [f"{hub} has x{i}" for hub in ("a", "b", "c") for i in range(300)] + ["a near c"]
    predictor = untrained(dataset_of(facts).training)
    assert (predictor.explain("a", "near", "b").paths[0].count, predictor.explain("a", "near", "b").cut) == (300, False)
    monkeypatch.setattr(routes, "MAX_STEPS", 100)
    why = predictor.explain("a", "near", "b")
    assert why.cut
    assert why.paths[0].count < 100
    assert "cut" in str(why)


def test_pictures_keep_labels_as_text(tmp_path):
    names = {"a": "<script>alert(1)</script>", "b": "东京" * 90, "c": 'x" onload="y\x07', "r": "]]>&amp;"}
    frame = pd.DataFrame([fact.split() for fact in ("a s c", "c s b", "d s e", "e s f", "d r f")])
    why = untrained(eav.read_dataset(frame, names=names, split=(0, 0), attributes=[], quiet=True).training).explain(
        "a", "r", "b"
    )
    picture = ElementTree.fromstring(why._repr_svg_())
    assert {element.tag.split("}")[1] for element in picture.iter()} <= {
        "svg",
        "rect",
        "text",
        "tspan",
        "title",
        "polyline",
        "polygon",
    }
    assert {names["a"], names["b"], names["r"]} <= {element.text for element in picture.iter()}
    why.save(tmp_path / "why.html")
    assert "<script" not in (tmp_path / "why.html").read_text("utf-8")
