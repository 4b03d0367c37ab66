import codecs
import csv
import datetime
import decimal
import gzip
import io
import json
import os
import re
import shutil
import subprocess
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.formula import ArrayFormula

from pykeen_crosse_eav.declaration import Declaration
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.account import Account
from pykeen_crosse_eav.io.formats.reading import read_sheet
from pykeen_crosse_eav.io.ranges import Scale
from pykeen_crosse_eav.io.rendering import render
from pykeen_crosse_eav.io.tables import Table
from pykeen_crosse_eav.io.writing import Fill, check_output, closed_cells, filled_bytes, give_back

NUMBERS = {"is_date": False}
DATES = {"is_date": True, "dayfirst": True}
SHEET = "xl/worksheets/sheet1.xml"


def read(source, header=True, **options):
    return Table.from_sheet(read_sheet(source, 2, **options), Account(), header)


def fill(source, fills, output=None, scales=None, columns=None, header=True, **options):
    """Each fill is a row, a column, a label, and perhaps whether it appends."""
    declaration = Declaration({}, scales=scales or {}, columns=columns or {})
    fills = [Fill(row, column, label, 0.9, *appends) for row, column, label, *appends in fills]
    table = read(source, header, **options)
    return give_back(source, table, fills, declaration, output, encoding=options.get("encoding", "utf-8"))


@pytest.fixture
def fill_text(tmp_path):
    def run(content, fills, source="in.csv", output="out.csv", **options):
        (tmp_path / source).write_bytes(content.encode() if isinstance(content, str) else content)
        fill(tmp_path / source, fills, tmp_path / output, **options)
        written = (tmp_path / output).read_bytes()
        return written.decode() if isinstance(content, str) else written

    return run


def test_a_code_fence_stays_around_a_filled_table(fill_text):
    filled = fill_text("```csv\nid,x\np0,\np1,b\n```\n", [(1, 1, "b")])
    assert filled == "```csv\nid,x,predicted\np0,b,x: b (0.90)\np1,b,\n```\n"


def column_file(folder, cells):
    path = folder / "column.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "x"), *((f"p{row}", cell) for row, cell in enumerate(cells))])
    return path


