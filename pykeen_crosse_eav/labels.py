"""Between the user's labels and the model's ids."""

import functools
import itertools
from collections.abc import Collection, Iterable, Mapping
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
from .io.frames import as_text
from .io.ranges import Scale

#: The names of a fact's columns.
PARTS = ("head", "relation", "tail")
#: The ids of one fact.
type Ids = tuple[int, int, int]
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
        """``kind`` is what errors call a label, ``names`` are by label, and ``aliases`` map spellings to labels."""
        self.kind = kind
        self.ids = ids
        self.names = names
        self.aliases = aliases
        self.labels = np.empty(max(ids.values(), default=-1) + 1, dtype=object)
        self.labels[list(ids.values())] = list(ids)

    @functools.cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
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
        matches = self._by_spelling.get(spelling_key(label), [])
        if len(matches) > 1:
            raise InputError(f"The {self.kind} {label!r} could be any of {some(map(repr, matches))}.")
        return self.ids[matches[0]] if matches else None

    def id_of(self, label: Any) -> int:
        """Return the id of a label, or raise an error with the nearest labels."""
        if (found := self.find(label)) is None:
            names = [self.names[known] for known in self.ids if known in self.names]
            raise unknown_name(self.kind, label, [*self.ids, *names])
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

    @functools.cached_property
    def possible_keys(self) -> Collection[str]:
        """The labels that may name a table's row. A column of mere values must not be taken for the key."""
        if self.declaration.tables or self.declaration.key is not None:  # The keys are known, and need no finding.
            return self.entities.ids
        return set(self.entities.labels[self.schema.link_entities.numpy()])

    def usual_relations(self) -> list[int]:
        """Return the attributes, or in a graph without any, all links."""
        schema = self.schema
        return (schema.attribute_relations if schema.num_attributes else schema.link_relations).tolist()

    def scale_of(self, relation: int) -> Scale | None:
        """Return how a relation's numbers or dates are read and put into ranges, if it has any."""
        fields = self.declaration.scales.get(self.relations.labels[relation])
        return None if fields is None else Scale(**fields)

    def number_of(self, relation: int, tail: Any) -> float:
        """Return the number or date that a tail spells, for a relation with ranges. Anything else gives NaN."""
        if (scale := self.scale_of(relation)) is None:
            return np.nan
        if isinstance(tail, str) or scale.is_date:
            return float(scale.read([as_text(tail)])[0])
        return float(tail)

    def tail_label(self, relation: int, tail: Any) -> Any:
        """Return the label of a tail: for a number or a date, that of its range."""
        scale = self.scale_of(relation)
        if scale is None or tail in self.values_of(relation).ids:
            return tail
        number = self.number_of(relation, tail)
        return tail if np.isnan(number) else scale.labels(np.array([number]))[0]

    def tail_id(self, relation: int, tail: Any) -> int:
        """Return the id of a relation's tail."""
        return self.values_of(relation).id_of(self.tail_label(relation, tail))

    def triple(self, head: Any, relation: Any, tail: Any) -> Ids:
        """Return the ids of a fact. A part that is None gets 0."""
        head_id = 0 if head is None else self.entities.id_of(head)
        relation_id = 0 if relation is None else self.relations.id_of(relation)
        if tail is None:
            return head_id, relation_id, 0
        tail_id = self.entities.id_of(tail) if relation is None else self.tail_id(relation_id, tail)
        return head_id, relation_id, tail_id

    def triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the ``(n, 3)`` ids of facts."""
        return _as_tensor([self.triple(*fact) for fact in facts])

    def evaluation_triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the distinct ids of facts. A value outside its attribute's domain is kept, to count as a miss."""
        triples = set()
        for head, relation, tail in facts:
            head_id, relation_id, _ = self.triple(head, relation, None)
            label = self.tail_label(relation_id, tail)
            values = self.values_of(relation_id)
            if (tail_id := values.find(label)) is None:
                tail_id = values.id_of(label) if values is self.entities else self._id_outside(values, label)
            triples.add((head_id, relation_id, tail_id))
        return _as_tensor(sorted(triples))

    def _id_outside(self, values: Vocabulary, label: Any) -> int:
        """Return an id that is none of some values': that of the label, or else any."""
        if label in self.entities.ids:
            return self.entities.ids[label]
        inside = set(values.ids.values())
        return next(other for other in itertools.count() if other not in inside)

    def found_triples(self, facts: Iterable[Iterable[Any]]) -> Tensor:
        """Return the ``(n, 3)`` ids of facts, with -1 for a label that is not known."""
        triples = []
        for head, relation, tail in facts:
            relation_id = self.relations.id_of(relation)
            label = self.tail_label(relation_id, tail)
            head_id = self.entities.find(head)
            if (tail_id := self.values_of(relation_id).find(label)) is None:
                tail_id = self.entities.ids.get(label, -1)  # A held-out fact may have a value outside the domain.
            triples.append((-1 if head_id is None else head_id, relation_id, tail_id))
        return _as_tensor(triples)

    def extended_triples(
        self, facts: Iterable[Iterable[Any]], entities: Iterable[str] = ()
    ) -> tuple[Tensor, dict[str, int]]:
        """Return the ids of facts that may name new entities and values, and the ids that these get.

        :param entities: further labels, which get an id even if no fact names them.
        """
        extension = _Extension(self)
        for label in entities:
            extension.id_of(label)
        return _as_tensor([extension.triple(*fact) for fact in facts]), extension.newcomers

    def name(self, label: str, relation: str | None = None) -> str:
        """Return a label's display name. Name the relation of a tail: a literal value is no entity, and has none."""
        return label if relation in self.declaration.literal else self.declaration.names.get(label, label)

    def named(self, fact: Fact) -> Fact:
        """Return a fact in display names."""
        return Fact(self.name(fact.head), self.name(fact.relation), self.name(fact.tail, fact.relation))

    def frame(self, triples: Tensor, **columns: Tensor) -> pd.DataFrame:
        """Return the labels of ``(n, 3)`` ids, with further columns."""
        heads, relations, tails = triples.numpy().T
        labels = (self.entities.labels[heads], self.relations.labels[relations], self.entities.labels[tails])
        texts = {name: pd.array(part, _TEXT) for name, part in zip(PARTS, labels, strict=True)}
        return pd.DataFrame(texts | {name: column.numpy() for name, column in columns.items()}, copy=False)

    def fact(self, triple: Ids) -> Fact:
        """Return the labels of one fact."""
        head, relation, tail = triple
        return Fact(self.entities.labels[head], self.relations.labels[relation], self.entities.labels[tail])

    def facts(self, triples: Tensor) -> list[Fact]:
        """Return the labels of ``(n, 3)`` ids."""
        return list(map(self.fact, triples.tolist()))

    def with_names(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add the columns ``head_name`` and ``tail_name``, if there are display names."""
        if not self.declaration.names:
            return frame
        tails = list(map(self.name, frame["tail"], frame["relation"], strict=True))
        return frame.assign(head_name=list(map(self.name, frame["head"])), tail_name=tails)


class _Extension:
    """Numbers facts, and gives each new label the next free id."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        #: The ids of the new labels.
        self.newcomers: dict[str, int] = {}
        #: The same for new values, by relation and spelling.
        self._new_values: dict[tuple[int, str], int] = {}
        self._relation_id = functools.cache(labels.relations.id_of)
        self._tail_id = functools.lru_cache(maxsize=None, typed=True)(self._find_tail)

    def id_of(self, label: str) -> int:
        """Return the id of exactly this label. A new entity may well be spelt like another."""
        known = self._labels.entities
        if label in known.ids:
            return known.ids[label]
        return self.newcomers.setdefault(label, len(known.labels) + len(self.newcomers))

    def triple(self, head: Any, relation: Any, tail: Any) -> Ids:
        """Return the ids of a fact, whose relation must be a known one."""
        relation_id = self._relation_id(relation)
        return self._entity_id(head), relation_id, self._tail_id(relation_id, tail)

    def _entity_id(self, entity: Any) -> int:
        label = str(as_text(entity))
        return self.id_of(self._labels.entities.aliases.get(label, label))

    def _find_tail(self, relation: int, tail: Any) -> int:
        labels = self._labels
        values = labels.values_of(relation)
        if values is labels.entities:
            return self._entity_id(tail)
        label = str(as_text(labels.tail_label(relation, tail)))
        if (found := values.find(label)) is not None:
            return found
        key = (relation, spelling_key(label))
        if key not in self._new_values:
            self._new_values[key] = self.id_of(label) if labels.schema.is_literal[relation] else self._entity_id(label)
        return self._new_values[key]


def _as_tensor(triples: list[Ids]) -> Tensor:
    return torch.tensor(triples, dtype=torch.long).view(-1, 3)
