import csv
import gzip
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from dataset_helpers import KREAR_FILES, zipped
from helpers import all_facts, labelled, python
from hypothesis import given
from hypothesis import strategies as st
from reading_helpers import declared, parts, people_table, read, tails, text_of, written

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError

LINKS = [
    (f"p{i}", relation, f"p{(i + step) % 12}") for i in range(12) for relation, step in (("knows", 1), ("likes", 5))
]
ODD = [("007", "knows", "7"), ("NA", "knows", "nan"), ("null", "likes", "None"), ("东京", "knows", "Paris, France")]
TABLE = [["name", "colour", "speaks"]] + [
    [f"p{i}", ["red", "blue", ""][i % 3], ["English; French", "French", "None", "English"][i % 4]] for i in range(12)
]


@pytest.fixture
def write(tmp_path):
    return lambda content, name="file.csv": written(tmp_path / name, content)


FACTS = LINKS + ODD
TRIPLE_FILES = {
    "comma": text_of(FACTS),
    "tab": text_of(FACTS, "\t"),
    "semicolon under a header": text_of([("Subject", "Predicate", "Object"), *FACTS], ";"),
    "bar": text_of(FACTS, "|"),
    "own header": text_of([("person", "how", "other"), *FACTS]),
    "own word for the relation": text_of([("source", "target", "kind"), *((h, t, r) for h, r, t in FACTS)]),
    "other order": text_of([("source", "weight", "target", "type"), *((h, 1, t, r) for h, r, t in FACTS)]),
    "title and empty rows": "Links, exported\n,,\n\n"
    + text_of([("head", "relation", "tail"), *FACTS[:5], ("", "", ""), (), *FACTS[5:]]),
    "windows": "\ufeff" + text_of(FACTS, end="\r\n", quoting=csv.QUOTE_ALL),
    "trailing separator": text_of([(*fact, "") for fact in FACTS]),
    "padding": text_of([[f" {label} " for label in fact] for fact in FACTS], "\t"),
    "reordered and repeated": text_of(FACTS[::-1] + FACTS[:9]),
    "letter case": text_of([("p0", "KNOWS", "p1"), *FACTS[1:]]),
    "code fence": f"```csv\n{text_of(FACTS)}```\n",
    "code fence around a header": "\r\n~~~\r\n" + text_of([("head", "relation", "tail"), *FACTS], "\t", "\r\n") + "~~~",
    "full stop after a relation": text_of([("p0", "knows.", "p1"), *FACTS[1:]]),
    "full stop after each link": text_of([*((h, r, f"{t}.") for h, r, t in LINKS), *ODD]),
}


@pytest.mark.parametrize("variant", TRIPLE_FILES)
def test_triples_as_users_save_them(write, variant):
    dataset = read(write(TRIPLE_FILES[variant]))
    assert all_facts(dataset) == set(FACTS)
    assert parts(dataset) == parts(read(pd.DataFrame(FACTS)))


def test_compressed_parquet_and_named_frames(write, tmp_path):
    frame = pd.DataFrame(FACTS, columns=["a", "b", "c"])
    frame.to_parquet(tmp_path / "facts.parquet")
    for source in (frame, tmp_path / "facts.parquet", write(gzip.compress(text_of(FACTS).encode()), "f.csv.gz")):
        assert all_facts(read(source)) == set(FACTS)
    assert all_facts(read(frame[["c", "a", "b"]], columns=["A", "b", "c"])) == set(FACTS)


def test_quotation_marks_in_a_tsv_are_characters(write):
    facts = [('"Weird Al', "knows", "p1"), *LINKS, ("p2", "knows", 'six foot"')]
    assert all_facts(read(write("".join("\t".join(fact) + "\n" for fact in facts)))) == set(facts)


labels = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"]), min_size=1, max_size=6).filter(
    lambda label: label == label.strip() and label[0] not in "\ufeff'"
)


