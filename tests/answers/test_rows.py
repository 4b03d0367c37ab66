"""A table is read again as it was in training."""

import json

import pandas as pd
import pytest
from helpers import all_facts
from reading_helpers import cycled, declared, people_table, read, written

from pykeen_crosse_eav.declaration import Declaration
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.rows import read_rows

TABLE = people_table(
    tags=cycled("db, ml", "ml, ops, db", "ops, db", ""),
    kind=cycled("shirt, long", "Shirt,  long", "shirt, long", "coat, short", "N/A"),
    country=cycled("NA", "DE", "FR"),
    tier=cycled("1", "2", "NA"),
    price=[f"{i * i},5" for i in range(60)],
    born=pd.date_range("1950-01-13", periods=60, freq="200D").strftime("%d/%m/%y"),
)


def rows_of(source, dataset, **options):
    saved = json.loads(json.dumps(declared(dataset).as_data()))
    return read_rows(source, Declaration(**saved), dataset.relation_to_id, **options)


def facts_of(rows):
    cells = (
        (key, name, cell) for name, column in rows.values.items() for key, cell in zip(rows.keys, column, strict=True)
    )
    return {(key, name, value) for key, name, cell in cells for value in cell}


@pytest.fixture(scope="module")
def dataset():
    return read(table=TABLE)


def test_the_rows_give_the_facts_of_training_in_any_order(dataset):
    assert facts_of(rows_of(TABLE.iloc[::-1, ::-1], dataset)) == all_facts(dataset)


def test_one_row_alone_is_read_as_among_all(dataset, tmp_path):
    for row in range(0, 60, 7):
        file = written(tmp_path / "row.csv", "Staff\n" + TABLE[row : row + 1].to_csv(index=False, sep=";"))
        assert facts_of(rows_of(file, dataset)) == {fact for fact in all_facts(dataset) if fact[0] == f"p{row}"}


def test_new_rows_with_other_columns_and_types(dataset):
    new = pd.DataFrame({"Tier": ["2.0", "?"], "price": [0.25, None], "note": ["a", "b"], "team": ["green", "NULL"]})
    rows = rows_of(new, dataset)
    lowest = next(tail for head, name, tail in all_facts(dataset) if (head, name) == ("p0", "price"))
    assert rows.values == {"tier": [["2"], []], "price": [[lowest], []], "team": [["green"], []]}
    assert (rows.keys, rows.places) == ([None, None], {"tier": 0, "price": 1, "team": 3})
    with pytest.raises(InputError, match="no column that the model knows"):
        rows_of(pd.DataFrame({"a": ["x"], "b": ["y"]}), dataset)


def test_a_keyless_table_without_a_header(tmp_path):
    file = written(tmp_path / "t.csv", TABLE[["team", "country"]].to_csv(index=False, header=False))
    rows = rows_of(written(tmp_path / "new.csv", "green,\n"), read(table=file))
    assert (rows.table.header, rows.keys) == (-1, [None])
    assert rows.values == {"column 1": [["green"]], "column 2": [[]]}


@pytest.mark.parametrize("columns", [["name", "spouse", "x"], ["spouse", "x", "name"], ["spouse", "x"]])
def test_a_column_of_links_is_not_the_key_of_new_rows(columns):
    table = pd.DataFrame({"name": ["new0", "new1"], "spouse": ["p0", "p1"], "x": ["a", "b"]})
    rows = read_rows(table[columns], Declaration.of_names(["x"]), ["x", "spouse"], entities={"p0", "p1"})
    assert (rows.keys, rows.values["spouse"]) == ([None, None], [["p0"], ["p1"]])


def test_a_model_that_saw_no_table_finds_the_key_among_its_entities():
    table = people_table(x=cycled("a; b", "N/A"))
    rows = read_rows(table.iloc[:2, ::-1], Declaration.of_names(["x"]), ["x"], entities={"p0", "p1"})
    assert (rows.keys, rows.values) == (["p0", "p1"], {"x": [["a", "b"], []]})
