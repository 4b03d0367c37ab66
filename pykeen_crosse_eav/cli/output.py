"""Messages on standard error, and answers on standard output or in a file."""

import io
import sys
from collections.abc import Callable
from typing import Any

import click
lazy import pandas as pd
lazy from tabulate import tabulate

from ..errors import InputError
from ..pages import printable
lazy from ..io.files import check_free, write_atomically
lazy from ..io.rendering import render

_FORMS_BY_SUFFIX = {".csv": "csv", ".tsv": "tsv", ".json": "json", ".txt": "table"}


def write_utf8_if_redirected() -> None:
    """Make a pipe or a file get UTF-8, as the files that we name do. A legacy code page lacks most labels."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def say(text: str) -> None:
    """Print to standard error."""
    click.echo(printable(text), err=True)


def _as_cell(value: Any) -> str:
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value)).replace("\n", " ")


def as_table(frame: pd.DataFrame) -> str:
    """Lay out a frame for a terminal."""
    cells = frame.map(_as_cell)
    alignment = ["right" if dtype.kind in "fi" else "left" for dtype in frame.dtypes] if len(frame) else None
    return tabulate(cells.to_numpy().tolist(), list(frame.columns), disable_numparse=True, colalign=alignment) + "\n"


def writer(options: dict[str, Any]) -> Callable[[pd.DataFrame], None]:
    """Check the destination before the work, and return a function that writes to it."""
    output = options["output"]
    form = options["form"]
    if output is not None:
        check_free(output, options["overwrite"])
        form = form or _FORMS_BY_SUFFIX.get(output.suffix.lower())
        if form is None:
            raise InputError(f"The suffix of {output} is none of csv, tsv, json and txt. Name a --format.")

    def write(frame: pd.DataFrame) -> None:
        text = as_table(frame) if form in (None, "table") else render(frame, str(form))
        if output is None:
            click.echo(text, nl=False, color=True)  # Otherwise click would strip what looks like a colour from a label.
            return
        with write_atomically(output) as draft:
            draft.write_text(text, encoding="utf-8")
        say(f"Wrote {len(frame):,} rows to {output}.")

    return write
