"""Apply a change to the known facts, the held-out ones and their labels."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..datasets.factories import VerbatimTriplesFactory
from ..declaration import ATTRIBUTES_KEY, Declaration
from ..errors import InputError
from ..graph.origins import NEW
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.schema import Schema, slots_of
from ..io.account import counted, some
from ..labels import PARTS, Labels
from ..ranking.assembly import are_among, unseen
from ..traits import NUMBER_COLUMNS, Traits

#: The columns of a fact that hold entities.
ENDS = [HEAD, TAIL]


def are_true(facts: Tensor, true: Tensor) -> list[bool]:
    """Flag those of ``(n, 3)`` facts that are among the true ones. An id of -1 is a label that is not known."""
    return ((facts >= 0).all(dim=1) & are_among(facts.clamp_min(0), true)).tolist()


class Change(NamedTuple):
    """Facts to retract, and then facts to add. The ids of new labels follow the model's own."""

    retracted: Tensor
    added: Tensor
    new_labels: Sequence[str]
    #: The exact number that each added fact stands for, or NaN.
    numbers: np.ndarray
    #: The entities that stay even without a fact, and those that go unless they have one.
    kept: Sequence[int] = ()
    dropped: Sequence[int] = ()
    #: The words of all entities, as :class:`Traits` holds them. None leaves them as they are.
    words: pd.DataFrame | None = None

    @classmethod
    def of_facts(
        cls, labels: Labels, true: Tensor, added: Sequence[Sequence[Any]], retracted: Sequence[Sequence[Any]]
    ) -> Self:
        """Read labelled facts. Those to retract must be among the ``(n, 3)`` true ones: a typo must not pass."""
        lost = labels.found_triples(retracted)
        if strange := [fact for fact, is_true in zip(retracted, are_true(lost, true), strict=True) if not is_true]:
            raise InputError(
                f"Nothing was changed, as the model does not have {counted(len(strange), 'fact')} of those to "
                f"retract: {some(repr(tuple(map(str, fact))) for fact in strange)}."
            )
        gained, newcomers = labels.extended_triples(added)
        relations = gained[:, RELATION].tolist()
        numbers = [labels.number_of(relation, fact[TAIL]) for relation, fact in zip(relations, added, strict=True)]
        return cls(lost, gained, list(newcomers), np.array(numbers, dtype=float))

    @classmethod
    def of_new_rows(cls, labels: Labels, facts: Tensor, count: int) -> Self:
        """Add ``(n, 3)`` facts about so many entities that have no label, and give each one that is free."""
        numbered = (f"new row {row}" for row in itertools.count())
        free = (label for label in numbered if label not in labels.entities.ids)
        return cls(facts[:0], facts, list(itertools.islice(free, count)), np.full(len(facts), np.nan))


class Revision(NamedTuple):
    """The facts after a change. Entities are numbered anew, in the order that they had."""

    training: CoreTriplesFactory
    held_out: Tensor | None
    #: Each entity's former id, or ``NEW``.
    origins: Tensor
    #: The ``(n, 3)`` facts that were known and are no longer, by the former ids, and the reverse by the present ones.
    lost: Tensor
    gained: Tensor


def renumbered(facts: Tensor, ids: Tensor) -> Tensor:
    """Give the entities of ``(n, 3)`` facts other ids."""
    return torch.stack([ids[facts[:, HEAD]], facts[:, RELATION], ids[facts[:, TAIL]]], dim=1)


def _value_pairs(facts: Tensor) -> Tensor:
    """Return facts without their heads, so that those of one relation and tail are equal."""
    return facts * torch.tensor([0, 1, 1])


def _lost_pairs(change: Change, remaining: Tensor) -> Tensor:
    """Return the relations and tails of retracted facts that no remaining fact has, as facts without a head."""
    pairs = _value_pairs(change.retracted)
    return pairs[~are_among(pairs, _value_pairs(remaining))]


def _domains(schema: Schema, lost_pairs: Tensor) -> Tensor:
    """Return each attribute with each of its values, as facts without a head. A value goes with its last holder."""
    relations = schema.domains.spread(schema.attribute_relations)
    pairs = torch.stack([torch.zeros_like(relations), relations, schema.domains.items], dim=1)
    return pairs[~are_among(pairs, lost_pairs)]