def save_book(path, rows, edit=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if edit:
        edit(book)
    book.save(path)
    return path


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def save_parts(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def values_of(path, **options):
    return [list(row) for row in openpyxl.load_workbook(path, **options).worksheets[0].values]


# Spelling


@pytest.mark.parametrize(
    ("cells", "scale", "label", "expected"),
    [
        (["10%", "20%"], NUMBERS, "20", "20%"),
        (["10%", "30%"], NUMBERS, "20", "20%"),
        (["2,25", "1,5"], {**NUMBERS, "decimal": ","}, "1.5", "1,5"),
        (["2,25 €", "1.000,00 €"], {**NUMBERS, "decimal": ","}, "1234.5", "1.234,50 €"),
        (["($1,200.00)", "$3.50"], NUMBERS, "-2500", "-$2,500.00"),
        (["1e3", "2e3"], NUMBERS, "5000", "5000"),
        (["14/02/2022", "13/01/2021"], DATES, "2022-02-14", "14/02/2022"),
        (["14/02/2022", "13/01/2021"], DATES, "2020-03-04", "04/03/2020"),
        (["2/14/2022", "12/13/2021"], {"is_date": True}, "2020-03-04", "3/4/2020"),
        (["14 Feb 2022"], DATES, "2020-03-04", "04 Mar 2020"),
        (["14.02.22"], DATES, "2020-03-04", "04.03.20"),
        (["2022-02-01"], DATES, "2020-03-04", "2020-03-04"),
        (["20.0", "21.0", "27.0", "50.0", "NA"], {**NUMBERS, "cuts": [28]}, "under 28", "21.0"),
        (["20", "27", "27", "27", "21"], {**NUMBERS, "cuts": [28]}, "under 28", "27"),
        (["50", "60"], {**NUMBERS, "cuts": [28, 40]}, "under 28", "27"),
        (["50", "60"], {**NUMBERS, "cuts": [28, 40]}, "28 to under 40", "34"),
        (["5", "6"], {**NUMBERS, "cuts": [0.25, 0.5]}, "0.25 to under 0.5", "0.25"),
        ([""], {**NUMBERS, "cuts": [0.25, 0.5]}, "under 0.25", "0.24"),
        ([""], {**NUMBERS, "cuts": [28, 40]}, "40 or more", "40"),
        (["14/02/2022"], {**DATES, "cuts": [18262]}, "before 2020-01-01", "31/12/2019"),
    ],
)
def test_a_number_or_date_is_spelt_like_its_column_and_reads_back(tmp_path, cells, scale, label, expected):
    filled = fill(column_file(tmp_path, ["", *cells]), [(1, 1, label)], tmp_path / "out.csv", {"x": scale})
    written = read(tmp_path / "out.csv").cell(1, 1)
    assert written == filled["x"][0] == expected
    assert Scale(**scale).labels(Scale(**scale).read([written])) == [label]
    assert filled["predicted"][0] == f"x: {label if 'cuts' in scale else expected} (0.90)"


def test_a_word_for_a_gap_is_replaced_and_is_no_median(tmp_path):
    source = column_file(tmp_path, ["-999", "-999", "-999", "20"])
    filled = fill(source, [(1, 1, "under 28")], None, {"x": {**NUMBERS, "cuts": [28]}}, {"x": {"missing": ["-999"]}})
    assert filled["x"].tolist() == ["20", "-999", "-999", "20"]


@pytest.mark.parametrize(
    ("cells", "labels", "appends", "expected"),
    [
        (["Crime, Drama", "Crime", "Drama"], ["War"], True, "Crime, Drama, War"),
        (["Crime", "Drama|War"], ["War", "Music"], True, "Crime|War|Music"),
        (["a;b", "c | d", "d | e"], ["c"], True, "a;b;c"),
        (["a;", "c;d"], ["c"], True, "a;c"),
        (["a\nb", "c"], ["c"], True, "a\nb\nc"),
        (['["a","b"]', "[]"], ["é"], True, '["a","b","é"]'),
        (["['a', 'b']"], ["it's"], True, "['a', 'b', \"it's\"]"),
        (["[1, 2]"], ["3"], True, "[1, 2, 3]"),
        (["[]", '["a", "b"]'], ["a"], False, '["a"]'),
        (["?", "a | b"], ["a", "c"], False, "a | c"),
        (["", "TRUE", "FALSE"], ["True"], False, "TRUE"),
        (["", "AA", "aa"], ["Aa"], False, "Aa"),
    ],
)
def test_words_are_written_in_the_form_of_their_cell_or_column(tmp_path, cells, labels, appends, expected):
    fill(column_file(tmp_path, cells), [(1, 1, label, appends) for label in labels], tmp_path / "out.csv")
    assert read(tmp_path / "out.csv").cell(1, 1) == expected


def test_a_table_with_no_list_of_its_own_takes_the_declared_separator(tmp_path):
    filled = fill(column_file(tmp_path, ["Crime"]), [(1, 1, "War", True)], columns={"x": {"separators": ","}})
    assert filled["x"][0] == "Crime, War"


# The mark


def test_a_second_fill_adds_to_the_mark_of_the_first(fill_text):
    once = fill_text("id,a,b\np,,\nq,,y\n", [])
    twice = fill_text(once, [(1, 1, "x")])
    thrice = fill_text(twice, [(1, 2, "y"), (2, 1, "z")])
    assert thrice == "id,a,b,predicted\np,x,y,a: x (0.90); b: y (0.90)\nq,z,y,a: z (0.90)\n"


def test_a_column_of_the_users_keeps_the_name_predicted(fill_text):
    assert fill_text("id,predicted\np,\nq,rain\n", [(1, 1, "rain")]) == (
        "id,predicted,predicted again\np,rain,predicted: rain (0.90)\nq,rain,\n"
    )


def test_an_earlier_mark_is_the_last_column_of_a_frame():
    frame = pd.DataFrame({"id": ["p", "q"], "predicted": ["a: x (0.50)", None], "b": [None, None]})
    filled = fill(frame, [(1, 2, "y"), (2, 2, "y")])
    assert filled.columns.tolist() == ["id", "b", "predicted"]
    assert filled["predicted"].tolist() == ["a: x (0.50); b: y (0.90)", "b: y (0.90)"]


# Text


@pytest.mark.parametrize(
    ("content", "fills", "expected"),
    [
        (
            'Staff;;\r\n\r\nid;a;b\r\n"p";  ;+44 20\r\n q; x;"1\n2"\n\nr\rs',
            [(3, 1, "x;y"), (7, 1, "x")],
            "Staff;;\r\n\r\nid;a;b;predicted\r\n"
            '"p";  "x;y";+44 20;"a: x;y (0.90)"\r\n q; x;"1\n2";\n\nr\rs;x;;a: x (0.90)',
        ),
        (
            '"id","a","n"\n"p",NA,NA\n"q","x",2\n',
            [(1, 1, "x"), (1, 2, "2")],
            '"id","a","n","predicted"\n"p","x",2,"a: x (0.90); n: 2 (0.90)"\n"q","x",2,""\n',
        ),
        ('id\ta\n"p\t\nq\t5" x\n', [(1, 1, '5" x')], 'id\ta\tpredicted\n"p\t5" x\ta: 5" x (0.90)\nq\t5" x\t\n'),
        ("id  a b\np   x y\nq\n", [(2, 2, "y")], 'id  a b predicted\np   x y ""\nq "" y "b: y (0.90)"\n'),
        ("id,a\np,,,\nid,a\nq,x\n", [(1, 1, "x")], "id,a,predicted\np,x,a: x (0.90),,\nid,a,predicted\nq,x,\n"),
        ("id,=a\np,\nq,@x\n", [(1, 1, "=1+1")], "id,=a,predicted\np,'=1+1,'=a: =1+1 (0.90)\nq,@x,\n"),
    ],
    ids=["untidy", "all quoted", "plain quotes", "spaces", "header again", "formula"],
)
def test_text_keeps_all_its_other_characters(fill_text, content, fills, expected):
    assert fill_text(content, fills, "in.txt", "out.txt") == expected


def test_a_table_without_a_header_gains_none(fill_text):
    assert fill_text("p,x\nq,\n", [(1, 1, "x")], header=False) == "p,x,\nq,x,column 2: x (0.90)\n"


@pytest.mark.parametrize(
    ("mark", "codec", "named"),
    [
        (b"", "cp1252", "cp1252"),
        (b"", "utf-8", "utf-8-sig"),
        (codecs.BOM_UTF8, "utf-8", "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "utf-8"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "utf-16"),
    ],
)
def test_text_keeps_its_encoding(fill_text, mark, codec, named):
    written = fill_text(mark + "id,a\né,\n".encode(codec), [(1, 1, "Köln")], encoding=named)
    assert written == mark + "id,a,predicted\né,Köln,a: Köln (0.90)\n".encode(codec)


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [(b"id,a\np,\n", "东京", "cp1252, which cannot hold"), (b"id\ta\np\t\n", "a\tb", "tab")],
)
def test_a_fill_that_the_file_cannot_hold_is_refused_and_nothing_is_lost(fill_text, tmp_path, content, label, cause):
    with pytest.raises(InputError, match=cause):
        fill_text(content, [(1, 1, label)], "in.txt", "in.txt", encoding="cp1252")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def test_compressed_text_comes_back_compressed(fill_text):
    written = fill_text(gzip.compress(b"id;a\r\np;\r\n"), [(1, 1, "x")], "in.csv.gz", "out.csv.gz")
    assert gzip.decompress(written) == b"id;a;predicted\r\np;x;a: x (0.90)\r\n"


def test_a_file_that_changed_since_it_was_read_is_refused(tmp_path):
    source = column_file(tmp_path, ["", "x"])
    table = read(source)
    column_file(tmp_path, ["y", "x"])
    with pytest.raises(InputError, match="has changed"):
        give_back(source, table, [Fill(1, 1, "x", 0.9)], Declaration({}), tmp_path / "out.csv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes here.")
def test_a_pipe_is_read_only_once(tmp_path):
    pipe = tmp_path / "in.csv"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=("id;a\n@p;\n",), daemon=True).start()
    written = filled_bytes(pipe, read(pipe), [Fill(1, 1, "x", 0.9)], Declaration({}), "csv")
    assert written == b"id;a;predicted\n@p;x;a: x (0.90)\n"


def test_text_is_converted_on_request(fill_text):
    written = fill_text('id,a\r\n"p, q",\r\n@r,x\r\n', [(1, 1, "x")], output="out.tsv")
    assert written == "id\ta\tpredicted\r\np, q\tx\ta: x (0.90)\r\n@r\tx\t\r\n"


def test_standard_output_gets_the_users_cells_untouched(tmp_path):
    source = column_file(tmp_path, ["", "+44 20 7946 0958", "@ada"])
    written = filled_bytes(source, read(source), [Fill(1, 1, "+44 20 7946 0958", 0.9)], Declaration({}), "csv")
    assert written.splitlines()[1:] == [
        b"p0,+44 20 7946 0958,x: +44 20 7946 0958 (0.90)",
        b"p1,+44 20 7946 0958,",
        b"p2,@ada,",
    ]


@pytest.mark.parametrize("kind", ["frame", "workbook"])
def test_what_was_text_stays_text_in_a_csv(tmp_path, kind):
    rows = [["id", "=2+2", "n"], ['=HYPERLINK("x")', None, -1e-7], ["-2+3", "@SUM(A1)", -5]]

    def as_text(book):
        book.active["B1"].data_type = "s"
        book.active["A2"].data_type = "s"

    source = pd.DataFrame(rows[1:], columns=rows[0])
    if kind == "workbook":
        source = save_book(tmp_path / "in.xlsx", rows, as_text)
    fill(source, [(1, 1, "@SUM(A1)")], tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())) == [
        ["id", "'=2+2", "n", "predicted"],
        ['\'=HYPERLINK("x")', "'@SUM(A1)", "-1e-07", "'=2+2: @SUM(A1) (0.90)"],
        ["'-2+3", "'@SUM(A1)", "-5", ""],
    ]


