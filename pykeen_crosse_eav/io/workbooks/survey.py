"""What must be known of a worksheet before any of it is written."""

import dataclasses
import io
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .markup import (
    BOOLEAN,
    DATE,
    DEFAULT_STYLE,
    NUMBER,
    Area,
    Content,
    Element,
    child_tag,
    is_in,
    place_of_cell,
    place_of_row,
    stream_elements,
)

#: The start of a formula's tag. A pattern that starts with a rare letter is sought far quicker.
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[\s/>]")


class Example(NamedTuple):
    """A cell that others are modelled on."""

    style: str
    #: None if it holds text.
    content: Content | None


@dataclasses.dataclass
class Survey:
    """A worksheet's formulas, merged cells and some of its styles."""

    #: The cells that a formula stands in or spills into.
    formulas: list[Area] = dataclasses.field(default_factory=list)
    merged: list[Area] = dataclasses.field(default_factory=list)
    #: The style of the empty cells of some columns.
    column_styles: list[tuple[range, str]] = dataclasses.field(default_factory=list)
    #: The cells that were asked for, by row and column.
    examples: dict[tuple[int, int], Example] = dataclasses.field(default_factory=dict)
    #: The first number that no group of shared formulas has.
    free_group: int = 0

    def column_style(self, column: int) -> str | None:
        """Return the style of a column's empty cells, if it has one."""
        return next((style for columns, style in self.column_styles if column in columns), None)

    def note_formulas(self, row: Element, place: int) -> None:
        """Add the formulas of a row."""
        for formula in row.iter(child_tag(row, "f")):
            if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
                self.formulas.append(Area.of_reference(formula.get("ref")))
            else:
                column = place_of_cell(formula.getparent())
                self.formulas.append(Area(range(place, place + 1), range(column, column + 1)))
            self.free_group = max(self.free_group, int(formula.get("si", -1)) + 1)

    def note_examples(self, row: Element, place: int, columns: Collection[int]) -> None:
        """Add these cells of a row as examples."""
        for cell in row.iterchildren("{*}c"):
            if (column := place_of_cell(cell)) in columns:
                kind = cell.get("t", NUMBER)
                value = cell.findtext("{*}v")
                content = Content(kind, value) if value and kind in (NUMBER, BOOLEAN, DATE) else None
                self.examples[place, column] = Example(cell.get("s", DEFAULT_STYLE), content)


def _is_plain(xml: bytes) -> bool:
    """Tell from its bytes that a worksheet has neither a formula nor a merged cell. In UTF-16 they do not tell."""
    return b"sheetData" in xml and b"mergeCell" not in xml and not _FORMULA_TAG.search(xml)


def survey_worksheet(xml: bytes, examples: Mapping[int, Collection[int]]) -> Survey:
    """Look through a worksheet. ``examples`` has the columns of the cells to describe in each row."""
    survey = Survey()
    is_plain = _is_plain(xml)
    last_example = max(examples, default=-1)
    place = -1
    for _, element in stream_elements(io.BytesIO(xml), "row", "col", "mergeCell"):
        if is_in(element, "sheetData"):
            place = place_of_row(element, place)
            if is_plain and place > last_example:
                break
            survey.note_formulas(element, place)
            if place in examples:
                survey.note_examples(element, place, examples[place])
            element.clear()
        elif is_in(element, "mergeCells"):
            survey.merged.append(Area.of_reference(element.get("ref")))
        elif is_in(element, "cols") and element.get("style"):
            columns = range(int(element.get("min")) - 1, int(element.get("max")))
            survey.column_styles.append((columns, element.get("style")))
    return survey
