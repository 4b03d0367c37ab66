import json

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from helpers import QUIET, all_facts, dataset_of, labelled
from hypothesis import given
from hypothesis import strategies as st
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.evidence import link_network
from pykeen_crosse_eav.graph import paths
from pykeen_crosse_eav.graph.paths import PathIndex

SHADES = {"red": "warm", "orange": "hot", "blue": "cold"}


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    colours = generator.choice(list(SHADES), 150)
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(150)], "colour": colours})
    frame["shade"] = frame["colour"].map(SHADES)
    frame["size"] = generator.choice(["small", "large"], 150)
    frame["weight"] = generator.uniform(1, 99, 150).round(2)
    frame["note"] = [
        f"a {generator.choice(['plain', 'fancy'])} thing that we got as lot x{i} of the sale" for i in range(150)
    ]
    frame.loc[:9, "shade"] = None
    frame.loc[20, ["id", "size"]] = ["Secret Agent", "Gigantic"]
    return frame


@pytest.fixture(scope="module")
def fitted(table):
    return eav.fit(eav.read_dataset(table=table, quiet=True), epochs=10, **QUIET)


@pytest.fixture(scope="module")
def refitted(fitted):
    return fitted.refit()


def true_facts(predictor):
    held_out = predictor.labels.frame(predictor.held_out).itertuples(index=False, name=None)
    return labelled(predictor.training) | set(held_out)


def best(predictor, head, relation):
    return predictor.predict(head, relation, k=1).iloc[0]


def saved_and_loaded(predictor, folder):
    predictor.save(folder)
    return eav.load(folder)


def weight_of(predictor, head):
    traits = predictor.graph.traits
    return traits.numbers_of(predictor.labels.relations.ids["weight"])[predictor.training.entity_to_id[head]]


_FACTS = st.sets(st.tuples(st.integers(0, 6), st.integers(0, 2), st.integers(0, 6)), min_size=1, max_size=30)


@given(_FACTS, _FACTS)
def test_corrected_hits_equal_those_counted_anew(before, toggled):
    facts = [torch.tensor(sorted(own), dtype=torch.long).view(-1, 3) for own in (before, before ^ toggled)]
    former, corrected, counted = (PathIndex(facts[place], 7, 3) for place in (0, 1, 1))
    assert former.hits is not None
    pairs = torch.tensor(sorted(toggled))[:, ::2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "_MAX_CHANGED_SHARE", 30)
        corrected.take_over_hits(former, pairs, pairs)
    assert "_forward_hits" in vars(corrected) or not corrected.degrees.any()
    assert all(map(torch.equal, (*corrected.rules, corrected.hits), (*counted.rules, counted.hits), strict=True))


def test_an_updated_model_answers_as_its_saved_form_which_counts_anew(predictor, people, tmp_path):
    known = sorted(labelled(people.training))
    leaver = next(head for head, relation, _ in known if relation == "married_to")
    retracted = [fact for fact in all_facts(people) if leaver in fact] + known[::1000]
    city = next(tail for _, relation, tail in known if relation == "lives_in")
    added = [("Zoe", "lives_in", city), ("Zoe", "hobby", "golf"), *sorted(labelled(people.testing))[-5:]]
    predictor.predict(leaver, "works_for")
    updated = predictor.with_changes(added, retracted)
    assert "_forward_hits" in vars(updated.graph.paths)
    assert true_facts(updated) == all_facts(people) - set(retracted) | set(added)
    assert leaver not in updated.training.entity_to_id
    loaded = saved_and_loaded(updated, tmp_path / "model")
    assert torch.equal(updated.graph.paths.hits, loaded.graph.paths.hits)
    heads = ["Zoe", *sorted({head for head, relation, _ in known if relation == "lives_in"} - {leaver})[::40]]
    for relation in ("works_for", "hobby"):
        assert updated.predict(heads, relation).equals(loaded.predict(heads, relation))