def test_answers_are_rendered_without_formulas():
    assert render(pd.DataFrame({"=a": ["+cmd", "-3 to under 5"]}), "csv") == "'=a\n'+cmd\n-3 to under 5\n"


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("in.csv", "taken.csv", "exists"),
        ("in.csv", "absent/out.csv", "no folder"),
        ("in.csv", "out.xlsx", "neither"),
        ("in.xlsm", "out.xlsx", "neither"),
        ("in.xlsx", "out.xlsx.gz", "compressed already"),
    ],
)
def test_a_bad_destination_is_refused(tmp_path, source, output, cause):
    (tmp_path / "taken.csv").touch()
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / source, tmp_path / output, overwrite=False)


# Frames


def day(text, zone=None):
    return pd.Timestamp(text, tz=zone)


@pytest.mark.parametrize(
    ("dtype", "own", "scale", "label", "expected"),
    [
        ("Int64", 2**60 + 1, None, "7", 7),
        ("Int64", 3, None, str(2**60 + 1), 2**60 + 1),
        ("UInt8", 50, {**NUMBERS, "cuts": [28]}, "under 28", 27),
        ("float32", 0.1, NUMBERS, "0.1", 0.1),
        ("float64", 1.0, None, "2", 2.0),
        ("float64", None, NUMBERS, "2.5", 2.5),
        ("boolean", True, None, "False", False),
        ("object", True, None, "False", False),
        ("object", "1", None, "2", "2"),
        ("object", decimal.Decimal("1.5"), NUMBERS, "0.1", decimal.Decimal("0.1")),
        ("object", datetime.date(2020, 1, 1), DATES, "2021-02-03", datetime.date(2021, 2, 3)),
        ("object", ["a"], None, "b", ["b"]),
        ("object", (1, 2), None, "3", (3,)),
        ("string", None, None, "2", "2"),
        (pd.CategoricalDtype([3, 1, 2], ordered=True), None, None, "2", 2),
        ("datetime64[s]", day("2020-01-01"), DATES, "2021-02-03", day("2021-02-03")),
        (
            "datetime64[ns, Asia/Tokyo]",
            day("2020-01-01", "Asia/Tokyo"),
            DATES,
            "2021-02-03",
            day("2021-02-03", "Asia/Tokyo"),
        ),
        ("timedelta64[s]", pd.Timedelta(days=1), None, "2 days", pd.Timedelta(days=2)),
        (pd.ArrowDtype(pa.list_(pa.int64())), [1], None, "2", [2]),
    ],
    ids=str,
)
def test_a_frame_keeps_its_index_rows_and_types(dtype, own, scale, label, expected):
    def frame_of(first):
        cells = pd.Series([first, None, own], dtype=dtype)
        return pd.DataFrame({"id": ["p", None, "q"], "x": cells}).set_axis([7, 2, 7])

    frame = frame_of(None)
    filled = fill(frame, [(1, 1, label)], scales=scale and {"x": scale})
    pd.testing.assert_frame_equal(filled.iloc[:, :-1], frame_of(expected), check_exact=True)
    assert type(filled["x"].iloc[0]) is type(frame_of(expected)["x"].iloc[0])
    assert (filled["predicted"] != "").tolist() == [True, False, False]
    pd.testing.assert_frame_equal(frame, frame_of(None))


