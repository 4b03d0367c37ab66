"""Find what a user has changed in a table."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize
import torch
from torch import Tensor

from ..answers.decisions import Decisions
from ..answers.distinct_rows import ROUNDING
from ..errors import InputError
from ..graph.queries import HEAD, RELATION
from ..graph.traits import ids_of
from ..io.account import Account, counted, some
from ..io.paths import Source
from ..io.rows import Rows, read_rows
from ..io.words import known_words
from ..labels import PARTS, Labels
from ..ranking.assembly import are_among
from ..traits import WORD_COLUMNS
from .changes import Change


def _heads(rows: Rows, whole: bool) -> list[str | None]:
    """Return each row's label. One without a key is known by its number, which only the whole table can tell."""
    by_place = whole or rows.table.key is None
    return [key or (label if by_place else None) for key, label in zip(rows.keys, rows.table.entities(), strict=True)]


def _matched(rows: Rows, places: list[int], names: list[str], labels: Labels, true: Tensor) -> list[str]:
    """Give the rows at some places one each of as many names, so that they share the most values with their facts."""
    ids = torch.tensor([labels.entities.ids.get(name, -1) for name in names])
    known = set(labels.facts(true[torch.isin(true[:, HEAD], ids)]))
    shared = []
    for place in places:
        values = [(relation, tail) for relation, cells in rows.values.items() for tail in cells[place]]
        shared.append([sum((name, *value) in known for value in values) for name in names])
    _, chosen = scipy.optimize.linear_sum_assignment(shared, maximize=True)
    return [names[choice] for choice in chosen]


def _part_namesakes(rows: Rows, heads: list[str | None], labels: Labels, true: Tensor) -> None:
    """Where training kept the rows of one name apart, as ``Ada`` and ``Ada (2)``, give each the likeliest of these."""
    places_of = collections.defaultdict(list)
    for place, head in enumerate(heads):
        places_of[head].append(place)
    for head, places in places_of.items():
        if head is None or len(places) == 1:
            continue
        numbered = (name for number in itertools.count(2) if (name := f"{head} ({number})") not in places_of)
        names = [head, *itertools.islice(numbered, len(places) - 1)]
        if names[1] in labels.entities.ids:
            for place, name in zip(places, _matched(rows, places, names, labels, true), strict=True):
                heads[place] = name


