from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUIET, all_facts, dataset_of, labelled, scramble, toy
from pykeen.models import DistMult, RotatE, TransR
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets.factories import EAVDataset
from pykeen_crosse_eav.declaration import Declaration
from pykeen_crosse_eav.errors import InputError, unknown_name
from pykeen_crosse_eav.ranking.calibration import Curve
from pykeen_crosse_eav.ranking.scoring import Scored
from pykeen_crosse_eav.report import calibration_errors, reliability

COLUMNS = ["head", "relation", "tail", "score", "probability"]


def facts_of(frame):
    return set(frame[["head", "relation", "tail"]].itertuples(index=False, name=None))


def some_fact(factory, relation):
    return min(fact for fact in labelled(factory) if fact[1] == relation)


def test_each_part_can_be_asked_for(predictor, people):
    head, _, tail = some_fact(people.testing, "married_to")
    for query in (
        {"head": head, "relation": "married_to"},
        {"relation": "married_to", "tail": tail},
        {"head": head, "tail": tail},
    ):
        answers = predictor.predict(**query, k=3)
        assert list(answers.columns) == COLUMNS
        assert (head, "married_to", tail) in facts_of(answers)
        assert answers["probability"].is_monotonic_decreasing
        assert answers["score"].is_monotonic_decreasing


def test_an_attribute_gives_its_own_values_and_no_known_fact(predictor, people):
    fact, known = some_fact(people.training, "language"), labelled(people.training)
    domain = {tail for _, relation, tail in known if relation == "language"}
    assert facts_of(predictor.predict(*fact[:2], k=99)) == {(*fact[:2], value) for value in domain} - known
    everything = predictor.predict(*fact[:2], k=99, include_known=True)
    assert set(everything["tail"]) == domain
    assert fact in facts_of(everything[everything["known"]]) <= known
    holders = predictor.predict(relation="language", tail=fact[2], k=20)
    assert len(holders) == 20
    assert len(facts_of(holders) & (all_facts(people) - known)) >= 10


def test_many_queries_and_candidates(predictor, people):
    heads = sorted({head for head, relation, _ in labelled(people.testing) if relation == "profession"})[:3]
    relations = ["profession", "works_for", "hobby"]
    singly = pd.concat([predictor.predict(h, r, k=2) for h, r in zip(heads, relations, strict=True)], ignore_index=True)
    pd.testing.assert_frame_equal(predictor.predict(heads, relations, k=2), singly, atol=1e-5)
    everything = predictor.predict(heads[0], "profession").set_index("tail")["probability"]
    chosen = predictor.predict(heads[0], "profession", candidates=["pilot", "nurse"]).set_index("tail")["probability"]
    assert chosen.to_dict() == pytest.approx(everything[["pilot", "nurse"]].to_dict())
    assert everything.sum() == pytest.approx(1, abs=1e-4)
    assert list(predictor.predict([], "hobby").columns) == COLUMNS


@pytest.mark.parametrize("model", [eav.KGEEAV, eav.FastCrossE, DistMult, "with evidence"])
def test_chosen_relations_score_as_among_all_with_inverse_triples(model):
    links = [f"p{i} {name} p{(i + step) % 30}" for step, name in enumerate("abcd", 1) for i in range(30)]
    facts = links + [f"p{i} age v{i % 2}" for i in range(30)]
    dataset = dataset_of(
        [fact for fact in facts if fact not in links[::5]], links[::5], attributes=["age"], inverses=True
    )
    if model == "with evidence":
        predictor = eav.fit(dataset, epochs=1, evidence=["paths"], **QUIET)
    else:
        predictor = eav.Predictor(scramble(model(triples_factory=dataset.training, random_seed=0)), dataset.training)
    assert predictor.model.use_inverse_triples
    everything = predictor.predict("p0", tail="p9").set_index("relation")
    chosen = predictor.predict("p0", tail="p9", candidates=["d", "b"]).set_index("relation")
    assert sorted(chosen.index) == ["b", "d"]
    pd.testing.assert_frame_equal(chosen, everything.loc[chosen.index])
    pair = torch.tensor([[dataset.entity_to_id["p0"], dataset.entity_to_id["p9"]]])
    stored_directions = [2 * dataset.relation_to_id[name] for name in chosen.index]
    assert chosen["score"].tolist() == pytest.approx(predictor.model.predict_r(pair)[0, stored_directions].tolist())