@pytest.mark.parametrize("label", ["red", "007"])
def test_a_type_that_cannot_hold_a_fill_is_widened(label):
    frame = pd.DataFrame({"id": ["p", "q"], "empty": np.nan, "kind": pd.Categorical([None, "a"])})
    filled = fill(frame, [(1, 1, label), (1, 2, label)])
    assert filled.iloc[0, 1:3].tolist() == [label, label]
    assert filled["kind"].cat.categories.tolist() == ["a", label]


def test_a_list_is_lengthened_in_the_copy_alone():
    frame = pd.DataFrame({"id": ["p", "q"], "tags": [["a"], ["b"]]})
    assert fill(frame, [(1, 1, "b", True)])["tags"].tolist() == [["a", "b"], ["b"]]
    assert frame["tags"].tolist() == [["a"], ["b"]]


def test_a_named_index_stays_as_it_is():
    frame = pd.DataFrame({"id": ["p", "q"], "site": [None, "n"], "a": [None, "x"]}).set_index(["id", "site"])
    filled = fill(frame, [(1, 1, "n"), (1, 2, "x")])
    pd.testing.assert_index_equal(filled.index, frame.index)
    assert filled.to_numpy().tolist() == [["x", "a: x (0.90)"], ["x", ""]]
    assert closed_cells(frame, read(frame))[1, 1] == "part of the index"


