"""Read facts from a file of triples or an edge list. They come as a DataFrame of labels, with the line of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, require
from . import rdf
from .account import Account, counted, some, without_zero_fraction
from .columns import PROTECTED, unprotected
from .sheets import Sheet, Source, path_of, read_sheet, suffix_of
from .triple_columns import Arrangement, arrange

COLUMNS = ["head", "relation", "tail"]
#: The one relation of an edge list.
EDGE = "linked_to"


def _check_widths(sheet: Sheet, found: Arrangement) -> None:
    needed = max(found.places) + 1
    widths = np.diff(sheet.offsets[found.start :])
    most = int(widths.max(initial=0)) if found.width is None else found.width
    expected = "a head and a tail" if len(found.places) == 2 else "a head, a relation and a tail"
    for place in (found.start + np.flatnonzero((widths < needed) | (widths > most))).tolist():
        row = sheet.row(place)
        if any(str(cell).strip() for cell in (row if len(row) < needed else row[most:])):
            advice = "" if len(row) < needed else " Quote labels that hold the separator, or name the columns."
            raise sheet.error(place, f"expected {expected}, but found {row!r:.200}.{advice}")


def _tell_arrangement(sheet: Sheet, found: Arrangement, account: Account) -> None:
    above = range(found.start - found.has_header)
    if titles := [sheet.lines[place] for place in above if any(str(cell).strip() for cell in sheet.row(place))]:
        account.append(f"{sheet.name}: skipped the title on line {some(titles)}.")
    names = [f"column {place + 1}" for place in range(found.width or 0)]
    if found.has_header:
        names = sheet.row(found.start - 1)
        if not sheet.has_header:
            line = sheet.lines[found.start - 1]
            account.append(f"{sheet.name}: took line {line} for a header: {some(filter(None, names))}.")
    if others := [name for place, name in enumerate(names) if place not in found.places and name]:
        account.append(f"{sheet.name}: left out the column{'s' * (len(others) > 1)} {some(others)}.")
    if found.may_have_header:
        line = sheet.lines[found.start]
        account.append(f"{sheet.name}: took line {line} for a fact. If it names the columns, set header.")
    if len(found.places) == 2:
        account.append(f"{sheet.name}: read as an edge list, whose one relation is {EDGE!r}.")


def _labels(sheet: Sheet, place: int, start: int) -> np.ndarray:
    try:
        labels = list(map(str.strip, sheet.column(place, start)))
    except TypeError:
        raise InputError(f"{sheet.name}: a triple's cell holds a list. Give each fact a row of its own.") from None
    whole = "\n".join(labels)  # One search is far quicker than a million.
    if "'" in whole and PROTECTED.search(whole):
        labels = list(map(unprotected, labels))
    return np.fromiter(labels, object, len(labels))


def _edges(heads: np.ndarray, tails: np.ndarray) -> list[np.ndarray]:
    """Give an edge list its relation. A column of ids that pandas wrote as 1.0 meets the other one."""
    if len({all(label.endswith(".0") for label in labels if label) for labels in (heads, tails)}) > 1:
        heads, tails = (np.fromiter(map(without_zero_fraction, labels), object) for labels in (heads, tails))
    return [heads, np.full(len(heads), EDGE, dtype=object), tails]


def _from_sheet(sheet: Sheet, account: Account, columns: Sequence[Any] | None, header: bool | None) -> pd.DataFrame:
    account.extend(sheet.notes)
    if not len(sheet):
        return pd.DataFrame(columns=[*COLUMNS, "line"])
    found = arrange(sheet, columns, header)
    _check_widths(sheet, found)
    _tell_arrangement(sheet, found, account)
    cells = [_labels(sheet, place, found.start) for place in found.places]
    lines = sheet.lines[found.start :]
    gaps = np.sum([~column.astype(bool) for column in cells], axis=0)
    if len(partial := lines[(gaps > 0) & (gaps < len(cells))]):
        account.append(
            f"{sheet.name}: left out {counted(len(partial), 'row')} with an empty cell, on line {some(partial)}."
        )
    for row in np.flatnonzero(np.diff(lines) > 1)[:1]:
        if sheet.separator and any("\n" in column[row] or "\r" in column[row] for column in cells):
            raise sheet.error(found.start + row, "a label runs over several lines. Is a quotation mark left open?")
    if found.has_header:
        names = [sheet.column(place, found.start - 1)[0] for place in found.places]
        again = np.all([column == name for column, name in zip(cells, names, strict=True)], axis=0)
        if again.any():
            account.append(f"{sheet.name}: skipped the header again on line {some(lines[again])}.")
            gaps += again
    parts = _edges(*cells) if len(cells) == 2 else cells
    facts = pd.DataFrame(dict(zip(COLUMNS, parts, strict=True)), dtype=object, copy=False).assign(line=lines)
    return facts[gaps == 0] if gaps.any() else facts


def read_triples(
    source: Source,
    account: Account,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    worksheet: str | None = None,
    scope: str = "",
) -> pd.DataFrame:
    """Return the columns head, relation, tail, line and source. RDF adds those of :func:`rdf.read_rdf`."""
    fits = columns is None or len(set(columns)) == len(columns) in (2, 3)
    require(fits, "columns", columns, "three: the head, relation and tail. An edge list has two")
    told = len(account)
    path = path_of(source)
    if path is not None and suffix_of(path) in rdf.FORMATS:
        name = str(path)
        facts = rdf.read_rdf(path, encoding, scope)
    else:
        sheet = read_sheet(source, 3, separator, encoding, worksheet)
        name = sheet.name
        facts = _from_sheet(sheet, account, columns, header)
    if not len(facts):
        raise InputError("\n".join([f"{name} is empty: it holds no triple.", *account[told:]]))
    account.append(f"{name}: read {counted(len(facts), 'triple')}.")
    return facts.assign(source=name)
