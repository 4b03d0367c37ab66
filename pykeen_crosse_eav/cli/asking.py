"""The commands that ask a model: ``evaluate``, ``predict`` and ``explain``."""

import pathlib
from typing import Any

import click
lazy import pandas as pd

import pykeen_crosse_eav as eav

from ..pages import printable
from .options import PATH, model_argument, output_options, overwrite_option, triples_options, why_option
from .output import say, writer
from .reading import read_facts, settle_columns
lazy from ..evaluation.results import metrics_by_name
lazy from .queries import answer_queries, read_queries


def _metrics_frame(metrics: dict[str, float]) -> pd.DataFrame:
    """Lay out metrics, which are named ``task[.subset[.filtering]].metric``, with a column for each last part."""
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for name, value in metrics.items():
        *group, metric = name.split(".")
        if group[0] != "overall":
            heading = dict(zip(("task", "subset", "filtering"), group, strict=False))
            rows.setdefault(tuple(group), heading)[metric] = int(value) if metric == "count" else value
    return pd.DataFrame(list(rows.values()))


@click.command()
@model_argument
@click.argument("facts", type=PATH, required=False)
@click.option("--by-attribute", is_flag=True, help="With FACTS: a row for each attribute.")
@triples_options
@output_options
def evaluate(model: pathlib.Path, by_attribute: bool, **options: Any) -> None:
    """Rank FACTS that MODEL was not trained on. Without them, show the metrics from its training."""
    settle_columns(options, "facts")
    if by_attribute and options["facts"] is None:
        raise click.UsageError("--by-attribute needs FACTS. The table from training is in the model's report.html.")
    write = writer(options)
    predictor = eav.load(model)
    if options["facts"] is None:
        if predictor.measured_on == "validation":
            say("These are validation figures: the model was trained without a test part.")
        write(_metrics_frame(predictor.metrics))
        return
    results = predictor.evaluate(read_facts(options["facts"], options))
    write(results.by_attribute().reset_index() if by_attribute else _metrics_frame(metrics_by_name(results)))


@click.command()
@model_argument
@click.option("--head", multiple=True, help="Leave out one of head, relation and tail. Repeat one to ask more.")
@click.option("--relation", multiple=True, help="An attribute or a link.")
@click.option("--tail", multiple=True, help="A value or an entity.")
@click.option("--queries", type=PATH, help="Triples whose asked part is blank or '?'. '-' reads standard input.")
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
    """Give MODEL's best answers to a query, or to a file of --queries."""
    given = [options[name] for name in ("head", "relation", "tail")]
    file = options["queries"]
    if sum(map(bool, given)) != (2 if file is None else 0):
        raise click.UsageError("Give exactly two of --head, --relation and --tail, or else --queries.")
    settle_columns(options, "facts" if file is None else None)
    write = writer(options)
    facts = None if options["facts"] is None else read_facts(options["facts"], options)
    predictor = eav.load(model)
    if facts is not None:
        predictor = predictor.with_facts(facts)
    asked: dict[str, Any] = {"k": k, "candidates": list(candidates) or None, "include_known": include_known, "why": why}
    if file is None:
        # One label serves every query.
        parts = [labels[0] if len(labels) == 1 else labels or None for labels in given]
        write(predictor.predict(*parts, **asked))
    else:
        write(answer_queries(predictor, read_queries(file, options), **asked))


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