def test_weights_follow_their_labels_when_ids_shift(predictor, people):
    first = min(people.entity_to_id, key=people.entity_to_id.get)
    hobby = min(tail for _, relation, tail in labelled(people.training) if relation == "hobby")
    leaving = [fact for fact in all_facts(people) if first in fact or fact[1:] == ("hobby", hobby)]
    updated = predictor.without_facts(leaving)
    assert not {first, hobby} & set(updated.training.entity_to_id)
    untouched = sorted({fact[0] for fact in all_facts(people) if fact[1] == "profession"} - set(np.ravel(leaving)))[:60]
    for query in ({"relation": "language"}, {"relation": "works_for"}, {"tail": untouched[1:] + untouched[:1]}):
        before, after = (own.predict(untouched, **query, k=1) for own in (predictor, updated))
        assert (before[["relation", "tail"]] == after[["relation", "tail"]]).all(axis=1).mean() > 0.85
        assert (before["probability"] - after["probability"]).abs().median() < 0.02


def test_a_retracted_fact_leaves_the_explanations(predictor, people):
    head, _, tongue = fact = min(fact for fact in labelled(people.training) if fact[1] == "mother_tongue")

    def shown(own):
        return {step for path in own.explain(head, "language", tongue).paths for step in path.facts}

    assert fact in shown(predictor)
    assert fact not in shown(predictor.without_facts([fact]))


@pytest.mark.parametrize("evidence", [True, False])
def test_an_edited_entity_is_answered_from_its_facts_now(table, refitted, evidence):
    if not evidence:
        refitted = eav.fit(eav.read_dataset(table=table, quiet=True), epochs=30, evidence=False, **QUIET).refit()
    edits = [(head, old, "red" if old == "blue" else "blue") for head, old in table[["id", "colour"]].to_numpy()[:10]]
    updated = refitted.with_changes(
        [(h, "colour", new) for h, _, new in edits], [(h, "colour", old) for h, old, _ in edits]
    )
    assert sum(best(updated, head, "shade")["tail"] == SHADES[new] for head, _, new in edits) >= 9


def test_a_changed_entity_s_vector_has_no_say(refitted):
    updated = refitted.without_facts([fact for fact in labelled(refitted.training) if fact[:2] == ("p0", "size")])
    before = [updated.predict(head, "shade")["score"] for head in ("p0", "p1")]
    updated.model.entity_representations[0].weight.data.normal_()
    assert updated.predict("p0", "shade")["score"].equals(before[0])
    assert not updated.predict("p1", "shade")["score"].equals(before[1])


def test_no_trace_of_a_retracted_row_is_saved(fitted, tmp_path):
    secret = [fact for fact in true_facts(fitted) if fact[0] == "Secret Agent"]
    held_out = tuple(fitted.labels.frame(fitted.held_out).iloc[0])
    updated = fitted.without_facts([*secret, held_out])
    loaded = saved_and_loaded(updated, tmp_path / "model")
    text = (tmp_path / "model" / "model.json").read_text().lower()
    assert "secret" not in text
    assert "gigantic" not in text
    assert true_facts(loaded) == true_facts(fitted) - {*secret, held_out}
    assert updated.result is None
    assert labelled(loaded.with_facts([("new", "size", "tiny")]).refit().training) == {
        *true_facts(loaded),
        ("new", "size", "tiny"),
    }


def test_a_fact_that_is_not_there_cannot_be_retracted(refitted):
    for fact in [("p0", "shade", "warm"), ("nobody", "colour", "red"), ("p0", "colour", "mauve")]:
        with pytest.raises(InputError, match=f"does not have 1 fact of those to retract: .*{fact[0]}"):
            refitted.without_facts([fact])


def test_a_new_value_is_a_candidate_and_no_entity(refitted):
    updated = refitted.with_facts([("p0", "shade", "Icy"), ("p1", "shade", "icy")])
    assert set(updated.predict("p2", "shade")["tail"]) == {"Icy", *SHADES.values()}
    assert not updated.graph.schema.is_linkable[updated.training.entity_to_id["Icy"]]


