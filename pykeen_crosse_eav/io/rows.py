"""Read a table again as it was read in training, so that each row can be answered from the cells that it has now."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError, require
from .account import MANY, Account, some, without_zero_fraction
from .columns import ColumnReading, distinct_cells, spread
from .formats.reading import read_sheet
from .frames import NUMBER
from .linked.files import one_column
from .linked.finding import as_found, columns_of, find_table, row_labels
from .linked.links import cell_values, referred_rows
from .linked.structure import Reference, Structure, column_label
from .paths import Source
from .ranges import Scale
from .sheets import Sheet
from .tables import Table, numbered_row


@dataclasses.dataclass
class Rows:
    """A table's rows as labels. Each list has an item for each row of ``table.body``."""

    table: Table
    #: The label of each row's entity. It is None if the table has no key, or the row's is blank.
    keys: list[str | None]
    #: What was skipped or could not be read.
    account: Account
    #: The place in the sheet of each relation that the table has a column for.
    places: dict[str, int] = dataclasses.field(default_factory=dict)
    #: For those relations, the labels in each row's cell: none for a gap. Equal cells share one list.
    values: dict[str, list[list[str]]] = dataclasses.field(default_factory=dict)
    #: How each of those columns was read. It tells a list's separator and the marks of a gap.
    readings: dict[str, ColumnReading] = dataclasses.field(default_factory=dict)
    #: For each relation of numbers or dates, each row's exact number: NaN if it has none, and the mean of several.
    numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    #: For each column that words are drawn from, the texts in each row's cell.
    texts: dict[str, list[list[str]]] = dataclasses.field(default_factory=dict)
    #: For one of several tables: its key and references as it spells them, and the references by their relations.
    structure: Structure = dataclasses.field(default_factory=Structure)
    references: dict[str, Reference] = dataclasses.field(default_factory=dict)


def _in_ranges(cells: list[list[str]], scale: Scale) -> tuple[list[list[str]], np.ndarray]:
    """Replace each number or date by the label of its range, and return each cell's mean too. Other words stay."""
    texts = np.array([value for values in cells for value in values], dtype=object)
    numbers = scale.read(texts.tolist())
    is_number = ~np.isnan(numbers)
    texts[is_number] = np.array(scale.labels(numbers[is_number]), dtype=object)
    labels = iter(texts.tolist())
    labelled = [[next(labels) for _ in values] for values in cells]
    cell_of_text = np.repeat(np.arange(len(cells)), list(map(len, cells)))
    means = pd.Series(numbers).groupby(cell_of_text).mean().reindex(range(len(cells)))
    return labelled, means.to_numpy()


def _read_column(rows: Rows, place: int, relation: str, declaration: Declaration) -> None:
    """Add the column at this place to the rows."""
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
        if table.sheet.kinds.get(place) == NUMBER:  # A typed number is always spelt with a point.
            scale = dataclasses.replace(scale, decimal=".")
        cells, numbers = _in_ranges(cells, scale)
        rows.numbers[relation] = numbers[codes]
    cells = [list(dict.fromkeys(values)) if len(values) > 1 else values for values in cells]
    rows.places[relation] = place
    rows.readings[relation] = reading
    rows.values[relation] = spread(cells, codes)


def _find_key(
    table: Table, declaration: Declaration, entities: Collection[str], relations: Sequence[str]
) -> str | None:
    if declaration.key is not None:
        return table.find_column(declaration.key)
    was_keyless = declaration.header is not None or numbered_row(1) in entities
    return None if was_keyless or not entities else table.find_key(entities, relations)


def _entities_of(keys: Sequence[str | None], declaration: Declaration, entities: Collection[str]) -> list[str | None]:
    def entity_of(key: str) -> str:
        if key not in entities and without_zero_fraction(key) in entities:
            return without_zero_fraction(key)
        return declaration.aliases.get(key, key)

    return [key and entity_of(key) for key in keys]


def _table_of(
    sheet: Sheet, header: bool | None, had_header: bool | None, known: Sequence[str], account: Account
) -> Table:
    has_header = had_header if header is None else header
    is_sure = header is not None or has_header is False
    return Table.from_sheet(sheet, account, has_header, is_sure, known=() if header is False else known)


def _rows_of_single(
    sheet: Sheet, relations: Sequence[str], declaration: Declaration, entities: Collection[str], header: bool | None
) -> Rows:
    """Return a model's one table, with its keys read."""
    account = Account()
    known = [*relations, *declaration.texts]
    if declaration.key:
        known.append(declaration.key)
    table = _table_of(sheet, header, declaration.header, known, account)
    table.key = _find_key(table, declaration, entities, relations)
    return Rows(table, _entities_of(table.keys(), declaration, entities), account)


def _rows_of_linked(
    sheet: Sheet, name: str, declaration: Declaration, entities: Collection[str], header: bool | None
) -> Rows:
    """Return one of several tables, with its keys and its foreign keys read."""
    account = Account()
    structure = Structure.from_data(declaration.tables[name])
    known = columns_of(name, structure, [*declaration.columns, *declaration.texts])
    table = one_column(sheet, structure.has_header) or _table_of(sheet, header, structure.has_header, known, account)
    table.name = name
    found = as_found(structure, table)
    rows = Rows(table, row_labels(table, found.key, entities), account, structure=found)
    for declared, reference in zip(structure.references, found.references, strict=True):
        relation = column_label(name, *declared.columns)
        if reference.columns and relation in declaration.columns:
            rows.references[relation] = reference
            rows.places[relation] = table.columns[reference.columns[-1]]
            rows.readings[relation] = ColumnReading(**declaration.columns[relation])
            rows.values[relation] = referred_rows(table, reference, rows.readings[relation])
    return rows


def read_rows(
    source: Source,
    declaration: Declaration,
    relations: Iterable[str],
    *,
    entities: Collection[str] = (),
    header: bool | None = None,
    name: str | None = None,
    **reading_options: Any,
) -> Rows:
    """Read a table with the decisions of training, whatever the order of its rows and columns.

    :param relations: the labels of the model's relations. Columns of other names are passed over.
    :param entities: the labels of its entities, as a set or a mapping. They find the key for a model that was trained
        without a table, and join a key ``7.0`` to the entity ``7``.
    :param header: whether the table has one. By default it has if a row names known columns, or if it had in training.
    :param name: which of several tables it is. By default its worksheet, its file or its columns tell.
    :param reading_options: ``separator``, ``encoding`` and ``worksheet``.
    """
    relations = list(relations)
    sheet = read_sheet(source, **reading_options)
    if declaration.tables:
        name = find_table(source, sheet, name, declaration.tables, [*relations, *declaration.texts])
        rows = _rows_of_linked(sheet, name, declaration, entities, header)
    else:
        require(name is None, "name", name, "unset, as the model was not trained on several tables")
        rows = _rows_of_single(sheet, relations, declaration, entities, header)
    table = rows.table
    unread = [] if rows.structure.is_junction else [relation for relation in relations if relation not in rows.places]
    for relation in unread:
        column = table.column_of(relation)
        if column is not None and column != table.key and not table.is_mark(column):
            _read_column(rows, table.columns[column], relation, declaration)
    for text, fields in declaration.texts.items():
        if (column := table.column_of(text)) is not None:
            rows.texts[text] = cell_values(table, column, ColumnReading(**fields))
    if not rows.places and not declaration.tables:
        raise InputError(f"{sheet.name} has no column that the model knows. It knows {some(relations, MANY)}.")
    return rows
