"""Seeded splits that leave every label a training fact."""

import numpy as np


def hold_out(triples: np.ndarray, counts: list[int], seed: int) -> list[np.ndarray]:
    """Split distinct ``(n, 3)`` id triples into training facts and one random part for each count.

    One random fact of each entity and of each relation stays in training. Where that leaves too few, as in a very
    sparse graph, the parts shrink in proportion.
    """
    order = np.random.default_rng(seed).permutation(len(triples))
    shuffled = triples[order]
    needed = np.zeros(len(triples), dtype=bool)
    needed[np.unique(shuffled[:, ::2].ravel(), return_index=True)[1] // 2] = True
    needed[np.unique(shuffled[:, 1], return_index=True)[1]] = True
    # From the back: the needed facts are the first of their kind, so they thin out the front most.
    spare = order[~needed][::-1]
    stops = np.cumsum([0, *counts])
    if stops[-1] > len(spare):
        stops = stops * len(spare) // stops[-1]
    part_of = np.zeros(len(triples), dtype=np.int8)
    for part in range(len(counts)):
        part_of[spare[stops[part] : stops[part + 1]]] = part + 1
    return [triples[part_of == part] for part in range(len(counts) + 1)]
