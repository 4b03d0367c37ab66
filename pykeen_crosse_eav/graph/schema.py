"""Which relations are attributes, and what may answer each kind of query."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pykeen.triples import CoreTriplesFactory, TriplesFactory
from torch import Tensor

from ..declaration import Declaration
from ..errors import InputError, look_up
from ..kernels.known import Known
from ..kernels.segments import Segments, offsets_of

AttributeHint = str | Sequence[str | int] | None


def slots_of(members: Tensor, size: int) -> Tensor:
    """Return, for each number below ``size``, its place among ``members`` or -1."""
    slots = torch.full((size,), -1)
    slots[members] = torch.arange(len(members))
    return slots


def label_maps(factory: CoreTriplesFactory) -> tuple[Mapping[str, int], Mapping[str, int]]:
    """Return the ids of entities and of relations by label. Without labels, an id's digits are its label."""
    if isinstance(factory, TriplesFactory):
        return factory.entity_to_id, factory.relation_to_id
    return {str(i): i for i in range(factory.num_entities)}, {str(i): i for i in range(factory.real_num_relations)}


def _distinct_per_relation(triples: Tensor, column: int, num_entities: int) -> tuple[Tensor, Tensor]:
    keys = (triples[:, 1] * num_entities + triples[:, column]).unique()
    return keys // num_entities, keys % num_entities