@given(
    st.sets(st.tuples(labels, st.sampled_from(["r", "s"]), labels), min_size=1, max_size=12), st.sampled_from(",;\t")
)
def test_any_labels_come_back_as_written(tmp_path_factory, facts, separator):
    path = tmp_path_factory.mktemp("read") / "facts.csv"
    path.write_text(text_of([("head", "relation", "tail"), *sorted(facts)], separator), encoding="utf-8")
    dataset = read(path, attributes=[], separator=separator, merge_case=False)
    assert all_facts(dataset) == facts
    assert sum(map(len, parts(dataset))) == len(facts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,r,b\nb,r,c\nc,r\n", r"file\.csv, line 3: expected a head, a relation and a tail"),
        ("a,r,b\nb,r,Paris, France\nc,r,a\n", "line 2.*Quote labels"),
        ('a,r,b\nb,r,"c\nc,r,a\n', "line 2.*quotation mark"),
        ('a,r,b\nb,r,"c\nc,r,a"\nd,r,a\n', "line 2.*several lines"),
        ("\n```\na,r,b\nb,r,c\nc,r\n```\n", "line 5: expected a head"),
        ("a,b;c,d;e\n" * 3, "both ',' and ';'"),
        ("\n\n", "empty"),
        ("head,relation,tail\n", "empty"),
        ("Zoë,r,b\n".encode("latin-1"), "another encoding"),
        ("a,r,b\n".encode("utf-16-le"), "not text"),
        (text_of([(h, t, r) for h, r, t in LINKS]), "looks like head, tail, relation"),
    ],
)
def test_a_malformed_file_gets_its_name_line_and_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_a_code_fence_is_no_row_of_a_table(write):
    fenced = read(table=write(f"```csv\n{text_of(TABLE)}```\n"))
    plain = read(table=write(text_of(TABLE)))
    assert fenced.entity_to_id == plain.entity_to_id
    assert parts(fenced) == parts(plain)
    assert "skipped the code fence" in str(fenced.account)


def test_a_full_stop_makes_no_value_of_its_own():
    table = people_table(firm=["Acme Inc.", "A.", "A"] * 20)
    table.loc[0, ["team", "firm"]] = ["Red.", "Acme Inc"]
    dataset = read(table=table)
    assert tails(dataset, "team") == {"red", "blue"}
    assert tails(dataset, "firm") == {"Acme Inc.", "A.", "A"}
    assert "'Red.' into 'red'" in str(dataset.account)
    assert "Red." in tails(read(table=table, merge_case=False), "team")


