"""List a table's fills and doubts for people to review, and hold later fills to what they decided."""

import collections
import dataclasses
import hashlib
import json
import pathlib
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from openpyxl.utils import get_column_letter

from .answers.decisions import Decisions
from .io.account import counted
from .io.review_sheet import COLUMNS, write_review
from .io.rows import Rows
from .io.tables import Table
from .io.writing import Fill
from .labels import Labels

#: A review lists at most so many doubts, those that are more likely wrong than right.
MAX_DOUBTS = 2000
_DOUBTED_BELOW = 0.5
_SETTLED = "A review settled it."


def fingerprints(rows: Rows) -> list[str]:
    """Return nothing for a row that its key names, and for any other a digest of its cells.

    It depends on the order of neither the rows nor the columns, but that equal rows are numbered.
    """
    table = rows.table
    sizes = collections.Counter(rows.keys)
    unnamed = [place for place, key in enumerate(rows.keys) if not key or sizes[key] > 1]
    columns = {name: table.texts(name) for name in sorted(table.columns) if unnamed and not table.is_mark(name)}
    seen: collections.Counter[str] = collections.Counter()
    digests = [""] * len(rows.keys)
    for place in unnamed:
        cells = json.dumps([(name, texts[place]) for name, texts in columns.items() if texts[place]])
        seen[cells] += 1
        digests[place] = "f" + hashlib.blake2b(f"{seen[cells]}{cells}".encode(), digest_size=7).hexdigest()
    return digests


def as_decided(
    fills: list[Fill],
    rows: Rows,
    names: Sequence[str],
    relation: str,
    decisions: Decisions,
    closed: Collection[int],
    is_single: bool,
) -> tuple[list[Fill], set[int]]:
    """Drop a column's rejected fills, and add the values that were accepted or typed.

    :param names: what each row is known by.
    :param closed: the sheet's rows whose cell cannot be written.
    :param is_single: whether such a value leaves no room for another.
    :returns: the fills, and the sheet's rows that lost one.
    """
    rejected = set()
    settled: dict[int, list[Fill]] = {}
    for place, name in enumerate(names):
        row = rows.table.body[place]
        cell = rows.values[relation][place]
        for own in decisions.by_cell.get((name, relation), ()):
            if not own.is_right:
                rejected.add((row, own.tail))
            elif not cell and row not in closed:
                fill = Fill(row, rows.places[relation], own.tail, 1.0, number=own.number, why=_SETTLED)
                settled.setdefault(row, []).append(fill)
    decided = rejected | {(fill.row, fill.label) for own in settled.values() for fill in own}
    kept = [fill for fill in fills if (fill.row, fill.label) not in decided and not (is_single and fill.row in settled)]
    lost = {fill.row for fill in fills if (fill.row, fill.label) in rejected}
    return kept + [fill for own in settled.values() for fill in own], lost


def _address(table: Table, row: int, column: int) -> str:
    return f"{get_column_letter(column + 1)}{table.sheet.lines[row]}"


@dataclasses.dataclass
class Reviewer:
    """Makes the rows of a review sheet."""

    rows: Rows
    labels: Labels
    #: The facts that the model knows or has held out.
    true: pd.DataFrame

    def __post_init__(self) -> None:
        self.digests = fingerprints(self.rows)
        self.heads = self._heads()

    def _heads(self) -> list[str]:
        """Return each row's entity. Without a key, that is the one at its place if it has the same values."""
        rows = self.rows
        heads = [key or label for key, label in zip(rows.keys, rows.table.entities(), strict=True)]
        if not any(self.digests):
            return heads
        true = self.true[self.true["relation"].isin(list(rows.values))]
        known = collections.defaultdict(set)
        for head, relation, tail in true.itertuples(index=False):
            known[head].add((relation, tail))
        for place in np.flatnonzero(self.digests).tolist():
            own = {(relation, tail) for relation, cells in rows.values.items() for tail in cells[place]}
            heads[place] = heads[place] if own and own == known[heads[place]] else ""
        return heads

    def _of_fills(self, fills: Sequence[Fill]) -> list[dict[str, object]]:
        table = self.rows.table
        relations = {place: name for name, place in self.rows.places.items()}
        places = {row: place for place, row in enumerate(table.body)}
        return [
            {
                "kind": "fill",
                "cell": _address(table, fill.row, fill.column),
                "row": self.heads[places[fill.row]],
                "column": relations[fill.column],
                "now": "; ".join(self.rows.values[relations[fill.column]][places[fill.row]]),
                "value": fill.label,
                "probability": fill.probability,
                "runner-up": fill.runner_up,
                "reason": fill.why,
                "fingerprint": self.digests[places[fill.row]],
            }
            for fill in fills
            if fill.why != _SETTLED
        ]

    def _of_doubts(self, doubts: pd.DataFrame) -> list[dict[str, object]]:
        """A doubt is listed where the table still has the doubted value."""
        places = {head: place for place, head in enumerate(self.heads)}
        found = []
        for doubt in doubts.to_dict("records"):
            place = places.get(doubt["head"])
            relation = doubt["relation"]
            if place is None or relation not in self.rows.values:
                continue
            label = self.labels.tail_label(self.labels.relations.ids[relation], doubt["tail"])
            if label in self.rows.values[relation][place]:
                cell = _address(self.rows.table, self.rows.table.body[place], self.rows.places[relation])
                own = {"kind": "doubt", "cell": cell, "row": doubt["head"], "column": relation, "now": doubt["tail"]}
                own |= {"value": doubt["instead"], "probability": 1 - doubt["probability"], "reason": doubt["why"]}
                own["runner-up"] = f"{doubt['tail']} ({doubt['probability']:.2f})"
                found.append(own | {"fingerprint": self.digests[place]})
        return found

    def write(self, fills: Sequence[Fill], doubts: pd.DataFrame, path: pathlib.Path) -> str:
        """Write a row for each fill and each doubt, the least sure first. Return a line for the account."""
        of_fills = self._of_fills(fills)
        of_doubts = self._of_doubts(doubts[doubts["probability"] < _DOUBTED_BELOW])
        frame = pd.DataFrame([*of_fills, *of_doubts], columns=list(COLUMNS))
        frame = frame.sort_values("probability", kind="stable").round({"probability": 3})
        write_review(frame.assign(decision=""), path)
        return f"To review in {path}: {counted(len(of_fills), 'fill')} and {counted(len(of_doubts), 'doubt')}."
