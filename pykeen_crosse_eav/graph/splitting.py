"""Seeded splits that leave every label a training fact, and hold out together what would be missing together."""

import collections

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.special

#: A relation comes with its reverse or its inverse if at least this share of its facts do.
_NEARLY_ALWAYS = 0.9
#: Between two entities, only so many facts are looked at for a reverse, which bounds the work.
_MAX_PARALLEL = 32
#: A column is missing with another if that one's gaps leave it at most this share of its usual cells,
_LEFT = 0.2
#: if chance would do so less often than this,
_CHANCE = 1e-3
#: and if they are at least this share of its own gaps. A column that is nearly empty would tie all others together.
_OF_ITS_GAPS = 0.25


def _first_of_each(labels: np.ndarray) -> np.ndarray:
    """Return where each distinct id first occurs."""
    first = np.full(labels.max(initial=0) + 1, len(labels))
    first[labels[::-1]] = np.arange(len(labels))[::-1]
    return first[first < len(labels)]


def _large_matching(ends: np.ndarray) -> list[int]:
    """Choose many facts that share no entity. Leaves go first (Karp and Sipser), which is the best on a forest."""
    pairs: list[list[int]] = ends.tolist()
    facts_of = collections.defaultdict(set)
    for fact, (head, tail) in enumerate(pairs):
        if head != tail:
            facts_of[head].add(fact)
            facts_of[tail].add(fact)
    chosen = []
    waiting = list(facts_of)
    leaves = [entity for entity in waiting if len(facts_of[entity]) == 1]
    while waiting:
        if facts := facts_of[(leaves or waiting).pop()]:
            chosen.append(min(facts))
            for fact in set.union(*(facts_of[entity] for entity in pairs[chosen[-1]])):
                for entity in pairs[fact]:
                    facts_of[entity].discard(fact)
                    if len(facts_of[entity]) == 1:
                        leaves.append(entity)
    return chosen


