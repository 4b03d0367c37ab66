"""Tell which of a model's tables a sheet is, and where its key and its references stand."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from ...errors import InputError, unknown_name
from ..account import MANY, find_name, some, spelling_key, without_zero_fraction
from ..paths import Source, path_of, stem_of
from ..sheets import Sheet
from ..tables import TOP, Table
from .structure import Structure, column_label, key_text, row_label


def columns_of(name: str, structure: Structure, labels: Collection[str]) -> list[str]:
    """Return the columns of a table that a model knows, given the labels of its relations and its texts."""
    prefix = column_label(name, "")
    own = [label.removeprefix(prefix) for label in labels if label.startswith(prefix)]
    return [*structure.key, *sorted(structure.referring), *own]


def _table_with_these_columns(sheet: Sheet, tables: Mapping[str, Mapping[str, Any]], labels: Collection[str]) -> str:
    """Return the table most of whose columns are named at the top of a sheet. Of equals, one that has no others."""
    top = {spelling_key(str(cell)) for row in range(min(TOP, len(sheet))) for cell in sheet.row(row)}
    ranks = {}
    for name, fields in tables.items():
        columns = set(map(spelling_key, columns_of(name, Structure.from_data(fields), labels)))
        ranks[name] = (len(columns & top), columns <= top)
    best_rank = max(ranks.values())
    best = [name for name, rank in ranks.items() if rank == best_rank]
    num_named, _ = best_rank
    if len(best) > 1 or not num_named:
        raise InputError(f"It is unclear which table {sheet.name} is. Set name to one of {some(best, MANY)}.")
    return best[0]


def find_table(
    source: Source, sheet: Sheet, name: str | None, tables: Mapping[str, Mapping[str, Any]], labels: Collection[str]
) -> str:
    """Return the table that is named, or that the worksheet or the file is called after, or that has these columns.

    :param tables: by name, the fields of each one's ``Structure``.
    :param labels: those of the model's relations and texts.
    """
    if name is not None:
        if (found := find_name(name, tables)) is None:
            raise unknown_name("table", name, tables)
        return found
    path = path_of(source)
    for hint in (sheet.worksheet, None if path is None else stem_of(path)):
        if hint is not None and (found := find_name(hint, tables)):
            return found
    return _table_with_these_columns(sheet, tables, labels)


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
        if not all(cells):
            return None
        exact = row_label(str(table.name), key_text(cells))
        whole = row_label(str(table.name), key_text(list(map(without_zero_fraction, cells))))
        return whole if whole in entities and exact not in entities else exact

    if not key:
        return [None] * len(table.body)
    return [label_of(cells) for cells in zip(*map(table.texts, key), strict=True)]
