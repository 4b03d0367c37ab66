"""How long reading and answering take."""

import pathlib
import statistics
import subprocess
import sys
import tempfile

import pandas as pd
from common import Row, Rows, apart, load, main, model_folder, peak_gigabytes, timed, trained

import pykeen_crosse_eav as eav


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
    head, relation, tail = queries[0]
    model = model_folder("FB24k")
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
    main(times)
