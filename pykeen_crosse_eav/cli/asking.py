"""The commands that ask a model: ``evaluate``, ``predict`` and ``explain``."""

import pathlib
from typing import Any

import click

import pykeen_crosse_eav as eav

from ..pages import printable
from .options import PATH, model_argument, output_options, overwrite_option, triples_options, why_option
from .output import say, writer
from .reading import read_facts, settle_columns


@click.command()
@model_argument
@click.argument("facts", type=PATH, required=False)
@click.option("--by-attribute", is_flag=True, help="With FACTS: a row for each attribute.")
@triples_options
@output_options
def evaluate(model: pathlib.Path, by_attribute: bool, **options: Any) -> None:
    """Rank FACTS that MODEL was not trained on. Without them, show the metrics from its training."""
    import pandas as pd

    settle_columns(options, "facts")
    if by_attribute and options["facts"] is None:
        raise click.UsageError("--by-attribute needs FACTS. The table from training is in the model's report.html.")
    write = writer(options)
    predictor = eav.load(model)
    metrics = predictor.metrics
    if (facts := read_facts(options)) is not None:
        results = predictor.evaluate(facts)
        if by_attribute:
            write(results.by_attribute().reset_index())
            return
        metrics = results.to_flat_dict()
    elif predictor.measured_on == "validation":
        say("These are validation figures: the model was trained without a test part.")
    rows: dict[tuple[str, ...], dict[str, float]] = {}
    for name, value in metrics.items():
        *group, metric = name.split(".")
        rows.setdefault(tuple(group), {})[metric] = int(value) if metric == "count" else value
    names = ("task", "subset", "filtering")
    write(
        pd.DataFrame(
            [dict(zip(names, group, strict=False)) | row for group, row in rows.items() if group[0] != "overall"]
        )
    )


@click.command()
@model_argument
@click.option("--head", multiple=True, help="Leave out one of head, relation and tail. Repeat one to ask more.")
@click.option("--relation", multiple=True)
@click.option("--tail", multiple=True)
@click.option("-k", type=click.IntRange(1), default=10, help="Answers for each query.")
@click.option("--candidate", "candidates", multiple=True, help="Rank only these (repeatable).")
@click.option("--include-known", is_flag=True, help="List the known facts too.")
@click.option("--facts", type=PATH, help="Further triples, which may describe new entities.")
@why_option
@triples_options
@output_options
def predict(
    model: pathlib.Path, k: int, candidates: tuple[str, ...], include_known: bool, why: bool, **options: Any
) -> None:
    """Give MODEL's best answers to a query."""
    query = [options[name] for name in ("head", "relation", "tail")]
    if sum(map(bool, query)) != 2:
        raise click.UsageError("Give exactly two of --head, --relation and --tail.")
    settle_columns(options, "facts")
    write = writer(options)
    parts = [labels[0] if len(labels) == 1 else labels or None for labels in query]
    further = read_facts(options)
    write(
        eav.load(model).predict(
            *parts, k=k, candidates=candidates or None, include_known=include_known, facts=further, why=why
        )
    )


@click.command()
@model_argument
@click.argument("head")
@click.argument("relation")
@click.argument("tail", required=False)
@click.option("--asked", type=click.Choice(["head", "relation", "tail"]), default="tail", help="The query's question.")
@click.option("--doubt", is_flag=True, help="Explain why a known fact is doubted.")
@click.option("--paths", type=click.IntRange(1), default=5, help="The most paths to show.")
@click.option("--output", "-o", type=PATH, help="Write an html, svg, json or txt file, and not to standard output.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "svg", "html"]), default="text", help="For standard output."
)
@overwrite_option
def explain(
    model: pathlib.Path, tail: str | None, output: pathlib.Path | None, form: str, overwrite: bool, **options: Any
) -> None:
    """Show why MODEL gives a fact its score. Without a TAIL, show why that blank is filled or left."""
    if tail is None and options["doubt"]:
        raise click.UsageError("--doubt needs a TAIL.")
    predictor = eav.load(model)
    query = (options["head"], options["relation"])
    if tail is None:
        why = predictor.explain_blank(*query)
    elif options["doubt"]:
        why = predictor.explain_doubt(*query, tail)
    else:
        why = predictor.explain(*query, tail, asked=options["asked"], paths=options["paths"])
    if output is None:
        click.echo(printable(str(why)) if form == "text" else getattr(why, f"to_{form}")())
    else:
        why.save(output, overwrite)
        say(f"Wrote {output}.")
