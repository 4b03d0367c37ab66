"""Read the cells of an xlsx worksheet as a person sees them."""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from .frames import NUMBER, as_text

_ESCAPE = re.compile(r"_x(00[0-9A-F]{2})_", re.IGNORECASE)
_PADDED_FORMAT = re.compile(r"00+")
# openpyxl's streaming reader tells of neither merged cells nor formulas, and its other reader takes gigabytes.
_MERGE = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=\"([A-Z]+\d+:[A-Z]+\d+)\"")
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ />]")
_FORMULA_WITHOUT_RESULT = re.compile(
    rb"<(?:\w+:)?c (?![^>]*t=\"str\")[^>]*?\br=\"([A-Z]+)(\d+)\"[^>]*>\s*"
    rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</(?:\w+:)?f>)\s*"
    rb"(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)


def _holds_table(page: Any) -> bool:
    """A sheet of notes has no two rows of two cells."""
    wide = (row for row in page.values if len(row) - row.count(None) > 1)
    return len(list(itertools.islice(wide, 2))) == 2


def data_pages(pages: list[Any]) -> list[Any]:
    """Return the worksheets that hold a table, or if none does, those that hold anything."""
    for page in pages:
        page.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return list(filter(_holds_table, pages)) or [page for page in pages if any(map(any, page.values))]


def choose_page(name: str, book: Any, worksheet: str | None) -> Any:
    """Return the worksheet of that title, or else the only one that holds data."""
    filled = data_pages([page for page in book.worksheets if worksheet in (None, page.title)])
    if len(filled) != 1:
        raise InputError(f"{name}: name one worksheet that holds the data. It has {book.sheetnames}.")
    return filled[0]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value
    if type(value) is int and cell.has_style and _PADDED_FORMAT.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # A postcode, shown as 00501.
    return as_text(value)


def page_rows(page: Any, kinds: dict[int, str]) -> Iterator[list[str]]:
    """Yield each row up to its last filled cell, and note in ``kinds`` the columns that hold typed fractions."""
    for cells in page.rows:
        row = list(map(_cell_text, cells))
        while row and not row[-1]:
            row.pop()
        kinds.update({place: NUMBER for place, cell in enumerate(cells) if type(cell.value) is float})
        yield row


def page_xml(page: Any) -> bytes:
    """Return a worksheet as it is stored."""
    with page._get_source() as source:
        return source.read()


def spread_merged(rows: list[list[str]], xml: bytes) -> int:
    """Copy the value of each merged cell into all the rows that it covers, and count the copies."""
    from openpyxl.utils import range_boundaries

    copies = 0
    for area in _MERGE.findall(xml) if b"mergeCell" in xml else ():
        left, top, _, bottom = range_boundaries(area.decode())
        covered = rows[top - 1 : bottom]
        if covered and any(covered[0][left - 1 : left]):
            for row in covered[1:]:
                row[left - 1] = covered[0][left - 1]
            copies += len(covered) - 1
    return copies


def place_of(letter: str) -> int:
    """Return the place of a column, from 0."""
    from openpyxl.utils import column_index_from_string

    return column_index_from_string(letter) - 1


def formulas_without_result(xml: bytes) -> dict[str, list[int]]:
    """Return, by column letter, the rows of the formulas that were saved without being calculated."""
    found = collections.defaultdict(list)
    if _FORMULA_TAG.search(xml):
        for letter, row in _FORMULA_WITHOUT_RESULT.findall(xml):
            found[letter.decode()].append(int(row))
    return found
