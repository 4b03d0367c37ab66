"""Find the keys and the references of tables that do not declare them."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...errors import InputError
from ..account import Account, some
from ..keys import unique_key
from ..names import is_id_name, is_key_name, words_of
from .matching import Column, is_named_after, likely_targets, meeting, names_table
from .structure import LinkedTable, Reference, column_label, key_texts

#: A key of several columns is sought among so many first ones.
_LEADING = 4
#: Of the distinct cells of several columns, this share must be a key's for them to refer to it.
_MET = 0.9

#: The columns of each table, by name.
Columns = Mapping[str, Mapping[str, Column]]


def _columns(tables: Mapping[str, LinkedTable]) -> Columns:
    return {
        name: {own: Column(name, linked.table, own) for own in linked.table.columns if not linked.table.is_mark(own)}
        for name, linked in tables.items()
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
        c.name for c in leading if is_id_name(c.name) or c.name in linked.structure.referring or c.numbers is not None
    ]
    for names in (parts[:2], parts[:3]):
        is_leading = len(names) > 1 and names == list(columns)[: len(names)]
        if is_leading and len(set(key_texts(linked.table, names)) - {""}) == len(linked.table.body):
            return names
    return []


def _keys_of(tables: Mapping[str, LinkedTable], columns: Columns) -> list[Column]:
    return [columns[name][linked.structure.key[0]] for name, linked in tables.items() if len(linked.structure.key) == 1]


def _refer(tables: Mapping[str, LinkedTable], column: Column, key: Column) -> None:
    tables[column.table_name].structure.references.append(Reference([column.name], key.table_name, [key.name]))


def _extends(own: Column, key: Column) -> bool:
    """Tell whether a table's key refers to another's, as in a table of further details on the same things."""
    if _is_own_id(own) or own.table_name == key.table_name:
        return False
    # Of two equal keys, the one refers to the other, and not each to each.
    ranks = [(_is_own_id(column), len(column.keys), column.table_name) for column in (own, key)]
    return ranks[0] < ranks[1] and (own.numbers is None or is_named_after(own, key))


def _single_references(tables: Mapping[str, LinkedTable], columns: Columns, account: Account) -> None:
    keys = _keys_of(tables, columns)
    everything = [column for own in columns.values() for column in own.values()]
    others = [column for column in everything if column.is_unique and column not in keys]
    # A key that is another table's own is no target, or each reference would have two.
    for own in list(keys):
        if own.name not in tables[own.table_name].structure.referring:
            targets = likely_targets(own, [key for key in keys if _extends(own, key)], [])
            if len(targets) == 1:
                _refer(tables, own, targets[0])
    targets_of_others = [key for key in keys if key.name not in tables[key.table_name].structure.referring]
    unclear = []
    for column in everything:
        if column in keys or column.name in tables[column.table_name].structure.referring:
            continue
        targets = likely_targets(column, targets_of_others, others)
        if len(targets) == 1:
            _refer(tables, column, targets[0])
        elif targets := targets or meeting(column, targets_of_others if column.looks_like_reference else []):
            unclear.append((column_label(column.table_name, column.name), [key.table_name for key in targets]))
    for label, names in unclear:
        account.append(
            f"{label} may refer to {some(names)}, and is read as a plain column. To link it, name the reference "
            f"'{label}=Table'."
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
    if not cells or (is_same_key and (len(cells), linked.name) > (len(keys), other.name)):
        return []
    return names if len(cells & keys) >= _MET * len(cells) else []


def _compound_references(tables: Mapping[str, LinkedTable]) -> None:
    for linked, other in itertools.permutations(tables.values(), 2):
        is_pair = set(other.structure.key) <= other.structure.referring and len(other.table.columns) == 2
        if not is_pair and (names := _matching_columns(linked, other)):
            known = [set(reference.columns) for reference in linked.structure.references]
            if set(names) not in known:
                linked.structure.references.append(Reference(names, other.name, other.structure.key))


def _named_reference(tables: Mapping[str, LinkedTable], columns: Columns, column: Column, target: str | None) -> None:
    """Add a reference that the user has named, in place of any other of that column."""
    label = column_label(column.table_name, column.name)
    keys = _keys_of(tables, columns)
    if target is None:
        found = likely_targets(column, keys, []) or meeting(column, keys)
    else:
        everything = (own for table in columns.values() for own in table.values() if own.is_unique)
        found = [key for key in keys if key.table_name == target]
        found += [own for own in everything if column_label(own.table_name, own.name) == target]
    if len(found) != 1:
        choices = some((key.table_name for key in found or keys), 20) or "none"
        raise InputError(f"Name the table that {label} refers to, as in '{label}=Table'. It may be: {choices}.")
    if not column.share_in(found[0]):
        raise InputError(f"No cell of {label} names a row of {found[0].table_name}.")
    structure = tables[column.table_name].structure
    structure.references = [own for own in structure.references if list(own.columns) != [column.name]]
    _refer(tables, column, found[0])


def complete_structures(
    tables: Mapping[str, LinkedTable],
    named: Iterable[tuple[str, str, str | None]],
    infers: bool,
    only_ids: bool,
    account: Account,
) -> None:
    """Give each table the key and the references that it lacks, and say which references were inferred.

    :param named: the user's references: a table, its column, and what that refers to, if this was said.
    :param infers: whether to seek further references.
    :param only_ids: whether a column must be called an id to become a key.
    """
    columns = _columns(tables)
    keyless = [linked for linked in tables.values() if not linked.structure.key]
    for linked in keyless:
        linked.structure.key = _single_key(columns[linked.name], tables, only_ids)
    for table, name, target in named:
        _named_reference(tables, columns, columns[table][name], target)
    if not infers:
        return
    given = [reference for linked in tables.values() for reference in linked.structure.references]
    _single_references(tables, columns, account)
    for linked in keyless:
        key = linked.structure.key
        if key and key[0] in linked.structure.referring and not columns[linked.name][key[0]].is_unique:
            linked.structure.key = ()
        linked.structure.key = linked.structure.key or _compound_key(linked, columns[linked.name])
    _compound_references(tables)
    inferred = []
    for name, linked in tables.items():
        linked.structure.references.sort(key=lambda own: _places(linked, own.columns))
        fresh = (own for own in linked.structure.references if not any(own is other for other in given))
        inferred += [f"{column_label(name, *own.columns)} to {own.table}" for own in fresh]
    if len(tables) > 1 or inferred:
        account.append(f"References (inferred): {', '.join(inferred) or 'none'}.")


def _places(linked: LinkedTable, names: Sequence[str]) -> list[int]:
    return sorted(linked.table.columns[name] for name in names)
