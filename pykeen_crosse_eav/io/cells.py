"""Turn a table's cells into facts, and account for what was decided."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import require
from .account import Account, counted, some
from .columns import ColumnReading, distinct_cells
from .names import is_key_name
from .sheets import Sheet
from .tables import Table

_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "|": "bars", "\n": "line breaks"}


@dataclasses.dataclass
class TableFacts:
    """A table as facts."""

    table: Table
    #: The entity of each row of the body.
    entities: list[str]
    #: A fact for each value of each cell, in the form that triples are read in.
    facts: pd.DataFrame
    readings: dict[str, ColumnReading]
    #: The columns that were left out as the user asked.
    ignored: Sequence[str] = ()

    def columns_of_kind(self, kind: str) -> set[str]:
        """Return the columns that the format declares to be ``frames.CATEGORY``, or ``frames.NUMBER``."""
        return {name for name, place in self.table.columns.items() if self.table.sheet.kinds.get(place) == kind}


def _read_column(
    name: str, cells: Sequence[Any], missing: Sequence[str] | None, is_list: bool | None, account: Account
) -> tuple[ColumnReading, list[list[str]]]:
    codes, distinct = distinct_cells(cells)
    reading = ColumnReading.decide(distinct, missing, is_list)
    if gaps := reading.count_gaps(distinct, np.bincount(codes).tolist()):
        account.append(f"Took for gaps in {name!r}: {some(map(repr, sorted(gaps)))} ({counted(gaps.total(), 'cell')}).")
    values = list(map(reading.values, distinct))
    return reading, list(map(values.__getitem__, codes.tolist()))


def _conflicts(rows: Sequence[int], values: dict[str, list[list[str]]]) -> list[str]:
    """Return the columns in which these rows hold different things. A gap is no conflict."""
    return [name for name, cells in values.items() if len({frozenset(cells[row]) for row in rows if cells[row]}) > 1]


def _settle_repeats(
    table: Table, entities: list[str], values: dict[str, list[list[str]]], are_ids: bool, account: Account
) -> None:
    """Join the rows that share an id. Those that only share a name, and disagree, get entities of their own."""
    counts = collections.Counter(entities)
    rows_of = collections.defaultdict(list)
    for row, entity in enumerate(entities):
        if counts[entity] > 1:
            rows_of[entity].append(row)
    conflicts = {entity: found for entity, rows in rows_of.items() if (found := _conflicts(rows, values))}
    if joined := [entity for entity in rows_of if are_ids or entity not in conflicts]:
        account.append(f"{table.sheet.name}: joined the rows that share a name: {some(joined)}.")
    if not conflicts:
        return
    listed = some(
        f"{entity} (line {some(table.sheet.lines[[table.body[row] for row in rows_of[entity]]])}, in {some(columns)})"
        for entity, columns in conflicts.items()
    )
    if are_ids:
        account.append(f"{table.sheet.name}: rows of one key conflict, and all their values are kept: {listed}.")
        return
    account.append(
        f"{table.sheet.name}: rows of one name conflict, and are kept apart with a number after the name: {listed}. "
        f"Name {table.key!r} as the key to join them."
    )
    for entity in conflicts:
        # By content, so that the order of the rows does not matter.
        rows = sorted(rows_of[entity], key=lambda row: [values[name][row] for name in sorted(values)])
        free = (label for number in itertools.count(2) if (label := f"{entity} ({number})") not in counts)
        for row in rows[1:]:
            entities[row] = next(free)


def _facts(table: Table, entities: list[str], values: dict[str, list[list[str]]]) -> pd.DataFrame:
    heads = np.array(entities, dtype=object)
    lines = table.sheet.lines[table.body]
    frames = [pd.DataFrame(columns=["head", "relation", "tail"], dtype=object).assign(line=0)]
    for name, cells in values.items():
        rows = np.repeat(np.arange(len(cells)), list(map(len, cells)))
        columns = {"head": heads[rows], "relation": name, "tail": list(itertools.chain.from_iterable(cells))}
        frames.append(pd.DataFrame(columns, dtype=object).assign(line=lines[rows]))
    return pd.concat(frames, ignore_index=True).assign(source=table.sheet.name)


def read_table(
    sheet: Sheet,
    account: Account,
    linked: Collection[str] = (),
    key: str | None = None,
    header: bool | None = None,
    missing: Sequence[str] | None = None,
    lists: Sequence[str] | None = None,
    ignore: Collection[str] = (),
) -> TableFacts:
    """Read a sheet as a table of entities. ``linked`` are those of the links, and the rest is as in read_dataset."""
    # Beside links, what is said of a header may be meant for their file alone.
    table = Table.from_sheet(sheet, account, header, is_sure=not linked)
    listed = None if lists is None else {table.column_named(name) for name in lists}
    # Before the key is chosen, as the keys are saved with a model.
    ignored = {column: name for name in ignore if (column := table.find_column(name)) is not None}
    require(key is None or table.column_named(key) not in ignored, "key", key, "a column that is not ignored")
    table.columns = {name: place for name, place in table.columns.items() if name not in ignored}
    table.key = table.choose_key(linked) if key is None else table.column_named(key)
    named = f"named by {table.key!r}" if table.key else "numbered, as no column names them"
    account.append(f"{sheet.name}: read {counted(len(table.body), 'row')}, {named}.")
    if table.key and (unnamed := [row for row, label in zip(table.body, table.keys(), strict=True) if not label]):
        account.append(f"{sheet.name}: numbered the rows without a name, on line {some(sheet.lines[unnamed])}.")
    if marks := list(filter(table.is_mark, table.columns)):
        account.append(f"{sheet.name}: left out {some(map(repr, marks))}, which marks the cells that were filled.")
    readings = {}
    values = {}
    for name, place in table.columns.items():
        if name != table.key and name not in marks:
            is_list = None if listed is None else name in listed
            readings[name], values[name] = _read_column(name, table.cells(place), missing, is_list, account)
    entities = table.entities()
    are_ids = key is not None or bool(linked) or is_key_name(table.key or "")
    _settle_repeats(table, entities, values, are_ids, account)
    return TableFacts(table, entities, _facts(table, entities, values), readings, list(ignored))


def name_lists(readings: dict[str, ColumnReading], account: Account) -> None:
    """Tell which columns were read as lists."""
    lists = [
        f"{name!r} (at {' and '.join(_SEPARATOR_NAMES[separator] for separator in reading.separators)})"
        for name, reading in readings.items()
        if reading.separators
    ]
    if lists:
        account.append(f"Split into lists: {some(lists, 20)}. Set lists to name others, or none.")
