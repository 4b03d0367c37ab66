"""The group of commands: how it reads ``--columns``, and how it reports errors."""

from typing import Any

import click

from ..errors import InputError, NaNScoreError
from ..pages import printable

#: torch reports a lack of memory as a RuntimeError with one of these phrases.
_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "std::bad_alloc")


def _is_out_of_memory(error: Exception) -> bool:
    is_torchs = isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    return is_torchs or isinstance(error, MemoryError)


def _with_single_columns(arguments: list[str]) -> list[str]:
    """Repeat ``--columns`` before each of its two or three values. Click wants a fixed number of them."""
    result: list[str] = []
    taken = None  # How many values the latest --columns has, while it may take more.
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


class Group(click.Group):
    """Turns the errors that users can mend into plain messages."""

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
