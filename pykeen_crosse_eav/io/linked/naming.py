"""Find the tables and the columns that a user's options name, and leave out those that are to be ignored."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...errors import InputError, unknown_name
from ..account import MANY, Account, find_name, some, spelling_key
from .structure import LinkedTable, Reference, column_label


class NamedReference(NamedTuple):
    """A reference that the user has named."""

    table: str
    column: str
    #: The table, or the ``Table.column``, that it refers to. None leaves that to be found.
    target: str | None


def _labels(tables: Mapping[str, LinkedTable]) -> dict[str, tuple[str, str]]:
    """Return the table and the column of each ``Table.column``."""
    labels: dict[str, tuple[str, str]] = {}
    for name, linked in tables.items():
        for column in linked.table.columns:
            label = column_label(name, column)
            if label in labels:
                raise InputError(f"Two columns would be called {label}. Leave out one's table.")
            labels[label] = (name, column)
    return labels


def columns_named(names: Sequence[str], tables: Mapping[str, LinkedTable]) -> list[tuple[str, str]]:
    """Return the table and the column of each ``Table.column``, in whatever letter case."""
    labels = _labels(tables)
    columns = []
    for name in names:
        if (label := find_name(name, labels)) is None:
            raise unknown_name("column", name, labels)
        columns.append(labels[label])
    return columns


def references_named(names: Sequence[str], tables: Mapping[str, LinkedTable]) -> Iterator[NamedReference]:
    """Read each ``Table.column=Other``. The target may be left out."""
    labels = _labels(tables)
    for name in names:
        has_target = "=" in name and name not in labels
        label, _, target = name.rpartition("=") if has_target else (name, "", "")
        [(table, column)] = columns_named([label.strip()], tables)
        yield NamedReference(table, column, target.strip() or None)


def set_keys(names: Sequence[str], tables: Mapping[str, LinkedTable]) -> None:
    """Make these columns the keys of their tables. Several of one table are one key."""
    columns = columns_named(names, tables)
    for name in {table for table, _ in columns}:
        tables[name].structure.key = [column for table, column in columns if table == name]


def leave_out(ignore: Collection[str], tables: Mapping[str, LinkedTable]) -> list[str]:
    """Drop each ``Table.column``, and each bare ``column`` from all tables. Return the names that matched."""
    asked = {spelling_key(name): name for name in ignore}
    matched = []
    for name, linked in tables.items():
        for column in list(linked.table.columns):
            found = [asked[key] for key in map(spelling_key, (column, column_label(name, column))) if key in asked]
            if not found:
                continue
            if column in linked.structure.key:
                raise InputError(f"{column_label(name, column)} names the rows, and cannot be ignored. Ignore {name}.")
            del linked.table.columns[column]
            matched += found
        references = linked.structure.references
        linked.structure.references = [own for own in references if set(own.columns) <= set(linked.table.columns)]
    return list(dict.fromkeys(matched))


def drop_outside_references(tables: Mapping[str, LinkedTable], account: Account) -> None:
    """Drop the foreign keys into tables or columns that are not there."""

    def is_inside(reference: Reference) -> bool:
        columns = tables[reference.table].table.columns if reference.table in tables else {}
        return len(reference.referred) == len(reference.columns) and set(reference.referred) <= set(columns)

    outside = []
    for name, linked in tables.items():
        references = linked.structure.references
        outside += [f"{column_label(name, *own.columns)} ({own.table})" for own in references if not is_inside(own)]
        linked.structure.references = list(filter(is_inside, references))
    if outside:
        account.append(f"Read as plain columns the foreign keys into tables that were not read: {some(outside, MANY)}.")
