"""Read a file or a DataFrame as rows of cells, each row with its line number."""

import array
import bz2
import codecs
import collections
import contextlib
import csv
import dataclasses
import functools
import gzip
import io
import itertools
import json
import lzma
import os
import pathlib
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import webencodings

from ..errors import InputError
from ..memory import require_memory
from . import worksheets
from .account import counted, some
from .frames import as_text as as_text
from .frames import column_texts, from_arrow, kind_of

type Source = str | os.PathLike[str] | pd.DataFrame
#: The limits of one file, unpacked. Each is about forty million triples.
MAX_BYTES = 2**31
MAX_CELLS = 2**27
#: The memory that a cell takes at the peak of reading.
_BYTES_PER_CELL = 120
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ("\t", ",", ";", "|", " ")
#: So many lines decide the separator.
_SAMPLE = 200
#: So many rows are parsed at once, and then flattened.
_CHUNK = 1024
#: What libraries raise for a damaged file. Broken XML gives a SyntaxError.
_UNREADABLE = (OSError, EOFError, ValueError, LookupError, SyntaxError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
#: How a URL starts, also once it has been taken for a path and has lost a slash.
_URL = re.compile(r"[\w+]{2,}:[/\\]")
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
    #: The columns' names where no row holds them, as in a DataFrame whose columns are numbered.
    names: list[str] | None = None
    #: ``frames.CATEGORY`` or ``frames.NUMBER``, by place, for the columns whose type the format declares.
    kinds: Mapping[int, str] = dataclasses.field(default_factory=dict)
    #: Lines for the account, on what could not be read as it stood.
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of_cells(cls, name: str, cells: Iterable[Any], widths: Any, lines: Any = None, **details: Any) -> Sheet:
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
        inside = places < self.offsets[start + 1 :]
        cells = np.full(len(places), "", dtype=object)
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
    except _UNREADABLE as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def check_size(name: object, num_bytes: int = 0, num_cells: int = 0) -> None:
    """Refuse a file that is past the limits, or past the memory."""
    for size, limit, unit in ((num_bytes, MAX_BYTES, "bytes unpacked"), (num_cells, MAX_CELLS, "cells")):
        if size > limit:
            raise InputError(f"{name} is too large: the limit is {limit:,} {unit}.")
    require_memory(_BYTES_PER_CELL * num_cells, f"Reading {name}", "Read a part of it.")


def read_bytes(path: pathlib.Path) -> bytes:
    """Return a file's content, unpacked if it is compressed. One past the limit on size is refused."""
    content = io.BytesIO()
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        if path.is_file():  # To skip ahead takes no memory. A pipe cannot, and is counted as it comes.
            check_size(path, file.seek(MAX_BYTES) + len(file.read(1)))
            file.seek(0)
        while piece := file.read(2**24):
            check_size(path, content.tell() + len(piece))
            content.write(piece)
    return content.getvalue()


def read_text(path: pathlib.Path, encoding: str = "utf-8") -> str:
    """Return the text of a file, which may be compressed. A byte-order mark overrules ``encoding``."""
    with naming_faults(path):
        named = webencodings.Encoding(encoding, codecs.lookup(encoding))  # Python knows more names than the web.
        text, _ = webencodings.decode(read_bytes(path), named, errors="strict")
    if "\0" in text:
        raise InputError(f"{path} is not text in {encoding}. Save it as UTF-8, or name its encoding.")
    return text


@contextlib.contextmanager
def _cells_of_any_length() -> Iterator[None]:
    before = csv.field_size_limit(MAX_BYTES - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _reader(text: str, separator: str, **options: Any) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes four bytes a character.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def _choose_separator(name: str, text: str, least: int) -> str:
    """Return the separator that cuts most of the first rows into equally many cells, if it can into ``least``."""
    sample = "\n".join([line.strip(" ") for line in text[: 2**17].splitlines() if line.strip()][:_SAMPLE])
    agreement = {}
    width = {}
    for separator in _SEPARATORS:
        rows = _reader(sample, separator, quoting=csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL)
        widths = collections.Counter(len(row) for row in rows if len(row) > 1)
        width[separator], agreement[separator] = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    # Labels often hold spaces, so any other separator that is at all regular comes first.
    present = [separator for separator in _SEPARATORS[:-1] if 2 * agreement[separator] >= max(*agreement.values(), 1)]
    if not present:
        return "\t" if "\t" in sample else " " if agreement[" "] else ","
    best = [separator for separator in present if agreement[separator] == max(map(agreement.__getitem__, present))]
    if best[0] == "\t":
        return "\t"
    best = [separator for separator in best if width[separator] >= least] or best
    if len(best) > 1:
        raise InputError(f"{name}: both {best[0]!r} and {best[1]!r} could separate its columns. Name the separator.")
    return best[0]


def _height(row: list[str]) -> int:
    return 1 + len(_LINE_BREAK.findall(" ".join(row)))


def _parse(name: str, text: str, separator: str, **options: Any) -> Sheet:
    reader = _reader(text, separator, strict=True, **options)
    widths = array.array("q")
    heights = array.array("q", [1])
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
        cells.extend(map(shared.setdefault, flat, flat, strict=True))  # Equal cells become one object.
        widths.extend(map(len, rows))
        heights.extend([1] * len(rows) if reader.line_num - before == len(rows) else map(_height, rows))


@_cells_of_any_length()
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


def sheet_of_frame(name: str, frame: pd.DataFrame) -> Sheet:
    """Return a frame's cells as text. An index that means something becomes the first columns."""
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(column) for column in frame.columns]
    named = not pd.api.types.is_integer_dtype(frame.columns)
    cells = np.full((named + len(frame), len(names)), "", dtype=object)
    cells[:named] = names
    kinds = {}
    notes = []
    for place, (title, column) in enumerate(frame.items()):
        if (texts := column_texts(column)) is None:
            notes.append(f"{name}: left out the column {title!r}, which holds nested records or binary data.")
        else:
            cells[named:, place] = texts
        if kind := kind_of(column):
            kinds[place] = kind
    widths = np.full(len(cells), len(names))
    details = {"has_header": named, "names": None if named else names, "kinds": kinds, "notes": notes}
    return Sheet.of_cells(name, cells.ravel(), widths, **details)


def parquet_parts(folder: pathlib.Path) -> list[pathlib.Path]:
    """Return the Parquet files of a folder that stands for one table, as Spark and Arrow write them."""
    return sorted(file for suffix in PARQUET_SUFFIXES for file in folder.rglob(f"*{suffix}") if file.is_file())


def _read_parquet(path: pathlib.Path) -> Sheet:
    import pyarrow.parquet

    with naming_faults(path):
        files = parquet_parts(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} is a folder with no Parquet file in it. Name a file.")
        shapes = map(pyarrow.parquet.read_metadata, files)
        groups = [shape.row_group(place) for shape in shapes for place in range(shape.num_row_groups)]
        cells = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
        check_size(path, sum(group.total_byte_size for group in groups), cells)
        return sheet_of_frame(str(path), from_arrow(pyarrow.parquet.read_table(path)))


def _read_json(path: pathlib.Path, encoding: str) -> Sheet:
    """Read an object on each line, or one array of them. pandas' reader would round large ids that have gaps."""
    text = read_text(path, encoding)
    is_array = text.lstrip().startswith("[")
    records: list[dict[str, Any]] = []
    lines = []
    for line, piece in enumerate([text] if is_array else text.split("\n"), start=1):
        try:
            found = json.loads(piece) if is_array else [json.loads(piece)] if piece.strip() else []
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line}: not valid JSON: {getattr(error, 'msg', error)}.") from error
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f"{path}, line {line}: expected a JSON object for each row.")
        records += found
        lines += [line] * len(found)
    check_size(path, num_cells=len(records) * len(set().union(*records)))
    sheet = sheet_of_frame(str(path), pd.DataFrame(records, dtype=object))
    sheet.lines[len(sheet) - len(lines) :] = lines
    return sheet


