"""Numbers and dates, however they are spelt, and the labelled ranges that stand for them."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import InputError
from . import dates

#: So many distinct numbers or dates stay values of their own, if each occurs so often on average.
MAX_DISTINCT = 12
_MIN_REPEATS = 2
#: More are cut into at most so many ranges.
_MAX_RANGES = 8
#: So many texts tell whether a column holds numbers or dates. It holds numbers if this share of them are.
_SAMPLE = 500
_MOST = 0.8
#: Longer text is no number, and is not matched against the patterns.
_MAX_LENGTH = 400
#: The last group of a large number has so many digits. Fewer after a point show that it starts a fraction.
_GROUP = 3
#: Stands for the separator of a worksheet.
WORKSHEET = "worksheet"
#: What programs and people write for a missing number or date.
NO_NUMBER = re.compile(r"\s*(?:n[/.]?a\.?|na[nt]|<na>|null|none|unknown|\\N|#[a-z/0]+[!?]?|[-–—?.]+)\s*", re.IGNORECASE)
_UNITS = re.compile(r"(?<!,)\s|['’$€£¥%]")  # A space after a comma marks a list, as in "1, 2".
#: A number, grouped in thousands or as in India, or not at all.
_NUMBER = (
    r"[-+]?(?:(?:[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}}|\d+)(?:{decimal}\d*)?|{decimal}\d+)"
    r"(?:[eE][-+]?\d+)?"
)
#: By the decimal mark: any number, and one that has nothing but digits and that mark.
_SPELLINGS = {
    ".": re.compile(_NUMBER.format(grouping=",", decimal=r"\.")),
    ",": re.compile(_NUMBER.format(grouping=r"\.", decimal=",")),
}
_BARE = {".": re.compile(r"-?\d+(?:\.\d+)?"), ",": re.compile(r"-?\d+(?:,\d+)?")}


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How a column writes its numbers or its dates. None is undecided."""

    decimal: str | None = None
    dayfirst: bool | None = None


def _number(text: str, decimal: str) -> float:
    if _BARE[decimal].fullmatch(text):  # Most numbers need no cleaning.
        return float(text.replace(",", "."))
    if len(text) > _MAX_LENGTH:
        return np.nan
    bare = _UNITS.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-")
    if bare.startswith("(") and bare.endswith(")"):  # Accountants write a loss so.
        bare = f"-{bare[1:-1]}"
    if not _SPELLINGS[decimal].fullmatch(bare):
        return np.nan
    grouping = "," if decimal == "." else "."
    return float(bare.replace(grouping, "").replace(decimal, "."))


