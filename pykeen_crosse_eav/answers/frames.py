"""Answers as the DataFrames that users get."""

import sys

import pandas as pd

from ..io.account import Account
from ..labels import Labels
from ..pages import printable
from .answerer import Answers
from .tally import Tally


def frame_of(answers: Answers, labels: Labels, why: bool, with_known: bool = False) -> pd.DataFrame:
    """Return a row of labels for each answer, with its score and probability, and on request ``known`` and ``why``."""
    columns = {"score": answers.scores, "probability": answers.probabilities}
    if with_known:
        columns["known"] = answers.known
    frame = labels.with_names(labels.frame(answers.triples, **columns))
    if why:
        frame["why"] = pd.array([] if answers.reasons is None else answers.reasons, "str")
    return frame


def tell(account: Account, quiet: bool) -> None:
    """Print an account to standard error, unless that is unwanted."""
    if not quiet:
        print(printable(str(account)), file=sys.stderr)


def with_account(frame: pd.DataFrame, account: Account, tallies: dict[str, Tally]) -> pd.DataFrame:
    """Keep an account and its counts in a frame's ``attrs``, as plain data that Parquet can hold."""
    counts = {name: tally.as_data() for name, tally in tallies.items()}
    frame.attrs = frame.attrs | {"account": str(account), "blanks": counts}
    return frame
