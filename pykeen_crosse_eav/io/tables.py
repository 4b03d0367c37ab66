"""Read a table with a row for each entity and a column for each attribute."""

import ast
import contextlib
import dataclasses
import re
import statistics
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, unknown_name
from .account import Account, counted, some, spelling_key
from .sheets import Sheet, as_text

_ID_NAME = re.compile(r"(?:.*[\W_])?(?:id|uuid|key|code|zip|zipcode|postcode|phone|no|nr|isbn|sku)\W*", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum):?", re.IGNORECASE)


def _has_digit(cell: Any) -> bool:
    return any(map(str.isdigit, str(cell)))


def is_id_name(name: str) -> bool:
    """Tell whether a column's name says that its numbers are codes, and no amounts."""
    return bool(_ID_NAME.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip() if isinstance(cell, str) else cell)


def _pieces(cell: Any) -> list[str]:
    if isinstance(cell, str) and cell.lstrip()[:1] == "[" and len(cell) < 10_000:  # A list that a program has printed.
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            cell = as_text(ast.literal_eval(cell.strip()))
    return [
        piece.strip() for piece in (re.split(r"[;|\r\n]", cell) if isinstance(cell, str) else cell) if piece.strip()
    ]


def split_cells(cells: Sequence[Any]) -> list[list[str]]:
    """Return the values in each cell of a column.

    Semicolons, bars and line breaks part values. A comma does so only where most of the words that it would give
    also fill a cell alone, as in "English, French" but not in "Paris, France" or "1,5".
    """
    seen: dict[str, list[str]] = {}
    values = [
        _pieces(c) if isinstance(c, list) else seen[c] if c in seen else seen.setdefault(c, _pieces(c)) for c in cells
    ]
    whole = {value for cell in values for value in cell}
    words = {word.strip() for value in whole if "," in value for word in value.split(",")}
    if 2 * sum(word in whole and not word.isdigit() for word in words) <= len(words):
        return values
    return [[word.strip() for value in cell for word in value.split(",") if word.strip()] for cell in values]


