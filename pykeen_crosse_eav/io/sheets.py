"""Read a file or a DataFrame as rows of cells, each row with its line number."""

import array
import bz2
import collections
import contextlib
import csv
import dataclasses
import functools
import gzip
import io
import itertools
import lzma
import os
import pathlib
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..errors import InputError
from ..memory import require_memory

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
#: The limits of one file, unpacked. Each is about forty million triples.
MAX_BYTES, MAX_CELLS = 2**31, 2**27
#: The memory that a cell takes at the peak of reading.
_BYTES_PER_CELL = 120
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ("\t", ",", ";", "|", " ")
_SAMPLE, _CHUNK = 200, 1024
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


@dataclasses.dataclass
class Sheet:
    """Rows as they were saved. A cell is text, or a list of texts."""

    name: str
    #: The cells of all rows, one after another. A million lists would take more memory than the graph.
    cells: np.ndarray
    #: Where each row starts among the cells, and where the last one stops.
    offsets: np.ndarray
    #: The line on which each row starts.
    lines: np.ndarray
    #: Whether the format itself says that the first row names the columns.
    has_header: bool = False
    separator: str | None = None
    worksheet: str | None = None

    @classmethod
    def of_cells(cls, name: str, cells: Iterable[Any], widths: Any, lines: Any = None, **details: Any) -> "Sheet":
        """Make a sheet of rows with so many cells each. By default a row takes one line."""
        offsets = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
        lines = np.arange(1, len(offsets)) if lines is None else np.asarray(lines, dtype=np.int64)
        return cls(name, np.fromiter(cells, object, offsets[-1]), offsets, lines, **details)

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, place: int) -> list[Any]:
        """Return the cells of one row."""
        return self.cells[self.offsets[place] : self.offsets[place + 1]].tolist()

    @functools.cached_property
    def rows(self) -> list[list[Any]]:
        """All rows."""
        cells = self.cells.tolist()
        return [cells[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def column(self, place: int, start: int) -> np.ndarray:
        """Return a column's cells from a row on. They are empty past the end of a short row."""
        places = self.offsets[start:-1] + place
        cells, inside = np.full(len(places), "", dtype=object), places < self.offsets[start + 1 :]
        cells[inside] = self.cells[places[inside]]
        return cells

    def error(self, row: int, cause: str) -> InputError:
        """Describe a fault in one row."""
        return InputError(f"{self.name}, line {self.lines[row]}: {cause}")


def suffix_of(path: pathlib.Path) -> str:
    """Return the suffix that tells a file's format, which comes before that of its compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


@contextlib.contextmanager
def naming_faults(path: pathlib.Path) -> Iterator[None]:
    """Turn the errors of an unreadable file into one that names it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except UnicodeError as error:
        raise InputError(f"{path} is in another encoding ({error}). Save it as UTF-8, or name its encoding.") from error
    except (OSError, EOFError, ValueError, LookupError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def check_size(name: object, num_bytes: int = 0, num_cells: int = 0) -> None:
    """Refuse a file that is past the limits, or past the memory."""
    for size, limit, unit in ((num_bytes, MAX_BYTES, "bytes unpacked"), (num_cells, MAX_CELLS, "cells")):
        if size > limit:
            raise InputError(f"{name} is too large: the limit is {limit:,} {unit}.")
    require_memory(_BYTES_PER_CELL * num_cells, f"Reading {name}", "Read a part of it.")


def read_text(path: pathlib.Path, encoding: str = "utf-8") -> str:
    """Return the text of a file, which may be compressed."""
    pieces, size = [], 0
    with naming_faults(path), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        if path.is_file():  # To skip ahead takes no memory. A pipe cannot, and is counted as it comes.
            check_size(path, file.seek(MAX_BYTES) + len(file.read(1)))
            file.seek(0)
        text = io.TextIOWrapper(file, encoding, newline="")
        while piece := text.read(2**24):
            if "\0" in piece:
                raise InputError(f"{path} is not text in {encoding}. Save it as UTF-8, or name its encoding.")
            check_size(path, size := size + len(piece))
            pieces.append(piece)
    return "".join(pieces).removeprefix("\ufeff")


def _reader(text: str, separator: str, **options: Any) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes four bytes a character.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def _choose_separator(name: str, text: str, least: int) -> str:
    """Return the separator that cuts most of the first rows into equally many cells, and at least ``least``."""
    sample = "\n".join([line.strip(" ") for line in text[: 2**17].splitlines() if line.strip()][:_SAMPLE])
    agreement = {}
    for separator in _SEPARATORS:
        rows = _reader(sample, separator, quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL)
        widths = collections.Counter(len(row) for row in rows)
        agreement[separator] = max((count for width, count in widths.items() if width >= least), default=0)
    present = [separator for separator in _SEPARATORS[:-1] if 2 * agreement[separator] >= max(*agreement.values(), 1)]
    best = [separator for separator in present if agreement[separator] == max(map(agreement.__getitem__, present))]
    if len(best) > 1 and best[0] != "\t":
        raise InputError(f"{name}: both {best[0]!r} and {best[1]!r} could separate its columns. Name the separator.")
    return best[0] if best else " " if agreement[" "] and "\t" not in sample else "\t" if "\t" in sample else ","


def _height(row: list[str]) -> int:
    return 1 + len(_LINE_BREAK.findall(" ".join(row)))


def _parse(name: str, text: str, separator: str, **options: Any) -> Sheet:
    reader, widths, heights = _reader(text, separator, strict=True, **options), array.array("q"), array.array("q", [1])
    cells: list[str] = []
    shared: dict[str, str] = {}
    while True:
        rows: list[list[str]] = []
        before = reader.line_num
        try:
            rows.extend(itertools.islice(reader, _CHUNK))
        except csv.Error as error:
            line = before + 1 + sum(map(_height, rows))
            raise InputError(f"{name}, line {line}: {error}. Is a quotation mark left open?") from error
        if not rows:
            return Sheet.of_cells(name, cells, widths, np.cumsum(heights[:-1]), separator=separator)
        flat = list(itertools.chain.from_iterable(rows))
        cells.extend(map(shared.setdefault, flat, flat))  # Equal cells become one object.
        widths.extend(map(len, rows))
        heights.extend([1] * len(rows) if reader.line_num - before == len(rows) else map(_height, rows))


def _read_delimited(path: pathlib.Path, least: int, separator: str | None, encoding: str) -> Sheet:
    text = read_text(path, encoding)
    separator = separator or _choose_separator(str(path), text, least)
    check_size(path, num_cells=text.count(separator) + max(text.count("\n"), text.count("\r")))
    if separator != "\t":
        return _parse(str(path), text, separator)
    # Spreadsheets quote the cells of a TSV, but in most other TSV a quotation mark is a plain character.
    with contextlib.suppress(InputError):
        sheet = _parse(str(path), text, separator)
        if '"' not in text or not any("\t" in cell for cell in sheet.cells):
            return sheet
    return _parse(str(path), text, separator, quoting=csv.QUOTE_NONE)


def as_text(value: Any) -> Any:
    """Spell a typed cell as a person would. A missing value is empty, and a list stays a list."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray | set | frozenset):
        texts = [str(as_text(item)) for item in value]
        return (sorted(texts) if isinstance(value, set | frozenset) else texts) or ""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00")


def _from_frame(name: str, frame: pd.DataFrame) -> Sheet:
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    named = not pd.api.types.is_integer_dtype(frame.columns)
    cells = np.empty((named + len(frame), frame.shape[1]), dtype=object)
    cells[:named] = [str(column) for column in frame.columns]
    for place in range(frame.shape[1]):
        column = frame.iloc[:, place]
        # Any object may stand in a column of objects, where 1 would equal True and a list has no hash.
        is_mixed = column.dtype.kind == "O" and not isinstance(column.dtype, pd.StringDtype)
        codes, distinct = (slice(None, -1), column) if is_mixed else column.factorize()
        cells[named:, place] = np.fromiter(map(as_text, [*distinct.tolist(), ""]), object)[codes]
    return Sheet.of_cells(name, cells.ravel(), np.full(len(cells), frame.shape[1]), has_header=named)


def _read_parquet(path: pathlib.Path) -> Sheet:
    import pyarrow.parquet

    with naming_faults(path):
        shapes = map(pyarrow.parquet.read_metadata, sorted(path.rglob("*.parquet")) if path.is_dir() else [path])
        groups = [shape.row_group(place) for shape in shapes for place in range(shape.num_row_groups)]
        cells = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
        check_size(path, sum(group.total_byte_size for group in groups), cells)
        return _from_frame(str(path), pd.read_parquet(path, dtype_backend="numpy_nullable"))


def open_workbook(path: pathlib.Path, **options: Any) -> Any:
    """Open an xlsx file, unless it unpacks to more than the limit."""
    import openpyxl

    with naming_faults(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        return openpyxl.load_workbook(path, **options)


def _holds_table(page: Any) -> bool:
    """A sheet of notes has no two rows of two cells."""
    wide = (row for row in page.values if len(row) - row.count(None) > 1)
    return len(list(itertools.islice(wide, 2))) == 2


def _read_workbook(path: pathlib.Path, worksheet: str | None) -> Sheet:
    with contextlib.closing(open_workbook(path, read_only=True, data_only=True)) as book, naming_faults(path):
        pages = [page for page in book.worksheets if worksheet in (None, page.title)]
        for page in pages:
            page.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
        filled = list(filter(_holds_table, pages)) or [page for page in pages if any(map(any, page.values))]
        if len(filled) != 1:
            raise InputError(f"{path}: name one worksheet that holds the data. It has {book.sheetnames}.")
        rows, size = [], 0
        for row in filled[0].values:
            rows.append(["" if cell is None else as_text(cell) for cell in row])
            if (size := size + len(row)) > MAX_CELLS:
                check_size(path, num_cells=size)
    return Sheet.of_cells(str(path), itertools.chain(*rows), list(map(len, rows)), worksheet=filled[0].title)


def read_sheet(
    source: Source, least: int, separator: str | None = None, encoding: str = "utf-8", worksheet: str | None = None
) -> Sheet:
    """Read delimited text, Parquet, xlsx or a DataFrame that should have at least ``least`` columns."""
    if isinstance(source, pd.DataFrame):
        return _from_frame("The DataFrame", source)
    path = pathlib.Path(source).expanduser()
    if suffix_of(path) in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix_of(path) in (".xlsx", ".xlsm"):
        return _read_workbook(path, worksheet)
    if separator is not None and len(separator) != 1:
        raise InputError(f"The separator must be one character, but it is {separator!r}.")
    return _read_delimited(path, least, separator, encoding)


def read_names(names: Source | Mapping[str, str], labels: Collection[str], encoding: str = "utf-8") -> dict[str, str]:
    """Return the display names of these labels, from a mapping or from two columns in either order."""
    rows = names.items() if isinstance(names, Mapping) else read_sheet(names, 2, encoding=encoding).rows
    pairs, known = [(str(row[0]).strip(), str(row[1]).strip()) for row in rows if len(row) > 1], set(labels)
    orders = (pairs, [pair[::-1] for pair in pairs])
    found = max(({label: name for label, name in order if name and label in known} for order in orders), key=len)
    if not found and not (isinstance(names, Mapping) and not names):
        raise InputError("The names name nothing: they need two columns, one of them with the graph's labels.")
    return found
