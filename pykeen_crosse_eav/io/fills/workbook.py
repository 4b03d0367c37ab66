"""Write changes into a workbook. Only the sheet, the styles and the request to recalculate are touched."""

import collections
import copy
import functools
import itertools
import pathlib
import zipfile
from collections.abc import Iterable, Sequence

import pandas as pd
lazy from openpyxl.utils.datetime import to_excel

from ...errors import InputError
from ..tables import Table
from ..workbooks.archive import open_archive
from ..workbooks.markup import BOOLEAN, DEFAULT_STYLE, NUMBER, Content, print_part
from ..workbooks.rewriting import Row, rewrite
from ..workbooks.styles import DATE_FORMAT, GENERAL_FORMAT
from ..workbooks.survey import survey_worksheet
from .changes import Change, Mark

#: Excel's limit for a sheet.
_MAX_COLUMNS = 16_384
#: Excel's limit for a cell.
_MAX_CHARACTERS = 32_767


class Workbook:
    """The workbook that a table was read from.

    :param changes: those that may be written later. The cells that they are modelled on are looked up now.
    """

    def __init__(self, path: pathlib.Path, table: Table, changes: Iterable[Change] = ()) -> None:
        self._path = path
        self._table = table
        examples = collections.defaultdict(set)
        examples[table.header].add(table.last_column)
        for change in changes:
            if change.example is not None:
                examples[change.example].add(change.column)
        with open_archive(path) as archive:
            self._archive = archive
            self._sheet_part = archive.worksheets[str(table.sheet.worksheet)]
            self._survey = survey_worksheet(archive.members.read(self._sheet_part), examples)
        self._styles = archive.styles
        self._column_style = functools.cache(self._survey.column_style)

    def closed_cells(self) -> dict[tuple[int, int], str]:
        """Return the cells that take no value, each with the reason."""
        size = (len(self._table.sheet), self._table.last_column + 1)
        closed = {}
        for area in self._survey.merged:
            covered = itertools.islice(area.cells(*size), 1, None)  # The first cell holds the value of all.
            closed.update(dict.fromkeys(covered, "merged with another cell"))
        for area in self._survey.formulas:
            closed.update(dict.fromkeys(area.cells(*size), "the result of a formula"))
        return closed

    def _mark_column(self, mark: Mark) -> int:
        """Return the first column after the data. A formula counts as data, and a style does not."""
        if mark.column is not None:
            return mark.column
        table = self._table
        free = table.last_column + 1
        for row in table.sheet.rows[table.top_row :]:
            if any(row[free:]):
                free = max(place for place, cell in enumerate(row) if cell) + 1
        marked_rows = {*mark.header_rows, *mark.cells}
        in_the_way = [area for area in self._survey.formulas if area.rows.stop > table.top_row]
        in_the_way += [area for area in self._survey.merged if not marked_rows.isdisjoint(area.rows)]
        free = max([free, *(area.columns.stop for area in in_the_way)])
        if free >= _MAX_COLUMNS:
            raise InputError(f"{self._path} has no free column for {mark.name!r}. Write the table as csv.")
        return free

    def _text(self, row: int, text: str) -> Content:
        if len(text) > _MAX_CHARACTERS:
            cause = f"a cell would get {len(text):,} characters, and a workbook allows {_MAX_CHARACTERS:,}."
            raise self._table.sheet.error(row, f"{cause} Write the table as csv.")
        return Content.of_text(text)

    def _content(self, change: Change, own_format: str) -> tuple[Content, str]:
        """Return what a changed cell stores, and its number format. Both follow the column's other cells."""
        example = None if change.example is None else self._survey.examples.get((change.example, change.column))
        number_format = own_format if example is None else self._styles.number_format(example.style)
        value = change.only_value
        if value is None or (example is not None and example.content is None):
            return self._text(change.row, change.text), number_format
        if example is not None and example.content is not None and value.row is not None:
            return example.content, number_format
        if isinstance(value.typed, bool):
            return Content(BOOLEAN, str(int(value.typed))), number_format
        if isinstance(value.typed, int | float):
            return Content(NUMBER, repr(value.typed)), number_format
        # A workbook has no number for a day before its first, and shows a date as such only with a style.
        if isinstance(value.typed, pd.Timestamp) and self._styles.exist and value.typed.year > self._archive.epoch.year:
            days = int(to_excel(value.typed.to_pydatetime(), self._archive.epoch))
            return Content(NUMBER, str(days)), DATE_FORMAT if number_format == GENERAL_FORMAT else number_format
        return self._text(change.row, change.text), number_format

    def _write_change(self, row: Row, change: Change) -> None:
        cell = row.cell(change.column, self._column_style(change.column))
        style = cell.get("s", DEFAULT_STYLE)
        content, number_format = self._content(change, self._styles.number_format(style))
        row.put(cell, content)
        cell.set("s", self._styles.coloured(style, number_format))

    def _write_mark(self, row: Row, mark: Mark, column: int) -> None:
        if row.place in mark.header_rows:
            neighbour = self._survey.examples.get((self._table.header, self._table.last_column))
            cell = row.cell(column, None)
            row.put(cell, Content.of_text(mark.name))
            cell.set("s", DEFAULT_STYLE if neighbour is None else neighbour.style)
        if row.place in mark.cells:
            cell = row.cell(column, self._column_style(column))
            row.put(cell, self._text(row.place, mark.cells[row.place]))

    def _filled_sheet(self, members: zipfile.ZipFile, changes: Sequence[Change], mark: Mark) -> bytes:
        by_row = collections.defaultdict(list)
        for change in changes:
            by_row[change.row].append(change)
        mark_column = self._mark_column(mark)
        groups = itertools.count(self._survey.free_group)

        def edit(row: Row) -> None:
            for change in by_row.get(row.place, ()):
                self._write_change(row, change)
            self._write_mark(row, mark, mark_column)
            if changes and self._survey.formulas:
                row.share_formulas(groups)

        with members.open(self._sheet_part) as stream:
            return rewrite(stream, edit, mark_column)

    def write(self, changes: Sequence[Change], mark: Mark, draft: pathlib.Path) -> None:
        """Write the workbook with these changes to another file."""
        archive = self._archive
        with zipfile.ZipFile(self._path) as members, zipfile.ZipFile(draft, "w") as written:
            new_parts = {self._sheet_part: self._filled_sheet(members, changes, mark)}
            if changes:
                archive.ask_to_recalculate()
                new_parts[archive.book_part] = print_part(archive.book)
            if changes and self._styles.exist:
                new_parts[str(archive.styles_part)] = print_part(self._styles.root)
            written.comment = members.comment
            for member in members.infolist():
                written.writestr(copy.copy(member), new_parts.get(member.filename) or members.read(member))
