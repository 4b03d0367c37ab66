"""Read a table again as it was read in training, so that each row can be answered from the cells that it has now."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError
from .account import Account, some, without_zero_fraction
from .columns import ColumnReading, distinct_cells
from .frames import NUMBER
from .ranges import Scale
from .sheets import Source, read_sheet
from .tables import Table


@dataclasses.dataclass
class Rows:
    """A table's rows as labels. Each list has an item for each row of ``table.body``."""

    table: Table
    #: The label of each row's entity. It is None if the table has no key, or the row's is blank.
    keys: list[str | None]
    #: The place in the sheet of each relation that the table has a column for.
    places: dict[str, int]
    #: For those relations, the labels in each row's cell: none for a gap. Equal cells share one list.
    values: dict[str, list[list[str]]]
    #: How each of those columns was read. It tells a list's separator and the marks of a gap.
    readings: dict[str, ColumnReading]
    #: What was skipped or could not be read.
    account: Account
    #: For each relation of numbers or dates, each row's exact number: NaN if it has none, and the mean of several.
    numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    #: For each column that words are drawn from, the texts in each row's cell.
    texts: dict[str, list[list[str]]] = dataclasses.field(default_factory=dict)


def _in_ranges(cells: list[list[str]], scale: Scale) -> tuple[list[list[str]], np.ndarray]:
    """Replace each number or date by the label of its range, and return each cell's mean too. Other words stay."""
    texts = np.array([value for values in cells for value in values], dtype=object)
    numbers = scale.read(texts.tolist())
    is_number = ~np.isnan(numbers)
    texts[is_number] = np.array(scale.labels(numbers[is_number]), dtype=object)
    labels = iter(texts.tolist())
    means = pd.Series(numbers).groupby(np.repeat(np.arange(len(cells)), list(map(len, cells)))).mean()
    return [[next(labels) for _ in values] for values in cells], means.reindex(range(len(cells))).to_numpy()


def _read_column(rows: Rows, place: int, relation: str, declaration: Declaration) -> None:
    table = rows.table
    codes, distinct = distinct_cells(table.cells(place))
    if relation in declaration.columns:
        reading = ColumnReading(**declaration.columns[relation])
    else:  # The relation came from triples, or the model is older than these fields.
        reading = ColumnReading.decide(distinct)
        is_numeric = reading.numeric or relation in declaration.scales
        reading = dataclasses.replace(reading, numeric=is_numeric, whole_ending=None)
    cells = list(map(reading.values, distinct))
    if relation in declaration.scales:
        scale = Scale(**declaration.scales[relation])
        is_typed = table.sheet.kinds.get(place) == NUMBER
        cells, numbers = _in_ranges(cells, dataclasses.replace(scale, decimal=".") if is_typed else scale)
        rows.numbers[relation] = numbers[codes]
    cells = [list(dict.fromkeys(values)) if len(values) > 1 else values for values in cells]
    rows.places[relation] = place
    rows.readings[relation] = reading
    rows.values[relation] = list(map(cells.__getitem__, codes.tolist()))


def _read_texts(table: Table, name: str, reading: ColumnReading) -> list[list[str]]:
    codes, distinct = distinct_cells(table.cells(table.columns[name]))
    cells = list(map(reading.values, distinct))
    return list(map(cells.__getitem__, codes.tolist()))


def _find_key(table: Table, declaration: Declaration, entities: Collection[str]) -> str | None:
    if declaration.key is not None:
        return table.find_column(declaration.key)
    was_keyless = declaration.header is not None or "row 1" in entities
    return None if was_keyless or not entities else table.find_key(entities)


def _entities_of(keys: Sequence[str | None], declaration: Declaration, entities: Collection[str]) -> list[str | None]:
    def entity_of(key: str) -> str:
        if key not in entities and without_zero_fraction(key) in entities:
            return without_zero_fraction(key)
        return declaration.aliases.get(key, key)

    return [key and entity_of(key) for key in keys]


def read_rows(
    source: Source,
    declaration: Declaration,
    relations: Iterable[str],
    *,
    entities: Collection[str] = (),
    header: bool | None = None,
    **reading_options: Any,
) -> Rows:
    """Read a table with the decisions of training, whatever the order of its rows and columns.

    :param relations: the labels of the model's relations. Columns of other names are passed over.
    :param entities: the labels of its entities, as a set or a mapping. They find the key for a model that was trained
        without a table, and join a key ``7.0`` to the entity ``7``.
    :param header: whether the table has one. By default it has if a row names known columns, or if it had in training.
    :param reading_options: ``separator``, ``encoding`` and ``worksheet``.
    """
    relations = list(relations)
    account = Account()
    sheet = read_sheet(source, 2, **reading_options)
    names = [*relations, *declaration.texts, *filter(None, [declaration.key])]
    has_header = declaration.header if header is None else header
    table = Table.from_sheet(
        sheet,
        account,
        has_header,
        is_sure=header is not None or has_header is False,
        known=() if header is False else names,
    )
    table.key = _find_key(table, declaration, entities)
    rows = Rows(table, _entities_of(table.keys(), declaration, entities), {}, {}, {}, account)
    for relation in relations:
        name = table.find_column(relation)
        if name is not None and name != table.key and not table.is_mark(name):
            _read_column(rows, table.columns[name], relation, declaration)
    for column, fields in declaration.texts.items():
        if (name := table.find_column(column)) is not None:
            rows.texts[column] = _read_texts(table, name, ColumnReading(**fields))
    if not rows.places:
        raise InputError(f"{sheet.name} has no column that the model knows. It knows {some(relations, 20)}.")
    return rows
