"""Check what a user passes to a predictor, and turn it into ids."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from .errors import require, unknown_name
from .graph.queries import RELATION, TAIL
from .io.frames import as_text
from .labels import PARTS, Ids, Labels, Vocabulary

#: One label, or one for each query.
type Asked = str | Sequence[str] | None
#: (head, relation, tail) labels, or a DataFrame with those columns.
type Facts = Iterable[Sequence[Any]] | pd.DataFrame
#: The arguments that say how a file is read, and those for a table. All else is read as in training.
FILE_OPTIONS = ("separator", "encoding", "worksheet")
TABLE_OPTIONS = (*FILE_OPTIONS, "header", "name")


def _is_many(labels: Any) -> bool:
    return isinstance(labels, Iterable) and not isinstance(labels, str)


def _listed(labels: Any) -> list[Any]:
    return list(labels) if _is_many(labels) else [labels]


def require_options(options: Iterable[str], known: Sequence[str]) -> None:
    """Refuse any keyword but the known ones."""
    if unknown := set(options).difference(known):
        raise unknown_name("argument", min(unknown), known)


def fact_rows(facts: Facts) -> list[tuple[Any, ...]]:
    """Return facts as tuples of a head, a relation and a tail, none of which is blank."""
    if isinstance(facts, pd.DataFrame):
        has_names = set(PARTS) <= set(facts.columns)
        facts = (facts[list(PARTS)] if has_names else facts).itertuples(index=False)
    rows = [(fact,) if isinstance(fact, str) else tuple(fact) for fact in facts]
    for row in rows:
        is_whole = len(row) == len(PARTS) and all(as_text(part) != "" for part in row)
        require(is_whole, "A fact", row, "a head, a relation and a tail")
    return rows


def fact_ids(labels: Labels, head: Any, relation: Any, tail: Any) -> Ids:
    """Return the ids of one fact."""
    [row] = fact_rows([(head, relation, tail)])
    return labels.triple(*row)


def distinct_ids(vocabulary: Vocabulary, labels: Asked) -> list[int]:
    """Return the ids of one label or several, each once."""
    return list(dict.fromkeys(map(vocabulary.id_of, _listed(labels))))


def query_ids(labels: Labels, parts: tuple[Asked, Asked, Asked]) -> tuple[Tensor, int]:
    """Return ``(b, 3)`` queries, and the column that they ask for, whose part is None. One label serves all queries."""
    missing = [column for column, part in enumerate(parts) if part is None]
    require(len(missing) == 1, "The query", parts, "two of head, relation and tail")
    lists = {column: _listed(part) for column, part in enumerate(parts) if _is_many(part)}
    sizes = set(map(len, lists.values())) or {1}
    require(len(sizes) == 1, "The lengths of the lists", sorted(sizes), "equal")
    require(not any(None in given for given in lists.values()), "A label", None, "text")
    count = sizes.pop()
    columns = [lists.get(column, [part] * count) for column, part in enumerate(parts)]
    return labels.triples(zip(*columns, strict=True)), missing[0]


def candidate_ids(labels: Labels, candidates: Asked, queries: Tensor, column: int) -> Tensor:
    """Return the ids of candidates for a column. Where all queries have one relation, its values are looked among."""
    relations = queries[:, RELATION].unique().tolist()
    if column == TAIL and len(relations) == 1:
        ids = [labels.tail_id(relations[0], label) for label in _listed(candidates)]
    else:
        ids = distinct_ids(labels.relations if column == RELATION else labels.entities, candidates)
    return torch.tensor(ids, dtype=torch.long)
