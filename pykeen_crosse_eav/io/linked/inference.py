"""Find the keys and the references of tables that do not declare them."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...errors import InputError
from ..account import MANY, Account, some
from ..keys import unique_key
from ..names import is_id_name, is_key_name, words_of
from .matching import Column, is_named_after, likely_targets, meeting, names_table
from .naming import NamedReference
from .structure import LinkedTable, Reference, column_label, key_texts

#: A key of several columns is sought among so many first ones.
_LEADING = 4
#: Of the distinct cells of several columns, this share must be a key's for them to refer to it.
_MET = 0.9

#: The columns of each table, by name.
type Columns = Mapping[str, Mapping[str, Column]]


def _columns(tables: Mapping[str, LinkedTable]) -> Columns:
    return {
        name: {own: Column(name, linked.table, own) for own in linked.data_columns} for name, linked in tables.items()
    }


def _is_own_id(column: Column) -> bool:
    """Tell whether a column is called ``id``, or the id of its own table."""
    return words_of(column.name) == ["id"] or (is_id_name(column.name) and names_table(column.name, column.table_name))


def _single_key(columns: Mapping[str, Column], names: Collection[str], only_ids: bool) -> list[str]:
    """Return the one column that names a table's rows, if there is one. ``names`` are those of all tables."""
    eligible = {}
    for name, column in columns.items():
        is_foreign = not _is_own_id(column) and any(names_table(name, table) for table in names)
        # Beside other tables, an id that repeats is far likelier theirs.
        if column.is_unique or not (is_foreign or only_ids):
            eligible[name] = column
    own = {name: column for name, column in eligible.items() if _is_own_id(column)}
    for pool in (own, eligible):
        key = unique_key({name: column.texts for name, column in pool.items()})
        if key is not None and (is_key_name(key) or not only_ids):
            return [key]
    return []


def _compound_key(linked: LinkedTable, columns: Mapping[str, Column]) -> list[str]:
    """Return the first two or three columns that name the rows together, if they hold ids or whole numbers."""
    leading = list(columns.values())[:_LEADING]
    parts = [
        column.name
        for column in leading
        if is_id_name(column.name) or column.name in linked.structure.referring or column.numbers is not None
    ]
    for names in (parts[:2], parts[:3]):
        is_leading = len(names) > 1 and names == list(columns)[: len(names)]
        if is_leading and len(set(key_texts(linked.table, names)) - {""}) == len(linked.table.body):
            return names
    return []


def _keys_of(tables: Mapping[str, LinkedTable], columns: Columns) -> list[Column]:
    """Return the keys that are one column."""
    return [columns[name][linked.structure.key[0]] for name, linked in tables.items() if len(linked.structure.key) == 1]


def _refers(tables: Mapping[str, LinkedTable], column: Column) -> bool:
    return column.name in tables[column.table_name].structure.referring


def _add_reference(tables: Mapping[str, LinkedTable], column: Column, key: Column) -> None:
    tables[column.table_name].structure.references.append(Reference([column.name], key.table_name, [key.name]))


def _extends(own: Column, key: Column) -> bool:
    """Tell whether a table's key refers to another's, as in a table of further details on the same things."""
    if _is_own_id(own) or own.table_name == key.table_name:
        return False
    # Of two equal keys, the one refers to the other, and not each to each.
    own_rank, key_rank = ((_is_own_id(column), len(column.keys), column.table_name) for column in (own, key))
    return own_rank < key_rank and (own.numbers is None or is_named_after(own, key))


def _infer_single_references(tables: Mapping[str, LinkedTable], columns: Columns, account: Account) -> None:
    """Add the references that are one column, and tell of those that are unclear."""
    keys = _keys_of(tables, columns)
    for own in keys:
        if not _refers(tables, own):
            targets = likely_targets(own, [key for key in keys if _extends(own, key)], [])
            if len(targets) == 1:
                _add_reference(tables, own, targets[0])
    # A key that is another table's own is no target, or each reference would have two.
    own_keys = [key for key in keys if not _refers(tables, key)]
    others = [column for table in columns.values() for column in table.values() if column not in keys]
    unique = [column for column in others if column.is_unique]
    for column in others:
        if _refers(tables, column):
            continue
        targets = likely_targets(column, own_keys, unique)
        if len(targets) == 1:
            _add_reference(tables, column, targets[0])
            continue
        if not targets and column.looks_like_reference:
            targets = meeting(column, own_keys)
        if targets:
            account.append(
                f"{column.label} may refer to {some(key.table_name for key in targets)}, and is read as a plain "
                f"column. To link it, name the reference '{column.label}=Table'."
            )


