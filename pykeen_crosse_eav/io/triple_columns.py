"""Find where the facts start in a sheet of triples or an edge list, and which columns hold their parts."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from .account import some, spelling_key
from .headers import counts_columns, shape_of
from .names import is_amount_name, words_of
from .ranges import is_amount
from .sheets import Sheet

_HEAD, _RELATION, _TAIL = (
    re.compile(rf"(?:{words})(?:entity|node)?(?:id|label|name|type)?")
    for words in (
        "h|s|e1|head|subj|subject|source|src|from|start|entity1?|node1|id1",
        "r|p|rel|relation|relationship|pred|predicate|property|attribute|edge|link|type|label",
        "t|o|e2|tail|obj|object|target|dst|destination|to|end|value|entity2|node2|id2",
    )
)
#: Names of a further column that make it the relation. Any other is left out of an edge list.
_KIND = re.compile(r".*(?:kind|role|verb|how|interaction|category|class|type|relation|predicate).*")
#: Words that people name such columns with, beside those above.
_COLUMN_WORD = re.compile(
    r"[a-z]|id|name|col|column|field|node|vertex|left|right|first|second|other|how|who|whom|what|verb|kind|role|"
    r"person|user|item|friend|parent|child|follower|followee|author|paper|employee|manager|citing|cited|"
    r"su[bj]\w*|obj\w*|pr[eéä]d\w*|rela\w*"
)
_COMMENT = re.compile(r"[#%](?: |$)")
#: A header, and the titles above it, lie within so many rows.
_TOP = 12
#: A middle column with more distinct labels than this may hold entities.
_FEW_RELATIONS = 12
#: So many rows tell what the columns hold.
_SAMPLE = 20_000


@dataclasses.dataclass
class Arrangement:
    """Where a sheet has its facts."""

    #: The first row of facts.
    start: int
    #: The places of the head, the relation and the tail, or for an edge list those of the head and the tail.
    places: list[int]
    #: Whether the row before ``start`` is a header.
    has_header: bool
    #: How many cells a row may fill. None is any number.
    width: int | None
    #: Whether the first fact is so unlike the others that it could be a header.
    may_have_header: bool = False


def _texts(sheet: Sheet, place: int) -> list[str]:
    return [str(cell).strip() for cell in sheet.row(place)]


def _count(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _column(rows: Sequence[Sequence[str]], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and row[place]]


def _holds_amounts(rows: Sequence[Sequence[str]], place: int) -> bool:
    cells = _column(rows[:200], place)
    return 10 * sum(map(is_amount, cells)) >= 9 * len(cells)


def _places_matching(row: Sequence[str], pattern: re.Pattern[str]) -> list[int]:
    return [place for place, cell in enumerate(row) if pattern.fullmatch(re.sub(r"[\W_]", "", cell.lower()))]


def _named_places(row: list[str], columns: Sequence[str] | None) -> list[int] | None:
    """Return the places that a header gives, or None if the row is no header that we know."""
    if columns is not None:
        cells = list(map(spelling_key, row))
        wanted = [spelling_key(str(column)) for column in columns]
        return [cells.index(column) for column in wanted] if set(wanted) <= set(cells) else None
    heads, relations, tails = (_places_matching(row, pattern) for pattern in (_HEAD, _RELATION, _TAIL))
    if len(tails) > 1:  # Beside a target, a value is its weight.
        tails = [place for place in tails if not is_amount_name(row[place])]
    if len(heads) != 1 or len(tails) != 1 or len(relations) > 1:
        return None
    if relations:
        return [heads[0], relations[0], tails[0]]
    others = [place for place, cell in enumerate(row) if cell and place not in (*heads, *tails)]
    # Single letters beside unknown words are more likely a fact.
    if others and len(row[heads[0]]) == 1:
        return None
    between = [place for place in others if heads[0] < place < tails[0] and not is_amount_name(row[place])]
    kinds = [place for place in others if _KIND.fullmatch(row[place].lower())] or between
    return [heads[0], *kinds, tails[0]] if len(kinds) <= 1 else None


def _find_known_header(
    rows: list[list[str]], least: int, columns: Sequence[str] | None
) -> tuple[int, list[int]] | None:
    """Return the row of a header whose words are known or were named, and the places that it gives."""
    top = [place for place, row in enumerate(rows[:1000]) if _count(row) >= least][:_TOP]
    for place in top:
        below = rows[place + 1 : place + 1000]
        places = _named_places(rows[place], columns)
        # Far down or after facts, single letters are more likely a fact.
        if places and (place == top[0] or all(len(rows[place][column]) > 2 for column in places)):
            above = _column([rows[other] for other in top if other < place], places[1])
            if set(above).isdisjoint(_column(below, places[1])):
                return place, places
    return None


def _is_column_word(cell: str) -> bool:
    words = [word.rstrip("0123456789") for word in words_of(cell)]
    patterns = (_HEAD, _RELATION, _TAIL, _COLUMN_WORD)
    return is_amount_name(cell) or any(pattern.fullmatch(word) for pattern in patterns for word in words)


def _is_own_header(row: list[str], below: list[list[str]]) -> bool | None:
    """Tell whether a first row names the columns in the user's words. None means that it could."""
    cells = [cell for cell in row if cell]
    others = [other for other in below if other != row]
    if len(others) < 4 or not cells:
        return False
    if counts_columns(row):
        return not _holds_amounts(others, 1)
    if not {cell for other in others for cell in other}.isdisjoint(cells):
        return False
    if any(cell and not is_amount(cell) and _holds_amounts(others, place) for place, cell in enumerate(row[:2])):
        return True
    if any(shape_of(cell) in map(shape_of, _column(others[:200], place)) for place, cell in enumerate(row)):
        return False
    if all(map(str.islower, cells)) and all(other[0][:1].isupper() for other in others[:200] if any(other)):
        return True
    has_one_style = len({cell[0].isupper() for cell in cells}) == 1
    return True if has_one_style and sum(map(_is_column_word, cells)) >= len(cells) - 1 else None