def test_numbered_columns_are_filled_from_the_first_row():
    filled = fill(pd.DataFrame([["p", None], ["q", "x"]]), [(0, 1, "x")], header=None)
    assert filled.to_dict("list") == {0: ["p", "q"], 1: ["x", "x"], "predicted": ["1: x (0.90)", ""]}


def test_a_polars_frame_comes_back_typed():
    polars = pytest.importorskip("polars")
    filled = fill(polars.DataFrame({"id": ["p", "q"], "n": [None, 2**60 + 1]}), [(1, 1, "3")])
    assert filled["n"].tolist() == [3, 2**60 + 1]
    assert filled["n"].dtype.kind == "i"


def test_parquet_keeps_its_schema(tmp_path):
    schema = pa.schema(
        {
            "n": pa.int16(),
            "day": pa.date32(),
            "kind": pa.dictionary(pa.int8(), pa.string()),
            "tags": pa.list_(pa.string()),
        }
    )
    full = {"n": 1, "day": datetime.date(2020, 1, 1), "kind": "a", "tags": ["a"]}
    pq.write_table(pa.Table.from_pylist([{"tags": ["a"]}, full], schema), tmp_path / "in.parquet")
    fills = [(1, 0, "2"), (1, 1, "2021-02-03"), (1, 2, "b"), (1, 3, "b", True)]
    fill(tmp_path / "in.parquet", fills, tmp_path / "out.parquet", {"day": DATES})
    written = pq.read_table(tmp_path / "out.parquet").drop_columns("predicted")
    assert written.schema == pq.read_schema(tmp_path / "in.parquet")
    assert written.to_pylist() == [{"n": 2, "day": datetime.date(2021, 2, 3), "kind": "b", "tags": ["a", "b"]}, full]
    with pytest.raises(InputError, match="int16"):
        fill(tmp_path / "in.parquet", [(1, 0, "many")], tmp_path / "out.parquet")


