"""Tell which of a model's tables a sheet is, and where its key and its references stand."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from ...errors import InputError, unknown_name
from ..account import some, spelling_key, without_zero_fraction
from ..sheets import Sheet, Source, path_of
from ..tables import TOP, Table
from .files import stem_of
from .structure import Structure, column_label, key_text, row_label


def columns_of(name: str, structure: Structure, labels: Collection[str]) -> list[str]:
    """Return the columns of a table that a model knows, given the labels of its relations and its texts."""
    prefix = column_label(name, "")
    own = [label.removeprefix(prefix) for label in labels if label.startswith(prefix)]
    return [*structure.key, *sorted(structure.referring), *own]


def _spelt(name: str | None, names: Collection[str]) -> str | None:
    alike = (other for other in names if name is not None and spelling_key(other) == spelling_key(name))
    return name if name in names else next(alike, None)


def find_table(
    source: Source, sheet: Sheet, name: str | None, tables: Mapping[str, Mapping[str, Any]], labels: Collection[str]
) -> tuple[str, Structure]:
    """Return the table that is named, or that the worksheet or the file is called after, or that has these columns."""
    path = path_of(source)
    found = _spelt(name, tables)
    if name is not None and found is None:
        raise unknown_name("table", name, tables)
    found = found or _spelt(sheet.worksheet, tables) or _spelt(None if path is None else stem_of(path), tables)
    if found is None:
        top = {spelling_key(str(cell)) for row in range(min(TOP, len(sheet))) for cell in sheet.row(row)}
        columns = {own: columns_of(own, Structure.from_data(data), labels) for own, data in tables.items()}
        known = {own: set(map(spelling_key, names)) for own, names in columns.items()}
        ranks = {own: (len(names & top), names <= top) for own, names in known.items()}
        best = [own for own in tables if ranks[own] == max(ranks.values())]
        if len(best) > 1 or not ranks[best[0]][0]:
            raise InputError(f"It is unclear which table {sheet.name} is. Set name to one of {some(best, 20)}.")
        found = best[0]
    return found, Structure.from_data(tables[found])


def as_found(structure: Structure, table: Table) -> Structure:
    """Return a structure with the table's spelling of its columns, less the key and the references that it lacks."""

    def spelt(names: Collection[str]) -> list[str]:
        found = [column for name in names if (column := table.find_column(name)) is not None]
        return found if len(found) == len(names) else []

    references = [dataclasses.replace(own, columns=spelt(own.columns)) for own in structure.references]
    return dataclasses.replace(structure, key=spelt(structure.key), references=references)


def row_labels(table: Table, key: Collection[str], entities: Collection[str]) -> list[str | None]:
    """Return the label of each row that has a key. A key ``7.0`` is that of the entity ``7``."""

    def label_of(cells: tuple[str, ...]) -> str | None:
        exact, whole = (
            row_label(str(table.name), key_text(own)) for own in (cells, [*map(without_zero_fraction, cells)])
        )
        return None if not all(cells) else whole if whole in entities and exact not in entities else exact

    return list(map(label_of, zip(*map(table.texts, key), strict=True))) or [None] * len(table.body)
