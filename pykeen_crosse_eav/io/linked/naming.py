"""Find the tables and the columns that a user's options name, and leave out those that are to be ignored."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...errors import InputError, unknown_name
from ..account import Account, some, spelling_key
from .structure import LinkedTable, Reference, column_label


def _labels(tables: Mapping[str, LinkedTable]) -> dict[str, tuple[str, str]]:
    labels: dict[str, tuple[str, str]] = {}
    for name, linked in tables.items():
        for column in linked.table.columns:
            if labels.setdefault(column_label(name, column), (name, column)) != (name, column):
                raise InputError(f"Two columns would be called {column_label(name, column)}. Leave out one's table.")
    return labels


def columns_named(names: Sequence[str], tables: Mapping[str, LinkedTable]) -> list[tuple[str, str]]:
    """Return the table and the column of each ``Table.column``, in whatever letter case."""
    labels = _labels(tables)
    loosely = {spelling_key(label): found for label, found in labels.items()} | labels
    for name in names:
        if name not in labels and spelling_key(name) not in loosely:
            raise unknown_name("column", name, labels)
    return [loosely.get(name) or loosely[spelling_key(name)] for name in names]


def references_named(names: Sequence[str], tables: Mapping[str, LinkedTable]) -> Iterator[tuple[str, str, str | None]]:
    """Yield the table, the column and the target of each ``Table.column=Other``. The target may be left out."""
    labels = _labels(tables)
    for name in names:
        column, _, target = (name, "", "") if name in labels or "=" not in name else name.rpartition("=")
        yield (*columns_named([column.strip()], tables)[0], target.strip() or None)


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
        account.append(f"Read as plain columns the foreign keys into tables that were not read: {some(outside, 20)}.")
