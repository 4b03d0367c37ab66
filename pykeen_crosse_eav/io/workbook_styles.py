"""Add the styles of filled cells to a workbook's own, which keep their numbers."""

import copy

from lxml import etree

#: A pale yellow, as ARGB.
_COLOUR = "FFFFF3C4"
#: The built-in number format of a cell that has none.
GENERAL_FORMAT = "0"
#: The built-in format of a date as the reader's locale writes it.
DATE_FORMAT = "14"


def child_tag(parent: etree._Element, name: str) -> str:
    """Return the tag of this name in an element's own namespace."""
    return parent.tag[: parent.tag.rfind("}") + 1] + name


def _append(parent: etree._Element, child: etree._Element) -> str:
    """Return the number of a list's entry, which is added unless an earlier fill has added it."""
    parent.append(child)
    entries = [etree.tostring(entry) for entry in parent]
    number = entries.index(entries[-1])
    if number < len(entries) - 1:
        parent.remove(child)
    parent.set("count", str(len(parent)))
    return str(number)


class Styles:
    """A workbook's styles part. A workbook need not have one, and then its cells stay plain."""

    def __init__(self, root: etree._Element | None) -> None:
        self.root = root
        self._fills = None if root is None else root.find("{*}fills")
        self._formats = None if root is None else root.find("{*}cellXfs")
        self._coloured: dict[tuple[str, str], str] = {}
        self._number_formats = {}
        if self._fills is not None and self._formats is not None:
            styles = enumerate(self._formats.iterfind("{*}xf"))
            self._number_formats = {str(number): style.get("numFmtId", GENERAL_FORMAT) for number, style in styles}

    @property
    def exist(self) -> bool:
        """Whether there are styles to add to."""
        return bool(self._number_formats)

    def number_format(self, style: str) -> str:
        """Return the id of a style's number format."""
        return self._number_formats.get(style, GENERAL_FORMAT)

    def coloured(self, style: str, number_format: str) -> str:
        """Return a style that is like this one, but for its colour and its number format."""
        if self._fills is None or self._formats is None or style not in self._number_formats:
            return style
        if (style, number_format) not in self._coloured:
            fill = self._fills.makeelement(child_tag(self._fills, "fill"))
            pattern = etree.SubElement(fill, child_tag(fill, "patternFill"), patternType="solid")
            etree.SubElement(pattern, child_tag(fill, "fgColor"), rgb=_COLOUR)
            new = copy.deepcopy(self._formats.findall("{*}xf")[int(style)])
            new.attrib.update({"fillId": _append(self._fills, fill), "applyFill": "1"})
            new.attrib.update({"numFmtId": number_format, "applyNumberFormat": "1"})
            self._coloured[style, number_format] = _append(self._formats, new)
        return self._coloured[style, number_format]
