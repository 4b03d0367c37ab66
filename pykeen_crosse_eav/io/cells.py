"""Turn a table's cells into facts, and account for what was decided."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import require
from .account import MANY, Account, counted, some
from .columns import ColumnReading, distinct_cells, spread
from .names import is_key_name
from .ranges import WORKSHEET
from .sheets import Sheet
from .tables import Table
from .texts import are_names

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "|": "bars", "\n": "line breaks"}

#: By relation, the values in the cell of each row.
type Values = dict[str, list[list[str]]]


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """What the user has said about tables. The fields are as the arguments of ``read_dataset``."""

    key: Sequence[str] = ()
    references: Sequence[str] = ()
    ignore: Sequence[str] = ()
    missing: Sequence[str] | None = None
    lists: Sequence[str] | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str = "utf-8"


@dataclasses.dataclass
class TableFacts:
    """One table as facts, or several."""

    #: A fact for each value of each cell, with plain labels. Those of a junction are no ``cell``.
    facts: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    #: The entity of each row.
    entities: list[str] = dataclasses.field(default_factory=list)
    #: By relation: how its column was read, and ``frames.CATEGORY`` or ``frames.NUMBER`` if the format declares it.
    readings: dict[str, ColumnReading] = dataclasses.field(default_factory=dict)
    kinds: dict[str, str] = dataclasses.field(default_factory=dict)
    #: By source: what separates its columns.
    separators: dict[str, str | None] = dataclasses.field(default_factory=dict)
    #: The relations whose tails are entities, and for the foreign keys among them, the rows that they may name.
    references: list[str] = dataclasses.field(default_factory=list)
    domains: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    #: For each table whose keys are names, these as facts of text.
    names: list[pd.DataFrame] = dataclasses.field(default_factory=list)
    #: By the relation of each key that is a running number, the runs around it as facts of text.
    runs: dict[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    #: What was left out as the user asked.
    ignored: list[str] = dataclasses.field(default_factory=list)
    #: The key and the header of a single table, or else the fields of each table's ``Structure``.
    key: str | None = None
    has_header: bool | None = None
    structures: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def add_rows(self, table: Table, entities: list[str], key: str | None) -> None:
        """Note a table's entities and what its format declares. ``key`` is the column that may hold their names."""
        sheet = table.sheet
        self.entities += entities
        self.separators[sheet.name] = sheet.separator if sheet.worksheet is None else WORKSHEET
        for name, place in table.columns.items():
            if place in sheet.kinds:
                self.kinds[table.relation_of(name)] = sheet.kinds[place]
        if key is not None:
            names = pd.DataFrame({"head": entities, "relation": table.relation_of(key), "tail": table.keys()}).dropna()
            if are_names(key, names["tail"].tolist()):
                self.names.append(names)

    def of_kind(self, kind: str) -> set[str]:
        """Return the relations that the format declares to be of this kind."""
        return {name for name, own in self.kinds.items() if own == kind}


def read_column(
    name: str, cells: Sequence[Any], missing: Sequence[str] | None, is_list: bool | None, account: Account
) -> tuple[ColumnReading, list[list[str]]]:
    """Decide how a column is read, and return that with the values in each cell."""
    codes, distinct = distinct_cells(cells)
    reading = ColumnReading.decide(distinct, missing, is_list)
    if gaps := reading.count_gaps(distinct, np.bincount(codes).tolist()):
        account.append(f"Took for gaps in {name!r}: {some(map(repr, sorted(gaps)))} ({counted(gaps.total(), 'cell')}).")
    values = list(map(reading.values, distinct))
    return reading, spread(values, codes)


def _conflicts(rows: Sequence[int], values: Values) -> list[str]:
    """Return the columns in which these rows hold different things. A gap is no conflict."""
    conflicts = []
    for name, cells in values.items():
        contents = {frozenset(cells[row]) for row in rows if cells[row]}
        if len(contents) > 1:
            conflicts.append(name)
    return conflicts


def _repeated_rows(entities: list[str]) -> dict[str, list[int]]:
    """Return the rows of each entity that has several."""
    counts = collections.Counter(entities)
    rows_of = collections.defaultdict(list)
    for row, entity in enumerate(entities):
        if counts[entity] > 1:
            rows_of[entity].append(row)
    return rows_of


def _number_apart(entities: list[str], rows_of: dict[str, list[int]], values: Values) -> None:
    """Give all rows of each entity but one an entity of their own: ``Ada (2)``, ``Ada (3)`` and so on."""
    taken = set(entities)
    for entity, rows in rows_of.items():
        # By content, so that the order of the rows does not matter.
        ordered = sorted(rows, key=lambda row: [values[name][row] for name in sorted(values)])
        numbered = (f"{entity} ({number})" for number in itertools.count(2))
        free = (label for label in numbered if label not in taken)
        for row in ordered[1:]:
            entities[row] = next(free)


