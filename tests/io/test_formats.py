"""Edge lists, workbooks, Parquet, JSON lines, RDF and other forms that data comes in."""

import json

import openpyxl
import pandas as pd
import polars
import pyarrow
import pyarrow.parquet
import pytest
from helpers import all_facts
from reading_helpers import cycled, declared, people_table, read, tails, text_of, written

from pykeen_crosse_eav.errors import InputError

EDGES = [(f"p{i}", f"p{(7 * i + 1) % 30}") for i in range(30)]
WEIGHTED = [(*edge, (i + 1) / 40) for i, edge in enumerate(EDGES)]
EDGE_FILES = {
    "bare": text_of(EDGES),
    "spaces": text_of(EDGES, " "),
    "header": text_of([("source", "target"), *EDGES]),
    "target first": text_of([("to", "from"), *(edge[::-1] for edge in EDGES)]),
    "own header": text_of([("person", "friend"), *EDGES]),
    "comments": "# A graph\n# From\tTo\n" + text_of(EDGES, "\t"),
    "weights": text_of(WEIGHTED),
    "named weights": text_of([("source", "target", "value"), *WEIGHTED]),
    "remarks": text_of([("source", "weight", "target", "remarks"), *((h, w, t, "ok") for h, t, w in WEIGHTED)]),
    "whole weights": text_of([("a", "b", "count"), *((*edge, 1) for edge in EDGES)]),
    "pandas' index": pd.DataFrame(EDGES, columns=["x", "y"]).to_csv(),
}


@pytest.mark.parametrize("variant", EDGE_FILES)
def test_an_edge_list_is_one_relation(tmp_path, variant):
    dataset = read(written(tmp_path / "edges.csv", EDGE_FILES[variant]))
    assert all_facts(dataset) == {(head, "linked_to", tail) for head, tail in EDGES}


def test_edges_of_numbers_and_of_names_with_spaces(tmp_path):
    for text, fact in (
        ("id_1,id_2\n1,2.0\n2,3.0\n", ("1", "2")),
        ("New York,Los Angeles\n", ("New York", "Los Angeles")),
    ):
        assert (fact[0], "linked_to", fact[1]) in all_facts(read(written(tmp_path / "edges.csv", text)))
    file = written(tmp_path / "edges.csv", text_of((head, "x", "y", tail) for head, tail in EDGES))
    assert ("p1", "linked_to", "p0") in all_facts(read(file, columns=[3, 0]))


def test_a_last_column_of_numbers_is_a_weight_a_value_or_a_question(tmp_path):
    def relations(rows):
        return set(read(written(tmp_path / "facts.csv", text_of(rows))).relation_to_id)

    assert relations((head[1:], tail[1:], 100 + i) for i, (head, tail) in enumerate(EDGES)) == {"linked_to"}
    assert relations([("who", "what", "amount"), *((head, "pay", pay) for head, _, pay in WEIGHTED)]) == {"pay"}
    with pytest.raises(InputError, match="triples, or edges with a weight"):
        relations((head, f"item {tail}", weight) for head, tail, weight in WEIGHTED)


def test_sorted_triples_of_numeric_ids_are_no_weighted_edges(monkeypatch):
    monkeypatch.setattr("pykeen_crosse_eav.io.triple_columns._SAMPLE", 100)
    facts = [(head, (head + i) % 20, (head + 50 + 7 * i) % 200) for head in range(200) for i in range(5)]
    assert read(pd.DataFrame(facts)).num_relations == 20


@pytest.mark.parametrize("first", [("Ada", "founded", "Acme"), ("ada", "founded", "acme"), ("Ada", "type", "Person")])
def test_a_first_fact_that_is_like_no_other_is_kept(tmp_path, first):
    facts = [first, *((head, "knows", tail) for head, tail in EDGES)]
    dataset = read(written(tmp_path / "facts.tsv", text_of(facts, "\t")))
    assert all_facts(dataset) == set(facts)
    assert "took line 1 for a fact" in str(dataset.account)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    page = book.active
    page.append(["name", "dept", "total", "zip", "x"])
    for i in range(12):
        page.append([f"p{i}", "red" if i < 6 else "blue", f"=LEN(A{i + 2})", 501 + i % 2, "clay_x000D_\nsand"])
        page.cell(i + 2, 4).number_format = "00000"
    page.merge_cells("B2:B7")
    book.save(tmp_path / "t.xlsx")
    dataset = read(table=tmp_path / "t.xlsx")
    assert {(f"p{i}", "dept", "red") for i in range(6)} < all_facts(dataset)
    assert (tails(dataset, "zip"), tails(dataset)) == ({"00501", "00502"}, {"clay", "sand"})
    assert "column C ('total') has formulas with no stored result" in str(dataset.account)


