"""From a database, or from several files, to facts."""

from collections.abc import Mapping, Sequence

from ...errors import InputError
from ..account import Account, spelling_key
from ..cells import TableFacts, TableOptions
from .connection import Database
from .database import read_database
from .facts import linked_facts
from .files import TableSource, read_files
from .inference import complete_structures
from .naming import columns_named, drop_outside_references, leave_out, references_named, set_keys
from .structure import LinkedTable


def _facts_of(
    tables: Mapping[str, LinkedTable], left_out: list[str], options: TableOptions, is_database: bool, account: Account
) -> TableFacts:
    """Return the facts of tables that have been read. ``left_out`` names those that were ignored."""
    if not tables:
        raise InputError("No table is left to read.\n" + str(account))
    lists = None if options.lists is None else columns_named(options.lists, tables)
    set_keys(options.key, tables)
    # A database that declares any foreign key is taken at its word.
    infers = not any(linked.structure.references for linked in tables.values())
    ignored = leave_out(options.ignore, tables)
    drop_outside_references(tables, account)
    complete_structures(tables, references_named(options.references, tables), infers, is_database, account)
    found = linked_facts(tables, options.missing, lists, account)
    found.ignored = [*left_out, *ignored]
    return found


def database_facts(database: Database, only: Sequence[str], options: TableOptions, account: Account) -> TableFacts:
    """Read all tables of a database, or ``only`` these."""
    tables, left_out = read_database(database, account, only, options.ignore)
    return _facts_of(tables, left_out, options, is_database=True, account=account)


def files_facts(sources: Sequence[TableSource], options: TableOptions, account: Account) -> TableFacts:
    """Read several files, worksheets or frames."""
    ignore = set(map(spelling_key, options.ignore))
    left_out = [table.name for table in sources if spelling_key(table.name) in ignore]
    tables = read_files([table for table in sources if table.name not in left_out], options, account)
    return _facts_of(tables, left_out, options, is_database=False, account=account)
