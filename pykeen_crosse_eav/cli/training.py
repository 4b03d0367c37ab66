"""The commands that train: ``demo``, ``train`` and ``tune``."""

import json
import pathlib
import sys
from typing import Any

import click

import pykeen_crosse_eav as eav

from ..errors import InputError
from .options import PATH, data_options, overwrite_option
from .output import as_table, say
from .reading import read_data
lazy from .. import workers
lazy from ..io.files import check_free, write_atomically
lazy from ..io.paths import naming_faults
lazy from ..kernels.twins import plain_twins
lazy from ..report import Report
lazy from ..storage import check_destination
lazy from ..training.presets import merged
lazy from ..training.progress import PlainProgress
lazy from ..tuning import KGEEAV_GRID

#: The demo trains on so many people for so many epochs, which takes seconds, and shows so many fills.
_DEMO_PEOPLE = 400
_DEMO_EPOCHS = 12
_DEMO_FILLS = 5
#: Each further source would compile kernels of its own.
_DEMO_SOURCES = ("paths", "priors", "rules", "value_network")


def _fit(dataset: Any, **arguments: Any) -> Any:
    """Train with progress bars on a terminal, and elsewhere with a few plain lines."""
    bars = {"training_kwargs": {"use_tqdm_batch": False}, "evaluation_kwargs": {"tqdm_kwargs": {"leave": False}}}
    arguments = merged(bars, arguments)
    if not sys.stderr.isatty():
        arguments = merged({"training_kwargs": {"callbacks": PlainProgress(say)}}, arguments)
    return eav.fit(dataset, **arguments)


def _print_report(report: Report, measured_on: str) -> None:
    part = "validation" if measured_on == "validation" else "test"
    click.echo(f"\nOn the {part} facts:\n\n" + as_table(report.headlines), nl=False)
    if len(report.attributes):
        click.echo("\n" + as_table(report.attributes.rename(columns={"test facts": f"{part} facts"})), nl=False)
    if report.remarks:
        click.echo("\n" + "\n".join(report.remarks))


@click.command()
def demo() -> None:
    """Train on a small synthetic graph of people, fill in some values, and explain one."""
    say("Training on People, a synthetic graph. The first run also compiles some kernels.")
    click.get_current_context().with_resource(plain_twins())
    predictor = _fit(eav.People(_DEMO_PEOPLE), epochs=_DEMO_EPOCHS, evidence=_DEMO_SOURCES)
    _print_report(Report(predictor), predictor.measured_on)
    filled = predictor.complete(quiet=True).drop_duplicates("relation").head(_DEMO_FILLS)
    click.echo("\nSome missing values:\n\n" + as_table(filled))
    explanations = [predictor.explain(*fact) for fact in filled.iloc[:, :3].itertuples(index=False)]
    click.echo(max(explanations, key=lambda why: len({part.kind for part in why.parts})))


@click.command()
@data_options
@click.option("--settings", type=PATH, help="A JSON file of arguments for training, such as `tune` writes.")
@click.option("--checkpoint", type=PATH, help="Keep the training state in this file, and resume from it if it exists.")
@click.option("--output", "-o", type=PATH, default="model", help="The folder for the model and its report.html.")
@click.option(
    "--refit/--no-refit", default=None, help="Train again on all facts.  [default: unless a test part is given]"
)
@overwrite_option
def train(
    settings: pathlib.Path | None,
    checkpoint: pathlib.Path | None,
    output: pathlib.Path,
    refit: bool | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Learn from TRIPLES, tables or a --database, measure the model, and save it."""
    check_destination(output, overwrite)
    chosen = {} if settings is None else _read_settings(settings)
    dataset, training = read_data(options)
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
    if refit is None:
        refit = not dataset.ready_made
    if refit:
        say("Training again on all facts. The figures are those of the first model.")
        predictor = predictor.refit()
    if workers.rank():
        return
    predictor.save(output, overwrite)
    with write_atomically(output / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    say(f"Saved the model to {output}, with {output / 'report.html'}.")
    _print_report(report, predictor.measured_on)


def _read_settings(path: pathlib.Path) -> dict[str, Any]:
    with naming_faults(path):
        settings = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold one JSON object, with arguments for training.")
    return settings


@click.command()
@data_options
@click.option("--metric", default="overall.mrr", help="Such as attribute.hits@1 or link.mrr, on the validation facts.")
@click.option("--trials", type=click.IntRange(1), default=20, help="How many trials to add.")
@click.option("--storage", help="An SQLite file or a database URL, to resume the study or share it among workers.")
@click.option("--grid", is_flag=True, help="Search KGE-EAV's published grid, from the preset kgeeav-transe.")
@click.option("--output", "-o", type=PATH, help="Write the best settings here, for `train --settings`.")
@overwrite_option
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
    if output is not None:
        check_free(output, overwrite)
    dataset, training = read_data(options)
    if grid:
        training = {"preset": "kgeeav-transe", "ranges": KGEEAV_GRID} | training
    bars: dict[str, Any] = {
        "training_kwargs": {"use_tqdm_batch": False, "tqdm_kwargs": {"leave": False}},
        "evaluation_kwargs": {"use_tqdm": False},
    }
    say(f"Running {trials:,} trials.")
    tuning = eav.tune(dataset, metric=metric, trials=trials, storage=storage, **bars, **training)
    say(f"Best {metric} of {len(tuning.study.trials)} trials: {tuning.best_value:.4f}.")
    best = {name: value for name, value in tuning.best.items() if name not in ("device", "evaluation_kwargs")}
    best["training_kwargs"] = {name: value for name, value in best["training_kwargs"].items() if "tqdm" not in name}
    if output is None:
        click.echo(json.dumps(best, indent=1))
    else:
        with write_atomically(output) as draft:
            draft.write_text(json.dumps(best, indent=1), encoding="utf-8")
