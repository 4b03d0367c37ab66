"""Cells that hold several values."""

import ast
import collections
import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any

from .frames import as_text
from .ranges import are_amounts

#: These part values wherever they stand. A line break is any of its forms.
SURE_SEPARATORS = ";|\n"
#: The parser of Python's literals takes much memory for each character.
_MAX_PRINTED = 100_000
#: Where one cell has a sure separator for so many with a comma, the commas lie within values.
_STRAY = 20
#: The least share of recurring items that change their place. In sorted lists of three tags, a third do.
_MOVING = 0.3
#: The least share of items that recur at all. In prose, next to none does.
_RECURRING = 0.05
#: An enumeration has at least so many items, of so few words each on average. An address has fewer, and prose longer.
_LONG = 6
_SHORT_WORDS = 3
#: The least share of such enumerations among the cells with several items.
_LONG_SHARE = 0.25
#: So many distinct cells decide whether commas part values.
_SAMPLE = 20_000
_HTML_ENTITY = r"&(?:[a-z]{2,8}|[A-Z][a-z]{2,7}|#x?[\da-fA-F]{2,6});"
_IN_BRACKETS = r"\([^()]*\)"
_QUOTED = re.compile(r"'([^'\\]*)'")
_NUMPY_LIST = re.compile(r"\['[^'\\]*'(?:\s+'[^'\\]*')+\]")


@functools.cache
def _value_pattern(separators: str) -> re.Pattern[str]:
    """Match one value. No separator counts within brackets, or at the end of an HTML entity such as ``&amp;``."""
    stops = re.escape(separators.replace("\n", "\r\n"))
    return re.compile(rf"(?:[^{stops}&(]+|{_HTML_ENTITY}|{_IN_BRACKETS}|[&(])+")


def _printed_list(text: str) -> list[str] | None:
    """Return the items of a list as Python, numpy or JSON prints it, or None if the text is no such list."""
    if not (text.startswith("[") and text.endswith("]")) or len(text) > _MAX_PRINTED:
        return None
    if _NUMPY_LIST.fullmatch(text):  # Python would join strings that have no comma between them.
        return _QUOTED.findall(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return as_text(ast.literal_eval(text)) or []
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None


def split_cell(cell: Any, separators: str) -> list[str]:
    """Return a cell's values. A list, be it typed or printed, needs no separator."""
    items = cell
    if isinstance(cell, str):
        text = cell.strip()
        items = _printed_list(text) if text[:1] == "[" else None
        if items is None and not separators:
            return [text] if text else []
        if items is None:
            items = _value_pattern(separators).findall(text)
    return [value for item in items if (value := item.strip())]


def _stand_alone(lists: list[list[str]]) -> bool:
    """Tell whether most items also fill a cell alone: the first ones, and the later ones, unlike "France"."""
    alone = {items[0] for items in lists if len(items) == 1}
    firsts = {items[0] for items in lists if len(items) > 1}
    laters = {item for items in lists for item in items[1:]}
    return all(len(words & alone) > len(words) / 2 for words in (firsts, laters))


def _change_places(lists: list[list[str]]) -> bool:
    """Tell whether items move about, as those of a list do. In "Paris, France" or "shirt, long" each has its place."""
    from_start = collections.defaultdict(list)
    from_end = collections.defaultdict(list)
    for items in lists:
        places = {item: place for place, item in enumerate(items)}
        for item, place in places.items():
            from_start[item].append(place)
            from_end[item].append(len(items) - place)
    recurring = [item for item, seen in from_start.items() if len(seen) > 1]
    moving = [item for item in recurring if len(set(from_start[item])) > 1 and len(set(from_end[item])) > 1]
    num_items = sum(map(len, lists))
    num_recurring = sum(len(from_start[item]) for item in recurring)
    num_moving = sum(len(from_start[item]) for item in moving)
    return num_recurring > _RECURRING * num_items and num_moving >= _MOVING * num_recurring


def _are_enumerations(lists: list[list[str]]) -> bool:
    """Tell whether many cells are long runs of short items, as a cast is even where no name comes twice."""
    several = [items for items in lists if len(items) > 1]
    long = [items for items in several if len(items) >= _LONG]
    num_words = sum(len(item.split()) for items in long for item in items)
    lengths_vary = len(set(map(len, several))) > 2
    items_are_short = num_words <= _SHORT_WORDS * sum(map(len, long))
    return lengths_vary and len(long) >= _LONG_SHARE * len(several) and items_are_short


def _commas_part_values(texts: Sequence[str]) -> bool:
    if are_amounts(texts):
        return False
    sample = texts[:: 1 + len(texts) // _SAMPLE]
    lists = [split_cell(text, SURE_SEPARATORS + ",") for text in sample]
    return _stand_alone(lists) or _change_places(lists) or _are_enumerations(lists)


def find_separators(texts: Sequence[str], is_list: bool = False) -> str:
    """Return the characters that part the values of a column, the commonest first. It has none if it is no list.

    :param texts: its distinct cells, sorted.
    :param is_list: whether the user says that it is one.
    """
    whole = "".join(texts)
    counts: collections.Counter[str] = collections.Counter()
    for separator in SURE_SEPARATORS + ",":
        forms = separator.replace("\n", "\r\n")
        if any(form in whole for form in forms):
            found = (text for text in texts if forms[0] in text or forms[-1] in text)
            counts[separator] = sum(split_cell(text, separator) != split_cell(text, "") for text in found)
    commas = counts.pop(",", 0)
    if commas > _STRAY * counts.total() and (is_list or _commas_part_values(texts)):
        counts[","] = commas
    return "".join(separator for separator, count in counts.most_common() if count)
