"""Spell a label as its column would: ``20%`` among percentages, a number for a range, a list in the same form."""

import collections
import dataclasses
import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..declaration import Declaration
from .account import spelling_key
from .columns import ColumnReading, distinct_cells
from .lists import split_cell
from .ranges import Scale
from .tables import Table

_AMOUNT = re.compile(r"(?P<before>\D*)(?P<digits>\d(?:.*\d)?)(?P<after>\D*)")
#: A number that loses nothing as a float: no leading zero, and no more digits than a spreadsheet keeps.
_PLAIN_NUMBER = re.compile(r"-?(?=[\d.]{1,15}$)(?:0|[1-9]\d*)(?P<fraction>\.\d*[1-9])?", re.ASCII)
_PADDING = re.compile(r"(?<!\d)0(?=\d\D)")
#: The formats in which a date is written that its column does not hold yet. A space stands for any one separator.
_DATE_FORMATS = [
    form.replace(" ", separator).replace("%Y", year)
    for year in ("%Y", "%y")
    for form in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
    for separator in "-/. "
]
#: In a label this short, as in the genotypes Aa and AA, the letter case may matter.
_SHORT_LABEL = 2
#: About so many of its numbers show how a column spells another.
_EXAMPLES = 100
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


def _count_decimals(number: float) -> int:
    return len(np.format_float_positional(number).partition(".")[2])


def _date_of(days: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(int(days), "D"))


def _dates_like(days: float, example: str, example_days: float) -> Iterator[str]:
    """Spell a date in each format that fits an example, with the example's time of day."""
    for form in _DATE_FORMATS:
        padded = [_date_of(day).strftime(form) for day in (example_days, days)]
        for known, new in (padded, [_PADDING.sub("", text) for text in padded]):
            if example.startswith(known):
                yield new + example.removeprefix(known)


def _number_like(number: float, examples: Sequence[str], decimal: str) -> str:
    """Spell a number with the unit and the grouping of the first example, and the decimals that all of them have."""
    amounts = [amount for example in examples if (amount := _AMOUNT.fullmatch(example))]
    decimals = min((len(amount["digits"].partition(decimal)[2]) for amount in amounts), default=0)
    digits = f"{abs(number):,.{max(decimals, _count_decimals(number))}f}"
    sign = "-" if number < 0 else ""
    if not amounts:
        return sign + digits.replace(",", "").replace(".", decimal)
    grouping = re.search(r"\D", amounts[0]["digits"].partition(decimal)[0])
    digits = digits.translate({ord(","): grouping[0] if grouping else "", ord("."): decimal})
    return sign + re.sub(r"[-−+(]", "", amounts[0]["before"]) + digits + amounts[0]["after"].replace(")", "")


def _number_in(label: str, scale: Scale, decimals: int) -> float | None:
    """Return a number that has this label: a range's middle, or the closed end of an open range."""
    if scale.cuts is None:
        number = Scale(scale.is_date).read([label])[0]
        return None if np.isnan(number) else float(number)
    cuts = np.array(scale.cuts, dtype=float)
    steps = 10**decimals
    below = (math.ceil(round(cuts[0] * steps, 6)) - 1) / steps
    middles = np.round((cuts[:-1] + cuts[1:]) / 2, decimals)
    candidates = np.array([below, *middles, *np.ceil(cuts * steps) / steps, *cuts])
    labels = scale.labels(candidates)
    return float(candidates[labels.index(label)]) if label in labels else None


