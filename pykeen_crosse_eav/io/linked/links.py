"""From the cells of a foreign key to the labels of the rows that they name, and back."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..account import loose_key, without_zero_fraction
from ..columns import ColumnReading, distinct_cells, spread
from ..fills.changes import Fill
from ..merging import match_labels
from ..tables import Table
from .structure import Reference, key_cells, key_text, row_label


def decide_reading(cells: Sequence[Any], keys: Collection[str], missing: Sequence[str] | None) -> ColumnReading:
    """Decide how a column is read whose cells name these keys. A key is neither split nor taken for a gap."""
    _, distinct = distinct_cells(cells)
    usual = ColumnReading.decide(distinct, missing)
    splits_a_key = any(len(usual.values(cell)) > 1 and cell in keys for cell in distinct)
    separators = "" if splits_a_key else usual.separators

    verbatim = ColumnReading(separators, missing=[])
    strangers = {value for cell in distinct for value in verbatim.values(cell)}.difference(keys)
    matches = match_labels(strangers, keys, loose_key)
    # Any column may have whole numbers as 7.0, which whole_ending mends. Only other spellings need to be kept.
    spellings = {value: key for value, key in matches.items() if key != without_zero_fraction(value)}
    whole_ending = None if any(key.endswith(".0") for key in keys) else ""

    gaps = ColumnReading(missing=missing, numeric=usual.numeric)
    meant = sorted(filter(gaps.is_gap, keys))
    return ColumnReading(separators, missing, usual.numeric, meant, whole_ending, spellings)


def cell_values(table: Table, column: str, reading: ColumnReading) -> list[list[str]]:
    """Return the values in each cell of a column."""
    codes, distinct = distinct_cells(table.cells(table.columns[column]))
    return spread([reading.values(cell) for cell in distinct], codes)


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

    def content_of(row: int, place: int) -> str:
        return written.get((row, place)) or "".join(reading.values(table.cell(row, place)))

    texts = {key: text for text, key in (reference.keys or {}).items()}
    places = [table.columns[column] for column in reference.columns]
    found = []
    for fill in fills:
        key = fill.label.removeprefix(row_label(reference.table, ""))
        parts = dict(zip(places, key_cells(texts.get(key, key), len(places)), strict=True))
        if reading.separators:  # A list takes several fills, and holds what it likes.
            found.append(dataclasses.replace(fill, label=parts[fill.column]))
            continue
        held = {place: content_of(fill.row, place) for place in places}
        if any(held[place] not in ("", part) for place, part in parts.items()):
            continue
        for place, part in parts.items():
            written[fill.row, place] = part
            if not held[place]:
                found.append(dataclasses.replace(fill, column=place, label=part))
    return found
