"""Find the fills for a user's table: from its cells to ids, and from the answers back to its cells."""

import contextlib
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
from .answers.rows import UNKNOWN, Column, DistinctRows, Filled, RowAnswerer, places_by_row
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
from .io.rows import Rows, read_rows
from .io.sheets import Source
from .io.tables import Table
from .io.words import known_words
from .io.writing import Fill, closed_cells
from .kernels.segments import Segments, offsets_of
from .labels import Labels, Vocabulary
from .reviewing import as_decided, fingerprints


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


class Request(NamedTuple):
    """What to fill."""

    #: The labels of the relations. None means the targets, or else all that the table has.
    relations: Sequence[str] | None
    bars: Bars
    #: Whether a list that holds something may gain values, and whether each fill gets its reason and its runner-up.
    append: bool
    why: bool
    decisions: Decisions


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
    for name, own in rows.numbers.items():
        numbers[:, inherited.relations == labels.relations.ids[name]] = own[:, None]
    return inherited._replace(words=words, numbers=numbers)


def _distinct_rows(rows: Rows, labels: Labels, traits: EntityTraits) -> DistinctRows:
    # Not loosely: a new entity may well have the name of another. Nor is a row the mere value that has its name.
    entities = np.array([labels.entities.ids.get(key, UNKNOWN) if key else UNKNOWN for key in rows.keys])
    entities[~labels.schema.is_linkable.numpy()[entities]] = UNKNOWN
    relations = {name: labels.relations.ids[name] for name in rows.places}
    columns = {r: _column(rows.values[name], labels.values_of(r)) for name, r in relations.items()}
    return DistinctRows(entities, columns, _traits_now(rows, traits.select(entities), labels))


def _reasons(filled: Filled, labels: Labels) -> np.ndarray:
    """Return the reason and the runner-up of each answer."""
    answers = filled.answers
    texts = np.full((len(answers.rows), 2), "", dtype=object)
    for answerer, ids in filled.voices:
        own = (ids[answers.rows] != UNKNOWN).nonzero()[:, 0]
        graph = answerer.scorer.graph
        newcomers = ids[ids >= labels.schema.num_entities].tolist()
        names = dict.fromkeys(newcomers, THIS_ROW if graph.has_guests else "a new row")
        briefs = Reasoner(answerer, labels, names).briefs(answers.triples[own], TAIL, True)
        for place, (reason, other, probability) in zip(own.tolist(), briefs, strict=True):
            is_named = other is not None and other < labels.schema.num_entities
            texts[place] = reason, f"{labels.entities.labels[other]} ({probability:.2f})" if is_named else ""
    return texts


def _fills(filled: Filled, copies: np.ndarray, body: np.ndarray, place: int, labels: Labels, why: bool) -> list[Fill]:
    """Return the fills of one column for the sheet's rows ``body``, which are these copies of the distinct rows."""
    answers = filled.answers
    places = places_by_row(answers.rows, len(filled.is_blank)).select(torch.from_numpy(copies))
    answers = answers.take(places.items)
    numbers = np.full(len(places.items), np.nan) if filled.numbers is None else filled.numbers[places.items.numpy()]
    parts: tuple[list[Any], ...] = (
        body[places.rows().numpy()].tolist(),
        labels.entities.labels[answers.triples[:, TAIL].numpy()].tolist(),
        answers.probabilities.tolist(),
        (~filled.is_blank[answers.rows.numpy()]).tolist(),
        [None if math.isnan(number) else number for number in numbers.tolist()],
        *(_reasons(filled, labels)[places.items.numpy()].T.tolist() if why else ()),
    )
    return [Fill(row, place, *rest) for row, *rest in zip(*parts, strict=True)]


def _tally(filled: Filled, unseen: int, copies: np.ndarray, is_closed: np.ndarray, outcomes: np.ndarray) -> Tally:
    """``outcomes`` has the verdict on each row's fills: they were written, rejected, or else ``UNSURE``."""
    is_blank = filled.is_blank[copies]
    verdicts = np.where(is_closed, Verdict.CLOSED, filled.verdicts[copies])
    verdicts = np.where((verdicts == Verdict.FILLED) | (outcomes == Verdict.FILLED), outcomes, verdicts)
    return Tally(verdicts[is_blank], int(((outcomes == Verdict.FILLED) & ~is_blank).sum()), unseen)


def _chosen_columns(rows: Rows, wanted: Collection[str] | None, targets: Collection[str] | None) -> list[str]:
    if wanted is None and targets is not None:
        own = [name for name in targets if name.startswith(rows.table.relation_of(""))]
        wanted = [name for name in own if name in rows.places] or ([] if rows.structure.is_junction else own)
    if absent := [name for name in wanted or () if name not in rows.places]:
        raise InputError(f"{rows.table.sheet.name} has no column {some(map(repr, absent))} to fill. Add an empty one.")
    return sorted((name for name in rows.places if wanted is None or name in wanted), key=rows.places.__getitem__)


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
    rows = read_rows(source, labels.declaration, labels.relations.ids, entities=labels.entities.ids, **reading)
    chosen = _chosen_columns(rows, request.relations, labels.declaration.targets)
    relations = {name: labels.relations.ids[name] for name in chosen}
    if not relations:
        return Filling(rows.table, [], {}, Account([*rows.account, _nothing_to_fill(rows)]), source, rows, [])
    distinct = _distinct_rows(rows, labels, answerer.answerer.scorer.graph.traits)
    filled = answerer.fill(distinct, list(relations.values()), request.bars, request.append)
    closed = closed_cells(source, rows.table, encoding=reading.get("encoding", "utf-8"))
    closed_rows, closed_columns = np.array(list(closed), dtype=int).reshape(-1, 2).T
    body = np.array(rows.table.body)
    row_names = functools.cache(
        lambda: [own or key or "" for own, key in zip(fingerprints(rows), rows.keys, strict=True)]
    )
    fills = []
    offers = []
    tallies = {}
    written: dict[tuple[int, int], str] = {}
    for name, relation in relations.items():
        place = rows.places[name]
        is_closed = np.isin(body, closed_rows[closed_columns == place])
        own = _fills(filled[relation], distinct.copies[~is_closed], body[~is_closed], place, labels, request.why)
        rejected: set[int] = set()
        if request.decisions:
            closed_here = set(body[is_closed].tolist())
            is_single = answerer.answerer.scorer.is_single(relation)
            own, rejected = as_decided(own, rows, row_names(), name, request.decisions, closed_here, is_single)
        offers += own
        if name in rows.references:
            own = fills_of_cells(own, rows.table, rows.references[name], rows.readings[name], written)
        fills += own
        outcomes = np.where(np.isin(body, list(rejected)), Verdict.REJECTED, Verdict.UNSURE)
        outcomes[np.isin(body, [fill.row for fill in own])] = Verdict.FILLED
        tallies[name] = _tally(filled[relation], distinct.count_unseen(relation), distinct.copies, is_closed, outcomes)
    account = Account([*rows.account, *account_of(tallies), *_notes(rows, distinct, labels, relations)])
    return Filling(rows.table, fills, tallies, account, source, rows, offers)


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
        notes.append(f"Passed over values that training never saw in: {some(unseen, 20)}.")
    beside = [table.key, *rows.structure.key, *rows.structure.referring, *map(table.column_of, rows.texts)]
    used = {*rows.places.values(), *(table.columns[name] for name in beside if name is not None)}
    if others := [name for name, place in table.columns.items() if place not in used and not table.is_mark(name)]:
        notes.append(f"Left as they are the columns that the model did not learn: {some(others, 20)}.")
    return notes
