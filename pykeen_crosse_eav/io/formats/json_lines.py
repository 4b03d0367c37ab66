"""Read JSON lines, or one array of objects."""

import json
import pathlib
from typing import Any

import pandas as pd

from ...errors import InputError
from ..sheets import Sheet, check_size
from .text import TextFile


def _parse(path: pathlib.Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"{path}, line {line}: not valid JSON: {getattr(error, 'msg', error)}.") from error


def read_json(path: pathlib.Path, encoding: str) -> Sheet:
    """Read each object as a row. pandas' reader would round large ids that have gaps."""
    text = TextFile.read(path, encoding).text
    if text.lstrip().startswith("["):
        records = _parse(path, text, 1)
        lines = [1] * len(records)
    else:
        pieces = {line: piece for line, piece in enumerate(text.split("\n"), start=1) if piece.strip()}
        records = [_parse(path, piece, line) for line, piece in pieces.items()]
        lines = list(pieces)
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line}: expected a JSON object for each row.")
    keys = set().union(*records)
    check_size(path, num_cells=len(records) * len(keys))
    sheet = Sheet.of_frame(str(path), pd.DataFrame(records, dtype=object))
    sheet.lines[len(sheet) - len(lines) :] = lines
    return sheet
