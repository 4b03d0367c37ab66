"""Reading databases and several files."""

import contextlib
import sqlite3
import traceback

import numpy as np
import pandas as pd
import pytest
from helpers import all_facts, labelled
from hypothesis import given
from hypothesis import strategies as st
from linked_helpers import SCHEMA, csv_files, shop, sqlite_file
from reading_helpers import declared, read

from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io import sheets
from pykeen_crosse_eav.io.linked.structure import key_cells, key_text


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return sqlite_file(tmp_path_factory.mktemp("shop") / "my shop #1?.sqlite", SCHEMA, shop())


def facts_of(tmp_path, script, **options):
    dataset = read(database=sqlite_file(tmp_path / "own.db", script), **options)
    return all_facts(dataset), str(dataset.account)


def references_of(**frames):
    tables = declared(read(table={name: pd.DataFrame(columns) for name, columns in frames.items()})).tables
    return {(name, *own["columns"], own["table"]) for name, table in tables.items() for own in table["references"]}


def test_rows_are_entities_and_keys_and_junctions_are_links(database):
    dataset = read(database=database)
    frames = shop()
    expected = {(f"playlist/{a}", "playlist_track.track_id", f"track/{b}") for a, b in frames["playlist_track"].values}
    for name in ("genre", "album", "track", "playlist"):
        for key, column, cell in frames[name].astype(object).melt("id").dropna().values:
            tail = f"{column.removesuffix('_id')}/{cell}" if column.endswith("_id") else cell
            expected.add((f"{name}/{key}", f"{name}.{column}", tail))
    assert all_facts(dataset) == expected
    assert declared(dataset).domains["track.genre_id"] == ["genre/1", "genre/2", "genre/3", "genre/4"]
    assert "playlist_track.track_id" not in declared(dataset).domains
    assert any(relation == "track.genre_id" for _, relation, _ in labelled(dataset.testing))


def test_files_worksheets_frames_and_a_database_without_keys_give_the_same(database, tmp_path):
    frames = shop()
    (folder := tmp_path / "files").mkdir()
    with pd.ExcelWriter(tmp_path / "shop.xlsx") as book:
        pd.DataFrame({"note": ["Exported in May"]}).to_excel(book, sheet_name="notes", index=False)
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
    as_floats = frames | {"track": frames["track"].astype({"genre_id": float})}
    expected = read(database=database)
    for options in (
        {"table": csv_files(folder, as_floats)[::-1]},
        {"table": folder},
        {"table": tmp_path / "shop.xlsx"},
        {"table": frames},
        {"database": sqlite_file(tmp_path / "bare.db", "", frames)},
    ):
        dataset = read(**options)
        assert labelled(dataset.training) == labelled(expected.training)
        assert "track.album_id to album, track.genre_id to genre" in str(dataset.account)


def test_composite_keys_self_references_odd_names_and_no_key(tmp_path):
    facts, account = facts_of(
        tmp_path,
        """
        CREATE TABLE "order" ("a/b" TEXT, "returning" INT, "it's ""%s"" :x" TEXT, PRIMARY KEY ("a/b", "returning"));
        INSERT INTO "order" VALUES ('x/y', 1, 'red'), ('x', 1, 'red'), ('x', 2, 'red');
        CREATE TABLE "log; --" (n INT, s TEXT, FOREIGN KEY (N, s) REFERENCES "ORDER" ("returning", "a/b"));
        INSERT INTO "log; --" VALUES (1, 'x/y'), (1, 'x/y'), (2, NULL), (9, 'x');
        CREATE TABLE land (id BLOB PRIMARY KEY, code TEXT UNIQUE, part_of BLOB REFERENCES land, flag BLOB);
        INSERT INTO land VALUES (x'ff', 'NA', x'00', x'80'), (x'00', 'AF', NULL, x'81');
        CREATE TABLE town (id INT PRIMARY KEY, land TEXT REFERENCES land (code), gone INT REFERENCES absent (id));
        INSERT INTO town VALUES (9007199254740993, 'NA', 5), (2, NULL, 5);
        CREATE TABLE unused (id INT);
        CREATE VIRTUAL TABLE search USING fts5 (words);
        INSERT INTO search VALUES ('some words');
        """,
    )
    assert {
        ("order/x%2Fy/1", 'order.it\'s "%s" :x', "red"),
        ("log; --/row 1", "log; --.s+n", "order/x%2Fy/1"),
        ("log; --/row 2", "log; --.s+n", "order/x%2Fy/1"),
        ("land/ff", "land.part_of", "land/00"),
        ("town/9007199254740993", "town.land", "land/ff"),
        ("town/2", "town.gone", "5"),
    } <= facts
    assert sum(relation == "log; --.s+n" for _, relation, _ in facts) == 2
    for line in ("1 reference to no row of order, on line 4", "binary data in 'flag'", "tables: unused", "4 tables"):
        assert line in account


