"""The keys and references of linked tables, and the labels that follow from them. All of it is saved with a model."""

import dataclasses
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any, Self

from ..tables import Table

#: An int64 holds every key of so many digits.
MAX_KEY_DIGITS = 18


def key_text(cells: Sequence[str]) -> str:
    """Return the cells of a key as one text, with slashes between them. It is empty if any cell is."""
    if not all(cells):
        return ""
    if len(cells) == 1:
        return cells[0]
    return "/".join(cell.replace("%", "%25").replace("/", "%2F") for cell in cells)


def key_cells(text: str, width: int) -> list[str]:
    """Undo :func:`key_text` for a key of so many columns."""
    return [text] if width == 1 else list(map(urllib.parse.unquote, text.split("/")))


def key_texts(table: Table, columns: Sequence[str]) -> list[str]:
    """Return :func:`key_text` of these columns, for each row of the body."""
    if not columns:
        return [""] * len(table.body)
    if len(columns) == 1:
        return table.texts(columns[0])
    return [key_text(cells) for cells in zip(*map(table.texts, columns), strict=True)]


def row_label(table: str, key: str) -> str:
    """Return the label of a row's entity."""
    return f"{table}/{key}"


def column_label(table: str, *columns: str) -> str:
    """Return the label of the relation of a column, or of the columns of one foreign key."""
    return f"{table}.{'+'.join(columns)}"


@dataclasses.dataclass(frozen=True)
class Reference:
    """A foreign key: columns whose cells name a row of a table, which may be their own."""

    columns: Sequence[str]
    table: str
    #: The columns of that table which they match.
    referred: Sequence[str]
    #: If those are not its key: the key of each of its rows, by the text of those columns.
    keys: Mapping[str, str] | None = None


@dataclasses.dataclass
class Structure:
    """How a table's rows are named, and what they refer to."""

    key: Sequence[str] = ()
    references: list[Reference] = dataclasses.field(default_factory=list)
    #: Whether a row is no entity, but a link from the row of its first reference to that of its second.
    is_junction: bool = False
    has_header: bool = True

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Undo ``dataclasses.asdict``."""
        return cls(**{**data, "references": [Reference(**fields) for fields in data["references"]]})

    @property
    def referring(self) -> set[str]:
        """The columns of all references."""
        return {column for reference in self.references for column in reference.columns}


@dataclasses.dataclass
class LinkedTable:
    """One of several tables."""

    name: str
    table: Table
    structure: Structure

    @property
    def data_columns(self) -> list[str]:
        """Its columns, but for the mark that filling has left."""
        return [name for name in self.table.columns if not self.table.is_mark(name)]