def test_json_lines_keep_their_other_characters_and_come_back_typed(fill_text, tmp_path):
    content = '{"id":"p{", "n":null, "f":1.50}\r\n\n{"id":"q","n":9007199254740993,"ok":true}'
    written = fill_text(content, [(1, 1, "3"), (1, 3, "True")], "in.jsonl", "out.jsonl")
    mark = json.dumps("n: 3 (0.90); ok: True (0.90)")
    assert written == content.replace("null", "3").replace("1.50", f'1.50, "ok": true, "predicted": {mark}')
    filled = fill(tmp_path / "in.jsonl", [])
    assert filled.dtypes[["n", "ok"]].tolist() == ["Int64", "boolean"]
    assert filled["n"][1] == 9007199254740993


# Workbooks


@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbooks_fills_are_typed_formatted_and_coloured(tmp_path, from_1904):
    def style(book):
        book.epoch = CALENDAR_MAC_1904 if from_1904 else book.epoch
        book.active["B4"].number_format = "0%"
        book.active["C4"].number_format = "dd/mm/yyyy"
        book.active["E2"].font = Font(bold=True)

    start = datetime.datetime(2022, 2, 14)
    rows = [["id", "vat", "start", "eu", "code", "end"], ["p"], ["q"], ["r", 0.2, start, True, "12"]]
    source = save_book(tmp_path / "in.xlsx", rows, style)
    labels = {1: ["0.2", "2022-02-14", "True", "12", "2020-01-02"], 2: ["0.3", "2021-01-13", "False", "13", "=1+1"]}
    fills = [(row, column, label) for row in labels for column, label in enumerate(labels[row], start=1)]
    fill(source, fills, tmp_path / "out.xlsx", {"vat": NUMBERS, "start": DATES, "end": DATES})
    page = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in page[2]][1:6] == [0.2, start, True, "12", datetime.datetime(2020, 1, 2)]
    assert [cell.value for cell in page[3]][1:6] == [0.3, datetime.datetime(2021, 1, 13), False, "13", "=1+1"]
    assert [cell.data_type for cell in page[3]][1:6] == ["n", "d", "b", "s", "s"]
    assert [cell.number_format for cell in page[3]][1:3] == ["0%", "dd/mm/yyyy"]
    assert [cell.fill.fill_type for cell in page["B"]] == [None, "solid", "solid", None]
    assert [cell.font.b for cell in page["E"]] == [False, True, False, False]


EXTENSION = (
    b'<extLst><ext xmlns:x14="urn:x14" uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"><x14:dataValidations count="0"/>'
    b"</ext></extLst>"
)
IGNORABLE = (
    b'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" xmlns:xr="urn:xr" mc:Ignorable="xr"'
)


@pytest.mark.filterwarnings("ignore:Data Validation extension")
def test_the_rest_of_a_workbook_stays_as_it_was(tmp_path):
    rows = [["id", "n", "double"], *([f"p{row}", row or None, f"=B{row + 2}*2"] for row in range(600))]
    source = save_book(tmp_path / "in.xlsx", rows, lambda book: book.create_sheet("Notes").append(["=Sheet!B2"]))
    parts = parts_of(source)
    sheet = re.sub(rb"<v ?/>|<v></v>", b"<v>8</v>", parts[SHEET])
    sheet = sheet.replace(b"<worksheet ", b"<worksheet " + IGNORABLE + b" ").replace(b"<row ", b'<row xr:uid="1" ')
    parts[SHEET] = sheet.replace(b"</worksheet>", EXTENSION + b"</worksheet>")
    parts["xl/workbook.xml"] = re.sub(rb"<calcPr[^>]*>", b"<extLst/>", parts["xl/workbook.xml"])
    parts["xl/drawings/drawing1.xml"] = b"<a  text='box' />"
    save_parts(source, parts)
    fill(source, [(1, 1, "5")], tmp_path / "out.xlsx")
    written = parts_of(tmp_path / "out.xlsx")
    assert list(written) == list(parts)
    assert {name for name in parts if written[name] != parts[name]} == {SHEET, "xl/styles.xml", "xl/workbook.xml"}
    assert b'<calcPr fullCalcOnLoad="1"/><extLst/>' in written["xl/workbook.xml"]
    assert EXTENSION in written[SHEET]
    assert written[SHEET].count(b'xmlns:xr="urn:xr"') == written[SHEET].count(b'mc:Ignorable="xr"') == 1
    assert written[SHEET].count(b'xr:uid="1"') == len(rows)
    rows[1][1] = 5
    assert [row[:3] for row in values_of(tmp_path / "out.xlsx")] == rows
    stored = values_of(tmp_path / "out.xlsx", data_only=True, read_only=True)
    assert [row[2] for row in stored[1:]] == [8] * 600
    assert stored[1][3] == "n: 5 (0.90)"


