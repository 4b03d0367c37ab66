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
lazy from ..io.files import check_free, write_atomically
lazy from ..io.linked.connection import check_apart
lazy from ..io.paths import suffix_of
lazy from ..io.writing import filled_bytes


def _write_delimited(model: pathlib.Path, table: str, asked: dict[str, Any], options: dict[str, Any]) -> None:
    """Write the filled table as csv or tsv, whatever it came in."""
    output = options["output"]
    if output is not None:
        check_free(output, options["overwrite"])
    predictor = eav.load(model)
    found = predictor.find_fills(table, **asked)
    declaration = predictor.labels.declaration
    content = filled_bytes(
        found.source, found.table, found.fills, declaration, options["form"], encoding=options["encoding"]
    )
    say(str(found.account))
    if output is None:
        click.echo(content, nl=False)
        return
    with write_atomically(output) as draft:
        draft.write_bytes(content)
    say(f"Wrote {output}.")


def _keeps_its_format(table: str, options: dict[str, Any]) -> bool:
    """Tell whether the output is the table's own file with its gaps filled, and not a listing of its rows."""
    output = options["output"]
    if output is None or options["form"] is not None:
        return False
    came_as_json = options["database"] is None and suffix_of(pathlib.Path(table)) == ".json"
    return came_as_json or suffix_of(output) != ".json"


def _fill_table(model: pathlib.Path, table: str, asked: dict[str, Any], options: dict[str, Any]) -> None:
    """Give the table back: as the ``--format`` csv or tsv, in its own format, or else as any other answer."""
    passed_on = ("append", "overwrite", "review", "database", "name", "header", "worksheet", "separator", "encoding")
    asked = asked | {name: options[name] for name in passed_on if options[name] is not None}
    check_apart(options["database"], options["output"])
    if options["form"] in ("csv", "tsv"):
        _write_delimited(model, table, asked, options)
    elif _keeps_its_format(table, options):
        eav.load(model).fill_table(table, options["output"], **asked)
        say(f"Wrote {options['output']}.")
    else:
        write = writer(options)
        write(eav.load(model).fill_table(table, **asked))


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
    doubts: int | None,
    why: bool,
    **options: Any,
) -> None:
    """List the missing facts that MODEL finds probable, or fill them into your --table."""
    if table and doubts:
        raise click.UsageError("--table goes without --doubts. Its --review lists them.")
    for option in ("append", "database", "name", "review"):
        if options[option] and not table:
            raise click.UsageError(f"--{option} needs a --table.")
    if len(table) > 1:
        raise InputError(f"{len(table)} tables were given, and one is filled at a time. Run the command for each.")
    asked = {
        "min_probability": min_probability,
        "precision": options["precision"],
        "relations": relations or None,
        "why": why,
    }
    if table:
        _fill_table(model, table[0], asked, options)
        return
    write = writer(options)
    predictor = eav.load(model)
    if doubts:
        write(predictor.doubts(doubts, relations=relations or None, why=why))
    else:
        write(predictor.complete(**asked))
