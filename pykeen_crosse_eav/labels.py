"""Between the user's labels and the model's ids."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from .declaration import Declaration
from .errors import InputError, unknown_name
from .graph.schema import Schema, label_maps
from .io.account import some, spelling_key
from .io.ranges import Scale
from .io.sheets import as_text

#: Looking the type up by its name takes longer than making a short column.
_TEXT = pd.api.types.pandas_dtype("str")


class Fact(NamedTuple):
    """The labels of a fact, in its stored direction."""

    head: str
    relation: str
    tail: str


class Vocabulary:
    """Labels of one kind. A label is found as written, or else by a spelling or a display name that only it has."""

    def __init__(self, kind: str, ids: Mapping[str, int], names: Mapping[str, str], aliases: Mapping[str, str]) -> None:
        self.kind = kind
        self.ids = ids
        self.names = names
        self.aliases = aliases
        self.labels = np.empty(max(ids.values(), default=-1) + 1, dtype=object)
        self.labels[list(ids.values())] = list(ids)

    @functools.cached_property
    def _loosely(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for label in self.ids:
            for key in {spelling_key(label), spelling_key(self.names.get(label, label))}:
                found.setdefault(key, []).append(label)
        return found

    def find(self, label: Any) -> int | None:
        """Return the id of a label, or None."""
        label = str(as_text(label))
        label = self.aliases.get(label, label)
        if label in self.ids:
            return self.ids[label]
        matches = self._loosely.get(spelling_key(label), [])
        if len(matches) > 1:
            raise InputError(f"The {self.kind} {label!r} could be any of {some(map(repr, matches))}.")
        return self.ids[matches[0]] if matches else None

    def id_of(self, label: Any) -> int:
        """Return the id of a label, or raise an error with the nearest labels."""
        if (found := self.find(label)) is None:
            raise unknown_name(self.kind, label, [*self.ids, *(self.names[k] for k in self.ids if k in self.names)])
        return found


class Labels:
    """The labels of a graph's entities, values and relations."""

    def __init__(self, training: CoreTriplesFactory, schema: Schema) -> None:
        self.declaration = Declaration.of_factory(training)
        self.schema = schema
        entity_ids, relation_ids = label_maps(training)
        self.entities = Vocabulary("entity", entity_ids, self.declaration.names, self.declaration.aliases)
        self.relations = Vocabulary("relation", relation_ids, self.declaration.names, {})
        self._values: dict[int, Vocabulary] = {}

    def values_of(self, relation: int) -> Vocabulary:
        """Return what may be the tail of a relation."""
        if (attribute := int(self.schema.attribute_of[relation])) < 0:
            return self.entities
        if relation not in self._values:
            ids = self.schema.domain(attribute).tolist()
            names = {} if self.schema.is_literal[relation] else self.declaration.names
            kind = f"value of {self.relations.labels[relation]!r}"
            self._values[relation] = Vocabulary(kind, dict(zip(self.entities.labels[ids], ids, strict=True)), names, {})
        return self._values[relation]

    def number_of(self, relation: int, tail: Any) -> float:
        """Return the number or date that a tail spells, for a relation with ranges. Anything else gives NaN."""
        fields = self.declaration.scales.get(self.relations.labels[relation])
        if fields is None:
            return np.nan
        scale = Scale(**fields)
        return float(scale.read([as_text(tail)])[0] if isinstance(tail, str) or scale.is_date else tail)

    def tail_label(self, relation: int, tail: Any) -> Any:
        """Return the label of a tail: for a number or a date, that of its range."""
        fields = self.declaration.scales.get(self.relations.labels[relation])
        if fields is None or tail in self.values_of(relation).ids:
            return tail
        number = self.number_of(relation, tail)
        return tail if np.isnan(number) else Scale(**fields).labels(np.array([number]))[0]

    def tail_id(self, relation: int, tail: Any) -> int:
        """Return the id of a relation's tail."""
        return self.values_of(relation).id_of(self.tail_label(relation, tail))

    def triple(self, head: Any, relation: Any, tail: Any) -> tuple[int, int, int]:
        """Return the ids of a fact. A part that is None gets 0."""
        h = 0 if head is None else self.entities.id_of(head)
        r = 0 if relation is None else self.relations.id_of(relation)
        t = 0 if tail is None else self.entities.id_of(tail) if relation is None else self.tail_id(r, tail)
        return h, r, t

    def triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the ``(n, 3)`` ids of facts."""
        return torch.tensor([self.triple(*fact) for fact in facts], dtype=torch.long).view(-1, 3)

    def evaluation_triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the distinct ids of facts. A value outside its attribute's domain is kept, to count as a miss."""
        rows = []
        for head, relation, tail in facts:
            h, r, _ = self.triple(head, relation, None)
            if (t := self.values_of(r).find(label := self.tail_label(r, tail))) is None:
                is_link = self.values_of(r) is self.entities
                t = self.entities.id_of(label) if is_link else self._outside(r, label)
            rows.append((h, r, t))
        return torch.tensor(sorted(set(rows)), dtype=torch.long).view(-1, 3)

    def _outside(self, relation: int, label: Any) -> int:
        inside = set(self.values_of(relation).ids.values())
        return self.entities.ids.get(label, next(i for i in range(len(inside) + 1) if i not in inside))

    def found_triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the ``(n, 3)`` ids of facts, with -1 for a label that is not known."""
        rows = []
        for head, relation, tail in facts:
            r = self.relations.id_of(relation)
            label = self.tail_label(r, tail)
            h = self.entities.find(head)
            t = self.values_of(r).find(label)
            # A held-out fact may have a value that is outside the domain.
            rows.append((-1 if h is None else h, r, self.entities.ids.get(label, -1) if t is None else t))
        return torch.tensor(rows, dtype=torch.long).view(-1, 3)

    def extended_triples(
        self, facts: Iterable[Iterable[Any]], entities: Iterable[str] = ()
    ) -> tuple[Tensor, dict[str, int]]:
        """Return the ids of facts that may name new entities and values, and the ids that these get.

        :param entities: further labels, which get an id even if no fact names them.
        """
        newcomers: dict[str, int] = {}
        new_values: dict[tuple[int, str], int] = {}

        def id_of(label: str) -> int:
            if label in self.entities.ids:
                return self.entities.ids[label]
            return newcomers.setdefault(label, len(self.entities.labels) + len(newcomers))

        def entity(label: Any) -> int:
            # Not loosely: a new entity may well have the name of another.
            label = str(as_text(label))
            return id_of(self.entities.aliases.get(label, label))

        @functools.lru_cache(maxsize=None, typed=True)
        def tail_id(relation: int, tail: Any) -> int:
            if self.values_of(relation) is self.entities:
                return entity(tail)
            label = str(as_text(self.tail_label(relation, tail)))
            if (found := self.values_of(relation).find(label)) is not None:
                return found
            if (key := (relation, spelling_key(label))) not in new_values:
                new_values[key] = id_of(label) if self.schema.is_literal[relation] else entity(label)
            return new_values[key]

        for label in entities:
            id_of(label)
        relation_id = functools.cache(self.relations.id_of)
        rows = []
        for head, relation, tail in facts:
            r = relation_id(relation)
            rows.append((entity(head), r, tail_id(r, tail)))
        return torch.tensor(rows, dtype=torch.long).view(-1, 3), newcomers

    def name(self, label: str, relation: str | None = None) -> str:
        """Return a label's display name. Name the relation of a tail: a literal value is no entity, and has none."""
        return label if relation in self.declaration.literal else self.declaration.names.get(label, label)

    def named(self, fact: Fact) -> Fact:
        """Return a fact in display names."""
        return Fact(self.name(fact.head), self.name(fact.relation), self.name(fact.tail, fact.relation))

    def frame(self, triples: Tensor, **columns: Tensor) -> pd.DataFrame:
        """Return the labels of ``(n, 3)`` ids, with further columns."""
        heads, relations, tails = triples.numpy().T
        labels = self.entities.labels[heads], self.relations.labels[relations], self.entities.labels[tails]
        texts = {name: pd.array(part, _TEXT) for name, part in zip(("head", "relation", "tail"), labels, strict=True)}
        return pd.DataFrame(texts | {name: column.numpy() for name, column in columns.items()}, copy=False)

    def facts(self, triples: Tensor) -> list[Fact]:
        """Return the labels of ``(n, 3)`` ids."""
        entities = self.entities.labels
        relations = self.relations.labels
        return [Fact(entities[head], relations[relation], entities[tail]) for head, relation, tail in triples.tolist()]

    def with_names(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add the columns ``head_name`` and ``tail_name``, if there are display names."""
        if not self.declaration.names:
            return frame
        tails = list(map(self.name, frame["tail"], frame["relation"], strict=True))
        return frame.assign(head_name=list(map(self.name, frame["head"])), tail_name=tails)
