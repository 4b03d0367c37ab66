"""Every call that users make, on graphs of several sizes and shapes. Run it on a quiet machine."""

import pathlib
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from common import QUIET, Row, Rows, apart, load, main, peak_gigabytes, timed
from pykeen.evaluation import RankBasedEvaluator
from pykeen.hpo import hpo_pipeline
from pykeen.predict import predict_target, predict_triples

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets.people import ATTRIBUTES

SHAPES = ("Tiny", "FB24k", "3,000 relations", "50,000 values", "Three hubs")


def _facts_of(dataset: Any) -> pd.DataFrame:
    return pd.DataFrame(dataset.training.triples, columns=["head", "relation", "tail"])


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


def _graph(shape: str) -> tuple[pd.DataFrame, list[str]]:
    if shape == "Tiny":
        return _facts_of(eav.People(100)), list(ATTRIBUTES)
    if shape == "FB24k":
        facts = _facts_of(load(shape))
        return facts, sorted(set(eav.Schema.from_factory(load(shape).training).names) & set(facts["relation"]))
    return _random_graph(shape)


def time_calls(file: pathlib.Path, attributes: list[str], **fitting: Any) -> Row:
    """Read a file, train for one epoch and use the model, and return the seconds of each call."""
    row: Row = {}

    def note(name: str, function: Any, *arguments: Any, **options: Any) -> Any:
        result, row[name] = timed(function, *arguments, **options)
        print(name, round(row[name], 3), peak_gigabytes(), file=sys.stderr, flush=True)
        return result

    def median(name: str, function: Any, queries: list[Any]) -> None:
        row[name] = statistics.median(timed(function, *query)[1] for query in queries[:40])

    with file.open("rb") as lines:
        share = min(0.1, 1000 / sum(1 for _ in lines))
    dataset = note("`read_dataset`", eav.read_dataset, file, attributes=attributes, split=(share, share), quiet=True)
    row = {"Entities and values": dataset.num_entities, "Facts": dataset.training.num_triples} | row
    predictor = note("`fit`, one epoch", eav.fit, dataset, epochs=1, stopper=None, **fitting, **QUIET)
    row["The epoch, with its indexes"] = predictor.result.train_seconds
    row["GB, after `fit`"] = peak_gigabytes()
    note("`save`", predictor.save, file.with_name("model"))
    del predictor
    predictor = note("`load`", eav.load, file.with_name("model"))
    facts = dataset.testing.triples.tolist()
    values, links = ([fact for fact in facts if (fact[1] in attributes) == kind] for kind in (True, False))
    note("The first query", predictor.predict, *values[0][:2])
    median("`predict` a value", predictor.predict, [fact[:2] for fact in values])
    median("`predict` a tail", predictor.predict, [fact[:2] for fact in links])
    median("`predict` a relation", predictor.predict, [(head, None, tail) for head, _, tail in links])
    median("`explain`", predictor.explain, links)
    note("`evaluate`, up to 1,000 facts", predictor.evaluate, facts)
    entities = sorted({fact[0] for fact in facts})
    note("`complete`, for their heads", predictor.complete, entities=entities)
    row["GB, in all"] = peak_gigabytes()
    return row


def _slower_calls(file: pathlib.Path, attributes: list[str]) -> Row:
    predictor = eav.load(folder := file.with_name("model"))
    model = predictor.model
    training = predictor.training
    head, relation, tail = next(fact for fact in training.triples.tolist() if fact[1] not in attributes)
    predictor.predict(head, relation)
    some = training.mapped_triples[:: max(1, training.num_triples // 200)][:200]
    known = training.mapped_triples
    command = [pathlib.Path(sys.executable).with_name("crosse-eav"), "predict", folder, "--head", head, "--tail", tail]
    calls = {
        "`complete`": predictor.complete,
        "`doubts`": predictor.doubts,
        "`with_facts`, one new entity": lambda: predictor.with_facts([("newcomer", relation, tail)]),
        "`predict_target`": lambda: predict_target(model, head=head, relation=relation, triples_factory=training),
        "`predict_triples`, 200 facts": lambda: predict_triples(model, triples=some),
        "Stock evaluator, 200 facts": lambda: RankBasedEvaluator().evaluate(
            model, some, batch_size=32, use_tqdm=False, additional_filter_triples=known
        ),
        "`crosse-eav predict`": lambda: subprocess.run(command, capture_output=True, check=True),
    }
    return {name: timed(call)[1] for name, call in calls.items()}


def side_by_side(columns: dict[str, Row]) -> Rows:
    """Make a column of each graph's figures."""
    for name in next(iter(columns.values())):
        yield {"Seconds": name} | {title: column[name] for title, column in columns.items()}


def shapes() -> Rows:
    """The predictor, PyKEEN's calls and a command, with the default model."""
    columns = {}
    for shape in SHAPES:
        facts, attributes = _graph(shape)
        with tempfile.TemporaryDirectory() as folder:
            facts.to_csv(file := pathlib.Path(folder) / "facts.csv", index=False)
            columns[shape] = apart(time_calls, file, attributes) | apart(_slower_calls, file, attributes)
        print(shape, columns[shape], file=sys.stderr, flush=True)
    return side_by_side(columns)


def tuning() -> Rows:
    """A trial of ``hpo_pipeline`` with 20 epochs on a tiny graph, where fixed costs are all there is."""
    dataset = eav.People(100)
    training = {"num_epochs": 20, "batch_size": 256}
    for model, loop, evaluator in (("TransE", "sLCWA", None), ("KGEEAV", "sLCWA", None), ("KGEEAV", "EAV", "EAV")):
        options = {"model": model, "training_loop": loop, "evaluator": evaluator, "device": "cpu"}
        quiet = {"training_kwargs": training | {"use_tqdm": False}, "evaluation_kwargs": {"use_tqdm": False}}
        study = hpo_pipeline(dataset=dataset, n_trials=5, sampler_kwargs={"seed": 0}, **options, **quiet).study
        seconds = statistics.median(trial.duration.total_seconds() for trial in study.trials)
        yield {"Model": model, "Loop": loop, "A trial, s": seconds}


if __name__ == "__main__":
    main(shapes, tuning)
