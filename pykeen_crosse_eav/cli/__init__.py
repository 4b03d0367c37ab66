"""The command ``crosse-eav``. Heavy imports wait until a command runs, so that help answers at once."""

import logging
import warnings

import click

from .asking import evaluate, explain, predict
from .completing import complete
from .group import Group
from .home import spared_home
from .output import write_utf8_if_redirected
from .training import demo, train, tune
from .updating import update


@click.group(
    cls=Group,
    commands=[demo, train, tune, evaluate, predict, explain, complete, update],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="pykeen-crosse-eav")
@click.pass_context
def main(context: click.Context) -> None:
    """Fill in the missing values and links of a knowledge graph, and see why."""
    context.with_resource(spared_home())
    write_utf8_if_redirected()
    logging.getLogger("pykeen").setLevel(logging.ERROR)
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pykeen|torch|optuna")
