"""Write changes into a copy of a DataFrame, which keeps its index and its types."""

import collections
import contextlib
import datetime
import decimal
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from ...errors import InputError
from ..frames import LIST_TYPES
from ..tables import Table
from .changes import Change, Mark
from .spelling import Value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | decimal.Decimal) and not isinstance(value, bool)


def _like(value: Value, example: Any) -> Any:
    """Return a value in the type of an example, or as text if it is of another kind."""
    typed = value.typed
    if example is None:
        return typed
    if isinstance(example, bool | np.bool_) and isinstance(typed, bool):
        return typed
    if isinstance(example, bytes):
        return value.text.encode()
    with contextlib.suppress(ValueError, ArithmeticError):
        if isinstance(example, decimal.Decimal):
            return decimal.Decimal(str(typed))
        if _is_number(example) and not isinstance(typed, bool | pd.Timestamp):
            is_whole = isinstance(example, int | np.integer) and str(typed).lstrip("-").isdigit()
            return int(typed) if is_whole else float(typed)
        if isinstance(example, datetime.datetime) and not _is_number(typed):
            moment = pd.Timestamp(typed)
            return moment if moment.tz else moment.tz_localize(example.tzinfo, nonexistent="shift_forward")
        if isinstance(example, datetime.date) and isinstance(typed, pd.Timestamp):
            return typed.date()
        if isinstance(example, datetime.time):
            return datetime.time.fromisoformat(value.text)
    return value.text


def _new_list(change: Change, old: Any, example: Any) -> Any:
    """Return a collection like the example, with the cell's own items if they stay."""
    items = []
    if change.appends:
        items = list(old) if isinstance(old, LIST_TYPES) else [old]
    example_item = next(iter(example), "")
    items += [_like(value, example_item) for value in change.values]
    if isinstance(example, np.ndarray):
        return np.array(items, dtype=object if example.dtype == object else None)
    return type(example)(items)


def _example_of_type(dtype: Any) -> Any:
    """Return a value that shows what an empty column of this type would hold, or None."""
    if isinstance(dtype, pd.CategoricalDtype):
        return next(iter(dtype.categories), None)
    is_text = pd.api.types.is_string_dtype(dtype) and not pd.api.types.is_object_dtype(dtype)
    return "" if is_text else None


def _new_cell(change: Change, cells: Sequence[Any], first_row: int, dtype: Any) -> Any:
    """Return a changed cell in the type of its column, whose cells start at the table's ``first_row``."""
    old = cells[change.row - first_row]
    example = None if change.example is None else cells[change.example - first_row]
    if isinstance(old, LIST_TYPES) and (len(old) or example is None):
        return _new_list(change, old, old)
    if isinstance(example, LIST_TYPES):
        return _new_list(change, old, example)
    value = change.only_value
    if value is None:
        return change.text
    if value.row is not None:
        return example
    return _like(value, _example_of_type(dtype) if example is None else example)


def _can_hold(dtype: Any, cell: Any) -> bool:
    """Rule out what pandas would convert without a word, such as the code 007 to 7, or any word to True."""
    if dtype.kind in "iuf":
        return _is_number(cell) and (dtype.kind == "f" or float(cell).is_integer())
    if dtype.kind == "b":
        return isinstance(cell, bool | np.bool_)
    return dtype.kind not in "mM" or not _is_number(cell)


def _with_cells(column: pd.Series, places: Sequence[int], cells: Sequence[Any]) -> pd.Series:
    """Return a column with some cells replaced. Only if its type cannot hold them does it become one of objects."""
    added = pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        if unseen := [cell for cell in dict.fromkeys(cells) if cell not in categories]:
            column = column.cat.add_categories(unseen)
    if all(_can_hold(column.dtype, cell) for cell in cells):
        with contextlib.suppress(TypeError, ValueError, OverflowError, NotImplementedError):
            added = pd.Series(added.tolist(), dtype=column.dtype)
    if added.dtype != column.dtype:
        column = column.astype(object)
    order = np.arange(len(column))
    order[places] = len(column) + np.arange(len(places))
    return pd.concat([column, added], ignore_index=True).take(order).set_axis(column.index)


def index_width(frame: pd.DataFrame, table: Table) -> int:
    """Return how many of a table's first columns are the frame's index."""
    return len(table.sheet.rows[-1]) - frame.shape[1]


def fill_frame(frame: pd.DataFrame, table: Table, changes: Sequence[Change], mark: Mark) -> pd.DataFrame:
    """Return a copy of the frame that a table was read from, with the changes and the mark."""
    first_row = len(table.sheet) - len(frame)
    first_column = index_width(frame, table)
    by_column = collections.defaultdict(list)
    for change in changes:
        by_column[change.column - first_column].append(change)
    filled = frame.copy()
    for place, column_changes in by_column.items():
        column = frame.iloc[:, place]
        cells = column.tolist()
        rows = [change.row - first_row for change in column_changes]
        new_cells = [_new_cell(change, cells, first_row, column.dtype) for change in column_changes]
        filled.isetitem(place, _with_cells(column, rows, new_cells))
    if mark.column is None:
        marks = [mark.cells.get(row, "") for row in range(first_row, len(table.sheet))]
        filled.insert(filled.shape[1], mark.name, marks, allow_duplicates=True)
        return filled
    mark_place = mark.column - first_column
    if mark.cells:
        rows = [row - first_row for row in mark.cells]
        filled.isetitem(mark_place, _with_cells(frame.iloc[:, mark_place], rows, list(mark.cells.values())))
    others = [place for place in range(filled.shape[1]) if place != mark_place]
    return filled.iloc[:, [*others, mark_place]]


def frame_of_texts(table: Table, changes: Sequence[Change], mark: Mark) -> pd.DataFrame:
    """Return the rows of a table that came from text or from a workbook, with the changes and the mark."""
    columns = {place: table.sheet.column(place) for place in table.columns.values()}
    for change in changes:
        columns[change.column][change.row] = change.text
    marks = np.full(len(table.sheet), "", dtype=object) if mark.column is None else table.sheet.column(mark.column)
    for row, text in mark.cells.items():
        marks[row] = text
    named = {name: columns[place] for name, place in table.columns.items() if place != mark.column}
    named[mark.name] = marks
    body = np.array(table.body, dtype=np.int64)
    return pd.DataFrame({name: cells[body] for name, cells in named.items()})


def fill_arrow(
    source: pyarrow.Table, table: Table, changes: Sequence[Change], mark: Mark, filled: pd.DataFrame
) -> pyarrow.Table:
    """Return an Arrow table with the changed columns and the mark of a filled frame. Its schema stays."""
    header = table.sheet.rows[0]
    changed = {header[change.column] for change in changes}
    for place, field in enumerate(source.schema):
        if field.name not in changed:
            continue
        try:
            cells = pyarrow.array(filled[field.name].tolist(), field.type, from_pandas=True)
        except (pyarrow.ArrowException, OverflowError) as error:
            raise InputError(
                f"{table.sheet.name}: the column {field.name!r} is of type {field.type}, which cannot hold the "
                f"values to fill in ({error}). Write the table as csv."
            ) from error
        source = source.set_column(place, field, cells)
    if mark.column is not None:
        source = source.drop_columns(mark.name)
    marks = pyarrow.array(filled.iloc[:, -1], pyarrow.string(), from_pandas=True)
    return source.append_column(mark.name, marks)
