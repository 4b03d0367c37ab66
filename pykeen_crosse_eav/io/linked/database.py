"""Read the tables of a database, with the keys and the foreign keys that it declares."""

import functools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy import sqlalchemy

from ...errors import InputError, unknown_name
from ..account import MANY, Account, counted, some
from ..frames import is_nested
from ..sheets import MAX_CELLS, Sheet, check_size
from ..tables import Table
from .connection import Database, name_of, read_from
from .structure import LinkedTable, Reference, Structure

_ROWS_AT_ONCE = 2000
_MAX_INT64 = 2**63 - 1
_BINARY = (bytes, bytearray, memoryview)
#: For a kind of database, a query for the tables that only hold parts or indexes of others.
_AUXILIARY = {
    "postgresql": "SELECT relname FROM pg_class WHERE relispartition AND pg_table_is_visible(oid)",
    "sqlite": """SELECT own.name FROM sqlite_master AS own JOIN sqlite_master AS host
        ON host.sql LIKE 'CREATE VIRTUAL TABLE%' AND (own.name = host.name OR substr(own.name, length(host.name) + 1)
        IN ('_data', '_idx', '_content', '_docsize', '_config', '_segments', '_segdir', '_stat', '_node', '_parent',
        '_rowid') AND substr(own.name, 1, length(host.name)) = host.name)""",
}


def _find(name: str, names: Collection[str]) -> str | None:
    """Return the name that is meant. SQLite lets a foreign key spell one in any letter case."""
    return name if name in names else next((other for other in names if other.lower() == name.lower()), None)


def _named(name: str, names: Collection[str]) -> str:
    if (found := _find(name, names)) is None:
        raise unknown_name("table", name, names)
    return found


def _plain(value: Any) -> Any:
    """Return binary data as hexadecimal digits, nested records as JSON, and any other value as it is."""
    if isinstance(value, _BINARY):
        return value.hex()
    return json.dumps(value, ensure_ascii=False, default=str) if is_nested(value) else value


def _typed_column(values: Sequence[Any]) -> pd.Series:
    """Return a column in which a null leaves whole numbers exact."""
    types = set(map(type, values)) - {type(None)}
    if types == {int} and all(value is None or abs(value) <= _MAX_INT64 for value in values):
        return pd.Series(values, dtype="Int64")
    if types == {float}:
        return pd.Series(values, dtype=float)
    cells = values if types <= {str} else map(_plain, values)
    return pd.Series(np.fromiter(cells, object, len(values)), dtype=object)


class _Reader:
    """Reads tables through one connection, and counts them against the limits on size."""

    def __init__(self, connection: sqlalchemy.Connection, name: str) -> None:
        self._connection = connection
        self._inspector = sqlalchemy.inspect(connection)
        self._name = name
        self._num_cells = 0
        self._num_bytes = 0
        query = _AUXILIARY.get(connection.dialect.name)
        auxiliary = set(connection.scalars(sqlalchemy.text(query))) if query else set()
        self.names = sorted(set(self._inspector.get_table_names()) - auxiliary)
        if not self.names:
            raise InputError(f"{name} has no table.")

    def _quoted(self, name: str) -> Any:
        # SQLAlchemy knows only some reserved words. But where it has changed a name's letter case, it must decide.
        return name if self._connection.dialect.requires_name_normalize else sqlalchemy.quoted_name(name, True)

    def types(self, table: str) -> dict[str, Any]:
        """Return the declared type of each column."""
        return {column["name"]: column["type"] for column in self._inspector.get_columns(table)}

    def key(self, table: str) -> list[str]:
        """Return the columns of the primary key."""
        return self._inspector.get_pk_constraint(table)["constrained_columns"]

    def references(self, table: str) -> list[Reference]:
        """Return the foreign keys in the order of their columns. One into another schema names that too."""
        columns = list(self.types(table))
        references = []
        for found in self._inspector.get_foreign_keys(table):
            own = [_find(name, columns) or name for name in found["constrained_columns"]]
            schema = found["referred_schema"]
            other = None if schema else _find(found["referred_table"], self.names)
            if other is None:
                references.append(Reference(own, ".".join(filter(None, [schema, found["referred_table"]])), ()))
            else:
                referred = [_find(name, self.types(other)) or name for name in found["referred_columns"]]
                references.append(Reference(own, other, referred or self.key(other)))
        return sorted(references, key=lambda reference: sorted(map(columns.index, reference.columns)))

    def count(self, table: str, width: int) -> None:
        """Refuse a table that passes the limit, without counting any further than that."""
        too_many = MAX_CELLS // max(1, width) + 1
        ones: Any = sqlalchemy.select(sqlalchemy.literal_column("1").label("one"))
        rows = ones.select_from(sqlalchemy.table(self._quoted(table))).limit(too_many).subquery()
        num_rows = self._connection.scalar(sqlalchemy.select(sqlalchemy.func.count()).select_from(rows))
        self._num_cells += width * (num_rows or 0)
        self._check_size(table)

    def _check_size(self, table: str) -> None:
        check_size(f"{self._name}, with its table {table!r},", self._num_bytes, self._num_cells)

    def frame(self, table: str, columns: Sequence[str]) -> pd.DataFrame:
        """Return these columns, in the order of the key. They have no declared type, which SQLite would not enforce."""
        order: list[Any] = [sqlalchemy.column(self._quoted(name)) for name in self.key(table)]
        query: Any = sqlalchemy.select(*(sqlalchemy.column(self._quoted(name)) for name in columns))
        query = query.select_from(sqlalchemy.table(self._quoted(table))).order_by(*order)
        cells: list[list[Any]] = [[] for _ in columns]
        for rows in self._connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
            for own, values in zip(cells, zip(*rows, strict=True), strict=True):
                own.extend(values)
                self._num_bytes += sum(len(value) for value in values if isinstance(value, (str, *_BINARY)))
            self._check_size(table)
        return pd.DataFrame(dict(zip(columns, map(_typed_column, cells), strict=True)))


