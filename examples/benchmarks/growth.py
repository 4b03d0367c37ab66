"""How time and memory grow with the graph, under the defaults."""

import pathlib
import tempfile

import pandas as pd
from common import QUIET, Row, Rows, apart, main, peak_gigabytes, timed

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.data.people import ATTRIBUTES


def _job(file: pathlib.Path) -> Row:
    dataset, reading = timed(eav.read_dataset, file, attributes=ATTRIBUTES, split=(0.0002, 0.0002), quiet=True)
    row = {"Entities": f"{dataset.num_entities:,}", "Facts": f"{dataset.training.num_triples:,}", "Reading, s": reading}
    predictor, seconds = timed(eav.fit, dataset, epochs=1, stopper=None, model_kwargs={"embedding_dim": 128}, **QUIET)
    facts = dataset.testing.triples[:80].tolist()
    predictor.explain(*facts[0])
    return row | {
        "An epoch, s": predictor.result.train_seconds,
        "All of fit, s": seconds,
        "80 queries, s": sum(timed(predictor.predict, *fact[:2])[1] for fact in facts),
        "80 explanations, s": sum(timed(predictor.explain, *fact)[1] for fact in facts),
        "GB": peak_gigabytes(),
    }


def _people(count: int) -> Row:
    parts = eav.People(count).factory_dict.values()
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder) / "people.tsv"
        for part in parts:
            labels = pd.Index(part.entity_to_id), pd.Index(part.relation_to_id), pd.Index(part.entity_to_id)
            columns = {place: labels[place][part.mapped_triples[:, place].numpy()] for place in range(3)}
            pd.DataFrame(columns).to_csv(file, sep="\t", header=False, index=False, mode="a")
        return apart(_job, file)


def tenfold() -> Rows:
    """People at the size of FB24k, and at ten times that."""
    return map(_people, (42_000, 420_000))


def million() -> Rows:
    """People with a million entities and ten million facts."""
    yield _people(1_000_000)


if __name__ == "__main__":
    main(tenfold, million)
