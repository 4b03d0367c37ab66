"""Put what was decided while reading into the declaration that a dataset carries, and that a model saves."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from ..declaration import Declaration
from ..graph.schema import infer_attributes
from ..io.account import Account
from ..io.cells import TableFacts, tell_lists
from ..io.columns import ColumnReading
from ..io.facts import TRAINING, labels_in
from .gathering import Gathered
from .interpreting import Meaning
from .numbering import Numbered


def _attributes(tables: TableFacts, meaning: Meaning, numbered: Numbered) -> set[str]:
    """Return the relations that have a domain. That of a foreign key is the rows of its table."""
    if meaning.named is not None:
        return {*meaning.named, *tables.domains}
    relations = numbered.relations
    certain = {*meaning.plain, *numbered.scales, *tables.domains}.intersection(relations)
    # Among linked tables, the references that have no domain yet are junctions, which are links.
    undecided = set(relations if meaning.infers else tables.references)
    if tables.structures:
        undecided -= set(tables.references)
    if not undecided:
        return certain
    ids = infer_attributes(torch.from_numpy(numbered.parts[TRAINING]), len(numbered.entities), len(relations))
    return certain | undecided.intersection(relations[relation] for relation in ids.tolist())


def _text_readings(tables: TableFacts, meaning: Meaning) -> dict[str, ColumnReading]:
    """Return how each column that words are drawn from is read. Its merged spellings are text, which is not kept."""
    columns = dict.fromkeys(column for column, _ in meaning.traits.vocabulary if column not in tables.runs)
    unsplit = ColumnReading(separators="")
    return {column: dataclasses.replace(meaning.readings.get(column, unsplit), spellings={}) for column in columns}


def _as_data(by_name: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: dataclasses.asdict(fields) for name, fields in by_name.items()}


def declare(gathered: Gathered, meaning: Meaning, numbered: Numbered, account: Account) -> Declaration:
    """Return the declaration, but for the display names."""
    declared = gathered.declared
    tables = gathered.tables
    attributes = _attributes(tables, meaning, numbered)
    is_triple = ~(meaning.facts["cell"] | meaning.facts["literal"]).to_numpy()
    lead_to_entities = {*labels_in(meaning.facts, "relation", where=is_triple), *tables.references}
    readings = {name: reading for name, reading in meaning.readings.items() if name in numbered.relations}
    tell_lists(readings, account)
    only_values = declared.only_values if attributes == set(declared.domains) else None
    if tables.structures:  # A row is an entity, even one that has no fact and is only referred to.
        only_values = sorted(set(numbered.entities) - set(meaning.rows))
    return Declaration(
        domains={name: tables.domains.get(name) or declared.domains.get(name, ()) for name in sorted(attributes)},
        only_values=only_values,
        literal=sorted((attributes - lead_to_entities) | set(numbered.scales)),
        scales=_as_data(numbered.scales),
        key=tables.key,
        aliases=meaning.aliases,
        columns=_as_data(dict(sorted(readings.items()))),
        header=tables.has_header,
        tables=tables.structures,
        targets=meaning.targets,
        texts=_as_data(_text_readings(tables, meaning)),
        traits=numbered.traits,
    )
