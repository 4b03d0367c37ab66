"""Take validation and test facts out of a user's data, so that they look like its real gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory

from ..declaration import Declaration
from ..graph.schema import label_maps
from ..graph.splitting import assign_parts, group_facts, missing_together, reverse_pairs
from ..io.account import Account, counted

#: By default a tenth of the facts go to validation and a tenth to testing, but no more than this to each.
MAX_HELD_OUT = 10_000
#: Beside a table, triples are mostly there as evidence, and a link takes a hundred times as long to rank as a value.
#: So by default they are held out from among about so many, which also leaves the table its full tenth.
_MAX_BESIDE_TABLE = 10_000
#: In linked tables, most columns have no gap. To hide a fifth of each would cut the very links that the real gaps are
#: filled by. So by default the facts of such a column, or of a junction, are held out from among about so many.
_MAX_WITHOUT_GAPS = 500


def tables_of(entities: Sequence[str], are_linked: bool) -> np.ndarray:
    """Number the table that each entity is a row of, by its label ``Table/key``. Unless linked, all are of one."""
    if not are_linked:
        return np.zeros(len(entities), dtype=int)
    return pd.factorize(np.array([label.partition("/")[0] for label in entities], dtype=object))[0]


class Aims(NamedTuple):
    """What decides, beside the facts, which of them may be held out."""

    #: The entities that have words. They need keep no fact, as a row with a real gap may have nothing but its text.
    worded: np.ndarray
    #: The relations to predict. None means all.
    targets: np.ndarray | None
    #: The table of each entity. Only the columns of one table can be missing together.
    tables: np.ndarray

    @classmethod
    def of_factory(cls, training: CoreTriplesFactory) -> Aims:
        """Return what a factory declares."""
        declared = Declaration.of_factory(training)
        entities, relations = label_maps(training)
        worded = [entities[label] for label in declared.traits.words["head"].unique() if label in entities]
        targets = [relations[name] for name in declared.targets or () if name in relations]
        tables = tables_of(sorted(entities, key=entities.__getitem__), bool(declared.tables))
        return cls(np.array(worded, dtype=int), np.array(targets) if targets else None, tables)

    def asked(self, triples: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Flag the facts of the targets, and those that go missing with them."""
        if self.targets is None:
            return np.ones(len(triples), dtype=bool)
        return np.isin(groups, groups[np.isin(triples[:, 1], self.targets)])

    def assign(
        self, triples: np.ndarray, counts: list[int], seed: int, groups: np.ndarray, among: np.ndarray | bool = True
    ) -> np.ndarray:
        """Do :func:`assign_parts` for the facts that are :meth:`asked` and flagged. The others stay in training."""
        asked = self.asked(triples, groups) & among
        drawn = triples[asked]
        # The entities that are described in any case count as one, which keeps one fact.
        is_described = np.isin(drawn[:, ::2], np.concatenate([self.worded, triples[~asked, ::2].ravel()]))
        drawn[:, ::2][is_described] = triples.max(initial=0) + 1
        parts = np.zeros(len(triples), dtype=np.int8)
        parts[asked] = assign_parts(drawn, counts, seed, np.unique(groups[asked], return_inverse=True)[1])
        return parts