@dataclasses.dataclass
class Table:
    """A sheet, with its header and its column of entities found."""

    sheet: Sheet
    #: The row of the header, and the rows below it that hold anything.
    header: int
    body: list[int]
    #: The place of each column that has a name or a value.
    columns: dict[str, int]
    key: str | None = None

    @classmethod
    def from_sheet(cls, sheet: Sheet, account: Account) -> "Table":
        """Find the header: the first row that is nearly as full as any."""
        filled = [sum(map(_is_filled, row)) for row in sheet.rows]
        if max(filled, default=0) < 2 or sum(count > 0 for count in filled) < 2:
            raise InputError(f"{sheet.name} is empty, or no table: it needs a header, rows and two columns or more.")
        # A row with stray separators must not set the standard, or it would pass for the header.
        width = statistics.mode(len(row) for row, count in zip(sheet.rows, filled, strict=True) if count > 1)
        most = max(count for row, count in zip(sheet.rows, filled, strict=True) if len(row) <= width)
        least = 0 if sheet.has_header else max(2, most - 1, 0.8 * most)
        header = next(place for place, count in enumerate(filled) if count >= least)
        if titles := [sheet.lines[place] for place in range(header) if filled[place]]:
            account.append(f"{sheet.name}: skipped the title on line {some(titles)}.")
        names = [str(cell).strip() for cell in sheet.rows[header]]
        body = [i for i in range(header + 1, len(filled)) if filled[i] and sheet.rows[i] != sheet.rows[header]]
        if again := [sheet.lines[i] for i in range(header + 1, len(filled)) if sheet.rows[i] == sheet.rows[header]]:
            account.append(f"{sheet.name}: skipped the header again on line {some(again)}.")
        for place in body:
            if any(map(_is_filled, sheet.rows[place][len(names) :])):
                cause = (
                    f"{len(sheet.rows[place])} cells under a header of {len(names)}. Quote cells that hold a separator."
                )
                raise sheet.error(place, cause)
        if short := [sheet.lines[i] for i in body if len(sheet.rows[i]) < len(names) and sheet.separator]:
            account.append(f"{sheet.name}: took the cells missing at the end of line {some(short)} to be empty.")
        table = cls(sheet, header, body, {})
        table._drop_margins(account)
        for place, name in enumerate(names):
            if name in table.columns:
                raise sheet.error(header, f"two columns are named {name!r}. Rename one, or join their cells with ';'.")
            if name or any(map(_is_filled, table.cells(place))):
                table.columns[name or f"column {place + 1}"] = place
        return table

    def _drop_margins(self, account: Account) -> None:
        """Leave out a row of units under the header, and one of totals at the end."""
        if len(self.body) < 4:
            return
        first, last = (
            {place: str(cell) for place, cell in enumerate(self.sheet.rows[row]) if _is_filled(cell)}
            for row in (self.body[0], self.body[-1])
        )
        if 0 not in first and all(
            not _has_digit(cell) and all(map(_has_digit, filter(_is_filled, self.cells(place)[1:])))
            for place, cell in first.items()
        ):
            account.append(f"{self.sheet.name}: skipped the units on line {self.sheet.lines[self.body.pop(0)]}.")
        title, *sums = last.values()
        if _TOTAL.fullmatch(title.strip()) and sums and all(map(_has_digit, sums)):
            account.append(f"{self.sheet.name}: skipped the totals on line {self.sheet.lines[self.body.pop()]}.")

    def cell(self, row: int, place: int) -> Any:
        """Return a cell, which is empty past the end of a short row."""
        return self.sheet.rows[row][place] if place < len(self.sheet.rows[row]) else ""

    def cells(self, place: int) -> list[Any]:
        """Return a column's cells in the body."""
        return self.sheet.column(place, 0)[self.body].tolist()

    def column_named(self, name: str) -> str:
        """Return the column of this name, in whatever letter case."""
        by_key = {spelling_key(column): column for column in self.columns}
        if name not in self.columns and spelling_key(name) not in by_key:
            raise unknown_name(f"column of {self.sheet.name}", name, self.columns)
        return name if name in self.columns else by_key[spelling_key(name)]

    def choose_key(self, linked: Collection[str]) -> str | None:
        """Return the column that names the entities: that which meets most of the linked ones, or else a unique one."""
        labels = {name: set(map(str.strip, set(map(str, self.cells(place))))) for name, place in self.columns.items()}
        distinct = {name: cells - {""} for name, cells in labels.items()}
        unique = [name for name in labels if len(distinct[name]) >= 0.8 * len(self.body)]
        if linked:
            keys = set(map(spelling_key, linked))
            met = {
                name: len(keys.intersection(map(spelling_key, distinct[name]))) for name in unique or list(labels)[:1]
            }
            if not any(met.values()):
                raise InputError(
                    f"No column of {self.sheet.name} names the entities of the links. Name its key column."
                )
            return max(met, key=met.__getitem__)
        first = next(iter(labels))
        named = [name for name in unique if is_id_name(name) or spelling_key(name) in ("name", "entity", "label")]
        if first in unique and (first in named or not any(re.fullmatch(r"-?\d*[.,]\d+", c) for c in labels[first])):
            # A column of dates, of running numbers or without a name yields to one that is called a key.
            is_weak = first.startswith("column ") or not any(map(str.isalpha, "".join(labels[first]).replace("T", "")))
            return named[0] if named and is_weak else first
        return named[0] if named else first if is_id_name(first) and 4 * len(distinct[first]) > len(self.body) else None

    def entities(self) -> list[str]:
        """Return each row's entity. A row without one is called by its number in the body."""
        keys = [""] * len(self.body) if self.key is None else self.cells(self.columns[self.key])
        return [str(key).strip() or f"row {number}" for number, key in enumerate(keys, start=1)]

    def facts(self) -> pd.DataFrame:
        """Return a fact for each value of each cell, in the form that triples are read in."""
        entities, lines = np.array(self.entities(), dtype=object), self.sheet.lines[self.body]
        frames = []
        for name, place in self.columns.items():
            if name != self.key:
                values = split_cells(self.cells(place))
                rows = np.repeat(np.arange(len(values)), [len(cell) for cell in values])
                columns = {"head": entities[rows], "relation": name, "tail": [v for cell in values for v in cell]}
                frames.append(pd.DataFrame(columns, dtype=object).assign(line=lines[rows]))
        return pd.concat(frames, ignore_index=True).assign(source=self.sheet.name)


def read_table(sheet: Sheet, account: Account, key: str | None, linked: Collection[str]) -> Table:
    """Find a table's parts, and account for its rows."""
    table = Table.from_sheet(sheet, account)
    table.key = table.choose_key(linked) if key is None else table.column_named(key)
    named = f"named by {table.key!r}" if table.key else "numbered, as no column names them"
    account.append(f"{sheet.name}: read {counted(len(table.body), 'row')}, {named}.")
    entities = pd.Series(table.entities())
    if len(repeated := entities[entities.duplicated()].unique()):
        account.append(f"{sheet.name}: joined the rows that share a name: {some(repeated)}.")
    keys = table.cells(table.columns[table.key]) if table.key else ()
    if unnamed := [sheet.lines[row] for row, cell in zip(table.body, keys, strict=False) if not _is_filled(cell)]:
        account.append(f"{sheet.name}: numbered the rows without a name, on line {some(unnamed)}.")
    return table
