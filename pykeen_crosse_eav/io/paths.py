"""The paths that users give: which format each names, and what to say when one cannot be read."""

import contextlib
import lzma
import os
import pathlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..errors import InputError

type Source = str | os.PathLike[str] | pd.DataFrame

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")
#: What libraries raise for a damaged file. Broken XML gives a SyntaxError.
_UNREADABLE = (OSError, EOFError, ValueError, LookupError, SyntaxError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
#: How a URL starts, also once it has been taken for a path and has lost a slash.
_URL = re.compile(r"[\w+]{2,}:[/\\]")


def path_of(source: Any) -> pathlib.Path | None:
    """Return the path of a source that is a file or a folder. A URL is refused unquoted, as it may hold a password."""
    if not isinstance(source, str | os.PathLike):
        return None
    if _URL.match(str(source)) and not os.path.exists(source):
        raise InputError("A URL was given in place of a file. Name it as the database, or download the file.")
    return pathlib.Path(source).expanduser()


def _unpacked(path: pathlib.Path) -> pathlib.Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSION_SUFFIXES else path


def suffix_of(path: pathlib.Path) -> str:
    """Return the suffix that tells a file's format, which comes before that of its compression."""
    return _unpacked(path).suffix.lower()


def stem_of(path: pathlib.Path) -> str:
    """Return a file's name without the suffixes of its format and its compression."""
    return _unpacked(path).stem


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
