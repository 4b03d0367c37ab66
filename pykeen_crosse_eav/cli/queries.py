"""Read many queries from a file or standard input, and answer them together."""

import dataclasses
import pathlib
import sys
import tempfile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..answers.answerer import Answers
from ..answers.frames import frame_of
from ..arguments import candidate_ids
from ..errors import InputError
from ..io.columns import unprotected
from ..io.formats.reading import read_sheet
from ..io.sheets import Sheet
from ..io.triple_columns import arrange
from ..labels import PARTS, Ids
from ..predictor import Predictor

#: Marks the part that a query asks for. A blank does too.
_ASKED = "?"
_STANDARD_INPUT = pathlib.Path("-")


class Query(NamedTuple):
    """A head, a relation and a tail, of which the asked one is None, and where it stands, for a message."""

    parts: list[str | None]
    where: str


def _sheet_in(path: pathlib.Path, options: dict[str, Any]) -> Sheet:
    reading = {name: options[name] for name in ("separator", "encoding", "worksheet")}
    if path != _STANDARD_INPUT:
        return read_sheet(path, len(PARTS), **reading)
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder, "standard input")
        file.write_bytes(sys.stdin.buffer.read())
        return dataclasses.replace(read_sheet(file, len(PARTS), **reading), name="Standard input")


def _with_marks(sheet: Sheet) -> Sheet:
    """Drop the empty rows, and mark the blanks in the others, so that the rows are laid out as triples are."""
    rows = []
    lines = []
    for row, line in zip(sheet.rows, sheet.lines, strict=True):
        cells = [unprotected(str(cell).strip()) for cell in row]
        if any(cells):
            cells += [""] * (len(PARTS) - len(cells))
            rows.append([cell or _ASKED for cell in cells])
            lines.append(line)
    codes, texts = pd.factorize(pd.Series([cell for row in rows for cell in row], dtype=object))
    marked = Sheet.of_codes(sheet.name, list(texts), codes, list(map(len, rows)))
    return dataclasses.replace(marked, lines=np.array(lines), has_header=sheet.has_header, names=sheet.names)


def read_queries(path: pathlib.Path, options: dict[str, Any]) -> list[Query]:
    """Read a file of triples in each of which one part is blank or a question mark."""
    sheet = _with_marks(_sheet_in(path, options))
    if not len(sheet):
        return []
    found = arrange(sheet, options["columns"], options["header"])
    queries = []
    for place in range(found.start, len(sheet)):
        row = sheet.row(place)
        cells = [row[column] if column < len(row) else _ASKED for column in found.places]
        is_too_long = found.width is not None and any(cell != _ASKED for cell in row[found.width :])
        if len(cells) != len(PARTS) or cells.count(_ASKED) != 1 or is_too_long:
            expected = f"a head, a relation and a tail, of which one is blank or {_ASKED}"
            raise sheet.error(place, f"expected {expected}, but found {row!r:.200}.")
        parts = [None if cell == _ASKED else cell for cell in cells]
        queries.append(Query(parts, f"{sheet.name}, line {sheet.lines[place]}"))
    return queries


def _ids_of(query: Query, predictor: Predictor) -> Ids:
    try:
        return predictor.labels.triple(*query.parts)
    except InputError as error:
        raise InputError(f"{query.where}: {error}") from error


def answer_queries(
    predictor: Predictor, queries: list[Query], k: int, candidates: list[str] | None, include_known: bool, why: bool
) -> pd.DataFrame:
    """Do as :meth:`Predictor.predict` for queries that may ask for different parts. Answers keep their order."""
    triples = torch.tensor([_ids_of(query, predictor) for query in queries])
    columns = torch.tensor([query.parts.index(None) for query in queries])
    scoring = predictor.reasoner.score if why else None
    parts = []
    for column in columns.unique().tolist():
        rows = (columns == column).nonzero()[:, 0]
        among = None if candidates is None else candidate_ids(predictor.labels, candidates, triples[rows], column)
        answers = predictor.answerer.best(triples[rows], column, k, among, include_known, scoring)
        parts.append(answers._replace(rows=rows[answers.rows]))
    answers = Answers.join(parts)
    return frame_of(answers.take(answers.rows.argsort(stable=True)), predictor.labels, why, include_known)
