"""Rewrite a worksheet's XML a row at a time."""

import re
import uuid
from collections.abc import Callable, Iterator
from typing import IO

from lxml import etree

from .markup import (
    INLINE_TEXT,
    Content,
    Element,
    child_tag,
    column_of,
    escaped,
    is_in,
    letters_of,
    place_of_cell,
    place_of_row,
    print_part,
    stream_elements,
)

#: Other sheets, tables and constant arrays, which Excel itself never puts into a shared formula.
_UNSHAREABLE = re.compile(r"[!\[{]")
_DIMENSION = re.compile(r"(?P<top_left>\w+):(?P<right>[A-Z]+)(?P<bottom>\d+)")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
#: So many finished rows are printed together, and then forgotten.
_ROWS_AT_ONCE = 256


class Row:
    """A row of a worksheet that is being rewritten."""

    def __init__(self, element: Element, place: int) -> None:
        self.place = place
        self._element = element
        self._namespace = child_tag(element, "")

    def _reference(self, column: int) -> str:
        return f"{letters_of(column)}{self.place + 1}"

    def _last_cell_up_to(self, column: int) -> Element | None:
        # In a row that has all its cells, there is no need to search.
        if column < len(self._element) and self._element[column].get("r") == self._reference(column):
            return self._element[column]
        cells = self._element.iterchildren(self._namespace + "c", reversed=True)
        return next((cell for cell in cells if place_of_cell(cell) <= column), None)

    def cell(self, column: int, column_style: str | None) -> Element:
        """Return a cell. If the row has none there, it is added with the style that its place was shown in."""
        nearest = self._last_cell_up_to(column)
        if nearest is not None and place_of_cell(nearest) == column:
            return nearest
        cell = etree.SubElement(self._element, self._namespace + "c", r=self._reference(column))
        if nearest is None:
            self._element.insert(0, cell)
        else:
            nearest.addnext(cell)
        row_has_style = self._element.get("customFormat") in ("1", "true")
        style = self._element.get("s") if row_has_style else column_style
        if style:
            cell.set("s", style)
        self._element.attrib.pop("spans", None)  # An optional hint at the row's columns, which may now be wrong.
        return cell

    def put(self, cell: Element, content: Content) -> None:
        """Replace what a cell holds."""
        del cell[:]
        cell.attrib.pop("vm", None)  # It describes the old value.
        cell.set("t", content.kind)
        if content.kind != INLINE_TEXT:
            etree.SubElement(cell, self._namespace + "v").text = content.value
            return
        inline = etree.SubElement(cell, self._namespace + "is")
        text = etree.SubElement(inline, self._namespace + "t")
        text.text = escaped(content.value)
        if content.value != content.value.strip() or "\n" in content.value:
            text.set(_SPACE, "preserve")

    def share_formulas(self, groups: Iterator[int]) -> None:
        """Make each plain formula a shared one, in a group of its own. It means the same, and keeps its result.

        LibreOffice ignores the workbook's request to recalculate and would show stale sums, but it does
        recalculate shared formulas.
        """
        for formula in self._element.iter(self._namespace + "f"):
            if formula.get("t", "normal") == "normal" and formula.text and not _UNSHAREABLE.search(formula.text):
                reference = self._reference(place_of_cell(formula.getparent()))
                formula.attrib.update({"t": "shared", "ref": reference, "si": str(next(groups))})


def _widen(root: Element, last_column: int) -> None:
    """State the sheet's new size. Some readers take no cell outside it."""
    dimension = root.find("{*}dimension")
    if dimension is not None and (size := _DIMENSION.fullmatch(dimension.get("ref", ""))):
        right = letters_of(max(column_of(size["right"]), last_column))
        dimension.set("ref", f"{size['top_left']}:{right}{size['bottom']}")


def _print_children(parent: Element) -> bytes:
    """Print elements without their parent's tags. Each printed alone would declare all namespaces anew."""
    if not len(parent):
        return b""
    printed = etree.tostring(parent, encoding="UTF-8")
    return printed[printed.index(b">") + 1 : printed.rindex(b"</")]


def rewrite(stream: IO[bytes], edit: Callable[[Row], None], last_column: int) -> bytes:
    """Return a worksheet whose rows have each been through ``edit``, and may now reach ``last_column``."""
    events = stream_elements(stream, "row")
    pieces = []
    place = -1
    finished = None
    for _, element in events:
        if not is_in(element, "sheetData"):
            continue
        place = place_of_row(element, place)
        edit(Row(element, place))
        if finished is None:
            finished = element.makeelement(element.getparent().tag, nsmap=element.getparent().nsmap)
        # The parser may still be writing the text after this row, so it is what came before that moves.
        finished.extend(reversed(list(element.itersiblings(preceding=True))))
        if len(finished) >= _ROWS_AT_ONCE:
            pieces.append(_print_children(finished))
            finished.clear()
    if finished is not None:
        pieces.append(_print_children(finished))
    _widen(events.root, last_column)
    placeholder = uuid.uuid4().hex
    events.root.find("{*}sheetData").text = placeholder
    before, after = print_part(events.root).split(placeholder.encode())
    return b"".join([before, *pieces, after])
