"""Numbers and dates, however they are spelt, and the labelled ranges that stand for them."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import InputError

#: So many distinct numbers or dates stay values of their own. More are cut into at most ``_RANGES`` ranges.
MAX_DISTINCT, _RANGES = 12, 8
_UNITS = re.compile(r"[\s'’$€£¥%]")
_NUMBER = r"[-+]?(?:(?:[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}|[1-9]\d*|0)(?:{1}\d*)?|{1}\d+)(?:[eE][-+]?\d+)?"
_SPELLINGS = {".": re.compile(_NUMBER.format(",", r"\.")), ",": re.compile(_NUMBER.format(r"\.", ","))}
_TIME = r"(?:[T ,]+\d{1,2}:\d\d.{0,20})?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMERIC_DATE = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(?:\d{{4}}|\d\d){_TIME}")
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|(?:[a-z]+day,? )?(?:\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH} "
    rf"\d{{1,2}}(?:st|nd|rd|th)?)[-, ]*(?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)
_DAY = 86_400
#: What programs and people write for a missing number or date. Among words, these are words.
NO_NUMBER = re.compile(r"\s*(?:n[/.]?a\.?|na[nt]|<na>|null|none|unknown|\\N|#[a-z/0]+[!?]?|[-–—?.]+)\s*", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How a column writes its numbers or its dates. None is undecided."""

    decimal: str | None = None
    dayfirst: bool | None = None


def _numbers(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Return NaN for what is no number. Leading zeros mark a code, as in 007."""
    bare = [
        re.sub(r"^\((.*)\)$", r"-\1", _UNITS.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-"))
        for text in texts
    ]
    grouping, pattern = ("," if decimal == "." else "."), _SPELLINGS[decimal]
    numbers = [float(t.replace(grouping, "").replace(decimal, ".")) if pattern.fullmatch(t) else np.nan for t in bare]
    return np.nan_to_num(np.array(numbers), nan=np.nan, posinf=np.nan, neginf=np.nan)


def _dates(texts: Sequence[str], dayfirst: bool) -> np.ndarray:
    """Return days since 1970, or NaN."""
    days = np.full(len(texts), np.nan)
    for pattern, first in ((_PLAIN_DATE, False), (_NUMERIC_DATE, dayfirst)):
        if places := [place for place, text in enumerate(texts) if pattern.fullmatch(text)]:
            dates = pd.to_datetime(
                [texts[i] for i in places], format="mixed", dayfirst=first, errors="coerce", utc=True
            )
            seconds = dates.tz_localize(None).to_numpy().astype("datetime64[s]")
            days[places] = np.where(np.isnat(seconds), np.nan, seconds.astype(np.int64) // _DAY)
    return days


@dataclasses.dataclass(frozen=True)
class Scale:
    """Reads an attribute's cells as numbers or as dates, and names the range that each falls in."""

    is_date: bool
    decimal: str = "."
    dayfirst: bool = False
    #: Where each range but the first starts. None keeps each number or date as a value.
    cuts: Sequence[float] | None = None

    def read(self, texts: Sequence[str]) -> np.ndarray:
        """Return the number of each text, or NaN."""
        return _dates(texts, self.dayfirst) if self.is_date else _numbers(texts, self.decimal)

    def cut(self, numbers: np.ndarray) -> "Scale":
        """Return the scale whose ranges hold about equally many of these numbers."""
        if len(np.unique(numbers)) <= MAX_DISTINCT and len(numbers) >= 2 * len(np.unique(numbers)):
            return self
        count = int(np.clip(np.sqrt(len(numbers)) // 2, 2, _RANGES))
        cuts = np.unique(np.quantile(numbers, np.arange(1, count) / count, method="higher"))
        return dataclasses.replace(
            self, cuts=cuts[cuts > numbers.min()].tolist() or [float(np.unique(numbers)[:2][-1])]
        )

    def _spell(self, number: float) -> str:
        return str(np.datetime64(int(number), "D")) if self.is_date else np.format_float_positional(number, trim="-")

    def labels(self, numbers: np.ndarray) -> list[str]:
        """Name the range of each number. A range holds its start and not its end."""
        if self.cuts is None:
            return [self._spell(number) for number in numbers]
        cuts = [self._spell(cut) for cut in self.cuts]
        below, above = ("before", "or later") if self.is_date else ("under", "or more")
        inner = [f"{start} to {below} {end}" for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        names = [f"{below} {cuts[0]}", *inner, f"{cuts[-1]} {above}"]
        return [names[place] for place in np.searchsorted(self.cuts, numbers, side="right")]


def _decide_dayfirst(texts: Sequence[str], places: Sequence[str], given: bool | None) -> bool:
    dates = [
        (match, place) for text, place in zip(texts, places, strict=True) if (match := _NUMERIC_DATE.fullmatch(text))
    ]
    days_first, days_second = ([(m, place) for m, place in dates if int(m[group]) > 12] for group in (1, 3))
    if given is None and bool(days_first) == bool(days_second):
        if unclear := days_second or [(match, place) for match, place in dates if int(match[1]) != int(match[3])]:
            match, place = unclear[0]
            raise InputError(f"{place}: it is unclear whether the day comes first in {match[0]!r}. Set dayfirst.")
        return False
    dayfirst = bool(days_first) if given is None else given
    for match, place in days_second if dayfirst else days_first:
        raise InputError(f"{place}: {match[0]!r} is no date with dayfirst={dayfirst}.")
    return dayfirst


def _decide_decimal(texts: Sequence[str], places: Sequence[str], separator: str | None) -> str:
    by_point, by_comma = _numbers(texts, "."), _numbers(texts, ",")
    only_point, only_comma = np.isnan(by_comma) & ~np.isnan(by_point), np.isnan(by_point) & ~np.isnan(by_comma)
    if only_point.any() != only_comma.any():
        return "." if only_point.any() else ","
    unclear = np.flatnonzero(only_comma if only_comma.any() else np.abs(by_point - by_comma) > 0)
    # Programs that write decimal commas do not separate columns by commas, and typed cells have points.
    if len(unclear) and (only_comma.any() or separator == ";" or (separator == "\t" and "," in texts[unclear[0]])):
        raise InputError(
            f"{places[unclear[0]]}: it is unclear whether {texts[unclear[0]]!r} has a decimal point or a decimal "
            "comma. Set decimal."
        )
    return "."


def find_scale(texts: Sequence[str], places: Sequence[str], spelling: Spelling, separator: str | None) -> Scale | None:
    """Return the scale of distinct texts that are mostly dates or mostly numbers.

    :param places: where each text stands, for an error.
    """
    sample = texts[:: max(1, len(texts) // 500)]
    if 2 * sum(bool(_PLAIN_DATE.fullmatch(t) or _NUMERIC_DATE.fullmatch(t)) for t in sample) > len(sample):
        return Scale(True, dayfirst=_decide_dayfirst(texts, places, spelling.dayfirst))
    is_number = ~np.isnan(np.fmax(_numbers(sample, "."), _numbers(sample, ",")))
    if is_number.mean() < 0.8 or any(re.fullmatch(r"0\d+", text) for text in texts):
        return None
    return Scale(False, spelling.decimal or _decide_decimal(texts, places, separator))
