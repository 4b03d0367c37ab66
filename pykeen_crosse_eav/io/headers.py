"""Find the row that names a table's columns, or that there is none."""

import collections
import re
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from .names import is_entity_name, is_id_name
from .ranges import NO_NUMBER, is_amount
from .sheets import Sheet

#: So many rows below a row tell whether it is like them.
_SAMPLE = 1000
#: A column is of one kind if this share of its cells is.
_MOST = 0.8
_YEAR = re.compile(r"(?:19|20)\d\d")


def is_filled(cell: Any) -> bool:
    """Tell whether a cell holds anything."""
    return bool(cell.strip() if isinstance(cell, str) else cell)


def count_filled(sheet: Sheet) -> list[int]:
    """Return the number of filled cells in each row."""
    try:
        marks = np.fromiter(map(bool, map(str.strip, sheet.cells)), bool)
    except TypeError:  # A cell holds a list.
        marks = np.fromiter(map(is_filled, sheet.cells), bool)
    return np.diff(np.concatenate([[0], np.cumsum(marks)])[sheet.offsets]).tolist()


def shape_of(text: str) -> str:
    """Return a text with each run of digits as one 0, which ``p7`` and ``p12`` share."""
    return re.sub(r"\d+", "0", text)


def counts_columns(row: Sequence[Any]) -> bool:
    """Tell whether a row is 0, 1, 2 and so on, as pandas heads columns that have no names."""
    cells = list(row[1:] if row and row[0] == "" else row)
    return len(cells) > 1 and cells == [str(place) for place in range(len(cells))]


def _vote(cell: str, below: list[str]) -> int:
    """Return 1 if a cell is like those below it, -1 if it stands out as a name would, and 0 if neither."""
    if not cell or not below or NO_NUMBER.fullmatch(cell):
        return 0
    counts = collections.Counter(below)
    if cell in counts:
        return int(len(counts) > 1)  # A column of flags may be named after its one value.
    if sum(count for text, count in counts.items() if is_amount(text)) >= _MOST * len(below):
        if not is_amount(cell):
            return -1
        # Years and dates head the columns of wide tables.
        is_like = shape_of(cell) in set(map(shape_of, counts)) and (not _YEAR.fullmatch(cell) or _YEAR.match(below[0]))
        return 1 if is_like else 0
    if sum(shape_of(text) == shape_of(cell) for text in below) >= _MOST * len(below):
        return 1
    return -1 if sum(count for count in counts.values() if count > 1) >= _MOST * len(below) else 0


def _is_data(sheet: Sheet, place: int, in_doubt: bool | None = None) -> bool | None:
    """Tell whether a row is like those below it. None means that as much speaks for it as against it.

    :param in_doubt: the answer where the cells give none.
    """
    row = [str(cell).strip() for cell in sheet.rows[place]]
    if counts_columns(row):
        return False
    # A header may come again, so rows that equal this one tell nothing.
    below = [other for other in sheet.rows[place + 1 : place + _SAMPLE] if other != sheet.rows[place]]
    votes = []
    for column, cell in enumerate(row):
        texts = [str(other[column]).strip() for other in below if column < len(other)]
        vote = _vote(cell, [text for text in texts if text and not NO_NUMBER.fullmatch(text)])
        if vote <= 0 and (is_id_name(cell) or is_entity_name(cell)):
            return False
        votes.append(vote)
    if sum(votes):
        return sum(votes) > 0
    return in_doubt if any(votes) else bool(in_doubt)


def _first_full_row(sheet: Sheet, filled: Sequence[int]) -> int:
    """Return the first row that is nearly as full as any. Those above it are titles."""
    # A row with stray separators must not set the standard, or it would pass for the header.
    width = statistics.mode(len(row) for row, count in zip(sheet.rows, filled, strict=True) if count > 1)
    most = max(count for row, count in zip(sheet.rows, filled, strict=True) if len(row) <= width)
    least = max(2, most - 1, _MOST * most)
    for place, row in enumerate(sheet.rows):
        # pandas gives its index no name.
        is_after_index = 0 < filled[place] == len(row) - 1 and not is_filled(row[0])
        if filled[place] + is_after_index >= least:
            return place
    raise AssertionError("The fullest row is full enough.")


def find_header(sheet: Sheet, filled: Sequence[int], has_header: bool | None, is_sure: bool) -> tuple[int, int]:
    """Return the row of the header, which is -1 if there is none, and the first row that may hold data.

    :param filled: the number of filled cells in each row.
    :param has_header: what the user said.
    :param is_sure: whether that was surely said of this sheet. If not, it only settles a doubt.
    """
    if sheet.has_header:
        return 0, 1
    must_have = is_sure and has_header
    if (is_sure and has_header is False) or (sheet.names is not None and not must_have):
        return -1, 0
    place = _first_full_row(sheet, filled)
    is_data = _is_data(sheet, place, None if has_header is None else not has_header)
    if is_data is None:
        raise sheet.error(place, "it is unclear whether this row names the columns or holds data. Set header.")
    if not is_data:
        return place, place + 1
    start = place
    while start > 0 and filled[start - 1] and _is_data(sheet, start - 1):
        start -= 1
    if start > 0 and filled[start - 1] > 1:  # A header that leaves some columns without a name.
        return start - 1, start
    return (place, place + 1) if must_have else (-1, start)