def settle_repeats(table: Table, entities: list[str], values: Values, are_ids: bool, account: Account) -> None:
    """Join the rows that share an id. Those that only share a name, and disagree, get entities of their own."""
    sheet = table.sheet
    rows_of = _repeated_rows(entities)
    conflicts = {entity: columns for entity, rows in rows_of.items() if (columns := _conflicts(rows, values))}
    if joined := [entity for entity in rows_of if are_ids or entity not in conflicts]:
        account.append(f"{sheet.name}: joined the rows that share a name: {some(joined)}.")
    if not conflicts:
        return
    lines = sheet.lines[table.body]
    listed = some(
        f"{entity} (line {some(lines[rows_of[entity]])}, in {some(columns)})" for entity, columns in conflicts.items()
    )
    if are_ids:
        account.append(f"{sheet.name}: rows of one key conflict, and all their values are kept: {listed}.")
        return
    account.append(
        f"{sheet.name}: rows of one name conflict, and are kept apart with a number after the name: {listed}. "
        f"Name {table.key!r} as the key to join them."
    )
    _number_apart(entities, {entity: rows_of[entity] for entity in conflicts}, values)


def facts_of_cells(table: Table, entities: Sequence[Any], values: Values) -> pd.DataFrame:
    """Return the facts that give the head of each row the values in its cells, which are listed by relation."""
    heads = np.fromiter(entities, object, len(entities))
    lines = table.sheet.lines[table.body]
    frames = [pd.DataFrame(columns=["head", "relation", "tail"], dtype=object).assign(line=0)]
    for name, cells in values.items():
        rows = np.repeat(np.arange(len(cells)), list(map(len, cells)))
        columns = {"head": heads[rows], "relation": name, "tail": list(itertools.chain.from_iterable(cells))}
        frames.append(pd.DataFrame(columns, dtype=object).assign(line=lines[rows]))
    return pd.concat(frames, ignore_index=True).assign(source=table.sheet.name)


def _settle_key(table: Table, key: str | None, linked: Collection[str], account: Account) -> None:
    """Give a table the key that is named, or else choose one."""
    sheet = table.sheet
    table.key = table.choose_key(linked) if key is None else table.column_named(key)
    named = f"named by {table.key!r}" if table.key else "numbered, as no column names them"
    account.append(f"{sheet.name}: read {counted(len(table.body), 'row')}, {named}.")
    unnamed = [row for row, label in zip(table.body, table.keys(), strict=True) if not label]
    if table.key and unnamed:
        account.append(f"{sheet.name}: numbered the rows without a name, on line {some(sheet.lines[unnamed])}.")


def read_table(sheet: Sheet, options: TableOptions, linked: Collection[str], account: Account) -> TableFacts:
    """Read a sheet as a table of entities. ``linked`` are those of the links."""
    require(len(options.key) < 2, "key", options.key, "one column, as there is one table")
    key = next(iter(options.key), None)
    # Beside links, what is said of a header may be meant for their file alone.
    table = Table.from_sheet(sheet, account, options.header, is_sure=not linked)
    lists = None if options.lists is None else {table.column_named(name) for name in options.lists}

    # Before the key is chosen, as the keys are saved with a model.
    ignored = list(dict.fromkeys(filter(None, map(table.find_column, options.ignore))))
    require(key is None or table.column_named(key) not in ignored, "key", key, "a column that is not ignored")
    for name in ignored:
        del table.columns[name]
    _settle_key(table, key, linked, account)

    if marks := list(filter(table.is_mark, table.columns)):
        account.append(f"{sheet.name}: left out {some(map(repr, marks))}, which marks the cells that were filled.")
    found = TableFacts(ignored=ignored, key=table.key, has_header=table.has_header)
    values = {}
    for name, place in table.columns.items():
        if name != table.key and name not in marks:
            is_list = None if lists is None else name in lists
            reading, values[name] = read_column(name, table.cells(place), options.missing, is_list, account)
            found.readings[name] = reading

    entities = table.entities()
    are_ids = key is not None or bool(linked) or is_key_name(table.key or "")
    settle_repeats(table, entities, values, are_ids, account)
    found.facts = facts_of_cells(table, entities, values).assign(cell=True)
    found.references = list(map(table.column_named, options.references))
    found.add_rows(table, entities, table.key)
    return found


def tell_lists(readings: dict[str, ColumnReading], account: Account) -> None:
    """Tell which columns were read as lists."""
    lists = []
    for name, reading in readings.items():
        if reading.separators:
            separators = " and ".join(_SEPARATOR_NAMES[separator] for separator in reading.separators)
            lists.append(f"{name!r} (at {separators})")
    if lists:
        account.append(f"Split into lists: {some(lists, MANY)}. Set lists to name others, or none.")
