"""From the cells of a foreign key to the labels of the rows that they name, and back."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..account import without_zero_fraction
from ..changes import Fill
from ..columns import ColumnReading, distinct_cells
from ..keys import loose_key
from ..tables import Table
from .structure import Reference, key_cells, key_text, row_label


def decide_reading(cells: Sequence[Any], keys: Collection[str], missing: Sequence[str] | None) -> ColumnReading:
    """Decide how a column is read whose cells name these keys. A key is neither split nor taken for a gap."""
    distinct = distinct_cells(cells)[1]
    reading = ColumnReading.decide(distinct, missing)
    is_split = any(len(reading.values(cell)) > 1 and cell in keys for cell in distinct)
    separators = "" if is_split else reading.separators
    plain = ColumnReading(separators, [])
    alike = collections.defaultdict(list)
    strange = {value for cell in distinct for value in plain.values(cell)}.difference(keys)
    for key in keys if strange else ():
        alike[loose_key(key)].append(key)
    spellings = {value: found[0] for value in sorted(strange) if len(found := alike.get(loose_key(value), [])) == 1}
    # Any column may have whole numbers as 7.0, which is mended below. Only other spellings need to be kept.
    spellings = {value: key for value, key in spellings.items() if key != without_zero_fraction(value)}
    meant = sorted(filter(ColumnReading(missing=missing, numeric=reading.numeric).is_gap, keys))
    is_whole = not any(key.endswith(".0") for key in keys)
    return ColumnReading(separators, missing, reading.numeric, meant, "" if is_whole else None, spellings)


def cell_values(table: Table, column: str, reading: ColumnReading) -> list[list[str]]:
    """Return the values in each cell of a column."""
    codes, distinct = distinct_cells(table.cells(table.columns[column]))
    return list(map(list(map(reading.values, distinct)).__getitem__, codes.tolist()))


def referred_rows(table: Table, reference: Reference, reading: ColumnReading) -> list[list[str]]:
    """Return the labels that each row's foreign key gives, be there such rows or not. A gap in any column is one."""
    if len(reference.columns) == 1:
        cells = cell_values(table, reference.columns[0], reading)
    else:
        columns = [cell_values(table, column, reading) for column in reference.columns]
        texts = (key_text(["".join(part) for part in parts]) for parts in zip(*columns, strict=True))
        cells = [[text] if text else [] for text in texts]
    if reference.keys is not None:
        # An unknown cell must not pass for the row that has it as its key.
        cells = [[reference.keys.get(text, "") for text in cell] for cell in cells]
    return [[row_label(reference.table, key) for key in cell] for cell in cells]


def fills_of_cells(
    fills: Iterable[Fill],
    table: Table,
    reference: Reference,
    reading: ColumnReading,
    written: dict[tuple[int, int], str],
) -> list[Fill]:
    """Turn fills that name rows into those of a foreign key's cells. One that contradicts any of these is dropped.

    :param written: what has been filled into the cells of other foreign keys, by row and column. It gains these.
    """
    texts = {key: text for text, key in (reference.keys or {}).items()}
    places = [table.columns[column] for column in reference.columns]
    found = []
    for fill in fills:
        key = fill.label.removeprefix(row_label(reference.table, ""))
        parts = dict(zip(places, key_cells(texts.get(key, key), len(places)), strict=True))
        if reading.separators:  # A list takes several fills, and holds what it likes.
            found.append(dataclasses.replace(fill, label=parts[fill.column]))
            continue
        held = {at: written.get((fill.row, at)) or "".join(reading.values(table.cell(fill.row, at))) for at in places}
        if all(held[at] in ("", parts[at]) for at in places):
            found += [dataclasses.replace(fill, column=at, label=parts[at]) for at in places if not held[at]]
            written.update({(fill.row, at): parts[at] for at in places})
    return found
