"""Gather the facts of a user's triples, tables and database, as they are spelt there."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..declaration import Declaration
from ..errors import require, unknown_name
from ..io.account import Account, some, spelling_key
from ..io.cells import TableFacts, TableOptions, read_table
from ..io.linked.connection import Database
from ..io.linked.files import Sources, named_sources
from ..io.linked.reading import database_facts, files_facts
from ..io.parts import read_parts
from ..io.sheets import Source, read_sheet


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Where the data is. The fields are as the arguments of ``read_dataset``."""

    #: The training, validation and test triples.
    parts: Sequence[Source | None]
    table: Sources | None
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
    """All facts, each with its ``part``, and whether it is a ``cell`` or a ``literal``."""

    facts: pd.DataFrame
    #: What a folder's layout declares.
    declared: Declaration
    #: It is empty if there is no table.
    tables: TableFacts
    #: Those of the validation part (1) and the test part (2) that came ready-made.
    given: set[int]


def _read_tables(inputs: Inputs, options: TableOptions, facts: pd.DataFrame, account: Account) -> TableFacts:
    table: Any = inputs.table
    if inputs.database is not None:
        only = [] if table is None else table if isinstance(table, list | tuple) else [table]
        are_names = all(isinstance(name, str) for name in only)
        require(are_names, "With a database, table", type(table).__name__, "the names of those to read")
        return database_facts(inputs.database, only, options, account)
    sources = named_sources(table, inputs.worksheets)
    if len(sources) > 1 or isinstance(table, Mapping):
        return files_facts(sources, options, account)
    [(source, worksheet)] = sources.values()
    sheet = read_sheet(source, 2, options.separator, options.encoding, worksheet)
    return read_table(sheet, options, {*facts["head"].unique(), *facts["tail"].unique()}, account)


def gather(inputs: Inputs, options: TableOptions, account: Account) -> Gathered:
    """Read all inputs, but for what is to be ignored."""
    is_one = inputs.has_tables or len(inputs.worksheets) < 2
    require(is_one, "The worksheet of the triples", inputs.worksheets, "one")
    facts, declared = read_parts(
        list(inputs.parts),
        account,
        inputs.language,
        columns=inputs.columns,
        header=options.header,
        separator=options.separator,
        encoding=options.encoding,
        worksheet=None if inputs.has_tables else next(iter(inputs.worksheets), None),
    )
    given = set(facts["part"].unique()) - {0}
    facts, declared, ignored = _without_relations(facts, declared, options.ignore)
    tables = TableFacts()
    if inputs.has_tables:
        tables = _read_tables(inputs, options, facts, account)
        facts = pd.concat([facts, tables.facts.assign(part=0, literal=False)], ignore_index=True)
    _tell_ignored(options.ignore, ignored + tables.ignored, facts, account)
    return Gathered(facts, declared, tables, given)


def _without_relations(
    facts: pd.DataFrame, declared: Declaration, ignore: Sequence[str]
) -> tuple[pd.DataFrame, Declaration, list[str]]:
    """Leave out the triples of the relations that are to be ignored, and return the names of those too."""
    if not ignore:
        return facts, declared, []
    keys = set(map(spelling_key, ignore))
    found = [name for name in facts["relation"].unique() if spelling_key(name) in keys]
    domains = {name: domain for name, domain in declared.domains.items() if name not in found}
    kept = facts[~facts["relation"].isin(found)].reset_index(drop=True)
    return kept, dataclasses.replace(declared, domains=domains), found


def _tell_ignored(asked: Sequence[str], ignored: Sequence[str], facts: pd.DataFrame, account: Account) -> None:
    """Refuse a name that matched nothing: the column that was meant would be learned and saved."""
    if asked:
        relations_named("column to ignore", asked, [*ignored, *facts["relation"].unique()])
        account.append(f"Ignored: {some(ignored, 20)}.")


def relations_named(kind: str, names: Sequence[str], relations: list[str]) -> list[str]:
    """Return the relations of these names, in whatever letter case, or raise an error with the nearest."""
    by_key = {spelling_key(name): name for name in relations}
    named = [name if name in relations else by_key.get(spelling_key(name), name) for name in names]
    for name in set(named).difference(relations):
        raise unknown_name(kind, name, relations)
    return list(dict.fromkeys(named))
