"""How many of the first doubts are wrong cells, beside the rarest value and a vote by functional dependencies."""

import itertools
import string
import time
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, data_file, main

import pykeen_crosse_eav as eav

Cell = tuple[str, str]
Spoiler = Callable[[str, pd.Series, np.random.Generator], str]
#: The share of a column's cells that are spoilt.
ERROR_RATE = 0.01
#: A column determines another if its groups' commonest values cover this share of the rows that have a group.
DEPENDENT = 0.9


def rarest(table: pd.DataFrame) -> list[Cell]:
    """Rank cells by their value's count, relative to that of a typical cell of the column."""
    counts = table.apply(lambda column: column.map(column.value_counts()))
    return list((counts / counts.median()).stack().dropna().sort_values(kind="stable").index)


def dependency_vote(table: pd.DataFrame) -> list[Cell]:
    """Rank cells by how many of the columns that determine theirs want another value."""
    votes = pd.DataFrame(0.0, table.index, table.columns)
    for cause, effect in itertools.permutations(table.columns, 2):
        sizes = table.groupby(cause)[effect].transform("count")
        agreeing = table.groupby([cause, effect])[effect].transform("size")
        most = agreeing.groupby(table[cause]).transform("max")
        if (sizes > 1).mean() > 0.5 and (most / sizes)[sizes > 1].mean() >= DEPENDENT:
            votes[effect] += ((most - agreeing) / sizes).fillna(0)
    return list(votes.stack().sort_values(ascending=False, kind="stable").index)


def _is_same(found: str, truth: str) -> bool:
    try:
        return bool(np.isclose(float(found), float(truth), rtol=0.02))
    except ValueError:
        return found in truth.split(", ") or found == truth


def compare(dirty: pd.DataFrame, clean: pd.DataFrame, peers: bool = True) -> Row:
    """Measure on as many doubts as there are wrong cells. The index of the tables names their rows."""
    differs = ((dirty != clean) & dirty.notna()).stack()
    wrong = set(differs.index[differs])
    # The doubts of cells do not read the embedding, so one epoch of a small one will do.
    dataset = eav.read_dataset(table=dirty.reset_index(), key=dirty.index.name, quiet=True)
    predictor = eav.fit(dataset, epochs=1, evidence=False, model_kwargs={"embedding_dim": 8}, **QUIET)
    start = time.process_time()
    doubts = predictor.doubts(len(wrong))
    seconds = time.process_time() - start
    cells = list(zip(doubts["head"], doubts["relation"], strict=True))

    def share(ranked: Iterable[Cell]) -> float:
        return 100 * len(wrong.intersection(itertools.islice(ranked, len(wrong)))) / len(wrong)

    mended = [
        _is_same(new, clean.at[cell]) for cell, new in zip(cells, doubts["instead"], strict=True) if cell in wrong
    ]
    row = {"Cells": dirty.size, "Wrong": len(wrong), "Ours, %": share(cells)}
    row |= {"We say, %": 100 * (1 - doubts["probability"]).sum() / len(wrong), "Mended, %": 100 * np.mean(mended)}
    if peers:
        row |= {"Rarest, %": share(rarest(dirty)), "Dependencies, %": share(dependency_vote(dirty))}
    return row | {"CPU s": seconds}


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(data_file(name), dtype=str, index_col=0).rename(index=str)


def real() -> Rows:
    """The hospital table, with the typos that it comes with."""
    yield {"Table": "hospital"} | compare(_read("tasks/hospital/dirty.csv"), _read("tasks/hospital/clean.csv"))


def _words(count: int, random: np.random.Generator) -> np.ndarray:
    syllables = [first + second for first in "bcdfghklmnprstvz" for second in ("a", "e", "i", "o", "u", "an", "er")]
    return np.array(["".join(random.choice(syllables, random.integers(3, 5))) for _ in range(count)])


def _skewed(count: int, size: int, random: np.random.Generator) -> np.ndarray:
    """Draw by Zipf's law, which leaves many values rare but right."""
    weights = 1 / np.arange(1, count + 1)
    return random.choice(count, size, p=weights / weights.sum())


