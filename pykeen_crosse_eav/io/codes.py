"""Tell codes from amounts. A code looks like a number, but keeps its spelling and falls in no range."""

import re
from collections.abc import Sequence

from .account import without_zero_fraction
from .names import is_category_name, is_id_name

#: A float holds every whole number of so many digits.
_EXACT_DIGITS = 15
#: Minor versions are counted up from 0, and rarely reach 50. Cents do.
_VERSION = re.compile(r"\d+(?:\.([1-4]?\d))?")
#: One padded number among others of its width marks codes only from this width on: 01067, but not 05.
_CODE_WIDTH = 4
#: Numbers are of one width if this share of them is.
_OF_ONE_WIDTH = 0.9
#: Whatever their width, numbers are codes if this share of them is padded.
_PADDED = 0.2
#: A number may stand for a category if each occurs so often on average.
_MIN_REPEATS = 2


def _would_be_rounded(digits: str) -> bool:
    return len(digits) > _EXACT_DIGITS and f"{float(digits):.0f}" != digits


def _are_padded(wholes: Sequence[str]) -> bool:
    """Tell whether leading zeros are the rule of a column, and no slip in it."""
    padded = [text for text in wholes if len(text) > 1 and text[0] == "0"]
    if not padded:
        return False
    width = max(map(len, padded))
    is_fixed = sum(len(text) >= width for text in wholes) / len(wholes) >= _OF_ONE_WIDTH
    return len(padded) / len(wholes) >= _PADDED or (is_fixed and width >= _CODE_WIDTH)


def _are_versions(texts: Sequence[str]) -> bool:
    """A program writes trailing zeros always or never. So 3.10 beside 3.9 is no fraction."""
    if not all(map(_VERSION.fullmatch, texts)):
        return False
    minors = {text.partition(".")[2] for text in texts}
    return any(len(minor) == 1 for minor in minors) and any(minor[1:] == "0" for minor in minors)


def are_codes(name: str, texts: Sequence[str], count: int) -> bool:
    """Tell whether the distinct texts of a relation with ``count`` facts are codes."""
    if is_id_name(name) or _are_versions(texts):
        return True
    wholes = [text for text in texts if text.isdecimal()]
    if _are_padded(wholes) or any(map(_would_be_rounded, wholes)):
        return True
    are_shared = count >= _MIN_REPEATS * len(texts)
    return are_shared and is_category_name(name) and all(without_zero_fraction(text).isdecimal() for text in texts)
