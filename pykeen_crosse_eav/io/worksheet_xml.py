"""Read and rewrite a worksheet's XML a row at a time. As one tree, two million cells would take gigabytes."""

import dataclasses
import functools
import itertools
import re
import string
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import IO

from lxml import etree
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

from .workbook_styles import child_tag

#: What XML cannot hold, and text that would pass for its escape in an ST_Xstring.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
#: Other sheets, tables and constant arrays, which Excel itself never puts into a shared formula.
_UNSHAREABLE = re.compile(r"[!\[{]")
#: So many finished rows are printed together, and then forgotten.
_ROWS_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Content:
    """A cell's type as the format names it (``n``, ``b``, ``d`` or ``inlineStr``), and its stored value."""

    kind: str
    value: str

    @classmethod
    def of_text(cls, text: str) -> Content:
        """Hold text in the cell itself, so that the workbook's shared strings stay as they are."""
        return cls("inlineStr", text)


@dataclasses.dataclass(frozen=True)
class Area:
    """A rectangle of cells, counted from 0."""

    rows: range
    columns: range

    @classmethod
    def of_reference(cls, reference: str) -> Area:
        """Read a reference such as ``B2:C9``."""
        left, top, right, bottom = range_boundaries(reference)
        return cls(range(top - 1, bottom), range(left - 1, right))

    def cells(self, rows: int, columns: int) -> Iterator[tuple[int, int]]:
        """Yield the cells that lie in a table of this size."""
        return itertools.product(
            range(self.rows.start, min(self.rows.stop, rows)),
            range(self.columns.start, min(self.columns.stop, columns)),
        )


@dataclasses.dataclass
class Survey:
    """What must be known of a worksheet before any of it is written."""

    #: The cells that a formula stands in or spills into.
    formulas: list[Area] = dataclasses.field(default_factory=list)
    merged: list[Area] = dataclasses.field(default_factory=list)
    #: The style of the empty cells of some columns.
    column_styles: list[tuple[range, str]] = dataclasses.field(default_factory=list)
    #: The style of each cell that was asked for, and its content unless that is text.
    examples: dict[tuple[int, int], tuple[str, Content | None]] = dataclasses.field(default_factory=dict)
    #: The first number that no group of shared formulas has.
    free_group: int = 0


@functools.cache
def _column_of(letters: str) -> int:
    return column_index_from_string(letters) - 1


def _row_of(row: etree._Element, previous: int) -> int:
    """Return a row's place. One without a number follows the previous one."""
    return int(float(row.get("r", previous + 2))) - 1


def _place_of(cell: etree._Element) -> int:
    """Return a cell's column. One without a reference follows the previous one."""
    if reference := cell.get("r"):
        return _column_of(reference.rstrip(string.digits))
    before = 0
    for before, sibling in enumerate(cell.itersiblings(cell.tag, preceding=True), start=1):
        if sibling.get("r"):
            return _place_of(sibling) + before
    return before


def _events(stream: IO[bytes], *names: str) -> etree.iterparse:
    return etree.iterparse(stream, tag=[f"{{*}}{name}" for name in names], resolve_entities=False)


def _is_in(element: etree._Element, parent: str) -> bool:
    """Tell the sheet's own elements from those of the same name in the anchor of a button or a picture."""
    return element.getparent().tag == child_tag(element, parent)


def _example(cell: etree._Element) -> tuple[str, Content | None]:
    kind = cell.get("t", "n")
    value = cell.findtext("{*}v")
    return cell.get("s", "0"), Content(kind, value) if value and kind in ("n", "b", "d") else None


def survey(stream: IO[bytes], examples: Mapping[int, Collection[int]]) -> Survey:
    """Look through a worksheet. ``examples`` has the columns of the cells to describe in each row."""
    found = Survey()
    place = -1
    for _, element in _events(stream, "row", "col", "mergeCell"):
        if _is_in(element, "sheetData"):
            place = _row_of(element, place)
            for formula in element.iter(child_tag(element, "f")):
                column = _place_of(formula.getparent())
                if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
                    found.formulas.append(Area.of_reference(formula.get("ref")))
                else:
                    found.formulas.append(Area(range(place, place + 1), range(column, column + 1)))
                found.free_group = max(found.free_group, int(formula.get("si", -1)) + 1)
            for cell in element.iterfind("{*}c") if place in examples else ():
                if _place_of(cell) in examples[place]:
                    found.examples[place, _place_of(cell)] = _example(cell)
            element.clear()
        elif _is_in(element, "mergeCells"):
            found.merged.append(Area.of_reference(element.get("ref")))
        elif _is_in(element, "cols") and element.get("style"):
            columns = range(int(element.get("min")) - 1, int(element.get("max")))
            found.column_styles.append((columns, element.get("style")))
    return found


