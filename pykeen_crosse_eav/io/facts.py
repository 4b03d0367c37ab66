"""The DataFrame in which facts travel while they are read. It has a row for each fact, and these columns:

- ``head``, ``relation``, ``tail``: its labels.
- ``source``, ``line``: where it stood, for messages.
- ``part``: ``TRAINING``, ``VALIDATION`` or ``TESTING``.
- ``cell``, ``literal``: whether its tail is a value in a table, and whether it is an RDF literal.
- ``number``: from ``scales.find_scales`` on, the number or the date that its tail stands for, or NaN.

The labels are categorical, and heads and tails share their categories. So each label is hashed once, and not each time
that a million facts are looked through. Some categories may be in no fact.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

COLUMNS = ("head", "relation", "tail")
ENDS = ("head", "tail")
TRAINING = 0
VALIDATION = 1
TESTING = 2
#: What a fact has where its reader says nothing.
_DEFAULTS = {"part": np.int8(TRAINING), "cell": False, "literal": False}
_ALL = slice(None)


def _categorical(codes: np.ndarray, categories: pd.CategoricalDtype) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, dtype=categories, validate=False)


def _categories(labels: Any) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(labels, dtype=object))


def facts_of_codes(labels: np.ndarray, heads: np.ndarray, relations: np.ndarray, tails: np.ndarray) -> pd.DataFrame:
    """Return the three columns of labels, given as places in an array in which a label may stand several times."""
    entity_codes, entities = pd.factorize(labels)
    entity_codes = entity_codes.astype(np.int32)
    of_entities = _categories(entities)
    is_relation = np.zeros(len(labels), dtype=bool)
    is_relation[relations] = True
    relation_codes = np.zeros(len(labels), dtype=np.int32)
    relation_codes[is_relation], names = pd.factorize(labels[is_relation], sort=True)
    columns = {
        "head": _categorical(entity_codes[heads], of_entities),
        "relation": _categorical(relation_codes[relations], _categories(names)),
        "tail": _categorical(entity_codes[tails], of_entities),
    }
    return pd.DataFrame(columns, copy=False)


def from_source(facts: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return the facts with the name of their source, which is held once for all."""
    return facts.assign(source=pd.Categorical.from_codes(np.zeros(len(facts), dtype=np.int8), [name]))


def _completed(facts: pd.DataFrame) -> pd.DataFrame:
    lacking = {name: default for name, default in _DEFAULTS.items() if name not in facts}
    return facts.assign(**lacking).reset_index(drop=True)


def _no_facts() -> pd.DataFrame:
    none = np.empty(0, dtype=np.int64)
    facts = facts_of_codes(np.empty(0, dtype=object), none, none, none)
    return _completed(from_source(facts.assign(line=none), ""))


def join_facts(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the facts of some frames as one, with all columns. The frames may hold their labels as plain text."""
    frames = [_completed(frame) for frame in frames if len(frame)] or [_no_facts()]
    if len(frames) == 1 and isinstance(frames[0]["head"].dtype, pd.CategoricalDtype):
        return frames[0]
    labels = []
    num_labels = 0
    places: dict[str, list[np.ndarray]] = {name: [] for name in COLUMNS}
    for frame in frames:
        for name in COLUMNS:
            if isinstance(frame[name].dtype, pd.CategoricalDtype):
                codes, distinct = codes_of(frame, name), labels_of(frame, name)
            else:
                codes, distinct = pd.factorize(frame[name].to_numpy(dtype=object))
            places[name].append(num_labels + codes.astype(np.int64))
            labels.append(distinct)
            num_labels += len(distinct)
    facts = facts_of_codes(np.concatenate(labels), *(np.concatenate(places[name]) for name in COLUMNS))
    sources = pd.api.types.union_categoricals([frame["source"].astype("category") for frame in frames])
    others = pd.concat([frame.drop(columns=[*COLUMNS, "source"]) for frame in frames], ignore_index=True)
    return pd.concat([facts.assign(source=sources), others], axis=1)


def labels_of(facts: pd.DataFrame, column: str) -> np.ndarray:
    """Return the categories of a column."""
    return facts[column].array.categories.to_numpy()


def codes_of(facts: pd.DataFrame, column: str) -> np.ndarray:
    """Return the place of each fact's label among the categories of a column."""
    return facts[column].array.codes


def count_labels(facts: pd.DataFrame, *columns: str, where: np.ndarray | slice = _ALL) -> np.ndarray:
    """Return how often each category stands in these columns, in all facts or in the flagged ones."""
    size = len(labels_of(facts, columns[0]))
    return np.sum([np.bincount(codes_of(facts, column)[where], minlength=size) for column in columns], axis=0)


def labels_in(facts: pd.DataFrame, *columns: str, where: np.ndarray | slice = _ALL) -> list[str]:
    """Return the distinct labels in these columns, of all facts or of the flagged ones."""
    return labels_of(facts, columns[0])[count_labels(facts, *columns, where=where) > 0].tolist()


def set_labels(facts: pd.DataFrame, column: str, rows: np.ndarray, labels: Sequence[str] | np.ndarray) -> None:
    """Give the facts in these rows other labels, one for each. Only a head or a tail can get one that is new."""
    places, distinct = pd.factorize(np.asarray(labels, dtype=object))
    wanted = pd.Index(distinct, dtype=object)
    known = facts[column].array.categories
    unknown = wanted[known.get_indexer(wanted) < 0]
    if len(unknown):
        extended = _categories([*known, *unknown])
        for end in ENDS:
            facts[end] = _categorical(codes_of(facts, end), extended)
    categories = facts[column].dtype
    codes = codes_of(facts, column).copy()
    codes[rows] = categories.categories.get_indexer(wanted)[places]
    facts[column] = _categorical(codes, categories)


def with_plain_labels(facts: pd.DataFrame) -> pd.DataFrame:
    """Return the facts with their labels as plain text. This is for a few, as it is then slower to look through."""
    columns = {name: labels_of(facts, name)[codes_of(facts, name)] for name in COLUMNS}
    return facts.assign(**{name: pd.Series(labels, facts.index, dtype=object) for name, labels in columns.items()})


def by_relation(facts: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each relation, in sorted order, and its facts with their index and with plain labels."""
    for relation, own in facts.groupby("relation"):
        yield str(relation), with_plain_labels(own)
