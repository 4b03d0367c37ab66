"""A sheet: the rows of text that a file or a frame holds, and how large it may be."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import InputError
from ..memory import require_memory
from .frames import column_texts, kind_of

#: The limits of one file, unpacked. Each is about forty million triples.
MAX_BYTES = 2**31
MAX_CELLS = 2**27
#: The memory that a cell takes at the peak of reading.
_BYTES_PER_CELL = 120
#: The code of the empty text with which a sheet's texts end.
_EMPTY = -1


def check_size(name: object, num_bytes: int = 0, num_cells: int = 0) -> None:
    """Refuse a file that is past the limits, or past the memory."""
    if num_bytes > MAX_BYTES:
        raise InputError(f"{name} is too large: the limit is {MAX_BYTES:,} bytes unpacked.")
    if num_cells > MAX_CELLS:
        raise InputError(f"{name} is too large: the limit is {MAX_CELLS:,} cells.")
    require_memory(_BYTES_PER_CELL * num_cells, f"Reading {name}", "Read a part of it.")


def is_filled(cell: Any) -> bool:
    """Tell whether a cell holds anything."""
    return bool(cell.strip() if isinstance(cell, str) else cell)


@dataclasses.dataclass
class Sheet:
    """Rows as they were saved. A cell is text, or a list of texts.

    Equal cells usually share a code. Work that is done once for each of the ``texts`` is far quicker than work on
    each cell, and a million lists of cells would take more memory than the graph.
    """

    name: str
    #: What the cells hold. The last is the empty text.
    texts: np.ndarray
    #: The cells of all rows, one after another, as places among the texts.
    codes: np.ndarray
    #: Where each row starts among the codes, and where the last one stops.
    offsets: np.ndarray
    #: The line on which each row starts.
    lines: np.ndarray
    #: Whether the format itself says that the first row names the columns.
    has_header: bool = False
    separator: str | None = None
    worksheet: str | None = None
    #: The columns' names where no row holds them, as in a DataFrame whose columns are numbered.
    names: list[str] | None = None
    #: ``frames.CATEGORY`` or ``frames.NUMBER``, by place, for the columns whose type the format declares.
    kinds: Mapping[int, str] = dataclasses.field(default_factory=dict)
    #: Lines for the account, on what could not be read as it stood.
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of_codes(cls, name: str, texts: list[Any], codes: np.ndarray, widths: ArrayLike, **details: Any) -> Sheet:
        """Make a sheet of rows with so many cells each, and a line for each row. ``details`` are other fields."""
        offsets = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
        lines = np.arange(1, len(offsets))
        with_empty = np.fromiter(itertools.chain(texts, [""]), object, len(texts) + 1)
        return cls(name, with_empty, codes.astype(np.int32, copy=False), offsets, lines, **details)

    @classmethod
    def of_frame(cls, name: str, frame: pd.DataFrame) -> Sheet:
        """Return a frame's cells as text. An index that means something becomes the first columns."""
        if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        names = [str(title) for title in frame.columns]
        has_header = not pd.api.types.is_integer_dtype(frame.columns)
        texts = list(names) if has_header else []
        top = int(has_header)
        codes = np.full((top + len(frame), len(names)), _EMPTY, dtype=np.int32)
        codes[:top] = np.arange(len(names))
        kinds = {}
        notes = []
        for place, (title, column) in enumerate(frame.items()):
            if kind := kind_of(column):
                kinds[place] = kind
            if (found := column_texts(column)) is None:
                notes.append(f"{name}: left out the column {title!r}, which holds nested records or binary data.")
                continue
            column_codes, distinct = found
            codes[top:, place] = np.where(column_codes < 0, _EMPTY, len(texts) + column_codes)
            texts += distinct
        widths = np.full(len(codes), len(names))
        sheet = cls.of_codes(name, texts, codes.ravel(), widths, has_header=has_header, kinds=kinds, notes=notes)
        sheet.names = None if has_header else names
        return sheet

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, place: int) -> list[Any]:
        """Return the cells of one row."""
        return self.texts[self.codes[self.offsets[place] : self.offsets[place + 1]]].tolist()

    @functools.cached_property
    def rows(self) -> list[list[Any]]:
        """All rows."""
        cells = self.texts[self.codes].tolist()
        return [cells[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def column_codes(self, place: int, start: int = 0) -> np.ndarray:
        """Return the codes of a column's cells from a row on. Past the end of a short row, a cell is empty."""
        places = self.offsets[start:-1] + place
        is_inside = places < self.offsets[start + 1 :]
        codes = np.full(len(places), _EMPTY, dtype=self.codes.dtype)
        codes[is_inside] = self.codes[places[is_inside]]
        return codes

    def column(self, place: int) -> np.ndarray:
        """Return a column's cells."""
        return self.texts[self.column_codes(place)]

    def flag_texts(self, *columns: np.ndarray) -> np.ndarray:
        """Flag the texts that occur among these codes."""
        flags = np.zeros(len(self.texts), dtype=bool)
        for codes in columns:
            flags[codes] = True
        return flags

    def count_filled(self) -> list[int]:
        """Return the number of filled cells in each row."""
        flags = np.fromiter(map(is_filled, self.texts), bool, len(self.texts))
        totals = np.concatenate([[0], np.cumsum(flags[self.codes])])
        return np.diff(totals[self.offsets]).tolist()

    def error(self, row: int, cause: str) -> InputError:
        """Describe a fault in one row."""
        return InputError(f"{self.name}, line {self.lines[row]}: {cause}")
