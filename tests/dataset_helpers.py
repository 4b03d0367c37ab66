"""Files and tables that several tests read."""

import io
import zipfile

import numpy as np
import pandas as pd

import pykeen_crosse_eav as eav

KREAR_FILES = {
    "entity2id.txt": "a\t0\nb\t1\nc\t2\n",
    "val2id.txt": "x\t0\nc\t1\nz\t2\n",
    "relation2id.txt": "r\t0\n",
    "attribute2id.txt": "has\t0\n",
    "attribute_val.txt": "has\t4\nx\tc\tz\tunlisted\t\n",
    "train-rel.txt": "a\tb\tr\nb\tc\tr\n",
    "train-attr.txt": "a\tx\thas\nb\tc\thas\n",
    "test-rel.txt": "a\tc\tr\n",
    "test-attr.txt": "c\tz\thas\n",
}


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(f"data/{name}", text)
    return buffer.getvalue()


TOPICS = {"food": ["soup", "bread", "米饭"], "sport": ["goal", "match", "足球"], "music": ["song", "drum", "音乐"]}


def notes(size, seed=0):
    """A table whose topic shows in its note alone, and whose price follows its weight."""
    random = np.random.default_rng(seed)
    topics = random.choice(list(TOPICS), size)
    weights = random.uniform(1, 100, size).round(3)
    return pd.DataFrame(
        {
            "id": [f"r{seed}x{row}" for row in range(size)],
            "note": [f"About the {random.choice(TOPICS[own])} of secret{row}q" for row, own in enumerate(topics)],
            "email": [f"person{row}z@example.org" for row in range(size)],
            "topic": topics,
            "shop": random.choice(["north", "south"], size),
            "weight": weights,
            "price": (3 * weights).round(2),
        }
    )


def read(table, **options):
    return eav.read_dataset(table=table, quiet=True, **options)
