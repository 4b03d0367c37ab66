"""What the cells, the header and the key of a table mean."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import all_facts
from reading_helpers import cycled, declared, heads, parts, people_table, read, tails, text_of, written

from pykeen_crosse_eav.errors import InputError


@pytest.mark.parametrize("mark", ["N/A", "\\N", "NULL", "?", "#N/A", "NA", "nan", "-"])
def test_a_mark_among_words_is_a_gap(mark):
    dataset = read(table=people_table(x=cycled("clay", "sand", mark)))
    assert tails(dataset) == {"clay", "sand"}
    assert f"Took for gaps in 'x': {mark!r} (20 cells)." in dataset.account


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "5", "NA"], {}, {"1", "5"}),
        (["TRUE", "FALSE", "NA"], {}, {"TRUE", "FALSE"}),
        (["DE", "NA", "FR", "N/A"], {}, {"DE", "NA", "FR"}),
        (["mild", "None", "unknown"], {}, {"mild", "None", "unknown"}),
        (["+", "-", "?"], {}, {"+", "-"}),
        (["clay", "N/A", "tbd"], {"missing": ["tbd"]}, {"clay", "N/A"}),
        (["1.5", "NA"], {"missing": []}, {"1.5", "NA"}),
        ([1.0, 2.0, -999.0], {"missing": [-999]}, {"1", "2"}),
    ],
)
def test_what_is_a_gap_depends_on_the_column_and_on_the_user(cells, options, values):
    assert tails(read(table=people_table(x=cycled(*cells)), **options)) == values


TAGS = ["db", "ml", "ops", "qa", "web"]
CAST = [", ".join(f"Actor {row}-{i}" for i in range(3 + row % 6)) for row in range(12)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([", ".join(tags) for tags in itertools.permutations(TAGS, 2)], TAGS),
        ([",".join(tags) for tags in itertools.combinations(TAGS, 3)], TAGS),
        (["db, ml", "ml, ops, db", "ops, db"], TAGS[:3]),
        (CAST, ", ".join(CAST).split(", ")),
        (["Paris, France; Rome, Italy", "Rome, Italy"], ["Paris, France", "Rome, Italy"]),
        (["a, b|b, a", "b, a", "a", "b"], ["a, b", "b, a", "a", "b"]),
        (["['db' 'ml']", '["ml", "qa"]', "[]"], ["db", "ml", "qa"]),
    ],
)
def test_lists_are_found(cells, values):
    assert tails(read(table=people_table(x=cycled(*cells)))) == set(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["shirt, long", "shirt, short", "shirt", "coat, long"],
        ["Paris, France", "Lyon, France", "Paris", "Lyon", "Rome, Italy"],
        ["1 High St, Bath, UK", "Bath, UK", "2 Low Rd, York, UK"],
        ["R&amp;D", "Caf&#233; staff", "Sales (north; south)"],
    ],
)
def test_phrases_stay_whole(cells):
    dataset = read(table=people_table(x=cycled(*cells)))
    assert tails(dataset) == set(cells)
    assert "lists" not in str(dataset.account)


def test_the_account_names_lists_and_the_user_settles_them():
    table = people_table(x=cycled("shirt, long", "coat, short"), y=cycled("a; b", "b"))
    assert "Split into lists: 'y' (at semicolons)" in str(read(table=table).account)
    told = read(table=table, lists=["X"])
    assert (tails(told), tails(told, "y")) == ({"shirt", "long", "coat", "short"}, {"a; b", "b"})
    with pytest.raises(InputError, match="Unknown column"):
        read(table=table, lists=["z"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [str(2**53 + 1 + 2 * i) for i in range(15)]),
        ("x", ["3.1", "3.10", "3.9", "3.11"]),
        ("x", ["01067", *(str(10_000 + 997 * i) for i in range(14))]),
        ("dept", [str(101 + i) for i in range(15)]),
        ("PhoneNumber", [str(5_550_000 + 31 * i) for i in range(15)]),
    ],
)
def test_codes_keep_their_spelling(name, cells):
    assert tails(read(table=people_table(**{name: cycled(*cells)})), name) == set(cells)


def test_a_declared_category_is_no_amount(tmp_path):
    table = people_table(x=pd.Categorical(cycled(*range(15))))
    table.to_parquet(tmp_path / "t.parquet")
    assert tails(read(table=table)) == tails(read(table=tmp_path / "t.parquet")) == set(map(str, range(15)))


@pytest.mark.parametrize("least", [3, 10])
def test_one_leading_zero_makes_no_code(least):
    numbers = [str(least + i) for i in range(0, 177, 3)]
    assert parts(read(table=people_table(x=["05", *numbers]))) == parts(read(table=people_table(x=["5", *numbers])))


@pytest.mark.parametrize(("name", "first", "last"), [("x", -87, -28), ("x", -10, 15), ("born", -95, -70)])
def test_years_of_two_digits_get_their_century(name, first, last):
    today = datetime.date.today().year
    days = pd.date_range(f"{today + first}-03-13", f"{today + last}-03-13", periods=60)
    dataset = read(table=people_table(**{name: days.strftime("%d/%m/%y")}))
    assert parts(dataset) == parts(read(table=people_table(**{name: days})))
    assert f"as {today + first} to {today + last}" in str(dataset.account)


def test_a_timestamp_is_the_day_as_written():
    cells = cycled("2024-03-01T00:30:00+02:00", "2024-03-05 23:30:00-08:00")
    assert tails(read(table=people_table(x=cells))) == {"2024-03-01", "2024-03-05"}


def test_a_point_among_whole_numbers_is_asked_about(tmp_path):
    table = people_table(x=cycled("297", "8.634", "669", "1.286"))
    with pytest.raises(InputError, match="Set decimal"):
        read(table=written(tmp_path / "t.tsv", table.to_csv(sep="\t", index=False)))
    people_table(x=cycled("8.634", "1.286")).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="Set decimal"):
        read(table=tmp_path / "t.xlsx")
    assert "8634" in tails(read(table=table, decimal=","))
    assert "8.634" in tails(read(table=table.astype({"x": float})))


ROWS = [[f"p{i}", ["red", "green", "blue"][i % 3], "SM"[i % 2]] for i in range(30)]


@pytest.mark.parametrize("names", [["name", "colour", "size"], ["colour", "size"], ["colour"]])
def test_the_header_of_a_plain_to_csv_is_found(tmp_path, names):
    table = pd.DataFrame(ROWS, columns=["name", "colour", "size"])[names]
    dataset = read(table=written(tmp_path / "t.csv", table.to_csv()))
    assert set(declared(dataset).domains) == set(names) - {"name"}
    assert len(heads(dataset)) == 30


@pytest.mark.parametrize("rows", [ROWS, [row[1:] for row in ROWS], [["p30", "", "S"], *ROWS]])
def test_every_row_of_a_table_without_a_header_is_read(tmp_path, rows):
    file = written(tmp_path / "t.csv", text_of(rows))
    frame = pd.DataFrame(rows)
    for dataset in (read(table=file), read(table=file, header=False), read(table=frame)):
        assert len(heads(dataset)) == len(rows)
        assert declared(dataset).header is False
    assert all_facts(read(table=written(file, frame.to_csv(index=False)))) == all_facts(read(table=frame))


def test_years_and_blanks_can_head_columns(tmp_path):
    rows = [["country", "2019", "2020"], *([f"c{i}", 1000 + 77 * i, 3000 + 71 * i] for i in range(30))]
    assert list(declared(read(table=written(tmp_path / "t.csv", text_of(rows)))).domains) == ["2019", "2020"]
    file = written(tmp_path / "t.csv", text_of([["who", "", "size"], *ROWS]))
    assert list(declared(read(table=file)).domains) == ["column 2", "size"]


def test_a_column_of_flags_may_be_named_after_its_value(tmp_path):
    rows = [["who", "vip"], *([f"p{i}", "vip" * (i % 2)] for i in range(30))]
    assert list(declared(read(table=written(tmp_path / "t.csv", text_of(rows)))).domains) == ["vip"]


def test_an_unclear_header_is_asked_about(tmp_path):
    file = written(tmp_path / "t.csv", text_of([["colour", "S"], *(row[1:] for row in ROWS)]))
    with pytest.raises(InputError, match=r"line 1.*Set header"):
        read(table=file)
    assert [len(heads(read(table=file, header=header))) for header in (True, False)] == [30, 31]


def test_what_is_said_of_the_links_header_does_not_overrule_the_table():
    links = pd.DataFrame([(f"p{i}", "knows", f"p{i + 1}") for i in range(59)])
    assert declared(read(links, table=people_table(), header=False)).key == "name"


NAMESAKES = [f"Name {i % 56}" for i in range(60)]


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"weight": np.random.default_rng(0).choice(400, 60, replace=False)}, None),
        ({"customer": np.arange(60) ** 2}, "customer"),
        ({"name": NAMESAKES}, None),
        ({"name": NAMESAKES, "customer_id": range(1000, 1420, 7)}, "customer_id"),
        ({"zip": [10_000 + i % 55 for i in range(60)]}, None),
        ({"x": cycled("a", "b"), "person": [f"P{i}" for i in range(60)]}, "person"),
    ],
)
def test_the_key_is_a_unique_id_or_none(columns, key):
    dataset = read(table=pd.DataFrame(columns | {"team": cycled("red", "blue", "green")}))
    assert declared(dataset).key == key
    assert len(heads(dataset)) == 60


def test_a_repeated_key_with_a_conflict_is_named():
    table = people_table()
    table.loc[1, "name"] = "p0"
    apart = read(table=table)
    assert {("p0", "team", "blue"), ("p0 (2)", "team", "red")} < all_facts(apart) == all_facts(read(table=table[::-1]))
    joined = read(table=table, key="name")
    assert {("p0", "team", "blue"), ("p0", "team", "red")} < all_facts(joined)
    assert all("p0 (line 2, 3, in team)" in str(dataset.account) for dataset in (apart, joined))


@pytest.mark.parametrize("merge_case", [True, False])
def test_a_reference_written_as_a_float_joins_its_entity(merge_case):
    table = pd.DataFrame({"id": range(60), "team": cycled("red", "blue"), "boss": cycled("", "1.0", "2.0")})
    assert tails(read(table=table, references=["boss"], merge_case=merge_case), "boss") == {"1", "2"}


def test_our_own_mark_is_no_input_and_a_users_column_is():
    marks = cycled("", "team: red (0.93)", "team: blue (0.71); x: 2 (1.00)")
    dataset = read(table=people_table(predicted=cycled("yes", "no"), **{"predicted again": marks}))
    assert list(declared(dataset).domains) == ["predicted", "team"]
    assert "left out 'predicted again'" in str(dataset.account)


def test_protected_text_reads_back_as_the_label():
    dataset = read(table=people_table(**{"'=x": cycled("'=1+1", "'@ada", "'tis")}))
    assert tails(dataset, "=x") == {"=1+1", "@ada", "'tis"}
    assert all_facts(read(pd.DataFrame([("'@ada", "knows", "'tis")]))) == {("@ada", "knows", "'tis")}


def test_a_list_of_one_table_is_that_table():
    assert parts(read(table=[people_table()])) == parts(read(table=people_table()))
