"""Find the relations whose tails are numbers or dates, and cut these into ranges."""

import functools
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from .account import Account, counted, some
from .codes import are_codes
from .dates import full_year, short_years
from .facts import TRAINING, by_relation, labels_in, set_labels
from .names import is_amount_name
from .ranges import MAX_DISTINCT, NO_NUMBER, Scale, Spelling, are_amounts, find_scale

#: Distinct whole numbers are ids if they span less than so many numbers for each of them.
_SPAN_OF_IDS = 1.2


def _where(facts: pd.DataFrame, tail: str) -> str:
    first = facts[facts["tail"] == tail].iloc[0]
    return f"{first['source']}, line {first['line']}"


def _are_numeric_ids(facts: pd.DataFrame, tails: list[str]) -> bool:
    """Tell whether triples are of a graph of numeric ids, in which a tail that is a number is one more id."""
    return not facts["cell"].any() and all(map(str.isdigit, tails)) and all(map(str.isdigit, facts["head"]))


def _are_running(numbers: np.ndarray, num_facts: int) -> bool:
    """Tell whether each fact has a whole number of its own, with hardly a hole between them, as ids do."""
    are_unique = MAX_DISTINCT < len(numbers) == num_facts
    return are_unique and bool((numbers % 1 == 0).all()) and np.ptp(numbers) < _SPAN_OF_IDS * num_facts


def _need_no_scale(texts: list[str]) -> bool:
    """Tell whether numbers are so few, and so plainly spelt, that they can stay labels as they are."""
    return len(texts) <= MAX_DISTINCT and all(text.lstrip("-").isalnum() for text in texts)


def find_scales(
    facts: pd.DataFrame,
    spellings: Mapping[str, Spelling],
    are_named: bool,
    separators: Mapping[str, str | None],
) -> dict[str, Scale]:
    """Find which of some relations have numbers or dates as tails, and write these into the column ``number``.

    :param spellings: for each of those relations, what is known of how it spells them.
    :param are_named: whether the user named them as attributes.
    :param separators: that of each source's columns.
    """
    scales = {}
    numbers = np.full(len(facts), np.nan)
    for relation, own in by_relation(facts[facts["relation"].isin(list(spellings))]):
        texts = [text for text in own["tail"].unique() if not NO_NUMBER.fullmatch(text)]
        if not are_amounts(texts) or are_codes(relation, texts, len(own)):
            continue
        if not are_named and _are_numeric_ids(own, texts):
            continue
        separator = separators.get(own["source"].iloc[0])
        scale = find_scale(relation, texts, functools.partial(_where, own), spellings[relation], separator)
        read = scale.read(texts)
        may_be_ids = not (are_named or is_amount_name(relation)) and _are_running(read, len(own))
        if scale.is_date or not (may_be_ids or _need_no_scale(texts)):
            scales[relation] = scale
            by_text = pd.Series(read, pd.Index(texts, dtype=object))
            numbers[own.index] = by_text.reindex(own["tail"])
    facts["number"] = numbers
    return scales


def tell_centuries(facts: pd.DataFrame, scales: Mapping[str, Scale], account: Account) -> None:
    """Say how years of two digits were read."""
    for relation, scale in scales.items():
        if not scale.is_date:
            continue
        texts = labels_in(facts, "tail", where=(facts["relation"] == relation).to_numpy())
        if years := [full_year(year, scale.last_year) for year in short_years(texts)]:
            account.append(f"Read the two-digit years of {relation!r} as {min(years)} to {max(years)}.")


def drop_gaps(facts: pd.DataFrame, relations: Collection[str], account: Account) -> pd.DataFrame:
    """Leave out the marks of a missing number or date, and tell of the other words that stand among them."""
    words = facts[facts["relation"].isin(list(relations)) & facts["number"].isna()]
    is_gap = np.array([bool(NO_NUMBER.fullmatch(text)) for text in words["tail"]], dtype=bool)
    is_gap &= ~words["cell"].to_numpy()  # A table's gaps are gone already, and the user may have named them.
    for fate, chosen in (("Took for gaps", words[is_gap]), ("Kept as words", words[~is_gap])):
        for relation, own in by_relation(chosen):
            listed = some(map(repr, own["tail"].unique()))
            account.append(f"{fate} in {relation!r}: {listed} ({counted(len(own), 'cell')}).")
    return facts.drop(words.index[is_gap]).reset_index(drop=True)


def cut_ranges(facts: pd.DataFrame, scales: Mapping[str, Scale], account: Account) -> dict[str, Scale]:
    """Replace each number by the label of its range, and return the scales with their cuts. Training facts set them."""
    cut = {}
    rows = []
    labels = []
    for relation, own in facts[facts["number"].notna()].groupby("relation"):
        scale = scales[relation]
        in_training = own["number"][own["part"] == TRAINING].to_numpy()
        if len(in_training):
            scale = scale.cut(in_training)
        cut[relation] = scale
        distinct, places = np.unique(own["number"], return_inverse=True)
        rows.append(own.index)
        labels.append(np.array(scale.labels(distinct), dtype=object)[places])
        if scale.cuts is not None:
            kind = "dates" if scale.is_date else "numbers"
            account.append(f"Cut the {kind} of {relation!r} into {counted(len(scale.cuts) + 1, 'range')}.")
    if cut:
        set_labels(facts, "tail", np.concatenate(rows), np.concatenate(labels))
    return cut
