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

#: What the columns are usually called, in lower case and without punctuation.
_ENDINGS = r"(?:entity|node)?(?:id|label|name|type)?"
_HEAD = re.compile(r"(?:h|s|e1|head|subj|subject|source|src|from|start|entity1?|node1|id1)" + _ENDINGS)
_RELATION = re.compile(
    r"(?:r|p|rel|relation|relationship|pred|predicate|property|attribute|edge|link|type|label)" + _ENDINGS
)
_TAIL = re.compile(r"(?:t|o|e2|tail|obj|object|target|dst|destination|to|end|value|entity2|node2|id2)" + _ENDINGS)
#: Names of a further column that make it the relation. Any other is left out of an edge list.
_KIND = re.compile(r".*(?:kind|role|verb|how|interaction|category|class|type|relation|predicate).*")
#: Words that people name such columns with, beside those above.
_COLUMN_WORD = re.compile(
    r"[a-z]|id|name|col|column|field|node|vertex|left|right|first|second|other|how|who|whom|what|verb|kind|role|"
    r"person|user|item|friend|parent|child|follower|followee|author|paper|employee|manager|citing|cited|"
    r"su[bj]\w*|obj\w*|pr[eéä]d\w*|rela\w*"
)
_COMMENT = re.compile(r"[#%](?: |$)")
#: So many rows tell what the columns hold. Fewer tell whether a row is a header, and fewer yet what cells look like.
_SAMPLE = 20_000
_HEADER_SAMPLE = 1000
_SHAPE_SAMPLE = 200
#: A header, and the titles above it, lie within so many rows of full width.
_TOP = 12
#: A row is unlike those below it only if there are so many.
_MIN_ROWS_BELOW = 4
#: A name this short may as well be a label.
_SHORT_NAME = 2
#: A column holds amounts if this share of its cells does.
_MOST = 0.9
#: An edge list may have one wider row, such as a title, for so many rows of two cells.
_EDGES_PER_STRAY = 10
#: A middle column with more distinct labels than this may hold entities.
_FEW_RELATIONS = 12

type Row = list[str]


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

    @property
    def is_edge_list(self) -> bool:
        """Whether no column holds the relation."""
        return len(self.places) == 2


def _count_filled(row: Row) -> int:
    return len(row) - row.count("")


def _column(rows: Sequence[Row], place: int) -> list[str]:
    """Return a column's filled cells."""
    return [row[place] for row in rows if place < len(row) and row[place]]


def _holds_amounts(rows: Sequence[Row], place: int) -> bool:
    cells = _column(rows[:_SHAPE_SAMPLE], place)
    return not cells or sum(map(is_amount, cells)) / len(cells) >= _MOST


def _places_matching(row: Row, pattern: re.Pattern[str]) -> list[int]:
    return [place for place, cell in enumerate(row) if pattern.fullmatch(re.sub(r"[\W_]", "", cell.lower()))]


def _places_named(row: Row, columns: Sequence[str]) -> list[int] | None:
    """Return the places of the columns that the user named, or None if the row lacks one."""
    cells = list(map(spelling_key, row))
    wanted = [spelling_key(str(column)) for column in columns]
    return [cells.index(column) for column in wanted] if set(wanted) <= set(cells) else None


def _usual_places(row: Row) -> list[int] | None:
    """Return the places that a header in the usual words gives, or None if the row is no such header."""
    heads = _places_matching(row, _HEAD)
    relations = _places_matching(row, _RELATION)
    tails = _places_matching(row, _TAIL)
    if len(tails) > 1:  # Beside a target, a value is its weight.
        tails = [place for place in tails if not is_amount_name(row[place])]
    if len(heads) != 1 or len(tails) != 1 or len(relations) > 1:
        return None
    [head] = heads
    [tail] = tails
    if relations:
        return [head, *relations, tail]
    others = [place for place, cell in enumerate(row) if cell and place not in (head, tail)]
    # Single letters beside unknown words are more likely a fact.
    if others and len(row[head]) == 1:
        return None
    between = [place for place in others if head < place < tail and not is_amount_name(row[place])]
    kinds = [place for place in others if _KIND.fullmatch(row[place].lower())] or between
    return [head, *kinds, tail] if len(kinds) <= 1 else None


