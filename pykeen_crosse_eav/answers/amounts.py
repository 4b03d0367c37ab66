"""Choose the likeliest number within a range."""

import numpy as np
import scipy.sparse
from sklearn.ensemble import ExtraTreesRegressor

from ..graph.graph import Graph
from ..graph.queries import HEAD, RELATION, TAIL

#: The trees learn from at most so many rows of a range, and from so many of their commonest values and words.
_MAX_ROWS = 2000
_MAX_TOKENS = 100
#: Fewer rows cannot show that the trees beat the median.
_MIN_ROWS = 10
#: More trees take longer, and hardly choose another number.
_TREES = 40
#: The trees are used if their error, on rows that they have not seen, is below this share of the median's.
_OF_MEDIAN = 0.95


def _in_one_range(known: np.ndarray, numbers: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return one of the known rows' numbers for each asked row, or NaN if their features tell nothing."""
    trees = ExtraTreesRegressor(_TREES, min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0)
    trees.fit(known, numbers)
    error_of_trees = np.abs(trees.oob_prediction_ - numbers).mean()
    error_of_median = np.abs(np.median(numbers) - numbers).mean()
    if error_of_trees >= _OF_MEDIAN * error_of_median:
        return np.full(len(asked), np.nan)
    # A number that the column has fits its precision, and its habits, such as prices that end in 99.
    distinct = np.unique(numbers)
    midpoints = (distinct[1:] + distinct[:-1]) / 2
    return distinct[np.searchsorted(midpoints, trees.predict(asked))]


def _features(tokens: scipy.sparse.csr_array, numbers: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """Join tokens with the ranks of numbers among ``rising`` ones, as trees would round them. NaN ranks last."""
    ranks = [np.searchsorted(known, column) for known, column in zip(rising.T, numbers.T, strict=True)]
    return np.column_stack([tokens.toarray(), *ranks])


def likeliest_numbers(
    graph: Graph, relation: int, ranges: np.ndarray, tokens: scipy.sparse.csr_array, numbers: np.ndarray
) -> np.ndarray:
    """Return a number in each of ``(b,)`` ranges, or NaN where the range's median is as good.

    :param ranges: the ids of values of the relation.
    :param tokens: for each asked row, its pairs followed by its words.
    :param numbers: its numbers, as in the graph's traits.
    """
    traits = graph.traits
    targets = traits.numbers_of(relation)
    is_other_column = traits.relations != relation
    known_tokens = scipy.sparse.hstack([graph.holdings, traits.words], format="csr")
    facts = graph.triples.numpy()
    facts = facts[(facts[:, RELATION] == relation) & ~np.isnan(targets[facts[:, HEAD]])]
    # The mean of several numbers may lie in another range.
    has_one_number = np.bincount(facts[:, HEAD]) == 1
    facts = facts[has_one_number[facts[:, HEAD]]]
    chosen = np.full(len(ranges), np.nan)
    for tail in np.unique(ranges):
        holders = np.sort(facts[facts[:, TAIL] == tail, HEAD])
        holders = np.random.default_rng(0).permutation(holders)[:_MAX_ROWS]
        if len(holders) < _MIN_ROWS:
            continue
        common = np.argsort(-known_tokens[holders].sum(axis=0), kind="stable")[:_MAX_TOKENS]
        known_numbers = traits.numbers[holders][:, is_other_column]
        rising = np.sort(known_numbers, axis=0)
        rows = np.flatnonzero(ranges == tail)
        known = _features(known_tokens[holders][:, common], known_numbers, rising)
        asked = _features(tokens[rows][:, common], numbers[rows][:, is_other_column], rising)
        chosen[rows] = _in_one_range(known, targets[holders], asked)
    return chosen
