"""Decide which spellings are one label. The facts are changed in place."""

import collections
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from .account import Account, loose_key, some, spelling_key, without_zero_fraction
from .facts import ENDS, codes_of, count_labels, labels_in, labels_of, set_labels

#: In a label this short, as in the genotypes Aa and AA, the letter case may matter.
SHORT_LABEL = 2
_ODD_SPACING = re.compile(r"[^\S ]|  ")

type KeyOf = Callable[[str], str]


def _look(label: str) -> str:
    """Return what labels share that look the same."""
    return " ".join(unicodedata.normalize("NFC", label).split())


def _may_look_alike(labels: list[str]) -> bool:
    """Tell whether any label differs from its look. One search is far quicker than a million."""
    whole = " ".join(["", *labels, ""])
    return not unicodedata.is_normalized("NFC", whole) or bool(_ODD_SPACING.search(whole))


def _word_key(label: str) -> str:
    """Return what the spellings of one value or relation share."""
    return spelling_key(label).removesuffix(".")


def _to_commonest(labels: np.ndarray, counts: np.ndarray, key_of: KeyOf) -> dict[str, str]:
    """Map the spellings of one key to the commonest, given how often each label occurs."""
    labels = labels[counts > 0]
    counts = counts[counts > 0]
    keys = pd.Series(list(map(key_of, labels)), dtype=object)
    contested = np.flatnonzero(keys.duplicated(keep=False)).tolist()
    commonest: dict[str, str] = {}
    merged = {}
    for place in sorted(contested, key=lambda place: (-counts[place], labels[place])):
        key = keys.iat[place]
        if len(key) <= SHORT_LABEL and key != "no":
            continue
        if key in commonest:
            merged[labels[place]] = commonest[key]
        else:
            commonest[key] = labels[place]
    return merged


def _respell(facts: pd.DataFrame, column: str, merged: Mapping[str, str], where: np.ndarray | bool = True) -> None:
    if merged:
        rows = np.flatnonzero(facts[column].isin(list(merged)).to_numpy() & where)
        old = labels_of(facts, column)[codes_of(facts, column)[rows]]
        set_labels(facts, column, rows, [merged[label] for label in old])


def _merge(
    facts: pd.DataFrame, column: str, merged: Mapping[str, str], account: Account, where: np.ndarray | bool = True
) -> None:
    """Respell one column of all facts or of the flagged ones, and say so."""
    if merged:
        _respell(facts, column, merged, where)
        changes = (f"{old!r} into {new!r}" for old, new in merged.items())
        account.append(f"Merged spellings: {some(changes)}.")


def merge_values(facts: pd.DataFrame, is_value: np.ndarray, account: Account) -> None:
    """Merge the spellings of the flagged facts' tails."""
    merged = _to_commonest(labels_of(facts, "tail"), count_labels(facts, "tail", where=is_value), _word_key)
    _merge(facts, "tail", merged, account, is_value)


def _merge_look_alikes(facts: pd.DataFrame, is_cell: np.ndarray, account: Account) -> dict[str, str]:
    """Merge the entities that look the same, and return what became of each."""
    labels = labels_of(facts, "head")
    counts = count_labels(facts, "head") + count_labels(facts, "tail", where=~is_cell)
    if not _may_look_alike(labels[counts > 0].tolist()):
        return {}
    alike = _to_commonest(labels, counts, _look)
    _merge(facts, "head", alike, account)
    _respell(facts, "tail", alike)
    return alike


def _drop_full_stops(facts: pd.DataFrame, is_triple: np.ndarray, is_head: np.ndarray, account: Account) -> None:
    """Take the full stop off a tail that is no head with it and is one without, as where each line is a sentence."""
    labels = labels_of(facts, "tail")
    leaves = labels[(count_labels(facts, "tail", where=is_triple) > 0) & ~is_head]
    stems = {leaf: leaf.removesuffix(".") for leaf in leaves if leaf.endswith(".")}
    heads = set(labels[is_head]) if stems else set()
    _merge(facts, "tail", {leaf: stem for leaf, stem in sorted(stems.items()) if stem in heads}, account, is_triple)


def merge_spellings(facts: pd.DataFrame, account: Account, references: Collection[str]) -> dict[str, str]:
    """Merge the spellings of relations, of values, and of a table's entities with those of the links.

    Two entities of one file are merged only if they look the same: ids often differ by case alone.

    :param references: the table's columns whose cells name entities.
    :returns: the entity that each of the table's changed names now stands for.
    """
    relations = _to_commonest(labels_of(facts, "relation"), count_labels(facts, "relation"), _word_key)
    _merge(facts, "relation", relations, account)
    is_cell = facts["cell"].to_numpy()
    alike = _merge_look_alikes(facts, is_cell, account)
    is_head = count_labels(facts, "head") > 0
    _drop_full_stops(facts, ~is_cell, is_head, account)

    is_value = is_cell & ~facts["relation"].isin(references).to_numpy()
    heads = labels_of(facts, "head")[is_head]
    # Where the heads differ by case alone, the tails of triples are taken to be such ids too.
    if len(set(map(str.casefold, heads))) == len(heads):
        is_value |= ~is_cell & ~is_head[codes_of(facts, "tail")]
    merge_values(facts, is_value, account)
    return alike | join_entities(facts, account, references, loose_key)


def match_labels(labels: Collection[str], others: Collection[str], key_of: KeyOf) -> dict[str, str]:
    """Match each label with the one other that has its key, if there is exactly one."""
    if not labels or not others:
        return {}
    by_key = collections.defaultdict(list)
    for other in others:
        by_key[key_of(other)].append(other)
    found = {label: by_key.get(key_of(label), []) for label in sorted(labels)}
    return {label: matches[0] for label, matches in found.items() if len(matches) == 1}


def join_entities(
    facts: pd.DataFrame, account: Account, references: Collection[str], key_of: KeyOf = without_zero_fraction
) -> dict[str, str]:
    """Match a table's keys and references with the entities that are spelt otherwise, as ``1.0`` is for ``1``.

    :returns: the entity that each changed key now stands for.
    """
    is_cell = facts["cell"].to_numpy()
    if not is_cell.any():
        return {}
    linked = set(labels_in(facts, *ENDS, where=~is_cell))
    keys = set(labels_in(facts, "head", where=is_cell))
    aliases = match_labels(keys - linked, linked - keys, key_of)
    _merge(facts, "head", aliases, account, is_cell)

    entities = linked | {aliases.get(key, key) for key in keys}
    is_reference = is_cell & facts["relation"].isin(references).to_numpy()
    strangers = set(labels_in(facts, "tail", where=is_reference)) - entities
    _merge(facts, "tail", match_labels(strangers, entities, key_of), account, is_reference)
    return aliases
