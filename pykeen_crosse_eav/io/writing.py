"""Give a user's table back as it came, but for its gaps and our mark."""

import bz2
import gzip
import lzma
import os
import pathlib
from collections.abc import Callable, Iterable

import pandas as pd
lazy from pyarrow import parquet

from ..declaration import Declaration
from ..errors import InputError, require
from .files import check_free, write_atomically
from .fills.changes import Fill, find_changes, mark_changes
from .fills.delimited import convert_to_text, edit_text
from .fills.frames import fill_arrow, fill_frame, frame_of_texts, index_width
from .fills.json_lines import JsonRecords, with_json_types
from .fills.workbook import Workbook
from .formats.parquet import read_arrow
from .formats.text import TextFile
from .frames import from_arrow
from .linked.connection import Database, check_apart
from .paths import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, Source, path_of, suffix_of
from .tables import Table

__all__ = ["Fill", "check_output", "closed_cells", "filled_bytes", "give_back"]

_DELIMITED = (".csv", ".tsv", ".txt")
#: These compress their own parts, and no program opens them inside another archive.
_PACKED = (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
#: These take bytes and no file, as gzip would store the name of the draft.
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


def _own_suffix(source: Source) -> str | None:
    """Return the suffix of a source's format. A frame has none."""
    path = path_of(source)
    if path is None:
        return None
    return PARQUET_SUFFIXES[0] if path.is_dir() else suffix_of(path)


def check_output(
    source: Source, output: str | os.PathLike[str] | None, overwrite: bool, database: Database | None = None
) -> pathlib.Path | None:
    """Return the path that a filled table may be written to, or refuse it. With a database, ``source`` is a name."""
    if output is None:
        return None
    check_apart(database, output)
    path = check_free(pathlib.Path(output).expanduser(), overwrite)
    suffix = suffix_of(path)
    own_suffix = _own_suffix(source) if database is None else None
    if suffix not in (*_DELIMITED, own_suffix):
        raise InputError(
            f"A filled table is written as csv or tsv, or in the format it came in, and {path} is neither."
        )
    if suffix in _PACKED and path.suffix.lower() != suffix:
        raise InputError(f"A {suffix} file is compressed already. Leave {path.suffix} off the name {path}.")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"The folder {path.parent} cannot be written to.")
    return path


