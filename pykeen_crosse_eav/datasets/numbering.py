"""Give interpreted facts their ids and their parts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..io.account import Account, counted
from ..io.cleaning import cut_ranges
from ..io.ranges import Scale
from ..traits import NUMBER_COLUMNS, Traits
from .gathering import Gathered
from .holding_out import Aims, split_facts, tables_of
from .interpreting import Meaning


class Numbered(NamedTuple):
    """The labels in the order of their ids, and the ``(n, 3)`` training, validation and test facts."""

    entities: list[str]
    relations: list[str]
    parts: list[np.ndarray]
    #: Those of the :class:`Meaning`, with the ranges cut and the exact numbers added.
    scales: dict[str, Scale]
    traits: Traits


def number_and_split(
    gathered: Gathered, meaning: Meaning, split: tuple[float, float] | None, seed: int, account: Account
) -> Numbered:
    """Hold facts out, and cut numbers into ranges on those that stay."""
    traits = meaning.traits
    worded = traits.words["head"].unique().tolist()
    rows = [*meaning.rows, *worded]
    entities, relations, ids = _number(meaning.facts, gathered.declared, rows)
    # To reorder labels is slow, and only the cutting of ranges reads them again.
    facts = meaning.facts.drop(columns=["source", "line", *([] if meaning.scales else ["head", "tail"])])
    facts, ids = _drop_repeats(facts, ids, account)
    targets = None if meaning.targets is None else _places(meaning.targets, relations)
    aims = Aims(_places(worded, entities), targets, tables_of(entities, bool(gathered.tables.structures)))
    facts["part"] = split_facts(facts, ids, _places(meaning.rows, entities), aims, split, seed, account)
    scales = cut_ranges(facts, meaning.scales, account)
    if scales:
        numbers = facts.loc[facts["number"].notna(), list(NUMBER_COLUMNS)].astype(NUMBER_COLUMNS)
        traits = dataclasses.replace(traits, numbers=numbers.reset_index(drop=True))
        entities, relations, ids = _number(facts, gathered.declared, rows)
        facts, ids = _drop_repeats(facts, ids, account)
    parts = [ids[facts["part"].to_numpy() == part] for part in range(3)]
    return Numbered(entities, relations, parts, scales, traits)


def _places(labels: Sequence[str], among: list[str]) -> np.ndarray:
    return pd.Index(among, dtype=object).get_indexer(labels) if labels else np.empty(0, dtype=int)


def _sorted_codes(*columns: Any) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(np.concatenate(columns))
    labels = distinct.tolist()
    order = sorted(range(len(labels)), key=labels.__getitem__)  # Several times as fast as numpy's sort of objects.
    return np.argsort(order)[codes], distinct[order].tolist()


def _number(facts: pd.DataFrame, declared: Declaration, rows: list[str]) -> tuple[list[str], list[str], np.ndarray]:
    """Number the labels in sorted order, so that nothing depends on the order of rows."""
    listed = np.array([*rows, *(value for domain in declared.domains.values() for value in domain)], dtype=object)
    ends, entities = _sorted_codes(facts["head"], facts["tail"], listed)
    links, relations = _sorted_codes(facts["relation"], np.array(list(declared.domains), object))
    count = len(facts)
    return entities, relations, np.stack([ends[:count], links[:count], ends[count : 2 * count]], axis=1)


def _drop_repeats(facts: pd.DataFrame, ids: np.ndarray, account: Account) -> tuple[pd.DataFrame, np.ndarray]:
    """Sort the facts, and keep each once. One that two parts share stays in the later, so that training lacks it."""
    part = facts["part"].to_numpy()
    keys = np.ravel_multi_index((*ids.T, 2 - part), (*ids.max(axis=0) + 1, 3))
    order = np.argsort(keys)
    is_first = np.diff(keys[order] // 3, prepend=-1) != 0
    if not is_first.all():
        shared = int((~is_first[1:] & (np.diff(part[order]) != 0)).sum())
        where = f" {shared:,} stood in two parts, and now stand in the later one alone." if shared else ""
        account.append(f"Merged {counted(int((~is_first).sum()), 'repeated fact')}.{where}")
    return facts.iloc[order[is_first]].reset_index(drop=True), ids[order[is_first]]
