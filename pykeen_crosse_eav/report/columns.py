"""What a report says of each column: how far its fills can be trusted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..io.account import counted
from ..labels import Labels
from ..trust import PRECISIONS, Example, Trust

_UNKNOWN = "–"


class Figure(NamedTuple):
    """A cell of the table of columns. On a phone it stands after its short title."""

    title: str
    short_title: str
    text: str


class ColumnSummary(NamedTuple):
    """A column's figures, with what drives its fills and some of them."""

    name: str
    figures: list[Figure]
    #: Whether it does no better than the most frequent value.
    is_useless: bool
    drivers: str
    examples: Sequence[Example]


def _percent(share: float | None) -> str:
    return _UNKNOWN if share is None or np.isnan(share) else f"{share:.0%}"


def _fillable(count: int | None, is_estimate: bool) -> str:
    if count is None:
        return _UNKNOWN
    return f"about {count:,}" if is_estimate and count else f"{count:,}"


def _summary(name: str, trust: Trust, accuracy: float | None, baseline: float | None) -> ColumnSummary:
    figures = [
        Figure("Gaps", "Gaps", f"{trust.gaps:,}"),
        Figure("Right", "Right", _percent(accuracy)),
        Figure("Most frequent value", "Most frequent value", _percent(baseline)),
    ]
    for precision, count in zip(PRECISIONS, trust.fillable, strict=True):
        text = _fillable(count, trust.is_estimate)
        figures.append(Figure(f"Filled at {precision:.0%}", f"At {precision:.0%}", text))
    figures.append(Figure("Says / is right", "Says / is right", f"{_percent(trust.said)} / {_percent(trust.right)}"))
    is_useless = accuracy is not None and baseline is not None and bool(accuracy <= baseline)
    drivers = ", ".join(f"{driver} {share:.0%}" for driver, share in trust.drivers)
    return ColumnSummary(name, figures, is_useless, drivers, trust.examples)


def summarise_columns(columns: Mapping[str, Trust], attributes: pd.DataFrame, labels: Labels) -> list[ColumnSummary]:
    """Return a summary of each column, those with the most gaps first. ``attributes`` is an ``attribute_table``."""
    measured = attributes.set_index("attribute")
    accuracies = measured["accuracy"]
    baselines = measured["most frequent value"]
    names = sorted(columns, key=lambda name: -columns[name].gaps)
    return [_summary(labels.name(name), columns[name], accuracies.get(name), baselines.get(name)) for name in names]


def verdict(columns: Sequence[Trust]) -> str:
    """Sum the columns up in one sentence."""
    num_gaps = sum(column.gaps for column in columns)
    if not num_gaps:
        return "There are no gaps to fill."
    if all(column.fillable[0] is None for column in columns if column.gaps):
        return f"There are {counted(num_gaps, 'gap')}, and too few held-out cells to promise a precision."
    counts = []
    for place, precision in enumerate(PRECISIONS):
        count = sum(column.fillable[place] or 0 for column in columns)
        counts.append(f"{count:,} at {precision:.0%}")
    so_many = "about so many" if any(column.is_estimate for column in columns) else "so many"
    return f"Of {counted(num_gaps, 'gap')}, {so_many} can be filled at each precision: {', '.join(counts)}."
