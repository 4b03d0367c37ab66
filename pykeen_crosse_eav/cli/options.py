"""The options that several commands share."""

import pathlib
from collections.abc import Callable
from typing import Any

import click

PATH = click.Path(path_type=pathlib.Path)
Command = Callable[..., Any]


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def table_option(text: str) -> Callable[[Command], Command]:
    """Return ``--table`` with this help. Its values stay text, as they may be names in a database."""
    return click.option("--table", type=click.Path(), multiple=True, help=text)


database_option = click.option(
    "--database", metavar="FILE|URL", help="A SQLite file or an SQLAlchemy URL. It is only read."
)
file_options = _options(
    click.option("--separator", help="The character between columns, where it is ambiguous."),
    click.option("--encoding", default="utf-8", help="The encoding of text files."),
)
header_option = click.option(
    "--header/--no-header", default=None, help="Whether the triples have a header, or the table."
)
worksheet_option = click.option("--worksheet", help="The worksheet in an xlsx file: the table's, or else the triples'.")
triples_options = _options(
    click.option(
        "--columns",
        multiple=True,
        metavar="HEAD [RELATION] TAIL",
        help="The columns of the triples, or the two of an edge list: names, or places from 0.",
    ),
    header_option,
    worksheet_option,
    click.option("--language", help="The one to read where RDF gives a value in several.  [default: the commonest]"),
    file_options,
)
data_options = _options(
    click.argument("triples", type=PATH, required=False),
    table_option(
        "A row for each entity and a column for each attribute (repeatable). With --database: a table's name."
    ),
    database_option,
    click.option("--validation", type=PATH, help="Ready-made validation triples."),
    click.option("--testing", type=PATH, help="Ready-made test triples."),
    click.option("--attribute", "-a", "attributes", multiple=True, help="An attribute (repeatable), 'auto' or 'none'."),
    click.option("--target", "targets", multiple=True, help="A column to predict (repeatable). The rest is evidence."),
    click.option("--ignore", multiple=True, help="A column, relation or table to leave out (repeatable)."),
    click.option(
        "--reference",
        "references",
        multiple=True,
        help="A column whose cells name entities (repeatable). With several tables: Table.column=Other.",
    ),
    click.option("--names", type=PATH, help="Two columns: labels and their display names."),
    click.option(
        "--key",
        multiple=True,
        help="The column that names a table's rows. With several tables: Table.column (repeatable).",
    ),
    click.option("--missing", multiple=True, help="A word that marks a gap in the table (repeatable), or 'none'."),
    click.option("--list", "lists", multiple=True, help="A column whose cells are lists (repeatable), or 'none'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is ambiguous."),
    click.option("--dayfirst/--monthfirst", default=None, help="The order in dates, where it is ambiguous."),
    click.option("--merge-case/--keep-case", default=True, help="Treat 'French' and 'french' as one value."),
    triples_options,
    click.option("--model", help="KGEEAV, KREAR or FastCrossE.  [default: KGEEAV]"),
    click.option("--preset", help="A paper's model: krear-transe, krear-transr, kgeeav-transe, kgeeav-transr, crosse."),
    click.option(
        "--evidence/--no-evidence", default=None, help="Weigh more than the embedding.  [default: unless a preset]"
    ),
    click.option("--epochs", type=click.IntRange(1), help="The most epochs to train for."),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes the split and the training."),
    click.option("--device", default="cpu", help="cpu, or cuda."),
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
output_options = _options(
    click.option("--output", "-o", type=PATH, help="Write a csv, tsv or json file, and not to standard output."),
    click.option(
        "--format", "form", type=click.Choice(["table", "csv", "tsv", "json"]), help="[default: by the suffix]"
    ),
    overwrite_option,
)
model_argument = click.argument("model", type=PATH)
why_option = click.option("--why", is_flag=True, help="Add a column with the best evidence.")