def _numbers(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Return NaN for what is no number."""
    numbers = np.array([_number(text, decimal) for text in texts], dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def is_amount(text: str) -> bool:
    """Tell whether a text is a number or a date, in any spelling."""
    return any(not np.isnan(_number(text, decimal)) for decimal in ".,") or dates.is_date(text)


def _sample(texts: Sequence[str]) -> Sequence[str]:
    """Return some of the texts, whatever their order."""
    return sorted(texts)[:: max(1, len(texts) // _SAMPLE)]


def _are_dates(sample: Sequence[str]) -> bool:
    return sum(map(dates.is_date, sample)) > len(sample) / 2


def are_amounts(texts: Sequence[str]) -> bool:
    """Tell whether distinct texts are mostly dates, or four in five of them numbers."""
    sample = _sample(texts)
    return bool(sample) and (_are_dates(sample) or sum(map(is_amount, sample)) / len(sample) >= _MOST)


@dataclasses.dataclass(frozen=True)
class Scale:
    """Reads an attribute's cells as numbers or as dates, and names the range that each falls in."""

    is_date: bool
    decimal: str = "."
    dayfirst: bool = False
    #: Where each range but the first starts. None keeps each number or date as a value.
    cuts: Sequence[float] | None = None
    #: A year of two digits is one of the hundred that end here.
    last_year: int = dates.LAST_YEAR

    def read(self, texts: Sequence[str]) -> np.ndarray:
        """Return the number of each text, or NaN."""
        return dates.days(texts, self.dayfirst, self.last_year) if self.is_date else _numbers(texts, self.decimal)

    def cut(self, numbers: np.ndarray) -> Scale:
        """Return the scale whose ranges hold about equally many of these numbers."""
        distinct = np.unique(numbers)
        if len(distinct) <= MAX_DISTINCT and len(numbers) >= _MIN_REPEATS * len(distinct):
            return self
        # Few numbers get few ranges, so that each range still has several.
        num_ranges = int(np.clip(np.sqrt(len(numbers)) // 2, 2, _MAX_RANGES))
        shares = np.arange(1, num_ranges) / num_ranges
        cuts = np.unique(np.quantile(numbers, shares, method="higher"))
        cuts = cuts[cuts > distinct[0]]
        if not len(cuts):  # Nearly all are the lowest, which is then set apart from the rest.
            cuts = distinct[:2][-1:]
        return dataclasses.replace(self, cuts=cuts.tolist())

    def _spell(self, number: float) -> str:
        return str(np.datetime64(int(number), "D")) if self.is_date else np.format_float_positional(number, trim="-")

    def labels(self, numbers: np.ndarray) -> list[str]:
        """Name the range of each number. A range holds its start and not its end."""
        if self.cuts is None:
            return [self._spell(number) for number in numbers]
        cuts = [self._spell(cut) for cut in self.cuts]
        below, above = ("before", "or later") if self.is_date else ("under", "or more")
        inner = [f"{start} to {below} {end}" for start, end in itertools.pairwise(cuts)]
        names = [f"{below} {cuts[0]}", *inner, f"{cuts[-1]} {above}"]
        return [names[place] for place in np.searchsorted(self.cuts, numbers, side="right")]


def _decide_decimal(texts: Sequence[str], where: Callable[[str], str], separator: str | None) -> str:
    """Return the decimal mark of a column's distinct texts, or ask for it."""
    marked = [text for text in texts if "." in text or "," in text]
    by_point = _numbers(marked, ".")
    has_comma = any("," in text for text in marked)
    fractions = (text.partition(".")[2] for text in itertools.compress(marked, by_point > 0))
    if not has_comma and any(len(fraction) < _GROUP for fraction in fractions):
        return "."  # The usual case, which spares reading each number twice.
    by_comma = _numbers(marked, ",")
    only_point = np.isnan(by_comma) & ~np.isnan(by_point)
    only_comma = np.isnan(by_point) & ~np.isnan(by_comma)
    if only_point.any() != only_comma.any():
        return "." if only_point.any() else ","
    is_mixed = only_comma.any()
    is_unclear = only_comma if is_mixed else np.abs(by_point - by_comma) > 0
    if not is_unclear.any():
        return "."
    text = marked[is_unclear.argmax()]
    # Programs that write decimal commas do not separate columns by commas. A spreadsheet keeps as text the numbers
    # that are spelt in a way which it does not know.
    comma_is_likely = separator in (";", WORKSHEET) or (separator == "\t" and "," in text)
    # Among 297 and 669, the point in 8.634 more likely groups thousands than starts a fraction.
    wholes = _numbers([other for other in texts if "." not in other and "," not in other], ".")
    largest_whole = np.nanmax(np.abs(wholes), initial=0)
    point_may_group = "." in text and 10 <= largest_whole < 10**_GROUP
    if is_mixed or comma_is_likely or point_may_group:
        raise InputError(
            f"{where(text)}: it is unclear whether {text!r} has a decimal point or a decimal comma. Set decimal."
        )
    return "."


def find_scale(
    name: str, texts: Sequence[str], where: Callable[[str], str], spelling: Spelling, separator: str | None
) -> Scale:
    """Return the scale of a relation's distinct texts, of which :func:`are_amounts` holds.

    :param where: names the file and line of a text, for an error.
    :param separator: that of the file's columns.
    """
    if _are_dates(_sample(texts)):
        dayfirst = dates.decide_dayfirst(texts, where, spelling.dayfirst)
        return Scale(is_date=True, dayfirst=dayfirst, last_year=dates.decide_last_year(name, texts))
    return Scale(is_date=False, decimal=spelling.decimal or _decide_decimal(texts, where, separator))
