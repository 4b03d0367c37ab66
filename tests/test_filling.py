"""A row is answered from the cells that it has now, and a blank is not always a gap."""

import pathlib
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from helpers import QUIET, dataset_of
from pykeen.pipeline import pipeline

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.answers.applicability import Applicability, Verdict
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.graph.graph import Graph
from pykeen_crosse_eav.graph.guests import GuestGraph, edges_of
from pykeen_crosse_eav.graph.queries import TAIL, batches_of
from pykeen_crosse_eav.graph.schema import Schema

VERSION_1 = pathlib.Path(__file__).parent / "fixtures" / "version-1"
COUNTRIES = {"Lyon": "France", "Paris": "France", "Rome": "Italy", "Milan": "Italy", "Bonn": "Germany"}
FOODS = {"France": "brie, crepe, wine", "Italy": "pasta, pizza, gelato", "Germany": "wurst, brezel, beer"}


def towns(size=200):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(size)], "city": np.resize(list(COUNTRIES), size)})
    frame["country"] = frame["city"].map(COUNTRIES)
    frame["food"] = frame["country"].map(FOODS)
    frame["noise"] = random.choice(list("abc"), size)
    frame.loc[2::21, "country"] = None
    frame.loc[8::31, "food"] = None
    frame.loc[9::11, "noise"] = None
    return frame


def fitted(table, links=None, epochs=8, reading=None, **options):
    dataset = eav.read_dataset(links, table=table, quiet=True, **(reading or {}))
    return eav.fit(dataset, epochs=epochs, **options, **QUIET)


def rows_of(*rows):
    return pd.DataFrame(rows, columns=["id", "city", "country", "food"])


@pytest.fixture(scope="module")
def keyed():
    return fitted(towns(), reading={"lists": ["food"]}).refit()


def test_a_keyless_row_is_answered_from_its_cells_wherever_it_stands():
    table = towns().drop(columns="id")
    moved = table[3:].sort_values("city")
    filled = fitted(moved.sort_index()).fill_table(moved)
    assert filled["country"].tolist() == moved["city"].map(COUNTRIES).tolist()


def test_edited_blanked_new_and_repeated_rows_are_answered_from_their_cells(keyed):
    table = rows_of(
        ["p2", "Lyon", None, FOODS["France"]],  # It was Rome.
        ["p0", "Lyon", None, FOODS["France"]],
        ["p0", "Bonn", None, FOODS["Germany"]],
        ["new", "Rome", None, FOODS["Italy"]],
        [None, "Bonn", None, FOODS["Germany"]],
    )
    assert keyed.fill_table(table)["country"].tolist() == ["France", "France", "Germany", "Italy", "Germany"]


def test_an_unseen_value_is_passed_over_and_counted(keyed, capsys):
    filled = keyed.fill_table(rows_of(["a", "Turin", None, FOODS["Italy"]], ["b", "Oslo", None, None]))
    assert filled["country"].fillna("").tolist() == ["Italy", ""]
    assert filled["city"].tolist() == ["Turin", "Oslo"]
    assert filled.attrs["blanks"]["city"]["unseen"] == 2
    assert filled.attrs["blanks"]["country"]["no_evidence"] == 1
    assert "country: filled 1 of 2 blanks. Left 1: nothing else" in capsys.readouterr().err


def test_a_list_that_holds_something_grows_only_when_asked(keyed):
    table = rows_of(["a", "Rome", "Italy", "pasta, pizza"], ["b", "Rome", "Italy", FOODS["Italy"]])
    assert keyed.fill_table(table, min_probability=0)["food"].tolist() == table["food"].tolist()
    assert keyed.fill_table(table, append=True)["food"].tolist() == [FOODS["Italy"]] * 2


def test_a_value_that_nearly_always_comes_with_those_of_a_list_is_appended():
    lists = ["Crime, Drama, Thriller", "Comedy, Family, Music", "Horror, Mystery, War"]
    table = pd.DataFrame([(f"a{i}", f"g{i % 3}", lists[i % 3]) for i in range(300)], columns=["id", "group", "genres"])
    short = table.copy()
    short.loc[0, "genres"] = "Crime, Drama"
    predictor = fitted(short, epochs=3, reading={"lists": ["genres"]}).refit()
    assert predictor.fill_table(short, append=True)["genres"].equals(table["genres"])


def test_only_the_named_columns_are_filled(keyed):
    filled = keyed.fill_table(towns(), relations="Country")
    assert filled["country"].notna().all()
    assert filled["food"].equals(towns()["food"])
    with pytest.raises(InputError, match="no column 'noise'"):
        keyed.fill_table(towns().drop(columns="noise"), relations=["noise"])
    with pytest.raises(InputError, match="Unknown argument 'relation'"):
        keyed.fill_table(towns(), relation="country")


