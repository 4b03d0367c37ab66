"""Find the parts of a table that has a row for each entity and a column for each attribute."""

import collections
import dataclasses
import re
from collections.abc import Collection
from typing import Any

from ..errors import InputError, unknown_name
from .account import Account, find_name, some, spelling_key
from .columns import ColumnReading, distinct_cells, spread, unprotected
from .headers import NO_HEADER, find_header
from .keys import linked_key, unique_key
from .ranges import NO_NUMBER
from .sheets import Sheet, is_filled

#: A header, and the titles above it, lie within so many rows.
TOP = 50
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum):?", re.IGNORECASE)
#: In fewer rows, units and totals cannot be told from data.
_MIN_ROWS_FOR_MARGINS = 4
#: The column in which a filled table says what was filled. In a table without a header it has no name of its own.
_MARK_NAME = re.compile(r"predicted(?: again)*|column \d+")
_PROBABILITY = re.compile(r"[( ][01]\.\d\d\)")
#: The share of a mark's cells that are as we wrote them. A user may have edited some.
_UNEDITED = 0.8


def numbered_row(number: int) -> str:
    """Return the key of a row that has none of its own. They are counted from 1."""
    return f"row {number}"


def _has_digit(cell: Any) -> bool:
    return any(map(str.isdigit, str(cell)))


def _row_naming(sheet: Sheet, known: Collection[str]) -> int | None:
    """Return the first of the top rows that holds most of the known names, if it holds two or is the very first."""
    if not known or sheet.has_header or sheet.names is not None:
        return None
    keys = set(map(spelling_key, known))
    counts = []
    for row in sheet.rows[:TOP]:
        cells = {spelling_key(unprotected(str(cell))) for cell in row}
        counts.append(len(keys & cells))
    most = max(counts, default=0)
    return counts.index(most) if most > 1 or (most == 1 and counts[0] == 1) else None


