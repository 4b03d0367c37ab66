"""Find the fills for a user's table: from its cells to ids, and from the answers back to its cells."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from .answers.applicability import Verdict
from .answers.bars import Bars
from .answers.decisions import Decisions
from .answers.distinct_rows import UNKNOWN, Column, DistinctRows, places_by_row
from .answers.rows import Filled, RowAnswerer
from .answers.tally import Tally, account_of
from .errors import InputError, require
from .explain.parts import THIS_ROW
from .explain.reasoner import Reasoner
from .graph.queries import TAIL
from .graph.traits import EntityTraits, bags_of
from .io.account import Account, counted, some
from .io.linked.connection import Database
from .io.linked.database import read_frame
from .io.linked.links import fills_of_cells
from .io.paths import Source
from .io.rows import Rows, read_rows
from .io.tables import Table
from .io.words import known_words
from .io.writing import Fill, closed_cells
from .kernels.segments import Segments, offsets_of
from .labels import Labels, Vocabulary
from .reviewing import as_decided, fingerprints

#: A note in the account names at most so many columns.
_NAMED_COLUMNS = 20


class Filling(NamedTuple):
    """A table as it was read, its fills, and what became of each column's blanks."""

    table: Table
    fills: list[Fill]
    tallies: dict[str, Tally]
    account: Account
    #: What the table was read from. For one of a database, that is a frame.
    source: Source
    #: The rows as labels, and the fills by the model's labels. In ``fills``, a foreign key's are those of its cells.
    rows: Rows
    offers: list[Fill]

    def without_reasons(self) -> Filling:
        """Take the reasons out of the fills, which would write them into the table."""
        return self._replace(fills=[dataclasses.replace(fill, why="") if fill.why else fill for fill in self.fills])


class Request(NamedTuple):
    """What to fill."""

    #: The ids of the relations. None means the targets, or else all that the table has.
    relations: Sequence[int] | None
    bars: Bars
    #: Whether a list that holds something may gain values.
    append: bool
    #: Whether each fill gets its reason and its runner-up.
    why: bool
    decisions: Decisions


# From cells to ids


def _id_of(values: Vocabulary, label: str) -> int:
    found = None
    with contextlib.suppress(InputError):  # A spelling that several labels share names none of them.
        found = values.find(label)
    return UNKNOWN if found is None else found


def _column(cells: list[list[str]], values: Vocabulary) -> Column:
    """Number a column's cells by their sorted tails, so that the numbers do not depend on the order of the rows."""
    codes, distinct = pd.factorize(np.fromiter(map(tuple, cells), object, len(cells)))
    ids = {label: _id_of(values, label) for label in set(itertools.chain.from_iterable(distinct))}
    tails = [tuple(sorted({ids[label] for label in cell})) for cell in distinct]
    ordered = sorted(set(tails))
    places = {cell: place for place, cell in enumerate(ordered)}
    items = torch.tensor(list(itertools.chain.from_iterable(ordered)), dtype=torch.long)
    lists = Segments(items, offsets_of(torch.tensor(list(map(len, ordered)))))
    return Column(np.array([places[cell] for cell in tails])[codes], lists)


def _traits_now(rows: Rows, inherited: EntityTraits, labels: Labels) -> EntityTraits:
    """Return the words and the numbers in the rows' cells, and those of their entities where a column is absent."""
    found = known_words(range(len(rows.keys)), rows.texts, inherited.vocabulary)
    words = bags_of(found["head"].to_numpy(dtype=int), found["word"].to_numpy(), inherited.words.shape)
    is_absent = np.array([column not in rows.texts for column, _ in inherited.vocabulary], dtype=np.float32)
    words = (words + inherited.words.multiply(is_absent)).tocsr().sorted_indices()
    numbers = inherited.numbers.copy()
    for name, of_cells in rows.numbers.items():
        numbers[:, inherited.relations == labels.relations.ids[name]] = of_cells[:, None]
    return inherited._replace(words=words, numbers=numbers)


def _distinct_rows(rows: Rows, labels: Labels, traits: EntityTraits) -> DistinctRows:
    # A key must match exactly, as a new entity may well be spelt like another. Nor is a row a mere value of its name.
    entities = np.array([labels.entities.ids.get(key, UNKNOWN) if key else UNKNOWN for key in rows.keys])
    entities[~labels.schema.is_linkable.numpy()[entities]] = UNKNOWN
    columns = {}
    for name in rows.places:
        relation = labels.relations.ids[name]
        columns[relation] = _column(rows.values[name], labels.values_of(relation))
    return DistinctRows(entities, columns, _traits_now(rows, traits.select(entities), labels))