def test_formulas_and_covered_cells_are_neither_filled_nor_marked(tmp_path):
    def edit(book):
        book.active.merge_cells("B2:B3")
        book.active["D2"] = ArrayFormula("D2:D3", "=A2:A3")

    rows = [["id", "a", "b", "c"], ["p", None, '=""'], ["q"], ["r", "x", "x", "x"]]
    source = save_book(tmp_path / "in.xlsx", rows, edit)
    filled = fill(source, [(row, column, "x") for row in (1, 2) for column in (1, 2, 3)], tmp_path / "out.xlsx")
    assert filled["predicted"].tolist() == ["a: x (0.90)", "b: x (0.90)", ""]
    assert [row[1:3] for row in values_of(tmp_path / "out.xlsx")[1:3]] == [["x", '=""'], [None, "x"]]
    assert set(closed_cells(source, read(source))) == {(2, 1), (1, 2), (1, 3), (2, 3)}


@pytest.mark.parametrize(
    ("edit", "column"),
    [
        (lambda page: setattr(page["XFD1"], "font", Font(bold=True)), "C"),
        (lambda page: page.cell(3, 3, "=A3"), "D"),
        (lambda page: page.merge_cells("B1:D1"), "E"),
    ],
    ids=["style", "formula", "merged"],
)
def test_the_mark_follows_the_last_column_of_data(tmp_path, edit, column):
    source = save_book(tmp_path / "in.xlsx", [["id", "a"], ["p"], ["q", "x"]], lambda book: edit(book.active))
    fill(source, [(1, 1, "x")], tmp_path / "out.xlsx")
    page = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in page[column]] == ["predicted", "a: x (0.90)", None]


def test_a_second_fill_of_a_workbook_adds_no_column_and_no_style(tmp_path):
    source = save_book(tmp_path / "in.xlsx", [["id", "a", "b"], ["p"], ["q", "x", "y"]])
    fill(source, [(1, 1, "x")], source)
    styles = parts_of(source)["xl/styles.xml"]
    fill(source, [(1, 2, "y")], source)
    assert values_of(source)[1] == ["p", "x", "y", "a: x (0.90); b: y (0.90)"]
    assert parts_of(source)["xl/styles.xml"] == styles


def test_a_header_that_comes_again_in_a_workbook_is_still_one(tmp_path):
    source = save_book(tmp_path / "in.xlsx", [["id", "a"], ["p"], ["id", "a"], ["q", "x"]])
    fill(source, [(1, 1, "x")], source)
    assert read(source).body == [1, 3]


def test_a_sheet_with_prefixes_and_without_references_is_filled(tmp_path):
    source = save_book(tmp_path / "in.xlsx", [["id", "a", "b"], ["p", "?", 1], ["q", "x", 2]])
    parts = parts_of(source)
    sheet = re.sub(rb' r="\w+"', b"", parts[SHEET]).replace(b"<row", b"\n  <!-- <row> --> <row")
    parts[SHEET] = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", sheet).replace(b"xmlns=", b"xmlns:x=")
    save_parts(source, parts)
    fill(source, [(1, 1, "x")], source)
    assert values_of(source) == [["id", "a", "b", "predicted"], ["p", "x", 1, "a: x (0.90)"], ["q", "x", 2, None]]


