"""A real PostgreSQL, started on a temporary socket with no network port."""

import glob
import logging
import os
import pathlib
import shutil
import subprocess
import tempfile
import traceback
import urllib.parse

import pytest
import sqlalchemy
from helpers import all_facts
from linked_helpers import SCHEMA, shop, sqlite_file
from reading_helpers import read

from pykeen_crosse_eav.cli import main
from pykeen_crosse_eav.errors import InputError
from pykeen_crosse_eav.io.linked.connection import read_from
from pykeen_crosse_eav.io.linked.database import read_frame

pytest.importorskip("psycopg")
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
pytestmark = pytest.mark.skipif(INITDB is None, reason="PostgreSQL is not installed.")
PASSWORD = "tiger/lily@77"


def url_of(folder, database, password=PASSWORD):
    return f"postgresql+psycopg://clerk:{urllib.parse.quote(password, '')}@/{database}?host={folder}"


@pytest.fixture(scope="module")
def server():
    """The folder of the socket. Its path must be short, and open to the server's user."""
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    programs = pathlib.Path(INITDB).resolve().parent
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        pathlib.Path(folder, "password").write_text(PASSWORD)
        pathlib.Path(folder, "password").chmod(0o644)
        login = ["--username=clerk", "--pwfile=password", "--auth=scram-sha-256"]
        run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--wait", "--log=log", f"--options=-k {folder} -c listen_addresses= -c fsync=off")
        try:
            yield folder
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def created(server, name, script, frames=None):
    options = {"poolclass": sqlalchemy.NullPool, "isolation_level": "AUTOCOMMIT"}
    with sqlalchemy.create_engine(url_of(server, "postgres"), **options).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    with sqlalchemy.create_engine(url_of(server, name), **options).connect() as connection:
        connection.exec_driver_sql(script.replace("%", "%%"))
        for table, frame in (frames or {}).items():
            frame.to_sql(table, connection, if_exists="append", index=False)
    return url_of(server, name)


@pytest.fixture(scope="module")
def url(server):
    return created(server, "shop", SCHEMA, shop())


def test_postgresql_gives_the_facts_that_sqlite_gives(url, tmp_path):
    facts = all_facts(read(database=url))
    assert ("track/1", "track.genre_id", "genre/1") in facts
    assert facts == all_facts(read(database=sqlite_file(tmp_path / "shop.sqlite", SCHEMA, shop())))


def test_its_own_types_odd_names_and_partitions(server):
    script = """
    CREATE TABLE "Order %s" ("select" uuid PRIMARY KEY, "a ""b"" :c" boolean, tags text[], price numeric(8, 3),
        day date, extra jsonb, picture bytea);
    INSERT INTO "Order %s" SELECT md5(i::text)::uuid, i % 2 = 0, ARRAY['a', 'b' || i % 2], 1.125 + i % 2,
        DATE '2020-01-01' + i % 2, '{"a": 1}', 'ab' FROM generate_series(1, 40) AS i;
    CREATE TABLE "user" (id int PRIMARY KEY, "Order" uuid REFERENCES "Order %s") PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF "user" FOR VALUES FROM (0) TO (100);
    INSERT INTO "user" SELECT i, md5(i::text)::uuid FROM generate_series(1, 40) AS i;
    """
    url = created(server, "odd", script)
    facts = all_facts(read(database=url))
    first = "Order %s/c4ca4238-a0b9-2382-0dcc-509a6f75849b"
    own = {(relation.removeprefix("Order %s."), tail) for head, relation, tail in facts if head == first}
    assert own >= {('a "b" :c', "False"), ("tags", "a"), ("tags", "b1"), ("price", "2.125"), ("day", "2020-01-02")}
    assert ("user/1", "user.Order", first) in facts
    assert not any(head.startswith("early") for head, _, _ in facts)
    assert read_frame(url, "Order %s")[1].loc[0, ["extra", "picture"]].tolist() == ['{"a": 1}', "6162"]


def test_the_connection_cannot_write(url):
    with pytest.raises(InputError, match="read-only transaction"):
        read_from(url, lambda connection: connection.exec_driver_sql("DELETE FROM playlist_track"))


def test_a_wrong_password_or_database_is_named_without_the_password(server):
    in_query = f"postgresql+psycopg://clerk@/postgres?host={server}&password=tiger"
    for url, cause in (
        (url_of(server, "postgres", "tiger"), "password authentication failed"),
        (in_query, "password authentication failed"),
        (url_of(server, "absent"), '"absent" does not exist'),
        (url_of(server, "postgres"), "has no table"),
        (url_of(f"{server}/nowhere", "postgres"), "No such file"),
    ):
        with pytest.raises(InputError, match=cause) as caught:
            read(database=url)
        assert caught.value.__context__ is None
        assert "tiger" not in "".join(traceback.format_exception(caught.value))


def test_the_password_reaches_no_output_log_or_file(url, tmp_path, capfd, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sqlalchemy.pool")
    monkeypatch.setattr(logging, "disable", lambda level: None)
    model, filled = tmp_path / "model", tmp_path / "filled.csv"
    main(["train", "--database", url, "--epochs", "2", "--no-refit", "-o", str(model)], standalone_mode=False)
    main(["complete", str(model), "--database", url, "--table", "track", "-o", str(filled)], standalone_mode=False)
    printed = "".join(capfd.readouterr())
    assert "postgresql+psycopg:///shop: read 5 tables" in printed
    assert "genre_id: " in filled.read_text()
    saved = b"".join(file.read_bytes() for file in [*model.iterdir(), filled])
    assert b"tiger" not in saved + (printed + caplog.text).encode()
