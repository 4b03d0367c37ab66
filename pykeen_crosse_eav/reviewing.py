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
from .io.writing import Fill
from .labels import Labels

#: A review lists at most so many doubts, those that are more likely wrong than right.
MAX_DOUBTS = 2000
_DOUBTED_BELOW = 0.5
#: The reason for a fill that a review has accepted or typed.
_SETTLED = "A review settled it."
#: So many bytes keep the digests of a million rows apart.
_DIGEST_SIZE = 7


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
        digest = hashlib.blake2b(f"{seen[cells]}{cells}".encode(), digest_size=_DIGEST_SIZE).hexdigest()
        digests[place] = f"f{digest}"  # The letter keeps a spreadsheet from taking it for a number.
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
    settled = []
    for row, name, cell in zip(rows.table.body, names, rows.values[relation], strict=True):
        for decision in decisions.by_cell.get((name, relation), ()):
            if not decision.is_right:
                rejected.add((row, decision.tail))
            elif not cell and row not in closed:
                settled.append(
                    Fill(row, rows.places[relation], decision.tail, 1.0, number=decision.number, why=_SETTLED)
                )
    decided = rejected | {(fill.row, fill.label) for fill in settled}
    full_rows = {fill.row for fill in settled} if is_single else set()
    kept = [fill for fill in fills if (fill.row, fill.label) not in decided and fill.row not in full_rows]
    lost = {fill.row for fill in fills if (fill.row, fill.label) in rejected}
    return kept + settled, lost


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
            values = {(relation, tail) for relation, cells in rows.values.items() for tail in cells[place]}
            if not values or values != known[heads[place]]:
                heads[place] = ""
        return heads

    def _whereabouts(self, place: int, relation: str) -> dict[str, object]:
        """Return the columns of the sheet that say which cell of the table is meant."""
        table = self.rows.table
        address = f"{get_column_letter(self.rows.places[relation] + 1)}{table.sheet.lines[table.body[place]]}"
        return {"cell": address, "row": self.heads[place], "column": relation, "fingerprint": self.digests[place]}

    def _of_fills(self, fills: Sequence[Fill]) -> list[dict[str, object]]:
        relations = {column: name for name, column in self.rows.places.items()}
        places = {row: place for place, row in enumerate(self.rows.table.body)}
        entries = []
        for fill in fills:
            if fill.why == _SETTLED:
                continue
            place = places[fill.row]
            relation = relations[fill.column]
            proposal = {
                "kind": "fill",
                "now": "; ".join(self.rows.values[relation][place]),
                "value": fill.label,
                "probability": fill.probability,
                "runner-up": fill.runner_up,
                "reason": fill.why,
            }
            entries.append(self._whereabouts(place, relation) | proposal)
        return entries

    def _of_doubts(self, doubts: pd.DataFrame) -> list[dict[str, object]]:
        """A doubt is listed where the table still has the doubted value."""
        places = {head: place for place, head in enumerate(self.heads)}
        entries = []
        for doubt in doubts.to_dict("records"):
            place = places.get(doubt["head"])
            relation = doubt["relation"]
            if place is None or relation not in self.rows.values:
                continue
            label = self.labels.tail_label(self.labels.relations.ids[relation], doubt["tail"])
            if label in self.rows.values[relation][place]:
                proposal = {
                    "kind": "doubt",
                    "now": doubt["tail"],
                    "value": doubt["instead"],
                    "probability": 1 - doubt["probability"],
                    "runner-up": f"{doubt['tail']} ({doubt['probability']:.2f})",
                    "reason": doubt["why"],
                }
                entries.append(self._whereabouts(place, relation) | proposal)
        return entries

    def write(self, fills: Sequence[Fill], doubts: pd.DataFrame, path: pathlib.Path) -> str:
        """Write a row for each fill and each doubt, the least sure first. Return a line for the account."""
        of_fills = self._of_fills(fills)
        of_doubts = self._of_doubts(doubts[doubts["probability"] < _DOUBTED_BELOW])
        frame = pd.DataFrame([*of_fills, *of_doubts], columns=list(COLUMNS))
        frame = frame.sort_values("probability", kind="stable").round({"probability": 3})
        write_review(frame.assign(decision=""), path)
        return f"To review in {path}: {counted(len(of_fills), 'fill')} and {counted(len(of_doubts), 'doubt')}."
