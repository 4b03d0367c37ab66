"""Read the names under which labels are shown."""

from collections.abc import Collection, Mapping

from ..errors import InputError
from .formats.reading import read_sheet
from .paths import Source


def read_names(names: Source | Mapping[str, str], labels: Collection[str], encoding: str = "utf-8") -> dict[str, str]:
    """Return the display names of these labels, from a mapping or from two columns in either order."""
    if isinstance(names, Mapping) and not names:
        return {}
    rows = names.items() if isinstance(names, Mapping) else read_sheet(names, encoding=encoding).rows
    pairs = [(str(row[0]).strip(), str(row[1]).strip()) for row in rows if len(row) > 1]
    known = set(labels)
    labels_first = {label: name for label, name in pairs if name and label in known}
    names_first = {label: name for name, label in pairs if name and label in known}
    if not labels_first and not names_first:
        raise InputError("The names name nothing: they need two columns, one of them with the graph's labels.")
    return max(labels_first, names_first, key=len)
