"""The sheet in which people accept, reject or correct fills and doubts."""

import os
import pathlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
lazy import openpyxl
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.styles import Font
lazy from openpyxl.utils import get_column_letter
lazy from openpyxl.worksheet.datavalidation import DataValidation

from ..errors import InputError
from ..pages import printable
from .account import Account, some, spelling_key
from .files import check_free, write_atomically
from .formats.reading import read_sheet
from .linked.connection import Database, check_apart
from .paths import Source, path_of
from .rendering import render
from .tables import Table

#: The columns, each with its width in a workbook.
COLUMNS = {
    "kind": 7,
    "cell": 8,
    "row": 24,
    "column": 18,
    "now": 18,
    "value": 22,
    "probability": 11,
    "runner-up": 22,
    "decision": 16,
    "reason": 120,
    "fingerprint": 16,
}
ACCEPT = "accept"
REJECT = "reject"
#: A correction that starts so may be a value that the model does not know yet.
NEW = "new:"
_SUFFIXES = (".xlsx", ".csv", ".tsv")
_NEEDED = ("kind", "row", "column", "value", "decision")
#: A worksheet has so many rows.
_MAX_ROWS = 2**20


class Entry(NamedTuple):
    """A row of the sheet that has a decision."""

    #: Where it stands, for a message.
    where: str
    kind: str
    row: str
    column: str
    now: str
    value: str
    decision: str
    fingerprint: str


def check_sheet(
    path: str | os.PathLike[str], overwrite: bool, table: Source, database: Database | None
) -> pathlib.Path:
    """Return a path that a table's review sheet may be written to, or refuse it."""
    check_apart(database, path)
    file = check_free(pathlib.Path(path).expanduser(), overwrite)
    if (other := path_of(table)) is not None and other.resolve() == file.resolve():
        raise InputError(f"{file} is the table. Write the review sheet to another file.")
    if file.suffix.lower() not in _SUFFIXES:
        raise InputError(f"A review sheet is saved as {', '.join(_SUFFIXES)}, and {file} is none of them.")
    return file


def _cell(sheet: Any, value: Any) -> Any:
    """Return a cell for a worksheet, in which text stays text."""
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, printable(value) or None)
    cell.data_type = "s"  # Even if it starts like a formula.
    if not value:
        cell.number_format = "@"  # So that what is typed into it, such as 007, stays as it is.
    return cell


def _lay_out(sheet: Any, num_rows: int) -> None:
    """Give a worksheet its widths, a header that stays in view and filters, and a list to pick each decision from."""
    letters = {name: get_column_letter(place) for place, name in enumerate(COLUMNS, start=1)}
    for name, width in COLUMNS.items():
        sheet.column_dimensions[letters[name]].width = width
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(COLUMNS))}{num_rows + 1}"
    choices = DataValidation(type="list", formula1=f'"{ACCEPT},{REJECT}"', allow_blank=True, showErrorMessage=False)
    choices.add(f"{letters['decision']}2:{letters['decision']}{num_rows + 2}")
    sheet.data_validations.append(choices)


def _write_workbook(frame: pd.DataFrame, path: pathlib.Path) -> None:
    if len(frame) >= _MAX_ROWS:
        raise InputError(f"The review has {len(frame):,} rows, which no worksheet holds. Save it as .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("review")
    _lay_out(sheet, len(frame))
    header = [_cell(sheet, name) for name in COLUMNS]
    for cell in header:
        cell.font = Font(bold=True)
    sheet.append(header)
    for row in frame.itertuples(index=False):
        sheet.append([_cell(sheet, value) for value in row])
    book.save(path)


def write_review(frame: pd.DataFrame, path: pathlib.Path) -> None:
    """Write the sheet to a path that :func:`check_sheet` has passed."""
    suffix = path.suffix.lower()
    with write_atomically(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, draft)
        else:  # Excel reads UTF-8 only after a byte-order mark.
            draft.write_text(render(frame, suffix.removeprefix(".")), encoding="utf-8-sig", newline="")


def read_review(source: Source, **reading: Any) -> Iterator[Entry]:
    """Return the rows that have a decision, whatever the order of the sheet's rows and columns."""
    table = Table.from_sheet(read_sheet(source, **reading), Account(), has_header=True, known=COLUMNS)
    names = {spelling_key(name): name for name in table.columns}
    if lacking := [name for name in _NEEDED if name not in names]:
        raise InputError(f"{table.sheet.name} is no review sheet: it has no column {some(map(repr, lacking))}.")
    blank = [""] * len(table.body)
    columns = [table.texts(names[name]) if name in names else blank for name in Entry._fields if name != "where"]
    for row, *cells in zip(table.body, *columns, strict=True):
        entry = Entry(f"{table.sheet.name}, line {table.sheet.lines[row]}", *cells)
        if entry.decision:
            yield entry