def _chosen_columns(rows: Rows, labels: Labels, relations: Sequence[int] | None) -> list[str]:
    """Return the labels of the relations to fill, in the order of the table's columns."""
    targets = labels.declaration.targets
    if relations is not None:
        wanted = [labels.relations.labels[relation] for relation in relations]
    elif targets is None:
        wanted = list(rows.places)
    else:
        of_table = [name for name in targets if name.startswith(rows.table.relation_of(""))]
        wanted = [name for name in of_table if name in rows.places]
        if not wanted and not rows.structure.is_junction:
            wanted = of_table
    if absent := [name for name in wanted if name not in rows.places]:
        raise InputError(f"{rows.table.sheet.name} has no column {some(map(repr, absent))} to fill. Add an empty one.")
    return sorted(set(wanted), key=rows.places.__getitem__)


# From answers to cells


def _reasons(filled: Filled, labels: Labels) -> np.ndarray:
    """Return the main reason for each answer."""
    answers = filled.answers
    reasons = np.full(len(answers.rows), "", dtype=object)
    for answerer, ids in filled.respondents:
        is_its_own = ids[answers.rows] != UNKNOWN
        new_rows = ids[ids >= labels.schema.num_entities].tolist()
        # No guest meets another, but a row that was folded in may be named in the reason for another.
        names = dict.fromkeys(new_rows, THIS_ROW if answerer.graph.has_guests else "a new row")
        reasons[is_its_own.numpy()] = Reasoner(answerer, labels, names).summaries(answers.triples[is_its_own], TAIL)
    return reasons


def _runners_up(filled: Filled, labels: Labels) -> np.ndarray:
    """Return, for each answer, the likeliest value for its cell that is not written, with its probability."""
    alternatives = filled.alternatives.likeliest_first()
    rows, firsts = np.unique(alternatives.rows.numpy(), return_index=True)
    best = alternatives.take(torch.from_numpy(firsts))
    values = labels.entities.labels[best.triples[:, TAIL].numpy()]
    by_row = np.full(len(filled.is_blank), "", dtype=object)
    by_row[rows] = list(map("{} ({:.2f})".format, values, best.probabilities.tolist(), strict=True))
    return by_row[filled.answers.rows.numpy()]