def _distinct(sheet: Sheet, place: int, start: int) -> set[str]:
    return set(map(str.strip, set(map(str, sheet.column(place, start))))) - {""}


def _is_weighted_edge_list(sheet: Sheet, top: list[list[str]], start: int, has_header: bool, first: int) -> bool:
    """Tell whether three columns are a head, a tail and a weight. Ask where the middle one is unlike a relation.

    :param top: the sheet's first rows, whose facts begin at ``start``.
    :param first: the place of the first of the three columns.
    """
    rows = top[start:]
    header = top[start - 1][: first + 3] if has_header else None
    heads, middles, lasts = (set(_column(rows, first + place)) for place in range(3))
    are_amounts = bool(lasts) and _holds_amounts(rows, first + 2)
    if are_amounts:  # The top of a sorted file has too few heads to tell a tail's id from a weight.
        heads, middles, lasts = (_distinct(sheet, first + place, start) for place in range(3))
    are_ids = _holds_amounts(rows, first)
    are_many = len(middles) > _FEW_RELATIONS and 2 * len(middles) > len(heads)
    # Numeric ids of relations and of entities meet by chance.
    are_entities = len(middles) > 2 and 2 * len(middles & heads) > len(middles) and (are_many or not are_ids)
    if are_amounts and header and is_amount_name(header[-1]):
        is_relation = _places_matching(header[-2:-1], _RELATION)
        return not is_relation and (are_entities or len(middles) > _FEW_RELATIONS)
    may_be_ids = are_ids and len(lasts) > 1 and all(map(str.isdecimal, lasts)) and 2 * len(lasts & heads) > len(lasts)
    if are_entities and (lasts == {"{}"} or (are_amounts and not may_be_ids)):  # networkx writes {} for no weight.
        return True
    if are_entities and len(middles) > 2 * len(lasts) and (are_ids or not lasts & heads):
        raise InputError(
            f"{sheet.name} looks like head, tail, relation. Give it a header, or name the columns of the head, the "
            "relation and the tail by their places: 0, 2, 1. If the last is a weight, name two: 0, 1."
        )
    if are_many and are_amounts and not are_ids and not header:
        raise InputError(
            f"{sheet.name} could be triples, or edges with a weight. Name its columns by their places: 0, 1, 2 or 0, 1."
        )
    return False


def _has_index(rows: list[list[str]]) -> bool:
    """Tell whether the first column is the unnamed row number that pandas writes."""
    numbers = _column(rows[1:], 0)
    if not numbers or rows[0][:1] != [""] or not 2 <= _count(rows[0]) == len(rows[0]) - 1:
        return False
    return all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)


def _first_row(rows: list[list[str]]) -> int:
    """Return the first row that is neither a title nor a comment."""
    wide = (place for place, row in enumerate(rows) if _count(row) >= 2 and not _COMMENT.match(row[0]))
    return next(wide, 0)


def arrange(sheet: Sheet, columns: Sequence[Any] | None, header: bool | None) -> Arrangement:
    """Find a sheet's facts. ``columns`` and ``header`` are what the user said."""
    rows = [_texts(sheet, place) for place in range(min(len(sheet), _SAMPLE))]
    by_place = columns is not None and all(isinstance(column, int) for column in columns)
    counts = list(map(_count, rows))
    has_two_columns = 10 * sum(count > 2 for count in counts) < counts.count(2)
    least = 2 if has_two_columns or _has_index(rows) or len(columns or ()) == 2 else 3
    if header is not False and (found := _find_known_header(rows, least, None if by_place else columns)):
        place, places = found
        return Arrangement(place + 1, list(columns or ()) if by_place else places, True, len(rows[place]))
    if columns is not None and not by_place:
        raise InputError(f"{sheet.name} has no header with the columns {some(map(repr, columns))}.")
    top = _first_row(rows)
    first = int(header is not False and _has_index(rows[top:]))
    has_header: bool | None = bool(header or sheet.has_header or first)
    if header is None and not has_header and sheet.names is None:
        has_header = _is_own_header(rows[top], rows[top + 1 :])
    start = top + bool(has_header)
    width = first + (2 if has_two_columns or (first and len(rows[top]) == 3) else 3)
    places = list(range(first, width) if columns is None else columns)
    if columns is None and len(places) == 3 and _is_weighted_edge_list(sheet, rows, start, bool(has_header), first):
        places.pop()
    return Arrangement(start, places, bool(has_header), width if columns is None else None, has_header is None)