def _is_printed_list(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith("[") and split_cell(cell, "") != [cell.strip()]


def _commonest_first(counts: collections.Counter[str]) -> list[str]:
    """Ties go by the text, so that the order of the rows changes nothing."""
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def _attribute_of(name: str, declaration: Declaration) -> str:
    """Return the model's name for a column, which may differ in its letter case."""
    known = [*declaration.domains, *declaration.scales, *declaration.columns]
    alike = (attribute for attribute in known if spelling_key(attribute) == spelling_key(name))
    return name if name in known else next(alike, name)


def _comma_of(printed_list: str) -> str:
    """Return what parts a list's items. numpy prints no comma, and compact JSON no space."""
    between = re.search(r"""['"](,? ?)['"]\w""", printed_list)
    return between[1] if between and between[1] else ", "


def _print_items(values: Sequence[Value], example: str) -> str:
    """Print values as the items of a list, in JSON or in Python's form as the example is."""
    first = example.strip()[1:].lstrip()[:1]
    items = []
    for value in values:
        if first not in "'\"" and type(value.typed) in (int, float):
            items.append(str(value.typed))
        else:
            items.append(repr(value.text) if first == "'" else json.dumps(value.text, ensure_ascii=False))
    return _comma_of(example).join(items)


class ColumnSpelling:
    """How one column of a table writes its values."""

    def __init__(self, table: Table, name: str, declaration: Declaration) -> None:
        codes, cells = distinct_cells(table.cells(table.columns[name]))
        attribute = _attribute_of(name, declaration)
        declared = declaration.columns.get(attribute)
        self.scale = Scale(**declaration.scales[attribute]) if attribute in declaration.scales else None
        self._reading = ColumnReading.decide(cells) if declared is None else ColumnReading(**declared)
        self._domain = set(declaration.domains.get(attribute, ()))
        self._values: dict[str, Value] = {}
        #: How often each value is written so, and the first row that holds it, alone if any does.
        self._counts: collections.Counter[str] = collections.Counter()
        self._rows: dict[str, int] = {}
        self._rows_alone: dict[str, int] = {}
        self._separators: collections.Counter[str] = collections.Counter()
        self._printed_lists: collections.Counter[str] = collections.Counter()
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        num_held = 0
        for cell, first, count in zip(cells, firsts.tolist(), counts.tolist(), strict=True):
            if pieces := self._pieces(cell):
                self._note_cell(cell, pieces, table.body[first], count)
                num_held += count
        usual = _USUAL_SEPARATORS.get(self._reading.separators[:1], "; ")
        self._separator = next(iter(_commonest_first(self._separators)), usual)
        is_printed = 2 * self._printed_lists.total() > num_held
        self._printed_list = _commonest_first(self._printed_lists)[0] if is_printed else None
        own = _commonest_first(self._counts)
        self._by_key = {spelling_key(piece): piece for piece in reversed(own)}
        self._numbers = self._read_numbers(own)
        self._texts_of_numbers = {number: piece for piece, number in reversed(self._numbers.items())}
        self._by_label = self._group_by_label(own)
        #: A row whose cell has the column's usual type and format. None if the column is empty.
        self.usual_row = next((self._rows[piece] for piece in self._numbers or own), None)

    def _pieces(self, cell: Any) -> list[str]:
        """Return a cell's values as it spells them."""
        return [piece for piece in split_cell(cell, self._reading.separators) if not self._reading.is_gap(piece)]

    def _note_cell(self, cell: Any, pieces: Sequence[str], row: int, count: int) -> None:
        for piece in pieces:
            self._counts[piece] += count
            self._rows.setdefault(piece, row)
        if _is_printed_list(cell):
            self._printed_lists[cell] += count
        elif isinstance(cell, str) and cell.strip() == pieces[0]:
            self._rows_alone.setdefault(pieces[0], row)
        elif separator := self._separator_in(cell):
            self._separators[separator] += count

    def _separator_in(self, cell: Any) -> str | None:
        """Return what stands between a text's first two values, spaces included."""
        pieces = split_cell(cell, self._reading.separators)
        if len(pieces) < 2 or not isinstance(cell, str):
            return None
        return cell.partition(pieces[0])[2].partition(pieces[1])[0]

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
            if number not in self._texts_of_numbers:
                self._texts_of_numbers[number] = self._spell_new(number, self.scale)
            return self._number_value(number, self._texts_of_numbers[number], self.scale)
        if label not in self._values:
            usual = None if self.scale is None else self._spell_number(label, self.scale)
            self._values[label] = usual or self._spell_word(label)
        return self._values[label]

    def _spell_word(self, label: str) -> Value:
        text = self._by_label.get(label, [label])[0]
        # A table that the model has not seen may have its own letter case.
        alike = self._by_key.get(spelling_key(label), "")
        if text not in self._counts and alike not in self._domain and len(alike) > _SHORT_LABEL:
            text = alike
        return Value(text, _typed(text), self._rows_alone.get(text))

    def _spell_number(self, label: str, scale: Scale) -> Value | None:
        """Return the median of the column's own cells with this label, or else a new number. None is for a word."""
        if pieces := self._by_label.get(label):
            totals = np.cumsum([self._counts[piece] for piece in pieces])
            text = pieces[np.searchsorted(totals, totals[-1] / 2)]
            number = self._numbers[text]
        else:
            known = self._numbers.values() or scale.cuts or ()
            found = _number_in(label, scale, max(map(_count_decimals, known), default=0))
            if found is None:
                return None
            number = found
            text = self._spell_new(number, scale)
        return self._number_value(number, text, scale)

    def _number_value(self, number: float, text: str, scale: Scale) -> Value:
        typed = _date_of(number) if scale.is_date else int(number) if number.is_integer() else number
        return Value(text, typed, self._rows_alone.get(text))

    @functools.cached_property
    def _examples(self) -> list[str]:
        """Some of the column's numbers. The shortest date shows whether days are padded, and the largest, grouping."""
        is_date = self.scale is not None and self.scale.is_date
        ordered = sorted(self._numbers, key=lambda piece: len(piece) if is_date else -abs(self._numbers[piece]))
        return ordered[:: 1 + len(ordered) // _EXAMPLES]

    def _spell_new(self, number: float, scale: Scale) -> str:
        """Spell a number like the column's own, as long as it then reads back."""
        if scale.is_date:
            shortest = self._examples[:1]
            texts = [text for example in shortest for text in _dates_like(number, example, self._numbers[example])]
            plain = _date_of(number).date().isoformat()
        else:
            texts = [_number_like(number, self._examples, scale.decimal)]
            plain = _number_like(number, [], scale.decimal)
        return next((text for text in texts if scale.read([text])[0] == number), plain)

    def new_cell(self, values: Sequence[Value]) -> str:
        """Return the text of a cell that holds these values."""
        if self._printed_list is not None:
            return f"[{_print_items(values, self._printed_list)}]"
        return self._separator.join(value.text for value in values)

    def longer_cell(self, cell: str | list[str], values: Sequence[Value]) -> str:
        """Return the text of a cell with these values after its own."""
        texts = [value.text for value in values]
        if not split_cell(cell, self._reading.separators):
            return self.new_cell(values)
        if not isinstance(cell, str):
            return self._separator.join(cell + texts)
        if _is_printed_list(cell):
            items, bracket, after = cell.rpartition("]")
            return f"{items.rstrip(', ')}{_comma_of(cell)}{_print_items(values, cell)}{bracket}{after}"
        separator = self._separator_in(cell) or self._separator
        if cell.rstrip(" ").endswith(separator.strip(" ")):
            return cell + separator.join(texts)
        return separator.join([cell, *texts])
