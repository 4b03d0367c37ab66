"""From the cells of one column to its values. What is decided in training is kept, to read later tables alike."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .lists import SURE_SEPARATORS, find_separators, split_cell
from .ranges import NO_NUMBER, are_amounts

#: What programs and people write for a missing word. "None", "unknown" and "Nan" can be meant.
_NO_WORD = re.compile(
    r"(?i:#?n/a|n\.a\.?|<na>|null|\(null\)|#(?:div/0!|value!|ref!|name\?|num!|null!))|NA|NaN|nan|NaT|\\N|\?+|[-–—]+"
)
#: Among these, NA is Namibia or North America.
_REGION = re.compile(r"[A-Z]{2}|EMEA|APAC|APJ|LATAM")
_WHOLE = re.compile(r"(-?\d+)(\.0)?")
#: An apostrophe that keeps a spreadsheet from running text as a formula.
PROTECTED = re.compile(r"^'(?=\s*[=+\-@])", re.MULTILINE)


def unprotected(text: str) -> str:
    """Remove the apostrophe that was put before text which looks like a formula."""
    return text[1:] if PROTECTED.match(text) else text


def distinct_cells(cells: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return the place of each cell among the distinct ones, and those. A list becomes a tuple."""
    if list in set(map(type, cells)):
        cells = [tuple(cell) if isinstance(cell, list) else cell for cell in cells]
    codes, distinct = pd.factorize(np.fromiter(cells, object, len(cells)))
    return codes, [unprotected(cell) if cell[:1] == "'" else cell for cell in distinct.tolist()]


def spread[Item](items: Sequence[Item], codes: np.ndarray) -> list[Item]:
    """Return an item for each cell, given one for each of the distinct cells."""
    return list(map(items.__getitem__, codes.tolist()))


def _meant_words(values: Sequence[str]) -> list[str]:
    """Return the usual marks of a gap that have a meaning among these values."""
    meant = ["-"] if "+" in values else []
    num_regions = sum(1 for value in values if _REGION.fullmatch(value))
    are_answers = set(values) <= {"YES", "NO", "OK"}
    if num_regions >= len(values) / 2 and not are_answers:
        meant.append("NA")
    return meant


def _whole_ending(values: Sequence[str]) -> str | None:
    """Return what whole numbers end with, or None if the values are no such numbers."""
    if not values or not all(map(_WHOLE.fullmatch, values)):
        return None
    return ".0" if all(value.endswith(".0") for value in values) else ""


@dataclasses.dataclass(frozen=True)
class ColumnReading:
    """How a column's cells become values. Its fields are plain data, and are saved with a model."""

    #: The characters that part the values of a cell, the commonest first. Empty where a cell is one value.
    separators: str = SURE_SEPARATORS
    #: The words for a gap, as the user named them. None means the usual ones, which depend on the next two fields.
    missing: Sequence[str] | None = None
    #: Whether it holds numbers or dates, among which "unknown" is a gap too.
    numeric: bool = False
    #: The usual marks of a gap that are values here.
    meant: Sequence[str] = ()
    #: In a column of whole numbers, how they end: ``""`` or ``".0"``. Both forms are read as this one.
    whole_ending: str | None = None
    #: The label of each value that is spelt otherwise.
    spellings: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def decide(
        cls, cells: Sequence[Any], missing: Sequence[str] | None = None, is_list: bool | None = None
    ) -> ColumnReading:
        """Decide from a column's distinct cells, whatever their order. ``is_list`` is what the user said, if any."""
        texts = sorted(cell for cell in cells if isinstance(cell, str))
        texts = [text for text in texts if text and not NO_NUMBER.fullmatch(text)]
        separators = "" if is_list is False else find_separators(texts, bool(is_list))
        found = sorted({value for cell in cells for value in split_cell(cell, separators)})
        values = [value for value in found if not NO_NUMBER.fullmatch(value) and value not in (missing or ())]
        meant = _meant_words(values) if missing is None else []
        return cls(separators, missing, are_amounts(values), meant, _whole_ending(values))

    @functools.cached_property
    def _matches_gap(self) -> Callable[[str], Any]:
        if self.missing is None:
            return (NO_NUMBER if self.numeric else _NO_WORD).fullmatch
        as_floats = [f"{word}.0" for word in self.missing if _WHOLE.fullmatch(word)]
        return {*self.missing, *as_floats}.__contains__

    def is_gap(self, value: str) -> bool:
        """Tell whether a value only marks that one is missing."""
        return bool(self._matches_gap(value)) and value not in self.meant

    def _label(self, value: str) -> str:
        if self.whole_ending is not None and (match := _WHOLE.fullmatch(value)):
            value = unicodedata.normalize("NFKC", match[1]) + self.whole_ending
        return self.spellings.get(value, value)

    def values(self, cell: Any) -> list[str]:
        """Return the labels in one of the cells that :func:`distinct_cells` gives."""
        return [self._label(value) for value in split_cell(cell, self.separators) if not self.is_gap(value)]

    def count_gaps(self, cells: Sequence[Any], counts: Sequence[int]) -> collections.Counter[str]:
        """Count the marks of a gap in distinct cells that occur so many times."""
        gaps: collections.Counter[str] = collections.Counter()
        for cell, count in zip(cells, counts, strict=True):
            for value in filter(self.is_gap, split_cell(cell, self.separators)):
                gaps[value] += count
        return gaps