def open_workbook(path: pathlib.Path, **options: Any) -> Any:
    """Open an xlsx file, unless it unpacks to more than the limit."""
    import openpyxl

    with naming_faults(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        return openpyxl.load_workbook(path, **options)


@contextlib.contextmanager
def _streamed(path: pathlib.Path) -> Iterator[Any]:
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # They tell what openpyxl could not write back.
        contextlib.closing(open_workbook(path, read_only=True, data_only=True)) as book,
        naming_faults(path),
    ):
        yield book


def data_worksheets(path: pathlib.Path, wanted: Collection[str]) -> list[str]:
    """Return the titles of a workbook's worksheets that hold data, or of the wanted ones."""
    with _streamed(path) as book:
        pages = (
            [page for page in book.worksheets if page.title in wanted]
            if wanted
            else worksheets.data_pages(book.worksheets)
        )
        titles = [page.title for page in pages]
        if absent := [title for title in wanted if title not in titles]:
            raise InputError(f"{path} has no worksheet {some(map(repr, absent))}. It has {book.sheetnames}.")
        return titles


def _read_workbook(path: pathlib.Path, worksheet: str | None) -> Sheet:
    kinds: dict[int, str] = {}
    rows = []
    width = 0
    with _streamed(path) as book:
        page = worksheets.choose_page(str(path), book, worksheet)
        for row in worksheets.page_rows(page, kinds):
            rows.append(row)
            width = max(width, len(row))
            if len(rows) * width > MAX_CELLS:
                check_size(path, num_cells=len(rows) * width)
        xml = worksheets.page_xml(page)
    for row in rows:
        row.extend([""] * (width - len(row)))
    notes = []
    if copies := worksheets.spread_merged(rows, xml):
        notes.append(f"{path}: a merged cell holds for all its rows, which filled {counted(copies, 'cell')}.")
    for letter, lines in worksheets.formulas_without_result(xml).items():
        top = (row[worksheets.place_of(letter) :][:1] for row in rows[: lines[0] - 1])
        title = next((f" ({cells[0]!r})" for cells in top if any(cells)), "")
        notes.append(
            f"{path}: column {letter}{title} has formulas with no stored result, on line {some(lines)}. They are "
            "left out. To read them, open the file in a spreadsheet and save it."
        )
    details = {"worksheet": page.title, "kinds": kinds, "notes": notes}
    return Sheet.of_cells(str(path), itertools.chain.from_iterable(rows), np.full(len(rows), width), **details)


