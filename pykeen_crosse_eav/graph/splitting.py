"""Seeded splits that leave every label a training fact."""

import collections

import numpy as np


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
    chosen, waiting = [], list(facts_of)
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


def assign_parts(triples: np.ndarray, counts: list[int], seed: int) -> np.ndarray:
    """Give ``counts[i]`` random ``(n, 3)`` id triples the part ``i + 1``, and the others part 0, which is training.

    One random fact of each entity and of each relation stays in training. Where that leaves too few, as in a very
    sparse graph, the facts that stay are chosen to be few, and if need be the parts shrink in proportion.
    """
    order = np.random.default_rng(seed).permutation(len(triples))
    shuffled, stops = triples[order], np.cumsum([0, *counts])
    needed = _needed(shuffled, [])
    if stops[-1] > (~needed).sum():
        needed = min(needed, _needed(shuffled, _large_matching(shuffled[:, ::2])), key=np.count_nonzero)
    # From the back: the needed facts are the first of their kind, so they thin out the front most.
    spare = order[~needed][::-1]
    if stops[-1] > len(spare):
        stops = stops * len(spare) // stops[-1]
    parts = np.zeros(len(triples), dtype=np.int8)
    for part in range(len(counts)):
        parts[spare[stops[part] : stops[part + 1]]] = part + 1
    return parts


def hold_out(triples: np.ndarray, counts: list[int], seed: int) -> list[np.ndarray]:
    """Split distinct triples by :func:`assign_parts`: the training facts, and then a part for each count."""
    parts = assign_parts(triples, counts, seed)
    return [triples[parts == part] for part in range(len(counts) + 1)]
