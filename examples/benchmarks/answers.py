"""The predictor: how far its answers can be trusted, and how long they take."""

import pathlib
import statistics
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import QUIET, Row, Rows, apart, load, main, model_folder, peak_gigabytes, timed, trained
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets.factories import EAVDataset
from pykeen_crosse_eav.declaration import Declaration

CLASSIFIERS = {
    "Logistic regression": lambda: LogisticRegression(max_iter=300),
    "Random forest": lambda: RandomForestClassifier(n_jobs=torch.get_num_threads(), random_state=0),
    "Gradient boosting": lambda: HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1, max_iter=50),
}


def _with_parts(dataset: Any, *parts: torch.Tensor) -> EAVDataset:
    """Number the entities anew, so that one which is in no part has no id."""
    declaration = Declaration.of_factory(dataset.training)
    values = torch.tensor([dataset.entity_to_id[v] for domain in declaration.domains.values() for v in domain])
    kept = torch.cat([torch.cat(parts)[:, ::2].flatten(), values]).unique()
    labels, renumbered = np.array(list(dataset.entity_to_id))[kept].tolist(), [part.clone() for part in parts]
    for part in renumbered:
        part[:, ::2] = torch.searchsorted(kept, part[:, ::2].contiguous())
    return EAVDataset(labels, list(dataset.relation_to_id), [part.numpy() for part in renumbered], declaration)


def new_entities() -> Rows:
    """2,000 entities of FB24k are known by half their values and no link, either in training or only afterwards."""
    dataset, random = load("FB24k"), torch.Generator().manual_seed(0)
    schema, triples = eav.Schema.from_factory(dataset.training), dataset.training.mapped_triples
    is_fact = schema.attribute_of[triples[:, 1]] >= 0
    counts = triples[is_fact, 0].bincount(minlength=dataset.num_entities).index_fill(0, schema.domains.items, 0)
    fitting = (counts >= 4).nonzero()[:, 0]
    late, early = fitting[torch.randperm(len(fitting), generator=random)[:2000]].view(2, -1)
    chosen = torch.cat([late, early])

    def without(rows: torch.Tensor) -> torch.Tensor:
        return rows[~torch.isin(rows[:, ::2], chosen).any(dim=1)]

    own = triples[is_fact & torch.isin(triples[:, 0], chosen)]
    own = own[torch.randperm(len(own), generator=random)]
    own = own[own[:, 0].argsort(stable=True)]
    given, asked, validation = own[::2], own[1::2], without(dataset.validation.mapped_triples)
    labelled = dataset.training.label_triples
    # Each half of the entities is trained on in one run and new in the other, so both rows ask the same questions.
    hits: dict[str, list[float]] = {"Trained": [], "New": []}
    for trained_on in (early, late):
        known = torch.isin(given[:, 0], trained_on)
        parts = _with_parts(dataset, torch.cat([without(triples), given[known]]), validation, validation)
        predictor = eav.fit(parts, epochs=6, stopper=None, **QUIET)
        extended, seconds = timed(predictor.with_facts, labelled(given[~known]))
        others = torch.isin(asked[:, 0], trained_on)
        for name, rows in (("Trained", asked[others]), ("New", asked[~others])):
            hits[name] += (extended.evaluate(labelled(rows)).ranks["filtered"] <= 1).tolist()
    yield {name: 100 * statistics.mean(found) for name, found in hits.items()} | {"with_facts, s": seconds}


