"""Tables as text in which a spreadsheet finds no formula."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@]")
#: Signed amounts, telephone numbers and the labels of ranges start like a formula, but compute nothing.
_HARMLESS = re.compile(r"\s*[-+][$€£¥]?[\d\s.,'’]*(?:[eE][-+]?\d+)?[%$€£¥]?|-[\d.]+ (?:to under -?[\d.]+|or more)")


def as_plain_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def render(frame: pd.DataFrame, form: str) -> str:
    """Return a table as ``csv``, ``tsv`` or ``json``."""
    if form == "json":
        return frame.to_json(orient="records", force_ascii=False, indent=1, double_precision=6) + "\n"
    separator = "\t" if form == "tsv" else ","
    plain = frame.map(as_plain_text).rename(columns=as_plain_text)
    return plain.to_csv(index=False, sep=separator, float_format="%.6g", lineterminator="\n")
