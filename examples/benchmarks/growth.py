"""How time and memory grow with the graph, under the defaults. Run it on a quiet machine."""

import pathlib
import statistics
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, apart, figure, main, peak_gigabytes, timed

import pykeen_crosse_eav as eav

#: Wikidata5M has about so many facts for each entity, and so many relations.
FACTS_PER_ENTITY = 4.2
RELATIONS = 800
#: Entities come in groups of so many, whose members tend to have the same tails.
GROUP = 50


def _write(num_entities: int, file: pathlib.Path) -> None:
    """Write a graph with a few common relations and hubs, as encyclopedias have them."""
    random = np.random.default_rng(0)
    size = round(FACTS_PER_ENTITY * num_entities)
    heads = np.arange(size) % num_entities
    relations = (RELATIONS ** random.random(size)).astype(np.int64) - 1
    # Even relations stay in the group. Odd ones lead to a hub, which is the group's own four times in five.
    members = heads // GROUP * GROUP + random.integers(GROUP, size=size)
    of_group = (heads // GROUP * 2654435761 + relations * 40503) % 2**20 / 2**20
    shares = np.where(random.random(size) < 0.8, of_group, random.random(size))
    hubs = ((num_entities / 100) ** shares).astype(np.int64) * 97 + relations
    tails = np.where(relations % 2 == 0, members, hubs) % num_entities
    columns = {"head": ("Q", heads), "relation": ("P", relations), "tail": ("Q", tails)}
    frame = pd.DataFrame({name: letter + pd.Series(ids).astype(str) for name, (letter, ids) in columns.items()})
    frame.to_csv(file, index=False)


def _note(row: Row, name: str, function: Any, *arguments: Any, **options: Any) -> Any:
    result, row[f"{name}, s"] = timed(function, *arguments, **options)
    print(name, round(row[f"{name}, s"], 1), peak_gigabytes(), file=sys.stderr, flush=True)
    return result


def _train(folder: pathlib.Path, num_entities: int, fitting: dict[str, Any]) -> tuple[Row, list[list[str]]]:
    row: Row = {}
    shares = (1000 / FACTS_PER_ENTITY / num_entities, 100 / FACTS_PER_ENTITY / num_entities)
    dataset = _note(row, "Reading", eav.read_dataset, folder / "facts.csv", attributes=[], split=shares, quiet=True)
    predictor = _note(row, "`fit`", eav.fit, dataset, epochs=1, **fitting, **QUIET)
    row["Of which the epoch, s"] = predictor.result.train_seconds
    _note(row, "`save`", predictor.save, folder / "model")
    row |= {"Test MRR": figure(predictor.result.metric_results, "link.mrr"), "GB": peak_gigabytes()}
    sizes = {"Entities": dataset.num_entities, "Facts": dataset.training.num_triples}
    return sizes | row, dataset.testing.triples[:20].tolist()


def _answer(folder: pathlib.Path, facts: list[list[str]]) -> Row:
    row: Row = {}
    predictor = _note(row, "`load`", eav.load, folder / "model")
    _note(row, "The first query", predictor.predict, *facts[0][:2])
    for name in ("A query, ms", "The same again, ms"):
        row[name] = 1000 * statistics.median(timed(predictor.predict, *fact[:2])[1] for fact in facts[1:])
    return row | {"GB, to answer": peak_gigabytes()}


def _graph_of(num_entities: int, **fitting: Any) -> Row:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        apart(_write, num_entities, folder / "facts.csv")
        row, facts = apart(_train, folder, num_entities, fitting)
        return row | apart(_answer, folder, facts)


def tenfold() -> Rows:
    """A graph of FB15k-237's number of facts, and ten times that, with the same settings."""
    same = {"stopper": None, "evidence": ["paths", "priors", "rules"]}
    small, large = (_graph_of(count, **same) for count in (65_000, 650_000))
    for name, value in small.items():
        ratio = "" if isinstance(value, str) else large[name] / value
        yield {"": name, "Small": value, "Large": large[name], "Ratio": ratio}


def five_million() -> Rows:
    """A graph of Wikidata5M's size."""
    for name, value in _graph_of(5_000_000).items():
        yield {"": name, "Figure": value}


if __name__ == "__main__":
    main(tenfold, five_million)