def _needed(triples: np.ndarray, matching: list[int]) -> np.ndarray:
    """Mark the matching, and the first fact of each entity and of each relation that is still missing."""
    needed = np.zeros(len(triples), dtype=bool)
    needed[matching] = True
    for labels, width in ((triples[:, ::2].ravel(), 2), (triples[:, 1], 1)):
        firsts = _first_of_each(labels)
        needed[firsts[~np.isin(labels[firsts], labels[needed.repeat(width)])] // width] = True
    return needed


def _components(size: int, pairs: np.ndarray) -> np.ndarray:
    """Number the groups that ``(2, k)`` pairs tie ``size`` things into."""
    ties = scipy.sparse.coo_array((np.ones(pairs.shape[1], dtype=bool), tuple(pairs)), shape=(size, size))
    return scipy.sparse.csgraph.connected_components(ties, directed=False)[1]


def _opposite_facts(triples: np.ndarray) -> np.ndarray:
    """Return the ``(2, k)`` places of each fact and of each that leads back from its tail to its head."""
    heads, _, tails = triples.T
    size = int(triples.max(initial=0)) + 1
    is_head = np.zeros(size, dtype=bool)
    is_head[heads] = True
    places = np.flatnonzero(is_head[tails] & (heads != tails))
    forward = heads[places] * size + tails[places]
    backward = tails[places] * size + heads[places]
    order = np.argsort(forward)
    starts = np.searchsorted(forward[order], backward)
    counts = np.minimum(np.searchsorted(forward[order], backward, side="right") - starts, _MAX_PARALLEL)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.stack([np.repeat(places, counts), places[order[np.repeat(starts, counts) + within]]])


def reverse_pairs(triples: np.ndarray) -> np.ndarray:
    """Return the ``(2, k)`` places of distinct id triples and of their reverses or inverses.

    Only those relations count whose facts nearly always have one. There, a real gap lacks both.
    """
    pairs = _opposite_facts(triples)
    relations = triples[:, 1]
    totals = np.bincount(relations[triples[:, 0] != triples[:, 2]], minlength=relations.max(initial=0) + 1)
    own, other = relations[pairs]
    _, kinds, counts = np.unique(own * len(totals) + other, return_inverse=True, return_counts=True)
    return pairs[:, counts[kinds] >= _NEARLY_ALWAYS * totals[own]]


def missing_together(is_filled: np.ndarray) -> np.ndarray:
    """Number the groups of a table's columns whose gaps fall in the same rows. ``is_filled`` is (rows, columns)."""
    filled = is_filled.astype(np.float32)
    gaps = (~is_filled).sum(axis=0)
    usual = is_filled.mean(axis=0)
    # At [a, b]: the rows that lack a and have b.
    left = ((1 - filled).T @ filled).round().astype(np.int64)
    tried = gaps[:, None]
    is_rare = left <= _LEFT * tried * usual
    is_no_chance = scipy.special.bdtr(left, tried, usual) < _CHANCE
    is_much = tried - left >= _OF_ITS_GAPS * gaps
    return _components(len(gaps), np.argwhere(is_rare & is_no_chance & is_much).T)


def group_facts(pairs: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Number the groups of facts that are held out together.

    :param pairs: the ``(2, k)`` places of facts that come with each other.
    :param cells: for each fact, a number that those share which are hidden at once, as a cell's values are, or -1.
    """
    is_paired = np.zeros(len(cells), dtype=bool)
    is_paired[pairs] = True
    paired = np.flatnonzero(is_paired & (cells >= 0))
    # Cells that list several mutual friends would tie the whole table into one group. Their pairs go one by one.
    _, which, counts = np.unique(cells[paired], return_inverse=True, return_counts=True)
    is_tied = cells >= 0
    is_tied[paired[counts[which] > 1]] = False
    places = np.flatnonzero(is_tied)
    places = places[np.argsort(cells[places], kind="stable")]
    neighbours = np.stack([places[:-1], places[1:]])[:, np.diff(cells[places]) == 0]
    return _components(len(cells), np.hstack([pairs, neighbours]))


def _with_their_groups(needed: np.ndarray, groups: np.ndarray) -> np.ndarray:
    is_needed = np.zeros(len(groups), dtype=bool)
    is_needed[groups[needed]] = True
    return is_needed[groups]


def assign_parts(triples: np.ndarray, counts: list[int], seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    """Give ``counts[i]`` random ``(n, 3)`` id triples the part ``i + 1``, and the others part 0, which is training.

    One random fact of each entity and of each relation stays in training. Where that leaves too few, as in a very
    sparse graph, the facts that stay are chosen to be few, and if need be the parts shrink in proportion.

    :param groups: numbered from 0 without holes. The facts of one get the same part, which may so gain a few.
    """
    groups = np.arange(len(triples)) if groups is None else groups
    turns = np.argsort(np.random.default_rng(seed).permutation(groups.max(initial=-1) + 1))
    order = np.argsort(turns[groups], kind="stable")
    shuffled = triples[order]
    stops = np.cumsum([0, *counts])
    needed = _with_their_groups(_needed(shuffled, []), groups[order])
    if stops[-1] > (~needed).sum():
        fewer = _with_their_groups(_needed(shuffled, _large_matching(shuffled[:, ::2])), groups[order])
        needed = min(needed, fewer, key=np.count_nonzero)
    # From the back: the needed facts are the first of their kind, so they thin out the front most.
    spare = order[~needed][::-1]
    if stops[-1] > len(spare):
        stops = stops * len(spare) // stops[-1]
    part_of_group = np.zeros(len(turns), dtype=np.int8)
    for part in reversed(range(len(counts))):  # A group that straddles a stop goes to the earlier part.
        part_of_group[groups[spare[stops[part] : stops[part + 1]]]] = part + 1
    return part_of_group[groups]


def _parted(triples: np.ndarray, parts: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    return [triples[parts == part] for part in range(len(counts) + 1)]


def hold_out(triples: np.ndarray, counts: list[int], seed: int) -> list[np.ndarray]:
    """Split distinct triples by :func:`assign_parts`: the training facts, and then a part for each count."""
    return _parted(triples, assign_parts(triples, counts, seed), counts)
