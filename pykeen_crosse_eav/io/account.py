"""The account of what was read, inferred, merged and left out, and how labels are worded and compared in it."""

import re
import unicodedata
from collections.abc import Collection, Iterable

#: A message lists so many names of columns or tables, as the user needs to see more of these than of lines.
MANY = 20
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Account(list[str]):
    """Lines for the user."""

    def __str__(self) -> str:
        return "\n".join(self)


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    texts = [str(item) for item in items]
    listed = ", ".join(texts[:limit])
    return f"{listed} and {len(texts) - limit:,} more" if len(texts) > limit else listed


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Put a number before a noun."""
    if count != 1:
        noun = plural or noun + "s"
    return f"{count:,} {noun}"


def spelling_key(label: str) -> str:
    """Return what stays of a label when its letter case, spacing and Unicode form are ignored."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return the name as it is among some names, in whatever letter case, or None."""
    if name in names:
        return name
    key = spelling_key(name)
    return next((other for other in names if spelling_key(other) == key), None)


def without_zero_fraction(label: str) -> str:
    """Turn ``1.0`` into ``1``. pandas writes whole numbers so in a column that has a gap."""
    match = _WHOLE_NUMBER.fullmatch(label)
    return match[1] if match else label


def loose_key(label: str) -> str:
    """Return what two spellings of one entity share, in a table and in its links."""
    return without_zero_fraction(spelling_key(label))