def test_vectors_are_the_rows_that_training_moves():
    dataset = toy(inverses=True)
    model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=4, value_dim=3, random_seed=0)
    kinds = ("entity", "relation", "value")
    before = {kind: eav.Predictor(model, dataset.training).vectors(kind) for kind in kinds}
    result = pipeline(dataset=dataset, model=model, training_loop="EAV", epochs=2, random_seed=0, **QUIET)
    after = {kind: eav.Predictor(result.model, result.training).vectors(kind) for kind in kinds}
    assert list(after["entity"].index) == ["ada", "ben", "cy", "dee", "lyon", "oslo"]
    assert list(after["relation"].index) == ["knows", "lives"]
    assert list(after["value"].index) == ["en", "fr", "lyon", "no", "oslo"]
    assert [after[kind].shape[1] for kind in kinds] == [4, 4, 3]
    assert all((before[kind] != after[kind]).any(axis=1).all() for kind in kinds)
    assert after["value"].loc["no"].tolist() == model.attribute_space.values.weight[3].tolist()
    lives = 2 * dataset.relation_to_id["lives"]
    assert after["relation"].loc["lives"].tolist() == model.relation_representations[0]()[lives].tolist()


@pytest.mark.parametrize(("model", "widths"), [(DistMult, (4, 4)), (RotatE, (8, 8)), (TransR, (4, 30 + 4 * 30))])
def test_a_stock_model_gives_the_vectors_of_attributes_and_values_too(model, widths):
    training = toy().training
    model = model(triples_factory=training, embedding_dim=4, random_seed=0)
    predictor = eav.Predictor(model, training)
    assert predictor.vectors("entity").shape == (6, widths[0])
    assert predictor.vectors("relation").shape == (4, widths[1])
    french = model.entity_representations[0]()[training.entity_to_id["fr"]]
    numbers = torch.view_as_real(french).flatten() if french.is_complex() else french
    assert predictor.vectors("value").loc["fr"].tolist() == numbers.tolist()
    with pytest.raises(InputError, match=r"Unknown kind 'entities'.*'entity'"):
        predictor.vectors("entities")


def test_a_new_entity_has_a_vector_only_if_a_fact_ties_it_to_a_known_one(predictor, people):
    head = some_fact(people.training, "married_to")[0]
    extended = predictor.with_facts([("Zoe", "married_to", head), ("Ann", "married_to", "Bob")])
    assert set(extended.vectors().index) - set(predictor.vectors().index) == {"Zoe"}


def test_mistakes_are_named(predictor, people):
    head = some_fact(people.training, "hobby")[0]
    with pytest.raises(InputError, match=f"Unknown entity '{head}x'.*'{head}'"):
        predictor.predict(head + "x", "hobby")
    with pytest.raises(InputError, match=r"Unknown relation 'hoby'.*'hobby'"):
        predictor.predict(head, "hoby")
    with pytest.raises(InputError, match=r"Unknown value of 'hobby' 'chess!'.*'chess'"):
        predictor.explain(head, "hobby", "chess!")
    with pytest.raises(InputError, match="two of head, relation and tail"):
        predictor.predict(head)
    assert predictor.predict(head.upper(), "Hobby").equals(predictor.predict(head, "hobby"))


