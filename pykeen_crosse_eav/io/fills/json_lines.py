"""Write changes into JSON lines, or into a JSON array of objects. All other characters stay."""

import collections
import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..tables import Table
from .changes import Change, Mark

_DECODER = json.JSONDecoder()
#: What stands between the keys and the values of an object.
_BETWEEN = re.compile(r"[\s:,]*")
#: pandas' name for what a column holds, and the type that holds it with its gaps.
_TYPES = {
    "boolean": "boolean",
    "floating": "Float64",
    "integer": "Int64",
    "mixed-integer-float": "Float64",
    "string": "string",
}


def with_json_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Give a type to each column whose values have one. ``convert_dtypes`` would round large ids that have gaps."""
    typed = frame.copy()
    for name, column in frame.items():
        if dtype := _TYPES.get(pd.api.types.infer_dtype(column)):
            with contextlib.suppress(OverflowError, TypeError):  # JSON's numbers have no limit.
                typed[name] = column.astype(dtype)
    return typed


def _skip(text: str, start: int) -> int:
    """Return where the next key or value starts."""
    between = _BETWEEN.match(text, start)
    return between.end() if between else start


def _members(record: str) -> Iterator[tuple[str, int, int]]:
    """Yield each key of an object's text, and where its value starts and stops."""
    start = _skip(record, len("{"))
    while record[start] != "}":
        key, end_of_key = _DECODER.raw_decode(record, start)
        start = _skip(record, end_of_key)
        _, stop = _DECODER.raw_decode(record, start)
        yield key, start, stop
        start = _skip(record, stop)


def _edit_record(record: str, members: dict[str, Any], is_ascii: bool) -> str:
    """Return an object's text with some members set. Those that it lacks come last."""

    def printed(value: Any) -> str:
        return json.dumps(value, ensure_ascii=is_ascii, default=lambda day: str(day.date()))

    absent = dict(members)
    pieces = []
    copied = 0
    stop = len("{")
    for key, start, stop in _members(record):
        if key in members:
            pieces += [record[copied:start], printed(members[key])]
            copied = stop
            absent.pop(key, None)
    added = [f", {printed(key)}: {printed(value)}" for key, value in absent.items()]
    return "".join([*pieces, record[copied:stop], *added, record[stop:]])


class JsonRecords:
    """The objects of a text that has been read as a table, and so is valid."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = []
        records = []
        stop = 0
        while (start := text.find("{", stop)) >= 0:
            record, stop = _DECODER.raw_decode(text, start)
            records.append(record)
            self._spans.append((start, stop))
        #: The objects as rows, with their values as Python reads them.
        self.frame = pd.DataFrame(records, dtype=object)

    def edited(self, table: Table, changes: Sequence[Change], mark: Mark, filled: pd.DataFrame) -> str:
        """Return the text with the changes, whose values are in ``filled``. Only a changed object gets the mark."""
        first_row = len(table.sheet) - len(filled)
        keys = self.frame.columns.tolist()
        cells = {key: filled[key].tolist() for key in keys}
        members: dict[int, dict[str, Any]] = collections.defaultdict(dict)
        for change in changes:
            key = keys[change.column]
            members[change.row][key] = cells[key][change.row - first_row]
        is_ascii = self._text.isascii()
        pieces = []
        copied = 0
        for row in sorted(members):
            start, stop = self._spans[row - first_row]
            members[row][mark.name] = mark.cells[row]
            pieces += [self._text[copied:start], _edit_record(self._text[start:stop], members[row], is_ascii)]
            copied = stop
        return "".join([*pieces, self._text[copied:]])