def test_text_that_xml_cannot_hold_reads_back_from_a_workbook(tmp_path):
    source = save_book(tmp_path / "in.xlsx", [["id", "a"], ["p"], ["q", "x"]])
    fill(source, [(1, 1, "<b>\x1b东京_x0041_&")], tmp_path / "out.xlsx")
    assert read(tmp_path / "out.xlsx").cell(1, 1) == "<b>\x1b东京_x0041_&"
    with pytest.raises(InputError, match="32,767"):
        fill(source, [(1, 1, "x" * 40_000)], tmp_path / "out.xlsx")


@pytest.mark.skipif(shutil.which("soffice") is None, reason="LibreOffice is not installed.")
def test_libreoffice_updates_a_sum_over_a_filled_cell(tmp_path):
    def saved_by_libreoffice(path, folder):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", tmp_path / folder, path]
        subprocess.run(command, check=True, capture_output=True, timeout=120)
        return tmp_path / folder / path.name

    rows = [["id", "n", "team"], ["p", 1, "red"], ["q", None, "blue"], ["r", 4, "red"], ["Total", "=SUM(B2:B4)", None]]
    source = saved_by_libreoffice(save_book(tmp_path / "in.xlsx", rows), "before")
    fill(source, [(2, 1, "4")], tmp_path / "out.xlsx")
    assert values_of(tmp_path / "out.xlsx", data_only=True)[4][1] == 5
    opened = saved_by_libreoffice(tmp_path / "out.xlsx", "after")
    rows[2][1] = 4
    assert [row[:3] for row in values_of(opened)] == rows
    assert values_of(opened, data_only=True)[4][1] == 9
    assert openpyxl.load_workbook(opened).active["B3"].fill.fgColor.rgb == "FFFFF3C4"


# Properties

words = st.text(" ab,;\"'=é东\n\r", max_size=5)
pairs = st.lists(st.tuples(words, words), min_size=1, max_size=6)


@given(
    pairs,
    st.sampled_from(",;|\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_text_without_fills_gains_only_the_mark(tmp_path_factory, cells, separator, line_end, encoding, ends_line):
    def content(last_fields):
        lines = []
        for row, last in zip([("id", "a", "b"), *(("p", *pair) for pair in cells)], last_fields, strict=True):
            stream = io.StringIO(newline="")
            csv.writer(stream, delimiter=separator).writerow(row)
            lines.append(stream.getvalue().removesuffix("\r\n") + last)
        return (line_end.join(lines) + line_end * ends_line).encode(encoding)

    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_bytes(content([""] * (len(cells) + 1)))
    fill(path, [], path, separator=separator)
    assert path.read_bytes() == content([separator + "predicted", *[separator] * len(cells)])


@given(
    st.lists(
        st.tuples(words, st.none() | st.integers(-(2**62), 2**62), st.none() | st.booleans(), st.floats()), max_size=6
    ),
    st.randoms(),
)
def test_a_frame_without_fills_gains_only_the_mark(rows, random):
    types = {"word": "category", "count": "Int64", "flag": "boolean", "size": "float64"}
    frame = pd.DataFrame([*rows, ("a", 1, True, 0.5), [None] * 4], columns=list(types), dtype=object).astype(types)
    frame = frame.iloc[random.sample(range(len(frame)), len(frame))]
    pd.testing.assert_frame_equal(fill(frame, []), frame.assign(predicted=""), check_exact=True)


book_cells = st.none() | words | st.integers(-99, 99) | st.booleans() | st.dates(datetime.date(1950, 1, 1))


@given(st.lists(st.tuples(book_cells, book_cells), min_size=1, max_size=6))
def test_a_workbook_without_fills_gains_only_the_mark(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("book")
    source = save_book(folder / "in.xlsx", [("id", "a", "b"), *(("p", *pair) for pair in cells)])
    fill(source, [], folder / "out.xlsx")
    before = parts_of(source)
    after = parts_of(folder / "out.xlsx")
    assert {name for name in before if after[name] != before[name]} == {SHEET}
    header, *rows = values_of(source)
    assert values_of(folder / "out.xlsx") == [[*header, "predicted"], *([*row, None] for row in rows)]
