"""From what a cell stores to the text that a person sees in it."""

import functools
import re

from lxml import etree
lazy from openpyxl.styles.numbers import is_date_format, is_timedelta_format
lazy from openpyxl.utils.datetime import from_excel, from_ISO8601

from ..frames import as_text
from .archive import Archive
from .markup import BOOLEAN, DATE, INLINE_TEXT, NUMBER, SHARED_TEXT, Element, child_tag, stream_elements, unescaped

#: A format such as that of the postcode 00501.
_PADDED_FORMAT = re.compile(r"00+")
_WHOLE_NUMBER = re.compile(r"[^.eE]+")
#: Cells repeat, so the text of so many is remembered.
_REMEMBERED = 2**16


def drop_reading_aids(element: Element) -> None:
    """Remove the pronunciations that Japanese text may carry. They are stored like further pieces of it."""
    etree.strip_elements(element, child_tag(element, "rPh"))


class Values:
    """Reads the stored values of one workbook."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._epoch = archive.epoch
        self._format_of = functools.cache(self._look_up_format)
        self.read = functools.lru_cache(_REMEMBERED)(self._read)

    @functools.cached_property
    def _shared_texts(self) -> list[str]:
        if self._archive.strings_part is None:
            return []
        texts = []
        with self._archive.members.open(self._archive.strings_part) as stream:
            for _, item in stream_elements(stream, "si"):
                drop_reading_aids(item)
                texts.append("".join(piece.text or "" for piece in item.iter("{*}t")))
                item.clear()
        return texts

    def _look_up_format(self, style: str) -> tuple[str, bool]:
        """Return a style's number format, and whether that shows a date, a time or a duration."""
        code = self._archive.styles.format_code(style)
        return code, is_date_format(code)

    def _read_number(self, style: str, stored: str) -> tuple[str, bool]:
        number = int(stored) if _WHOLE_NUMBER.fullmatch(stored) else float(stored)
        code, is_date = self._format_of(style)
        if is_date:
            try:
                return as_text(from_excel(number, self._epoch, timedelta=is_timedelta_format(code))), False
            except OverflowError, ValueError:
                return "#VALUE!", False
        if isinstance(number, float):
            return as_text(number), True
        width = len(code) if _PADDED_FORMAT.fullmatch(code) else 0
        return str(number).zfill(width), False

    def _read(self, kind: str, style: str, stored: str) -> tuple[str, bool]:
        """Return the text of a cell of this type and style, and whether it is stored as a fraction."""
        if kind == NUMBER:
            return self._read_number(style, stored)
        if kind == SHARED_TEXT:
            return unescaped(self._shared_texts[int(stored)]), False
        if kind == BOOLEAN:
            return str(bool(int(stored))), False
        if kind == DATE:
            return as_text(from_ISO8601(stored)), False
        if kind == INLINE_TEXT:  # Its text is not stored as a value.
            return "", False
        return unescaped(stored), False
