import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, dataset_of
from rapidfuzz.distance import OSA

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.answers.doubts.columns import Column
from pykeen_crosse_eav.answers.doubts.contexts import Context
from pykeen_crosse_eav.answers.doubts.doubter import Doubter
from pykeen_crosse_eav.answers.doubts.numbers import _medians_of_others
from pykeen_crosse_eav.answers.doubts.prediction import GroupCounts
from pykeen_crosse_eav.answers.doubts.spelling import likely_sources

CITIES = np.array(
    ["Birmingham", "Montgomery", "Tuscaloosa", "Huntsville", "Anniston", "Florence", "Scottsboro", "Dothan"]
)
TAGS = np.array([["oak", "elm", "ash"], ["cod", "eel", "ray"], ["tin", "zinc", "lead"], ["rye", "oat", "rice"]])
SIZE = 600


def clean_table():
    random = np.random.default_rng(0)
    places, shops, goods = random.integers(24, size=SIZE), random.integers(12, size=SIZE), random.integers(4, size=SIZE)
    prices, counts = np.round(random.uniform(5, 90, SIZE), 2), random.integers(1, 30, SIZE)
    start = np.datetime64("2020-01-01") + random.integers(1000, size=SIZE)
    columns = {
        "id": [f"r{row}" for row in range(SIZE)],
        "zip": [f"0{place * 373 + 1000}" for place in places],
        "city": CITIES[places % 8],
        "county": [f"county {place % 8}" for place in places],
        "shop": [f"shop {shop}" for shop in shops],
        "goods": TAGS[goods, 0],
        "tags": ["; ".join(random.choice(TAGS[kind], 2, replace=False)) for kind in goods],
        "shelf": [f"shelf {shelf}" for shelf in random.integers(9, size=(12, 4))[shops, goods]],
        "language": random.choice(["English", "Spanish", "German"], SIZE),
        "price": prices,
        "count": counts,
        "total": np.round(prices * counts, 2),
        "height": np.round(random.normal(172, 8, SIZE)).astype(int),
        "start": start,
        "end": start + random.integers(1, 5, SIZE),
    }
    table = pd.DataFrame(columns).astype(str).set_index("id")
    table.loc[["r100", "r101", "r102", "r103"], "language"] = ["Welsh", "Tagalog", "Hopi", "Hopi"]
    table.loc["r8", ["price", "count", "total"]] = ["36.5", "7", "255.5"]
    table.loc["r9", ["start", "end"]] = ["2021-11-01", "2021-11-03"]
    table.loc["r10", ["goods", "tags", "shelf"]] = ["oak", "oak; elm", None]
    table.loc[["r20", "r21", "r22", "r23"], "language"] = "English"
    return table


def fitted(table, **options):
    dataset = eav.read_dataset(table=table.reset_index(), quiet=True, **options)
    return eav.fit(dataset, epochs=1, evidence=False, **QUIET)


@pytest.fixture(scope="module")
def spoilt():
    """A predictor, and the wrong cells with their right values."""
    table = clean_table()
    errors = {
        ("r0", "city"): table.at["r0", "city"][:-1] + "x",
        ("r1", "city"): next(city for city in CITIES if city != table.at["r1", "city"]),
        ("r2", "zip"): table.at["r2", "zip"][:-1] + "x",
        ("r3", "height"): table.at["r3", "height"] + "0",
        ("r4", "shelf"): f"shelf {(int(table.at['r4', 'shelf'][-1]) + 1) % 9}",
        ("r8", "total"): "525.5",
        ("r9", "end"): "2012-11-03",
        ("r10", "tags"): "oak; eel",
    } | {(f"r{row}", "language"): "Englsih" for row in range(20, 24)}
    truth = {cell: table.at[cell] for cell in errors} | {("r10", "tags"): None}
    for cell, value in errors.items():
        table.at[cell] = value
    return fitted(table), truth


def cells_of(doubts):
    return list(zip(doubts["head"], doubts["relation"], strict=True))


