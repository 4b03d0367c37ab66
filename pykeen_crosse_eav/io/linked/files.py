"""Read several files, worksheets or frames as tables that have names."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ..account import Account, some
from ..cells import TableOptions
from ..formats.reading import read_sheet
from ..headers import NO_HEADER
from ..paths import JSON_SUFFIXES, WORKBOOK_SUFFIXES, Source, path_of, stem_of, suffix_of
from ..sheets import Sheet
from ..tables import Table
from ..workbooks.reading import data_worksheets
from .structure import LinkedTable, Structure

#: What ``table`` takes: one source, several, or several by name.
type Sources = Source | Sequence[Source] | Mapping[str, Source]
#: The files of a folder that are tables. One of Parquet files is a single table in parts.
_IN_FOLDERS = (".csv", ".tsv", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES)
#: How the names of hidden files, of Excel's locks and of Spark's markers start.
_HIDDEN = (".", "~$", "_")


class TableSource(NamedTuple):
    """Where one table is."""

    name: str
    source: Source
    worksheet: str | None


def _files_in(source: Any) -> list[Any]:
    """Return the tables' files in a folder, or else the source alone."""
    path = path_of(source)
    if path is None or not path.is_dir():
        return [source]
    visible = [file for file in sorted(path.iterdir()) if not file.name.startswith(_HIDDEN)]
    return [file for file in visible if suffix_of(file) in _IN_FOLDERS and file.is_file()] or [source]


def _titles_in(source: Any, worksheets: Sequence[str]) -> list[str]:
    """Return the worksheets to read of a source. It has none if it is no workbook."""
    path = path_of(source)
    if path is None or suffix_of(path) not in WORKBOOK_SUFFIXES:
        return []
    return data_worksheets(path, worksheets)


def _tables_by_name(sources: Mapping[str, Source], worksheets: Sequence[str]) -> list[TableSource]:
    """Of a workbook with several tables, the name picks the worksheet."""
    tables = []
    for name, source in sources.items():
        titles = _titles_in(source, worksheets)
        worksheet = str(name) if len(titles) > 1 else next(iter(titles), None)
        tables.append(TableSource(str(name), source, worksheet))
    return tables


def _tables_in(sources: Sequence[Any], worksheets: Sequence[str]) -> list[TableSource]:
    """A table is called after its file, or after its worksheet among several. Frames are numbered."""
    tables = []
    files = [file for source in sources for file in _files_in(source)]
    for number, source in enumerate(files, start=1):
        titles = _titles_in(source, worksheets)
        if len(titles) > 1:
            tables += [TableSource(title, source, title) for title in titles]
        else:
            path = path_of(source)
            name = f"table {number}" if path is None else stem_of(path)
            tables.append(TableSource(name, source, next(iter(titles), None)))
    return tables


def find_tables(sources: Sources, worksheets: Sequence[str]) -> list[TableSource]:
    """Return the tables that the user has given.

    :param worksheets: those to read of each workbook. Empty means all that hold a table.
    """
    if isinstance(sources, Mapping):
        tables = _tables_by_name(sources, worksheets)
    else:
        tables = _tables_in(sources if isinstance(sources, list | tuple) else [sources], worksheets)
    names = [table.name for table in tables]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Several tables are called {some(map(repr, repeated))}. Rename them, or join them into one.")
    return tables


def one_column(sheet: Sheet, header: bool | None) -> Table | None:
    """Return a mere list of keys as a table, if the sheet is one. Other tables may refer to it."""
    rows = [place for place, count in enumerate(sheet.count_filled()) if count]
    if len(rows) < 2 or any(len(sheet.row(place)) > 1 for place in rows):
        return None
    if header is False or sheet.names is not None:
        return Table(sheet, NO_HEADER, rows, {"column 1": 0})
    first, *body = rows
    [name] = sheet.row(first)
    return Table(sheet, first, body, {str(name).strip(): 0})


def read_files(sources: Sequence[TableSource], options: TableOptions, account: Account) -> dict[str, LinkedTable]:
    """Read these tables, in the order of their names."""
    tables = {}
    for name, source, worksheet in sorted(sources, key=lambda table: table.name):
        sheet = read_sheet(source, separator=options.separator, encoding=options.encoding, worksheet=worksheet)
        if path_of(source) is None:
            sheet.name = name
        elif worksheet == name:
            sheet.name = f"{sheet.name} ({name})"
        num_rows = sum(map(bool, sheet.count_filled()))
        if num_rows < 2 and len(sources) > 1:
            account.append(f"{sheet.name}: left out, as it has no row below its header.")
            continue
        table = one_column(sheet, options.header) or Table.from_sheet(sheet, account, options.header)
        tables[name] = LinkedTable(name, table, Structure(has_header=table.has_header))
    return tables