def test_a_table_without_gaps_comes_back_unchanged(keyed):
    table = towns().dropna().sample(frac=1, random_state=0)
    filled = keyed.fill_table(table, min_probability=0)
    pd.testing.assert_frame_equal(filled[table.columns], table)
    assert not filled["predicted"].fillna("").any()


def found(predictor, table):
    filling = predictor.find_fills(table, 0)
    names = {place: name for name, place in filling.table.columns.items()}
    labels = dict(zip(filling.table.body, table.index, strict=True))
    return {(labels[fill.row], names[fill.column], fill.label): fill.probability for fill in filling.fills}


@pytest.mark.parametrize("seed", range(4))
def test_neither_order_nor_other_rows_change_a_fill(keyed, seed):
    random = np.random.default_rng(seed)
    table = towns().mask(random.random((200, 5)) < 0.2).dropna(how="all")
    expected = found(keyed, table)
    assert len(expected) > 100
    assert found(keyed, table.iloc[random.permutation(len(table)), random.permutation(5)]) == expected
    some = table.sample(20, random_state=seed)
    assert found(keyed, some) == pytest.approx({k: v for k, v in expected.items() if k[0] in some.index}, abs=1e-5)


def test_the_runner_up_of_a_list_is_the_best_value_that_is_not_written(keyed):
    fills = keyed.find_fills(rows_of(["new", "Rome", "Italy", None]), why=True).fills
    assert {fill.label for fill in fills} == {"pasta", "pizza", "gelato"}
    everything = keyed.find_fills(rows_of(["new", "Rome", "Italy", None]), 0).fills
    assert {fill.runner_up for fill in fills} == {f"{everything[3].label} ({everything[3].probability:.2f})"}


def test_filling_leaves_the_predictor_as_it_was(keyed):
    before = keyed.complete(0)
    keyed.fill_table(towns().assign(id=None))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(keyed)).complete(0), before)
    pd.testing.assert_frame_equal(keyed.complete(0), before)


@pytest.fixture(scope="module")
def small_people():
    return eav.fit(eav.People(200), epochs=3, **QUIET)


def test_a_column_of_values_is_not_the_key_of_new_rows_for_a_model_of_triples(small_people):
    table = pd.DataFrame({"name": ["Zoe", "Yan"], "mother_tongue": ["Greek", "Korean"], "language": None})
    assert set(small_people.find_fills(table).rows.places) == {"mother_tongue", "language"}


@pytest.mark.parametrize("source", ["value_network", "priors", "linked"])
def test_a_guest_has_the_features_of_the_entity_with_its_edges(small_people, source):
    graph, ranker = small_people.graph, small_people.model.ranker
    edges = edges_of(graph.triples, graph.schema)
    guests = GuestGraph(graph, edges[edges[:, 0] < 50], 50)
    asked = torch.tensor([[entity, small_people.labels.relations.ids["language"], 0] for entity in range(50)])
    features = []
    for own, first in ((ranker, 0), (ranker.hosting(guests), guests.first)):
        [queries] = batches_of(own.knowledge.graph, asked + torch.tensor([first, 0, 0]), TAIL)
        surveyed = own.sources[source].survey(queries)
        shortlist = torch.arange(len(queries.candidates)).repeat(50, 1)
        features.append(surveyed | own.sources[source].inspect(queries, shortlist, surveyed) | {"": queries.known})
    torch.testing.assert_close(*features)


def test_a_column_of_references_is_filled():
    table = pd.DataFrame({"id": [f"e{i}" for i in range(180)], "team": [f"t{i % 30}" for i in range(180)]})
    table["site"] = [f"s{i % 3}" for i in range(180)]
    table["manager"] = [f"e{i % 30}" if i >= 30 else f"e{(i + 1) % 30}" for i in range(180)]
    predictor = fitted(table, reading={"references": ["manager"], "attributes": ["team", "site"]})
    assert "manager" not in predictor.attributes
    asked = pd.DataFrame([["new", "t4", "s1", None], ["e40", "t7", "s1", None]], columns=table.columns)
    assert predictor.fill_table(asked, min_probability=0)["manager"].tolist() == ["e4", "e7"]


def test_an_edited_row_keeps_the_links_of_its_entity():
    random = np.random.default_rng(0)
    links = pd.DataFrame({(f"n{i}", "knows", f"n{i % 3 + 3 * j}") for i in range(150) for j in random.choice(50, 4)})
    table = pd.DataFrame({"id": [f"n{i}" for i in range(150)], "club": [f"c{i % 3}" for i in range(150)]})
    predictor = fitted(table, links.sort_values([0, 2]).set_axis(["head", "relation", "tail"], axis=1))
    assert predictor.fill_table(table[:9].assign(club=None))["club"].tolist() == table["club"][:9].tolist()


