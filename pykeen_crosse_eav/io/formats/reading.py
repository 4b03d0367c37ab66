"""Read a file or a frame as a sheet, whatever its format."""

import pandas as pd

from ...errors import InputError
from ..frames import from_arrow
from ..paths import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, Source, path_of, suffix_of
from ..sheets import Sheet
from ..workbooks.reading import read_worksheet
from .delimited import read_delimited
from .json_lines import read_json
from .parquet import read_parquet

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db")


def read_sheet(
    source: Source,
    min_width: int = 2,
    separator: str | None = None,
    encoding: str = "utf-8",
    worksheet: str | None = None,
) -> Sheet:
    """Read delimited text, JSON lines, Parquet, xlsx or a frame.

    :param min_width: how many columns are expected at least, which may settle the separator.
    """
    if isinstance(source, pd.DataFrame):
        return Sheet.of_frame("The DataFrame", source)
    if hasattr(source, "__arrow_c_stream__"):
        return Sheet.of_frame("The DataFrame", from_arrow(source))
    path = path_of(source)
    if path is None:
        raise InputError(f"Expected the path of one file, or a DataFrame, but got a {type(source).__name__}.")
    suffix = suffix_of(path)
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return read_parquet(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_worksheet(path, worksheet)
    if suffix in JSON_SUFFIXES:
        return read_json(path, encoding)
    if suffix in _DATABASE_SUFFIXES:
        raise InputError(f"{path} is no file of rows. Name it as the database.")
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{path}: the {suffix} format is not read. Save it as .xlsx or as CSV.")
    return read_delimited(path, min_width, separator, encoding)
