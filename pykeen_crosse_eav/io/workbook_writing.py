"""Write changes into a workbook. Only the sheet, the styles and the request to recalculate are touched."""

import collections
import copy
import functools
import itertools
import pathlib
import posixpath
import urllib.parse
import zipfile
from collections.abc import Iterable, Sequence

import pandas as pd
from lxml import etree
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, to_excel

from ..errors import InputError
from .changes import Change, Mark, top_row
from .sheets import naming_faults
from .tables import Table
from .workbook_styles import DATE_FORMAT, GENERAL_FORMAT, Styles, child_tag
from .worksheet_xml import Content, Row, print_part, rewrite, survey

#: Excel's limit for a sheet.
_MAX_COLUMNS = 16_384
#: Excel's limit for a cell.
_MAX_CHARACTERS = 32_767
#: What the schema puts between ``sheets`` and ``calcPr`` in a workbook, whose elements have a fixed order.
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")


def _parse(archive: zipfile.ZipFile, part: str) -> etree._Element:
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False))


def _related(archive: zipfile.ZipFile, part: str) -> dict[str, str]:
    """Return the parts that one part refers to, both by the relationship's id and by the last word of its type."""
    folder, name = posixpath.split(part)
    parts = {}
    for relationship in _parse(archive, posixpath.join(folder, "_rels", f"{name}.rels")).iterfind("{*}Relationship"):
        target = posixpath.normpath(posixpath.join("/", folder, relationship.get("Target"))).lstrip("/")
        target = target if target in archive.NameToInfo else urllib.parse.unquote(target)
        parts[relationship.get("Id")] = target
        parts["/" + posixpath.basename(relationship.get("Type"))] = target
    return parts


def _ask_to_recalculate(book: etree._Element) -> None:
    calculation = book.find("{*}calcPr")
    if calculation is None:
        calculation = book.makeelement(child_tag(book, "calcPr"))
        earlier = list(book.iterchildren(*(child_tag(book, name) for name in _BEFORE_CALCULATION)))
        earlier[-1].addnext(calculation)
    calculation.set("fullCalcOnLoad", "1")