class Row:
    """A row of a worksheet that is being rewritten."""

    def __init__(self, element: etree._Element, place: int) -> None:
        self.place = place
        self._element = element
        self._namespace = child_tag(element, "")

    def _reference(self, column: int) -> str:
        return f"{get_column_letter(column + 1)}{self.place + 1}"

    def cell(self, column: int, column_style: str | None) -> etree._Element:
        """Return a cell. If the row has none there, it is added with the style that its place was shown in."""
        tag = self._namespace + "c"
        before = None
        for cell in self._element.iterchildren(tag, reversed=True):
            place = _place_of(cell)
            if place == column:
                return cell
            if place < column:
                before = cell
                break
        cell = etree.SubElement(self._element, tag, r=self._reference(column))
        if before is None:
            self._element.insert(0, cell)
        else:
            before.addnext(cell)
        has_style = self._element.get("customFormat") in ("1", "true")
        if style := (self._element.get("s") if has_style else column_style):
            cell.set("s", style)
        self._element.attrib.pop("spans", None)  # An optional hint at the row's columns, which may now be wrong.
        return cell

    def put(self, cell: etree._Element, content: Content) -> None:
        """Replace what a cell holds."""
        del cell[:]
        cell.attrib.pop("vm", None)  # It describes the old value.
        cell.set("t", content.kind)
        if content.kind != "inlineStr":
            etree.SubElement(cell, self._namespace + "v").text = content.value
            return
        text = etree.SubElement(etree.SubElement(cell, self._namespace + "is"), self._namespace + "t")
        text.text = _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):04X}_", content.value)
        if content.value != content.value.strip() or "\n" in content.value:
            text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")

    def share_formulas(self, groups: Iterator[int]) -> None:
        """Make each plain formula a shared one, in a group of its own. It means the same, and keeps its result.

        LibreOffice ignores the workbook's request to recalculate and would show stale sums, but it does
        recalculate shared formulas.
        """
        for formula in self._element.iter(self._namespace + "f"):
            if formula.get("t", "normal") == "normal" and formula.text and not _UNSHAREABLE.search(formula.text):
                reference = self._reference(_place_of(formula.getparent()))
                formula.attrib.update({"t": "shared", "ref": reference, "si": str(next(groups))})


def _widen(root: etree._Element, last_column: int) -> None:
    """State the sheet's new size. Some readers take no cell outside it."""
    dimension = root.find("{*}dimension")
    if dimension is not None and (corners := re.fullmatch(r"(\w+):([A-Z]+)(\d+)", dimension.get("ref", ""))):
        right = get_column_letter(max(_column_of(corners[2]), last_column) + 1)
        dimension.set("ref", f"{corners[1]}:{right}{corners[3]}")


def _print_children(parent: etree._Element) -> bytes:
    """Print elements without their parent's tags. Each printed alone would declare all namespaces anew."""
    printed = etree.tostring(parent, encoding="UTF-8")
    return printed[printed.index(b">") + 1 : printed.rindex(b"</")] if len(parent) else b""


def print_part(root: etree._Element) -> bytes:
    """Return the bytes of a whole XML part."""
    return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True)


def rewrite(stream: IO[bytes], edit: Callable[[Row], None], last_column: int) -> list[bytes]:
    """Return the pieces of a worksheet whose rows have each been through ``edit``."""
    events = _events(stream, "row")
    pieces = []
    place = -1
    done = None
    for _, element in events:
        if _is_in(element, "sheetData"):
            place = _row_of(element, place)
            edit(Row(element, place))
            # The parser may still be writing the text after this row, so it is the one before that moves.
            if done is None:
                done = element.makeelement(element.getparent().tag, nsmap=element.getparent().nsmap)
            done.extend(reversed(list(element.itersiblings(preceding=True))))
            if len(done) >= _ROWS_AT_ONCE:
                pieces.append(_print_children(done))
                done.clear()
    if done is not None:
        pieces.append(_print_children(done))
    _widen(events.root, last_column)
    placeholder = uuid.uuid4().hex
    events.root.find("{*}sheetData").text = placeholder
    before, after = print_part(events.root).split(placeholder.encode())
    return [before, *pieces, after]
