"""Spell a number or a date that a column does not hold yet, like those that it does."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..ranges import Scale

_AMOUNT = re.compile(r"(?P<before>\D*)(?P<digits>\d(?:.*\d)?)(?P<after>\D*)")
#: What gives an amount its sign. Accountants put a loss in brackets.
_SIGN = re.compile(r"[-−+(]")
#: The zero before a day or a month.
_PADDING = re.compile(r"(?<!\d)0(?=\d\D)")
#: The formats in which a date may be written. A space stands for any one separator.
_DATE_FORMATS = [
    form.replace(" ", separator).replace("%Y", year)
    for year in ("%Y", "%y")
    for form in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
    for separator in "-/. "
]
#: A product of floats is right to so many decimals, and may be a hair above a whole number after that.
_SURE_DECIMALS = 6


def count_decimals(number: float) -> int:
    """Return how many digits a number has after its point."""
    return len(np.format_float_positional(number).partition(".")[2])


def date_of(days: float) -> pd.Timestamp:
    """Return the date so many days after the start of 1970."""
    return pd.Timestamp(np.datetime64(int(days), "D"))


def dates_like(days: float, example: str, example_days: float) -> Iterator[str]:
    """Spell a date in each format that fits an example, with the example's time of day."""
    for form in _DATE_FORMATS:
        known = date_of(example_days).strftime(form)
        new = date_of(days).strftime(form)
        if example.startswith(known):
            yield new + example.removeprefix(known)
        unpadded = _PADDING.sub("", known)
        if example.startswith(unpadded):
            yield _PADDING.sub("", new) + example.removeprefix(unpadded)


def number_like(number: float, examples: Sequence[str], decimal: str) -> str:
    """Spell a number with the unit and the grouping of the first example, and the decimals that all of them have."""
    amounts = [amount for example in examples if (amount := _AMOUNT.fullmatch(example))]
    shared_decimals = min((len(amount["digits"].partition(decimal)[2]) for amount in amounts), default=0)
    decimals = max(shared_decimals, count_decimals(number))
    before = ""
    after = ""
    grouping = ""
    if amounts:
        first = amounts[0]
        before = _SIGN.sub("", first["before"])
        after = first["after"].replace(")", "")
        whole_part = first["digits"].partition(decimal)[0]
        grouping = next((character for character in whole_part if not character.isdecimal()), "")
    sign = "-" if number < 0 else ""
    digits = f"{abs(number):,.{decimals}f}".translate({ord(","): grouping, ord("."): decimal})
    return sign + before + digits + after


def number_in(label: str, scale: Scale, decimals: int) -> float | None:
    """Return a number that has this label: a range's middle, or the closed end of an open range."""
    if scale.cuts is None:
        number = Scale(scale.is_date).read([label])[0]
        return None if np.isnan(number) else float(number)
    cuts = np.array(scale.cuts, dtype=float)
    steps = 10**decimals
    just_below = (math.ceil(round(cuts[0] * steps, _SURE_DECIMALS)) - 1) / steps
    middles = np.round((cuts[:-1] + cuts[1:]) / 2, decimals)
    rounded_starts = np.ceil(cuts * steps) / steps
    # The first that falls in the range is taken. A narrow one may hold no number of so few decimals.
    candidates = np.array([just_below, *middles, *rounded_starts, *cuts])
    labels = scale.labels(candidates)
    return float(candidates[labels.index(label)]) if label in labels else None
