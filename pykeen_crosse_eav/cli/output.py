"""Messages on standard error, and answers on standard output or in a file."""

from collections.abc import Callable
from typing import Any

import click
lazy import pandas as pd

from ..errors import InputError
from ..pages import printable


def say(text: str) -> None:
    """Print to standard error."""
    click.echo(printable(text), err=True)


def as_table(frame: pd.DataFrame) -> str:
    """Lay out a frame for a terminal."""
    from tabulate import tabulate

    cells = frame.map(
        lambda cell: f"{cell:.3f}" if isinstance(cell, float) else " ".join(printable(str(cell)).split("\n"))
    )
    alignment = ["right" if dtype.kind in "fi" else "left" for dtype in frame.dtypes] if len(frame) else None
    return tabulate(cells.to_numpy().tolist(), list(frame.columns), disable_numparse=True, colalign=alignment) + "\n"


def writer(options: dict[str, Any]) -> Callable[[pd.DataFrame], None]:
    """Check the destination before the work, and return a function that writes to it."""
    from ..io.files import check_free, write_atomically
    from ..io.rendering import render

    output = options["output"]
    form = options["form"]
    if output is not None:
        check_free(output, options["overwrite"])
        form = form or {".csv": "csv", ".tsv": "tsv", ".json": "json", ".txt": "table"}.get(output.suffix.lower())
        if form is None:
            raise InputError(f"The suffix of {output} is none of csv, tsv, json and txt. Name a --format.")

    def write(frame: pd.DataFrame) -> None:
        text = as_table(frame) if form in (None, "table") else render(frame, str(form))
        if output is None:
            click.echo(text, nl=False, color=True)
            return
        with write_atomically(output) as draft:
            draft.write_text(text, encoding="utf-8")
        say(f"Wrote {len(frame):,} rows to {output}.")

    return write