class _Filling:
    """A source, opened as far as its format needs, and the changes that it can take. A pipe is not opened again."""

    def __init__(
        self, source: Source, table: Table, fills: Iterable[Fill], declaration: Declaration, encoding: str
    ) -> None:
        self._table = table
        self._path = path_of(source)
        self._suffix = _own_suffix(source)
        self._workbook = None
        self._file = None
        self._records = None
        self._arrow = None
        self._frame = None
        changes = find_changes(table, fills, declaration)
        if self._path is None:
            self._frame = source if isinstance(source, pd.DataFrame) else from_arrow(source)
        elif table.sheet.worksheet is not None:
            self._workbook = Workbook(self._path, table, changes)
        elif self._suffix in PARQUET_SUFFIXES:
            self._arrow = read_arrow(self._path)
            self._frame = from_arrow(self._arrow)
        elif self._path.is_file():
            self._file = TextFile.read(self._path, encoding)
            if self._suffix in JSON_SUFFIXES:
                self._records = JsonRecords(self._file.text)
                self._frame = self._records.frame
        self.closed = self._find_closed()
        self._changes = [change for change in changes if (change.row, change.column) not in self.closed]
        self._mark = mark_changes(table, self._changes)

    def _find_closed(self) -> dict[tuple[int, int], str]:
        if self._workbook is not None:
            return self._workbook.closed_cells()
        if self._frame is None:
            return {}
        columns = range(index_width(self._frame, self._table))
        return {(row, column): "part of the index" for column in columns for row in self._table.body}

    def frame(self) -> pd.DataFrame:
        """Return the filled table."""
        if self._frame is None:
            return frame_of_texts(self._table, self._changes, self._mark)
        filled = fill_frame(self._frame, self._table, self._changes, self._mark)
        return filled if self._records is None else with_json_types(filled)

    def _separator_for(self, suffix: str) -> str:
        """A csv may have any separator but a tab, and a file of the source's own kind has the source's."""
        own = self._table.sheet.separator
        if own is not None and suffix in (self._suffix, ".txt"):
            return own
        if suffix == ".tsv":
            return "\t"
        return "," if own in (None, "\t", " ") else str(own)

    def delimited(self, suffix: str, for_file: bool) -> bytes:
        """Return the filled table in the format of this suffix, for a file or for a pipe."""
        separator = self._separator_for(suffix)
        if self._file is None or self._records is not None:
            # Excel needs the byte-order mark to see UTF-8, and a pipe wants neither that nor its line end.
            encoding = "utf-8-sig" if for_file else "utf-8"
            line_end = "\r\n" if for_file else "\n"
            return convert_to_text(self._table, self._changes, self._mark, separator, line_end).encode(encoding)
        if separator == self._table.sheet.separator:
            return self._file.encode(edit_text(self._file.text, self._table, self._changes, self._mark))
        text = convert_to_text(self._table, self._changes, self._mark, separator, self._file.line_end)
        return self._file.encode(text)

    def _text(self, suffix: str) -> bytes:
        if suffix not in JSON_SUFFIXES:
            return self.delimited(suffix, for_file=True)
        if self._records is None or self._file is None:
            raise InputError(f"{self._path} cannot be read a second time. Write the table as csv.")
        filled = fill_frame(self._records.frame, self._table, self._changes, self._mark)
        return self._file.encode(self._records.edited(self._table, self._changes, self._mark, filled))

    def write(self, output: pathlib.Path, filled: pd.DataFrame) -> None:
        """Write the filled table, which is also given as :meth:`frame` returned it."""
        suffix = suffix_of(output)
        with write_atomically(output) as draft:
            if suffix == self._suffix and self._workbook is not None:
                self._workbook.write(self._changes, self._mark, draft)
            elif suffix == self._suffix and self._arrow is not None:
                arrow = fill_arrow(self._arrow, self._table, self._changes, self._mark, filled)
                parquet.write_table(arrow, draft)
            else:
                compress = _COMPRESSORS.get(output.suffix.lower(), bytes)
                draft.write_bytes(compress(self._text(suffix)))


def closed_cells(source: Source, table: Table, *, encoding: str = "utf-8") -> dict[tuple[int, int], str]:
    """Return the row and the column of each cell that is never filled, with the reason.

    These are a workbook's formulas and the cells that a merged one covers, and a DataFrame's index.
    """
    return _Filling(source, table, (), Declaration({}), encoding).closed


def give_back(
    source: Source,
    table: Table,
    fills: Iterable[Fill],
    declaration: Declaration,
    output: str | os.PathLike[str] | None = None,
    *,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Return the filled table, with the mark as its last column, and write it to ``output`` if that is given.

    A frame, Parquet or JSON keeps its index, rows and types. Of text or a workbook, the rows of data come as text.

    :param table: what was read from ``source``.
    :param fills: those for :func:`closed_cells` are neither written nor marked.
    :param output: a path that :func:`check_output` has passed. Its suffix names the format.
    :param encoding: that which ``source`` was read in.
    """
    path = check_output(source, output, overwrite=True)
    filling = _Filling(source, table, fills, declaration, encoding)
    filled = filling.frame()
    if path is not None:
        try:
            filling.write(path, filled)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
    return filled


def filled_bytes(
    source: Source, table: Table, fills: Iterable[Fill], declaration: Declaration, form: str, *, encoding: str = "utf-8"
) -> bytes:
    """Return the filled table as ``csv`` or ``tsv``, for standard output. A text file keeps its own bytes."""
    require(form in ("csv", "tsv"), "The format of a filled table", form, "csv or tsv")
    return _Filling(source, table, fills, declaration, encoding).delimited(f".{form}", for_file=False)
