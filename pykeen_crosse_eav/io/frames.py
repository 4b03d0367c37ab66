"""Spell the typed cells of a DataFrame or an Arrow table as text."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow

#: The kinds of column that a format can declare.
CATEGORY = "category"
NUMBER = "number"
LIST_TYPES = (list, tuple, np.ndarray, set, frozenset)
_SCALAR_TYPES = {str, int, float, type(None)}


def as_text(value: Any) -> Any:
    """Spell a typed cell as a person would. A missing value is empty, and a list stays a list."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, LIST_TYPES):
        texts = [str(as_text(item)) for item in value]
        if isinstance(value, set | frozenset):
            texts.sort()
        return texts or ""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).removesuffix(" 00:00:00")


def is_nested(value: Any) -> bool:
    """Tell whether a value is a record, or a list of lists or records."""
    if isinstance(value, LIST_TYPES):
        return any(isinstance(item, (dict, *LIST_TYPES)) for item in value)
    return isinstance(value, dict)


def _is_mixed(column: pd.Series) -> bool:
    """Tell whether any object may stand in a column. There 1 would equal True, and a list has no hash."""
    if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        return False
    return column.dtype.kind in "OV" and pd.api.types.infer_dtype(column) != "string"


def column_texts(column: pd.Series) -> tuple[np.ndarray, list[Any]] | None:
    """Return the place of each cell among a column's texts, which is -1 for a gap, and those texts.

    None means that the cells hold nested records, or bytes that are no text.
    """
    if _is_mixed(column):
        codes = np.arange(len(column))
        values = column.tolist()
        are_scalars = set(map(type, values)) <= _SCALAR_TYPES
        if not are_scalars and any(map(is_nested, values)):
            return None
    else:
        codes, distinct = pd.factorize(column.array)
        # As a Python float, the 0.1 of a float32 would gain digits.
        values = list(distinct.to_numpy()) if column.dtype.kind == "f" else distinct.tolist()
    try:
        return codes, list(map(as_text, values))
    except UnicodeDecodeError:
        return None


def kind_of(column: pd.Series) -> str | None:
    """Return what a column's type declares, if that settles how it is read."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return CATEGORY
    is_boxed = column.dtype == object and pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float")
    return NUMBER if column.dtype.kind in "iuf" or is_boxed else None


def _exact_type(arrow_type: pyarrow.DataType) -> pd.ArrowDtype | None:
    """Keep integers in Arrow's types. With a null among them, numpy would round them to floats."""
    is_at_risk = pyarrow.types.is_integer(arrow_type) or pyarrow.types.is_nested(arrow_type)
    return pd.ArrowDtype(arrow_type) if is_at_risk else None


def from_arrow(source: Any) -> pd.DataFrame:
    """Convert an Arrow table, or anything that exports one, such as a polars frame."""
    table = source if isinstance(source, pyarrow.Table) else pyarrow.table(source)
    frame = table.to_pandas(types_mapper=_exact_type)
    # Parquet gives back categories of text only. pandas has noted the others.
    noted = (table.schema.pandas_metadata or {}).get("columns", ())
    categories = [column["name"] for column in noted if column["pandas_type"] == "categorical"]
    return frame.astype({name: "category" for name in categories if name in frame})