def test_exact_numbers_come_and_go(table, refitted):
    updated = refitted.with_changes([("new", "weight", 12.34)], [("p0", "weight", table["weight"][0])])
    assert weight_of(updated, "new") == 12.34
    assert weight_of(updated, "p1") == table["weight"][1]
    assert "p0" not in set(updated.labels.declaration.traits.numbers["head"])


def test_the_same_table_changes_nothing(table, fitted, capsys):
    updated = fitted.with_table(table.iloc[::-1], whole=True)
    assert "0 new, 0 edited, 150 unchanged" in capsys.readouterr().err
    assert labelled(updated.training) == labelled(fitted.training)
    assert updated.predict(["p0", "p1"], "shade").equals(fitted.predict(["p0", "p1"], "shade"))


def test_the_command_takes_the_edited_table(table, refitted, tmp_path):
    edited = table.drop(index=20)
    edited.loc[0, "colour"] = "green"
    edited.loc[1, "size"] = None
    edited.loc[2, "weight"] += 0.001
    edited.loc[3, "note"] = "plain and fancy"
    edited.loc[150] = ["p150", "blue", None, "small", 5.0, "fancy"]
    edited.to_csv(tmp_path / "table.csv", index=False)
    refitted.save(tmp_path / "model")
    (tmp_path / "model" / "report.html").write_text("Secret Agent")
    arguments = ["update", str(tmp_path / "model"), "--table", str(tmp_path / "table.csv")]

    kept = CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "other")])
    assert "1 new, 4 edited, 145 unchanged" in kept.output
    assert "Secret Agent" in eav.load(tmp_path / "other").training.entity_to_id
    assert CliRunner().invoke(main, [*arguments, "--whole"]).exit_code == 0
    assert not any(b"Secret Agent" in file.read_bytes() for file in (tmp_path / "model").iterdir())
    updated = eav.load(tmp_path / "model")
    cells = {(head, relation): tail for head, relation, tail in labelled(updated.training)}
    assert cells["p0", "colour"] == "green"
    assert ("p1", "size") not in cells
    assert weight_of(updated, "p2") == pytest.approx(edited["weight"][2], abs=1e-9)
    traits = updated.graph.traits
    words = traits.words[[updated.training.entity_to_id["p3"]]].indices
    assert {traits.vocabulary[place][1] for place in words} == {"plain", "fancy"}
    assert best(updated, "p150", "shade")["tail"] == "cold"


