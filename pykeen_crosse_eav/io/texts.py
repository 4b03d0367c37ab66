"""Tell the columns of text, names and long lists from those of categories, and draw their words."""

from collections.abc import Collection

import pandas as pd

from ..traits import MIN_ROWS, Traits
from .account import MANY, Account, some
from .facts import by_relation
from .names import is_id_name
from .words import draw_words

#: A column is text if this share of its cells is one of a kind.
_UNIQUE_SHARE = 0.5
#: In fewer facts, any column has few repeats, so that share must be higher.
_ENOUGH_FACTS = 30
_UNIQUE_SHARE_OF_FEW = 0.9
#: A column is prose if this share of its cells is one of a kind, and those have more than so many words or characters
#: on average. The other cells may well be stock phrases.
_PROSE_SHARE = 0.2
_PROSE_WORDS = 6
_PROSE_LENGTH = 60
#: A column is a list if its cells have so many items on average.
_LIST_LENGTH = 1.5
#: A list is long if it has more distinct items than this, of which most occur at most so often.
_MANY_ITEMS = 300
_RARE = 2


def _is_list(facts: pd.DataFrame) -> bool:
    return len(facts) >= _LIST_LENGTH * facts["head"].nunique()


def _are_prose(texts: pd.Index) -> bool:
    mean_spaces = texts.str.count(" ").to_numpy().mean()
    mean_length = texts.str.len().to_numpy().mean()
    return mean_spaces >= _PROSE_WORDS or mean_length > _PROSE_LENGTH


def _is_text(facts: pd.DataFrame) -> bool:
    """Tell whether the facts of one relation hold text."""
    counts = facts["tail"][facts["number"].isna()].value_counts()
    unique = counts.index[counts == 1]
    share = len(unique) / len(facts)
    if len(facts) < _ENOUGH_FACTS:
        return share > _UNIQUE_SHARE_OF_FEW
    if share > _UNIQUE_SHARE or (share > _PROSE_SHARE and _are_prose(unique)):
        return True
    return len(counts) > _MANY_ITEMS and counts.median() <= _RARE and _is_list(facts)


def find_texts(facts: pd.DataFrame, relations: Collection[str]) -> list[str]:
    """Return those of the relations whose values are too rarely shared to be predicted."""
    suspects = facts[facts["relation"].isin(relations)]
    return [relation for relation, own in by_relation(suspects) if _is_text(own)]


def are_names(column: str, keys: Collection[str]) -> bool:
    """Tell whether the keys of a table are names or titles, whose words say something, and no ids."""
    num_with_digits = sum(any(map(str.isdigit, key)) for key in keys)
    return not is_id_name(column) and num_with_digits < len(keys) / 2


def read_texts(texts: pd.DataFrame, keys: Collection[str], serials: Collection[str], account: Account) -> Traits:
    """Draw the words of facts whose tails are text, and account for their columns.

    :param keys: those of the columns that name rows.
    :param serials: those whose words only stand for runs of a running number.
    """
    columns = {str(name): _is_list(own) for name, own in texts.groupby("relation")}
    traits = draw_words(texts, {name for name, is_list in columns.items() if is_list})
    drawn = sorted({column for column, _ in traits.vocabulary}.difference(serials))
    if drawn:
        account.append(
            f"Drew words from: {some(drawn, len(drawn))}. These are evidence, and are not predicted. A saved model "
            f"keeps the words that {MIN_ROWS} rows or more share. Set ignore to leave a column out."
        )
    if others := [name for name in columns if name not in (*drawn, *keys, *serials)]:
        account.append(f"Left out as ids or free text: {some(others, MANY)}. Name one as an attribute to keep it.")
    if serials:
        account.append(f"Rows that are near in these running numbers count as alike: {some(serials, MANY)}.")
    return traits