def test_parquet_columns_are_read_or_named(tmp_path):
    big = 2**53 + 1
    columns = {
        "name": [f"p{i}" for i in range(60)],
        "soil": cycled(b"clay", b"sand"),
        "ids": cycled([big, None], [big + 2], None),
        "owner": cycled(big, None),
        "share": pyarrow.array(cycled(0.1, 0.7), pyarrow.float32()),
        "photo": cycled(b"\xff\xd8"),
        "place": cycled({"city": "Lyon"}),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    dataset = read(table=tmp_path / "t.parquet")
    assert {name: tails(dataset, name) for name in declared(dataset).domains} == {
        "soil": {"clay", "sand"},
        "ids": {str(big), str(big + 2)},
        "owner": {str(big)},
        "share": {"0.1", "0.7"},
    }
    assert all(f"left out the column {name!r}" in str(dataset.account) for name in ("photo", "place"))


def test_a_folder_of_parquet_parts_is_one_sheet(tmp_path):
    facts = pd.DataFrame([(head, "knows", tail) for head, tail in EDGES], columns=["head", "relation", "tail"])
    for argument, frame in (("table", people_table()), ("triples", facts)):
        (folder := tmp_path / argument).mkdir()
        frame[:20].to_parquet(folder / "part-0.parquet")
        frame[20:].to_parquet(folder / "part-1.parquet")
        (folder / "_SUCCESS").touch()
        assert all_facts(read(**{argument: folder})) == all_facts(read(**{argument: frame}))


def test_other_forms_of_one_table(tmp_path):
    frame = people_table(x=cycled("Köln", None), y=cycled(2**53 + 1, 7))
    records = json.loads(frame.to_json(orient="records"))
    sources = [
        written(tmp_path / "t.txt", frame.to_csv(sep="\t", index=False).encode("utf-16")),
        written(tmp_path / "t.jsonl", "\n".join(map(json.dumps, records))),
        written(tmp_path / "t.json", json.dumps(records, indent=1)),
        polars.DataFrame(records),
    ]
    assert [all_facts(read(table=source)) for source in sources] == [all_facts(read(table=frame))] * len(sources)


def test_a_very_long_cell_is_read(tmp_path):
    table = people_table(x=["word " * 40_000, *cycled("a", "b")[1:]])
    assert max(map(len, tails(read(table=written(tmp_path / "t.csv", table.to_csv(index=False)))))) == 199_999


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xls", b"\xd0\xcf\x11\xe0\0\0", r"the \.xls format is not read"),
        ("t.jsonl", '{"a": 1, "b": 2}\n{"a": \n', "line 2: not valid JSON"),
        ("t.jsonl", '{"a": 1, "b": 2}\n3\n', "line 2: expected a JSON object"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(table=written(tmp_path / name, content))


def test_turtle_with_relative_iris_and_blank_nodes_in_two_files(tmp_path):
    train = written(tmp_path / "a.ttl", "<ada> <knows> <#ben>, [] . <people/cy> <knows> <ada> .")
    test = written(tmp_path / "b.ttl", "[] <knows> <ada> .")
    assert all_facts(read(train, testing=test)) == {
        ("ada", "knows", "#ben"),
        ("ada", "knows", "_:b0"),
        ("people/cy", "knows", "ada"),
        ("_:test-b0", "knows", "ada"),
    }


def test_one_language_is_read_and_named(tmp_path):
    lines = [f'<p{i}> <x> "Frankreich"@de, "France"@en ; <y> "oui"@fr .' for i in range(12)]
    file = written(tmp_path / "a.ttl", "\n".join(lines))
    dataset = read(file)
    assert (tails(dataset), tails(dataset, "y")) == ({"France"}, {"oui"})
    assert "Read the language 'en', and left out 12 literals in 'de'" in str(dataset.account)
    assert tails(read(file, language="de")) == {"Frankreich"}
