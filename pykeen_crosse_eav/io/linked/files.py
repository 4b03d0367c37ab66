"""Read several files, worksheets or frames as tables that have names."""

import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...errors import InputError
from ..account import Account, some
from ..headers import count_filled
from ..sheets import JSON_SUFFIXES, WORKBOOK_SUFFIXES, Sheet, Source, data_worksheets, path_of, read_sheet, suffix_of
from ..tables import Table
from .structure import LinkedTable, Structure

#: What ``table`` takes: one source, several, or several by name.
type Sources = Source | Sequence[Source] | Mapping[str, Source]
#: The files of a folder that are tables. One of Parquet files is a single table in parts.
_IN_FOLDERS = (".csv", ".tsv", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES)


def stem_of(path: pathlib.Path) -> str:
    """Return a file's name without the suffixes of its format and its compression."""
    return path.stem if path.suffix.lower() == suffix_of(path) else pathlib.Path(path.stem).stem


def _files_in(source: Any) -> list[Any]:
    """Return the tables' files in a folder, or else the source alone. Hidden files and Excel's locks are none."""
    path = path_of(source)
    if path is None or not path.is_dir():
        return [source]
    files = (file for file in sorted(path.iterdir()) if not file.name.startswith((".", "~$", "_")))
    return [file for file in files if suffix_of(file) in _IN_FOLDERS and file.is_file()] or [source]


def _named(source: Any, number: int, worksheets: Sequence[str]) -> Iterator[tuple[str, Source, str | None]]:
    path = path_of(source)
    if path is None or suffix_of(path) not in WORKBOOK_SUFFIXES:
        yield f"table {number}" if path is None else stem_of(path), source, None
        return
    # If it has no data, reading it will say so.
    titles: Sequence[str | None] = data_worksheets(path, worksheets) or [None]
    for title in titles:
        yield str(title) if len(titles) > 1 else stem_of(path), source, title


def named_sources(sources: Sources, worksheets: Sequence[str]) -> dict[str, tuple[Source, str | None]]:
    """Return each table's source and worksheet, by its name: that of its file, or of its worksheet among several.

    :param worksheets: those to read of each workbook. Empty means all that hold a table.
    """
    found = []
    if isinstance(sources, Mapping):
        for name, source in sources.items():
            titles = [title for _, _, title in _named(source, 0, worksheets)]
            found.append((str(name), source, str(name) if len(titles) > 1 else titles[0]))
    else:
        listed = [
            file
            for source in (sources if isinstance(sources, list | tuple) else [sources])
            for file in _files_in(source)
        ]
        found = [table for number, source in enumerate(listed, start=1) for table in _named(source, number, worksheets)]
    names = [name for name, _, _ in found]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Several tables are called {some(map(repr, repeated))}. Rename them, or join them into one.")
    return {name: (source, worksheet) for name, source, worksheet in found}


def one_column(sheet: Sheet, header: bool | None) -> Table | None:
    """Return a mere list of keys as a table, if the sheet is one. Other tables may refer to it."""
    filled = count_filled(sheet)
    rows = [place for place, count in enumerate(filled) if count]
    if len(rows) < 2 or any(len(sheet.row(place)) > 1 for place in rows):
        return None
    if header is False or sheet.names is not None:
        return Table(sheet, -1, rows, {"column 1": 0})
    return Table(sheet, rows[0], rows[1:], {str(sheet.row(rows[0])[0]).strip(): 0})


def read_files(
    sources: Mapping[str, tuple[Source, str | None]], account: Account, header: bool | None, **options: Any
) -> dict[str, LinkedTable]:
    """Read what :func:`named_sources` gave, in the order of the names. ``options`` are the separator and encoding."""
    tables = {}
    for name, (source, worksheet) in sorted(sources.items()):
        sheet = read_sheet(source, 2, worksheet=worksheet, **options)
        if path_of(source) is None or worksheet == name:
            sheet.name = name if worksheet is None else f"{sheet.name} ({name})"
        if sum(map(bool, count_filled(sheet))) < 2 and len(sources) > 1:
            account.append(f"{sheet.name}: left out, as it has no row below its header.")
            continue
        table = one_column(sheet, header) or Table.from_sheet(sheet, account, header)
        tables[name] = LinkedTable(name, table, Structure(has_header=table.has_header))
    return tables
