"""A workbook's styles. Those of filled cells are added after its own, which keep their numbers."""

import copy

from lxml import etree
lazy from openpyxl.styles.numbers import BUILTIN_FORMATS

from .markup import Element, child_tag

#: The built-in number format of a cell that has none.
GENERAL_FORMAT = "0"
#: The built-in format of a date as the reader's locale writes it.
DATE_FORMAT = "14"
#: A pale yellow, as ARGB.
_COLOUR = "FFFFF3C4"


def _add_entry(entries: Element, entry: Element) -> str:
    """Return the number of a list's entry, which is added unless an earlier fill has added it."""
    entries.append(entry)
    printed = [etree.tostring(other) for other in entries]
    number = printed.index(printed[-1])
    if number < len(printed) - 1:
        entries.remove(entry)
    entries.set("count", str(len(entries)))
    return str(number)


class Styles:
    """A workbook's styles part. A workbook need not have one, and then its cells stay plain."""

    def __init__(self, root: Element | None) -> None:
        self.root = etree.Element("styleSheet") if root is None else root
        self._fills = self.root.find("{*}fills")
        self._list = self.root.find("{*}cellXfs")
        self._styles = {str(number): own for number, own in enumerate(self.root.iterfind("{*}cellXfs/{*}xf"))}
        self._codes = {own.get("numFmtId"): own.get("formatCode") for own in self.root.iterfind("{*}numFmts/{*}numFmt")}
        self._coloured: dict[tuple[str, str], str] = {}

    @property
    def exist(self) -> bool:
        """Whether there are styles to add to."""
        return self._fills is not None and bool(self._styles)

    def number_format(self, style: str) -> str:
        """Return the id of a style's number format."""
        return self._styles[style].get("numFmtId", GENERAL_FORMAT) if style in self._styles else GENERAL_FORMAT

    def format_code(self, style: str) -> str:
        """Return a style's number format as a spreadsheet shows it, such as ``00000`` or ``yyyy-mm-dd``."""
        number_format = self.number_format(style)
        return self._codes.get(number_format) or BUILTIN_FORMATS.get(int(number_format), "General")

    def coloured(self, style: str, number_format: str) -> str:
        """Return a style that is like this one, but for its colour and its number format."""
        if not self.exist or style not in self._styles:
            return style
        if (style, number_format) not in self._coloured:
            fill = self._fills.makeelement(child_tag(self._fills, "fill"))
            pattern = etree.SubElement(fill, child_tag(fill, "patternFill"), patternType="solid")
            etree.SubElement(pattern, child_tag(fill, "fgColor"), rgb=_COLOUR)
            new = copy.deepcopy(self._styles[style])
            new.attrib.update({"fillId": _add_entry(self._fills, fill), "applyFill": "1"})
            new.attrib.update({"numFmtId": number_format, "applyNumberFormat": "1"})
            self._coloured[style, number_format] = _add_entry(self._list, new)
        return self._coloured[style, number_format]