@pytest.mark.parametrize("options", [{"evidence": False}, {"preset": "krear-transe"}], ids=str)
def test_a_model_without_evidence_folds_the_rows_in(options):
    predictor = fitted(towns(), epochs=60 if "preset" in options else 8, reading={"lists": ["food"]}, **options)
    table = rows_of(["p2", "Lyon", None, FOODS["France"]], ["new", "Rome", None, FOODS["Italy"]])
    assert predictor.fill_table(table, min_probability=0)["country"].tolist() == ["France", "Italy"]
    assert found(predictor, table[::-1]) == found(predictor, table)


@pytest.mark.parametrize("kind", ["default", "table", "transr-ac-cra", "default-ac-cra"])
def test_a_version_1_model_fills_a_new_row(kind):
    predictor = eav.load(VERSION_1 / kind / "model")
    facts = pd.DataFrame(predictor.training.triples, columns=["head", "relation", "tail"])
    table = facts.pivot_table("tail", "head", "relation", aggfunc="; ".join)
    column = table[predictor.attributes].count().idxmax()
    row = table.loc[[table.count(axis=1).idxmax()]].reset_index(drop=True).assign(**{column: None})
    row.insert(0, predictor.labels.declaration.key or "id", "somebody new")
    filled = predictor.fill_table(row, min_probability=0, relations=column)
    assert filled.attrs["blanks"][column]["filled"] == 1


def test_a_stock_model_without_evidence_fills_its_own_table_and_refuses_other_rows():
    dataset = eav.read_dataset(table=towns(), quiet=True)
    result = pipeline(dataset=dataset, model="DistMult", epochs=1, random_seed=0, **QUIET)
    predictor = eav.Predictor.from_result(result, dataset, evidence=False)
    assert predictor.fill_table(towns(), min_probability=0)["country"].notna().all()
    with pytest.raises(InputError, match="gaps in 1 such row"):
        predictor.fill_table(rows_of(["new", "Rome", None, None]))


def gaps_of(table, column):
    """Flag the rows whose cell would count as a gap, and return the verdict on all the column's blanks."""
    table = table.assign(id=[f"r{i}" for i in range(len(table))])
    attributes = list(table.columns.drop("id"))
    dataset = eav.read_dataset(table=table, key="id", attributes=attributes, quiet=True)
    held_out = torch.cat([dataset.validation.mapped_triples, dataset.testing.mapped_triples])
    judge = Applicability(Graph(dataset.training, Schema.from_factory(dataset.training)), held_out)
    rows = table["id"][table[column].isna()].map(dataset.entity_to_id).to_numpy()
    return judge.judge(dataset.relation_to_id[column], judge.entities, rows)


def survey(size, seed):
    random = np.random.default_rng(seed)
    sizes = {"a": 2, "b": 3, "c": 6, "many": 40, "answer": 3}
    return pd.DataFrame({name: [f"{name}{v}" for v in random.integers(n, size=size)] for name, n in sizes.items()})


