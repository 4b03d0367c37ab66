"""What is known of entities beside their facts, by label: the words of their text, and their exact numbers."""

import dataclasses
import functools
from collections.abc import Sequence

import pandas as pd

#: A word is kept only if so many rows have it. A rarer one teaches nothing, and may tell who a row is.
MIN_ROWS = 2
WORD_COLUMNS = {"head": object, "word": "int64"}
NUMBER_COLUMNS = {"head": object, "relation": object, "tail": object, "number": "float64"}


def _empty(columns: dict[str, object]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns)).astype(columns)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """Words are never held out. A number counts only in a graph that knows its fact, so it is held out with that."""

    #: Each word, after the column that it stands in.
    vocabulary: Sequence[tuple[str, str]] = ()
    #: A row for each entity (``head``) and each ``word`` that it has, as a place in the vocabulary.
    words: pd.DataFrame = dataclasses.field(default_factory=functools.partial(_empty, WORD_COLUMNS))
    #: A row for each ``number``, or date as days since 1970, with the fact that gives its range as ``tail``.
    numbers: pd.DataFrame = dataclasses.field(default_factory=functools.partial(_empty, NUMBER_COLUMNS))