@given(st.lists(st.text("a/%2F5", min_size=1), min_size=1, max_size=3))
def test_a_key_gives_its_cells_back(cells):
    assert key_cells(key_text(cells), len(cells)) == cells


def test_a_junction_may_have_an_id_but_no_further_column(tmp_path):
    script = """
        CREATE TABLE a (id INT PRIMARY KEY, c TEXT); INSERT INTO a VALUES (1, 'x'), (2, 'x');
        CREATE TABLE knows (id INT PRIMARY KEY, one INT REFERENCES a, other INT REFERENCES a, since TEXT);
        INSERT INTO knows VALUES (1, 1, 2, 'May'), (2, 2, 2, 'May');
    """
    assert ("knows/1", "knows.other", "a/2") in facts_of(tmp_path, script)[0]
    assert ("a/1", "knows.other", "a/2") in facts_of(tmp_path, "", ignore=["since"])[0]


def test_tables_and_columns_are_chosen_and_ignored(database):
    def relations(**options):
        return set(read(database=database, **options).relation_to_id)

    expected = {"track.album_id", "track.genre_id", "genre.mood"}
    assert relations(table=["track", "Genre"], ignore="track.speed") == expected
    assert relations(ignore=["album", "playlist", "playlist_track", "speed"]) == expected
    aimed = read(database=database, targets="track.genre_id")
    assert {relation for _, relation, _ in labelled(aimed.testing)} == {"track.genre_id"}
    for options, message in (
        ({"table": "tracks"}, "Unknown table 'tracks'"),
        ({"ignore": "track.sped"}, "track.speed"),
        ({"ignore": "track.id"}, "names the rows"),
    ):
        with pytest.raises(InputError, match=message):
            relations(**options)


def test_columns_of_one_table_are_held_out_apart(database):
    """Each is missing in all rows of the other tables, which must not tie them together."""
    dataset = read(database=database)
    assert "held out together" not in str(dataset.account)
    held = pd.DataFrame(sorted(labelled(dataset.testing)))
    assert held[held[0].str.startswith("track/")].groupby(0).size().mean() < 1.5


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_the_file_and_its_folder_stay_as_they_are(tmp_path, journal):
    path = sqlite_file(tmp_path / "shop.db", f"PRAGMA journal_mode = {journal};{SCHEMA}", shop())
    before = path.read_bytes()
    assert all_facts(read(database=f"sqlite:///{path}")) == all_facts(read(database=path))
    for absent in (tmp_path / "other.db", f"sqlite:///{tmp_path}/other.db"):
        with pytest.raises(InputError, match="There is no file"):
            read(database=absent)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_rows_in_the_log_of_a_running_program_are_read(tmp_path):
    path = sqlite_file(tmp_path / "shop.db", f"PRAGMA journal_mode = wal;{SCHEMA}", shop())
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as running:
        running.execute("INSERT INTO genre VALUES (5, 'calm')")
        assert ("genre/5", "genre.mood", "calm") in all_facts(read(database=path))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgres://ada:tiger@/shop", "Write postgresql"),
        ("postgresql:/ada:tiger@/shop", "neither a file nor a URL"),
        ("nosuch://ada:tiger/shop", "neither a file nor a URL"),
        ("nosuch://ada:big@tiger@/shop", "%40"),
        ("dbname=shop password=tiger", "neither a file nor a URL"),
        ("mysql+cymysql://ada:tiger@/shop", "pip install 'cymysql'"),
        ("postgresql+asyncpg://ada:tiger@/shop", "asynchronous"),
        ("sqlite://ada:tiger@/shop", "names no SQLite file"),
        ("sqlite://", "names no SQLite file"),
        (__file__, "not a database"),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url, message):
    with pytest.raises(InputError, match=message) as caught:
        read(database=url)
    assert caught.value.__context__ is None
    assert "tiger" not in "".join(traceback.format_exception(caught.value))


