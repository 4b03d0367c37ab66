"""Give interpreted facts their ids and their parts."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from ..declaration import Declaration
from ..io.account import Account, counted
from ..io.facts import ENDS, TESTING, TRAINING, VALIDATION, codes_of, count_labels, labels_of, with_plain_labels
from ..io.ranges import Scale
from ..io.scales import cut_ranges
from ..traits import NUMBER_COLUMNS, Traits
from .gathering import Gathered
from .holding_out import Aims, Split, split_facts, tables_of
from .interpreting import Meaning
from .triples import triple_keys


class Numbered(NamedTuple):
    """The labels in the order of their ids, and the ``(n, 3)`` training, validation and test facts."""

    entities: list[str]
    relations: list[str]
    parts: list[np.ndarray]
    #: Those of the :class:`Meaning`, with the ranges cut and the exact numbers added.
    scales: dict[str, Scale]
    traits: Traits


class _Graph(NamedTuple):
    """Distinct facts in sorted order, their ``(n, 3)`` ids, and the labels in the order of those."""

    facts: pd.DataFrame
    ids: np.ndarray
    entities: list[str]
    relations: list[str]


def _sorting_order(labels: np.ndarray) -> np.ndarray:
    """UTF-8 sorts as Python's text does, and Arrow sorts it several times as fast."""
    encoded = pyarrow.array((label.encode(errors="surrogatepass") for label in labels), pyarrow.large_binary())
    return pd.arrays.ArrowExtensionArray(encoded).argsort()


def _number_labels(facts: pd.DataFrame, columns: Sequence[str], further: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the sorted labels of these columns and some further ones, and the id of each of the columns' categories.

    As they are sorted, nothing depends on the order of the rows.
    """
    is_used = count_labels(facts, *columns) > 0
    used = labels_of(facts, columns[0])[is_used]
    lacking = set(further).difference(used) if further else ()
    labels = np.concatenate([used, np.fromiter(lacking, object)])
    order = _sorting_order(labels)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    ids = np.full(len(is_used), -1)
    ids[is_used] = ranks[: len(used)]
    return labels[order].tolist(), ids


def _first_of_each_fact(ids: np.ndarray, parts: np.ndarray, account: Account) -> np.ndarray:
    """Return the row of each distinct fact, in sorted order. One in two parts stays in the later, not in training."""
    num_parts = TESTING + 1
    keys = triple_keys(ids)
    order = np.argsort(num_parts * keys + (TESTING - parts))
    is_repeat = np.diff(keys[order], prepend=-1) == 0
    if is_repeat.any():
        line = f"Merged {counted(int(is_repeat.sum()), 'repeated fact')}."
        if num_shared := np.count_nonzero(is_repeat[1:] & (np.diff(parts[order]) != 0)):
            line += f" {num_shared:,} stood in two parts, and now stand in the later one alone."
        account.append(line)
    return order[~is_repeat]


def _graph_of(facts: pd.DataFrame, declared: Declaration, rows: list[str], account: Account) -> _Graph:
    """Number the facts. The ``rows`` of tables and what is ``declared`` get ids even if they are in no fact."""
    values = [value for domain in declared.domains.values() for value in domain]
    entities, entity_ids = _number_labels(facts, ENDS, [*rows, *values])
    relations, relation_ids = _number_labels(facts, ["relation"], list(declared.domains))
    ids = np.empty((len(facts), 3), dtype=np.int64)
    ids[:, 0] = entity_ids[codes_of(facts, "head")]
    ids[:, 1] = relation_ids[codes_of(facts, "relation")]
    ids[:, 2] = entity_ids[codes_of(facts, "tail")]
    kept = _first_of_each_fact(ids, facts["part"].to_numpy(), account)
    return _Graph(facts.take(kept).reset_index(drop=True), ids.take(kept, axis=0), entities, relations)


def _ids_of(labels: Sequence[str], among: list[str]) -> np.ndarray:
    return pd.Index(among, dtype=object).get_indexer(labels) if labels else np.empty(0, dtype=int)


def _with_numbers(traits: Traits, facts: pd.DataFrame) -> Traits:
    numbers = with_plain_labels(facts.loc[facts["number"].notna(), list(NUMBER_COLUMNS)])
    return dataclasses.replace(traits, numbers=numbers.astype(NUMBER_COLUMNS).reset_index(drop=True))


def number_and_split(gathered: Gathered, meaning: Meaning, split: Split, account: Account) -> Numbered:
    """Hold facts out, and cut numbers into ranges on those that stay."""
    traits = meaning.traits
    worded = traits.words["head"].unique().tolist()
    rows = [*meaning.rows, *worded]
    graph = _graph_of(meaning.facts.drop(columns=["source", "line", "literal"]), gathered.declared, rows, account)
    aims = Aims(
        rows=_ids_of(meaning.rows, graph.entities),
        worded=_ids_of(worded, graph.entities),
        targets=None if meaning.targets is None else _ids_of(meaning.targets, graph.relations),
        tables=tables_of(graph.entities, are_linked=bool(gathered.tables.structures)),
    )
    graph.facts["part"] = split_facts(graph.facts, graph.ids, aims, split, account)
    scales = cut_ranges(graph.facts, meaning.scales, account)
    if scales:  # The numbers have become the labels of ranges, which need ids in their place.
        traits = _with_numbers(traits, graph.facts)
        graph = _graph_of(graph.facts, gathered.declared, rows, account)
    part_of = graph.facts["part"].to_numpy()
    parts = [graph.ids.compress(part_of == part, axis=0) for part in (TRAINING, VALIDATION, TESTING)]
    return Numbered(graph.entities, graph.relations, parts, scales, traits)
