"""Spell a label as its column would: ``20%`` among percentages, a number for a range, a list in the same form."""

import collections
import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...declaration import Declaration
from ..account import find_name, spelling_key
from ..columns import ColumnReading, distinct_cells
from ..lists import split_cell
from ..merging import SHORT_LABEL
from ..ranges import Scale
from ..tables import Table
from .amounts import count_decimals, date_of, dates_like, number_in, number_like

#: A number that loses nothing as a float: no leading zero, and no more digits than a spreadsheet keeps.
_PLAIN_NUMBER = re.compile(r"-?(?=[\d.]{1,15}$)(?:0|[1-9]\d*)(?P<fraction>\.\d*[1-9])?", re.ASCII)
#: What stands between two quoted items of a printed list.
_BETWEEN_ITEMS = re.compile(r"""['"](,? ?)['"]\w""")
#: About so many of its numbers show how a column spells another.
_NUM_EXAMPLES = 100
#: How people write each separator, for a column that has no cell to show it.
_USUAL_SEPARATORS = {",": ", ", "|": "|", "\n": "\n"}


@dataclasses.dataclass(frozen=True)
class Value:
    """A label, ready to be written into one column."""

    text: str
    #: The truth value, number or date that the text stands for, or else the text.
    typed: Any
    #: A row whose cell is this very value, and can be copied.
    row: int | None


