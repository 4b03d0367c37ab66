"""Write changes into delimited text, whose other characters stay, or write any table as such text."""

import collections
import csv
import functools
import io
import itertools
import re
from collections.abc import Mapping, Sequence

from ...errors import InputError
from ..formats.delimited import split_fence
from ..rendering import as_plain_text
from ..tables import Table
from .changes import Change, Mark

#: For each row, the new text of some of its cells.
type Edits = Mapping[int, Mapping[int, str]]


def _mark_column(table: Table, mark: Mark) -> int:
    if mark.column is not None:
        return mark.column
    return max(len(table.sheet.rows[table.top_row]), table.last_column + 1)


def _edits(table: Table, changes: Sequence[Change], mark: Mark) -> Edits:
    """Return the cells to write. None of them is a formula, unless it starts with what a text file had there."""
    edits: dict[int, dict[int, str]] = collections.defaultdict(dict)
    for change in changes:
        starts_as_before = change.appends and table.sheet.separator is not None
        edits[change.row][change.column] = change.text if starts_as_before else as_plain_text(change.text)
    column = _mark_column(table, mark)
    for row, text in mark.cells.items():
        edits[row][column] = as_plain_text(text)
    for row in mark.header_rows:
        edits[row][column] = mark.name
    return edits


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class _Records:
    """The rows of a table as they stand in its text. A *field* is a cell as it is written there."""

    def __init__(self, text: str, table: Table) -> None:
        self._text = text
        self._table = table
        self._sheet = table.sheet
        self._separator = str(table.sheet.separator)
        _, _, self.after = split_fence(text)
        lines = io.StringIO(text.removesuffix(self.after), newline="").readlines()
        starts = (table.sheet.lines - 1).tolist()
        if starts[-1] >= len(lines):
            raise self._changed()
        self.before = "".join(lines[: starts[0]])
        self.records = ["".join(lines[start:stop]) for start, stop in itertools.pairwise([*starts, len(lines)])]
        # Inside a cell of a TSV, a quotation mark is a plain character to every program.
        special = "" if self._separator == "\t" else re.escape(self._separator) + '"'
        self._needs_quotes = re.compile(rf'^[ "]|[\r\n{special}]').search
        self._is_quoted = functools.cache(self._look_for_quotes)

    def _changed(self) -> InputError:
        return InputError(f"{self._sheet.name} has changed since it was read. Fill it again.")

    def fields(self, row: int) -> list[str]:
        """Return each cell of a row as it is written, with its quotation marks and the spaces before it."""
        record = self.records[row].rstrip("\r\n")
        cells = self._sheet.rows[row]
        if self._separator.join(cells) == record:
            return list(cells)
        fields = []
        start = 0
        for cell in cells:
            text_start = start
            while record.startswith(" ", text_start):
                text_start += 1
            written = _quoted(cell) if record.startswith(_quoted(cell), text_start) else cell
            if not record.startswith(written, text_start):
                raise self._changed()
            fields.append(record[start : text_start + len(written)])
            start = text_start + len(written) + 1
        if self._separator.join(fields) != record:
            raise self._changed()
        return fields

    @functools.cached_property
    def _knows_quotes(self) -> bool:
        """Whether quotation marks enclose cells. In most TSV they are part of them."""
        if self._separator != "\t":
            return True
        return all(_quoted(cell) in self._text for cell in self._sheet.texts if cell.startswith('"'))

    def _look_for_quotes(self, row: int, column: int) -> bool:
        """Tell whether a cell is in quotation marks that it could do without."""
        cell = self._table.cell(row, column)
        return bool(cell) and self.fields(row)[column].lstrip(" ") != cell and not self._needs_quotes(cell)

    def field(self, row: int, old: str, text: str, example: tuple[int, int]) -> str:
        """Return how to write a text in place of an old field, quoted if the example is."""
        if self._separator == "\t" and "\t" in text:
            raise self._sheet.error(row, f"{text!r} has a tab, which parts the columns. Write the table as csv.")
        bare = old.lstrip(" ")
        wants_quotes = self._needs_quotes(text) or self._is_quoted(*example) or bare.startswith('"')
        if wants_quotes and self._knows_quotes:
            text = _quoted(text)
        elif "\n" in text or "\r" in text:
            raise self._sheet.error(row, f"{text!r} has a line break, which ends a row. Write the table as csv.")
        indent = old.removesuffix(bare)
        return indent + text

    def with_fields(self, row: int, fields: list[str]) -> str:
        """Return a row that has other fields, and its own line end."""
        if self._separator == " ":  # Spaces in a row count as one, so an empty cell must be seen.
            fields = [field if field.strip(" ") else field + '""' for field in fields]
        record = self.records[row]
        line_end = record.removeprefix(record.rstrip("\r\n"))
        return self._separator.join(fields) + line_end


def edit_text(text: str, table: Table, changes: Sequence[Change], mark: Mark) -> str:
    """Return the text that a table was read from, with the changes and the mark."""
    records = _Records(text, table)
    edits = _edits(table, changes, mark)
    mark_column = _mark_column(table, mark)
    # A cell is quoted as the one that it is modelled on, or else as the last name in the header.
    examples = {(own.row, own.column): (own.example, own.column) for own in changes if own.example is not None}
    last_name = (table.top_row, table.last_column)
    written = list(records.records)
    for row in range(table.top_row, len(table.sheet)):
        fields = records.fields(row)
        cells = edits.get(row, {})
        if mark.column is None and len(fields) >= mark_column:  # A short row stays short, unless it is filled.
            fields.insert(mark_column, "")
            cells = {mark_column: "", **cells}
        for place, cell in cells.items():
            fields += [""] * (place + 1 - len(fields))
            fields[place] = records.field(row, fields[place], cell, examples.get((row, place), last_name))
        if cells:
            written[row] = records.with_fields(row, fields)
    return "".join([records.before, *written, records.after])


def convert_to_text(table: Table, changes: Sequence[Change], mark: Mark, separator: str, line_end: str) -> str:
    """Return any table as delimited text, with the changes and the mark."""
    edits = _edits(table, changes, mark)
    width = max(_mark_column(table, mark) + 1, len(table.sheet.rows[table.top_row]))
    # A workbook or a frame knows its text from formulas. In a text file, that was never ours to decide.
    plain = functools.cache(str if table.sheet.separator else as_plain_text)
    stream = io.StringIO(newline="")
    writer = csv.writer(stream, delimiter=separator, lineterminator="\r\n")
    lines = []
    for place, row in enumerate(table.sheet.rows):
        cells = [plain(cell if isinstance(cell, str) else "; ".join(cell)) for cell in row]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if cells and place >= table.top_row:
            cells += [""] * (width - len(cells))
        for column, text in edits.get(place, {}).items():
            cells[column] = text
        # The writer quotes only those line breaks that are in its own line end, so it is given both.
        writer.writerow(cells)
        lines.append(stream.getvalue().removesuffix("\r\n") + line_end)
        stream.seek(0)
        stream.truncate()
    return "".join(lines)