def test_a_database_in_the_place_of_a_file_is_pointed_out(database):
    url = "nosuch://ada:tiger@/shop"
    for options in ({"table": url}, {"triples": url}, {"table": [url, database]}, {"table": database}):
        with pytest.raises(InputError, match="Name it as the database") as caught:
            read(**options)
        assert "tiger" not in "".join(traceback.format_exception(caught.value))


def test_a_table_past_the_limit_is_refused(database, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="its table 'track', is too large: the limit is 1,000 cells"):
        read(database=database)


def test_references_are_inferred_from_names_and_from_values():
    random = np.random.default_rng(0)
    found = references_of(
        categories={"id": range(1, 6), "colour": list("aabbb")},
        users={"id": range(1, 41), "manager_id": random.integers(1, 5, 40), "age": random.integers(18, 40, 40)},
        lands={"iso": ["DE", "FR", "NA"], "zone": list("aab")},
        details={"user_id": range(1, 31), "plan": list("ab") * 15},
        tags={"tag_id": range(1, 9), "kind": list("ab") * 4},
        orders={
            "id": range(1, 301),
            "CategoryID": random.integers(1, 6, 300),
            "buyer_id": random.integers(1, 41, 300),
            "origin": random.choice(["de", "FR", "NA"], 300),
            "tags": random.choice(["1;2", "3", "4;8;2"], 300),
            "quantity": random.integers(1, 6, 300),
            "status_id": random.integers(1, 4, 300),
        },
    )
    assert found == {
        ("users", "manager_id", "users"),
        ("details", "user_id", "users"),
        ("orders", "CategoryID", "categories"),
        ("orders", "buyer_id", "users"),
        ("orders", "origin", "lands"),
        ("orders", "tags", "tags"),
    }


def test_a_reference_of_two_columns_is_inferred():
    pairs = {"building": [1] * 10 + [2] * 10, "room": [*range(10)] * 2}
    lessons = {"id": range(40), "room": pairs["room"] * 2, "building": pairs["building"] * 2}
    found = references_of(places=pairs | {"use": list("ab") * 10}, lessons=lessons)
    assert found == {("lessons", "building", "room", "places")}


def test_an_unclear_reference_is_named_and_can_be_set():
    frames = shop()
    frames["track"] = frames["track"].rename(columns={"genre_id": "style_id"})
    dataset = read(table=frames)
    assert "track.style_id may refer to album, genre, playlist" in str(dataset.account)
    assert ("track/1", "track.style_id", "1") in all_facts(dataset)
    assert ("track/1", "track.style_id", "genre/1") in all_facts(read(table=frames, references="track.style_id=genre"))
    with pytest.raises(InputError, match="Name the table that"):
        read(table=frames, references="track.style_id")


def test_two_files_of_one_name_are_refused(tmp_path):
    with pytest.raises(InputError, match="Several tables are called 'sales'"):
        read(table=[tmp_path / "sales.csv", tmp_path / "sales.tsv.gz"])
