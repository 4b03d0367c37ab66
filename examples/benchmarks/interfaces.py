"""Every call and command, on inputs of several sizes and shapes. Run it on a quiet machine."""

import contextlib
import functools
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, apart, main, peak_gigabytes, timed
from pykeen.evaluation import RankBasedEvaluator
from pykeen.predict import predict_target

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets.people import ATTRIBUTES

COMMAND = pathlib.Path(sys.executable).with_name("crosse-eav")
#: The number of people, at about ten facts each.
SIZES = {"Tiny": 100, "Usual": 2000, "Ten times": 20_000}
SHAPES = ("3,000 relations", "50,000 values", "Three hubs")
EPOCHS = 2


def _people(count: int) -> tuple[pd.DataFrame, list[str]]:
    parts = [part.triples for part in eav.People(count).factory_dict.values()]
    return pd.DataFrame(np.concatenate(parts), columns=["head", "relation", "tail"]), list(ATTRIBUTES)


def _random_graph(shape: str) -> tuple[pd.DataFrame, list[str]]:
    """Return 200,000 facts about 50,000 entities, half of them links."""
    random = np.random.default_rng(0)
    size = 100_000
    heads, tails, holders = random.integers(50_000, size=(3, size))
    relations = random.integers(3000 if shape == "3,000 relations" else 10, size=size)
    values = np.arange(size) % (50_000 if shape == "50,000 values" else 50)
    if shape == "Three hubs":
        tails = np.where(random.random(size) < 0.9, tails % 3, tails)
    links = {
        "head": [f"e{i}" for i in heads],
        "relation": [f"r{i}" for i in relations],
        "tail": [f"e{i}" for i in tails],
    }
    facts = {"head": [f"e{i}" for i in holders], "relation": "kind", "tail": [f"v{i}" for i in values]}
    return pd.concat([pd.DataFrame(links), pd.DataFrame(facts)]), ["kind"]


