"""The command ``update``: give a saved model further facts."""

import pathlib
from typing import Any

import click

import pykeen_crosse_eav as eav

from .options import PATH, model_argument, overwrite_option, triples_options
from .output import say
from .reading import read_facts, settle_columns


@click.command()
@model_argument
@click.option("--add", "facts", type=PATH, required=True, help="Triples that the model is to know.")
@click.option("--output", "-o", type=PATH, required=True, help="The folder for the updated model.")
@triples_options
@overwrite_option
def update(model: pathlib.Path, output: pathlib.Path, overwrite: bool, **options: Any) -> None:
    """Give MODEL further facts, without training it again."""
    settle_columns(options, "facts")
    eav.load(model).with_facts(read_facts(options)).save(output, overwrite)
    say(f"Saved the model to {output}.")
