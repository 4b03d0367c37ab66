"""A small shop, as a database and as frames."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd

#: SQLite and PostgreSQL both take this.
SCHEMA = """
CREATE TABLE genre (id INTEGER PRIMARY KEY, mood TEXT);
CREATE TABLE album (id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE track (
    id INTEGER PRIMARY KEY, album_id INTEGER REFERENCES album (id), genre_id INTEGER REFERENCES genre (id), speed TEXT
);
CREATE TABLE playlist (id INTEGER PRIMARY KEY, owner TEXT);
CREATE TABLE playlist_track (
    playlist_id INTEGER REFERENCES playlist (id), track_id INTEGER REFERENCES track (id),
    PRIMARY KEY (playlist_id, track_id)
);
"""
NUM_TRACKS = 240


def genre_of(track):
    return (track - 1) // 8 % 3 + 1


def is_hidden(track):
    return track % 7 == 0


def shop():
    """An album's eight tracks have one genre. Genre 4 has no track."""
    random = np.random.default_rng(0)
    tracks = range(1, NUM_TRACKS + 1)
    pairs = sorted({(int(random.integers(1, 7)), int(track)) for track in random.choice(tracks, 200)})
    return {
        "genre": pd.DataFrame({"id": [1, 2, 3, 4], "mood": ["calm", "wild", "calm", "wild"]}),
        "album": pd.DataFrame({"id": range(1, 31), "label": ["north", "south"] * 15}),
        "track": pd.DataFrame(
            {
                "id": tracks,
                "album_id": [(track - 1) // 8 + 1 for track in tracks],
                "genre_id": pd.array([None if is_hidden(track) else genre_of(track) for track in tracks], "Int64"),
                "speed": random.choice(["slow", "fast"], NUM_TRACKS),
            }
        ),
        "playlist": pd.DataFrame({"id": range(1, 7), "owner": ["staff", "guest"] * 3}),
        "playlist_track": pd.DataFrame(pairs, columns=["playlist_id", "track_id"]),
    }


def sqlite_file(path, script, frames=None):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
        for name, frame in (frames or {}).items():
            frame.to_sql(name, connection, if_exists="append", index=False)
    return path


def csv_files(folder, frames):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in frames]
