"""Decide what the facts that were read mean: which spellings are one label, what is a number, what is no category.

Facts are rows of a DataFrame with the columns head, relation, tail, source, line and ``cell``, which tells the
values of a table from the tails of triples.
"""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd

from .account import Account, counted, some, spelling_key, without_zero_fraction
from .codes import are_codes
from .dates import full_year, short_years
from .keys import loose_key
from .names import is_amount_name
from .ranges import MAX_DISTINCT, NO_NUMBER, Scale, Spelling, are_amounts, find_scale


def _plain_form(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _merged(labels: pd.Series, key_of: Callable[[str], str] = spelling_key) -> dict[str, str]:
    """Map the spellings of one key to the commonest. In a short one, as in Aa, case may matter."""
    counts: dict[str, int] = labels.value_counts().to_dict()
    best: dict[str, str] = {}
    merged = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        key = key_of(label)
        if (len(key) > 2 or key == "no") and best.setdefault(key, label) != label:
            merged[label] = best[key]
    return merged


def _apply(facts: pd.DataFrame, rows: np.ndarray, column: str, merged: Mapping[str, str], account: Account) -> None:
    if merged:
        facts.loc[rows, column] = [merged.get(label, label) for label in facts.loc[rows, column]]
        account.append(f"Merged spellings: {some(f'{old!r} into {new!r}' for old, new in merged.items())}.")


def merge_spellings(facts: pd.DataFrame, account: Account, references: Collection[str]) -> dict[str, str]:
    """Merge the spellings of relations, of values, and of a table's entities with those of the links.

    Two entities of one file are merged only if they look the same: ids often differ by case alone.

    :returns: the entity that each of the table's changed names now stands for.
    """
    is_cell = facts["cell"].to_numpy()
    _apply(facts, np.ones(len(facts), dtype=bool), "relation", _merged(facts["relation"]), account)
    refers = facts["relation"].isin(references).to_numpy() & is_cell
    heads = facts["head"].unique()
    alike = {}
    if any(_plain_form(label) != label for label in {*heads, *facts["tail"][~is_cell].unique()}):
        alike = _merged(pd.concat([facts["head"], facts["tail"][~is_cell]]), _plain_form)
    if alike:
        _apply(facts, facts["head"].isin(alike).to_numpy(), "head", alike, account)
        facts["tail"] = facts["tail"].map(alike).fillna(facts["tail"]).astype(object)
        heads = facts["head"].unique()
    is_value = ~refers & (is_cell | ~facts["tail"].isin(heads).to_numpy())
    # Where the heads differ by case alone, the tails of triples are taken to be such ids too.
    if len(set(map(str.casefold, heads))) < len(heads):
        is_value &= is_cell
    _apply(facts, is_value, "tail", _merged(facts["tail"][is_value]), account)
    return alike | join_entities(facts, account, references, loose_key)


def join_entities(
    facts: pd.DataFrame,
    account: Account,
    references: Collection[str],
    key_of: Callable[[str], str] = without_zero_fraction,
) -> dict[str, str]:
    """Match a table's keys and references with the entities that are spelt otherwise, as ``1.0`` is for ``1``.

    :returns: the entity that each changed key now stands for.
    """
    is_cell = facts["cell"].to_numpy()
    if not is_cell.any():
        return {}
    refers = facts["relation"].isin(references).to_numpy() & is_cell
    linked = set(facts["head"][~is_cell]) | set(facts["tail"][~is_cell])
    keys = set(facts["head"][is_cell].unique())
    aliases = _nearest(keys - linked, linked - keys, key_of)
    _apply(facts, is_cell, "head", aliases, account)
    entities = linked | {aliases.get(key, key) for key in keys}
    _apply(facts, refers, "tail", _nearest(set(facts["tail"][refers]) - entities, entities, key_of), account)
    return aliases


def _nearest(labels: set[str], others: set[str], key_of: Callable[[str], str]) -> dict[str, str]:
    """Match each label with the one other that has its key, if there is exactly one."""
    if not labels or not others:
        return {}
    by_key: dict[str, list[str]] = {}
    for other in others:
        by_key.setdefault(key_of(other), []).append(other)
    return {label: found[0] for label in sorted(labels) if len(found := by_key.get(key_of(label), [])) == 1}


def _where(rows: pd.DataFrame, text: str) -> str:
    first = rows[rows["tail"] == text].iloc[0]
    return f"{first['source']}, line {first['line']}"


def find_scales(
    facts: pd.DataFrame,
    relations: Collection[str],
    named: bool,
    spelling: Spelling,
    separators: Mapping[str, str | None],
    typed: Collection[str] = (),
) -> dict[str, Scale]:
    """Find those of the relations whose tails are numbers or dates, and write these into the column ``number``.

    :param named: whether the user named these relations as attributes.
    :param separators: that of each source's columns.
    :param typed: the relations whose numbers were stored as such, and so have a decimal point.
    """
    scales = {}
    numbers = np.full(len(facts), np.nan)
    places = np.flatnonzero(facts["relation"].isin(relations))
    for relation, group in facts.iloc[places].groupby("relation").indices.items():
        rows = facts.iloc[places[group]]
        texts = [text for text in rows["tail"].unique() if not NO_NUMBER.fullmatch(text)]
        if not are_amounts(texts) or are_codes(relation, texts, len(rows)):
            continue
        # In a graph of numeric ids, a tail that is a number is one more id.
        if not (named or rows["cell"].any()) and all(map(str.isdigit, texts)) and all(map(str.isdigit, rows["head"])):
            continue
        own = dataclasses.replace(spelling, decimal=".") if relation in typed else spelling
        separator = separators.get(rows["source"].iloc[0])
        scale = find_scale(relation, texts, functools.partial(_where, rows), own, separator)
        read = scale.read(texts)
        if _counts_rows(read, len(rows)) and not (named or scale.is_date or is_amount_name(relation)):
            continue
        if scale.is_date or len(texts) > MAX_DISTINCT or not all(text.lstrip("-").isalnum() for text in texts):
            scales[relation] = scale
            numbers[places[group]] = np.append(read, np.nan)[pd.Index(texts, dtype=object).get_indexer(rows["tail"])]
    facts["number"] = numbers
    return scales


def tell_centuries(facts: pd.DataFrame, scales: Mapping[str, Scale], account: Account) -> None:
    """Say how years of two digits were read."""
    for relation, scale in scales.items():
        if scale.is_date and (years := short_years(facts["tail"][facts["relation"] == relation].unique())):
            full = [full_year(year, scale.last_year) for year in years]
            account.append(f"Read the two-digit years of {relation!r} as {min(full)} to {max(full)}.")


def drop_gaps(facts: pd.DataFrame, scales: Collection[str], account: Account) -> pd.DataFrame:
    """Leave out the marks of a missing number or date, and tell of the other words that stand among them."""
    words = facts[facts["relation"].isin(scales) & facts["number"].isna()]
    is_gap = np.array([bool(NO_NUMBER.fullmatch(text)) for text in words["tail"]], dtype=bool)
    is_gap &= ~words["cell"].to_numpy(dtype=bool)  # A table's gaps are gone already, and the user may have named them.
    for rows, fate in ((words[is_gap], "Took for gaps"), (words[~is_gap], "Kept as words")):
        for relation, tails in rows.groupby("relation")["tail"]:
            account.append(
                f"{fate} in {relation!r}: {some(map(repr, tails.unique()))} ({counted(len(tails), 'cell')})."
            )
    return facts.drop(words.index[is_gap]).reset_index(drop=True)


def _counts_rows(numbers: np.ndarray, rows: int) -> bool:
    """Tell whether these are distinct whole numbers with hardly a gap, as ids are."""
    return MAX_DISTINCT < len(numbers) == rows and bool((numbers % 1 == 0).all()) and np.ptp(numbers) < 1.2 * rows


def cut_ranges(facts: pd.DataFrame, scales: Mapping[str, Scale], account: Account) -> dict[str, Scale]:
    """Replace each number by the label of its range. The ranges are cut on the facts whose ``part`` is 0."""
    cut = {}
    for relation, rows in facts[facts["number"].notna()].groupby("relation"):
        seen = rows["number"][rows["part"] == 0].to_numpy()
        scale = cut[relation] = scales[relation].cut(seen) if len(seen) else scales[relation]
        distinct, places = np.unique(rows["number"], return_inverse=True)
        facts.loc[rows.index, "tail"] = np.array(scale.labels(distinct), dtype=object)[places]
        if scale.cuts is not None:
            kind = "dates" if scale.is_date else "numbers"
            account.append(f"Cut the {kind} of {relation!r} into {counted(len(scale.cuts) + 1, 'range')}.")
    return cut