def test_other_mistakes_are_named(write, tmp_path):
    with pytest.raises(InputError, match="no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        read(write(gzip.compress(text_of(FACTS).encode())[:-20], "cut.csv.gz"))
    with pytest.raises(InputError, match=r"Unknown attribute 'liks'.*'likes'"):
        read(write(text_of(FACTS)), attributes=["liks"])
    assert all_facts(read(write("Zoë,r,b\n".encode("latin-1")), encoding="latin-1")) == {("Zoë", "r", "b")}


def test_no_row_vanishes_unreported(write, capsys):
    dataset = eav.read_dataset(
        write("Title\n" + text_of([*LINKS, ("p1", "knows", ""), LINKS[0]])),
        table=write(text_of([*TABLE, ["lone", "", ""]]), "t.csv"),
    )
    account = capsys.readouterr().err
    for line in (
        "title on line 1",
        "1 row with an empty cell, on line 26",
        "1 repeated fact",
    ):
        assert line in account
    assert "lone" in dataset.entity_to_id


def test_rdf_keeps_whole_terms(write):
    lines = [f'<http://x.org/a.{i}> <http://x.org/says> "hello big. world"@en .' for i in range(3)]
    lines += [
        '<http://x.org/a.0> <http://www.w3.org/2000/01/rdf-schema#label> "Ada" .',
        "_:n <http://x.org/v1.0> <http://x.org/a.1> .",
    ]
    for name in ("graph.nt", "graph.ttl"):
        dataset = read(write("\n".join(lines) + "\n", name))
        assert {
            ("http://x.org/a.2", "http://x.org/says", "hello big. world"),
            ("_:b0", "http://x.org/v1.0", "http://x.org/a.1"),
        } < all_facts(dataset)
        assert (declared(dataset).names, list(declared(dataset).domains)) == (
            {"http://x.org/a.0": "Ada"},
            ["http://x.org/says"],
        )
        with pytest.raises(InputError, match="line 3"):
            read(write("\n".join([*lines[:2], "<http://x.org/a> broken .", *lines[2:]]), name))


def test_folder_layouts(write, tmp_path):
    dataset = read(write(zipped(KREAR_FILES), "krear.zip"))
    assert labelled(dataset.testing) == {("a", "r", "c"), ("c", "has", "z")}
    assert eav.Schema.from_factory(dataset.training).num_pairs == 3
    openke = {
        "entity2id.txt": "2\nNew York\t1\nb\t0\n",
        "relation2id.txt": "1\nr\t0\n",
        "train2id.txt": "1\n1 0 0\n",
        "test2id.txt": "1\n0 1 0\n",
    }
    for name, text in openke.items():
        write(text, name)
    assert parts(read(tmp_path)) == [{("New York", "r", "b")}, set(), {("b", "r", "New York")}]


def test_ready_made_splits_stay_as_they_are(write, tmp_path):
    colours = [(f"p{i}", "colour", "red") for i in range(12)]
    given = [LINKS[2:] + colours, [LINKS[0]], [LINKS[1], ("stranger", "knows_inverse", "p1")]]
    train, valid, test = (
        write(text_of(part, "\t", "\r\n"), f"{name}.txt")
        for part, name in zip(given, ("train", "valid", "test"), strict=True)
    )
    dataset = read(train, validation=valid, testing=test)
    assert parts(dataset) == parts(read(tmp_path)) == list(map(set, given))
    assert not declared(dataset).domains
    assert list(declared(read(train, validation=valid, testing=test, attributes="auto")).domains) == ["colour"]


def test_a_fact_in_two_parts_leaves_training(write):
    dataset = read(pd.DataFrame(LINKS), testing=pd.DataFrame(LINKS[:2]))
    assert labelled(dataset.testing) == set(LINKS[:2])
    assert not (labelled(dataset.training) | labelled(dataset.validation)) & set(LINKS[:2])


def test_a_sparse_graph_says_so():
    facts = [(f"a{i}", "r", f"a{i + 1}") for i in range(20)] + [(f"hub{i % 4}", "r", f"b{i}") for i in range(180)]
    dataset = read(pd.DataFrame(facts))
    assert (dataset.num_entities, dataset.training.num_triples) == (205, 191)
    assert "only 9 facts, not 40" in str(dataset.account)


def test_the_split_depends_on_the_seed_alone(write):
    code = "import sys, pykeen_crosse_eav as e\n"
    code += "print(e.read_dataset(sys.argv[1], table=sys.argv[2]).testing.triples.tolist())"
    files = write(text_of(LINKS)), write(text_of(TABLE), "table.csv")
    there = python(code, *files, env=os.environ | {"PYTHONHASHSEED": "7", "OMP_NUM_THREADS": "1"})
    assert there == str(read(files[0], table=files[1]).testing.triples.tolist())
    assert there != str(read(files[0], table=files[1], seed=1).testing.triples.tolist())


CELLS = {
    (row[0], name, value)
    for row in TABLE[1:]
    for name, cell in zip(TABLE[0][1:], row[1:], strict=True)
    for value in cell.split("; ")
    if value
}
TABLE_FILES = {
    "comma": text_of(TABLE),
    "semicolon": text_of(TABLE, ";"),
    "tab": text_of(TABLE, "\t"),
    "title": "Staff list;;\n;;\n" + text_of(TABLE, ";", "\r\n") + ";;\n",
    "key last": text_of([row[::-1] for row in TABLE]),
    "commas in cells": text_of([[cell.replace(";", ",") for cell in row] for row in TABLE]),
    "printed lists": text_of(TABLE[:1] + [[*row[:2], str(row[2].split("; "))] for row in TABLE[1:]]),
    "letter case": text_of([TABLE[0], ["P0", "RED ", "english|French"], *TABLE[2:]]),
}


@pytest.mark.parametrize("variant", TABLE_FILES)
def test_tables_as_users_save_them(write, variant):
    dataset = read(pd.DataFrame(LINKS), table=write(TABLE_FILES[variant]))
    assert all_facts(dataset) == set(LINKS) | CELLS
    assert list(declared(dataset).domains) == ["colour", "speaks"]


def test_tables_alone_from_xlsx_parquet_and_frames(tmp_path):
    frame = pd.DataFrame(TABLE[1:], columns=TABLE[0]).replace("", None)
    frame.assign(speaks=frame["speaks"].str.split("; ")).to_parquet(tmp_path / "table.parquet")
    book = openpyxl.Workbook()
    for row in [["Staff"], [], *TABLE]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    for source in (frame, frame.set_index("name"), tmp_path / "table.parquet", tmp_path / "table.xlsx"):
        assert all_facts(read(table=source)) == CELLS
    assert ("row 2", "colour", "blue") in all_facts(read(table=frame.drop(columns="name")))


def test_attributes_by_name():
    frame = pd.DataFrame(TABLE[1:], columns=TABLE[0])
    assert list(declared(read(pd.DataFrame(LINKS), table=frame, attributes=["Colour", "likes"])).domains) == [
        "colour",
        "likes",
    ]
    assert all_facts(nothing := read(pd.DataFrame(LINKS), table=frame, attributes=[])) == set(LINKS)
    assert "colour, speaks" in str(nothing.account)


def test_ids_and_free_text_are_left_out():
    table = people_table(number=range(500, 560), email=[f"{i}@x.org" for i in range(60)], zip=["01067", "75001"] * 30)
    dataset = read(table=table)
    assert list(declared(dataset).domains) == ["team", "zip"]
    assert ("p0", "zip", "01067") in all_facts(dataset)
    assert "ids or free text: email, number" in str(dataset.account)


AMOUNTS = np.arange(60) ** 2 * 1.25
DAYS = pd.date_range("2020-01-01", periods=60, freq="11D")


@pytest.mark.parametrize(
    ("clean", "spelt"),
    [
        (AMOUNTS, [f"${amount:,.2f}" for amount in AMOUNTS]),
        (AMOUNTS, [f"{amount:,.2f}".translate(str.maketrans(",.", ".,")) for amount in AMOUNTS]),
        *(
            (DAYS, DAYS.strftime(form))
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%d %B %Y")
        ),
    ],
)
def test_numbers_and_dates_become_the_same_ranges_however_spelt(clean, spelt):
    dataset = read(table=people_table(x=clean))
    assert parts(read(table=people_table(x=spelt))) == parts(dataset)
    assert len({tail for _, relation, tail in all_facts(dataset) if relation == "x"}) == 3


@pytest.mark.parametrize("mark", ["NA", "n/a", "NaN", "#DIV/0!", "-"])
def test_a_mark_among_numbers_is_a_gap(mark):
    marked, empty = (read(table=people_table(x=[cell, *map(str, AMOUNTS[1:])])) for cell in (mark, ""))
    assert parts(marked) == parts(empty)
    assert f"Took for gaps in 'x': {mark!r} (1 cell)." in marked.account


def test_units_and_totals_are_no_entities(write):
    rows = [[*row, f"{amount}.5" if amount else "pay"] for amount, row in enumerate(TABLE)]
    clean = parts(read(table=write(text_of(rows))))
    dataset = read(table=write(text_of([rows[0], ["", "", "", "EUR"], *rows[1:], ["Total", "", "", "84"]])))
    assert parts(dataset) == clean
    assert "units on line 2" in str(dataset.account)
    assert "totals on line 15" in str(dataset.account)


def test_entities_that_look_the_same_are_one(write):
    clean = text_of(LINKS).replace("p", "José ")
    typed = clean.replace("José 1,", "José\xa01,", 1).replace("José 5", "Jose\u0301 5", 1)
    assert parts(read(write(typed))) == parts(read(write(clean)))


def test_ranges_are_cut_on_training_facts_and_hold_their_numbers():
    dataset = read(table=people_table(x=AMOUNTS))
    cuts, amounts = declared(dataset).scales["x"]["cuts"], AMOUNTS.copy()
    for head, relation, tail in all_facts(dataset):
        if relation == "x":
            amount = AMOUNTS[int(head[1:])]
            low, high = (f"{cut:g}" for cut in cuts)
            assert tail == (
                f"under {low}"
                if amount < cuts[0]
                else f"{low} to under {high}"
                if amount < cuts[1]
                else f"{high} or more"
            )
    held_out = [
        int(head[1:]) for head, relation, _ in all_facts(dataset) - labelled(dataset.training) if relation == "x"
    ]
    amounts[held_out] += 1e6
    assert held_out
    assert declared(read(table=people_table(x=amounts))).scales["x"]["cuts"] == cuts


def test_ambiguous_dates_and_numbers_are_asked_about(write):
    dates = people_table(x=[f"{1 + i % 12:02}/{1 + i // 12:02}/2024" for i in range(60)])
    with pytest.raises(InputError, match=r"line 3.*'02/01/2024'.*dayfirst"):
        read(table=dates)
    assert parts(read(table=dates, dayfirst=True)) != parts(read(table=dates, dayfirst=False))
    numbers = write(people_table(x=[f"{i + 1}.{500 + i}" for i in range(60)]).to_csv(sep=";", index=False))
    with pytest.raises(InputError, match=r"line 2.*'1\.500'.*decimal"):
        read(table=numbers)
    assert declared(read(table=numbers, decimal=",")).scales["x"]["cuts"][0] > 1000


def test_cells_are_words_unless_they_are_said_to_name_entities():
    table = people_table(boss=["p0", "p1", "p2"] * 20, spouse=[f"p{i ^ 1}" for i in range(60)])
    assert list(declared(read(table=table)).literal) == ["boss", "team"]
    told = read(table=table, references=["boss", "spouse"])
    assert list(declared(told).literal) == ["team"]
    assert ("p0", "spouse", "p1") in all_facts(told)


def test_a_name_that_is_a_relation_and_a_column_is_one_attribute():
    dataset = read(pd.DataFrame([*LINKS, ("p2", "colour", "green")]), table=pd.DataFrame(TABLE[1:], columns=TABLE[0]))
    assert {("p2", "colour", "green"), ("p0", "colour", "red")} < all_facts(dataset)
    assert "colour" in declared(dataset).domains


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,a,a\np0,x,y\n", "line 1: two columns are named 'a'"),
        ("name,a,b\np0,x,y\np1,x,y\np2,x,y,z\n", "line 4: 4 cells under a header of 3"),
        ("name,a\nq0,x\nq1,x\n", "names the entities of the links"),
        ("name\np0\n", "no table"),
    ],
)
def test_a_malformed_table_is_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read(pd.DataFrame(LINKS), table=write(content))