@dataclasses.dataclass
class Table:
    """A sheet, with its header and its column of entities found."""

    sheet: Sheet
    #: The row of the header. With ``NO_HEADER``, the columns are called ``column 1`` and so on, or as a DataFrame
    #: numbers them.
    header: int
    #: The rows of data that hold anything.
    body: list[int]
    #: The place of each column, but for those that a header leaves without a name and that hold nothing.
    columns: dict[str, int]
    key: str | None = None
    #: Its name, if it is one of several tables.
    name: str | None = None

    @classmethod
    def from_sheet(
        cls,
        sheet: Sheet,
        account: Account,
        has_header: bool | None = None,
        is_sure: bool = True,
        known: Collection[str] = (),
    ) -> Table:
        """Find the header, the rows of data and the columns.

        :param has_header: None finds out. Unless that ``is_sure``, it only settles a doubt.
        :param known: names of columns. The first row with most of these is the header.
        """
        account.extend(sheet.notes)
        filled = sheet.count_filled()
        header = _row_naming(sheet, known)
        if header is None:
            # Without a header, a table may well have no row with two filled cells.
            widths = map(len, sheet.rows) if is_sure and has_header is False else filled
            if max(widths, default=0) < 2:
                raise InputError(f"{sheet.name} is empty, or no table: it needs rows, and two columns or more.")
            header, start = find_header(sheet, filled, has_header, is_sure)
        else:
            start = header + 1
        if titles := [sheet.lines[row] for row in range(start) if filled[row] and row != header]:
            account.append(f"{sheet.name}: skipped the title on line {some(titles)}.")
        body = [row for row in range(start, len(sheet)) if filled[row]]
        table = cls(sheet, header, body, columns={})
        if table.has_header:
            table._drop_repeated_header(account)
        if not table.body:
            raise InputError(f"{sheet.name} is empty, or no table: it has no row below its header.")
        names = table._given_names()
        table._check_widths(len(names), account)
        table._drop_margins(account)
        table._name_columns(names, account)
        return table

    @property
    def has_header(self) -> bool:
        """Whether a row of the sheet names the columns."""
        return self.header != NO_HEADER

    @property
    def top_row(self) -> int:
        """The first row under the titles: the header, or else the first row of data."""
        return self.header if self.has_header else self.body[0]

    @property
    def last_column(self) -> int:
        """The place of the last column."""
        return max(self.columns.values())

    def _given_names(self) -> list[str]:
        """Return the name that the sheet gives each column, which may be empty."""
        if self.has_header:
            return [unprotected(str(cell).strip()) for cell in self.sheet.rows[self.header]]
        widths = collections.Counter(len(self.sheet.rows[row]) for row in self.body)
        usual_width = max(widths, key=lambda width: (widths[width], width))
        return self.sheet.names or [""] * usual_width

    def _name_columns(self, given_names: list[str], account: Account) -> None:
        for place, given in enumerate(given_names):
            name = given or f"column {place + 1}"
            if name in self.columns:
                cause = f"two columns are named {name!r}. Rename one, or join their cells with ';'."
                raise self.sheet.error(self.header, cause)
            if given or not self.has_header or any(map(is_filled, self.cells(place))):
                self.columns[name] = place
        if not self.has_header:
            account.append(f"{self.sheet.name}: no row is a header, so the columns are called {some(self.columns, 3)}.")

    def _drop_repeated_header(self, account: Account) -> None:
        rows = self.sheet.rows
        if again := [self.sheet.lines[row] for row in self.body if rows[row] == rows[self.header]]:
            account.append(f"{self.sheet.name}: skipped the header again on line {some(again)}.")
            self.body = [row for row in self.body if rows[row] != rows[self.header]]

    def _check_widths(self, width: int, account: Account) -> None:
        rows = self.sheet.rows
        for row in self.body:
            if len(rows[row]) > width and any(map(is_filled, rows[row][width:])):
                standard = "under a header" if self.has_header else "among rows"
                cause = f"{len(rows[row])} cells {standard} of {width}. Quote cells that hold a separator."
                raise self.sheet.error(row, cause)
        if short := [self.sheet.lines[row] for row in self.body if len(rows[row]) < width]:
            account.append(f"{self.sheet.name}: took the cells missing at the end of line {some(short)} to be empty.")

    def _is_unit(self, cell: str, place: int) -> bool:
        """Tell whether a cell of the first row is a word above nothing but numbers."""
        if _has_digit(cell):
            return False
        below = [other for other in self.cells(place)[1:] if is_filled(other) and not NO_NUMBER.fullmatch(str(other))]
        return bool(below) and all(map(_has_digit, below))

    def _filled_cells(self, row: int) -> dict[int, str]:
        return {place: str(cell) for place, cell in enumerate(self.sheet.rows[row]) if is_filled(cell)}

    def _drop_margins(self, account: Account) -> None:
        """Leave out a row of units under the header, and one of totals at the end."""
        if len(self.body) < _MIN_ROWS_FOR_MARGINS:
            return
        first = self._filled_cells(self.body[0])
        if self.has_header and 0 not in first and all(self._is_unit(cell, place) for place, cell in first.items()):
            row = self.body.pop(0)
            account.append(f"{self.sheet.name}: skipped the units on line {self.sheet.lines[row]}.")
        title, *sums = self._filled_cells(self.body[-1]).values()
        if _TOTAL.fullmatch(title.strip()) and sums and all(map(_has_digit, sums)):
            row = self.body.pop()
            account.append(f"{self.sheet.name}: skipped the totals on line {self.sheet.lines[row]}.")

    def cell(self, row: int, place: int) -> Any:
        """Return a cell, which is empty past the end of a short row."""
        return self.sheet.rows[row][place] if place < len(self.sheet.rows[row]) else ""

    def cells(self, place: int) -> list[Any]:
        """Return a column's cells in the body."""
        return self.sheet.column(place)[self.body].tolist()

    def texts(self, name: str) -> list[str]:
        """Return a column's cells in the body, each as one label."""
        codes, distinct = distinct_cells(self.cells(self.columns[name]))
        texts = [cell.strip() if isinstance(cell, str) else "; ".join(cell) for cell in distinct]
        return spread(texts, codes)

    def find_column(self, name: str) -> str | None:
        """Return the column of this name, in whatever letter case, or None."""
        return find_name(name, self.columns)

    def relation_of(self, column: str) -> str:
        """Return the label of a column's relation, which among several tables is ``Table.column``."""
        return column if self.name is None else f"{self.name}.{column}"

    def column_of(self, relation: str) -> str | None:
        """Return the column of a relation, or None if it has none here."""
        prefix = self.relation_of("")
        return self.find_column(relation.removeprefix(prefix)) if relation.startswith(prefix) else None

    def column_named(self, name: str) -> str:
        """Return the column of this name, or raise an error with the nearest names."""
        if (column := self.find_column(str(name))) is None:
            raise unknown_name(f"column of {self.sheet.name}", name, self.columns)
        return column

    def is_mark(self, name: str) -> bool:
        """Tell whether a column is one that we added to a filled table, with cells such as ``team: red (0.93)``."""
        if not _MARK_NAME.fullmatch(name):
            return False
        cells = list(filter(None, self.texts(name)))
        num_ours = sum(1 for cell in cells if ": " in cell and _PROBABILITY.search(cell))
        return bool(cells) and num_ours >= _UNEDITED * len(cells)

    def find_key(self, linked: Collection[str], relations: Collection[str] = ()) -> str | None:
        """Return the column that names the entities: that which meets most of the linked ones, or else a unique one.

        :param relations: those of a model. Their columns may hold linked entities too, but as the rows' values.
        """
        columns = {name: self.texts(name) for name in self.columns if not self.is_mark(name)}
        return linked_key(columns, linked, set(map(self.column_of, relations))) if linked else unique_key(columns)

    def choose_key(self, linked: Collection[str]) -> str | None:
        """Do :meth:`find_key`, but refuse a table that meets none of the linked entities."""
        key = self.find_key(linked)
        if linked and key is None:
            raise InputError(f"No column of {self.sheet.name} names the entities of the links. Name its key column.")
        return key

    def keys(self) -> list[str | None]:
        """Return each row's key, or None. A mark such as N/A that several rows share is no key."""
        if self.key is None:
            return [None] * len(self.body)
        texts = self.texts(self.key)
        counts = collections.Counter(texts)
        reading = ColumnReading(meant=["NA"])
        gaps = {text for text, count in counts.items() if count > 1 and reading.is_gap(text)}
        return [text if text and text not in gaps else None for text in texts]

    def entities(self) -> list[str]:
        """Return each row's entity. A row without one is called by its number in the body."""
        return [key or numbered_row(number) for number, key in enumerate(self.keys(), start=1)]
