"""Open a database for reading alone, and keep its password out of all that is said about it."""

import contextlib
import os
import pathlib
import re
import sqlite3
import urllib.parse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

lazy import sqlalchemy

from ...errors import InputError

type Database = str | os.PathLike[str] | sqlalchemy.URL

_EXAMPLE = "postgresql://user:password@host/shop"
#: What a mistyped URL or a list of settings has, and a path does not. A Windows drive has one letter before its colon.
_NO_PATH = re.compile(r"[@=]|..:")
_SECRET_SETTING = re.compile(r"pass|pwd|secret|token|key|credential|odbc_connect|dsn|conninfo", re.IGNORECASE)
_INNER_PASSWORD = re.compile(r"(?:password|pwd)\s*=\s*['{]?([^;'}\s]+)", re.IGNORECASE)
#: A server that does not answer is given up after so many seconds. These drivers would wait for minutes.
_TIMEOUT = 15
_DRIVERS_WITH_TIMEOUT = ("psycopg", "psycopg2", "mysqldb")
#: The packages whose names are not those of their drivers.
_PACKAGES = {"psycopg": "psycopg[binary]", "psycopg2": "psycopg2-binary", "mysqldb": "mysqlclient"}
#: The byte of a SQLite file's header that is 2 if it keeps a write-ahead log.
_LOG_MODE = slice(18, 19)


def _parse(text: str) -> sqlalchemy.URL:
    # After a bare @ the rest of a password would pass for the host, which errors name.
    _, _, after_scheme = text.partition("://")
    _, _, after_user = after_scheme.partition(":")
    if after_user.count("@") > 1 and not text.startswith("sqlite"):
        raise InputError("The database's URL has several @. In a password or a setting, write it as %40.")
    with contextlib.suppress(sqlalchemy.exc.ArgumentError, ValueError):
        return sqlalchemy.make_url(text)
    raise InputError(f"The database is neither a file nor a URL such as {_EXAMPLE}.")


def _url_of(database: Database) -> sqlalchemy.URL:
    if isinstance(database, sqlalchemy.URL):
        return database
    if not isinstance(database, str | os.PathLike):
        raise InputError(f"The database must be a SQLite file or a URL, but it is a {type(database).__name__}.")
    text = os.fspath(database)
    if _NO_PATH.search(text) and not os.path.exists(os.path.expanduser(text)):
        return _parse(text)
    return sqlalchemy.URL.create("sqlite", database=text)


def file_of(database: Database) -> pathlib.Path | None:
    """Return the file of a SQLite database, and None for any other."""
    url = _url_of(database)
    if url.get_backend_name() != "sqlite":
        return None
    if url.host or url.username or url.database in (None, "", ":memory:"):
        raise InputError("The URL names no SQLite file. Write it as sqlite:///shop.sqlite, or give the path alone.")
    name = str(url.database)
    return pathlib.Path(name.removeprefix("file:") if "uri" in url.query else name).expanduser()


def check_apart(database: Database | None, output: str | os.PathLike[str] | None) -> None:
    """Refuse an output that is the database's own file."""
    file = None if database is None else file_of(database)
    if file is None or output is None:
        return
    path = pathlib.Path(output).expanduser()
    if file.exists() and path.exists() and path.samefile(file):
        raise InputError(f"{path} is the database, which is only read. Write the filled table to a new file.")


def name_of(database: Database) -> str:
    """Return what messages call a database. It has neither the user, nor the password, nor the URL's settings."""
    if path := file_of(database):
        return str(path)
    url = _url_of(database)
    shown = sqlalchemy.URL.create(url.drivername, host=url.host, port=url.port, database=url.database)
    name = re.sub(r";.*", "", urllib.parse.unquote(str(shown)))  # ODBC's settings follow a semicolon.
    return _without_secrets(name, url, in_settings_only=True)


def _without_secrets(text: str, url: sqlalchemy.URL, in_settings_only: bool = False) -> str:
    """Put stars for a URL's password and its secret settings, be they plain, quoted for a URL or escaped."""
    secrets = [] if in_settings_only else [str(url.password or "")]
    for name, values in url.normalized_query.items():
        if _SECRET_SETTING.search(name):
            secrets += values
    secrets += _INNER_PASSWORD.findall(" ".join([text, *secrets]))
    spellings = set()
    for secret in filter(None, secrets):
        spellings |= {secret, urllib.parse.quote(secret, safe=""), repr(secret)[1:-1]}
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "***")
    return text


@contextlib.contextmanager
def _sqlite(path: pathlib.Path) -> Iterator[sqlalchemy.Connection]:
    if not path.is_file():
        raise InputError(f"{path} is a folder, and no SQLite file." if path.is_dir() else f"There is no file {path}.")
    path = path.resolve()
    with path.open("rb") as file:
        keeps_log = file.read(_LOG_MODE.stop)[_LOG_MODE] == b"\2"
    # Even to read such a file, SQLite would leave a log beside it. Without one, no program has the file open.
    is_at_rest = keeps_log and not path.with_name(f"{path.name}-wal").exists()
    address = f"{path.as_uri()}?mode=ro&immutable={int(is_at_rest)}"
    written = path.stat().st_mtime_ns
    engine = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")  # All tables are read as they were at one moment.
        yield connection
    if is_at_rest and path.stat().st_mtime_ns != written:
        raise InputError(f"{path} changed while it was read. Try again.")


def _engine(url: sqlalchemy.URL) -> sqlalchemy.Engine:
    try:
        dialect = url.get_dialect()
    except sqlalchemy.exc.NoSuchModuleError:
        advice = "Write postgresql." if url.drivername == "postgres" else "Mend the URL, or install its dialect."
        raise InputError(f"SQLAlchemy knows no database called {url.drivername!r}. {advice}") from None
    if dialect.is_async:
        raise InputError(f"The driver {dialect.driver} is asynchronous. Name another, or none, in the URL.")
    arguments: dict[str, Any] = {}
    if dialect.driver in _DRIVERS_WITH_TIMEOUT and "connect_timeout" not in url.query:
        arguments["connect_timeout"] = _TIMEOUT
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments)
    except ImportError:
        package = _PACKAGES.get(dialect.driver, dialect.driver)
        raise InputError(
            f"The driver {dialect.driver} for {dialect.name} is missing. Install it, with pip install '{package}', or "
            f"name one that you have, as in {dialect.name}+driver://."
        ) from None


@contextlib.contextmanager
def _server(url: sqlalchemy.URL) -> Iterator[sqlalchemy.Connection]:
    if url.get_backend_name() == "duckdb":  # Its driver would create the file.
        url = url.update_query_dict({"access_mode": "read_only"})
    with _engine(url).connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        yield connection


def read_from[Result](database: Database, reader: Callable[[sqlalchemy.Connection], Result]) -> Result:
    """Return what a function reads from a database. Nothing is ever committed.

    Any fault becomes an ``InputError`` with no cause and no context, as those of a driver may hold the password.
    """
    url = _url_of(database)
    path = file_of(database)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=sqlalchemy.exc.SAWarning),  # Of types that it lacks.
            _sqlite(path) if path else _server(url) as connection,
        ):
            return reader(connection)
    except MemoryError:
        raise
    except InputError as error:
        message = str(error)
    except Exception as error:  # Each driver has errors of its own.
        cause = _without_secrets(str(getattr(error, "orig", None) or error), url)
        message = f"{name_of(database)} cannot be read: {' '.join(cause.split()).rstrip('.')}."
    raise InputError(message)
