"""Read a worksheet as a person sees it."""

import collections
import itertools
import pathlib
import string
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from ...errors import InputError
from .. import frames
from ..account import counted, some
from ..sheets import MAX_CELLS, Sheet, check_size
from .archive import Archive, open_archive
from .markup import (
    DEFAULT_STYLE,
    NUMBER,
    Area,
    Element,
    child_tag,
    column_of,
    is_in,
    letters_of,
    place_of_row,
    stream_elements,
    unescaped,
)
from .values import Values, drop_reading_aids

#: The type of a cell whose formula gave text, which may well be empty.
_FORMULA_TEXT = "str"


class _Worksheet:
    """Streams a worksheet's rows, and notes on the way what their text does not show."""

    def __init__(self, archive: Archive, values: Values, title: str) -> None:
        self._archive = archive
        self._values = values
        self._title = title
        self.merged: list[Area] = []
        self.columns_with_fractions: set[int] = set()
        #: By column, the rows of the formulas that were saved without being calculated.
        self.without_result: dict[int, list[int]] = collections.defaultdict(list)

    def rows(self) -> Iterator[tuple[int, dict[int, str]]]:
        """Yield the place of each stored row, and the text of its filled cells by column."""
        place = -1
        with self._archive.members.open(self._archive.worksheets[self._title]) as stream:
            for _, element in stream_elements(stream, "row", "mergeCell"):
                if is_in(element, "sheetData"):
                    place = place_of_row(element, place)
                    yield place, self._read_row(element, place)
                    element.clear()
                elif is_in(element, "mergeCells"):
                    self.merged.append(Area.of_reference(element.attrib["ref"]))

    def _read_row(self, row: Element, place: int) -> dict[int, str]:
        """One flat walk takes half the time that looking into each cell does."""
        drop_reading_aids(row)
        cell_tag, value_tag, text_tag, formula_tag = (child_tag(row, name) for name in "cvtf")
        texts: dict[int, str] = {}
        formulas = []
        cell = row
        column = -1
        for element in row.iter(cell_tag, value_tag, text_tag, formula_tag):
            tag = element.tag
            if tag == cell_tag:
                cell = element
                reference = cell.get("r")
                column = column_of(reference.rstrip(string.digits)) if reference else column + 1
            elif tag == formula_tag:
                if cell.get("t") != _FORMULA_TEXT:
                    formulas.append(column)
            elif not (stored := element.text):
                continue
            elif tag == text_tag:  # Text of several styles comes in pieces.
                texts[column] = texts.get(column, "") + unescaped(stored)
            else:
                text, is_fraction = self._values.read(cell.get("t", NUMBER), cell.get("s", DEFAULT_STYLE), stored)
                if text:
                    texts[column] = text
                if is_fraction:
                    self.columns_with_fractions.add(column)
        for column in formulas:
            if column not in texts:
                self.without_result[column].append(place)
        return texts

    def holds_table(self) -> bool:
        """Tell whether it has two rows of two cells, which a sheet of notes does not."""
        wide = (texts for _, texts in self.rows() if len(texts) > 1)
        return len(list(itertools.islice(wide, 2))) == 2

    def holds_anything(self) -> bool:
        """Tell whether any cell is filled."""
        return any(texts for _, texts in self.rows())


def _titles_with_data(archive: Archive, values: Values, titles: Collection[str]) -> list[str]:
    """Return those of the worksheets that hold a table, or if none does, those that hold anything."""
    worksheets = {title: _Worksheet(archive, values, title) for title in titles}
    tables = [title for title, worksheet in worksheets.items() if worksheet.holds_table()]
    return tables or [title for title, worksheet in worksheets.items() if worksheet.holds_anything()]


def data_worksheets(path: pathlib.Path, wanted: Collection[str]) -> list[str]:
    """Return the titles of a workbook's worksheets that hold data, or of the wanted ones."""
    with open_archive(path) as archive:
        titles = list(archive.worksheets)
        if not wanted:
            return _titles_with_data(archive, Values(archive), titles)
    if absent := [title for title in wanted if title not in titles]:
        raise InputError(f"{path} has no worksheet {some(map(repr, absent))}. It has {titles}.")
    return [title for title in titles if title in wanted]


def _read_grid(path: pathlib.Path, worksheet: _Worksheet) -> np.ndarray:
    """Return the ``(rows, columns)`` texts of a worksheet, up to its last filled column."""
    rows = []
    columns: list[int] = []
    texts: list[str] = []
    height = 0
    width = 1
    for place, cells in worksheet.rows():
        rows += [place] * len(cells)
        columns += cells
        texts += cells.values()
        height = max(height, place + 1)
        width = max(width, max(cells, default=0) + 1)
        if height * width > MAX_CELLS:
            break
    check_size(path, num_cells=height * width)
    grid = np.full((height, width), "", dtype=object)
    grid[rows, columns] = np.array(texts, dtype=object)
    return grid


def _spread_merged(grid: np.ndarray, merged: list[Area]) -> int:
    """Copy the value of each merged cell into all the rows that it covers, and count the copies."""
    num_copies = 0
    for area in merged:
        covered = grid[area.rows.start : area.rows.stop, area.columns.start : area.columns.start + 1]
        if covered.size and covered[0, 0]:
            covered[1:] = covered[0, 0]
            num_copies += len(covered) - 1
    return num_copies


def _note_on_formulas(grid: np.ndarray, column: int, rows: list[int]) -> str:
    above = grid[: rows[0], column : column + 1].ravel()
    title = next((f" ({text!r})" for text in above if text), "")
    return (
        f"column {letters_of(column)}{title} has formulas with no stored result, on line "
        f"{some(row + 1 for row in rows)}. They are left out. To read them, open the file in a spreadsheet and save it."
    )


def read_worksheet(path: pathlib.Path, title: str | None) -> Sheet:
    """Read the worksheet of this title, or else the only one that holds data."""
    with open_archive(path) as archive:
        values = Values(archive)
        candidates = [own for own in archive.worksheets if title in (None, own)]
        found = _titles_with_data(archive, values, candidates)
        if len(found) != 1:
            raise InputError(f"{path}: name one worksheet that holds the data. It has {list(archive.worksheets)}.")
        worksheet = _Worksheet(archive, values, found[0])
        grid = _read_grid(path, worksheet)
    notes = []
    if num_copies := _spread_merged(grid, worksheet.merged):
        notes.append(f"{path}: a merged cell holds for all its rows, which filled {counted(num_copies, 'cell')}.")
    for column, rows in worksheet.without_result.items():
        notes.append(f"{path}: {_note_on_formulas(grid, column, rows)}")
    codes, texts = pd.factorize(grid.ravel())
    widths = np.full(len(grid), grid.shape[1])
    kinds = dict.fromkeys(worksheet.columns_with_fractions, frames.NUMBER)
    return Sheet.of_codes(str(path), texts.tolist(), codes, widths, worksheet=found[0], kinds=kinds, notes=notes)