def path_of(source: Any) -> pathlib.Path | None:
    """Return the path of a source that is a file or a folder. A URL is refused unquoted, as it may hold a password."""
    if not isinstance(source, str | os.PathLike):
        return None
    if _URL.match(str(source)) and not os.path.exists(source):
        raise InputError("A URL was given in place of a file. Name it as the database, or download the file.")
    return pathlib.Path(source).expanduser()


def read_sheet(
    source: Source, least: int, separator: str | None = None, encoding: str = "utf-8", worksheet: str | None = None
) -> Sheet:
    """Read delimited text, JSON lines, Parquet, xlsx or a frame. ``least`` columns are expected."""
    if isinstance(source, pd.DataFrame):
        return sheet_of_frame("The DataFrame", source)
    if hasattr(source, "__arrow_c_stream__"):
        return sheet_of_frame("The DataFrame", from_arrow(source))
    path = path_of(source)
    if path is None:
        raise InputError(f"Expected the path of one file, or a DataFrame, but got a {type(source).__name__}.")
    suffix = suffix_of(path)
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return _read_parquet(path)
    if suffix in WORKBOOK_SUFFIXES:
        return _read_workbook(path, worksheet)
    if suffix in JSON_SUFFIXES:
        return _read_json(path, encoding)
    if suffix in _DATABASE_SUFFIXES:
        raise InputError(f"{path} is no file of rows. Name it as the database.")
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{path}: the {suffix} format is not read. Save it as .xlsx or as CSV.")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"The separator must be one character, and no quote or line break, but it is {separator!r}.")
    return _read_delimited(path, least, separator, encoding)


def read_names(names: Source | Mapping[str, str], labels: Collection[str], encoding: str = "utf-8") -> dict[str, str]:
    """Return the display names of these labels, from a mapping or from two columns in either order."""
    rows = names.items() if isinstance(names, Mapping) else read_sheet(names, 2, encoding=encoding).rows
    pairs = [(str(row[0]).strip(), str(row[1]).strip()) for row in rows if len(row) > 1]
    known = set(labels)
    orders = (pairs, [pair[::-1] for pair in pairs])
    found = max(({label: name for label, name in order if name and label in known} for order in orders), key=len)
    if not found and not (isinstance(names, Mapping) and not names):
        raise InputError("The names name nothing: they need two columns, one of them with the graph's labels.")
    return found
