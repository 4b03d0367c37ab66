"""Read facts from a file of triples. They come as a DataFrame of labels, with the line of each."""

import logging
import pathlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, require
from .account import Account, counted, some, spelling_key
from .sheets import Sheet, Source, read_sheet, read_text, suffix_of

COLUMNS = ["head", "relation", "tail"]
_HEADER_WORDS = [
    re.compile(rf"(?:{words})(?:entity|node)?(?:id|label|name|type)?")
    for words in (
        "h|s|e1|head|subj|subject|source|src|from|start|entity1?|node1",
        "r|p|rel|relation|relationship|pred|predicate|property|attribute|edge|link|type|label",
        "t|o|e2|tail|obj|object|target|dst|destination|to|end|value|entity2|node2",
    )
]
_RDF_FORMATS = {".nt": "nt", ".ttl": "turtle"}
#: A header, and the titles above it, lie within so many rows.
_TOP = 12


def _named_order(row: Sequence[Any], columns: Sequence[str] | None) -> list[int] | None:
    """Return where a header has its heads, relations and tails, or None if the row is no header that we know."""
    if columns is not None:
        cells = [spelling_key(str(cell)) for cell in row]
        wanted = [spelling_key(column) for column in columns]
        return [cells.index(column) for column in wanted] if set(wanted) <= set(cells) else None
    words = [re.sub(r"[\W_]", "", str(cell).lower()) for cell in row]
    matches = [[place for place, word in enumerate(words) if pattern.fullmatch(word)] for pattern in _HEADER_WORDS]
    return [places[0] for places in matches] if all(len(places) == 1 for places in matches) else None


def _find_start(sheet: Sheet, columns: Sequence[Any] | None, header: bool | None) -> tuple[int, list[int] | None, bool]:
    """Return the first row of facts, the places of their three parts if those are known, and if a header precedes."""
    rows = [sheet.row(place) for place in range(min(len(sheet), 2000))]
    filled = [(place, sum(bool(str(cell).strip()) for cell in row)) for place, row in enumerate(rows[:1000])]
    top = [place for place, count in filled if count >= 3][:_TOP]
    by_place = columns is not None and all(isinstance(column, int) for column in columns)
    if header is not False:
        for place in top:
            order = _named_order(rows[place], None if by_place else columns)
            # Far down or after facts, three single letters are more likely a fact.
            if order and (place == top[0] or all(len(str(rows[place][i])) > 2 for i in order)):
                above = [rows[i][order[1] : order[1] + 1] for i in top if i < place]
                if not any(row[order[1] : order[1] + 1] in above for row in rows[place + 1 : place + 1000]):
                    return place + 1, list(columns or ()) if by_place else order, True
    if columns is not None and not by_place:
        raise InputError(f"{sheet.name} has no header with the columns {some(map(repr, columns))}.")
    first = next((place for place, count in filled if count >= 2), 0)
    skip = bool(header or sheet.has_header)
    return first + skip, None if columns is None else list(columns), skip


def _looks_like_header(facts: pd.DataFrame) -> bool:
    """A first row whose labels never come again, in a file whose relations otherwise repeat, names the columns."""
    head, relation, tail = facts.iloc[0, :3]
    rest = facts.iloc[1:]
    if (rest["relation"] == relation).any() or len(rest) < 2 * max(2, rest["relation"].nunique()):
        return False
    return not (rest["head"].isin([head, tail]).any() or rest["tail"].isin([head, tail]).any())


def _check_order(name: str, facts: pd.DataFrame) -> None:
    heads, middles, lasts = (set(facts[column].iloc[:20_000].tolist()) for column in COLUMNS)
    if len(middles) > 2 * len(lasts) and 2 * len(middles & heads) > len(middles) and not lasts & heads:
        raise InputError(
            f"{name} looks like head, tail, relation. Give it a header, or name the columns of the head, the "
            "relation and the tail by their places: 0, 2, 1."
        )


