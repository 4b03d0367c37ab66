"""What reading and writing share of a workbook's XML. Rows and columns are counted from 0."""

import dataclasses
import functools
import itertools
import re
import string
from collections.abc import Iterator
from typing import IO

from lxml import etree
lazy from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

type Element = etree._Element

#: The format's names for the types of a cell. Others hold text that a formula gave, or an error.
NUMBER = "n"
BOOLEAN = "b"
DATE = "d"
SHARED_TEXT = "s"
INLINE_TEXT = "inlineStr"
#: The style of a cell that names none.
DEFAULT_STYLE = "0"
#: How text holds a character that XML cannot.
_ESCAPE = re.compile(r"_x(00[0-9A-F]{2})_", re.IGNORECASE)
#: What XML cannot hold, and text that would pass for an escape.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclasses.dataclass(frozen=True)
class Content:
    """A cell's type, such as ``NUMBER``, and its stored value."""

    kind: str
    value: str

    @classmethod
    def of_text(cls, text: str) -> Content:
        """Hold text in the cell itself, so that the workbook's shared strings stay as they are."""
        return cls(INLINE_TEXT, text)


@dataclasses.dataclass(frozen=True)
class Area:
    """A rectangle of cells."""

    rows: range
    columns: range

    @classmethod
    def of_reference(cls, reference: str) -> Area:
        """Read a reference such as ``B2:C9``."""
        left, top, right, bottom = range_boundaries(reference)
        return cls(range(top - 1, bottom), range(left - 1, right))

    def cells(self, num_rows: int, num_columns: int) -> Iterator[tuple[int, int]]:
        """Yield the cells that lie in a table of this size."""
        rows = range(self.rows.start, min(self.rows.stop, num_rows))
        columns = range(self.columns.start, min(self.columns.stop, num_columns))
        return itertools.product(rows, columns)


def escaped(text: str) -> str:
    """Return text as a workbook stores it."""
    return _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", text)


def unescaped(text: str) -> str:
    """Undo :func:`escaped`."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text


@functools.cache
def column_of(letters: str) -> int:
    """Return the column that letters such as ``AB`` name."""
    return column_index_from_string(letters) - 1


def letters_of(column: int) -> str:
    """Undo :func:`column_of`."""
    return get_column_letter(column + 1)


def place_of_row(row: Element, previous: int) -> int:
    """Return a row's place. One without a number follows the previous one."""
    number = row.get("r")
    return previous + 1 if number is None else int(float(number)) - 1


def place_of_cell(cell: Element) -> int:
    """Return a cell's column. One without a reference follows the previous one."""
    if reference := cell.get("r"):
        return column_of(reference.rstrip(string.digits))
    distance = 0
    for distance, sibling in enumerate(cell.itersiblings(cell.tag, preceding=True), start=1):
        if sibling.get("r"):
            return place_of_cell(sibling) + distance
    return distance


def child_tag(parent: Element, name: str) -> str:
    """Return the tag of this name in an element's own namespace."""
    return parent.tag[: parent.tag.rfind("}") + 1] + name


def is_in(element: Element, parent: str) -> bool:
    """Tell the sheet's own elements from those of the same name in the anchor of a button or a picture."""
    return element.getparent().tag == child_tag(element, parent)


def stream_elements(stream: IO[bytes], *names: str) -> etree.iterparse:
    """Yield an event and an element as each one of these names ends. As one tree, a sheet would take gigabytes."""
    return etree.iterparse(stream, tag=[f"{{*}}{name}" for name in names], resolve_entities=False)


def print_part(root: Element) -> bytes:
    """Return the bytes of a whole XML part."""
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True)