def _table_of_frame(name: str, frame: pd.DataFrame) -> Table:
    """Return a database's table, in which every row is data: none is a title, a unit or a total."""
    sheet = Sheet.of_frame(name, frame)
    sheet.lines -= 1  # Messages count the rows, as no line holds the header.
    return Table(sheet, 0, list(range(1, len(sheet))), {column: place for place, column in enumerate(frame.columns)})


def _is_binary(column_type: Any) -> bool:
    return isinstance(column_type, sqlalchemy.LargeBinary | sqlalchemy.BINARY | sqlalchemy.VARBINARY)


def _joining_columns(name: str, structures: Mapping[str, Structure]) -> set[str]:
    """Return the columns of a table that are its key, that refer to a table, or that one refers to."""
    columns = {*structures[name].key, *structures[name].referring}
    for structure in structures.values():
        for reference in structure.references:
            if reference.table == name:
                columns.update(reference.referred)
    return columns


def _read_tables(
    connection: sqlalchemy.Connection, name: str, only: Iterable[str], ignore: Collection[str], account: Account
) -> tuple[dict[str, LinkedTable], list[str]]:
    reader = _Reader(connection, name)
    names = sorted({_named(table, reader.names) for table in only}) or reader.names
    ignored = [found for table in ignore if (found := _find(table, reader.names))]
    structures = {table: Structure(reader.key(table), reader.references(table)) for table in names}
    columns = {}
    # All tables are counted before any is read.
    for table in names:
        if table in ignored:
            continue
        types = reader.types(table)
        joining = _joining_columns(table, structures)
        if binary := [column for column in types if _is_binary(types[column]) and column not in joining]:
            account.append(f"{table}: left out the binary data in {some(map(repr, binary))}.")
        columns[table] = [column for column in types if column not in binary]
        reader.count(table, len(columns[table]))
    frames = {table: reader.frame(table, own) for table, own in columns.items() if own}
    tables = {
        table: LinkedTable(table, _table_of_frame(table, frame), structures[table])
        for table, frame in frames.items()
        if len(frame)
    }
    if not tables:
        raise InputError(f"{name} has no row to read.")
    account.append(f"{name}: read {counted(len(tables), 'table')}.")
    if empty := [table for table in columns if table not in tables]:
        account.append(f"Left out the empty tables: {some(empty, MANY)}.")
    return tables, ignored


def read_database(
    database: Database, account: Account, only: Iterable[str] = (), ignore: Collection[str] = ()
) -> tuple[dict[str, LinkedTable], list[str]]:
    """Return by name all tables that have rows, or ``only`` these, and the names of those that ``ignore`` left out."""
    reader = functools.partial(_read_tables, name=name_of(database), only=only, ignore=ignore, account=account)
    return read_from(database, reader)


def read_frame(database: Database, table: str) -> tuple[str, pd.DataFrame]:
    """Return the name of one table as the database spells it, and all of its rows and columns."""

    def read(connection: sqlalchemy.Connection) -> tuple[str, pd.DataFrame]:
        reader = _Reader(connection, name_of(database))
        name = _named(table, reader.names)
        columns = list(reader.types(name))
        reader.count(name, len(columns))
        return name, reader.frame(name, columns)

    return read_from(database, read)
