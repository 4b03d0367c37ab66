"""Gather the facts of a user's triples, tables and database, as they are spelt there."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..declaration import Declaration
from ..errors import require, unknown_name
from ..io.account import MANY, Account, find_name, some, spelling_key
from ..io.cells import TableFacts, TableOptions, read_table
from ..io.facts import ENDS, TRAINING, join_facts, labels_in
from ..io.formats.reading import read_sheet
from ..io.linked.connection import Database
from ..io.linked.files import Sources, find_tables
from ..io.linked.reading import database_facts, files_facts
from ..io.parts import read_parts
from ..io.paths import Source


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Where the data is. The fields are as the arguments of ``read_dataset``."""

    #: The training, validation and test triples.
    parts: Sequence[Source | None]
    table: Sources | None
    #: Its URL may hold a password.
    database: Database | None = dataclasses.field(repr=False)
    worksheets: Sequence[str]
    columns: Sequence[str] | Sequence[int] | None
    language: str | None

    @property
    def has_tables(self) -> bool:
        """Whether there is more than triples."""
        return self.table is not None or self.database is not None


@dataclasses.dataclass
class Gathered:
    """All that was read."""

    #: As ``io.facts`` describes them.
    facts: pd.DataFrame
    #: What a folder's layout declares.
    declared: Declaration
    #: It is empty if there is no table.
    tables: TableFacts
    #: Those of ``VALIDATION`` and ``TESTING`` that came ready-made.
    given: set[int]


def relations_in(facts: pd.DataFrame) -> list[str]:
    """Return the relations of some facts, in the order in which they first occur."""
    return facts["relation"].unique().tolist()


def relations_named(kind: str, names: Sequence[str], relations: list[str]) -> list[str]:
    """Return the relations of these names, in whatever letter case, or raise an error with the nearest."""
    named = []
    for name in names:
        if (relation := find_name(name, relations)) is None:
            raise unknown_name(kind, name, relations)
        named.append(relation)
    return list(dict.fromkeys(named))


def _read_triples(inputs: Inputs, options: TableOptions, account: Account) -> tuple[pd.DataFrame, Declaration]:
    # Beside tables, the worksheets are theirs.
    worksheets = [] if inputs.has_tables else inputs.worksheets
    require(len(worksheets) < 2, "The worksheet of the triples", worksheets, "one")
    return read_parts(
        inputs.parts,
        account,
        inputs.language,
        columns=inputs.columns,
        header=options.header,
        separator=options.separator,
        encoding=options.encoding,
        worksheet=next(iter(worksheets), None),
    )


def _names_of_tables(table: Any) -> Sequence[str]:
    """Return the tables to read of a database. None of them means all."""
    if table is None:
        return []
    names = table if isinstance(table, list | tuple) else [table]
    are_names = all(isinstance(name, str) for name in names)
    require(are_names, "With a database, table", type(table).__name__, "the names of those to read")
    return names


def _read_tables(inputs: Inputs, options: TableOptions, triples: pd.DataFrame, account: Account) -> TableFacts:
    if inputs.database is not None:
        return database_facts(inputs.database, _names_of_tables(inputs.table), options, account)
    if inputs.table is None:
        return TableFacts()
    tables = find_tables(inputs.table, inputs.worksheets)
    if len(tables) > 1 or isinstance(inputs.table, Mapping):
        return files_facts(tables, options, account)
    [table] = tables
    sheet = read_sheet(table.source, separator=options.separator, encoding=options.encoding, worksheet=table.worksheet)
    return read_table(sheet, options, labels_in(triples, *ENDS), account)


def _without_relations(
    facts: pd.DataFrame, declared: Declaration, ignore: Sequence[str]
) -> tuple[pd.DataFrame, Declaration, list[str]]:
    """Leave out the triples of the relations that are to be ignored, and return the names of those too."""
    if not ignore:
        return facts, declared, []
    keys = set(map(spelling_key, ignore))
    ignored = [name for name in relations_in(facts) if spelling_key(name) in keys]
    domains = {name: domain for name, domain in declared.domains.items() if name not in ignored}
    kept = facts[~facts["relation"].isin(ignored)]
    return kept, dataclasses.replace(declared, domains=domains), ignored


def gather(inputs: Inputs, options: TableOptions, account: Account) -> Gathered:
    """Read all inputs, but for what is to be ignored."""
    triples, declared = _read_triples(inputs, options, account)
    given = set(triples["part"].unique().tolist()) - {TRAINING}
    triples, declared, ignored = _without_relations(triples, declared, options.ignore)
    tables = _read_tables(inputs, options, triples, account)
    facts = join_facts([triples, tables.facts])
    if options.ignore:
        ignored += tables.ignored
        # A name that matched nothing is refused, as the column that was meant would be learned and saved.
        relations_named("column to ignore", options.ignore, ignored + relations_in(facts))
        account.append(f"Ignored: {some(ignored, MANY)}.")
    return Gathered(facts, declared, tables, given)
