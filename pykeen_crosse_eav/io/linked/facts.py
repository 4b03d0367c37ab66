"""Turn linked tables into facts: rows into entities, foreign keys and junction tables into links."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from ...errors import InputError
from ..account import Account, counted, some
from ..cells import TableFacts, Values, facts_of_cells, read_column, settle_repeats
from ..columns import ColumnReading
from ..names import is_key_name
from ..tables import numbered_row
from .links import decide_reading, referred_rows
from .serials import runs_of
from .structure import LinkedTable, Reference, column_label, key_texts, row_label


def _is_junction(linked: LinkedTable, referred: Collection[str]) -> bool:
    """Tell whether a table only pairs the rows of others. With a gap, or two ids for one pair, it does more."""
    structure = linked.structure
    if linked.name in referred or len(structure.references) != 2:
        return False
    others = [name for name in linked.data_columns if name not in structure.referring]
    pairs = key_texts(linked.table, sorted(structure.referring))
    if not others:
        is_named_by_one_end = any(set(structure.key) == set(reference.columns) for reference in structure.references)
        return all(pairs) and not is_named_by_one_end
    has_only_an_id = others == list(structure.key) and is_key_name(others[0])
    return has_only_an_id and len(set(pairs) - {""}) == len(pairs)


def _aligned(reference: Reference, target: LinkedTable) -> Reference:
    """Return a reference with its columns in the order of its target's key, or with the keys that they stand for."""
    key = list(target.structure.key)
    if sorted(reference.referred) == sorted(key):
        columns = dict(zip(reference.referred, reference.columns, strict=True))
        return Reference([columns[name] for name in key], reference.table, key)
    pairs = zip(key_texts(target.table, reference.referred), _keys(target), strict=True)
    return dataclasses.replace(reference, keys={text: own for text, own in pairs if text})


def _keys(linked: LinkedTable) -> list[str]:
    """Return each row's key. A row without one is called by its number."""
    texts = key_texts(linked.table, linked.structure.key)
    return [text or numbered_row(number) for number, text in enumerate(texts, start=1)]


def _plain_columns(linked: LinkedTable) -> list[str]:
    """Return those that are neither the key nor a reference. A part of a longer key says something of its row."""
    structure = linked.structure
    joining = {*structure.key, *structure.referring}
    if len(structure.key) > 1:
        single_references = {own.columns[0] for own in structure.references if len(own.columns) == 1}
        joining -= set(structure.key) - single_references
    return [name for name in linked.data_columns if name not in joining]


