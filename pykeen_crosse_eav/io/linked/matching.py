"""Judge whether a column refers to a column of some table, by its name and by its values."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..account import loose_key, without_zero_fraction
from ..columns import ColumnReading, distinct_cells
from ..names import is_amount_name, is_id_name, words_of
from ..ranges import are_amounts
from ..tables import Table
from .structure import MAX_KEY_DIGITS, column_label

#: Of a column's distinct values, this share must name rows if its name points at their table, and else this share.
_MET_IF_NAMED = 0.5
_MET = 0.9
#: Numbers that meet a key refer to it if chance would have them do so less often than this.
_CHANCE = 1e-6
#: Ids that run from 1 meet every longer table. They refer to the one whose keys they span to this share,
_SPAN = 0.9
#: if there are at least so many of them.
_ENOUGH_IDS = 10
#: Words that say a column is a key, and not of what.
_GENERIC = {"id", "key", "code", "no", "nr", "num", "number", "name", "ref", "fk", "pk", "uuid", "guid", "index"}
#: Words that a table's name may have beside that of its rows.
_AFFIXES = {"tbl", "dim", "fact", "table", "data", "dataset", "list", "export"}
#: Words for a row of the same table.
_OWN_KIND = {"parent", "manager", "mgr", "boss", "supervisor", "report", "mentor", "previous", "prev", "next", "reply"}


def _stem(word: str) -> str:
    """Return what an English noun shares with its plural."""
    return word.removesuffix("s").removesuffix("e").removesuffix("s").replace("y", "i")


def _stems(name: str) -> list[str]:
    return [_stem(word) for word in words_of(name) if word not in _GENERIC and not word.isdecimal()]


def names_table(column: str, table: str) -> bool:
    """Tell whether a column is called after a table's rows, as ``billing_customer_id`` is after ``Customers``."""
    affixes = set(map(_stem, _AFFIXES))
    of_table = [stem for stem in _stems(table) if stem not in affixes]
    if not of_table:
        return False
    of_column = _stems(column)
    joined = ["".join(of_table) + _stem(ending) for ending in ("", "id", "key", "code")]  # As in customerid.
    return of_column[-len(of_table) :] == of_table or "".join(of_column) in joined


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A column of one of several tables, as the search for references sees it."""

    table_name: str
    table: Table
    name: str

    @property
    def label(self) -> str:
        """Its name as ``Table.column``."""
        return column_label(self.table_name, self.name)

    @functools.cached_property
    def texts(self) -> list[str]:
        """Its cells."""
        return self.table.texts(self.name)

    @functools.cached_property
    def is_unique(self) -> bool:
        """Whether it has no gap and no repeat."""
        return len(set(self.texts) - {""}) == len(self.texts)

    @functools.cached_property
    def keys(self) -> set[str]:
        """Its cells, whatever their spelling."""
        return set(map(loose_key, set(self.texts) - {""}))

    @functools.cached_property
    def values(self) -> set[str]:
        """The same for the items of its lists, without the marks of a gap."""
        _, cells = distinct_cells(self.table.cells(self.table.columns[self.name]))
        reading = ColumnReading.decide(cells)
        return {loose_key(value) for cell in cells for value in reading.values(cell)}

    @functools.cached_property
    def numbers(self) -> np.ndarray | None:
        """Its sorted values, if all are whole numbers."""
        texts = [without_zero_fraction(value) for value in self.values]
        is_whole = bool(texts) and all(
            text.removeprefix("-").isdecimal() and len(text) <= MAX_KEY_DIGITS for text in texts
        )
        return np.sort(np.array(list(map(int, texts)))) if is_whole else None

    @functools.cached_property
    def is_measured(self) -> bool:
        """Whether it holds amounts or dates, which two tables may share and yet not refer to each other."""
        return is_amount_name(self.name) or (self.numbers is None and are_amounts(sorted(self.values)))

    def share_in(self, key: Column) -> float:
        """Return the share of its distinct values that are among a key's, be they whole cells or items of lists."""
        return max(len(own & key.keys) / max(1, len(own)) for own in (self.keys, self.values))

    @property
    def looks_like_reference(self) -> bool:
        """Whether its name is that of an id, or one such as ``created_by``."""
        return is_id_name(self.name) or words_of(self.name)[-1:] in (["by"], ["to"])


def is_named_after(column: Column, key: Column) -> bool:
    """Tell whether a column's name points at a key."""
    if column.table_name == key.table_name and not _OWN_KIND.isdisjoint(_stems(column.name) + words_of(column.name)):
        return not column.is_measured
    key_words = words_of(key.name)
    is_telling = bool(_stems(key.name))  # Unlike "id".
    ends_with_its_name = is_telling and words_of(column.name)[-len(key_words) :] == key_words
    return ends_with_its_name or names_table(column.name, key.table_name)


def _is_beyond_chance(numbers: np.ndarray, keys: np.ndarray) -> bool:
    """Tell whether keys are so sparse, where some sorted numbers lie, that these would not meet them by chance."""
    low = int(numbers[0])
    high = int(numbers[-1])
    density = int(np.count_nonzero((keys >= low) & (keys <= high))) / (high - low + 1)
    log_chance = len(numbers) * math.log(max(density, _CHANCE))
    return log_chance < math.log(_CHANCE) and density < _MET_IF_NAMED


def _spans(numbers: np.ndarray, keys: np.ndarray) -> bool:
    """Tell whether sorted numbers reach from about the first of the sorted keys to about the last."""
    first, last = np.searchsorted(keys, numbers[[0, -1]])
    return len(numbers) >= _ENOUGH_IDS and last - first + 1 >= _SPAN * len(keys)


def _values_tell(column: Column, key: Column) -> bool:
    """Tell whether values that meet a key show by themselves that they refer to it."""
    if column.is_measured or key.is_measured or len(column.values) < 2:
        return False
    if column.numbers is None or key.numbers is None:
        return column.numbers is None
    is_id = column.looks_like_reference and column.table_name != key.table_name
    return _is_beyond_chance(column.numbers, key.numbers) or (is_id and _spans(column.numbers, key.numbers))


def meeting(column: Column, keys: Sequence[Column]) -> list[Column]:
    """Return the keys that hold nearly all of a column's values."""
    return [key for key in keys if key is not column and column.share_in(key) >= _MET]


def _best_named(column: Column, candidates: Sequence[Column]) -> list[Column]:
    """Return the best of the candidates that a column's name points at: first by its table's name, then by values."""
    ranks = {}
    for key in candidates:
        if key is not column and is_named_after(column, key) and (share := column.share_in(key)) >= _MET_IF_NAMED:
            ranks[key] = (names_table(column.name, key.table_name), share)
    return [key for key, rank in ranks.items() if rank == max(ranks.values())]


def likely_targets(column: Column, keys: Sequence[Column], others: Sequence[Column]) -> list[Column]:
    """Return the columns with the best claim to be what a column refers to. Several mean that it is unclear.

    :param keys: the keys of the tables.
    :param others: their other unique columns, which count only if the column is called after their table.
    """
    in_other_tables = [other for other in others if other.table_name != column.table_name]
    in_named_tables = [other for other in in_other_tables if names_table(column.name, other.table_name)]
    named = _best_named(column, keys) or _best_named(column, in_named_tables)
    return named or [key for key in meeting(column, keys) if _values_tell(column, key)]
