"""Judge whether a column refers to a column of some table, by its name and by its values."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..account import without_zero_fraction
from ..columns import ColumnReading, distinct_cells
from ..keys import loose_key
from ..names import is_amount_name, is_id_name, words_of
from ..ranges import are_amounts
from ..tables import Table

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
    own = [stem for stem in _stems(table) if stem not in set(map(_stem, _AFFIXES))]
    stems = _stems(column)
    is_joined = "".join(stems) in ("".join(own) + word for word in ("", "id", "kei", "cod"))  # As in customerid.
    return bool(own) and (stems[-len(own) :] == own or is_joined)


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A column of one of several tables, as the search for references sees it."""

    table_name: str
    table: Table
    name: str

    @functools.cached_property
    def texts(self) -> list[str]:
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
        cells = distinct_cells(self.table.cells(self.table.columns[self.name]))[1]
        reading = ColumnReading.decide(cells)
        return {loose_key(value) for cell in cells for value in reading.values(cell)}

    @functools.cached_property
    def numbers(self) -> np.ndarray | None:
        """Its sorted values, if all are whole numbers."""
        texts = [without_zero_fraction(value) for value in self.values]
        is_whole = bool(texts) and all(text.removeprefix("-").isdecimal() and len(text) < 19 for text in texts)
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
    stems = _stems(key.name)
    has_its_name = bool(stems) and words_of(column.name)[-len(words_of(key.name)) :] == words_of(key.name)
    return has_its_name or names_table(column.name, key.table_name)


def _is_beyond_chance(column: Column, key: Column) -> bool:
    assert column.numbers is not None
    assert key.numbers is not None
    low = int(column.numbers[0])
    high = int(column.numbers[-1])
    density = int(np.count_nonzero((key.numbers >= low) & (key.numbers <= high))) / (high - low + 1)
    return len(column.numbers) * math.log(max(density, _CHANCE)) < math.log(_CHANCE) and density < _MET_IF_NAMED


def _spans(column: Column, key: Column) -> bool:
    assert column.numbers is not None
    assert key.numbers is not None
    first, last = np.searchsorted(key.numbers, column.numbers[[0, -1]])
    return len(column.numbers) >= _ENOUGH_IDS and last - first + 1 >= _SPAN * len(key.numbers)


def _values_tell(column: Column, key: Column) -> bool:
    """Tell whether values that meet a key show by themselves that they refer to it."""
    if column.is_measured or key.is_measured or len(column.values) < 2:
        return False
    if column.numbers is None or key.numbers is None:
        return column.numbers is None
    is_id = column.looks_like_reference and column.table_name != key.table_name
    return _is_beyond_chance(column, key) or (is_id and _spans(column, key))


def meeting(column: Column, keys: Sequence[Column]) -> list[Column]:
    """Return the keys that hold nearly all of a column's values."""
    return [key for key in keys if key is not column and column.share_in(key) >= _MET]


def likely_targets(column: Column, keys: Sequence[Column], others: Sequence[Column]) -> list[Column]:
    """Return the columns with the best claim to be what a column refers to. Several mean that it is unclear.

    :param keys: the keys of the tables.
    :param others: their other unique columns, which count only if the column's name points at them.
    """
    for pool in (keys, others):
        named = [key for key in pool if key is not column and is_named_after(column, key)]
        named = [key for key in named if pool is keys or key.table_name != column.table_name]
        named = [key for key in named if pool is keys or names_table(column.name, key.table_name)]
        ranks = {key: (names_table(column.name, key.table_name), column.share_in(key)) for key in named}
        ranks = {key: rank for key, rank in ranks.items() if rank[1] >= _MET_IF_NAMED}
        if ranks:
            return [key for key in ranks if ranks[key] == max(ranks.values())]
    return [key for key in meeting(column, keys) if _values_tell(column, key)]
