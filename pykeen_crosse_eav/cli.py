"""The command ``crosse-eav``. Heavy imports wait until a command runs, so that help answers at once."""

import json
import logging
import pathlib
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import pykeen_crosse_eav as eav

from .errors import InputError, NaNScoreError
from .pages import printable

if TYPE_CHECKING:
    import pandas as pd

_PATH = click.Path(path_type=pathlib.Path)
Command = Callable[..., Any]
#: torch reports a lack of memory as a RuntimeError with one of these phrases.
_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "std::bad_alloc")


def _is_out_of_memory(error: Exception) -> bool:
    is_torchs = isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    return is_torchs or isinstance(error, MemoryError)


def _with_single_columns(arguments: list[str]) -> list[str]:
    """Repeat ``--columns`` before each of its two or three values. Click wants a fixed number of them."""
    result: list[str] = []
    taken = None
    for argument in arguments:
        if argument == "--columns" or argument.startswith("--columns="):
            taken = int("=" in argument)
        elif taken == 0:
            taken = 1
        elif taken in (1, 2) and not argument.startswith("-"):
            result.append("--columns")
            taken += 1
        else:
            taken = None
        result.append(argument)
    return result


class _Group(click.Group):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        return super().parse_args(context, _with_single_columns(arguments))

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except Exception as error:
            if _is_out_of_memory(error):
                advice = "Free some, raise the process's limit, or use less data or a smaller model."
                raise click.ClickException(printable(f"Out of memory. {advice}\n{error}".strip())) from error
            diverged = type(error).__name__ == "NonFiniteLossError"  # By name: importing PyKEEN takes seconds.
            if diverged or isinstance(error, InputError | NaNScoreError | OSError):
                raise click.ClickException(printable(str(error))) from error
            raise


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="pykeen-crosse-eav")
def main() -> None:
    """Fill in the missing values and links of a knowledge graph, and see why."""
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pykeen|torch|optuna")


