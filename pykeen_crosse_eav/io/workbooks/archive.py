"""Find the parts of the zip archive that a workbook is."""

import contextlib
import datetime
import pathlib
import posixpath
import urllib.parse
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree
lazy from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from ..paths import naming_faults
from ..sheets import check_size
from .markup import Element, child_tag
from .styles import Styles

#: What the schema puts between ``sheets`` and ``calcPr`` in a workbook, whose elements have a fixed order.
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")


class _Relationship(NamedTuple):
    """How one part refers to another."""

    id: str
    #: The last word of its type, such as ``styles``.
    kind: str
    part: str


class Archive:
    """A workbook's main part and its styles, and the names of its other parts."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self.members = members
        self.book_part = {own.kind: own.part for own in self._relationships("")}["officeDocument"]
        self.book = self._parse(self.book_part)
        relationships = self._relationships(self.book_part)
        by_kind = {own.kind: own.part for own in relationships}
        self.strings_part = by_kind.get("sharedStrings")
        self.styles_part = by_kind.get("styles")
        self.styles = Styles(None if self.styles_part is None else self._parse(self.styles_part))
        worksheets = {own.id: own.part for own in relationships if own.kind == "worksheet"}
        #: The part of each worksheet, by its title. A sheet that is only a chart is none.
        self.worksheets: dict[str, str] = {}
        for sheet in self.book.iterfind("{*}sheets/{*}sheet"):
            part = worksheets.get(sheet.xpath("string(@*[local-name()='id'])"))
            if part in members.NameToInfo:
                self.worksheets[sheet.attrib["name"]] = str(part)

    def _parse(self, part: str) -> Element:
        return etree.fromstring(self.members.read(part), etree.XMLParser(resolve_entities=False))

    def _relationships(self, part: str) -> list[_Relationship]:
        folder, name = posixpath.split(part)
        listing = self._parse(posixpath.join(folder, "_rels", f"{name}.rels"))
        relationships = []
        for entry in listing.iterfind("{*}Relationship"):
            target = posixpath.normpath(posixpath.join("/", folder, entry.attrib["Target"])).lstrip("/")
            if target not in self.members.NameToInfo:
                target = urllib.parse.unquote(target)
            relationships.append(_Relationship(entry.attrib["Id"], posixpath.basename(entry.attrib["Type"]), target))
        return relationships

    @property
    def epoch(self) -> datetime.datetime:
        """The day from which the workbook counts its dates."""
        counts_from_1904 = self.book.xpath("*[@date1904=1 or @date1904='true']")
        return CALENDAR_MAC_1904 if counts_from_1904 else CALENDAR_WINDOWS_1900

    def ask_to_recalculate(self) -> None:
        """Note in the main part that the stored results of formulas are stale."""
        calculation = self.book.find("{*}calcPr")
        if calculation is None:
            calculation = self.book.makeelement(child_tag(self.book, "calcPr"))
            *_, last = self.book.iterchildren(*(child_tag(self.book, name) for name in _BEFORE_CALCULATION))
            last.addnext(calculation)
        calculation.set("fullCalcOnLoad", "1")


@contextlib.contextmanager
def open_archive(path: pathlib.Path) -> Iterator[Archive]:
    """Open an xlsx file, unless it unpacks to more than the limit. A fault in the block is blamed on the file."""
    with naming_faults(path), zipfile.ZipFile(path) as members:
        check_size(path, sum(member.file_size for member in members.infolist()))
        yield Archive(members)
