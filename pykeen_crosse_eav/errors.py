"""Errors that name their cause."""

import bisect
import difflib
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

#: A message lists all choices if they are so few, and otherwise the nearest.
_MAX_LISTED = 8
#: A name is compared with so many choices to each side of it, as a million would take a minute.
_REACH = 2000
#: A choice is suggested if at least this share of its letters and the name's match, in order.
_MIN_LIKENESS = 0.5


class InputError(ValueError):
    """A file, label or setting is wrong. The message is meant for the user.

    >>> try:
    ...     predictor.predict("Ada Febe", "langauge")
    ... except eav.InputError as error:
    ...     print(error)
    Unknown relation 'langauge'. Nearest: 'language'...
    """


class NaNScoreError(RuntimeError):
    """A model scored NaN. As a RuntimeError it fails one trial of an HPO study, and not the study."""


def _around(text: str, others: Iterable[str]) -> list[str]:
    """Return the others that are nearest to a text in alphabetical order."""
    ordered = sorted(others)
    place = bisect.bisect(ordered, text)
    return ordered[max(0, place - _REACH) : place + _REACH]


def _nearest(name: str, choices: Collection[str]) -> list[str]:
    """Return up to three choices that are spelt much like a name, in any letter case."""
    name = name.lower()
    by_lower = {choice.lower(): choice for choice in choices}
    start_alike = _around(name, by_lower)
    end_alike = [backwards[::-1] for backwards in _around(name[::-1], (choice[::-1] for choice in by_lower))]
    matches = difflib.get_close_matches(name, {*start_alike, *end_alike}, cutoff=_MIN_LIKENESS)
    return [by_lower[match] for match in matches]


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def unknown_name(kind: str, name: object, choices: Collection[str]) -> InputError:
    """Describe a name that is not among the choices, with the nearest ones."""
    message = f"Unknown {kind} {name!r}."
    if len(choices) <= _MAX_LISTED:
        message += f" Choose from: {_quoted(choices)}."
    elif nearest := _nearest(str(name), choices):
        message += f" Nearest: {_quoted(nearest)}."
    return InputError(message)


def look_up[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Return ``choices[name]``, or raise :func:`unknown_name`."""
    if name not in choices:
        raise unknown_name(kind, name, choices)
    return choices[name]


def require(condition: bool, setting: str, value: object, expected: str) -> None:
    """Refuse a setting unless the condition holds."""
    if not condition:
        raise InputError(f"{setting} must be {expected}, but it is {value!r}.")


def require_counts(minimum: int = 1, **settings: Any) -> None:
    """Refuse settings that are not whole numbers of at least ``minimum``."""
    for name, value in settings.items():
        is_whole = hasattr(value, "__index__")
        require(is_whole and value >= minimum, name, value, f"a whole number of {minimum} or more")


def require_numbers(low: float = 0, below: float = math.inf, *, above: bool = False, **settings: Any) -> None:
    """Refuse settings outside ``[low, below)``, or ``(low, below)`` with ``above``."""
    expected = f"a number above {low}" if above else f"a number of at least {low}"
    if below < math.inf:
        expected += f" and below {below}"
    for name, value in settings.items():
        require(hasattr(value, "__float__"), name, value, expected)
        is_within = low < value < below if above else low <= value < below
        require(is_within, name, value, expected)
