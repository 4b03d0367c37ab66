"""Properties of reading that hold for any table, and fuzzing of the parsers."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from helpers import all_facts
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_helpers import declared, parts, read, text_of, written

from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.lists import find_separators, split_cell
from pykeen_crosse_eav.io.ranges import Scale
from pykeen_crosse_eav.io.rows import read_rows

POOLS = {
    "colour": ["red", "Red", "blue", "东京", "N/A", None],
    "tags": ["db, ml", "ml, ops", "ops, db, ml", "db", None],
    "places": ["Paris, France; Rome, Italy", "Rome, Italy", None],
    "price": [*(i * 7.25 for i in range(40)), None],
    "stars": [1, 2, 3, None],
    "day": [*pd.date_range("2020-01-01", periods=20, freq="40D").strftime("%Y-%m-%d"), None],
    "flag": [True, False],
}


@st.composite
def tables(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    size = draw(st.integers(12, 40))
    names = draw(st.lists(st.sampled_from(sorted(POOLS)), min_size=2, unique=True))
    columns = {name: [POOLS[name][i] for i in random.integers(len(POOLS[name]), size=size)] for name in names}
    return pd.DataFrame({draw(st.sampled_from(["id", "person"])): [f"p{i}" for i in range(size)], **columns})


@given(tables(), st.randoms(use_true_random=False))
def test_the_order_of_rows_and_columns_changes_no_fact(table, random):
    shuffled = table.iloc[
        random.sample(range(len(table)), len(table)), random.sample(range(table.shape[1]), table.shape[1])
    ]
    first = read(table=table)
    second = read(table=shuffled)
    assert parts(second) == parts(first)
    assert declared(second) == declared(first)


SAVERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("form", SAVERS)
@settings(max_examples=10)
@given(tables())
def test_a_saved_table_reads_as_the_same_facts(tmp_path_factory, form, table):
    path = tmp_path_factory.mktemp("saved") / f"table.{form}"
    SAVERS[form](table, path)
    assert parts(read(table=path)) == parts(read(table=table))


@given(tables())
def test_rows_read_again_are_the_facts_of_training(table):
    dataset = read(table=table)
    rows = read_rows(table, declared(dataset), dataset.relation_to_id)
    again = {
        (key, name, value)
        for name, cells in rows.values.items()
        for key, cell in zip(rows.keys, cells, strict=True)
        for value in cell
    }
    assert again == all_facts(dataset)


PIECES = [
    *"0179.,;|-+/:()[]'\" \t\n&%eE²٣",
    "12",
    "31",
    "000",
    "2024",
    "9" * 20,
    "1e999",
    "Mar",
    "amp;",
    "NA",
    "id",
    "source",
]
cells = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=300)
@given(st.lists(cells, min_size=1, max_size=6))
def test_any_cells_give_values_numbers_and_dates(texts):
    separators = find_separators(sorted(set(texts)))
    assert all(value and value == value.strip() for text in texts for value in split_cell(text, separators))
    for scale in (Scale(False), Scale(False, ","), Scale(True), Scale(True, dayfirst=True)):
        numbers = scale.read(texts)
        assert len(numbers) == len(texts)
        assert not np.isinf(numbers).any()


@pytest.mark.parametrize("argument", ["table", "triples"])
@settings(max_examples=150)
@given(
    st.integers(1, 4).flatmap(lambda width: st.lists(st.lists(cells, min_size=width - 1, max_size=width), max_size=8))
)
def test_any_file_gives_facts_or_an_input_error(tmp_path_factory, argument, rows):
    file = written(tmp_path_factory.getbasetemp() / "fuzzed.csv", text_of(rows))
    with contextlib.suppress(InputError):
        assert read(**{argument: file}).training.num_triples > 0


@pytest.mark.parametrize("piece", ["(", "[", "1,", "1.000", "&a", "1 ", "'a' ", "-", "Mar "])
def test_a_long_run_of_one_piece_is_parsed_in_bounded_time(piece):
    """A pattern that backtracks would take hours here."""
    cell = f"[{piece * 50_000}]"
    table = pd.DataFrame({"id": ["p0", "p1", "p2"], "x": [cell, cell[1:], cell[1:-1] + "x"], "y": ["a", "a", "b"]})
    assert "y" in declared(read(table=table)).domains
