"""Write answers to files, and write a user's table back with its gaps filled."""

import csv
import json
import os
import pathlib
import re
from typing import TYPE_CHECKING, Any

import pandas as pd

from .errors import InputError
from .io.account import Account
from .io.files import check_free, write_atomically
from .io.ranges import NO_NUMBER
from .io.sheets import Source, open_workbook, read_sheet, suffix_of
from .io.tables import Table, split_cells
from .pages import printable

if TYPE_CHECKING:
    from .predictor import Predictor

#: The column that marks what was filled in each row.
MARK = "predicted"
_FORMULA = re.compile(r"\s*[=+\-@]")
_HARMLESS = re.compile(r"[-+]?[\d.,]*|-?[\d.]+ (?:to under -?[\d.]+|or more)")


def as_plain_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def render(frame: pd.DataFrame, form: str) -> str:
    """Return a table as ``csv``, ``tsv`` or ``json``."""
    if form == "json":
        return frame.to_json(orient="records", force_ascii=False, indent=1, double_precision=6) + "\n"
    separator = "\t" if form == "tsv" else ","
    return frame.map(as_plain_text).to_csv(index=False, sep=separator, float_format="%.6g", lineterminator="\n")


def _additions(
    predictor: "Predictor", table: Table, min_probability: float
) -> list[tuple[int, dict[int, list[str]], str]]:
    """Return, for each row that gains anything, its place, the new values of each column, and the mark."""
    labels, entities = predictor.labels, table.entities()
    columns = {
        r: place
        for name, place in table.columns.items()
        if name != table.key and (r := labels.relations.find(name)) is not None
    }
    if not columns:
        raise InputError(f"{table.sheet.name} has no column that the model knows. It knows {predictor.attributes}.")
    known = [labels.entities.aliases.get(entity, entity) for entity in entities]
    first_rows = dict(zip(known[::-1], table.body[::-1], strict=True))
    found = predictor.complete(
        min_probability,
        relations=labels.relations.labels[list(columns)].tolist(),
        entities=[e for e in first_rows if e in labels.entities.ids],
    )

    def is_gap(relation: int, cell: Any) -> bool:
        return labels.relations.labels[relation] in labels.declaration.scales and bool(NO_NUMBER.fullmatch(str(cell)))

    # A filled cell may be unknown to the model: held out, or written since.
    written: dict[tuple[str, int], set[int | None]] = {}
    for relation, place in columns.items():
        for entity, values in zip(known, split_cells(table.cells(place)), strict=True):
            values = [value for value in values if not is_gap(relation, value)]
            ids = (labels.values_of(relation).find(labels.tail_label(relation, value)) for value in values)
            written.setdefault((entity, relation), set()).update(ids)
    rows: dict[int, tuple[dict[int, list[str]], list[str]]] = {}
    for head, name, tail, probability in found[["head", "relation", "tail", "probability"]].itertuples(index=False):
        relation = labels.relations.ids[name]
        there = written[head, relation]
        if labels.entities.ids[tail] not in there and not (there and predictor.is_single_valued(name)):
            cells, marks = rows.setdefault(first_rows[head], ({}, []))
            if (cell := table.cell(first_rows[head], columns[relation])) and is_gap(relation, cell):
                table.sheet.rows[first_rows[head]][columns[relation]] = ""
            cells.setdefault(columns[relation], []).append(tail)
            marks.append(f"{name}: {tail} ({probability:.2f})")
    return [(row, cells, "; ".join(marks)) for row, (cells, marks) in rows.items()]


def _joined(cell: Any, values: list[str]) -> Any:
    if isinstance(cell, list):
        return cell + values
    if cell.lstrip()[:1] == "[" and cell.rstrip()[-1:] == "]":
        return json.dumps(split_cells([cell])[0] + values, ensure_ascii=False)
    return "; ".join([cell, *values] if cell.strip() else values)


def _write_workbook(source: pathlib.Path, table: Table, additions: list[Any], mark: str, draft: pathlib.Path) -> None:
    from openpyxl.styles import PatternFill

    book = open_workbook(source, rich_text=True)
    page = book[table.sheet.worksheet]
    width = page.max_column

    def write(row: int, column: int, text: str) -> None:
        cell = page.cell(row + 1, column + 1, printable(text))
        cell.data_type, cell.fill = "s", PatternFill("solid", fgColor="FFF3C4")

    write(table.header, width, mark)
    for row, cells, marks in additions:
        # A formula stays: its result may be empty only because it was never calculated.
        if formulas := [column for column in cells if page.cell(row + 1, column + 1).data_type == "f"]:
            marks += " [formula kept]"
        for column in cells.keys() - formulas:
            write(row, column, _joined(table.cell(row, column), cells[column]))
        write(row, width, marks)
    book.save(draft)


def fill_table(
    predictor: "Predictor", source: Source, output: str | os.PathLike[str] | None, min_probability: float,
    overwrite: bool, **options: Any,
) -> pd.DataFrame:  # fmt: skip
    """Do :meth:`Predictor.fill_table`."""
    file = None if output is None else check_free(pathlib.Path(output).expanduser(), overwrite)
    is_workbook = not isinstance(source, pd.DataFrame) and suffix_of(pathlib.Path(source)) == ".xlsx"
    if file is not None and file.suffix.lower() not in (".csv", ".tsv", ".txt", *[".xlsx"] * is_workbook):
        raise InputError(f"A filled table is written as csv or tsv, or as xlsx if it came as such, and {file} is none.")
    table = Table.from_sheet(read_sheet(source, 2, **options), Account())
    key = predictor.labels.declaration.key
    numbered = key is None and "row 1" in predictor.labels.entities.ids
    table.key = (
        None if numbered else table.column_named(key) if key else table.choose_key(predictor.labels.entities.ids)
    )
    additions, mark = _additions(predictor, table, min_probability), MARK
    while mark in table.columns:
        mark += " again"
    width = max(map(len, table.sheet.rows[table.header :]))
    rows = [
        row + [""] * (width + 1 - len(row)) if place >= table.header and row else row
        for place, row in enumerate(table.sheet.rows)
    ]
    rows[table.header][width] = mark
    safe = [list(row) for row in rows]
    for row, cells, marks in additions:
        for column, text in [
            *((column, _joined(rows[row][column], values)) for column, values in cells.items()),
            (width, marks),
        ]:
            safe[row][column] = text if rows[row][column] else as_plain_text(text)
            rows[row][column] = text
    if file is not None:
        with write_atomically(file) as draft:
            if file.suffix.lower() == ".xlsx":
                _write_workbook(pathlib.Path(source).expanduser(), table, additions, mark, draft)  # type: ignore[arg-type]
            else:
                own = table.sheet.separator if table.sheet.separator != "\t" else None
                separator = "\t" if file.suffix.lower() == ".tsv" else own or ","
                with draft.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to see UTF-8.
                    writer = csv.writer(stream, delimiter=separator)
                    writer.writerows(
                        [["; ".join(cell) if isinstance(cell, list) else cell for cell in row] for row in safe]
                    )
    return pd.DataFrame([rows[row] for row in table.body], columns=rows[table.header])
