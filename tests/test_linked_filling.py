"""Predicting foreign keys, and giving linked tables back filled."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers import QUIET
from linked_helpers import NUM_TRACKS, SCHEMA, csv_files, genre_of, is_hidden, shop, sqlite_file
from reading_helpers import read

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.errors import InputError

TRUTH = [genre_of(track) for track in range(1, NUM_TRACKS + 1)]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return sqlite_file(tmp_path_factory.mktemp("shop") / "shop.csv", SCHEMA, shop())


@pytest.fixture(scope="module")
def loaded(database):
    eav.fit(read(database=database), epochs=30, **QUIET).refit().save(database.with_name("model"))
    return eav.load(database.with_name("model"))


def test_a_foreign_key_is_answered_with_the_rows_of_its_table(loaded):
    answers = loaded.predict("track/14", "track.genre_id", k=50)
    assert answers["tail"][0] == "genre/2"
    assert sorted(answers["tail"]) == ["genre/1", "genre/2", "genre/3", "genre/4"]
    missing = loaded.complete(quiet=True)
    assert set(missing["head"]) == {f"track/{track}" for track in range(1, NUM_TRACKS + 1) if is_hidden(track)}


def test_a_table_is_filled_from_the_database_into_a_new_file(loaded, database, tmp_path):
    before = database.read_bytes()
    filled = loaded.fill_table("track", tmp_path / "track.csv", database=database, quiet=True)
    assert filled["genre_id"].tolist() == pd.read_csv(tmp_path / "track.csv")["genre_id"].tolist() == TRUTH
    assert filled["predicted"][6].startswith("genre_id: 1 (")
    for name, frame in shop().items():
        if name != "track":
            back = loaded.fill_table(name, database=database, quiet=True)
            assert back.drop(columns="predicted").values.tolist() == frame.values.tolist()
    with pytest.raises(InputError, match="is the database"):
        loaded.fill_table("track", database, database=database, overwrite=True)
    assert database.read_bytes() == before


def test_a_table_is_known_by_its_file_its_worksheet_or_its_columns(loaded, tmp_path):
    frames = shop()
    csv_files(tmp_path, frames)
    with pd.ExcelWriter(tmp_path / "shop.xlsx") as book:
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
    loaded.fill_table(tmp_path / "shop.xlsx", tmp_path / "filled.xlsx", worksheet="track", quiet=True)
    sheets = pd.read_excel(tmp_path / "filled.xlsx", sheet_name=None)
    assert list(sheets) == list(frames)
    assert sheets["track"]["genre_id"].tolist() == TRUTH
    assert loaded.fill_table(tmp_path / "track.csv", quiet=True)["genre_id"].tolist() == list(map(str, TRUTH))
    new = frames["track"].astype({"genre_id": float}).rename(columns=str.upper).assign(ID=range(500, 740))
    assert loaded.fill_table(new, quiet=True)["GENRE_ID"].tolist() == TRUTH
    unclear = pd.DataFrame({"id": [1, 2], "other": ["a", "b"]})
    with pytest.raises(InputError, match="Set name to one of"):
        loaded.fill_table(unclear)
    assert loaded.fill_table(unclear, name="genre", quiet=True)["other"].tolist() == ["a", "b"]


def test_a_fill_agrees_with_the_other_columns_of_its_key(tmp_path):
    script = """
        CREATE TABLE room (site TEXT, number INT, PRIMARY KEY (site, number));
        CREATE TABLE land (id INT PRIMARY KEY, code TEXT UNIQUE);
        CREATE TABLE lesson (
            subject TEXT, site TEXT, number INT, land TEXT REFERENCES land (code),
            FOREIGN KEY (site, number) REFERENCES room
        );
        INSERT INTO room VALUES ('a/b', 1), ('c', 2);
        INSERT INTO land VALUES (1, 'NA'), (2, 'DE');
    """
    rows = [("art", "a/b", 1, "NA"), ("maths", "c", 2, "DE")] * 60
    gaps = [("art", None, None, "NA"), ("maths", "c", None, "DE"), ("art", "c", None, "NA"), ("art", "a/b", 1, None)]
    lessons = pd.DataFrame(rows + gaps, columns=["subject", "site", "number", "land"])
    path = sqlite_file(tmp_path / "school.db", script, {"lesson": lessons})
    filled = eav.fit(read(database=path), epochs=20, **QUIET).fill_table("lesson", database=path, quiet=True)
    last = filled.iloc[-4:, :4].astype(object).fillna("").values.tolist()
    assert last == [list(rows[0]), list(rows[1]), ["art", "c", "", "NA"], list(rows[0])]
    assert "lesson.site+number: filled 2 of 3 blanks" in filled.attrs["account"]


def test_the_command_trains_on_several_files_with_no_home_folder_to_write_to(tmp_path):
    (tmp_path / "file").touch()
    own = {name: value for name, value in os.environ.items() if name != "PYKEEN_HOME" and not name.startswith("XDG")}
    # The kernels that are compiled already are used, which a user's first run would compile into a temporary folder.
    own |= {"HOME": str(tmp_path / "file" / "home"), "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", "")}
    tables = [f"--table={path}" for path in csv_files(tmp_path, shop())]
    options = ["--target", "track.genre_id", "--ignore", "speed", "--epochs", "2", "--no-refit", "--no-evidence"]
    command = [sys.executable, "-c", "from pykeen_crosse_eav.cli import main; main()", "train", *tables, *options]
    done = subprocess.run(command, env=own, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Targets: track.genre_id" in done.stderr
    assert "atplotlib" not in done.stderr
    assert "track.speed" not in eav.load(tmp_path / "model").attributes


def test_a_review_corrects_a_foreign_key_as_its_cells_spell_it(loaded, database, tmp_path):
    loaded.fill_table("track", database=database, review=tmp_path / "review.csv", quiet=True)
    sheet = pd.read_csv(tmp_path / "review.csv", dtype=str).query("row == 'track/7'").assign(decision="3")
    reviewed = loaded.with_review(sheet, quiet=True)
    assert reviewed.fill_table("track", database=database, quiet=True)["genre_id"][6] == 3
    assert "3" not in reviewed.predict("track/14", "track.genre_id")["tail"].tolist()
