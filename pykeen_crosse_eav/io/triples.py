"""Read facts from a file of triples or an edge list."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, require
from . import rdf
from .account import Account, counted, some, without_zero_fraction
from .columns import PROTECTED, unprotected
from .facts import facts_of_codes, from_source
from .formats.reading import read_sheet
from .paths import Source, path_of, suffix_of
from .sheets import Sheet, is_filled
from .triple_columns import Arrangement, arrange

#: The one relation of an edge list.
EDGE = "linked_to"


@dataclasses.dataclass(frozen=True)
class TripleOptions:
    """What the user has said about files of triples. The fields are as the arguments of ``read_dataset``."""

    columns: Sequence[Any] | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    worksheet: str | None = None


def _check_widths(sheet: Sheet, found: Arrangement) -> None:
    """Refuse a row that has too few cells or too many, unless they are empty."""
    widths = np.diff(sheet.offsets[found.start :])
    min_width = max(found.places) + 1
    max_width = int(widths.max(initial=0)) if found.width is None else found.width
    expected = "a head and a tail" if found.is_edge_list else "a head, a relation and a tail"
    odd_rows = found.start + np.flatnonzero((widths < min_width) | (widths > max_width))
    for place in odd_rows.tolist():
        row = sheet.row(place)
        is_short = len(row) < min_width
        if any(map(is_filled, row if is_short else row[max_width:])):
            advice = "" if is_short else " Quote labels that hold the separator, or name the columns."
            raise sheet.error(place, f"expected {expected}, but found {row!r:.200}.{advice}")


def _tell_arrangement(sheet: Sheet, found: Arrangement, account: Account) -> None:
    top = found.start - 1 if found.has_header else found.start
    if titles := [sheet.lines[place] for place in range(top) if any(map(is_filled, sheet.row(place)))]:
        account.append(f"{sheet.name}: skipped the title on line {some(titles)}.")
    names = sheet.row(top) if found.has_header else [f"column {place + 1}" for place in range(found.width or 0)]
    if found.has_header and not sheet.has_header:
        account.append(f"{sheet.name}: took line {sheet.lines[top]} for a header: {some(filter(None, names))}.")
    if others := [name for place, name in enumerate(names) if place not in found.places and name]:
        account.append(f"{sheet.name}: left out the {'columns' if len(others) > 1 else 'column'} {some(others)}.")
    if found.may_have_header:
        account.append(f"{sheet.name}: took line {sheet.lines[top]} for a fact. If it names the columns, set header.")
    if found.is_edge_list:
        account.append(f"{sheet.name}: read as an edge list, whose one relation is {EDGE!r}.")


def _labels(sheet: Sheet, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return the label of each of a sheet's texts. It is empty for those that these columns of codes do not hold."""
    is_held = sheet.flag_texts(*columns)
    try:
        held = list(map(str.strip, sheet.texts[is_held]))
    except TypeError:
        raise InputError(f"{sheet.name}: a triple's cell holds a list. Give each fact a row of its own.") from None
    whole = "\n".join(held)  # One search is far quicker than a million.
    if "'" in whole and PROTECTED.search(whole):
        held = list(map(unprotected, held))
    labels = np.full(len(sheet.texts), "", dtype=object)
    labels[is_held] = np.fromiter(held, object, len(held))
    return labels


def _check_quotes(sheet: Sheet, start: int, labels: np.ndarray, columns: Sequence[np.ndarray]) -> None:
    """Refuse a text file whose first row of several lines has a line break in a label."""
    tall_rows = np.flatnonzero(np.diff(sheet.lines[start:]) > 1)
    if sheet.separator and len(tall_rows):
        row = tall_rows[0]
        text = "".join(labels[codes[row]] for codes in columns)
        if "\n" in text or "\r" in text:
            raise sheet.error(start + row, "a label runs over several lines. Is a quotation mark left open?")


def _flag_facts(
    sheet: Sheet, found: Arrangement, labels: np.ndarray, columns: Sequence[np.ndarray], account: Account
) -> np.ndarray:
    """Flag the rows that hold a fact: all its parts, and not the header again."""
    lines = sheet.lines[found.start :]
    is_label = labels.astype(bool)
    are_filled = np.stack([is_label[codes] for codes in columns])  # (columns, rows)
    is_fact = are_filled.all(axis=0)
    partial = lines[are_filled.any(axis=0) & ~is_fact]
    if len(partial):
        count = counted(len(partial), "row")
        account.append(f"{sheet.name}: left out {count} with an empty cell, on line {some(partial)}.")
    if not found.has_header:
        return is_fact
    header = sheet.row(found.start - 1)
    is_header = np.ones(len(lines), dtype=bool)
    for place, codes in zip(found.places, columns, strict=True):
        name = header[place] if place < len(header) else ""
        is_header[is_header] = (labels == name)[codes[is_header]]
        if not is_header.any():
            return is_fact
    account.append(f"{sheet.name}: skipped the header again on line {some(lines[is_header])}.")
    return is_fact & ~is_header


def _facts_of_edges(sheet: Sheet, labels: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> pd.DataFrame:
    """Give an edge list its relation. A column of ids that pandas wrote as 1.0 meets the other one."""

    def are_floats(codes: np.ndarray) -> bool:
        return all(label.endswith(".0") for label in labels[sheet.flag_texts(codes)])

    if are_floats(heads) != are_floats(tails):
        labels = np.fromiter(map(without_zero_fraction, labels), object, len(labels))
    with_edge = np.concatenate([labels, np.array([EDGE], dtype=object)])
    return facts_of_codes(with_edge, heads, np.full(len(heads), len(labels)), tails)


def _facts_in(sheet: Sheet, options: TripleOptions, account: Account) -> pd.DataFrame:
    account.extend(sheet.notes)
    if not len(sheet):
        return pd.DataFrame()
    found = arrange(sheet, options.columns, options.header)
    _check_widths(sheet, found)
    _tell_arrangement(sheet, found, account)
    columns = [sheet.column_codes(place, found.start) for place in found.places]
    labels = _labels(sheet, columns)
    _check_quotes(sheet, found.start, labels, columns)
    is_fact = _flag_facts(sheet, found, labels, columns, account)
    columns = [codes[is_fact] for codes in columns]
    facts = _facts_of_edges(sheet, labels, *columns) if found.is_edge_list else facts_of_codes(labels, *columns)
    return facts.assign(line=sheet.lines[found.start :][is_fact])


def read_triples(source: Source, options: TripleOptions, scope: str, account: Account) -> pd.DataFrame:
    """Return the facts of one file or frame, with their ``line`` and ``source``. RDF adds further columns.

    :param scope: goes into the labels of blank nodes, which mean nothing outside their file.
    """
    columns = options.columns
    fits = columns is None or (len(columns) in (2, 3) and len(set(columns)) == len(columns))
    require(fits, "columns", columns, "three: the head, relation and tail. An edge list has two")
    num_told = len(account)
    path = path_of(source)
    if path is not None and suffix_of(path) in rdf.FORMATS:
        name = str(path)
        facts = rdf.read_rdf(path, options.encoding, scope)
    else:
        sheet = read_sheet(source, 3, options.separator, options.encoding, options.worksheet)
        name = sheet.name
        facts = _facts_in(sheet, options, account)
    if not len(facts):
        raise InputError("\n".join([f"{name} is empty: it holds no triple.", *account[num_told:]]))
    account.append(f"{name}: read {counted(len(facts), 'triple')}.")
    return from_source(facts, name)