def orders(size: int, random: np.random.Generator) -> pd.DataFrame:
    """Make a clean table with dependent columns, rare values, codes, numbers, dates, lists and noise."""
    places = _skewed(size // 10, size, random)
    products = _skewed(size // 25, size, random)
    cities = random.integers(size // 30, size=size // 10)[places]
    kinds = random.integers(8, size=size // 25)[products]
    prices = np.round(random.lognormal(3, 1, size // 25), 2)[products]
    quantities = random.integers(1, 30, size)
    ordered = np.datetime64("2015-01-01") + random.integers(3000, size=size)
    tags = _words(40, random).reshape(8, 5)
    columns = {
        "zip": np.char.zfill(random.choice(100_000, size // 10, replace=False).astype(str), 5)[places],
        "city": _words(size // 30, random)[cities],
        "state": _words(12, random)[cities % 12],
        "product": _words(size // 25, random)[products],
        "kind": _words(8, random)[kinds],
        "tags": [", ".join(random.choice(tags[kind], random.integers(1, 4), replace=False)) for kind in kinds],
        "price": prices,
        "quantity": quantities,
        "total": np.round(prices * quantities, 2),
        "weight": np.round(random.normal(200 + 60 * kinds, 15), 1),
        "height": np.round(random.normal(172, 9, size)).astype(int),
        "ordered": ordered,
        "shipped": ordered + random.integers(1, 8, size),
        "seller": _words(size // 20, random)[_skewed(size // 20, size, random)],
        "channel": _words(4, random)[np.where(random.random(size) < 0.7, kinds % 4, random.integers(4, size=size))],
    }
    return pd.DataFrame(columns, pd.Index([f"order {row}" for row in range(size)], name="id")).astype(str)


def typo(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Delete, insert or replace a letter."""
    place = random.integers(len(cell))
    letter = random.choice(list(string.ascii_lowercase))
    return cell[:place] + random.choice(["", letter, letter + cell[place]]) + cell[place + 1 :]


def repeated_typo(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Misspell a value in the same way each time."""
    return typo(cell, column, np.random.default_rng(list(cell.encode())))


def mix_up(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Take the value of another row."""
    return column.iloc[random.integers(len(column))]


def swapped_digits(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Swap two neighbouring digits."""
    places = [place for place in range(len(cell) - 1) if cell[place : place + 2].isdigit()] or [len(cell)]
    place = random.choice(places)
    return cell[:place] + cell[place : place + 2][::-1] + cell[place + 2 :]


def wrong_unit(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Move the decimal point, or take pounds for kilograms."""
    return f"{float(cell) * random.choice([10, 0.1, 0.01, 1000, 2.2]):.10g}"


def wrong_date(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Swap the day and the month, or miscount the year."""
    year, month, day = cell.split("-")
    return f"{year}-{day}-{month}" if int(day) <= 12 else f"{int(year) + random.choice([-1, 1, 10])}-{month}-{day}"


def wrong_item(cell: str, column: pd.Series, random: np.random.Generator) -> str:
    """Replace a list's last item by one from another row."""
    items = [*cell.split(", ")[:-1], random.choice(mix_up(cell, column, random).split(", "))]
    return ", ".join(dict.fromkeys(items))


def spoilt(clean: pd.DataFrame, errors: dict[Spoiler, list[str]], random: np.random.Generator) -> pd.DataFrame:
    """Put each kind of error into its columns."""
    dirty = clean.copy()
    for spoil, names in errors.items():
        for name in names:
            column = clean[name].dropna()
            chosen = column[random.random(len(column)) < ERROR_RATE]
            dirty.loc[chosen.index, name] = [spoil(cell, column, random) for cell in chosen]
    return dirty


ORDER_ERRORS: dict[Spoiler, list[str]] = {
    typo: ["city", "product", "kind", "seller", "channel"],
    repeated_typo: ["state", "seller", "channel"],
    mix_up: ["city", "state", "kind", "price"],
    swapped_digits: ["zip", "price", "total"],
    wrong_unit: ["price", "total", "weight", "height"],
    wrong_date: ["shipped"],
    wrong_item: ["tags"],
}
NETFLIX_ERRORS: dict[Spoiler, list[str]] = {
    typo: ["type", "rating", "country", "listed_in"],
    mix_up: ["type", "duration"],
    swapped_digits: ["release_year"],
    wrong_item: ["listed_in"],
}


def injected() -> Rows:
    """Errors of each kind, and of all at once, put into a synthetic table and into the Netflix titles."""
    random = np.random.default_rng(0)
    tables = {
        "orders": (orders(3000, random), ORDER_ERRORS),
        "netflix": (_read("tasks/netflix/table.csv"), NETFLIX_ERRORS),
    }
    for name, (clean, errors) in tables.items():
        for kind, chosen in [*((spoil.__name__, {spoil: errors[spoil]}) for spoil in errors), ("all", errors)]:
            yield {"Table": name, "Errors": kind} | compare(spoilt(clean, chosen, random), clean)


def large() -> Rows:
    """100,000 rows of 20 columns, and a column of 50,000 values."""
    random = np.random.default_rng(0)
    clean = orders(100_000, random)
    clean = clean.join(orders(100_000, random).iloc[:, :5].add_suffix(" billed"))
    yield {"Table": "orders"} | compare(spoilt(clean, ORDER_ERRORS, random), clean, peers=False)
    people = np.arange(150_000) % 50_000
    columns = {"name": _words(50_000, random)[people], "team": _words(50, random)[people % 50]}
    clean = pd.DataFrame(columns, pd.Index([f"visit {row}" for row in range(len(people))], name="id"))
    yield {"Table": "50,000 names"} | compare(spoilt(clean, {typo: ["name"]}, random), clean, peers=False)


if __name__ == "__main__":
    main(real, injected, large)
