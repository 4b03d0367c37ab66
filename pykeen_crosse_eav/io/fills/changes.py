"""What a list of fills changes in a table, whatever its format: the cells, and the mark that tells of them."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

from ...declaration import Declaration
from ..tables import Table
from .spelling import ColumnSpelling, Value

#: The name of the column that tells what was filled in each row.
MARK = "predicted"


@dataclasses.dataclass(frozen=True)
class Fill:
    """One value for one cell. The row and the column are places in ``table.sheet.rows``."""

    row: int
    column: int
    #: The model's label, which may be that of a range.
    label: str
    probability: float
    #: Whether the cell's own values stay. Otherwise it holds a gap, which is replaced.
    appends: bool = False
    #: The number to write for a range. None takes the median of the column's own.
    number: float | None = None
    #: The main reason, and the best other value with its probability. Both are empty unless they were asked for.
    why: str = ""
    runner_up: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class Change:
    """All that is written into one cell."""

    row: int
    column: int
    values: Sequence[Value]
    appends: bool
    #: The whole cell afterwards, and what the mark says of it.
    text: str
    note: str
    #: The row whose cell lends its type and format. None if the column is empty.
    example: int | None

    @property
    def only_value(self) -> Value | None:
        """The value, if the cell is to hold it and nothing else."""
        return self.values[0] if self.text == self.values[0].text else None


@dataclasses.dataclass(frozen=True)
class Mark:
    """The column that tells what was filled."""

    name: str
    #: Its place, if an earlier fill has left it in the table.
    column: int | None
    #: The rows that get its name: the header and its repeats, unless they have it already.
    header_rows: Collection[int]
    #: The whole cell of each row that gains a value now.
    cells: dict[int, str]


def _note(column: str, shown: str, fill: Fill) -> str:
    """Return what the mark says of one fill, such as ``team: red (0.93)``."""
    note = f"{column}: {shown} ({fill.probability:.2f})"
    return f"{note} [{fill.why}]" if fill.why else note


def _column_changes(table: Table, name: str, fills: Sequence[Fill], declaration: Declaration) -> Iterator[Change]:
    place = table.columns[name]
    by_row = collections.defaultdict(list)
    for fill in fills:
        by_row[fill.row].append(fill)
    spelling = ColumnSpelling(table, name, declaration)
    has_ranges = spelling.scale is not None and spelling.scale.cuts is not None
    for row, cell_fills in by_row.items():
        values = [spelling.spell(fill.label, fill.number) for fill in cell_fills]
        appends = any(fill.appends for fill in cell_fills)
        text = spelling.longer_cell(table.cell(row, place), values) if appends else spelling.new_cell(values)
        notes = [
            _note(name, fill.label if has_ranges else value.text, fill)
            for fill, value in zip(cell_fills, values, strict=True)
        ]
        note = " ".join("; ".join(notes).split())  # A header may have several lines, and the mark has one.
        example = spelling.usual_row if values[0].row is None else values[0].row
        yield Change(row, place, values, appends, text, note, example)


def find_changes(table: Table, fills: Iterable[Fill], declaration: Declaration) -> list[Change]:
    """Return a change for each cell that gets a value, column after column."""
    names = {place: name for name, place in table.columns.items()}
    by_column = collections.defaultdict(list)
    for fill in fills:
        by_column[fill.column].append(fill)
    changes: list[Change] = []
    for place in sorted(by_column):
        changes += _column_changes(table, names[place], by_column[place], declaration)
    return changes


def _name_mark(table: Table) -> str:
    """Return the name of the mark that an earlier fill has left, or else one that no column of the user's has."""
    if earlier := next(filter(table.is_mark, table.columns), None):
        return earlier
    name = MARK
    while name in table.columns and any(table.texts(name)):  # A fill that found nothing has left an empty mark.
        name += " again"
    return name


def mark_changes(table: Table, changes: Iterable[Change]) -> Mark:
    """Return the mark that tells of these changes, after what an earlier one has told."""
    name = _name_mark(table)
    column = table.columns.get(name)
    cells: dict[int, str] = {}
    for change in changes:
        before = cells.get(change.row)
        if before is None and column is not None:
            before = str(table.cell(change.row, column)).strip()
        cells[change.row] = f"{before}; {change.note}" if before else change.note
    header_rows = set()
    if column is None and table.has_header:
        rows = table.sheet.rows
        header_rows = {row for row in range(table.header, len(rows)) if rows[row] == rows[table.header]}
    return Mark(name, column, header_rows, cells)
