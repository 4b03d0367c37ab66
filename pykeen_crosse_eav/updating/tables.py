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
from ..errors import InputError
from ..graph.queries import HEAD, RELATION
from ..graph.traits import ids_of
from ..io.account import Account, counted, some
from ..io.rows import Rows, read_rows
from ..io.sheets import Source
from ..io.words import known_words
from ..labels import Labels
from ..ranking.assembly import are_among
from ..traits import WORD_COLUMNS
from .changes import Change

#: A mean of the same numbers may differ by this share, as it depends on their order.
_ROUNDING = 1e-14


def _heads(rows: Rows, whole: bool) -> list[str | None]:
    """Return each row's label. One without a key is known by its number, which only the whole table can tell."""
    by_place = whole or rows.table.key is None
    return [key or (label if by_place else None) for key, label in zip(rows.keys, rows.table.entities(), strict=True)]


def _part_namesakes(rows: Rows, heads: list[str | None], labels: Labels, true: Tensor) -> None:
    """Where training kept the rows of one name apart, as ``Ada`` and ``Ada (2)``, give each the likeliest of these."""
    places_of = collections.defaultdict(list)
    for place, head in enumerate(heads):
        places_of[head].append(place)
    for head, places in places_of.items():
        numbered = (name for number in itertools.count(2) if (name := f"{head} ({number})") not in places_of)
        if head is None or len(places) == 1 or (second := next(numbered)) not in labels.entities.ids:
            continue
        names = [head, second, *itertools.islice(numbered, len(places) - 2)]
        ids = torch.tensor([labels.entities.ids.get(name, -1) for name in names])
        known = set(labels.frame(true[torch.isin(true[:, HEAD], ids)]).itertuples(index=False, name=None))
        shared = [
            [
                sum((name, r, tail) in known for r, cells in rows.values.items() for tail in cells[place])
                for name in names
            ]
            for place in places
        ]
        for place, chosen in zip(places, scipy.optimize.linear_sum_assignment(shared, maximize=True)[1], strict=True):
            heads[place] = names[chosen]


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
    return pd.DataFrame(facts, columns=["head", "relation", "tail", "number"]).astype({"number": float})


def _settled(rows: Rows, heads: list[str | None], decisions: Decisions) -> pd.DataFrame:
    """Return, as :func:`_cells` does, the values that reviews have given to cells which are blank."""
    places = {head: place for place, head in enumerate(heads) if head is not None}
    facts = [
        (own.head, own.relation, own.tail, own.number)
        for own in decisions.all
        if own.is_right and own.head in places and own.relation in rows.values
        if not rows.values[own.relation][places[own.head]]
    ]
    return pd.DataFrame(facts, columns=["head", "relation", "tail", "number"]).astype({"number": float})


def _has_other_number(cells: pd.DataFrame, known: pd.DataFrame) -> Tensor:
    """Flag the facts whose exact number is none of the known ones of their cell, nor the mean of those."""
    cell = ["head", "relation"]
    means = known.groupby(cell, as_index=False)["number"].mean()
    pairs = cells[[*cell, "number"]].reset_index().merge(pd.concat([known[[*cell, "number"]], means]), on=cell)
    same = pairs["index"][np.isclose(pairs["number_x"], pairs["number_y"], rtol=_ROUNDING, atol=0)]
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


def change_of_table(
    source: Source, labels: Labels, true: Tensor, whole: bool, decisions: Decisions, **reading: Any
) -> tuple[Change, Account]:
    """Compare a table with the ``(n, 3)`` facts that a model knows or has held out.

    :param whole: whether the rows that it lacks are retracted.
    :param decisions: those of reviews. A cell that one has settled is no blank.
    """
    rows = read_rows(source, labels.declaration, labels.relations.ids, entities=labels.entities.ids, **reading)
    heads = _heads(rows, whole)
    _part_namesakes(rows, heads, labels, true)
    cells = pd.concat([_cells(rows, heads), _settled(rows, heads, decisions)], ignore_index=True)
    named = [head for head in heads if head is not None]
    facts, newcomers = labels.extended_triples(cells.iloc[:, :3].itertuples(index=False), named)
    ids = {**labels.entities.ids, **newcomers}
    present = torch.tensor([ids[head] for head in named], dtype=torch.long).unique()

    def of_columns(names: Iterable[str]) -> Tensor:
        return torch.isin(true[:, RELATION], torch.tensor([labels.relations.ids[name] for name in names]))

    of_rows = torch.isin(true[:, HEAD], present)
    retracted = true[of_rows & of_columns(rows.places) & ~are_among(true, facts)]
    words, reworded = _words(rows, heads, labels)
    is_new = ~are_among(facts, true) | _has_other_number(cells, labels.declaration.traits.numbers)
    others = torch.from_numpy(ids_of(pd.Series(sorted(reworded)), ids))
    changed = torch.cat([retracted[:, HEAD], facts[is_new, HEAD], others]).unique()
    is_known = present < labels.schema.num_entities
    is_edited = torch.isin(present[is_known], changed)
    if rows.table.key is None and not whole:
        _require_same_order(is_edited)

    is_read = _are_read(rows, labels, words)
    of_table = {*labels.entities.labels[true[of_columns(rows.places), HEAD].numpy()], *words["head"][is_read]}
    lacking_rows = sorted(of_table.difference(named))
    dropped = [ids[row] for row in lacking_rows if whole]
    if whole:
        is_lacking = torch.isin(true[:, HEAD], torch.tensor(dropped, dtype=torch.long))
        retracted = torch.cat([retracted, true[is_lacking & of_columns({*rows.places, *labels.declaration.columns})]])
        words = words[~words["head"].isin(lacking_rows)]
    # An edited row is answered from all its cells, so none of them stays held out.
    is_added = torch.isin(facts[:, HEAD], changed)
    numbers = cells["number"].to_numpy()[is_added.numpy()]
    change = Change(retracted, facts[is_added], list(newcomers), numbers, present.tolist(), dropped, words)

    account = Account(rows.account)
    counts = {"new": (~is_known).sum(), "edited": is_edited.sum(), "unchanged": (~is_edited).sum()}
    account.append(f"Rows: {', '.join(f'{int(count):,} {kind}' for kind, count in counts.items())}.")
    if len(lacking_rows):
        told = f"{counted(len(lacking_rows), 'row')} that the table lacks: {some(lacking_rows)}."
        account.append(f"Retracted {told}" if whole else f"Kept {told} To retract them, say that the table is whole.")
    if len(named) < len(heads):
        account.append(f"Passed over {counted(len(heads) - len(named), 'row')} without a key.")
    return change, account
