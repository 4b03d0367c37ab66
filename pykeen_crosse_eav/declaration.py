"""What a dataset declares about its attributes and labels."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

lazy from pykeen.triples import CoreTriplesFactory

from .traits import Traits

#: The key of a factory's metadata that holds a :class:`Declaration`, or simply the names of the attributes.
ATTRIBUTES_KEY = "attributes"


@dataclasses.dataclass(frozen=True, repr=False)
class Declaration:
    """A dataset's attributes, by label, so that splitting, restricting and renumbering leave them right."""

    #: For each attribute, the values that are candidates even if training never shows them.
    domains: Mapping[str, Sequence[str]]
    #: The labels that never answer a link. None means the values that training shows in no other role.
    only_values: Sequence[str] | None = None
    #: The attributes whose values are mere words, and not the entities that have the same labels.
    literal: Sequence[str] = ()
    #: For each attribute of numbers or dates, the fields of its ``Scale``.
    scales: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    #: Display names, by label.
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The column of the user's table that names its rows, and the entities of those that it spells otherwise.
    key: str | None = None
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: For each relation that came from a column of that table, the fields of its ``ColumnReading``.
    columns: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    #: Whether that table had a header. None means that there was no table, or that this is not known.
    header: bool | None = None
    #: Where there were several tables: by the name of each, the fields of its ``Structure``.
    tables: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    #: The relations to predict. None means all.
    targets: Sequence[str] | None = None
    #: For each column that words are drawn from, the fields of its ``ColumnReading``. Such a column is no relation.
    texts: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    #: The entities' words and exact numbers. This alone is no JSON data.
    traits: Traits = dataclasses.field(default_factory=Traits, compare=False)

    @classmethod
    def of_factory(cls, factory: CoreTriplesFactory) -> Declaration:
        """Return what a factory's metadata declares."""
        declared = factory.metadata.get(ATTRIBUTES_KEY) or ()
        return declared if isinstance(declared, Declaration) else cls.of_names(declared)

    @classmethod
    def of_names(cls, names: Iterable[str]) -> Declaration:
        """Declare attributes whose domains are the values seen in training."""
        return cls(dict.fromkeys(names, ()))

    def as_data(self) -> dict[str, Any]:
        """Return the fields that are JSON data."""
        return {name: value for name, value in vars(self).items() if name != "traits"}

    def __repr__(self) -> str:
        return f"<{len(self.domains)} attributes>"