def _find_known_header(rows: list[Row], min_width: int, names: Sequence[str] | None) -> tuple[int, list[int]] | None:
    """Return the row of a header whose words are usual or are these names, and the places that it gives."""
    top = [place for place, row in enumerate(rows[:_HEADER_SAMPLE]) if _count_filled(row) >= min_width][:_TOP]
    for place in top:
        row = rows[place]
        places = _usual_places(row) if names is None else _places_named(row, names)
        if places is None:
            continue
        # Further down, single letters are more likely a fact.
        if place != top[0] and any(len(row[column]) <= _SHORT_NAME for column in places):
            continue
        # So is a row that has facts above it.
        above = _column([rows[other] for other in top if other < place], places[1])
        below = _column(rows[place + 1 : place + _HEADER_SAMPLE], places[1])
        if set(above).isdisjoint(below):
            return place, places
    return None


def _is_column_word(cell: str) -> bool:
    words = [word.rstrip("0123456789") for word in words_of(cell)]
    patterns = (_HEAD, _RELATION, _TAIL, _COLUMN_WORD)
    return is_amount_name(cell) or any(pattern.fullmatch(word) for pattern in patterns for word in words)


def _is_own_header(row: Row, below: list[Row]) -> bool | None:
    """Tell whether a first row names the columns in the user's words. None means that it could."""
    cells = [cell for cell in row if cell]
    others = [other for other in below if other != row]
    if len(others) < _MIN_ROWS_BELOW or not cells:
        return False
    if counts_columns(row):
        return not _holds_amounts(others, 1)
    recurs = not {cell for other in others for cell in other}.isdisjoint(cells)
    if recurs:
        return False
    for place, cell in enumerate(row[:2]):
        if cell and not is_amount(cell) and _holds_amounts(others, place):
            return True
    sample = others[:_SHAPE_SAMPLE]
    if any(shape_of(cell) in map(shape_of, _column(sample, place)) for place, cell in enumerate(row)):
        return False
    heads_have_capitals = all(other[0][:1].isupper() for other in sample if any(other))
    if heads_have_capitals and all(map(str.islower, cells)):
        return True
    has_one_style = len({cell[0].isupper() for cell in cells}) == 1
    num_unknown = sum(not _is_column_word(cell) for cell in cells)
    return True if has_one_style and num_unknown <= 1 else None


def _distinct(sheet: Sheet, place: int, start: int) -> set[str]:
    """Return the labels in a whole column, from a row on."""
    texts = sheet.texts[sheet.flag_texts(sheet.column_codes(place, start))]
    return {str(text).strip() for text in texts} - {""}


def _are_mostly_among(labels: set[str], others: set[str]) -> bool:
    return len(labels & others) > len(labels) / 2


