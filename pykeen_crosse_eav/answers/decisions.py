"""What people have decided about fills and doubts. It is kept by label, so that it outlasts changes to the facts."""

import collections
import functools
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from ..labels import Fact, Labels


class Decision(NamedTuple):
    """Whether one value belongs in one cell."""

    #: The row's entity, which is empty if the model has none, and the fingerprint of a row that no key names.
    head: str
    fingerprint: str
    relation: str
    #: The model's label of the value, and the exact number or date if that is a range.
    tail: str
    is_right: bool
    number: float | None = None

    @property
    def row(self) -> str:
        """What a table's row is known by."""
        return self.fingerprint or self.head

    @property
    def fact(self) -> Fact:
        """The fact that is decided on. Its head is empty if the model has no entity for the row."""
        return Fact(self.head, self.relation, self.tail)


class Decisions:
    """Some decisions. Of two on the same value in the same cell, the later holds."""

    def __init__(self, decisions: Iterable[Iterable[object]] = ()) -> None:
        made = (Decision._make(fields) for fields in decisions)
        latest = {(decision.row, decision.relation, decision.tail): decision for decision in made}
        self.all = list(latest.values())

    def __len__(self) -> int:
        return len(self.all)

    def lasting(self, before: Labels, after: Labels, retracted: Tensor) -> Decisions:
        """Drop what would keep a trace of some ``(n, 3)`` retracted facts, or of an entity that is gone."""
        if not self.all:
            return self
        lost = set(before.facts(retracted))
        heads = {decision.head for decision in self.all}
        gone = {head for head in heads if head in before.entities.ids and head not in after.entities.ids}
        return Decisions(decision for decision in self.all if decision.head not in gone and decision.fact not in lost)

    def open_doubts(self, doubts: pd.DataFrame, labels: Labels) -> pd.DataFrame:
        """Drop the doubts of facts that were found right."""
        if not (settled := self.facts(are_right=True)):
            return doubts
        relations = map(labels.relations.id_of, doubts["relation"])
        tails = map(labels.tail_label, relations, doubts["tail"], strict=True)
        is_open = [fact not in settled for fact in zip(doubts["head"], doubts["relation"], tails, strict=True)]
        return doubts.loc[is_open].reset_index(drop=True)

    @functools.cached_property
    def by_cell(self) -> dict[tuple[str, str], list[Decision]]:
        """The decisions on each row and relation."""
        cells = collections.defaultdict(list)
        for decision in self.all:
            cells[decision.row, decision.relation].append(decision)
        return dict(cells)

    def facts(self, are_right: bool) -> set[Fact]:
        """Return the facts about entities that were found right, or wrong."""
        return {decision.fact for decision in self.all if decision.head and decision.is_right == are_right}
