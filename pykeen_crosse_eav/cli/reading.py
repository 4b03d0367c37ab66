"""From the options to a dataset or to facts."""

import pathlib
from typing import Any

import click
lazy import pandas as pd

import pykeen_crosse_eav as eav

from .output import say
lazy from ..io.account import Account
lazy from ..io.parts import read_parts
lazy from ..io.rdf import LABEL


def _listed(words: tuple[str, ...]) -> list[str] | None:
    """Return a repeatable option as an argument: None if it is absent, and an empty list for ``none``."""
    return [] if words == ("none",) else list(words) or None


def settle_columns(options: dict[str, Any], file: str | None = None) -> None:
    """Turn ``--columns`` into an argument.

    :param file: the option that names the file of triples. If it is unset, a third value is that file.
    """
    columns = list(options["columns"])
    if len(columns) == 3 and file is not None and options[file] is None:
        options[file] = pathlib.Path(columns.pop())
    if len(columns) not in (0, 2, 3):
        raise click.UsageError("--columns takes the head, relation and tail columns, or the two of an edge list.")
    are_places = all(map(str.isdecimal, columns))
    options["columns"] = (list(map(int, columns)) if are_places else columns) or None


def read_data(options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Read the dataset that the options name, and return it with the arguments for training."""
    settle_columns(options, "triples")
    if options["triples"] is None and not options["table"] and options["database"] is None:
        raise click.UsageError("Name a file of triples, a --table or a --database.")
    names = ("model", "preset", "evidence", "epochs", "device")
    training = {name: value for name in names if (value := options.pop(name)) is not None}
    reading: dict[str, Any] = options | {name: _listed(options[name]) for name in ("attributes", "missing", "lists")}
    if reading["attributes"] == ["auto"]:
        reading["attributes"] = "auto"
    reading |= {name: options[name] or None for name in ("table", "key", "targets")}
    dataset = eav.read_dataset(**reading, quiet=True)
    say(str(dataset.account))
    return dataset, training | {"seed": options["seed"]}


def read_facts(path: pathlib.Path, options: dict[str, Any]) -> pd.DataFrame:
    """Read a file of facts as ``train`` reads triples."""
    account = Account()
    reading = {name: options[name] for name in ("columns", "header", "worksheet", "separator", "encoding")}
    facts, _ = read_parts([path, None, None], account, options["language"], **reading)
    if (is_name := facts["relation"] == LABEL).any():
        account.append("Passed over rdfs:label, which gives display names and no facts.")
    say(str(account))
    return facts[~is_name]
