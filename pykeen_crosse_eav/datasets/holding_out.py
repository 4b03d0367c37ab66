"""Take validation and test facts out of a user's data, so that they look like its real gaps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory

from ..declaration import Declaration
from ..graph.queries import HEAD, RELATION, TAIL
from ..graph.schema import label_maps
from ..graph.splitting import assign_parts, group_facts, missing_together, reverse_pairs
from ..io.account import Account, counted
from ..io.facts import TESTING, TRAINING, VALIDATION
from .triples import distinct_triples

#: By default a tenth of the facts go to validation and a tenth to testing, but no more than this to each.
MAX_HELD_OUT = 10_000
#: Beside a table, triples are mostly there as evidence, and a link takes a hundred times as long to rank as a value.
#: So by default they are held out from among about so many, which also leaves the table its full tenth.
_MAX_BESIDE_TABLE = 10_000
#: In linked tables, most columns have no gap. To hide a fifth of each would cut the very links that the real gaps are
#: filled by. So by default the facts of such a column, or of a junction, are held out from among about so many.
_MAX_WITHOUT_GAPS = 500
#: The columns of the head and the tail, as a view.
_ENDS = slice(None, None, 2)


class Split(NamedTuple):
    """What the user has said about the split."""

    #: The shares of validation and test facts. None means the default.
    shares: tuple[float, float] | None
    seed: int


def tables_of(entities: Sequence[str], are_linked: bool) -> np.ndarray:
    """Number the table that each entity is a row of, by its label ``Table/key``. Unless linked, all are of one."""
    if not are_linked:
        return np.zeros(len(entities), dtype=int)
    names = np.array([label.partition("/")[0] for label in entities], dtype=object)
    return pd.factorize(names)[0]


def _flags(ids: np.ndarray, size: int) -> np.ndarray:
    flags = np.zeros(size, dtype=bool)
    flags[ids] = True
    return flags


def _whole_groups(groups: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Flag the facts that share a group with a flagged one."""
    return _flags(groups[flags], len(groups))[groups]


def _without_holes(groups: np.ndarray) -> np.ndarray:
    """Number groups from 0, in their order."""
    is_used = _flags(groups, groups.max(initial=0) + 1)
    return (np.cumsum(is_used) - 1)[groups]