def test_each_kind_of_error_leads_the_doubts_with_its_right_value(spoilt):
    predictor, truth = spoilt
    doubts = predictor.doubts(len(truth))
    assert list(doubts.columns) == ["head", "relation", "tail", "score", "probability", "instead"]
    found = dict(zip(cells_of(doubts), doubts["instead"], strict=True))
    assert found.pop(("r10", "tags")) in ("elm", "ash")
    assert found == {cell: value for cell, value in truth.items() if value}
    assert doubts["probability"].is_monotonic_increasing
    assert {"525.5", "2012-11-03", "eel"} <= set(doubts["tail"])


def test_a_character_that_a_scanner_keeps_writing_is_learned():
    table, random = clean_table(), np.random.default_rng(1)
    table["state"] = np.where(table["city"] == "Dothan", "GA", "AL")
    wrong = [
        (row, name) for name in ("city", "county", "shop", "state") for row in random.choice(table.index, 20, False)
    ]
    for cell in wrong:
        table.at[cell] = table.at[cell].replace(random.choice(list(table.at[cell][:5].strip())), "#")
    doubts = fitted(table).doubts(len(wrong))
    assert set(cells_of(doubts)) == set(wrong)
    assert doubts["probability"][doubts["relation"] == "state"].median() < 0.5


def test_rare_but_right_values_are_not_taken_for_errors():
    assert (fitted(clean_table()).doubts(50)["probability"] > 0.5).all()


