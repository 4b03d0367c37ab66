"""The command ``update``: add and retract facts, from files, from the edited table or from a review sheet."""

import pathlib
from typing import Any

import click

import pykeen_crosse_eav as eav

from .options import PATH, model_argument, overwrite_option, triples_options
from .output import say
from .reading import read_facts, settle_columns
lazy from ..storage import check_destination


def _facts_in(paths: tuple[pathlib.Path, ...], options: dict[str, Any]) -> list[Any]:
    frames = [read_facts(path, options) for path in paths]
    return [fact for frame in frames for fact in frame[["head", "relation", "tail"]].itertuples(index=False)]


@click.command()
@model_argument
@click.option("--add", "added", type=PATH, multiple=True, help="Triples that the model is to know (repeatable).")
@click.option("--remove", "retracted", type=PATH, multiple=True, help="Triples to retract (repeatable).")
@click.option("--table", type=PATH, help="Your table as it is now, or its new and edited rows.")
@click.option("--review", type=PATH, help="A review sheet of `complete --table`, with your decisions.")
@click.option("--whole", is_flag=True, help="With --table: retract the rows that it lacks.")
@click.option("--refit", is_flag=True, help="Then train again, which takes retracted facts out of the weights too.")
@click.option("--output", "-o", type=PATH, help="The folder for the updated model.  [default: MODEL itself]")
@triples_options
@overwrite_option
def update(
    model: pathlib.Path,
    added: tuple[pathlib.Path, ...],
    retracted: tuple[pathlib.Path, ...],
    table: pathlib.Path | None,
    whole: bool,
    refit: bool,
    output: pathlib.Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Add facts to MODEL and retract others, without training it again."""
    if not (added or retracted or table or refit or options["review"]):
        raise click.UsageError("Name facts to --add, facts to --remove, the edited --table, or a --review.")
    if whole and table is None:
        raise click.UsageError("--whole needs a --table.")
    settle_columns(options)
    if output is None:
        output = model
        overwrite = True
    predictor = eav.load(model)
    check_destination(output, overwrite)
    if table is not None:
        reading = {name: options[name] for name in ("header", "worksheet", "separator", "encoding")}
        predictor = predictor.with_table(table, whole=whole, **reading)
    if options["review"] is not None:
        # Beside a table, these options are the table's.
        reading = {name: options[name] for name in ("worksheet", "separator", "encoding") if table is None}
        predictor = predictor.with_review(options["review"], **reading)
    if added or retracted:
        predictor = predictor.with_changes(_facts_in(added, options), _facts_in(retracted, options))
    if refit:
        say("Training again on all facts.")
        predictor = predictor.refit()
    predictor.save(output, overwrite)
    if (retracted or table) and (report := output / "report.html").exists():
        report.unlink()
        say(f"Removed {report}, as it may show what was retracted.")
    say(f"Saved the model to {output}. It knows {predictor.training.num_triples:,} facts.")