def _matching_columns(linked: LinkedTable, other: LinkedTable) -> list[str]:
    """Return the columns of a table that have the names of another's compound key, and its values."""
    found = [linked.table.find_column(name) for name in other.structure.key]
    names = [name for name in found if name is not None]
    if len(names) < max(2, len(found)):
        return []
    cells = set(key_texts(linked.table, names)) - {""}
    keys = set(key_texts(other.table, other.structure.key))
    is_same_key = set(names) == set(linked.structure.key)
    # Of two equal keys, the one refers to the other, and not each to each.
    if not cells or (is_same_key and (len(cells), linked.name) > (len(keys), other.name)):
        return []
    return names if len(cells & keys) >= _MET * len(cells) else []


def _infer_compound_references(tables: Mapping[str, LinkedTable]) -> None:
    """Add the references of several columns. None leads to a table that only pairs the rows of others."""
    for linked, other in itertools.permutations(tables.values(), 2):
        is_pair = set(other.structure.key) <= other.structure.referring and len(other.table.columns) == 2
        if not is_pair and (names := _matching_columns(linked, other)):
            known = [set(reference.columns) for reference in linked.structure.references]
            if set(names) not in known:
                linked.structure.references.append(Reference(names, other.name, other.structure.key))


def _add_named_reference(tables: Mapping[str, LinkedTable], columns: Columns, named: NamedReference) -> None:
    """Add a reference that the user has named, in place of any other of that column."""
    column = columns[named.table][named.column]
    target = named.target
    label = column.label
    keys = _keys_of(tables, columns)
    if target is None:
        found = likely_targets(column, keys, []) or meeting(column, keys)
    else:
        everything = (own for table in columns.values() for own in table.values() if own.is_unique)
        found = [key for key in keys if key.table_name == target]
        found += [own for own in everything if own.label == target]
    if len(found) != 1:
        choices = some((key.table_name for key in found or keys), MANY) or "none"
        raise InputError(f"Name the table that {label} refers to, as in '{label}=Table'. It may be: {choices}.")
    if not column.share_in(found[0]):
        raise InputError(f"No cell of {label} names a row of {found[0].table_name}.")
    structure = tables[column.table_name].structure
    structure.references = [own for own in structure.references if list(own.columns) != [column.name]]
    _add_reference(tables, column, found[0])


def _tell_inferred(tables: Mapping[str, LinkedTable], given: Sequence[Reference], account: Account) -> None:
    inferred = []
    for name, linked in tables.items():
        for reference in linked.structure.references:
            # Two tables may have equal references, of which one was given.
            if not any(reference is other for other in given):
                inferred.append(f"{column_label(name, *reference.columns)} to {reference.table}")
    if len(tables) > 1 or inferred:
        account.append(f"References (inferred): {', '.join(inferred) or 'none'}.")


def _sort_references(linked: LinkedTable) -> None:
    places = linked.table.columns
    linked.structure.references.sort(key=lambda reference: sorted(places[name] for name in reference.columns))


def complete_structures(
    tables: Mapping[str, LinkedTable], named: Iterable[NamedReference], infers: bool, only_ids: bool, account: Account
) -> None:
    """Give each table the key and the references that it lacks, and say which references were inferred.

    :param named: the user's references.
    :param infers: whether to seek further references.
    :param only_ids: whether a column must be called an id to become a key.
    """
    columns = _columns(tables)
    keyless = [linked for linked in tables.values() if not linked.structure.key]
    for linked in keyless:
        linked.structure.key = _single_key(columns[linked.name], tables, only_ids)
    for reference in named:
        _add_named_reference(tables, columns, reference)
    if not infers:
        return
    given = [reference for linked in tables.values() for reference in linked.structure.references]
    _infer_single_references(tables, columns, account)
    for linked in keyless:
        own = columns[linked.name]
        key = linked.structure.key
        # A column that repeats, and has turned out to refer to another table, is no key after all.
        if not key or (_refers(tables, own[key[0]]) and not own[key[0]].is_unique):
            linked.structure.key = _compound_key(linked, own)
    _infer_compound_references(tables)
    for linked in tables.values():
        _sort_references(linked)
    _tell_inferred(tables, given, account)