def _without_spellings(reading: Mapping[str, Any], lost: set[str]) -> Mapping[str, Any]:
    """Take some values out of the fields of a ``ColumnReading``."""
    spellings = {text: label for text, label in reading.get("spellings", {}).items() if label not in lost}
    return {**reading, "spellings": spellings, "meant": [text for text in reading.get("meant", ()) if text not in lost]}


def _traits(traits: Traits, change: Change, names: np.ndarray, relations: np.ndarray, gone: set[str]) -> Traits:
    """Return the words and the exact numbers after a change. ``names`` and ``relations`` are the labels by id."""
    parts = list(PARTS)

    def labelled(facts: Tensor) -> pd.DataFrame:
        ids = facts.numpy()
        return pd.DataFrame(
            {"head": names[ids[:, HEAD]], "relation": relations[ids[:, RELATION]], "tail": names[ids[:, TAIL]]}
        )

    added = labelled(change.added).assign(number=change.numbers).dropna().drop_duplicates()
    replaced = pd.MultiIndex.from_frame(pd.concat([labelled(change.retracted), added[parts]]))
    lasting = traits.numbers[~pd.MultiIndex.from_frame(traits.numbers[parts]).isin(replaced)]
    numbers = pd.concat([part.astype(NUMBER_COLUMNS) for part in (lasting, added)], ignore_index=True)
    words = traits.words if change.words is None else change.words
    return dataclasses.replace(traits, words=words[~words["head"].isin(gone)], numbers=numbers)


def _declaration(labels: Labels, change: Change, names: np.ndarray, remaining: Tensor, gone: set[str]) -> Declaration:
    """Return the declaration without a trace of the labels that are gone."""
    former = labels.declaration
    schema = labels.schema
    relations = labels.relations.labels
    lost_pairs = _lost_pairs(change, remaining)
    domains: dict[str, list[str]] = {name: [] for name in schema.names}
    for _, relation, value in _domains(schema, lost_pairs).tolist():
        if names[value] not in gone:
            domains[relations[relation]].append(names[value])
    columns = dict(former.columns)
    for relation in lost_pairs[:, RELATION].unique().tolist():
        if (name := relations[relation]) in columns:
            lost_values = lost_pairs[lost_pairs[:, RELATION] == relation, TAIL].tolist()
            columns[name] = _without_spellings(columns[name], set(names[lost_values]))
    # A schema takes those that are a head or the end of a link off this list.
    new_values = set(range(schema.num_entities, len(names))) & set(change.added[:, TAIL].tolist())
    only_values = {*schema.only_values.tolist(), *new_values}.difference(change.kept)
    return dataclasses.replace(
        former,
        domains=domains,
        only_values=[label for label in names[sorted(only_values)] if label not in gone],
        names={
            label: name for label, name in former.names.items() if label not in gone or label in labels.relations.ids
        },
        aliases={alias: label for alias, label in former.aliases.items() if label not in gone},
        columns=columns,
        traits=_traits(former.traits, change, names, relations, gone),
    )


def revise(training: CoreTriplesFactory, held_out: Tensor | None, labels: Labels, change: Change) -> Revision:
    """Apply a change. A label of a retracted fact goes with it, unless another fact, known or held out, names it."""
    names = np.concatenate([labels.entities.labels, np.array(change.new_labels, dtype=object)])
    former = training.mapped_triples
    is_lost = are_among(former, unseen(change.retracted, change.added))
    gained = unseen(change.added, former)
    known = torch.cat([former[~is_lost], gained])
    held = known[:0] if held_out is None else held_out
    held = held[~are_among(held, torch.cat([change.retracted, change.added]))]
    remaining = torch.cat([known, held])

    stays = torch.ones(len(names), dtype=torch.bool)
    stays[change.retracted[:, ENDS]] = False
    stays[list(change.dropped)] = False
    stays[remaining[:, ENDS]] = True
    stays[list(change.kept)] = True
    origins = stays.nonzero()[:, 0]
    ids = slots_of(origins, len(names))
    declaration = _declaration(labels, change, names, remaining, set(names[~stays.numpy()]))
    entities = dict(zip(names[origins.numpy()], range(len(origins)), strict=True))
    inverses = training.create_inverse_triples
    metadata = {ATTRIBUTES_KEY: declaration}
    return Revision(
        training=VerbatimTriplesFactory(renumbered(known, ids), entities, labels.relations.ids, inverses, metadata),
        held_out=None if held_out is None else renumbered(held, ids),
        origins=origins.masked_fill(origins >= len(labels.entities.labels), NEW),
        lost=former[is_lost],
        gained=renumbered(gained, ids),
    )