def test_the_command_takes_files_of_facts(table, refitted, tmp_path):
    refitted.save(tmp_path / "model")
    (tmp_path / "add.tsv").write_text("p0\tcolour\tgreen\n")
    (tmp_path / "remove.tsv").write_text(f"p0\tcolour\t{table['colour'][0]}\n")
    arguments = ["update", tmp_path / "model", "--add", tmp_path / "add.tsv", "--remove", tmp_path / "remove.tsv"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    changes = labelled(eav.load(tmp_path / "model").training) ^ labelled(refitted.training)
    assert changes == {("p0", "colour", "green"), ("p0", "colour", table["colour"][0])}
    index = json.loads((tmp_path / "model" / "model.json").read_text())
    assert "Nothing was changed" in CliRunner().invoke(main, list(map(str, arguments))).output
    assert json.loads((tmp_path / "model" / "model.json").read_text()) == index


def test_other_rows_do_not_overwrite_those_of_a_table_without_a_key(table):
    keyless = table[["colour", "shade", "size"]]
    fitted = eav.fit(eav.read_dataset(table=keyless, quiet=True), epochs=1, evidence=False, **QUIET)
    with pytest.raises(InputError, match="has no key"):
        fitted.with_table(keyless[100:], quiet=True)
    updated = fitted.with_table(keyless[100:], whole=True, quiet=True)
    assert len({head for head, _, _ in true_facts(updated)}) == 50


def test_a_graph_of_new_entities_is_answered_without_vectors(predictor, people):
    def copied(factory):
        links = [fact for fact in sorted(labelled(factory)) if fact[1] not in predictor.attributes]
        return [(f"new {head}", relation, f"new {tail}") for head, relation, tail in links]

    known = copied(people.training)
    updated = predictor.with_facts(known)
    couples = [fact for fact in copied(people.testing) if fact[1] == "married_to" and fact[::-1] in known]
    answers = updated.predict([head for head, _, _ in couples], "married_to", k=1)
    assert (answers["tail"] == [tail for _, _, tail in couples]).mean() > 0.9
    updated.model.entity_representations[0].weight.data.normal_()
    assert updated.predict([head for head, _, _ in couples], "married_to", k=1).equals(answers)


def test_a_stock_model_takes_facts_if_it_has_evidence():
    dataset = eav.People(120)
    result = pipeline(
        dataset=dataset, model="RotatE", epochs=1, random_seed=0, model_kwargs={"embedding_dim": 8}, **QUIET
    )
    fact = min(fact for fact in labelled(dataset.training) if fact[1] == "married_to")
    with pytest.raises(InputError, match="stock RotatE can change only if it has evidence"):
        eav.Predictor.from_result(result, dataset, evidence=False).without_facts([fact])
    predictor = eav.Predictor.from_result(result, dataset, evidence=["paths", "priors"])
    leaving = [own for own in all_facts(dataset) if fact[2] in own]
    updated = predictor.with_changes([(fact[0], "married_to", "Zoe"), ("Zoe", "mother_tongue", "Greek")], leaving)
    assert best(updated, "Zoe", "married_to")["tail"] == fact[0]
    assert updated.explain("Zoe", "language", "Greek").paths
    assert fact[2] in predictor.training.entity_to_id
    assert result.model.num_entities == dataset.num_entities


@pytest.mark.parametrize("name", ["default", "default-ac-cra", "fastcrosse", "table", "transr-ac-cra"])
def test_a_model_of_version_1_takes_facts(name, request, tmp_path):
    old = eav.load(request.path.parents[1] / "fixtures" / "version-1" / name / "model")
    known = sorted(labelled(old.training))
    head, relation, _ = next(fact for fact in known if fact[1] in old.attributes)
    leaving = [fact for fact in known if head in fact]
    added = [("new", relation, "novel"), *(("new", *fact[1:]) for fact in leaving if fact[0] == head)]
    updated = old.with_changes(added, leaving)
    loaded = saved_and_loaded(updated, tmp_path / "model")
    assert labelled(loaded.training) == set(known) - set(leaving) | set(added)
    assert loaded.predict("new", relation, include_known=True).equals(
        updated.predict("new", relation, include_known=True)
    )


def test_rows_of_one_name_stay_apart(table):
    named = table[["id", "colour", "shade", "size"]].rename(columns={"id": "person"})
    named.loc[[30, 31]] = [["Ada", "red", "warm", "small"], ["Ada", "blue", "cold", "large"]]
    fitted = eav.fit(eav.read_dataset(table=named, quiet=True), epochs=1, evidence=False, **QUIET)
    assert "Ada (2)" in fitted.training.entity_to_id
    for order in (named, named[::-1]):
        assert true_facts(fitted.with_table(order, whole=True, quiet=True)) == true_facts(fitted)


def test_the_link_networks_of_a_graph_are_kept_as_it_shrinks(monkeypatch, tmp_path):
    links = [f"e{i} next e{i + 1}" for i in range(80)]
    monkeypatch.setattr(link_network, "_LINKS_FOR_SEVERAL", 70)
    fitted = eav.fit(dataset_of(links[10:], links[:10]), epochs=1, evidence=["link_network"], **QUIET)
    updated = fitted.without_facts([links[-1].split()])
    for own in (updated, saved_and_loaded(updated, tmp_path / "model")):
        assert len(own.model.ranker.sources["link_network"].readers) == 3
        assert own.predict("e20", "next").equals(updated.predict("e20", "next"))
