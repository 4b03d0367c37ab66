"""Read CSV, TSV and the like."""

import array
import collections
import contextlib
import csv
import io
import itertools
import pathlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from ...errors import InputError
from ..sheets import MAX_BYTES, Sheet, check_size
from .text import LINE_BREAK, TextFile

#: Of equals, a tab is taken. A space is only taken if none of these is at all regular, as labels often hold one.
_SEPARATORS = ("\t", ",", ";", "|")
#: So many lines, among so many first characters, decide the separator.
_SAMPLE_LINES = 200
_SAMPLE_LENGTH = 2**17
_ROWS_AT_ONCE = 1024
#: The lines around a table that was copied from a chat or a README. The last lies within so many characters of the end.
_OPENING_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})[\w ]*(?:\r\n|\r|\n)")
_CLOSING_FENCE = re.compile(r"(?<=[\r\n]) *(?:`{3,}|~{3,})\s*\Z")
_END_LENGTH = 1000


def split_fence(text: str) -> tuple[str, str, str]:
    """Return the opening code fence of a text, what it encloses, and the closing one. Most texts have neither."""
    opening = _OPENING_FENCE.match(text)
    if opening is None:
        return "", text, ""
    closing = _CLOSING_FENCE.search(text, max(opening.end(), len(text) - _END_LENGTH))
    stop = closing.start() if closing else len(text)
    return opening[0], text[opening.end() : stop], text[stop:]


@contextlib.contextmanager
def _cells_of_any_length() -> Iterator[None]:
    before = csv.field_size_limit(MAX_BYTES - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _reader(text: str, separator: str, knows_quotes: bool, strict: bool = False) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes four bytes a character.
    quoting: Any = csv.QUOTE_MINIMAL if knows_quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting, strict=strict)


class _Cut(NamedTuple):
    """The commonest number of cells that a separator cuts rows into, and how many rows have it."""

    num_rows: int
    width: int


def _usual_cut(sample: str, separator: str) -> _Cut:
    rows = _reader(sample, separator, knows_quotes=separator != "\t")
    widths = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max((_Cut(count, width) for width, count in widths.items()), default=_Cut(0, 0))


def _choose_separator(name: str, text: str, min_width: int) -> str:
    """Return the separator that cuts most of the first rows into equally many cells: ``min_width``, if it can."""
    lines = [line.strip(" ") for line in text[:_SAMPLE_LENGTH].splitlines() if line.strip()]
    sample = "\n".join(lines[:_SAMPLE_LINES])
    cuts = {separator: _usual_cut(sample, separator) for separator in _SEPARATORS}
    most_rows = max(cut.num_rows for cut in cuts.values())
    rows_with_spaces = _usual_cut(sample, " ").num_rows
    if not most_rows or most_rows < rows_with_spaces / 2:
        if "\t" in sample:
            return "\t"
        return " " if rows_with_spaces else ","
    best = [separator for separator, cut in cuts.items() if cut.num_rows == most_rows]
    if "\t" in best:
        return "\t"
    best = [separator for separator in best if cuts[separator].width >= min_width] or best
    if len(best) > 1:
        raise InputError(f"{name}: both {best[0]!r} and {best[1]!r} could separate its columns. Name the separator.")
    return best[0]


def _height(row: list[str]) -> int:
    """Return the number of lines that a row takes."""
    return 1 + len(LINE_BREAK.findall(" ".join(row)))


def _parse(name: str, text: str, first_line: int, separator: str, knows_quotes: bool = True) -> Sheet:
    reader = _reader(text, separator, knows_quotes, strict=True)
    widths = array.array("q")
    heights = array.array("q")
    chunks = []
    while True:
        rows: list[list[str]] = []
        lines_before = reader.line_num
        try:
            rows.extend(itertools.islice(reader, _ROWS_AT_ONCE))
        except csv.Error as error:
            line = first_line + lines_before + sum(map(_height, rows))
            raise InputError(f"{name}, line {line}: {error}. Is a quotation mark left open?") from error
        if not rows:
            break
        # Arrow packs the cells, and numbers them several times as fast as a dict would.
        chunks.append(pyarrow.array(list(itertools.chain.from_iterable(rows)), pyarrow.large_string()))
        widths.extend(map(len, rows))
        are_single_lines = reader.line_num - lines_before == len(rows)
        heights.extend([1] * len(rows) if are_single_lines else map(_height, rows))
    cells = pd.arrays.ArrowExtensionArray(pyarrow.chunked_array(chunks, pyarrow.large_string()))
    codes, texts = cells.factorize()
    sheet = Sheet.of_codes(name, texts.to_numpy(object).tolist(), codes, widths, separator=separator)
    sheet.lines = first_line + np.cumsum(heights) - heights
    return sheet


def _parse_tabs(name: str, text: str, first_line: int) -> Sheet:
    """Spreadsheets quote the cells of a TSV, but in most other TSV a quotation mark is a plain character."""
    with contextlib.suppress(InputError):
        sheet = _parse(name, text, first_line, "\t")
        if '"' not in text or not any("\t" in cell for cell in sheet.texts):
            return sheet
    return _parse(name, text, first_line, "\t", knows_quotes=False)


@_cells_of_any_length()
def read_delimited(path: pathlib.Path, min_width: int, separator: str | None, encoding: str) -> Sheet:
    """Read a file whose rows are expected to have at least ``min_width`` cells. No ``separator`` means to find it."""
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator must be one character, and no quote or line break, but it is {separator!r}.")
    name = str(path)
    opening, text, _ = split_fence(TextFile.read(path, encoding).text)
    first_line = 1 + len(LINE_BREAK.findall(opening))
    separator = separator or _choose_separator(name, text, min_width)
    num_lines = max(text.count("\n"), text.count("\r"))
    check_size(path, num_cells=text.count(separator) + num_lines)
    sheet = _parse_tabs(name, text, first_line) if separator == "\t" else _parse(name, text, first_line, separator)
    if opening:
        sheet.notes.append(f"{name}: skipped the code fence around the rows.")
    return sheet