def _tables() -> dict[str, pd.DataFrame]:
    people = pd.DataFrame(np.concatenate([part.triples for part in eav.People(5000).factory_dict.values()]))
    columns = ["works_for", "lives_in", "profession", "mother_tongue", "birthplace", "eye_colour"]
    fb24k = load("FB24k")
    schema, facts = eav.Schema.from_factory(fb24k.training), pd.DataFrame(fb24k.training.triples)
    counts = facts[facts[1].isin(schema.names)].groupby(1)[0].agg(["size", "nunique"])
    single = counts[counts["size"] <= 1.05 * counts["nunique"]].nlargest(20, "size").index

    def pivot(rows: pd.DataFrame, names: Any) -> pd.DataFrame:
        return (
            rows[rows[1].isin(names)]
            .groupby([0, 1])[2]
            .first()
            .unstack()
            .dropna(thresh=3)
            .dropna(axis=1, how="all")
            .rename_axis("id")
        )

    digits, wine = (read(as_frame=True).frame for read in (datasets.load_digits, datasets.load_wine))
    return {
        "People, without links": pivot(people, columns).drop(columns="works_for"),
        "FB24k's single-valued attributes": pivot(facts, single),
        "Digits, every third pixel": (digits.iloc[:, 1::3] // 6).assign(digit=digits["target"]).astype(str).add("c"),
        "Wine": wine,
    }


def _per_column(make: Any, dataset: Any) -> float:
    """Train a classifier for each column on the training cells of the others, and return the test accuracy."""
    known, asked = (pd.DataFrame(part.mapped_triples.numpy()) for part in (dataset.training, dataset.testing))
    table, right = known.pivot(index=0, columns=1, values=2), 0
    for column, cells in asked.groupby(1):
        features = pd.get_dummies(table.drop(columns=column).astype("category"), dtype=np.float32)
        targets = table[column].dropna().astype(int)
        guesses = targets.iloc[0]
        if targets.nunique() > 1:
            classifier = make().fit(features.loc[targets.index].to_numpy(), targets)
            guesses = classifier.predict(features.reindex(cells[0], fill_value=0).to_numpy())
        right += int((cells[2] == guesses).sum())
    return right / len(asked)


def tables() -> Rows:
    """Tables without links, beside scikit-learn's classifiers trained per column. A cell is accuracy (seconds)."""
    eav.fit(eav.People(60), epochs=1, **QUIET)
    for name, frame in _tables().items():
        dataset = eav.read_dataset(table=frame, attributes=list(frame.columns), quiet=True)
        predictor, seconds = timed(eav.fit, dataset, **QUIET)
        row = {"Table": name, "Size": "{:,} × {}".format(*frame.shape), "Test cells": dataset.testing.num_triples}
        row["Ours"] = f"{100 * predictor.result.get_metric('attribute.hits@1'):.1f} ({seconds:.0f} s)"
        for classifier, make in CLASSIFIERS.items():
            accuracy, seconds = timed(_per_column, make, dataset)
            row[classifier] = f"{100 * accuracy:.1f} ({seconds:.0f} s)"
        yield row


def _reading_times(folder: pathlib.Path) -> Rows:
    facts = pd.DataFrame(eav.People(125_000).training.triples[:1_000_000], columns=["head", "relation", "tail"])
    facts.to_csv(folder / "facts.csv", index=False)
    facts.to_csv(folder / "facts.tsv.gz", sep="\t", index=False, header=False)
    facts.to_parquet(folder / "facts.parquet")
    table = facts.groupby(["head", "relation"])["tail"].agg("; ".join).unstack()
    table.to_csv(folder / "table.csv")
    for name in ("facts.csv", "facts.tsv.gz", "facts.parquet", "table.csv"):
        source = {"table" if name == "table.csv" else "triples": folder / name}
        yield {"Work": f"Read and split {len(facts):,} facts, {name}", "s": apart(_read, source)}


def _read(source: dict[str, pathlib.Path]) -> float:
    return timed(eav.read_dataset, **source, quiet=True)[1]


def _predictor_times(queries: list[list[str]]) -> list[Row]:
    predictor, seconds = timed(eav.load, model_folder("FB24k"))
    rows = [{"Work": "`load`", "s": seconds}]
    rows.append({"Work": "The first query", "s": timed(predictor.predict, *queries[0][:2])[1]})
    values = [query for query in queries if query[1] in predictor.attributes]
    links = [query for query in queries if query[1] not in predictor.attributes]
    for kind, asked, place in (("value", values, 2), ("tail", links, 2), ("head", links, 0), ("relation", links, 1)):
        times = [timed(predictor.predict, *query[:place], None, *query[place + 1 :])[1] for query in asked]
        rows.append({"Work": f"`predict` a {kind}, median", "s": statistics.median(times)})
    for name in ("complete", "doubts"):
        rows.append(
            {"Work": f"`{name}`, all attributes", "s": timed(getattr(predictor, name))[1], "GB": peak_gigabytes()}
        )
    return rows


def times() -> Rows:
    """Reading, and a loaded model of FB24k through Python and the command line."""
    with tempfile.TemporaryDirectory() as folder:
        yield from _reading_times(pathlib.Path(folder))
    trained("FB24k")
    queries = load("FB24k").testing.triples[::40].tolist()
    yield from apart(_predictor_times, queries)
    (head, relation, tail), model = queries[0], model_folder("FB24k")
    for arguments in (
        ["--help"],
        ["demo"],
        ["predict", model, "--head", head, "--relation", relation],
        ["explain", model, head, relation, tail],
        ["complete", model],
    ):
        command = [pathlib.Path(sys.executable).with_name("crosse-eav"), *arguments]
        yield {
            "Work": f"`crosse-eav {arguments[0]}`",
            "s": timed(subprocess.run, command, capture_output=True, check=True)[1],
        }


if __name__ == "__main__":
    main(new_entities, tables, times)