def test_the_key_and_the_names_are_found_in_any_column():
    people = [f"p{i}" for i in range(20)]
    table = pd.DataFrame(
        {"joined": pd.date_range("2020-01-13", periods=20), "team": ["red", "blue"] * 10, "name": people}
    )
    names = pd.DataFrame({"shown": [name.upper() for name in people], "label": people})
    declared = eav.read_dataset(table=table, names=names, quiet=True).training.metadata["attributes"]
    assert (declared.key, declared.names["p3"]) == ("name", "P3")
    with pytest.raises(InputError, match="name nothing"):
        eav.read_dataset(table=table, names={"nobody": "Ada"}, quiet=True)


def test_a_sheet_of_notes_is_passed_over_and_another_can_be_named(tmp_path):
    links = pd.DataFrame(LINKS, columns=["head", "relation", "tail"])
    for name, other in (("notes", pd.DataFrame({"About": ["Exported in May"]})), ("two", links[:3])):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            other.to_excel(book, sheet_name="other", index=False)
            links.to_excel(book, sheet_name="links", index=False)
    assert all_facts(read(tmp_path / "notes.xlsx")) == all_facts(read(links))
    assert all_facts(read(tmp_path / "two.xlsx", worksheet="links")) == all_facts(read(links))
    with pytest.raises(InputError, match="name one worksheet"):
        read(tmp_path / "two.xlsx")
