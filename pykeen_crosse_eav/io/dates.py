"""Dates, however they are spelt. A date is the day as it was written, whatever time or zone follows."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import InputError
from .names import is_birth_name

#: The end of the century that years of two digits lie in, where nothing was decided.
LAST_YEAR = 2075
#: Years to come are taken to be such while each lies this near the last, and all within ``_HORIZON`` of today.
_STEP = 5
_HORIZON = 30
_CENTURY = 100
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_TIME = r"(?:[T ,]{1,3}\d{1,2}:\d\d.{0,40}|Z|[-+]\d\d:\d\d)?"
_FLAGS = re.IGNORECASE | re.ASCII
#: 2024-02-01, 1 Feb 2024 and Feb 1, 2024.
_UNAMBIGUOUS = (
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})" + _TIME, _FLAGS),
    re.compile(rf"{_WEEKDAY}{_DAY}[- ]?{_MONTH}[-, ]{{0,3}}{_YEAR}{_TIME}", _FLAGS),
    re.compile(rf"{_WEEKDAY}{_MONTH} {_DAY}[-, ]{{1,3}}{_YEAR}{_TIME}", _FLAGS),
)
#: 01/02/2024, in which the day and the month may be the other way round.
_AMBIGUOUS = re.compile(rf"(?P<day>\d{{1,2}})([-/.])(?P<month>\d{{1,2}})\2{_YEAR}{_TIME}", _FLAGS)


def _match(text: str) -> re.Match[str] | None:
    for pattern in (*_UNAMBIGUOUS, _AMBIGUOUS):
        if match := pattern.fullmatch(text):
            return match
    return None


def is_date(text: str) -> bool:
    """Tell whether a text has the form of a date."""
    return _match(text) is not None


def full_year(short: int, last_year: int) -> int:
    """Return the year with these last two digits, among the hundred that end at ``last_year``."""
    return last_year - (last_year - short) % _CENTURY


def _day(text: str, dayfirst: bool, last_year: int) -> float:
    if (match := _match(text)) is None:
        return np.nan
    year = int(match["year"])
    if len(match["year"]) == 2:
        year = full_year(year, last_year)
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"].lower()) + 1
    day = int(match["day"])
    if match.re is _AMBIGUOUS and not dayfirst:
        day, month = month, day
    try:
        return datetime.date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return np.nan


def days(texts: Sequence[str], dayfirst: bool, last_year: int) -> np.ndarray:
    """Return days since 1970, or NaN."""
    return np.array([_day(text, dayfirst, last_year) for text in texts], dtype=float)


def decide_dayfirst(texts: Sequence[str], where: Callable[[str], str], given: bool | None) -> bool:
    """Tell whether the day comes before the month, or ask. ``where`` names the file and line of a text."""
    matches = [match for text in texts if (match := _AMBIGUOUS.fullmatch(text))]
    with_day_first = [match[0] for match in matches if int(match["day"]) > len(_MONTHS)]
    with_day_second = [match[0] for match in matches if int(match["month"]) > len(_MONTHS)]
    shows_one_order = bool(with_day_first) != bool(with_day_second)
    if given is None and not shows_one_order:
        unclear = with_day_second or [match[0] for match in matches if int(match["day"]) != int(match["month"])]
        if unclear:
            text = unclear[0]
            raise InputError(f"{where(text)}: it is unclear whether the day comes first in {text!r}. Set dayfirst.")
        return False
    dayfirst = bool(with_day_first) if given is None else given
    wrong = with_day_second if dayfirst else with_day_first
    if wrong:
        raise InputError(f"{where(wrong[0])}: {wrong[0]!r} is no date with dayfirst={dayfirst}.")
    return dayfirst


def short_years(texts: Sequence[str]) -> set[int]:
    """Return the years that are written with two digits."""
    return {int(match["year"]) for match in map(_match, texts) if match and len(match["year"]) == 2}


def decide_last_year(name: str, texts: Sequence[str]) -> int:
    """Return the end of the century that a column's years of two digits lie in.

    They lie in the past, but for a run that starts today and soon ends, as due dates do. No birth is yet to come.
    """
    today = datetime.date.today().year
    years = short_years(texts)
    if not years:
        return LAST_YEAR
    # How far each would lie ahead if it were still to come, and how far the run that starts today reaches.
    ahead = sorted((year - today) % _CENTURY or _CENTURY for year in years)
    reach = 0
    for distance in ahead:
        if distance <= reach + _STEP:
            reach = distance
    if reach > _HORIZON or is_birth_name(name):
        reach = 0
    # Half way to the earliest year, which leaves room on both sides for the rows that come later.
    earliest = min((distance for distance in ahead if distance > reach), default=_CENTURY)
    return today + (reach + earliest) // 2