def _options(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_file_options = _options(
    click.option("--separator", help="The character between columns, where it is ambiguous."),
    click.option("--encoding", default="utf-8", help="The encoding of text files."),
)
_header = click.option("--header/--no-header", default=None, help="Whether the triples have a header, or the table.")
_worksheet = click.option("--worksheet", help="The worksheet in an xlsx file: the table's, or else the triples'.")
_triples_options = _options(
    click.option(
        "--columns",
        multiple=True,
        metavar="HEAD [RELATION] TAIL",
        help="The columns of the triples, or the two of an edge list: names, or places from 0.",
    ),
    _header,
    _worksheet,
    click.option("--language", help="The one to read where RDF gives a value in several.  [default: the commonest]"),
    _file_options,
)
_data_options = _options(
    click.argument("triples", type=_PATH, required=False),
    click.option("--table", type=_PATH, multiple=True, help="A row for each entity and a column for each attribute."),
    click.option("--validation", type=_PATH, help="Ready-made validation triples."),
    click.option("--testing", type=_PATH, help="Ready-made test triples."),
    click.option("--attribute", "-a", "attributes", multiple=True, help="An attribute (repeatable), 'auto' or 'none'."),
    click.option("--reference", "references", multiple=True, help="A column whose cells name entities (repeatable)."),
    click.option("--names", type=_PATH, help="Two columns: labels and their display names."),
    click.option("--key", help="The table's column that names the entities."),
    click.option("--missing", multiple=True, help="A word that marks a gap in the table (repeatable), or 'none'."),
    click.option("--list", "lists", multiple=True, help="A column whose cells are lists (repeatable), or 'none'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is ambiguous."),
    click.option("--dayfirst/--monthfirst", default=None, help="The order in dates, where it is ambiguous."),
    click.option("--merge-case/--keep-case", default=True, help="Treat 'French' and 'french' as one value."),
    _triples_options,
    click.option("--model", help="KGEEAV, KREAR or FastCrossE.  [default: KGEEAV]"),
    click.option("--preset", help="A paper's model: krear-transe, krear-transr, kgeeav-transe, kgeeav-transr, crosse."),
    click.option(
        "--evidence/--no-evidence", default=None, help="Weigh more than the embedding.  [default: unless a preset]"
    ),
    click.option("--epochs", type=click.IntRange(1), help="The most epochs to train for."),
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Fixes the split and the training."),
    click.option("--device", default="cpu", help="cpu, or cuda."),
)
_overwrite = click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
_output_options = _options(
    click.option("--output", "-o", type=_PATH, help="Write a csv, tsv or json file, and not to standard output."),
    click.option(
        "--format", "form", type=click.Choice(["table", "csv", "tsv", "json"]), help="[default: by the suffix]"
    ),
    _overwrite,
)
_model = click.argument("model", type=_PATH)
_why = click.option("--why", is_flag=True, help="Add a column with the best evidence.")


def _say(text: str) -> None:
    click.echo(printable(text), err=True)


def _as_table(frame: "pd.DataFrame") -> str:
    from tabulate import tabulate

    cells = frame.map(
        lambda cell: f"{cell:.3f}" if isinstance(cell, float) else " ".join(printable(str(cell)).split("\n"))
    )
    alignment = ["right" if dtype.kind in "fi" else "left" for dtype in frame.dtypes] if len(frame) else None
    return tabulate(cells.to_numpy().tolist(), list(frame.columns), disable_numparse=True, colalign=alignment) + "\n"


def _writer(options: dict[str, Any]) -> Callable[["pd.DataFrame"], None]:
    """Check the destination before the work, and return a function that writes to it."""
    from .io.files import check_free, write_atomically
    from .io.rendering import render

    output, form = options["output"], options["form"]
    if output is not None:
        check_free(output, options["overwrite"])
        form = form or {".csv": "csv", ".tsv": "tsv", ".json": "json", ".txt": "table"}.get(output.suffix.lower())
        if form is None:
            raise InputError(f"The suffix of {output} is none of csv, tsv, json and txt. Name a --format.")

    def write(frame: "pd.DataFrame") -> None:
        text = _as_table(frame) if form in (None, "table") else render(frame, str(form))
        if output is None:
            click.echo(text, nl=False, color=True)
            return
        with write_atomically(output) as draft:
            draft.write_text(text, encoding="utf-8")
        _say(f"Wrote {len(frame):,} rows to {output}.")

    return write


def _listed(words: tuple[str, ...]) -> list[str] | None:
    """Return a repeatable option as an argument: None if it is absent, and an empty list for ``none``."""
    return [] if words == ("none",) else list(words) or None


def _settle_columns(options: dict[str, Any], file: str) -> None:
    """Turn ``--columns`` into an argument. A third value is the file of triples, if that is named nowhere else."""
    columns = list(options["columns"])
    if len(columns) == 3 and options[file] is None:
        options[file] = pathlib.Path(columns.pop())
    if len(columns) not in (0, 2, 3):
        raise click.UsageError("--columns takes the head, relation and tail columns, or the two of an edge list.")
    options["columns"] = (list(map(int, columns)) if all(map(str.isdecimal, columns)) else columns) or None


def _read(options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Read the dataset that the options name, and return it with the arguments for training."""
    _settle_columns(options, "triples")
    if options["triples"] is None and not options["table"]:
        raise click.UsageError("Name a file of triples, a --table, or both.")
    names = ("model", "preset", "evidence", "epochs", "device")
    training = {name: value for name in names if (value := options.pop(name)) is not None}
    reading = options | {name: _listed(options[name]) for name in ("attributes", "missing", "lists")}
    if reading["attributes"] == ["auto"]:
        reading["attributes"] = "auto"
    reading["table"] = options["table"] or None
    dataset = eav.read_dataset(**reading, quiet=True)
    _say(str(dataset.account))
    return dataset, training | {"seed": options["seed"]}


def _fit(dataset: Any, **arguments: Any) -> Any:
    """Train with progress bars on a terminal, and elsewhere with a few plain lines."""
    from .training.presets import merged
    from .training.progress import PlainProgress

    bars = {"training_kwargs": {"use_tqdm_batch": False}, "evaluation_kwargs": {"tqdm_kwargs": {"leave": False}}}
    arguments = merged(bars, arguments)
    if not sys.stderr.isatty():
        arguments = merged({"training_kwargs": {"callbacks": PlainProgress(_say)}}, arguments)
    return eav.fit(dataset, **arguments)


def _print_report(report: Any, measured_on: str) -> None:
    part = "validation" if measured_on == "validation" else "test"
    click.echo(f"\nOn the {part} facts:\n\n" + _as_table(report.headlines), nl=False)
    if len(report.attributes):
        click.echo("\n" + _as_table(report.attributes.rename(columns={"test facts": f"{part} facts"})), nl=False)


@main.command()
def demo() -> None:
    """Train on a small synthetic graph of people, fill in some values, and explain one."""
    from .report import Report

    _say("Training on People, a synthetic graph. The first run also compiles the kernels.")
    predictor = _fit(eav.People(1000), epochs=12)
    _print_report(Report(predictor), predictor.measured_on)
    filled = predictor.complete(quiet=True).drop_duplicates("relation").head(5)
    click.echo("\nSome missing values:\n\n" + _as_table(filled))
    explanations = [predictor.explain(*fact, paths=3) for fact in filled.iloc[:, :3].itertuples(index=False)]
    click.echo(max(explanations, key=lambda why: bool(why.paths)))


@main.command()
@_data_options
@click.option("--settings", type=_PATH, help="A JSON file of arguments for training, such as `tune` writes.")
@click.option("--checkpoint", type=_PATH, help="Keep the training state in this file, and resume from it if it exists.")
@click.option("--output", "-o", type=_PATH, default="model", help="The folder for the model and its report.html.")
@click.option(
    "--refit/--no-refit", default=None, help="Train again on all facts.  [default: unless a test part is given]"
)
@_overwrite
def train(
    settings: pathlib.Path | None,
    checkpoint: pathlib.Path | None,
    output: pathlib.Path,
    refit: bool | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Learn from TRIPLES, a --table or both, measure the model, and save it."""
    from . import workers
    from .io.files import write_atomically
    from .report import Report
    from .storage import check_destination

    check_destination(output, overwrite)
    chosen = {} if settings is None else _read_settings(settings)
    dataset, training = _read(options)
    if click.get_current_context().get_parameter_source("seed") is click.core.ParameterSource.DEFAULT:
        training["seed"] = chosen.get("seed", 0)
    if checkpoint is not None:
        kept = {
            "checkpoint_directory": checkpoint.parent,
            "checkpoint_name": checkpoint.name,
            "checkpoint_frequency": 0,
        }
        training["training_kwargs"] = chosen.get("training_kwargs", {}) | kept
    predictor = _fit(dataset, **(chosen | training))
    report = Report(predictor)
    page = report.to_html()
    if not dataset.ready_made if refit is None else refit:
        _say("Training again on all facts. The figures are those of the first model.")
        predictor = predictor.refit()
    if workers.rank():
        return
    predictor.save(output, overwrite)
    with write_atomically(output / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    _say(f"Saved the model to {output}, with {output / 'report.html'}.")
    _print_report(report, predictor.measured_on)


def _read_settings(path: pathlib.Path) -> dict[str, Any]:
    from .io.sheets import naming_faults

    with naming_faults(path):
        settings = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold one JSON object, with arguments for training.")
    return settings


def _read_facts(options: dict[str, Any]) -> "pd.DataFrame | None":
    """Read the ``facts`` that the options name, if they do, as ``train`` reads triples."""
    from .io.account import Account
    from .io.parts import read_parts
    from .io.rdf import LABEL

    if options["facts"] is None:
        return None
    account = Account()
    reading = {name: options[name] for name in ("columns", "header", "worksheet", "separator", "encoding")}
    facts, _ = read_parts([options["facts"], None, None], account, options["language"], **reading)
    if (is_name := facts["relation"] == LABEL).any():
        account.append("Passed over rdfs:label, which gives display names and no facts.")
    _say(str(account))
    return facts[~is_name]


@main.command()
@_model
@click.argument("facts", type=_PATH, required=False)
@click.option("--by-attribute", is_flag=True, help="With FACTS: a row for each attribute.")
@_triples_options
@_output_options
def evaluate(model: pathlib.Path, by_attribute: bool, **options: Any) -> None:
    """Rank FACTS that MODEL was not trained on. Without them, show the metrics from its training."""
    import pandas as pd

    _settle_columns(options, "facts")
    if by_attribute and options["facts"] is None:
        raise click.UsageError("--by-attribute needs FACTS. The table from training is in the model's report.html.")
    write = _writer(options)
    predictor = eav.load(model)
    metrics = predictor.metrics
    if (facts := _read_facts(options)) is not None:
        results = predictor.evaluate(facts)
        if by_attribute:
            write(results.by_attribute().reset_index())
            return
        metrics = results.to_flat_dict()
    elif predictor.measured_on == "validation":
        _say("These are validation figures: the model was trained without a test part.")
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


@main.command()
@_model
@click.option("--head", multiple=True, help="Leave out one of head, relation and tail. Repeat one to ask more.")
@click.option("--relation", multiple=True)
@click.option("--tail", multiple=True)
@click.option("-k", type=click.IntRange(1), default=10, help="Answers for each query.")
@click.option("--candidate", "candidates", multiple=True, help="Rank only these (repeatable).")
@click.option("--include-known", is_flag=True, help="List the known facts too.")
@click.option("--facts", type=_PATH, help="Further triples, which may describe new entities.")
@_why
@_triples_options
@_output_options
def predict(
    model: pathlib.Path, k: int, candidates: tuple[str, ...], include_known: bool, why: bool, **options: Any
) -> None:
    """Give MODEL's best answers to a query."""
    query = [options[name] for name in ("head", "relation", "tail")]
    if sum(map(bool, query)) != 2:
        raise click.UsageError("Give exactly two of --head, --relation and --tail.")
    _settle_columns(options, "facts")
    write = _writer(options)
    parts = [labels[0] if len(labels) == 1 else labels or None for labels in query]
    further = _read_facts(options)
    write(
        eav.load(model).predict(
            *parts, k=k, candidates=candidates or None, include_known=include_known, facts=further, why=why
        )
    )


def _fill_table(model: pathlib.Path, table: pathlib.Path, asked: dict[str, Any], options: dict[str, Any]) -> None:
    """Give the table back: in its own format, as the ``--format`` csv or tsv, or else as any other answer."""
    from .io.files import check_free, write_atomically
    from .io.sheets import suffix_of
    from .io.writing import filled_bytes

    output, form = options["output"], options["form"]
    asked = asked | {name: options[name] for name in ("header", "worksheet", "separator", "encoding")}
    if form in ("csv", "tsv"):
        if output is not None:
            check_free(output, options["overwrite"])
        predictor = eav.load(model)
        found = predictor.find_fills(table, **asked)
        declaration = predictor.labels.declaration
        content = filled_bytes(table, found.table, found.fills, declaration, form, encoding=options["encoding"])
        _say(str(found.account))
        if output is None:
            click.echo(content, nl=False)
            return
        with write_atomically(output) as draft:
            draft.write_bytes(content)
    elif output is None or form is not None or suffix_of(output) == ".json" != suffix_of(table):
        write = _writer(options)
        write(eav.load(model).fill_table(table, **asked))
        return
    else:
        eav.load(model).fill_table(table, output, overwrite=options["overwrite"], **asked)
    _say(f"Wrote {output}.")


@main.command()
@_model
@click.option("--min-probability", "-p", type=click.FloatRange(0, 1), default=0.5)
@click.option("--relation", "relations", multiple=True, help="Fill only this attribute or link (repeatable).")
@click.option("--table", type=_PATH, multiple=True, help="Your table, to get it back with its gaps filled and marked.")
@click.option("--append", is_flag=True, help="With --table: also add values to the lists that hold some.")
@click.option("--doubts", type=click.IntRange(1), help="List so many of the most doubtful known facts instead.")
@_why
@_header
@_worksheet
@_file_options
@_output_options
def complete(
    model: pathlib.Path, min_probability: float, relations: tuple[str, ...], table: tuple[pathlib.Path, ...],
    append: bool, doubts: int | None, why: bool, **options: Any,
) -> None:  # fmt: skip
    """List the missing facts that MODEL finds probable, or fill them into your --table."""
    if (table and (doubts or why)) or (doubts and why):
        raise click.UsageError("--table goes without --doubts and --why, and --doubts without --why.")
    if append and not table:
        raise click.UsageError("--append needs a --table.")
    if len(table) > 1:
        raise InputError(f"{len(table)} tables were given, and one is filled at a time. Run the command for each.")
    asked = {"min_probability": min_probability, "relations": relations or None}
    if table:
        _fill_table(model, table[0], asked | {"append": append}, options)
        return
    write = _writer(options)
    predictor = eav.load(model)
    write(predictor.doubts(doubts, relations=relations or None) if doubts else predictor.complete(**asked, why=why))


@main.command()
@_model
@click.argument("head")
@click.argument("relation")
@click.argument("tail")
@click.option("--paths", type=click.IntRange(1), default=5, help="The most paths to show.")
@click.option("--output", "-o", type=_PATH, help="Write an html, svg, json or txt file, and not to standard output.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "svg", "html"]), default="text", help="For standard output."
)
@_overwrite
def explain(
    model: pathlib.Path, paths: int, output: pathlib.Path | None, form: str, overwrite: bool, **fact: str
) -> None:
    """Show the evidence for a fact among those that MODEL knows."""
    why = eav.load(model).explain(**fact, paths=paths)
    if output is None:
        click.echo(printable(str(why)) if form == "text" else getattr(why, f"to_{form}")())
    else:
        why.save(output, overwrite)
        _say(f"Wrote {output}.")


@main.command()
@_data_options
@click.option("--metric", default="overall.mrr", help="Such as attribute.hits@1 or link.mrr, on the validation facts.")
@click.option("--trials", type=click.IntRange(1), default=20, help="How many trials to add.")
@click.option("--storage", help="An SQLite file or a database URL, to resume the study or share it among workers.")
@click.option("--grid", is_flag=True, help="Search KGE-EAV's published grid, from the preset kgeeav-transe.")
@click.option("--output", "-o", type=_PATH, help="Write the best settings here, for `train --settings`.")
@_overwrite
def tune(
    metric: str,
    trials: int,
    storage: str | None,
    grid: bool,
    output: pathlib.Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Search for better settings with Optuna, and print the best as JSON."""
    from .io.files import check_free, write_atomically
    from .tuning import KGEEAV_GRID

    if output is not None:
        check_free(output, overwrite)
    dataset, training = _read(options)
    if grid:
        training = {"preset": "kgeeav-transe", "ranges": KGEEAV_GRID} | training
    bars = {
        "training_kwargs": {"use_tqdm_batch": False, "tqdm_kwargs": {"leave": False}},
        "evaluation_kwargs": {"use_tqdm": False},
    }
    _say(f"Running {trials:,} trials.")
    tuning = eav.tune(dataset, metric=metric, trials=trials, storage=storage, **bars, **training)
    _say(f"Best {metric} of {len(tuning.study.trials)} trials: {tuning.best_value:.4f}.")
    best = {name: value for name, value in tuning.best.items() if name not in ("device", "evaluation_kwargs")}
    best["training_kwargs"] = {k: v for k, v in best["training_kwargs"].items() if "tqdm" not in k}
    if output is None:
        click.echo(json.dumps(best, indent=1))
    else:
        with write_atomically(output) as draft:
            draft.write_text(json.dumps(best, indent=1), encoding="utf-8")