def test_completion(predictor, people):
    filled, known = predictor.complete(0.02), labelled(people.training)
    assert list(filled.columns) == COLUMNS
    assert not facts_of(filled) & known
    everything = pd.DataFrame(sorted(known | facts_of(filled)), columns=COLUMNS[:3])
    counts = everything.groupby(["relation", "head"]).size()
    assert counts["mother_tongue"].max() == counts["profession"].max() == 1
    assert filled[filled["relation"] == "language"].groupby("head").size().max() > 1
    assert not filled[filled["relation"] == "mother_tongue"]["head"].str.contains("ville|Ltd").any()
    assert filled[filled["relation"] == "official_language"]["head"].str.endswith("ville").all()
    sure = filled[(filled["probability"] > 0.8) & (filled["relation"] != "birthplace")]  # Adults have none on record.
    assert len(sure) > 100
    assert len(facts_of(sure) & all_facts(people)) > 0.8 * len(sure)
    assert set(predictor.complete(relations="married_to")["relation"]) == {"married_to"}


def test_probabilities_are_calibrated_and_noise_gets_low_ones(predictor, people):
    held_out = torch.cat([people.validation.mapped_triples, people.testing.mapped_triples])
    errors = calibration_errors(reliability(predictor, people.testing.mapped_triples, held_out))
    assert max(errors["attribute"], errors["link"]) < 0.1  # A few hundred facts allow no tighter bound.
    assert predictor.complete(0, relations="eye_colour")["probability"].quantile(0.9) < 0.45


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize("width", [2, 3, 9])
def test_log_odds_follow_their_formula(single, width):
    scores, known, rows = 3 * torch.randn(30, width), torch.rand(30, width) < 0.3, torch.arange(30)
    scored = Scored(rows, torch.zeros(30, 3).long(), 2, "value", single, torch.arange(width), scores, known)
    found = Curve(sharpness=0.7).features(scored, torch.arange(width).expand(30, -1))
    for row, place in np.ndindex(30, width):
        weights = np.exp(0.7 * scores[row].double().numpy())
        rivals = sorted(w for i, w in enumerate(weights) if i != place and (single or not known[row, i]))
        odds = [min(15, np.log(weights[place] / sum(some))) if some else 15 for some in (rivals, rivals[:-1] or rivals)]
        assert found[row, place, :2].tolist() == pytest.approx(odds, abs=1e-4)


def test_doubts_find_planted_errors():
    facts = [f"p{i} {name} {name}{i % 5}" for name in ("trade", "tool", "guild", "hat") for i in range(200)]
    facts[:2] = ["p0 trade trade3", "p1 trade trade4"]
    dataset = dataset_of(facts[:-20], facts[-20:-10], facts[-10:], ["trade", "tool", "guild", "hat"])
    doubts = eav.fit(dataset, epochs=10, **QUIET).doubts(2)
    assert set(zip(doubts["head"], doubts["tail"], doubts["instead"], strict=True)) == {
        ("p0", "trade3", "trade0"),
        ("p1", "trade4", "trade1"),
    }


def test_a_new_entity_needs_no_retraining(predictor, people):
    city, _, official = some_fact(people.training, "official_language")
    spouse = min(head for head, *rest in labelled(people.training) if rest == ["lives_in", city])
    facts = [("Zoe", "mother_tongue", "Greek"), ("Zoe", "lives_in", city), (spouse, "married_to", "Zoe")]
    before = predictor.predict(spouse, "works_for")
    extended = predictor.with_facts(facts)
    assert set(extended.predict("Zoe", "language").query("probability > 0.25")["tail"]) >= {"Greek", official}
    assert extended.predict("Zoe", "married_to")["tail"][0] == spouse
    assert predictor.predict("Zoe", "language", facts=facts).equals(extended.predict("Zoe", "language"))
    assert extended.explain("Zoe", "language", "Greek").paths[0].facts == (facts[0],)
    old = predictor.model.entity_representations[0]()
    assert torch.equal(extended.model.entity_representations[0]()[: len(old)], old)
    assert predictor.predict(spouse, "works_for").equals(before)
    with pytest.raises(InputError, match="Unknown relation 'handicap'"):
        predictor.with_facts([("Zoe", "handicap", "7")])