def _typed(text: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if number := _PLAIN_NUMBER.fullmatch(text):
        return float(text) if number["fraction"] else int(text)
    return text


def _is_printed_list(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith("[") and split_cell(cell, "") != [cell.strip()]


def _commonest_first(counts: collections.Counter[str]) -> list[str]:
    """Ties go by the text, so that the order of the rows changes nothing."""
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def _comma_of(printed_list: str) -> str:
    """Return what parts a list's items. numpy prints no comma, and compact JSON no space."""
    between = _BETWEEN_ITEMS.search(printed_list)
    return between[1] if between and between[1] else ", "


def _print_items(values: Sequence[Value], example: str) -> str:
    """Print values as the items of a list, in JSON or in Python's form as the example is."""
    first_character = example.strip().removeprefix("[").lstrip()[:1]
    holds_numbers = first_character not in ("", "'", '"')
    items = []
    for value in values:
        if holds_numbers and type(value.typed) in (int, float):
            items.append(str(value.typed))
        elif first_character == "'":
            items.append(repr(value.text))
        else:
            items.append(json.dumps(value.text, ensure_ascii=False))
    return _comma_of(example).join(items)


def _separator_in(cell: Any, reading: ColumnReading) -> str | None:
    """Return what stands between a text's first two values, spaces included."""
    pieces = split_cell(cell, reading.separators)
    if len(pieces) < 2 or not isinstance(cell, str):
        return None
    _, _, after_first = cell.partition(pieces[0])
    return after_first.partition(pieces[1])[0]


class _Usage:
    """What a column's cells show of how it is written. A *piece* is a value as a cell spells it."""

    def __init__(self, reading: ColumnReading) -> None:
        self._reading = reading
        self._num_cells = 0
        self._separators: collections.Counter[str] = collections.Counter()
        self._printed_lists: collections.Counter[str] = collections.Counter()
        #: How often each piece occurs, the first row that holds it, and the first that holds nothing else.
        self.counts: collections.Counter[str] = collections.Counter()
        self.rows: dict[str, int] = {}
        self.rows_alone: dict[str, int] = {}

    def add(self, cell: Any, row: int, count: int) -> None:
        """Note a cell that first stands in this row, and occurs so often."""
        pieces = [piece for piece in split_cell(cell, self._reading.separators) if not self._reading.is_gap(piece)]
        if not pieces:
            return
        self._num_cells += count
        for piece in pieces:
            self.counts[piece] += count
            self.rows.setdefault(piece, row)
        if _is_printed_list(cell):
            self._printed_lists[cell] += count
        elif isinstance(cell, str) and cell.strip() == pieces[0]:
            self.rows_alone.setdefault(pieces[0], row)
        elif separator := _separator_in(cell, self._reading):
            self._separators[separator] += count

    @functools.cached_property
    def separator(self) -> str:
        """What most often stands between two values."""
        usual = _USUAL_SEPARATORS.get(self._reading.separators[:1], "; ")
        return next(iter(_commonest_first(self._separators)), usual)

    @functools.cached_property
    def printed_list(self) -> str | None:
        """The commonest cell, if most are printed lists such as ``['a', 'b']``."""
        are_most = self._printed_lists.total() > self._num_cells / 2
        return _commonest_first(self._printed_lists)[0] if are_most else None


class ColumnSpelling:
    """How one column of a table writes its values."""

    def __init__(self, table: Table, name: str, declaration: Declaration) -> None:
        codes, cells = distinct_cells(table.cells(table.columns[name]))
        relation = table.relation_of(name)
        attribute = find_name(relation, [*declaration.domains, *declaration.scales, *declaration.columns]) or relation
        declared = declaration.columns.get(attribute)
        self.scale = Scale(**declaration.scales[attribute]) if attribute in declaration.scales else None
        self._reading = ColumnReading.decide(cells) if declared is None else ColumnReading(**declared)
        self._domain = set(declaration.domains.get(attribute, ()))
        self._values: dict[str, Value] = {}

        self._usage = _Usage(self._reading)
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        for cell, first, count in zip(cells, firsts.tolist(), counts.tolist(), strict=True):
            self._usage.add(cell, table.body[first], count)
        pieces = _commonest_first(self._usage.counts)
        # Reversed, so that the commonest is the one that stays.
        self._by_key = {spelling_key(piece): piece for piece in reversed(pieces)}
        self._numbers = self._read_numbers(pieces)
        self._by_number = {number: piece for piece, number in reversed(self._numbers.items())}
        self._by_label = self._group_by_label(pieces)
        #: A row whose cell has the column's usual type and format. None if the column is empty.
        self.usual_row = next((self._usage.rows[piece] for piece in self._numbers or pieces), None)

    def _read_numbers(self, pieces: Sequence[str]) -> dict[str, float]:
        if self.scale is None:
            return {}
        numbers = self.scale.read(pieces).tolist()
        return {piece: number for piece, number in zip(pieces, numbers, strict=True) if not math.isnan(number)}

    def _group_by_label(self, pieces: Sequence[str]) -> dict[str, list[str]]:
        """Return the column's own values under each label: numbers in rising order, words the commonest first."""
        groups = collections.defaultdict(list)
        if self.scale is not None:
            rising = sorted(self._numbers, key=self._numbers.__getitem__)
            labels = self.scale.labels(np.array([self._numbers[piece] for piece in rising]))
            for piece, label in zip(rising, labels, strict=True):
                groups[label].append(piece)
            return dict(groups)
        for piece in pieces:
            groups[self._reading.values([piece])[0]].append(piece)
        return dict(groups)

    def spell(self, label: str, number: float | None = None) -> Value:
        """Return what to write for one of the model's labels, or for a number in the range of that label."""
        if number is not None and self.scale is not None:
            if number not in self._by_number:
                self._by_number[number] = self._spell_new(number, self.scale)
            return self._number_value(number, self._by_number[number], self.scale)
        if label not in self._values:
            usual = None if self.scale is None else self._spell_number(label, self.scale)
            self._values[label] = usual or self._spell_word(label)
        return self._values[label]

    def _spell_word(self, label: str) -> Value:
        text = self._by_label.get(label, [label])[0]
        # A table that the model has not seen may have its own letter case.
        alike = self._by_key.get(spelling_key(label), "")
        if text not in self._usage.counts and alike not in self._domain and len(alike) > SHORT_LABEL:
            text = alike
        return Value(text, _typed(text), self._usage.rows_alone.get(text))

    def _spell_number(self, label: str, scale: Scale) -> Value | None:
        """Return the median of the column's own cells with this label, or else a new number. None is for a word."""
        if pieces := self._by_label.get(label):
            totals = np.cumsum([self._usage.counts[piece] for piece in pieces])
            median = pieces[np.searchsorted(totals, totals[-1] / 2)]
            return self._number_value(self._numbers[median], median, scale)
        known = self._numbers.values() or scale.cuts or ()
        number = number_in(label, scale, max(map(count_decimals, known), default=0))
        return None if number is None else self._number_value(number, self._spell_new(number, scale), scale)

    def _number_value(self, number: float, text: str, scale: Scale) -> Value:
        typed: Any = number
        if scale.is_date:
            typed = date_of(number)
        elif number.is_integer():
            typed = int(number)
        return Value(text, typed, self._usage.rows_alone.get(text))

    @functools.cached_property
    def _examples(self) -> list[str]:
        """Some of the column's numbers. The shortest date shows whether days are padded, and the largest, grouping."""
        if self.scale is not None and self.scale.is_date:
            return sorted(self._numbers, key=len)[:1]
        falling = sorted(self._numbers, key=lambda piece: -abs(self._numbers[piece]))
        return falling[:: 1 + len(falling) // _NUM_EXAMPLES]

    def _spell_new(self, number: float, scale: Scale) -> str:
        """Spell a number like the column's own, as long as it then reads back."""
        if scale.is_date:
            texts = [text for example in self._examples for text in dates_like(number, example, self._numbers[example])]
            plain = date_of(number).date().isoformat()
        else:
            texts = [number_like(number, self._examples, scale.decimal)]
            plain = number_like(number, [], scale.decimal)
        return next((text for text in texts if scale.read([text])[0] == number), plain)

    def new_cell(self, values: Sequence[Value]) -> str:
        """Return the text of a cell that holds these values."""
        if self._usage.printed_list is not None:
            return f"[{_print_items(values, self._usage.printed_list)}]"
        return self._usage.separator.join(value.text for value in values)

    def longer_cell(self, cell: str | list[str], values: Sequence[Value]) -> str:
        """Return the text of a cell with these values after its own."""
        texts = [value.text for value in values]
        if not split_cell(cell, self._reading.separators):
            return self.new_cell(values)
        if not isinstance(cell, str):
            return self._usage.separator.join(cell + texts)
        if _is_printed_list(cell):
            items, bracket, after = cell.rpartition("]")
            return f"{items.rstrip(', ')}{_comma_of(cell)}{_print_items(values, cell)}{bracket}{after}"
        separator = _separator_in(cell, self._reading) or self._usage.separator
        if cell.rstrip(" ").endswith(separator.strip(" ")):
            return cell + separator.join(texts)
        return separator.join([cell, *texts])