def infer_attributes(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """Return the relations whose tails look like categories.

    A relation's tails must be shared: it has at least two facts for each. And they must be no things in their own
    right: most are the head of no fact, or the relation has a hundred heads for each.
    """
    is_head = torch.zeros(num_entities, dtype=torch.bool)
    is_head[triples[:, 0]] = True
    relations, tails = _distinct_per_relation(triples, 2, num_entities)
    facts, num_heads, num_tails, described = (
        ids.bincount(minlength=num_relations)
        for ids in (
            triples[:, 1],
            _distinct_per_relation(triples, 0, num_entities)[0],
            relations,
            relations[is_head[tails]],
        )
    )
    categorical = (2 * described < num_tails) | (num_heads >= 100 * num_tails)
    return ((facts > 0) & (facts >= 2 * num_tails) & categorical).nonzero().view(-1)


class Schema:
    """The attributes of a graph and their domains, by id. Relation ids are the stored ones, without inverses.

    Attributes are numbered from 0 in the order of their relations. A *pair* is an attribute with one of its values,
    numbered by its place in ``domains.items``.

    >>> "language" in eav.Schema.from_factory(dataset.training).names
    True
    """

    def __init__(
        self,
        num_entities: int,
        num_relations: int,
        attributes: Sequence[Mapping[str, Any]] = (),
        only_values: Sequence[int] = (),
    ) -> None:
        """Make a schema.

        :param num_entities: the number of ids of entities and values.
        :param num_relations: the number of relations, without inverses.
        :param attributes: each with its ``relation`` id and the entity ids of its ``values``, and optionally a
            ``name``, whether it is ``multi_valued``, and whether its values are ``literal`` words and no entities.
        :param only_values: the entity ids that stand for values alone, and so never answer a link.
        """
        self.num_entities = num_entities
        self.num_relations = num_relations
        attributes = sorted(attributes, key=lambda attribute: attribute["relation"])
        domains = [sorted(set(attribute["values"])) for attribute in attributes]
        self.names = [str(attribute.get("name", attribute["relation"])) for attribute in attributes]
        self.multi_valued = torch.tensor([bool(a.get("multi_valued")) for a in attributes], dtype=torch.bool)
        self.attribute_relations = torch.tensor([a["relation"] for a in attributes], dtype=torch.long)
        self.domain_sizes = torch.tensor([len(domain) for domain in domains], dtype=torch.long)
        values = torch.tensor([value for domain in domains for value in domain], dtype=torch.long)
        self.domains = Segments(values, offsets_of(self.domain_sizes))
        for kind, ids, size in (("relation", self.attribute_relations, num_relations), ("value", values, num_entities)):
            if ((ids < 0) | (ids >= size)).any():
                raise InputError(f"An attribute's {kind} id lies outside the graph's, which are 0 to {size - 1}.")
        #: Each relation's attribute, or -1 for a link.
        self.attribute_of = slots_of(self.attribute_relations, num_relations)
        self.is_literal = torch.zeros(num_relations, dtype=torch.bool)
        self.is_literal[[attribute["relation"] for attribute in attributes if attribute.get("literal")]] = True
        self.link_relations = (self.attribute_of < 0).nonzero().view(-1)
        self.only_values = torch.tensor(sorted(only_values), dtype=torch.long)
        self.is_linkable = slots_of(self.only_values, num_entities) < 0
        self.link_entities = self.is_linkable.nonzero().view(-1)

    @classmethod
    def from_factory(cls, training: CoreTriplesFactory, attributes: AttributeHint = None) -> Schema:
        """Read the schema of training facts.

        :param training: the facts.
        :param attributes: relation labels, ``"auto"`` for :func:`infer_attributes`, or None for those that the
            factory declares. A domain holds the declared values and those seen in training.
        """
        triples = training.mapped_triples
        size = (training.num_entities, training.real_num_relations)
        entity_ids, relation_ids = label_maps(training)
        declared = Declaration.of_factory(training)
        if attributes is None:  # A restricted graph may have lost some of them.
            chosen = {relation_ids[name] for name in declared.domains if name in relation_ids}
        elif attributes == "auto":
            chosen = set(infer_attributes(triples, *size).tolist())
        else:
            names = attributes
            if isinstance(attributes, str):  # A command line gives several in one string.
                names = [attributes] if attributes in relation_ids else attributes.split(",")
            chosen = {look_up("attribute", str(name), relation_ids) for name in names}
        if not chosen:
            return cls(*size)

        is_fact = torch.isin(triples[:, 1], torch.tensor(sorted(chosen)))
        facts = triples[is_fact]
        relations, values = _distinct_per_relation(facts, 2, size[0])
        seen = values.split(relations.bincount(minlength=size[1]).tolist())
        holders = _distinct_per_relation(facts, 0, size[0])[0].bincount(minlength=size[1])
        multi_valued = facts[:, 1].bincount(minlength=size[1]) > holders
        described = [
            {
                "relation": relation,
                "name": name,
                "values": seen[relation].tolist()
                + [entity_ids[value] for value in declared.domains.get(name, ()) if value in entity_ids],
                "multi_valued": bool(multi_valued[relation]),
                "literal": name in declared.literal,
            }
            for name, relation in relation_ids.items()
            if relation in chosen
        ]
        only_values = torch.zeros(size[0], dtype=torch.bool)
        if declared.only_values is None:
            only_values[[value for attribute in described for value in attribute["values"]]] = True
        else:
            only_values[[entity_ids[label] for label in declared.only_values if label in entity_ids]] = True
        only_values[triples[:, 0]] = only_values[triples[~is_fact, 2]] = False
        return cls(*size, described, only_values.nonzero().view(-1).tolist())

    def as_arguments(self) -> dict[str, Any]:
        """Return ``attributes`` and ``only_values`` as plain JSON data, as the EAV evaluator takes them."""
        columns = (self.attribute_relations, self.names, self.domains.items.split(self.domain_sizes.tolist()))
        return {
            "attributes": [
                {"relation": int(relation), "name": name, "values": values.tolist(), "multi_valued": bool(multi)}
                for relation, name, values, multi in zip(*columns, self.multi_valued, strict=False)
            ],
            "only_values": self.only_values.tolist(),
        }

    @property
    def num_attributes(self) -> int:
        """The number of attributes."""
        return len(self.names)

    @property
    def num_pairs(self) -> int:
        """The number of pairs of an attribute and one of its values."""
        return len(self.domains.items)

    def link_candidates(self, column: int) -> Tensor:
        """Return the sorted ids that may stand in a column of a link.

        :param column: 0 for the head, 1 for the relation, or 2 for the tail.
        """
        return self.link_relations if column == 1 else self.link_entities

    def domain(self, attribute: int) -> Tensor:
        """Return the sorted entity ids of an attribute's values.

        :param attribute: its number.
        """
        return self.domains.items[self.domains.offsets[attribute] : self.domains.offsets[attribute + 1]]

    def pairs_of(self, attributes: Tensor, values: Tensor) -> Tensor:
        """Return the ``(b, k)`` pairs that attributes make with values, with -1 for what is outside a domain.

        :param attributes: their ``(b,)`` numbers.
        :param values: ``(b, k)`` entity ids.
        """
        domains = Known(self.domains.items, self.domains.offsets[attributes], self.domains.offsets[attributes + 1])
        return domains.find(Segments.from_matrix(values)).view(values.shape)

    def places_of(self, facts: Tensor) -> Tensor:
        """Return where the value of each fact stands in its domain, or -1.

        :param facts: ``(n, 3)`` rows of an entity, an attribute and a pair.
        """
        return torch.where(facts[:, 2] < 0, -1, facts[:, 2] - self.domains.offsets[facts[:, 1]])

    def split(self, triples: Tensor) -> tuple[Tensor, Tensor]:
        """Part triples into links, and facts as (entity, attribute, pair). A value outside its domain has pair -1.

        :param triples: ``(n, 3)`` stored ids.
        """
        if not self.num_attributes:  # This spares a large graph a copy.
            return triples, triples[:0]
        attributes = self.attribute_of[triples[:, 1]]
        facts = triples[attributes >= 0]
        held = attributes[attributes >= 0]
        pairs = self.pairs_of(held, facts[:, 2:])[:, 0]
        return triples[attributes < 0], torch.stack([facts[:, 0], held, pairs], dim=1)
