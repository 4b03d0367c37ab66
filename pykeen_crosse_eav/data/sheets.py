"""Read a file or a DataFrame as rows of cells, each row with its line number."""

import bz2
import collections
import contextlib
import csv
import dataclasses
import gzip
import io
import lzma
import os
import pathlib
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
#: No file is read past so many characters, compressed or not: about forty million triples.
MAX_CHARACTERS = 2**31
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = ("\t", ",", ";", "|", " ")
_SAMPLE = 200


@dataclasses.dataclass
class Sheet:
    """Rows as they were saved. A cell is text, or a list of texts."""

    name: str
    rows: list[list[Any]]
    #: The line on which each row starts.
    lines: list[int]
    #: Whether the format itself says that the first row names the columns.
    has_header: bool = False
    separator: str | None = None
    worksheet: str | None = None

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


def read_text(path: pathlib.Path, encoding: str = "utf-8") -> str:
    """Return the text of a file, which may be compressed."""
    pieces, size = [], 0
    with (
        naming_faults(path),
        _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="") as file,
    ):
        while piece := file.read(2**24):
            if "\0" in piece:
                raise InputError(f"{path} is not text in {encoding}. Save it as UTF-8, or name its encoding.")
            if (size := size + len(piece)) > MAX_CHARACTERS:
                raise InputError(f"{path} is too large: the limit is {MAX_CHARACTERS:,} characters.")
            pieces.append(piece)
    return "".join(pieces).removeprefix("\ufeff")


def _reader(text: str, separator: str, **options: Any) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, **options)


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


def _parse(name: str, text: str, separator: str, **options: Any) -> Sheet:
    reader, rows, ends = _reader(text, separator, strict=True, **options), [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{name}, line {ends[-1] + 1}: {error}. Is a quotation mark left open?") from error
    return Sheet(name, rows, [end + 1 for end in ends[:-1]], separator=separator)


def _read_delimited(path: pathlib.Path, least: int, separator: str | None, encoding: str) -> Sheet:
    text = read_text(path, encoding)
    separator = separator or _choose_separator(str(path), text, least)
    if separator != "\t":
        return _parse(str(path), text, separator)
    # Spreadsheets quote the cells of a TSV, but in most other TSV a quotation mark is a plain character.
    with contextlib.suppress(InputError):
        sheet = _parse(str(path), text, separator)
        if '"' not in text or not any("\t" in cell for row in sheet.rows for cell in row):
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
    columns = [[as_text(cell) for cell in frame.iloc[:, place].tolist()] for place in range(frame.shape[1])]
    rows = list(map(list, zip(*columns, strict=True)))
    if named := not pd.api.types.is_integer_dtype(frame.columns):
        rows.insert(0, [str(column) for column in frame.columns])
    return Sheet(name, rows, list(range(1, len(rows) + 1)), has_header=named)


def open_workbook(path: pathlib.Path, **options: Any) -> Any:
    """Open an xlsx file, unless it unpacks to more than the limit."""
    import openpyxl

    with naming_faults(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_CHARACTERS:
                raise InputError(f"{path} is too large: the limit is {MAX_CHARACTERS:,} bytes unpacked.")
        return openpyxl.load_workbook(path, **options)


def _read_workbook(path: pathlib.Path, worksheet: str | None) -> Sheet:
    with contextlib.closing(open_workbook(path, read_only=True, data_only=True)) as book, naming_faults(path):
        pages = [page for page in book.worksheets if worksheet in (None, page.title)]
        for page in pages:
            page.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
        filled = [page for page in pages if any(any(row) for row in page.values)]
        if len(filled) != 1:
            raise InputError(f"{path}: name one worksheet that holds the data. It has {book.sheetnames}.")
        rows = [[as_text(cell) for cell in row] for row in filled[0].values]
    return Sheet(str(path), rows, list(range(1, len(rows) + 1)), worksheet=filled[0].title)


def read_sheet(
    source: Source, least: int, separator: str | None = None, encoding: str = "utf-8", worksheet: str | None = None
) -> Sheet:
    """Read delimited text, Parquet, xlsx or a DataFrame that should have at least ``least`` columns."""
    if isinstance(source, pd.DataFrame):
        return _from_frame("The DataFrame", source)
    path = pathlib.Path(source).expanduser()
    if suffix_of(path) in (".parquet", ".pq"):
        with naming_faults(path):
            return _from_frame(str(path), pd.read_parquet(path, dtype_backend="numpy_nullable"))
    if suffix_of(path) in (".xlsx", ".xlsm"):
        return _read_workbook(path, worksheet)
    if separator is not None and len(separator) != 1:
        raise InputError(f"The separator must be one character, but it is {separator!r}.")
    return _read_delimited(path, least, separator, encoding)
