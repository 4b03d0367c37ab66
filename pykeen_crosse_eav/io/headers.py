"""Find the row that names a table's columns, or that there is none."""

import collections
import enum
import re
import statistics
from collections.abc import Sequence
from typing import Any

from .names import is_entity_name, is_id_name
from .ranges import NO_NUMBER, is_amount
from .sheets import Sheet, is_filled

#: Stands for the row of the header where there is none.
NO_HEADER = -1
#: So many rows below a row tell whether it is like them.
_SAMPLE = 1000
#: A column is of one kind if this share of its cells is.
_MOST = 0.8
_YEAR = re.compile(r"(?:19|20)\d\d")


class _Vote(enum.IntEnum):
    """What one cell says of its row. A row's votes are summed."""

    HEADER = -1
    NEITHER = 0
    DATA = 1


def shape_of(text: str) -> str:
    """Return a text with each run of digits as one 0, which ``p7`` and ``p12`` share."""
    return re.sub(r"\d+", "0", text)


def counts_columns(row: Sequence[Any]) -> bool:
    """Tell whether a row is 0, 1, 2 and so on, as pandas heads columns that have no names."""
    cells = list(row[1:] if row and row[0] == "" else row)
    return len(cells) > 1 and cells == [str(place) for place in range(len(cells))]


def _vote_among_amounts(cell: str, below: list[str]) -> _Vote:
    if not is_amount(cell):
        return _Vote.HEADER
    # Years and dates head the columns of wide tables.
    has_their_shape = shape_of(cell) in map(shape_of, below)
    is_odd_year = _YEAR.fullmatch(cell) and not _YEAR.match(below[0])
    return _Vote.DATA if has_their_shape and not is_odd_year else _Vote.NEITHER


def _vote(cell: str, below: list[str]) -> _Vote:
    """Tell whether a cell is like those below it, or stands out as a name would."""
    if not cell or not below or NO_NUMBER.fullmatch(cell):
        return _Vote.NEITHER
    counts = collections.Counter(below)
    if cell in counts:  # A column of flags may be named after its one value.
        return _Vote.DATA if len(counts) > 1 else _Vote.NEITHER
    most = _MOST * len(below)
    if sum(count for text, count in counts.items() if is_amount(text)) >= most:
        return _vote_among_amounts(cell, below)
    if sum(shape_of(text) == shape_of(cell) for text in below) >= most:
        return _Vote.DATA
    num_repeated = sum(count for count in counts.values() if count > 1)
    return _Vote.HEADER if num_repeated >= most else _Vote.NEITHER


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
        if vote != _Vote.DATA and (is_id_name(cell) or is_entity_name(cell)):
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
    """Return the row of the header, or ``NO_HEADER``, and the first row that may hold data.

    :param filled: the number of filled cells in each row.
    :param has_header: what the user said.
    :param is_sure: whether that was surely said of this sheet. If not, it only settles a doubt.
    """
    if sheet.has_header:
        return 0, 1
    surely_has = is_sure and bool(has_header)
    surely_lacks = is_sure and has_header is False
    if surely_lacks or (sheet.names is not None and not surely_has):
        return NO_HEADER, 0
    place = _first_full_row(sheet, filled)
    is_data = _is_data(sheet, place, in_doubt=None if has_header is None else not has_header)
    if is_data is None:
        raise sheet.error(place, "it is unclear whether this row names the columns or holds data. Set header.")
    if not is_data:
        return place, place + 1
    start = place
    while start > 0 and filled[start - 1] and _is_data(sheet, start - 1):
        start -= 1
    if start > 0 and filled[start - 1] > 1:  # A header that leaves some columns without a name.
        return start - 1, start
    return (place, place + 1) if surely_has else (NO_HEADER, start)
