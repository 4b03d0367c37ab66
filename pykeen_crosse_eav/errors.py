"""Errors that name their cause."""

import bisect
import difflib
import math
from collections.abc import Collection, Mapping
from typing import Any


class InputError(ValueError):
    """A file, label or setting is wrong. The message is meant for the user."""


class NaNScoreError(RuntimeError):
    """A model scored NaN. As a RuntimeError it fails one trial of an HPO study, and not the study."""


def _neighbours(name: str, choices: Collection[str], reach: int = 2000) -> set[str]:
    """Return the choices that start or end most like a name. To compare it with a million would take a minute."""
    found = set()
    for way in (1, -1):
        ordered = sorted(choice[::way] for choice in choices)
        place = bisect.bisect(ordered, name[::way])
        found |= {choice[::way] for choice in ordered[max(0, place - reach) : place + reach]}
    return found


def unknown_name(kind: str, name: object, choices: Collection[str]) -> InputError:
    """Describe a name that is not among the choices, with the nearest ones."""
    if len(choices) <= 8:
        return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(map(repr, choices))}.")
    by_lower = {choice.lower(): choice for choice in choices}
    lower = str(name).lower()
    nearest = [by_lower[match] for match in difflib.get_close_matches(lower, _neighbours(lower, by_lower), cutoff=0.5)]
    return InputError(f"Unknown {kind} {name!r}." + (f" Nearest: {', '.join(map(repr, nearest))}." if nearest else ""))


def look_up(kind: str, name: str, choices: Mapping[str, Any]) -> Any:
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
        require(hasattr(value, "__index__") and value >= minimum, name, value, f"a whole number of {minimum} or more")


def require_numbers(low: float = 0, below: float = math.inf, *, above: bool = False, **settings: Any) -> None:
    """Refuse settings outside ``[low, below)``, or ``(low, below)`` with ``above``."""
    expected = f"a number {'above' if above else 'of at least'} {low}" + (f" and below {below}" * (below < math.inf))
    for name, value in settings.items():
        fits = hasattr(value, "__float__") and (low < value if above else low <= value) and value < below
        require(fits, name, value, expected)
