"""Find the fills for a user's table: from its cells to ids, and from the answers back to its cells."""

import contextlib
import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from .answers.applicability import Verdict
from .answers.rows import UNKNOWN, Column, DistinctRows, Filled, RowAnswerer, places_by_row
from .answers.tally import Tally, account_of
from .errors import InputError
from .graph.queries import TAIL
from .graph.traits import EntityTraits, bags_of
from .io.account import Account, counted, some
from .io.rows import Rows, read_rows
from .io.sheets import Source
from .io.tables import Table
from .io.words import known_words
from .io.writing import Fill, closed_cells
from .kernels.segments import Segments, offsets_of
from .labels import Labels, Vocabulary


class Filling(NamedTuple):
    """A table as it was read, its fills, and what became of each column's blanks."""

    table: Table
    fills: list[Fill]
    tallies: dict[str, Tally]
    account: Account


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


def _fills(filled: Filled, copies: np.ndarray, body: np.ndarray, place: int, labels: Labels) -> list[Fill]:
    """Return the fills of one column for the sheet's rows ``body``, which are these copies of the distinct rows."""
    answers = filled.answers
    places = places_by_row(answers.rows, len(filled.is_blank)).select(torch.from_numpy(copies))
    answers = answers.take(places.items)
    numbers = np.full(len(places.items), np.nan) if filled.numbers is None else filled.numbers[places.items.numpy()]
    parts = (
        body[places.rows().numpy()].tolist(),
        labels.entities.labels[answers.triples[:, TAIL].numpy()].tolist(),
        answers.probabilities.tolist(),
        (~filled.is_blank[answers.rows.numpy()]).tolist(),
        [None if math.isnan(number) else number for number in numbers.tolist()],
    )
    return [Fill(row, place, *rest) for row, *rest in zip(*parts, strict=True)]


def _tally(filled: Filled, unseen: int, copies: np.ndarray, is_closed: np.ndarray) -> Tally:
    is_blank = filled.is_blank[copies]
    verdicts = np.where(is_closed, Verdict.CLOSED, filled.verdicts[copies])
    has_gained = np.isin(copies, filled.answers.rows.numpy()) & ~is_blank & ~is_closed
    return Tally(verdicts[is_blank], int(has_gained.sum()), unseen)


def _chosen_columns(rows: Rows, wanted: Collection[str] | None, targets: Collection[str] | None) -> list[str]:
    if wanted is None and targets is not None:
        wanted = [name for name in targets if name in rows.places] or targets
    if absent := [name for name in wanted or () if name not in rows.places]:
        raise InputError(f"{rows.table.sheet.name} has no column {some(map(repr, absent))} to fill. Add an empty one.")
    return sorted((name for name in rows.places if wanted is None or name in wanted), key=rows.places.__getitem__)


def find_fills(
    source: Source,
    labels: Labels,
    answerer: RowAnswerer,
    wanted: Sequence[str] | None,
    least: float,
    append: bool,
    **reading: Any,
) -> Filling:
    """Read a table, and answer each row from its own cells.

    :param wanted: the labels of the relations to fill. None means the targets, or else all that the table has.
    :param least: the least probability of a fill.
    :param append: whether a list that holds something may gain values.
    """
    rows = read_rows(source, labels.declaration, labels.relations.ids, entities=labels.entities.ids, **reading)
    relations = {name: labels.relations.ids[name] for name in _chosen_columns(rows, wanted, labels.declaration.targets)}
    distinct = _distinct_rows(rows, labels, answerer.answerer.scorer.graph.traits)
    filled = answerer.fill(distinct, list(relations.values()), least, append)
    closed = closed_cells(source, rows.table, encoding=reading.get("encoding", "utf-8"))
    closed_rows, closed_columns = np.array(list(closed), dtype=int).reshape(-1, 2).T
    body = np.array(rows.table.body)
    fills = []
    tallies = {}
    for name, relation in relations.items():
        place = rows.places[name]
        is_closed = np.isin(body, closed_rows[closed_columns == place])
        fills += _fills(filled[relation], distinct.copies[~is_closed], body[~is_closed], place, labels)
        tallies[name] = _tally(filled[relation], distinct.count_unseen(relation), distinct.copies, is_closed)
    account = Account([*rows.account, *account_of(tallies), *_notes(rows, distinct, labels, relations)])
    return Filling(rows.table, fills, tallies, account)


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
    beside = [table.key, *map(table.find_column, rows.texts)]
    used = {*rows.places.values(), *(table.columns[name] for name in beside if name is not None)}
    if others := [name for name, place in table.columns.items() if place not in used and not table.is_mark(name)]:
        notes.append(f"Left as they are the columns that the model did not learn: {some(others, 20)}.")
    return notes
