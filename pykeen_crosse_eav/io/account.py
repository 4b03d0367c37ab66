"""The account of what was read, inferred, merged and left out."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def spelling_key(label: str) -> str:
    """Return what stays of a label when its letter case, spacing and Unicode form are ignored."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def without_zero_fraction(label: str) -> str:
    """Turn ``1.0`` into ``1``. pandas writes whole numbers so in a column that has a gap."""
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(label)) else label


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Put a number before a noun."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


class Account(list[str]):
    """Lines for the user."""

    def __str__(self) -> str:
        return "\n".join(self)