def _wanted(count: int, given: set[int], shares: tuple[float, float] | None) -> list[int]:
    tenth = min(MAX_HELD_OUT, -(-count // 10))
    wanted = [tenth, tenth] if shares is None else [round(share * count) for share in shares]
    return [0 if given == {part} else size for part, size in enumerate(wanted, start=1)]


def _thinned(is_cell: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Flag a table's facts, and a sample of the other groups of facts."""
    if not is_cell.any():
        return ~is_cell
    share = _MAX_BESIDE_TABLE / max(1, int(np.count_nonzero(~is_cell)))
    return is_cell | (np.random.default_rng(seed).random(groups.max() + 1) < share)[groups]


def _like_linked_gaps(
    ids: np.ndarray, is_cell: np.ndarray, rows: np.ndarray, tables: np.ndarray, seed: int
) -> np.ndarray:
    """Flag the facts of the columns that have gaps, and a sample of the cells of each other relation."""
    cells = np.where(is_cell, ids[:, 0], -1 - np.arange(len(ids)))
    kinds, cell_of = np.unique(np.column_stack([ids[:, 1], cells]), axis=0, return_inverse=True)
    num_cells = np.bincount(kinds[:, 0])[ids[:, 1]]
    num_rows = np.bincount(tables[np.unique(rows)], minlength=tables.max() + 1)[tables[ids[:, 0]]]
    is_drawn = np.random.default_rng(seed).random(len(kinds))[cell_of] < _MAX_WITHOUT_GAPS / num_cells
    return is_drawn | (is_cell & (num_cells < num_rows))


def _pairs_to_keep(ids: np.ndarray, parts: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the places, among the free facts, of those that go with their reverse."""
    if parts.any():
        own, other = parts[reverse_pairs(ids)]
        # What is taken out should be like the ready-made part, which may well leave each reverse in training.
        if 2 * np.count_nonzero(own[other == 0]) > np.count_nonzero(own):
            return np.empty((2, 0), dtype=np.int64)
    return reverse_pairs(ids[free])


def _cell_numbers(
    ids: np.ndarray, is_cell: np.ndarray, rows: np.ndarray, tables: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number each fact's cell, or give -1: first with a row's cells that go missing together as one, then apart."""
    together = np.full(len(ids), -1)
    apart = np.full(len(ids), -1)
    first = 0
    cells = np.flatnonzero(is_cell)
    for table, places in pd.Series(cells).groupby(tables[ids[cells, 0]]).indices.items():
        own = cells[places]
        row, own_rows = pd.factorize(np.concatenate([ids[own, 0], rows[tables[rows] == table]]))
        row = row[: len(own)]
        column, relations = pd.factorize(ids[own, 1])
        is_filled = np.zeros((len(own_rows), len(relations)), dtype=bool)
        is_filled[row, column] = True
        together[own] = first + row * len(relations) + missing_together(is_filled)[column]
        apart[own] = first + row * len(relations) + column
        first += is_filled.size
    return together, apart


def parts_like_gaps(
    training: CoreTriplesFactory, like: CoreTriplesFactory | None, counts: list[int], seed: int
) -> list[torch.Tensor]:
    """Part the training facts into those that stay, and about so many for each further part.

    :param like: facts that are held out already, which show whether a fact's reverse goes with it.
    """
    known = np.unique(training.mapped_triples.numpy(), axis=0)
    ids = known if like is None else np.concatenate([known, like.mapped_triples.numpy()])
    given = (np.arange(len(ids)) >= len(known)).astype(np.int8)
    pairs = _pairs_to_keep(ids, given, np.arange(len(known)))
    relations = label_maps(training)[1]
    columns = [relations[name] for name in Declaration.of_factory(training).columns if name in relations]
    aims = Aims.of_factory(training)
    for cells in _cell_numbers(known, np.isin(known[:, 1], columns), known[:0, 0], aims.tables):
        parts = aims.assign(known, counts, seed, group_facts(pairs, cells))
        if 2 * np.count_nonzero(parts) >= sum(counts):
            break
    return [torch.from_numpy(known[parts == part]) for part in range(len(counts) + 1)]


def split_facts(
    facts: pd.DataFrame,
    ids: np.ndarray,
    rows: np.ndarray,
    aims: Aims,
    shares: tuple[float, float] | None,
    seed: int,
    account: Account,
) -> np.ndarray:
    """Return each fact's part. Those not given are taken out of training, and if both were, out of a table's facts.

    :param facts: distinct ones, with the columns ``part``, ``cell`` and ``number``.
    :param ids: their ``(n, 3)`` ids.
    :param rows: the entities of the table's rows, be these empty.
    """
    parts = facts["part"].to_numpy().copy()
    is_cell = facts["cell"].to_numpy(dtype=bool)
    given = set(np.unique(parts).tolist()) - {0}
    free = np.flatnonzero((parts == 0) & (is_cell | (len(given) < 2)))
    if not sum(_wanted(len(free), given, shares)):
        return parts
    # A number is no label that training must see: any other in its range will do.
    tails = np.where(facts["number"].isna(), ids[:, 2], ids.max() + 1 + ids[:, 1])
    triples = np.column_stack([ids[:, :2], tails])
    pairs = _pairs_to_keep(triples, parts, free)
    together, apart = _cell_numbers(triples[free], is_cell[free], rows, aims.tables)
    groups = group_facts(pairs, together)
    among: np.ndarray | bool = True
    if shares is None and aims.targets is None and aims.tables.any():
        among = np.isin(groups, groups[_like_linked_gaps(ids[free], is_cell[free], rows, aims.tables, seed)])
    elif shares is None and aims.targets is None:
        among = _thinned(is_cell[free], groups, seed)
    wanted = _wanted(int(np.count_nonzero(aims.asked(triples[free], groups) & among)), given, shares)
    parts[free] = aims.assign(triples[free], wanted, seed, groups, among)
    if not np.array_equal(together, apart):
        if 2 * np.count_nonzero(parts[free]) >= sum(wanted):
            account.append("Cells of columns that are missing together are held out together.")
        else:  # They make up whole rows, each of which must keep a fact.
            parts[free] = aims.assign(triples[free], wanted, seed, group_facts(pairs, apart), among)
    if pairs.size:
        account.append(f"{counted(len(np.unique(pairs)), 'fact')} come with a reverse, and are held out only with it.")
    if (held := np.count_nonzero(parts[free])) < sum(wanted):
        account.append(
            f"The graph is sparse: only {held:,} facts, not {sum(wanted):,}, could be held out while every label "
            "keeps one in training."
        )
    return parts