class Workbook:
    """The workbook that a table was read from.

    :param changes: those that may be written later. The cells that they are modelled on are looked up now.
    """

    def __init__(self, path: pathlib.Path, table: Table, changes: Iterable[Change] = ()) -> None:
        self._path = path
        self._table = table
        examples = collections.defaultdict(set, {table.header: {max(table.columns.values())}})
        for change in changes:
            if change.example is not None:
                examples[change.example].add(change.column)
        with naming_faults(path), zipfile.ZipFile(path) as archive:
            self._book_part = _related(archive, "")["/officeDocument"]
            self._book = _parse(archive, self._book_part)
            parts = _related(archive, self._book_part)
            ids = self._book.xpath("*/*[@name=$name]/@*[local-name()='id']", name=table.sheet.worksheet)
            self._sheet_part = parts[ids[0]]
            self._styles_part = parts.get("/styles", "")
            self._styles = Styles(_parse(archive, self._styles_part) if self._styles_part else None)
            with archive.open(self._sheet_part) as stream:
                self._survey = survey(stream, examples)
        counts_from_1904 = self._book.xpath("*[@date1904=1 or @date1904='true']")
        self._epoch = CALENDAR_MAC_1904 if counts_from_1904 else CALENDAR_WINDOWS_1900

    def closed_cells(self) -> dict[tuple[int, int], str]:
        """Return the cells that take no value, each with the reason."""
        size = (len(self._table.sheet), max(self._table.columns.values()) + 1)
        closed = {}
        for area in self._survey.merged:
            covered = itertools.islice(area.cells(*size), 1, None)  # The first cell holds the value of all.
            closed.update(dict.fromkeys(covered, "merged with another cell"))
        for area in self._survey.formulas:
            closed.update(dict.fromkeys(area.cells(*size), "the result of a formula"))
        return closed

    def _place_mark(self, mark: Mark) -> int:
        """Return the first column after the data. A formula counts as data, and a style does not."""
        if mark.column is not None:
            return mark.column
        table = self._table
        stops = [max(table.columns.values()) + 1]
        for row in table.sheet.rows[top_row(table) :]:
            if any(row[stops[0] :]):
                stops.append(max(place for place, cell in enumerate(row) if cell) + 1)
        stops += [area.columns.stop for area in self._survey.formulas if area.rows.stop > top_row(table)]
        written = {*mark.header_rows, *mark.cells}
        stops += [area.columns.stop for area in self._survey.merged if not written.isdisjoint(area.rows)]
        if max(stops) >= _MAX_COLUMNS:
            raise InputError(f"{self._path} has no free column for {mark.name!r}. Write the table as csv.")
        return max(stops)

    def _text(self, row: int, text: str) -> Content:
        if len(text) > _MAX_CHARACTERS:
            cause = f"a cell would get {len(text):,} characters, and a workbook allows {_MAX_CHARACTERS:,}."
            raise self._table.sheet.error(row, f"{cause} Write the table as csv.")
        return Content.of_text(text)

    def _content(self, change: Change, own_format: str) -> tuple[Content, str]:
        """Return what a changed cell stores, and its number format. Both follow the column's other cells."""
        example = None if change.example is None else self._survey.examples.get((change.example, change.column))
        style, content = example or (None, None)
        number_format = own_format if style is None else self._styles.number_format(style)
        value = change.only_value
        if value is None or (example and content is None):
            return self._text(change.row, change.text), number_format
        if content is not None and value.row is not None:
            return content, number_format
        if isinstance(value.typed, bool):
            return Content("b", str(int(value.typed))), number_format
        if isinstance(value.typed, int | float):
            return Content("n", repr(value.typed)), number_format
        # A workbook has no number for a day before its first, and shows a date as such only with a style.
        if isinstance(value.typed, pd.Timestamp) and value.typed.year > self._epoch.year and self._styles.exist:
            days = to_excel(value.typed.to_pydatetime(), self._epoch)
            return Content("n", str(int(days))), DATE_FORMAT if number_format == GENERAL_FORMAT else number_format
        return self._text(change.row, change.text), number_format

    def _filled_sheet(self, archive: zipfile.ZipFile, changes: Sequence[Change], mark: Mark) -> list[bytes]:
        by_row = collections.defaultdict(list)
        for change in changes:
            by_row[change.row].append(change)
        mark_column = self._place_mark(mark)
        groups = itertools.count(self._survey.free_group)
        last_header = self._survey.examples.get((self._table.header, max(self._table.columns.values())))

        @functools.cache
        def style_of(column: int) -> str | None:
            return next((style for columns, style in self._survey.column_styles if column in columns), None)

        def edit(row: Row) -> None:
            if row.place in mark.header_rows:
                cell = row.cell(mark_column, None)
                row.put(cell, Content.of_text(mark.name))
                cell.set("s", last_header[0] if last_header else "0")
            for change in by_row.get(row.place, ()):
                cell = row.cell(change.column, style_of(change.column))
                style = cell.get("s", "0")
                content, number_format = self._content(change, self._styles.number_format(style))
                row.put(cell, content)
                cell.set("s", self._styles.coloured(style, number_format))
            if row.place in mark.cells:
                row.put(row.cell(mark_column, style_of(mark_column)), self._text(row.place, mark.cells[row.place]))
            if changes and self._survey.formulas:
                row.share_formulas(groups)

        with archive.open(self._sheet_part) as stream:
            return rewrite(stream, edit, mark_column)

    def write(self, changes: Sequence[Change], mark: Mark, draft: pathlib.Path) -> None:
        """Write the workbook with these changes to another file."""
        with zipfile.ZipFile(self._path) as archive, zipfile.ZipFile(draft, "w") as written:
            new_parts = {self._sheet_part: b"".join(self._filled_sheet(archive, changes, mark))}
            if changes:
                _ask_to_recalculate(self._book)
                new_parts[self._book_part] = print_part(self._book)
            if changes and self._styles.exist:
                new_parts[self._styles_part] = print_part(self._styles.root)
            written.comment = archive.comment
            for member in archive.infolist():
                written.writestr(copy.copy(member), new_parts.get(member.filename) or archive.read(member))