def _from_sheet(sheet: Sheet, account: Account, columns: Sequence[Any] | None, header: bool | None) -> pd.DataFrame:
    start, order, has_header = _find_start(sheet, columns, header)
    if titles := [sheet.lines[i] for i in range(start - has_header) if any(map(str.strip, map(str, sheet.row(i))))]:
        account.append(f"{sheet.name}: skipped the title on line {some(titles)}.")
    (h, r, t), names = order or (0, 1, 2), sheet.row(start - 1) if has_header else []
    named = has_header and order is not None
    needed, width = max(h, r, t) + 1, len(names) if named else 3 if order is None else 10**9
    widths = np.diff(sheet.offsets[start:])
    for place in np.flatnonzero((widths < needed) | (widths > width)).tolist():
        row = sheet.row(start + place)
        if any(str(cell).strip() for cell in row[width:]) or (len(row) < needed and any(map(str.strip, map(str, row)))):
            advice = "" if len(row) < needed else " Quote labels that hold the separator, or name the three columns."
            raise sheet.error(start + place, f"expected a head, a relation and a tail, but found {row!r:.200}.{advice}")
    if named and (others := [c for i, c in enumerate(names) if i not in (h, r, t) and c]):
        account.append(f"{sheet.name}: left out the {counted(len(others), 'column')} {some(others)}.")
    try:
        cells = [np.fromiter(map(str.strip, sheet.column(place, start)), object) for place in (h, r, t)]
    except TypeError:
        raise InputError(f"{sheet.name}: a triple's cell holds a list. Give each fact a row of its own.") from None
    facts = pd.DataFrame(dict(zip(COLUMNS, cells, strict=True)), dtype=object, copy=False).assign(
        line=sheet.lines[start:]
    )
    gaps = np.sum([~column.astype(bool) for column in cells], axis=0)
    if len(lines := facts["line"][(gaps > 0) & (gaps < 3)]):
        account.append(
            f"{sheet.name}: left out {counted(len(lines), 'row')} with an empty cell, on line {some(lines)}."
        )
    if len(spanning := np.flatnonzero(np.diff(facts["line"]) > 1)) and any(
        "\n" in label or "\r" in label for label in facts.iloc[spanning[0], :3]
    ):
        raise sheet.error(start + spanning[0], "a label runs over several lines. Is a quotation mark left open?")
    if has_header and (again := np.all([c == names[i] for c, i in zip(cells, (h, r, t), strict=True)], axis=0)).any():
        account.append(f"{sheet.name}: skipped the header again on line {some(facts['line'][again])}.")
        gaps += again
    facts = facts[gaps == 0] if gaps.any() else facts
    if not has_header and header is None and len(facts) and _looks_like_header(facts):
        account.append(f"{sheet.name}: took line {facts['line'].iloc[0]} for a header: {some(facts.iloc[0, :3])}.")
        facts = facts.iloc[1:]
    if order is None:
        _check_order(sheet.name, facts)
    return facts


def _from_rdf(path: pathlib.Path, encoding: str) -> pd.DataFrame:
    try:
        import rdflib
    except ImportError:
        raise InputError(f"Reading {path} needs rdflib. Install this package with its extra [rdf].") from None
    rows: list[tuple[str, str, str, bool]] = []
    blank_nodes: dict[Any, str] = {}

    def label(term: Any) -> str:
        # rdflib names blank nodes at random, which would change the split from one reading to the next.
        return blank_nodes.setdefault(term, f"_:b{len(blank_nodes)}") if isinstance(term, rdflib.BNode) else str(term)

    class Collector(rdflib.Graph):
        def add(self, triple: Any) -> Any:
            rows.append((label(triple[0]), label(triple[1]), label(triple[2]), isinstance(triple[2], rdflib.Literal)))

    text, normalize = read_text(path, encoding), rdflib.NORMALIZE_LITERALS
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)
    rdflib.NORMALIZE_LITERALS = False  # Or "007"^^xsd:integer would become 7.
    try:
        Collector().parse(data=text, format=_RDF_FORMATS[suffix_of(path)], publicID="urn:base:/")
    except Exception as error:  # Its parsers raise errors of many kinds.
        line = _line_of_statement(text, len(rows)) if suffix_of(path) == ".nt" else getattr(error, "lines", 0) + 1
        raise InputError(f"{path}, line {line}: not valid RDF. {error!s:.300}") from error
    finally:
        rdflib.NORMALIZE_LITERALS = normalize
    facts = pd.DataFrame(rows, columns=[*COLUMNS, "literal"], dtype=object).astype({"literal": bool})
    return facts[facts["tail"] != ""].assign(line=0)


def _line_of_statement(text: str, number: int) -> int:
    lines = [place for place, line in enumerate(text.split("\n"), start=1) if line.strip()[:1] not in ("", "#")]
    return lines[min(number, len(lines) - 1)]


def read_triples(
    source: Source, account: Account, columns: Sequence[Any] | None = None, header: bool | None = None,
    separator: str | None = None, encoding: str = "utf-8", worksheet: str | None = None,
) -> pd.DataFrame:  # fmt: skip
    """Return the columns head, relation, tail and line. RDF adds whether each tail is a ``literal``."""
    require(columns is None or len(set(columns)) == 3, "columns", columns, "three: the head, relation and tail")
    told = len(account)
    if not isinstance(source, pd.DataFrame) and suffix_of(path := pathlib.Path(source).expanduser()) in _RDF_FORMATS:
        name, facts = str(path), _from_rdf(path, encoding)
    else:
        sheet = read_sheet(source, 3, separator, encoding, worksheet)
        name, facts = sheet.name, _from_sheet(sheet, account, columns, header)
    if not len(facts):
        raise InputError("\n".join([f"{name} is empty: it holds no triple.", *account[told:]]))
    account.append(f"{name}: read {counted(len(facts), 'triple')}.")
    return facts.assign(source=name)