def _as_frame(facts: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(facts, columns=[*PARTS, "number"]).astype({"number": float})


def _cells(rows: Rows, heads: list[str | None]) -> pd.DataFrame:
    """Return the facts in the cells, each with the exact number of its cell."""
    no_numbers = np.full(len(heads), np.nan)
    facts = [
        (head, relation, tail, number)
        for relation, cells in rows.values.items()
        for head, cell, number in zip(heads, cells, rows.numbers.get(relation, no_numbers), strict=True)
        for tail in cell
        if head is not None
    ]
    return _as_frame(facts)


def _settled(rows: Rows, heads: list[str | None], decisions: Decisions) -> pd.DataFrame:
    """Return, as :func:`_cells` does, the values that reviews have given to cells which are blank."""
    places = {head: place for place, head in enumerate(heads) if head is not None}
    facts = [
        (*decision.fact, decision.number)
        for decision in decisions.all
        if decision.is_right and decision.head in places and decision.relation in rows.values
        if not rows.values[decision.relation][places[decision.head]]
    ]
    return _as_frame(facts)


def _has_other_number(cells: pd.DataFrame, known: pd.DataFrame) -> Tensor:
    """Flag the facts whose exact number is none of the known ones of their cell, nor the mean of those."""
    cell = ["head", "relation"]
    means = known.groupby(cell, as_index=False)["number"].mean()
    pairs = cells[[*cell, "number"]].reset_index().merge(pd.concat([known[[*cell, "number"]], means]), on=cell)
    same = pairs["index"][np.isclose(pairs["number_x"], pairs["number_y"], rtol=ROUNDING, atol=0)]
    return torch.tensor((cells["number"].notna() & ~cells.index.isin(same)).to_numpy())


def _are_read(rows: Rows, labels: Labels, words: pd.DataFrame) -> np.ndarray:
    """Flag the entities' words that come from a column which the table has."""
    vocabulary = labels.declaration.traits.vocabulary
    return np.array([column in rows.texts for column, _ in vocabulary], dtype=bool)[words["word"].to_numpy()]


def _words(rows: Rows, heads: list[str | None], labels: Labels) -> tuple[pd.DataFrame, set[str]]:
    """Return the words of all entities, and the labels of those that had others."""
    traits = labels.declaration.traits
    is_replaced = traits.words["head"].isin(heads) & _are_read(rows, labels, traits.words)
    found = known_words(heads, rows.texts, traits.vocabulary).dropna().astype(WORD_COLUMNS).drop_duplicates()
    differing = pd.concat([traits.words[is_replaced].drop_duplicates(), found]).drop_duplicates(keep=False)
    return pd.concat([traits.words[~is_replaced], found], ignore_index=True), set(differing["head"])


def _require_same_order(is_changed: Tensor) -> None:
    if 2 * int(is_changed.sum()) > len(is_changed):
        raise InputError(
            "The table has no key, so its rows are known by their place, and most differ from those that the model "
            "has there. If it is to replace the model's table, say that it is the whole one."
        )


def _are_of_columns(facts: Tensor, names: Iterable[str], labels: Labels) -> Tensor:
    return torch.isin(facts[:, RELATION], torch.tensor([labels.relations.ids[name] for name in names]))


def _lacking_rows(rows: Rows, heads: list[str], labels: Labels, true: Tensor, words: pd.DataFrame) -> list[str]:
    """Return the entities that have a value or a word in one of the table's columns, but no row in it."""
    with_values = labels.entities.labels[true[_are_of_columns(true, rows.places, labels), HEAD].numpy()]
    with_words = words["head"][_are_read(rows, labels, words)]
    return sorted({*with_values, *with_words}.difference(heads))


def _account_of_rows(num_new: int, is_edited: Tensor, lacking: list[str], whole: bool, num_keyless: int) -> list[str]:
    num_edited = int(is_edited.sum())
    lines = [f"Rows: {num_new:,} new, {num_edited:,} edited, {len(is_edited) - num_edited:,} unchanged."]
    if lacking:
        told = f"{counted(len(lacking), 'row')} that the table lacks: {some(lacking)}."
        lines.append(f"Retracted {told}" if whole else f"Kept {told} To retract them, say that the table is whole.")
    if num_keyless:
        lines.append(f"Passed over {counted(num_keyless, 'row')} without a key.")
    return lines


def change_of_table(
    source: Source, labels: Labels, true: Tensor, whole: bool, decisions: Decisions, **reading: Any
) -> tuple[Change, Account]:
    """Compare a table with the ``(n, 3)`` facts that a model knows or has held out.

    :param whole: whether the rows that it lacks are retracted.
    :param decisions: those of reviews. A cell that one has settled is no blank.
    """
    rows = read_rows(source, labels.declaration, labels.relations.ids, entities=labels.possible_keys, **reading)
    heads = _heads(rows, whole)
    _part_namesakes(rows, heads, labels, true)
    cells = pd.concat([_cells(rows, heads), _settled(rows, heads, decisions)], ignore_index=True)
    named = [head for head in heads if head is not None]
    facts, newcomers = labels.extended_triples(cells.iloc[:, :3].itertuples(index=False), named)
    ids = {**labels.entities.ids, **newcomers}
    present = torch.tensor([ids[head] for head in named], dtype=torch.long).unique()

    is_in_table = torch.isin(true[:, HEAD], present) & _are_of_columns(true, rows.places, labels)
    retracted = true[is_in_table & ~are_among(true, facts)]
    words, reworded = _words(rows, heads, labels)
    is_new = ~are_among(facts, true) | _has_other_number(cells, labels.declaration.traits.numbers)
    reworded_ids = torch.from_numpy(ids_of(pd.Series(sorted(reworded)), ids))
    changed = torch.cat([retracted[:, HEAD], facts[is_new, HEAD], reworded_ids]).unique()
    known_rows = present[present < labels.schema.num_entities]
    is_edited = torch.isin(known_rows, changed)
    if rows.table.key is None and not whole:
        _require_same_order(is_edited)

    lacking = _lacking_rows(rows, named, labels, true, words)
    dropped = [ids[row] for row in lacking] if whole else []
    if whole:
        is_dropped = torch.isin(true[:, HEAD], torch.tensor(dropped, dtype=torch.long))
        is_cell = _are_of_columns(true, {*rows.places, *labels.declaration.columns}, labels)
        retracted = torch.cat([retracted, true[is_dropped & is_cell]])
        words = words[~words["head"].isin(lacking)]
    # An edited row is answered from all its cells, so none of them stays held out.
    is_added = torch.isin(facts[:, HEAD], changed)
    numbers = cells["number"].to_numpy()[is_added.numpy()]
    change = Change(retracted, facts[is_added], list(newcomers), numbers, present.tolist(), dropped, words)
    told = _account_of_rows(len(present) - len(known_rows), is_edited, lacking, whole, len(heads) - len(named))
    return change, Account([*rows.account, *told])
