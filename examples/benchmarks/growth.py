"""How time and memory grow with the graph, under the defaults."""

import functools
import pathlib
import tempfile

import pandas as pd
from common import Row, Rows, apart, main
from interfaces import side_by_side, time_calls

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.datasets.people import ATTRIBUTES


def _write(count: int, file: pathlib.Path) -> None:
    for part in eav.People(count).factory_dict.values():
        labels = pd.Index(part.entity_to_id), pd.Index(part.relation_to_id), pd.Index(part.entity_to_id)
        columns = {place: labels[place][part.mapped_triples[:, place].numpy()] for place in range(3)}
        pd.DataFrame(columns).to_csv(file, sep="\t", header=False, index=False, mode="a")


def _people(count: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        apart(_write, count, file := pathlib.Path(folder) / "people.tsv")
        # The default dimension of the large graphs, so that the work for a fact is the same in all.
        return apart(functools.partial(time_calls, model_kwargs={"embedding_dim": 128}), file, list(ATTRIBUTES))


def tenfold() -> Rows:
    """People at the size of FB24k, and at ten times that."""
    return side_by_side({f"People({count:_})": _people(count) for count in (42_000, 420_000)})


def million() -> Rows:
    """People with a million entities and ten million facts."""
    return side_by_side({"People(1_000_000)": _people(1_000_000)})


if __name__ == "__main__":
    main(tenfold, million)
