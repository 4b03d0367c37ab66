"""Whether fills are right as often as they say, on synthetic tables whose blanks are known."""

import contextlib
import io

import numpy as np
import pandas as pd
from common import QUIET, Rows, main

import pykeen_crosse_eav as eav

#: For each number of rows, the number of seeds.
SEEDS = {20: 60, 50: 24, 100: 16, 1000: 4, 10_000: 2}
BLANK_SHARE = 0.15


def _table(rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Make four to six columns, each of which follows a hidden group more or less closely, or not at all."""
    size = random.integers(3, 7)
    group = random.integers(size, size=rows)
    reliabilities = random.choice([0.0, 0.5, 0.7, 0.9, 1.0], size=random.integers(4, 7))
    columns = {}
    for name, reliability in zip("abcdef", reliabilities, strict=False):
        values = np.where(random.random(rows) < reliability, group, random.integers(size, size=rows))
        columns[name] = [f"{name}-{value}x" for value in values]
    return pd.DataFrame(columns)


def _fills(rows: int, seed: int, keyed: bool) -> pd.DataFrame:
    random = np.random.default_rng([rows, seed])
    truth = _table(rows, random)
    given = truth.mask(random.random(truth.shape) < BLANK_SHARE)
    if keyed:
        given.insert(0, "id", [f"item {row}" for row in range(rows)])
    dataset = eav.read_dataset(table=given, attributes=list(truth.columns), seed=seed, quiet=True)
    with contextlib.redirect_stderr(io.StringIO()):
        filled = eav.fit(dataset, seed=seed, **QUIET).refit().fill_table(given)
    marks = filled["predicted"].str.extractall(r"(?P<column>\w): (?P<value>\S+) \((?P<said>[\d.]+)\)")
    true = [truth.loc[row, column] for (row, _), column in marks["column"].items()]
    return pd.DataFrame({"said": marks["said"].astype(float), "right": marks["value"] == true})


def fills() -> Rows:
    """The mean stated probability of all fills and of those above 0.8, beside the share that are right."""
    for rows, seeds in SEEDS.items():
        found = pd.concat([_fills(rows, seed, keyed=seed % 2 == 0) for seed in range(seeds)])
        sure = found[found["said"] > 0.8]
        row = {"Rows": rows, "Seeds": seeds, "Fills": len(found)}
        row |= {"Say": found["said"].mean(), "Right": found["right"].mean()}
        yield row | {"Above 0.8": len(sure), "These say": sure["said"].mean(), "These are right": sure["right"].mean()}


if __name__ == "__main__":
    main(fills)