CONDITIONS = {
    "one value": lambda table: table["a"] == "a0",
    "a rare value": lambda table: table["c"] == "c0",
    "all but one value": lambda table: table["c"] != "c0",
    "both of two": lambda table: (table["a"] == "a0") & (table["b"] != "b0"),
    "either of two": lambda table: (table["a"] == "a0") | (table["b"] == "b0"),
    "half of many": lambda table: table["many"].str[4:].astype(int) % 2 == 0,
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_blank_is_a_gap_only_where_the_column_applies(condition):
    table = survey(600, 0)
    applies = CONDITIONS[condition](table)
    table["answer"] = table["answer"].where(applies & (table.index % 10 > 0))
    is_gap = gaps_of(table, "answer") == Verdict.UNSURE
    assert is_gap.tolist() == applies[table["answer"].isna()].tolist()


@pytest.mark.parametrize(("size", "share"), [(30, 0.3), (200, 0.1), (200, 0.8), (2000, 0.8)])
def test_cells_that_are_missing_at_random_are_gaps(size, share):
    verdicts = []
    for seed in range(5):
        table = survey(size, seed)
        table.loc[np.random.default_rng(99 + seed).random(size) < share, "answer"] = None
        verdicts += gaps_of(table, "answer").tolist()
    assert verdicts.count(Verdict.UNSURE) > 0.98 * len(verdicts)


def test_cells_that_go_missing_together_are_gaps():
    table = survey(300, 0)
    table.loc[::5, ["answer", "b"]] = None
    assert set(gaps_of(table, "answer")) == {Verdict.UNSURE}


def test_a_column_with_one_word_is_a_flag_however_full_it_is():
    table = survey(100, 0).assign(answer="x")
    table.loc[::10, "answer"] = None
    assert set(gaps_of(table, "answer")) == {Verdict.FLAG}


def test_the_one_entity_that_nearly_all_have_is_no_flag():
    facts = [f"p{i} size s{i % 3}" for i in range(60)] + [f"p{i} currency euro" for i in range(5, 60)]
    predictor = eav.fit(dataset_of(facts, attributes=["size", "currency"]), epochs=1, evidence=False, **QUIET)
    assert predictor.complete(relations="currency")["tail"].tolist() == ["euro"] * 5


def test_complete_and_fill_table_say_why_blanks_stay(capsys):
    table = survey(300, 0).drop(columns="many").rename_axis("id").reset_index()
    table["answer"] = table["answer"].where((table["a"] == "a0") & (table.index % 10 > 0))
    table.loc[::15, "vip"] = "x"
    table.loc[:3, "rare"] = ["u", "v", "u", "v"]
    predictor = fitted(table, epochs=2, reading={"attributes": list(table.columns[1:])})
    gaps = table["answer"].isna() & (table["a"] == "a0")
    filled = predictor.fill_table(table, min_probability=0, quiet=True)
    assert not capsys.readouterr().err
    assert filled["predicted"].fillna("").astype(bool).equals(gaps)
    completed = predictor.complete(0)
    assert completed.attrs["account"] in capsys.readouterr().err
    assert not set(completed["head"][completed["relation"] == "answer"]) & set(
        map(str, table.index[table["a"] != "a0"])
    )
    for counts in (filled.attrs["blanks"], completed.attrs["blanks"]):
        assert (counts["answer"]["filled"], counts["answer"]["not_applicable"]) == (gaps.sum(), sum(table["a"] != "a0"))
        assert (counts["vip"]["flag"], counts["rare"]["too_few"]) == (280, 296)


def test_only_children_get_a_birthplace(small_people):
    parts = small_people.dataset.factory_dict.values()
    children = {head for part in parts for head, relation, _ in part.triples if relation == "child_of"}
    heads = set(small_people.complete(0, relations="birthplace")["head"])
    assert heads
    assert heads <= children


@pytest.fixture(scope="module")
def staff():
    teams = ["red", "=1+1", "<b>东京</b>"]
    rows = [
        [f"{i:03}", teams[i % 3], f"floor {i % 3}", f"{20 * (i % 3) + i % 17}.50", f"note,  {i}"] for i in range(150)
    ]
    rows[0][1] = rows[1][1] = rows[2][2] = ""
    frame = pd.DataFrame(rows, columns=["id", "team", "floor", "age", "note"])
    return frame, fitted(frame, epochs=15).refit()


def test_a_table_comes_back_with_only_its_gaps_changed(staff, tmp_path):
    frame, predictor = staff
    (tmp_path / "in.csv").write_text("Staff\n" + frame.to_csv(sep=";", index=False), encoding="utf-8")
    filled = predictor.fill_table(tmp_path / "in.csv", tmp_path / "out.csv")
    expected = frame.copy()
    expected.loc[0, "team"], expected.loc[1, "team"], expected.loc[2, "floor"] = "red", "=1+1", "floor 2"
    assert filled[frame.columns].to_numpy().tolist() == expected.to_numpy().tolist()
    assert (filled["predicted"] != "").tolist() == [True] * 3 + [False] * 147
    assert "did not learn: note" in filled.attrs["account"]
    expected.loc[1, "team"] = "'=1+1"
    written = pd.read_csv(tmp_path / "out.csv", sep=";", skiprows=1, dtype=str, keep_default_na=False)
    assert written[frame.columns].to_numpy().tolist() == expected.to_numpy().tolist()
    with pytest.raises(InputError, match="exists"):
        predictor.fill_table(frame, tmp_path / "out.csv")


def test_a_mark_of_a_missing_number_is_filled_with_a_number(staff):
    frame = staff[0].copy()
    frame.loc[5, "age"] = "NA"
    assert 40 <= float(staff[1].fill_table(frame, min_probability=0).loc[5, "age"]) < 57


def test_a_workbook_keeps_its_formulas_and_gains_none(staff, tmp_path):
    frame, predictor = staff
    book = openpyxl.Workbook()
    for row in [list(frame.columns), *frame.to_numpy().tolist()]:
        book.active.append([cell.replace("=1+1", "<b>东京</b>") or None for cell in row])
    book.active["C6"] = "=C3"
    book.save(tmp_path / "in.xlsx")
    filled = predictor.fill_table(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    page = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    cells = [(page[name].value, page[name].data_type) for name in ("B3", "C6", "A2")]
    assert cells == [("=1+1", "s"), ("=C3", "f"), ("000", "s")]
    assert (page["B3"].fill.fill_type, page["B4"].fill.fill_type) == ("solid", None)
    assert [filled.attrs["blanks"]["floor"][name] for name in ("blanks", "filled", "closed")] == [2, 1, 1]
