"""Tell the columns of text, names and long lists from those of categories, and draw their words."""

from collections.abc import Collection

import pandas as pd

from ..traits import MIN_ROWS, Traits
from .account import Account, some
from .names import is_id_name
from .words import draw_words

#: In fewer facts, any column has few repeats.
_ENOUGH_FACTS = 30
#: A column is prose if this share of its cells is one of a kind, and those have more than so many words or characters
#: on average. The other cells may well be stock phrases.
_PROSE_SHARE = 0.2
_PROSE_WORDS = 6
_PROSE_LENGTH = 60
#: A column is a list if its cells have so many items on average.
_LIST_LENGTH = 1.5
#: A list is long if it has more distinct items than this, of which most occur just once or twice.
_MANY_ITEMS = 300


def _is_list(facts: pd.DataFrame) -> bool:
    return len(facts) >= _LIST_LENGTH * facts["head"].nunique()


def _is_text(facts: pd.DataFrame) -> bool:
    counts = facts["tail"][facts["number"].isna()].value_counts()
    alone = counts.index[counts == 1]
    share = len(alone) / len(facts)
    if len(facts) < _ENOUGH_FACTS:
        return share > 0.9
    if share > _PROSE_SHARE:
        is_prose = alone.str.count(" ").to_numpy().mean() >= _PROSE_WORDS
        if share > 0.5 or is_prose or alone.str.len().to_numpy().mean() > _PROSE_LENGTH:
            return True
    return len(counts) > _MANY_ITEMS and counts.median() <= 2 and _is_list(facts)


def find_texts(facts: pd.DataFrame, relations: Collection[str]) -> list[str]:
    """Return those of the relations whose values are too rarely shared to be predicted."""
    suspects = facts.loc[facts["relation"].isin(relations), ["head", "relation", "tail", "number"]]
    return [str(name) for name, own in suspects.groupby("relation") if _is_text(own)]


def are_names(column: str, keys: Collection[str]) -> bool:
    """Tell whether the keys of a table are names or titles, whose words say something, and no ids."""
    return not is_id_name(column) and 2 * sum(any(map(str.isdigit, key)) for key in keys) < len(keys)


def read_texts(texts: pd.DataFrame, key: str | None, account: Account) -> Traits:
    """Draw the words of facts whose tails are text, and account for their columns, of which one may be the key."""
    columns = {str(name): _is_list(own) for name, own in texts.groupby("relation")}
    traits = draw_words(texts, {name for name, is_list in columns.items() if is_list})
    drawn = sorted({column for column, _ in traits.vocabulary})
    if drawn:
        account.append(
            f"Drew words from: {some(drawn, len(drawn))}. These are evidence, and are not predicted. A saved model "
            f"keeps the words that {MIN_ROWS} rows or more share. Set ignore to leave a column out."
        )
    if others := [name for name in columns if name not in drawn and name != key]:
        account.append(f"Left out as ids or free text: {some(others, 20)}. Name one as an attribute to keep it.")
    return traits