@dataclasses.dataclass
class _CellFiller:
    """Turns the answers for a table's distinct rows into fills of its cells, one column after another."""

    rows: Rows
    distinct: DistinctRows
    labels: Labels
    request: Request
    #: The ``(n, 2)`` rows and columns of the sheet's cells that cannot be written.
    closed: np.ndarray
    #: The fills by the model's labels, and the same as the cells spell them.
    offers: list[Fill] = dataclasses.field(default_factory=list)
    fills: list[Fill] = dataclasses.field(default_factory=list)
    #: What foreign keys have written into cells, some of which several keys may share.
    _written: dict[tuple[int, int], str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _body(self) -> np.ndarray:
        """The sheet's row for each of the table's."""
        return np.array(self.rows.table.body)

    @functools.cached_property
    def _row_names(self) -> list[str]:
        """What a review knows each row by."""
        return [digest or key or "" for digest, key in zip(fingerprints(self.rows), self.rows.keys, strict=True)]

    def fill(self, name: str, filled: Filled, is_single: bool) -> Tally:
        """Add the fills of one column, and return what became of its blanks."""
        rows = self.rows
        place = rows.places[name]
        is_closed = np.isin(self._body, self.closed[self.closed[:, 1] == place, 0])
        fills = self._fills_of(filled, place, ~is_closed)
        rejected: set[int] = set()
        if decisions := self.request.decisions:
            closed = set(self._body[is_closed].tolist())
            fills, rejected = as_decided(fills, rows, self._row_names, name, decisions, closed, is_single)
        self.offers += fills
        if name in rows.references:
            fills = fills_of_cells(fills, rows.table, rows.references[name], rows.readings[name], self._written)
        self.fills += fills

        verdicts = np.where(is_closed, Verdict.CLOSED, filled.verdicts[self.distinct.copies])
        is_answered = verdicts == Verdict.FILLED
        is_written = np.isin(self._body, [fill.row for fill in fills])
        verdicts[is_answered] = np.where(
            np.isin(self._body[is_answered], list(rejected)), Verdict.REJECTED, Verdict.UNSURE
        )
        verdicts[is_written] = Verdict.FILLED
        is_blank = filled.is_blank[self.distinct.copies]
        num_unseen = self.distinct.count_unseen(self.labels.relations.ids[name])
        return Tally(verdicts[is_blank], added=int((is_written & ~is_blank).sum()), unseen=num_unseen)

    def _fills_of(self, filled: Filled, column: int, is_open: np.ndarray) -> list[Fill]:
        """Give each flagged row of the table the answers of its distinct row."""
        answers = filled.answers
        count = len(answers.rows)
        values = self.labels.entities.labels[answers.triples[:, TAIL].numpy()]
        probabilities = answers.probabilities.tolist()
        appends = (~filled.is_blank[answers.rows.numpy()]).tolist()
        numbers: list[float | None] = [None] * count
        if filled.numbers is not None:
            numbers = [None if math.isnan(number) else number for number in filled.numbers.tolist()]
        reasons = _reasons(filled, self.labels) if self.request.why else [""] * count
        runners_up = _runners_up(filled, self.labels) if self.request.why else [""] * count
        contents = list(zip(values, probabilities, appends, numbers, reasons, runners_up, strict=True))

        copies = torch.from_numpy(self.distinct.copies[is_open])
        places = places_by_row(answers.rows, len(self.distinct)).select(copies)
        sheet_rows = self._body[is_open][places.rows().numpy()].tolist()
        return [
            Fill(row, column, *contents[place]) for row, place in zip(sheet_rows, places.items.tolist(), strict=True)
        ]


def find_fills(
    source: Source,
    labels: Labels,
    answerer: RowAnswerer,
    request: Request,
    database: Database | None = None,
    **reading: Any,
) -> Filling:
    """Read a table, and answer each row from its own cells.

    :param database: that which has the table. ``source`` is then its name.
    """
    if database is not None:
        require(isinstance(source, str), "With a database, the table", type(source).__name__, "a name")
        stored_as, source = read_frame(database, str(source))
        reading["name"] = reading.get("name") or (stored_as if labels.declaration.tables else None)
    rows = read_rows(source, labels.declaration, labels.relations.ids, entities=labels.possible_keys, **reading)
    relations = {name: labels.relations.ids[name] for name in _chosen_columns(rows, labels, request.relations)}
    if not relations:
        return Filling(rows.table, [], {}, Account([*rows.account, _nothing_to_fill(rows)]), source, rows, [])
    scorer = answerer.answerer.scorer
    distinct = _distinct_rows(rows, labels, scorer.graph.traits)
    columns = answerer.fill(distinct, list(relations.values()), request.bars, request.append)
    closed = closed_cells(source, rows.table, encoding=reading.get("encoding", "utf-8"))
    filler = _CellFiller(rows, distinct, labels, request, np.array(list(closed), dtype=int).reshape(-1, 2))
    tallies = {}
    for name, relation in relations.items():
        tallies[name] = filler.fill(name, columns[relation], scorer.is_single(relation))
    account = Account([*rows.account, *account_of(tallies), *_notes(rows, distinct, labels, relations)])
    return Filling(rows.table, filler.fills, tallies, account, source, rows, filler.offers)


def _nothing_to_fill(rows: Rows) -> str:
    if not rows.structure.is_junction:
        return f"{rows.table.name} has no column that the model predicts, and stays as it is."
    relation = rows.table.relation_of("+".join(rows.structure.references[1].columns))
    return f"{rows.table.name} holds links, and stays as it is. To list the missing ones, complete {relation!r}."


def _notes(rows: Rows, distinct: DistinctRows, labels: Labels, filled: Collection[str]) -> list[str]:
    """Tell what was no evidence, beside what the filled columns tell themselves."""
    notes = []
    table = rows.table
    unseen = [
        f"{name} ({counted(count, 'cell')})"
        for name in rows.places
        if name not in filled and (count := distinct.count_unseen(labels.relations.ids[name]))
    ]
    if unseen:
        notes.append(f"Passed over values that training never saw in: {some(unseen, _NAMED_COLUMNS)}.")
    keys_and_texts = [table.key, *rows.structure.key, *rows.structure.referring, *map(table.column_of, rows.texts)]
    used = {*rows.places.values(), *(table.columns[name] for name in keys_and_texts if name is not None)}
    if unused := [name for name, place in table.columns.items() if place not in used and not table.is_mark(name)]:
        notes.append(f"Left as they are the columns that the model did not learn: {some(unused, _NAMED_COLUMNS)}.")
    return notes