def test_doubts_do_not_depend_on_what_was_held_out_or_on_saving(spoilt, tmp_path):
    predictor, _ = spoilt
    assert len(predictor.held_out) > SIZE
    predictor.save(tmp_path / "model")
    for other in (predictor.refit(), eav.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(other.doubts(30), predictor.doubts(30))


def test_asking_for_one_column_still_reads_the_others(spoilt):
    assert cells_of(spoilt[0].doubts(2, relations="city")) == [("r0", "city"), ("r1", "city")]


def test_a_reason_counts_the_other_rows(spoilt):
    predictor, truth = spoilt
    doubter = Doubter(predictor.answerer, predictor.training, predictor.labels, predictor.held_out)
    reason = doubter.doubts(None, len(truth), reasons=True).set_index("head").at["r0", "reason"]
    table, ground = clean_table(), reason.grounds[0]
    mates = table.drop("r0").loc[lambda rows: rows[ground.relations[0]] == table.at["r0", ground.relations[0]]]
    spoilt_mates = len({"r1", "r2"} & set(mates.index))
    assert len(mates) - spoilt_mates <= ground.with_instead <= ground.rows <= len(mates)
    assert ground.with_tail == 0
    assert set(ground.witnesses) <= set(mates.index)
    why = predictor.doubts(len(truth), why=True).set_index("head")["why"]
    counts = f"{ground.with_instead} of {ground.rows} other rows with the same {ground.relations[0]}"
    assert why["r0"] == f"{counts} have {truth['r0', 'city']}; the two are 1 keystroke apart"
    assert why["r3"].endswith("10 times that")
    assert why["r8"].endswith("two digits are swapped")


def test_a_wrong_foreign_key_is_doubted():
    facts = [f"p{i} {name} {name}{i % 12}" for name in ("boss", "floor", "team") for i in range(240)]
    facts[0] = "p0 boss boss5"
    dataset = dataset_of(facts[1:], facts[:1], facts[1:2], ["floor", "team"])
    doubts = eav.fit(dataset, epochs=1, evidence=False, **QUIET).doubts(1)
    assert doubts[["head", "tail", "instead"]].to_numpy().tolist() == [["p0", "boss5", "boss0"]]


@pytest.mark.parametrize("is_a_row", [True, False])
def test_a_key_that_is_spelt_like_another_is_a_typo_only_if_it_names_no_row(is_a_row):
    bosses = [f"manager{i % 6 + 100}" for i in range(300)]
    bosses[0] = "manager107"
    facts = [f"p{i} boss {boss}" for i, boss in enumerate(bosses)]
    facts += [f"p{i} floor floor{i % 5}" for i in range(300)]
    facts += [f"manager{i} floor floor{i % 5}" for i in range(100, 107 + is_a_row)]
    dataset = dataset_of(facts[:-1], facts[-1:], facts[1:2], ["floor"])
    model = eav.KGEEAV(triples_factory=dataset.training, embedding_dim=4, random_seed=0)
    predictor = eav.Predictor(model, dataset.training)
    predictor.held_out = dataset.validation.mapped_triples
    doubts = predictor.doubts(5, why=True)
    assert doubts["why"].str.contains("keystroke").any() != is_a_row


@pytest.mark.parametrize("held_out", [False, True])
def test_a_wrong_link_is_doubted_in_a_graph_without_attributes(held_out):
    facts = [f"p{i} knows p{j}" for i in range(72) for j in range(72) if i != j and i // 6 == j // 6]
    wrong = ["p0 knows p40"]
    training = [fact for place, fact in enumerate(facts) if place % 7]
    dataset = dataset_of(training + wrong * (not held_out), facts[7::7], facts[:1] + wrong * held_out)
    doubts = eav.fit(dataset, epochs=3, evidence=["paths", "walks"], **QUIET).doubts(3)
    assert doubts[["head", "tail"]].to_numpy().tolist()[0] == ["p0", "p40"]
    assert not set(doubts["head"] + " knows " + doubts["instead"]) & set(facts)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(6))
def test_odd_little_tables_get_proper_probabilities(seed):
    random = np.random.default_rng(seed)
    size = [3, 8, 40][seed % 3] * (1 + 3 * (seed > 2))
    columns = {
        "same": ["one"] * size,
        "zeros": np.where(random.random(size) < 0.8, 0, random.normal(size=size)),
        "wide": random.normal(size=size) * 10.0 ** random.integers(-30, 30, size),
        "flat": [0.5] * size,
        "mixed": np.where(random.random(size) < 0.1, "lots", random.integers(500, size=size).astype(str)),
        "date": np.datetime64("0900-01-01") + random.integers(900_000, size=size),
        "script": random.choice(["東京", "東亰", "🙂", "é" * 900], size),
        "lists": random.choice(["a;b", "b", "c;a;b"], size),
    }
    table = pd.DataFrame(columns, pd.Index([f"r{row}" for row in range(size)], name="id")).astype(str)
    doubts = fitted(table.mask(random.random(table.shape) < 0.2), key="id").doubts(1000, why=True)
    assert doubts["probability"].between(0, 1).all()
    assert np.isfinite(doubts["score"]).all()
    assert (doubts["tail"] != doubts["instead"]).all()


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_medians_leave_the_cell_out(seed):
    random = np.random.default_rng(seed)
    codes, groups, weights = random.permutation(60) % 5, random.integers(-1, 9, 60), random.random(60)
    column = Column(0, 0, np.arange(60), codes, np.array(list("abcde"), object), np.full(5, np.nan), 60)
    tally = GroupCounts(column, Context((1,), groups))
    tally.count(weights, np.zeros(60))
    tally.prior = 0.5
    medians = _medians_of_others(groups, weights)
    for cell in range(60):
        mates = (groups == groups[cell]) & (groups >= 0) & (np.arange(60) != cell)
        chances = [(weights[mates & (codes == code)].sum() + 0.1) / (weights[mates].sum() + 0.5) for code in range(5)]
        lifts = tally.log_lifts(column.guesses(np.full(5, cell), np.arange(5)), np.full(5, 0.2), np.zeros(5))
        assert 0.2 * np.exp(lifts[0]) == pytest.approx(chances)
        assert medians[cell] == pytest.approx(np.median(weights[mates]) if mates.sum() > 2 else np.nan, nan_ok=True)


def test_the_index_of_spellings_finds_what_comparing_all_pairs_does():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghijklmnop"), length)) for length in random.integers(8, 40, 400)]
    typos = [word[:4] + ["", "z", "z" + word[4]][place % 3] + word[5:] for place, word in enumerate(words)]
    sources = likely_sources(np.array(words + typos, object), np.repeat([5, 1], 400), np.arange(800), 16)
    nearest = [min(range(400), key=lambda place: OSA.distance(typo, words[place])) for typo in typos]
    assert sources[400:, 0].tolist() == nearest
    assert (sources[:400] == -1).all()


def test_a_repeated_misspelling_is_not_its_own_nearest_value():
    labels = np.array(["Tuscaloosa", "Tuscal00sa", "Dothan"], object)
    assert likely_sources(labels, np.array([40, 3, 30]), np.arange(3), 16)[:, 0].tolist() == [-1, 0, -1]