class Aims(NamedTuple):
    """What decides, beside the facts, which of them may be held out. All are ids."""

    #: The entities of the tables' rows, be these empty.
    rows: np.ndarray
    #: The entities that have words. They need keep no fact, as a row with a real gap may have nothing but its text.
    worded: np.ndarray
    #: The relations to predict. None means all.
    targets: np.ndarray | None
    #: The table of each entity. Only the columns of one table can be missing together.
    tables: np.ndarray

    @classmethod
    def of_factory(cls, training: CoreTriplesFactory) -> Aims:
        """Return what a factory declares. It does not know of rows that have no fact."""
        declared = Declaration.of_factory(training)
        entity_ids, relation_ids = label_maps(training)
        worded = [entity_ids[label] for label in declared.traits.words["head"].unique() if label in entity_ids]
        targets = [relation_ids[name] for name in declared.targets or () if name in relation_ids]
        return cls(
            rows=np.empty(0, dtype=int),
            worded=np.array(worded, dtype=int),
            targets=np.array(targets) if targets else None,
            tables=tables_of(sorted(entity_ids, key=entity_ids.__getitem__), are_linked=bool(declared.tables)),
        )

    def flag_asked(self, triples: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Flag the facts of the targets, and those that go missing with them."""
        if self.targets is None:
            return np.ones(len(triples), dtype=bool)
        return _whole_groups(groups, np.isin(triples[:, RELATION], self.targets))

    def assign(
        self, triples: np.ndarray, counts: list[int], seed: int, groups: np.ndarray, among: np.ndarray | bool = True
    ) -> np.ndarray:
        """Do :func:`assign_parts` for the facts that are asked and flagged ``among``. The others stay in training."""
        is_asked = self.flag_asked(triples, groups) & among
        asked = triples.compress(is_asked, axis=0)
        # The entities that are described in any case count as one, which keeps one fact.
        described = np.concatenate([self.worded, triples[~is_asked, _ENDS].ravel()])
        if len(described):
            ends = asked[:, _ENDS]
            ends[np.isin(ends, described)] = triples.max(initial=0) + 1
        parts = np.full(len(triples), TRAINING, dtype=np.int8)
        parts[is_asked] = assign_parts(asked, counts, seed, _without_holes(groups[is_asked]))
        return parts


def _wanted_counts(num_facts: int, given: set[int], shares: tuple[float, float] | None) -> list[int]:
    """Return how many facts to take out for validation and for testing.

    A part that alone came ready-made gets none. If both did, both gain some of a table's facts.
    """
    tenth = min(MAX_HELD_OUT, math.ceil(num_facts / 10))
    counts = [tenth, tenth] if shares is None else [round(share * num_facts) for share in shares]
    return [0 if given == {part} else count for part, count in zip((VALIDATION, TESTING), counts, strict=True)]


def _are_enough(parts: np.ndarray, counts: list[int]) -> bool:
    """Tell whether at least half of the wanted facts could be held out."""
    return int(np.count_nonzero(parts != TRAINING)) >= sum(counts) / 2


def _like_gaps_beside_table(is_cell: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Flag a table's facts, and a sample of the other groups of facts. Without a table, flag all."""
    if not is_cell.any():
        return np.ones_like(is_cell)
    share = _MAX_BESIDE_TABLE / max(1, int(np.count_nonzero(~is_cell)))
    is_drawn = np.random.default_rng(seed).random(groups.max() + 1) < share
    return is_cell | is_drawn[groups]


def _like_linked_gaps(ids: np.ndarray, is_cell: np.ndarray, aims: Aims, seed: int) -> np.ndarray:
    """Flag the facts of the columns that have gaps, and a sample of the cells of each other relation."""
    heads = ids[:, HEAD]
    relations = ids[:, RELATION]
    # A fact of a junction counts as a cell of its own.
    owners = np.where(is_cell, heads, -1 - np.arange(len(ids)))
    cells, cell_of_fact = np.unique(np.column_stack([relations, owners]), axis=0, return_inverse=True)
    cells_per_relation = np.bincount(cells[:, 0])
    rows_per_table = np.bincount(aims.tables[np.unique(aims.rows)], minlength=aims.tables.max() + 1)
    num_cells = cells_per_relation[relations]
    has_gaps = is_cell & (num_cells < rows_per_table[aims.tables[heads]])
    draws = np.random.default_rng(seed).random(len(cells))
    return has_gaps | (draws[cell_of_fact] < _MAX_WITHOUT_GAPS / num_cells)


def _leaves_reverses_behind(ids: np.ndarray, parts: np.ndarray) -> bool:
    """Tell whether ready-made parts mostly have their reverses in training. What is taken out should be like them."""
    if (parts == TRAINING).all():
        return False
    of_facts, of_reverses = parts[reverse_pairs(ids)]
    is_held_out = of_facts != TRAINING
    is_left_behind = is_held_out & (of_reverses == TRAINING)
    return bool(is_left_behind.sum() > is_held_out.sum() / 2)


def _pairs_to_keep(ids: np.ndarray, parts: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the ``(2, k)`` places of those of the ``free`` facts that go with their reverse, given all facts."""
    return np.empty((2, 0), dtype=np.int64) if _leaves_reverses_behind(ids, parts) else reverse_pairs(free)


def _number_cells(ids: np.ndarray, is_cell: np.ndarray, aims: Aims) -> tuple[np.ndarray, np.ndarray]:
    """Number each fact's cell, or give -1: first with a row's cells that go missing together as one, then apart."""
    together = np.full(len(ids), -1)
    apart = np.full(len(ids), -1)
    num_cells = 0
    cell_facts = np.flatnonzero(is_cell)
    table_of_fact = aims.tables[ids[cell_facts, HEAD]]
    for table in np.unique(table_of_fact):
        facts = cell_facts[table_of_fact == table]
        all_rows = aims.rows[aims.tables[aims.rows] == table]
        row_codes, entities = pd.factorize(np.concatenate([ids[facts, HEAD], all_rows]))
        row = row_codes[: len(facts)]
        column, relations = pd.factorize(ids[facts, RELATION])
        is_filled = np.zeros((len(entities), len(relations)), dtype=bool)
        is_filled[row, column] = True
        row_start = num_cells + row * len(relations)
        together[facts] = row_start + missing_together(is_filled)[column]
        apart[facts] = row_start + column
        num_cells += is_filled.size
    return together, apart


def parts_like_gaps(
    training: CoreTriplesFactory, like: CoreTriplesFactory | None, counts: list[int], seed: int
) -> list[torch.Tensor]:
    """Part the training facts into those that stay, and about so many for each further part.

    :param like: facts that are held out already, which show whether a fact's reverse goes with it.
    """
    known = distinct_triples(training.mapped_triples.numpy())
    held_out = known[:0] if like is None else like.mapped_triples.numpy()
    given = np.repeat([TRAINING, TESTING], [len(known), len(held_out)])
    pairs = _pairs_to_keep(np.concatenate([known, held_out]), given, known)
    _, relation_ids = label_maps(training)
    columns = [relation_ids[name] for name in Declaration.of_factory(training).columns if name in relation_ids]
    aims = Aims.of_factory(training)
    for cells in _number_cells(known, np.isin(known[:, RELATION], columns), aims):
        parts = aims.assign(known, counts, seed, group_facts(pairs, cells))
        if _are_enough(parts, counts):
            break
    return [torch.from_numpy(known[parts == part]) for part in range(len(counts) + 1)]


def _with_numbers_as_one(ids: np.ndarray, is_number: np.ndarray) -> np.ndarray:
    """Give a relation's numbers one id. Training need not see each, as any other in its range will do."""
    if not is_number.any():
        return ids
    triples = ids.copy()
    triples[is_number, TAIL] = ids.max() + 1 + ids[is_number, RELATION]
    return triples


def split_facts(facts: pd.DataFrame, ids: np.ndarray, aims: Aims, split: Split, account: Account) -> np.ndarray:
    """Return each fact's part. Those not given are taken out of training, and if both were, out of a table's facts.

    :param facts: distinct ones, with the columns ``part``, ``cell`` and ``number``.
    :param ids: their ``(n, 3)`` ids.
    """
    parts = facts["part"].to_numpy().copy()
    given = {part for part in (VALIDATION, TESTING) if part in parts}
    is_free = parts == TRAINING
    if given == {VALIDATION, TESTING}:
        is_free &= facts["cell"].to_numpy()
    if not any(_wanted_counts(int(is_free.sum()), given, split.shares)):
        return parts
    triples = _with_numbers_as_one(ids, facts["number"].notna().to_numpy())
    free = triples[is_free] if given else triples
    is_cell = facts["cell"].to_numpy()[is_free]
    pairs = _pairs_to_keep(triples, parts, free)
    together, apart = _number_cells(free, is_cell, aims)
    groups = group_facts(pairs, together)

    among: np.ndarray | bool
    if split.shares is not None or aims.targets is not None:
        among = True
    elif aims.tables.any():
        among = _whole_groups(groups, _like_linked_gaps(ids[is_free], is_cell, aims, split.seed))
    else:
        among = _like_gaps_beside_table(is_cell, groups, split.seed)
    num_asked = int(np.count_nonzero(aims.flag_asked(free, groups) & among))
    counts = _wanted_counts(num_asked, given, split.shares)
    assigned = aims.assign(free, counts, split.seed, groups, among)

    if not np.array_equal(together, apart):
        if _are_enough(assigned, counts):
            account.append("Cells of columns that are missing together are held out together.")
        else:  # They make up whole rows, each of which must keep a fact.
            assigned = aims.assign(free, counts, split.seed, group_facts(pairs, apart), among)
    if pairs.size:
        num_paired = int(_flags(pairs, len(free)).sum())
        account.append(f"{counted(num_paired, 'fact')} come with a reverse, and are held out only with it.")
    if (num_held_out := np.count_nonzero(assigned != TRAINING)) < sum(counts):
        account.append(
            f"The graph is sparse: only {num_held_out:,} facts, not {sum(counts):,}, could be held out while every "
            "label keeps one in training."
        )
    parts[is_free] = assigned
    return parts
