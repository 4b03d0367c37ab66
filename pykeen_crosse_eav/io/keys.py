"""Choose the column that names a table's rows."""

import enum
import itertools
from collections.abc import Collection, Mapping, Sequence

from .account import loose_key, without_zero_fraction
from .names import is_amount_name, is_entity_name, is_id_name, is_key_name, is_thing_name, words_of
from .ranges import NO_NUMBER, are_amounts

#: A key names at least this share of the rows.
_MOST = 0.8
#: Up to this share of the rows, and any one row, may repeat a key by accident.
_STRAY = 0.02
#: In fewer rows, any column may be unique by chance.
_ENOUGH_ROWS = 10
#: Cells with more words than this, on average, are prose.
_NAME_WORDS = 6
#: Numbers of one width, and of at least so many digits, are serial numbers.
_SERIAL_DIGITS = 7
#: No serial number is this long, and Python is slow to convert what is.
_MAX_DIGITS = 40
#: A column called ``id`` that has fewer rows than this for each of its cells names things that take several rows.
_ROWS_PER_ID = 4


class _Claim(enum.IntEnum):
    """Why a column may be the key, from the best reason to the weakest."""

    UNIQUE_AND_MEANT = enum.auto()
    ID_WITH_STRAY_REPEATS = enum.auto()
    UNIQUE = enum.auto()
    ROW_NUMBER = enum.auto()
    NAME_WITH_STRAY_REPEATS = enum.auto()
    ID_OF_SEVERAL_ROWS = enum.auto()


def _are_serial(labels: Sequence[str]) -> bool:
    """Tell whether distinct numbers run on with few holes, or are padded or long, as no measurements are."""
    digits = [without_zero_fraction(label) for label in labels]
    if not all(text.isdecimal() and len(text) < _MAX_DIGITS for text in digits):
        return False
    have_one_width = len(set(map(len, digits))) == 1
    if have_one_width and (len(digits[0]) >= _SERIAL_DIGITS or min(digits).startswith("0")):
        return True
    numbers = sorted(map(int, digits))
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    have_few_holes = numbers[-1] - numbers[0] < 2 * len(numbers)
    return have_few_holes or len(steps) == 1


def _claim(name: str, cells: Sequence[str], is_first: bool) -> _Claim | None:
    """Return why a column may be the key, or None if it cannot."""
    distinct = set(cells) - {""}
    is_called_id = words_of(name) == ["id"]
    if len(distinct) < _MOST * len(cells):
        return _Claim.ID_OF_SEVERAL_ROWS if is_called_id and len(cells) < _ROWS_PER_ID * len(distinct) else None
    labels = sorted(label for label in distinct if not NO_NUMBER.fullmatch(label))
    num_repeats = sum(1 for cell in cells if cell and not NO_NUMBER.fullmatch(cell)) - len(labels)
    is_numeric = are_amounts(labels)
    is_meant = is_id_name(name) or is_entity_name(name) or (is_first and not is_numeric)
    if num_repeats > max(1, _STRAY * len(cells)):
        return _Claim.ID_OF_SEVERAL_ROWS if is_called_id else None
    if num_repeats and is_key_name(name):
        return _Claim.ID_WITH_STRAY_REPEATS
    if num_repeats:
        return _Claim.NAME_WITH_STRAY_REPEATS if is_meant else None
    if is_meant:
        return _Claim.UNIQUE_AND_MEANT
    if len(cells) < _ENOUGH_ROWS and not is_first:
        return None
    if is_numeric:
        is_id = is_thing_name(name) or (not is_amount_name(name) and _are_serial(labels))
        return _Claim.ROW_NUMBER if is_id else None
    num_words = sum(label.count(" ") + 1 for label in labels)
    return _Claim.UNIQUE if num_words <= _NAME_WORDS * len(labels) else None


def unique_key(columns: Mapping[str, Sequence[str]]) -> str | None:
    """Return the column with the best claim to name the rows, if any has one. Of equals, the first is taken."""
    claims = {}
    for place, (name, cells) in enumerate(columns.items()):
        if claim := _claim(name, cells, is_first=place == 0):
            claims[name] = claim
    return min(claims, key=claims.__getitem__, default=None)


def linked_key(
    columns: Mapping[str, Sequence[str]], linked: Collection[str], barred: Collection[str | None]
) -> str | None:
    """Return the column, but for the barred ones, that meets most of the linked entities, if any meets one."""
    distinct = {name: set(cells) - {""} for name, cells in columns.items() if name not in barred}
    unique = [name for name in distinct if len(distinct[name]) >= _MOST * len(columns[name])]
    candidates = unique or [name for name in list(columns)[:1] if name in distinct]
    if not candidates:
        return None
    keys = set(map(loose_key, linked))
    num_met = {name: len(keys.intersection(map(loose_key, distinct[name]))) for name in candidates}

    def rank(name: str) -> tuple[int, bool, bool]:
        # A column of references may meet as many, and so may a row number.
        return num_met[name], words_of(name) == ["id"], is_id_name(name) or is_entity_name(name)

    best = max(candidates, key=rank)
    return best if num_met[best] else None