def _is_weighted_edge_list(sheet: Sheet, top: list[Row], found: Arrangement) -> bool:
    """Tell whether three columns are a head, a tail and a weight. Ask where the middle one is unlike a relation.

    :param top: the sheet's first rows.
    :param found: where the facts would be if they were triples.
    """
    first, _, last = found.places
    rows = top[found.start :]
    header = top[found.start - 1][: last + 1] if found.has_header else []
    ends_in_amounts = bool(_column(rows, last)) and _holds_amounts(rows, last)
    if ends_in_amounts:  # The top of a sorted file has too few heads to tell a tail's id from a weight.
        heads, middles, lasts = (_distinct(sheet, place, found.start) for place in found.places)
    else:
        heads, middles, lasts = (set(_column(rows, place)) for place in found.places)
    heads_are_numbers = _holds_amounts(rows, first)
    middles_are_many = len(middles) > max(_FEW_RELATIONS, len(heads) / 2)
    middles_meet_heads = len(middles) > 2 and _are_mostly_among(middles, heads)
    # Numeric ids of relations and of entities meet by chance.
    middles_are_entities = middles_meet_heads and (middles_are_many or not heads_are_numbers)

    if ends_in_amounts and header and is_amount_name(header[-1]):
        names_a_relation = _places_matching(header[-2:-1], _RELATION)
        return not names_a_relation and (middles_are_entities or len(middles) > _FEW_RELATIONS)
    lasts_are_whole = len(lasts) > 1 and all(map(str.isdecimal, lasts))
    lasts_may_be_ids = heads_are_numbers and lasts_are_whole and _are_mostly_among(lasts, heads)
    lasts_are_weights = lasts == {"{}"} or (ends_in_amounts and not lasts_may_be_ids)  # networkx writes {} for none.
    if middles_are_entities and lasts_are_weights:
        return True
    lasts_may_be_relations = len(lasts) < len(middles) / 2 and (heads_are_numbers or lasts.isdisjoint(heads))
    if middles_are_entities and lasts_may_be_relations:
        raise InputError(
            f"{sheet.name} looks like head, tail, relation. Give it a header, or name the columns of the head, the "
            "relation and the tail by their places: 0, 2, 1. If the last is a weight, name two: 0, 1."
        )
    if middles_are_many and ends_in_amounts and not heads_are_numbers and not header:
        raise InputError(
            f"{sheet.name} could be triples, or edges with a weight. Name its columns by their places: 0, 1, 2 or 0, 1."
        )
    return False


def _has_index(rows: list[Row]) -> bool:
    """Tell whether the first column is the unnamed row number that pandas writes."""
    header = rows[0]
    if len(header) < 3 or header[0] or not all(header[1:]):
        return False
    numbers = _column(rows[1:], 0)
    return bool(numbers) and all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)


def _has_two_columns(rows: list[Row]) -> bool:
    counts = list(map(_count_filled, rows))
    num_wider = sum(count > 2 for count in counts)
    return _EDGES_PER_STRAY * num_wider < counts.count(2)


def _first_row(rows: list[Row]) -> int:
    """Return the first row that is neither a title nor a comment."""
    wide = (place for place, row in enumerate(rows) if _count_filled(row) >= 2 and not _COMMENT.match(row[0]))
    return next(wide, 0)


def _arrange_in_order(sheet: Sheet, rows: list[Row], places: Sequence[int] | None, header: bool | None) -> Arrangement:
    """Find the facts where no header tells the columns apart. They are at these places, or in the usual order."""
    top = _first_row(rows)
    has_index = header is not False and _has_index(rows[top:])
    has_header: bool | None = bool(header or sheet.has_header or has_index)
    if header is None and not has_header and sheet.names is None:
        has_header = _is_own_header(rows[top], rows[top + 1 :])
    start = top + 1 if has_header else top
    may_have_header = has_header is None
    if places is not None:
        return Arrangement(start, list(places), bool(has_header), None, may_have_header)
    first = 1 if has_index else 0
    is_edge_list = _has_two_columns(rows) or (has_index and len(rows[top]) == 3)
    width = first + (2 if is_edge_list else 3)
    found = Arrangement(start, list(range(first, width)), bool(has_header), width, may_have_header)
    if not is_edge_list and _is_weighted_edge_list(sheet, rows, found):
        found.places.pop()
    return found


def arrange(sheet: Sheet, columns: Sequence[Any] | None, header: bool | None) -> Arrangement:
    """Find a sheet's facts. ``columns`` and ``header`` are what the user said."""
    rows = [[str(cell).strip() for cell in sheet.row(place)] for place in range(min(len(sheet), _SAMPLE))]
    are_places = columns is not None and all(isinstance(column, int) for column in columns)
    places = columns if are_places else None
    names = None if are_places else columns
    may_be_edges = _has_two_columns(rows) or _has_index(rows) or len(columns or ()) == 2
    known = None if header is False else _find_known_header(rows, 2 if may_be_edges else 3, names)
    if known is not None:
        row, found_places = known
        return Arrangement(row + 1, list(places or found_places), has_header=True, width=len(rows[row]))
    if names is not None:
        raise InputError(f"{sheet.name} has no header with the columns {some(map(repr, names))}.")
    return _arrange_in_order(sheet, rows, places, header)
