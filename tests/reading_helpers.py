"""Small tables, and ways to look at what was read from them."""

import csv
import io

import pandas as pd
from helpers import all_facts, labelled

import pykeen_crosse_eav as eav
from pykeen_crosse_eav.declaration import Declaration


def text_of(rows, separator=",", end="\n", **options):
    csv.writer(stream := io.StringIO(), delimiter=separator, lineterminator=end, **options).writerows(rows)
    return stream.getvalue()


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(*arguments, **options):
    return eav.read_dataset(*arguments, quiet=True, **options)


def parts(dataset):
    return [labelled(part) for part in (dataset.training, dataset.validation, dataset.testing)]


def declared(dataset):
    return Declaration.of_factory(dataset.training)


def people_table(**columns):
    return pd.DataFrame({"name": [f"p{i}" for i in range(60)], "team": ["red", "blue"] * 30, **columns})


def cycled(*cells):
    """Return a column for ``people_table``."""
    return [cells[i % len(cells)] for i in range(60)]


def tails(dataset, relation="x"):
    return {tail for _, name, tail in all_facts(dataset) if name == relation}


def heads(dataset):
    return {head for head, _, _ in all_facts(dataset)}