class Clock(dict[str, float]):
    """The seconds of some calls, by name."""

    def once(self, name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result, self[name] = timed(function, *arguments, **options)
        print(name, round(self[name], 3), file=sys.stderr, flush=True)
        return result

    def median(self, name: str, function: Callable[..., Any], queries: list[Any]) -> None:
        self[name] = statistics.median(timed(function, *query)[1] for query in queries[:20])

    def command(self, name: str, *arguments: Any, **options: Any) -> None:
        self.once(name, subprocess.run, list(map(str, arguments)), capture_output=True, check=True, **options)


def _calls(facts: pd.DataFrame, attributes: list[str]) -> Row:
    """Time the Python API, in a folder of its own."""
    clock = Clock()
    facts.to_csv("facts.csv", index=False)
    share = min(0.1, 500 / len(facts))
    reading = {"attributes": attributes, "split": (share, share), "quiet": True}
    dataset = clock.once("`read_dataset`", eav.read_dataset, "facts.csv", **reading)
    predictor = clock.once("`fit`", eav.fit, dataset, epochs=EPOCHS, **QUIET)
    clock.once("`refit`", predictor.refit)
    clock.once("`save`", predictor.save, "model")
    predictor = clock.once("`load`", eav.load, "model")
    held = dataset.testing.triples.tolist()
    values = [fact for fact in held if fact[1] in attributes]
    links = [fact for fact in held if fact[1] not in attributes]
    clock.once("The first query", predictor.predict, *links[0][:2])
    clock.median("`predict` a value", predictor.predict, [fact[:2] for fact in values])
    clock.median("`predict` a tail", predictor.predict, [fact[:2] for fact in links])
    clock.median("`predict` a relation", predictor.predict, [(head, None, tail) for head, _, tail in links])
    clock.median("`explain`", predictor.explain, links)
    clock.once("`evaluate`, up to 500 facts", predictor.evaluate, held)
    clock.once("`complete`", predictor.complete, quiet=True)
    clock.once("`doubts`", predictor.doubts)
    clock.once("`with_facts`", predictor.with_facts, [("newcomer", *links[0][1:])])
    clock.once("`without_facts`", predictor.without_facts, [predictor.training.triples[0].tolist()])
    ask = {"head": links[0][0], "relation": links[0][1], "triples_factory": predictor.training}
    clock.once("`predict_target`", predict_target, predictor.model, **ask)
    some = dataset.testing.mapped_triples[:100]
    options = {"use_tqdm": False, "additional_filter_triples": predictor.training.mapped_triples}
    evaluate = RankBasedEvaluator().evaluate
    clock.once("Stock evaluator, the embedding, 100 facts", evaluate, predictor.model.embedding, some, **options)
    return {"Facts": len(facts), **clock, "GB": peak_gigabytes()}


def _files(facts: pd.DataFrame, attributes: list[str]) -> Row:
    """Time the other readers, and the filling of a table."""
    clock = Clock()
    table = facts[facts["relation"].isin(attributes)].groupby(["head", "relation"])["tail"].agg("|".join).unstack()
    table = table.rename_axis("name").reset_index()
    table.to_csv("table.csv", index=False)
    table.to_excel("table.xlsx", index=False)
    terms = ("<http://example.org/" + facts[column].str.replace(" ", "_") + ">" for column in facts)
    pathlib.Path("facts.nt").write_text("".join(f"{' '.join(row)} .\n" for row in zip(*terms, strict=True)))
    clock.once("`read_dataset`, xlsx", eav.read_dataset, table="table.xlsx", quiet=True)
    clock.once("`read_dataset`, RDF", eav.read_dataset, "facts.nt", quiet=True)
    predictor = eav.fit(eav.read_dataset(table="table.csv", quiet=True), epochs=EPOCHS, **QUIET)
    for kind in ("csv", "xlsx"):
        clock.once(f"`fill_table`, {kind}", predictor.fill_table, f"table.{kind}", output=f"filled.{kind}", quiet=True)
    return dict(clock)


def _commands(facts: pd.DataFrame, attributes: list[str]) -> Row:
    """Time the command line. The folder holds what :func:`_calls` has left."""
    clock = Clock()
    head, relation, tail = facts.iloc[0]
    queries = facts.iloc[:: max(1, len(facts) // 500)].assign(tail="?")
    queries.to_csv("queries.csv", index=False)
    held = eav.load("model")
    held.labels.frame(held.held_out[:100]).to_csv("held.csv", index=False)
    reading = ["facts.csv", *(f"--attribute={name}" for name in attributes), "--epochs", EPOCHS]
    for name, arguments in {
        "`train`": ["train", *reading, "-o", "trained"],
        "`tune`, two trials": ["tune", *reading, "--trials", 2, "-o", "best.json"],
        "`evaluate`": ["evaluate", "model", "held.csv"],
        "`predict`": ["predict", "model", "--head", head, "--relation", relation],
        "`predict --queries`, 500": ["predict", "model", "--queries", "queries.csv"],
        "`explain`": ["explain", "model", head, relation, tail],
        "`complete`": ["complete", "model"],
        "`update`": ["update", "model", "--add", "held.csv", "-o", "updated"],
    }.items():
        clock.command(f"crosse-eav {name}", COMMAND, *arguments)
    return dict(clock)


def _column(graph: Callable[[], Any], parts: tuple[Callable[..., Row], ...]) -> Row:
    facts, attributes = graph()
    row: Row = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in parts:
            row |= part(facts, attributes)
    return row


def _side_by_side(columns: dict[str, Row]) -> Rows:
    names = {name: None for column in columns.values() for name in column}
    for name in names:
        yield {"Seconds": name} | {title: column.get(name, "–") for title, column in columns.items()}


def _people_column(title: str, parts: tuple[Callable[..., Row], ...]) -> Row:
    return apart(_column, functools.partial(_people, SIZES[title]), parts)


def sizes() -> Rows:
    """The Python API on People of three sizes."""
    return _side_by_side({title: _people_column(title, (_calls, _files)) for title in SIZES})


def commands() -> Rows:
    """The command line on the two smaller ones."""
    columns = {title: _people_column(title, (_calls, _commands)) for title in list(SIZES)[:2]}
    return (row for row in _side_by_side(columns) if row["Seconds"].startswith("crosse-eav"))


def shapes() -> Rows:
    """The Python API on random graphs of odd shapes."""
    graphs = {shape: functools.partial(_random_graph, shape) for shape in SHAPES}
    return _side_by_side({shape: apart(_column, graph, (_calls,)) for shape, graph in graphs.items()})


def first_run() -> Rows:
    """``crosse-eav demo`` with no kernel compiled, and again, in imports of ``pykeen.pipeline``."""
    clock = Clock()
    for _ in range(2):
        clock.command("The import", sys.executable, "-c", "import pykeen.pipeline")
    with tempfile.TemporaryDirectory() as cache:
        for name in ("The first demo", "The second"):
            clock.command(name, COMMAND, "demo", env=os.environ | {"NUMBA_CACHE_DIR": cache})
    for name, seconds in clock.items():
        yield {"Run": name, "s": seconds, "Imports": seconds / clock["The import"]}


def workers() -> Rows:
    """Three epochs of the default embedding on People(20,000): one process with two threads, and two with one."""
    script = (
        "import pykeen_crosse_eav as eav\n"
        "fitted = eav.fit(eav.People(20_000), epochs=3, evidence=False, stopper=None, evaluator_kwargs={'tasks': "
        "['attribute']})\nprint(fitted.result.train_seconds)"
    )
    with tempfile.TemporaryDirectory() as folder:
        (file := pathlib.Path(folder, "train.py")).write_text(script)
        launchers = {1: [], 2: ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]}
        for count, launcher in launchers.items():
            done = subprocess.run([sys.executable, *launcher, file], capture_output=True, text=True, check=True)
            yield {"Processes": count, "Training, s": max(map(float, done.stdout.split()))}


if __name__ == "__main__":
    main(sizes, commands, shapes, first_run, workers)