@dataclasses.dataclass
class _Converter:
    """Gathers the facts of one table after another."""

    tables: Mapping[str, LinkedTable]
    missing: Sequence[str] | None
    #: The tables and columns that the user has named as lists.
    lists: Collection[tuple[str, str]] | None
    account: Account
    found: TableFacts = dataclasses.field(default_factory=TableFacts)

    @functools.cached_property
    def _referred(self) -> set[str]:
        """The tables that a foreign key leads to."""
        return {reference.table for linked in self.tables.values() for reference in linked.structure.references}

    @functools.cached_property
    def _rows(self) -> dict[str, list[str]]:
        """The label of each row, by table."""
        return {name: [row_label(name, key) for key in _keys(linked)] for name, linked in self.tables.items()}

    def _candidates(self, reference: Reference) -> list[str]:
        """Return the rows that a foreign key can name."""
        texts = key_texts(self.tables[reference.table].table, reference.referred)
        return sorted({row for row, text in zip(self._rows[reference.table], texts, strict=True) if text})

    def _read_reference(self, linked: LinkedTable, reference: Reference) -> tuple[ColumnReading, list[list[str]]]:
        """Return how a foreign key is read, and the rows that each of its cells names."""
        table = linked.table
        reading = ColumnReading(separators="", missing=[], whole_ending="")
        if len(reference.columns) == 1:
            keys = set(self.tables[reference.table].table.texts(reference.referred[0])) - {""}
            reading = decide_reading(table.cells(table.columns[reference.columns[0]]), keys, self.missing)
        cells = referred_rows(table, reference, reading)
        rows = set(self._rows[reference.table])
        if dangling := [row for row, cell in zip(table.body, cells, strict=True) if not rows.issuperset(cell)]:
            self.account.append(
                f"{column_label(linked.name, *reference.columns)}: left out {counted(len(dangling), 'reference')} to "
                f"no row of {reference.table}, on line {some(table.sheet.lines[dangling])}."
            )
        return reading, [[label for label in cell if label in rows] for cell in cells]

    def _junction_facts(self, linked: LinkedTable) -> pd.DataFrame:
        first, second = linked.structure.references
        _, heads = self._read_reference(linked, first)
        _, tails = self._read_reference(linked, second)
        relation = column_label(linked.name, *second.columns)
        self.account.append(
            f"{linked.table.sheet.name}: read {counted(len(heads), 'row')} as the link {relation}, from {first.table} "
            f"to {second.table}."
        )
        self.found.references.append(relation)
        facts = facts_of_cells(linked.table, heads, {relation: tails})
        return facts.explode("head").dropna().assign(cell=False)

    def _read_values(self, linked: LinkedTable) -> Values:
        """Return the values in a table's plain columns and foreign keys, and note how each was read."""
        table = linked.table
        found = self.found
        values = {}
        for name in _plain_columns(linked):
            relation = column_label(linked.name, name)
            is_list = None if self.lists is None else (linked.name, name) in self.lists
            cells = table.cells(table.columns[name])
            reading, values[relation] = read_column(relation, cells, self.missing, is_list, self.account)
            found.readings[relation] = reading
        for reference in linked.structure.references:
            relation = column_label(linked.name, *reference.columns)
            reading, values[relation] = self._read_reference(linked, reference)
            found.readings[relation] = reading
            found.references.append(relation)
            if any(values[relation]):
                found.domains[relation] = self._candidates(reference)
        return values

    def _entity_facts(self, linked: LinkedTable) -> pd.DataFrame:
        table = linked.table
        key = linked.structure.key
        named = f"named by {' and '.join(map(repr, key))}" if key else "numbered, as no column names them"
        self.account.append(f"{table.sheet.name}: read {counted(len(table.body), 'row')}, {named}.")
        values = self._read_values(linked)
        entities = list(self._rows[linked.name])
        are_ids = linked.name in self._referred or len(key) > 1 or any(map(is_key_name, key))
        settle_repeats(table, entities, values, are_ids, self.account)
        own_key = None if table.key in linked.structure.referring else table.key
        self.found.add_rows(table, entities, own_key)
        if own_key:
            relation = table.relation_of(own_key)
            if (runs := runs_of(table.texts(own_key), entities, relation)) is not None:
                self.found.runs[relation] = runs
        return facts_of_cells(table, entities, values).assign(cell=True)

    def convert(self) -> TableFacts:
        """Return the facts of all tables."""
        frames = []
        for name, linked in self.tables.items():
            structure = linked.structure
            linked.table.name = name
            linked.table.key = structure.key[0] if len(structure.key) == 1 else None
            # Of two foreign keys on the same columns, the first counts.
            distinct = {frozenset(own.columns): own for own in reversed(structure.references)}
            structure.references = [_aligned(own, self.tables[own.table]) for own in reversed(distinct.values())]
            structure.is_junction = _is_junction(linked, self._referred)
            frames.append(self._junction_facts(linked) if structure.is_junction else self._entity_facts(linked))
            self.found.structures[name] = dataclasses.asdict(structure)
        self._check_labels()
        self.found.facts = pd.concat(frames, ignore_index=True)
        return self.found

    def _check_labels(self) -> None:
        counts = collections.Counter(label for rows in self._rows.values() for label in set(rows))
        if shared := sorted(label for label, count in counts.items() if count > 1):
            raise InputError(f"Rows of two tables would be called {some(shared)}. Leave out one of the tables.")


def linked_facts(
    tables: Mapping[str, LinkedTable],
    missing: Sequence[str] | None,
    lists: Collection[tuple[str, str]] | None,
    account: Account,
) -> TableFacts:
    """Return the facts of tables whose structures are complete. ``lists`` has tables and their columns."""
    return _Converter(tables, missing, lists, account).convert()
