"""The command ``complete``: missing facts, filled tables and doubts."""

import pathlib
from typing import Any

import click

import pykeen_crosse_eav as eav

from ..errors import InputError
from .options import (
    PATH,
    database_option,
    file_options,
    header_option,
    model_argument,
    output_options,
    table_option,
    why_option,
    worksheet_option,
)
from .output import say, writer


def _fill_table(model: pathlib.Path, table: str, asked: dict[str, Any], options: dict[str, Any]) -> None:
    """Give the table back: in its own format, as the ``--format`` csv or tsv, or else as any other answer."""
    from ..io.files import check_free, write_atomically
    from ..io.linked.connection import check_apart
    from ..io.sheets import suffix_of
    from ..io.writing import filled_bytes

    output = options["output"]
    form = options["form"]
    reading = ("header", "worksheet", "separator", "encoding", "database", "name", "review")
    asked = asked | {name: options[name] for name in reading if options[name] is not None}
    check_apart(options["database"], output)
    is_json = options["database"] is None and suffix_of(pathlib.Path(table)) == ".json"
    if form in ("csv", "tsv"):
        if output is not None:
            check_free(output, options["overwrite"])
        predictor = eav.load(model)
        found = predictor.find_fills(table, **asked)
        declaration = predictor.labels.declaration
        content = filled_bytes(found.source, found.table, found.fills, declaration, form, encoding=options["encoding"])
        say(str(found.account))
        if output is None:
            click.echo(content, nl=False)
            return
        with write_atomically(output) as draft:
            draft.write_bytes(content)
    elif output is None or form is not None or (suffix_of(output) == ".json" and not is_json):
        write = writer(options)
        write(eav.load(model).fill_table(table, **asked))
        return
    else:
        eav.load(model).fill_table(table, output, **asked)
    say(f"Wrote {output}.")


@click.command()
@model_argument
@click.option("--min-probability", "-p", type=click.FloatRange(0, 1), help="[default: 0.5, or with --precision 0]")
@click.option("--precision", type=click.FloatRange(0, 1), help="Fill as many of a column's gaps as are right so often.")
@click.option("--relation", "relations", multiple=True, help="Fill only this attribute or link (repeatable).")
@table_option("Your table, to get it back with its gaps filled and marked. With --database: its name.")
@database_option
@click.option("--name", help="Which of MODEL's tables the --table is, where neither its name nor its columns tell.")
@click.option("--append", is_flag=True, help="With --table: also add values to the lists that hold some.")
@click.option("--review", type=PATH, help="With --table: also write the fills and doubts to this sheet, for `update`.")
@click.option("--doubts", type=click.IntRange(1), help="List so many of the most doubtful known facts instead.")
@why_option
@header_option
@worksheet_option
@file_options
@output_options
def complete(
    model: pathlib.Path,
    min_probability: float | None,
    relations: tuple[str, ...],
    table: tuple[str, ...],
    append: bool,
    doubts: int | None,
    why: bool,
    **options: Any,
) -> None:
    """List the missing facts that MODEL finds probable, or fill them into your --table."""
    if table and doubts:
        raise click.UsageError("--table goes without --doubts. Its --review lists them.")
    for option, value in {"append": append, **options}.items():
        if option in ("append", "database", "name", "review") and value and not table:
            raise click.UsageError(f"--{option} needs a --table.")
    if len(table) > 1:
        raise InputError(f"{len(table)} tables were given, and one is filled at a time. Run the command for each.")
    asked = {"min_probability": min_probability, "precision": options["precision"], "relations": relations or None}
    if table:
        _fill_table(model, table[0], asked | {"append": append, "why": why, "overwrite": options["overwrite"]}, options)
        return
    write = writer(options)
    predictor = eav.load(model)
    if doubts:
        write(predictor.doubts(doubts, relations=relations or None, why=why))
    else:
        write(predictor.complete(**asked, why=why))