def test_test_facts_reach_nothing():
    """With other test facts, the weights, the probabilities and the explanations stay the same."""
    first = eav.People(80)
    entities, relations = list(first.entity_to_id), list(first.relation_to_id)
    parts = [part.mapped_triples.numpy() for part in (first.training, first.validation, first.testing)]
    parts[2] = np.column_stack([parts[2][::-1, 0], parts[2][:, 1:]])
    second = EAVDataset(entities, relations, parts, Declaration.of_factory(first.training))
    predictors = [eav.fit(dataset, epochs=3, **QUIET) for dataset in (first, second)]
    predictors[1].held_out = predictors[0].held_out  # These tell which cells are blank, and give no answer.
    answers = [predictor.complete(0.1, why=True) for predictor in predictors]
    pd.testing.assert_frame_equal(*answers, check_exact=True)


def test_refit_learns_every_fact_and_keeps_the_figures():
    dataset = eav.People(80)
    first = eav.fit(dataset, epochs=3, **QUIET)
    second = first.refit()
    assert labelled(second.training) == all_facts(dataset)
    assert (second.metrics, second.calibration, second.result) == (first.metrics, first.calibration, first.result)
    assert not facts_of(second.complete(0)) & all_facts(dataset)
    assert first.evaluate(dataset.testing.triples).get_metric("attribute.count") == first.result.get_metric(
        "attribute.count"
    )
    with pytest.raises(InputError, match="test nothing"):
        second.evaluate(dataset.testing.triples)


@pytest.mark.parametrize("model", ["DistMult", "RotatE", "FastCrossE"])
def test_any_pipeline_result_makes_a_predictor(model):
    dataset = eav.People(80)
    predictor = eav.Predictor.from_result(
        pipeline(dataset=dataset, model=model, epochs=1, random_seed=0, **QUIET), dataset
    )
    head, relation, _ = some_fact(dataset.testing, "eye_colour")
    assert set(predictor.predict(head, relation)["tail"]) == {"amber", "blue", "brown", "green"}
    assert predictor.explain(*some_fact(dataset.testing, "married_to")).paths


def test_one_predictor_serves_several_threads(predictor, people):
    fresh, facts = (
        eav.Predictor(predictor.model, predictor.training, predictor.calibration),
        people.testing.triples[::20],
    )

    def ask(asked, fact):
        return asked.predict(fact[0], fact[1]).to_dict(), asked.explain(*fact).to_dict()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda fact: ask(fresh, fact), facts)) == [ask(predictor, fact) for fact in facts]


@pytest.fixture(scope="module")
def staff():
    teams = ["red", "=1+1", "<b>东京</b>"]
    rows = [
        [f"{i:03}", teams[i % 3], f"floor {i % 3}", f"{20 * (i % 3) + i % 17}.50", f"note,  {i}"] for i in range(150)
    ]
    rows[0][1] = rows[1][1] = rows[2][2] = ""
    frame = pd.DataFrame(rows, columns=["id", "team", "floor", "age", "note"])
    first = eav.fit(eav.read_dataset(table=frame, names={"000": "Ada"}, quiet=True), **QUIET)
    return frame, first.refit(), first


def test_numbers_and_display_names_can_be_asked_by(staff):
    predictor = staff[1]
    assert predictor.predict("Ada", "team").loc[0, ["head", "head_name", "tail"]].tolist() == ["000", "Ada", "red"]
    assert predictor.explain("003", "age", 3).fact.tail.startswith("under ")


def test_the_report_keeps_labels_as_text(staff):
    report = eav.Report(staff[2])
    page, table = report.to_html(), report.attributes.set_index("attribute")
    assert table.loc["team", "accuracy"] > 0.8 > 0.6 > table.loc["team", "most frequent value"]
    assert page.count("<svg") == 3
    assert "&lt;b&gt;" in page
    assert "<b>东京" not in page
    assert "<script" not in page


@pytest.mark.parametrize("typed", ["Xerson 31415", "Person 3141x5"])
def test_a_misspelt_label_is_found_among_many(typed):
    assert "Nearest: 'Person 31415'" in str(unknown_name("entity", typed, [f"Person {i}" for i in range(50_000)]))
