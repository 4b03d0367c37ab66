"""Filling tables: which blanks are filled, how right the fills are, and how long a large table takes."""

import pathlib
import tempfile
import time

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, data_file, main, model_folder

import pykeen_crosse_eav as eav


def made_up(num_rows: int, num_columns: int, seed: int = 0, num_classes: int = 60) -> pd.DataFrame:
    """Return a table whose columns, of 3 to 60 values, each follow one of three hidden classes in 7 rows of 10."""
    random = np.random.default_rng(seed)
    classes = random.integers(num_classes, size=(3, num_rows))
    columns = {"id": [f"r{row}" for row in range(num_rows)]}
    for column in range(1, num_columns):
        size = 3 * (1 + column % 20)
        planted = random.integers(size, size=num_classes)[classes[column % 3]]
        codes = np.where(random.random(num_rows) < 0.7, planted, random.integers(size, size=num_rows))
        columns[f"c{column}"] = [f"c{column}v{code}" for code in codes]
    return pd.DataFrame(columns)


def with_gaps(table: pd.DataFrame, share: float, seed: int = 1) -> pd.DataFrame:
    """Blank a share of the cells at random, but no key."""
    is_blank = np.random.default_rng(seed).random(table.shape) < share
    is_blank[:, 0] = False
    return table.mask(is_blank)


def large() -> Rows:
    """100,000 rows and 20 columns, a tenth of the cells blank. The model trains for one epoch, and is loaded anew."""
    table = with_gaps(made_up(100_000, 20), 0.1)
    if not (saved := model_folder("large-table")).exists():
        eav.fit(eav.read_dataset(table=table, quiet=True), epochs=1, **QUIET).save(saved)
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        table.to_csv(folder / "known.csv", index=False)
        table.assign(id="new " + table["id"]).to_csv(folder / "new.csv", index=False)
        table.to_excel(folder / "known.xlsx", index=False)
        for file in sorted(folder.iterdir()):
            predictor = eav.load(saved)
            start = time.perf_counter()
            processor_start = time.process_time()
            filled = predictor.fill_table(file, file.with_stem("filled"), overwrite=True, quiet=True)
            yield {
                "file": file.name,
                "seconds": time.perf_counter() - start,
                "CPU seconds": time.process_time() - processor_start,
                "filled": sum(counts["filled"] for counts in filled.attrs["blanks"].values()),
            }


def _honesty(filled: pd.DataFrame, truth: pd.DataFrame) -> Row:
    fills = filled["predicted"].str.extractall(r"(?P<column>\w+): (?P<value>\w+) \((?P<said>[\d.]+)\)").droplevel(1)
    is_right = [truth.loc[row, column] == value for row, column, value, _ in fills.itertuples()]
    return {"fills": len(fills), "said": fills["said"].astype(float).mean(), "right": np.mean(is_right)}


def new_rows() -> Rows:
    """The mean probability of fills and the share that are right, in the rows of training and in as many new ones."""
    for size in (200, 1_000, 5_000):
        truth = made_up(2 * size, 13, num_classes=6)
        table = with_gaps(truth, 0.1)
        predictor = eav.fit(eav.read_dataset(table=table[:size], quiet=True), **QUIET).refit()
        for name, rows in (("known", table[:size]), ("new", table[size:])):
            yield {"rows": size, "asked": name} | _honesty(predictor.fill_table(rows, quiet=True), truth)


def _patients(size: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table whose last column applies to about a third of its rows, and flags on those."""
    random = np.random.default_rng(seed)
    table = made_up(size, 5, seed)
    applies = random.random(size) < 0.35
    table["status"] = np.where(applies, "deceased", "alive")
    table["cause"] = table["c1"].str.replace("c1", "cause").where(applies & (random.random(size) > 0.1))
    return table, applies


def blanks() -> Rows:
    """Which blanks count as gaps: where a column applies to some rows, and where four cells in five are missing."""
    for size in (30, 300, 3_000):
        counts = np.zeros(4, dtype=int)
        for seed in range(5):
            table, applies = _patients(size, seed)
            predictor = eav.fit(eav.read_dataset(table=table, quiet=True), epochs=3, **QUIET)
            is_filled = predictor.fill_table(table, min_probability=0, quiet=True)["cause"].notna()
            is_gap = applies & table["cause"].isna()
            counts += [is_gap.sum(), (is_gap & is_filled).sum(), (~applies).sum(), (~applies & is_filled).sum()]
        names = ("gaps", "gaps filled", "other blanks", "others filled")
        yield {"table": f"5 of {size:,} rows"} | dict(zip(names, counts.tolist(), strict=True))
    links, table = (data_file(f"tasks/facebook/{name}.csv") for name in ("links", "table"))
    predictor = eav.fit(eav.read_dataset(links, table=table, quiet=True), epochs=2, evidence=["neighbours"], **QUIET)
    found = predictor.fill_table(table, min_probability=0, quiet=True).attrs["blanks"]["page_type"]
    yield {"table": "Facebook pages", "gaps": found["blanks"], "gaps filled": found["filled"]}


if __name__ == "__main__":
    main(blanks, new_rows, large)
