"""Small graphs that the tests share."""

import subprocess
import sys

import numpy as np
import torch

from pykeen_crosse_eav.datasets.factories import EAVDataset
from pykeen_crosse_eav.declaration import Declaration

QUIET = {"use_tqdm": False, "device": "cpu"}


def dataset_of(training, validation=(), testing=(), attributes=(), inverses=False):
    """Make a dataset of facts that are written as 'head relation tail'."""
    parts = [[fact.split() for fact in part] for part in (training, validation, testing or training[:1])]
    entities = sorted({label for part in parts for fact in part for label in fact[::2]})
    relations = sorted({fact[1] for part in parts for fact in part})
    ids = [
        np.array([(entities.index(h), relations.index(r), entities.index(t)) for h, r, t in part], int).reshape(-1, 3)
        for part in parts
    ]
    return EAVDataset(entities, relations, ids, Declaration.of_names(attributes), inverses)


def toy(inverses=False):
    """Lyon is an entity and a value, and speaks is multi-valued."""
    return dataset_of(
        [
            "ada knows ben", "ben knows cy", "cy knows ada", "dee knows ada", "ada lives lyon", "ben lives lyon",
            "cy lives oslo", "ada speaks fr", "ada speaks en", "ben speaks fr", "cy speaks no", "dee speaks en",
            "lyon speaks fr", "ada born lyon", "cy born oslo", "dee born lyon",
        ],
        ["dee lives lyon", "ben speaks en"],
        ["ada knows cy", "cy speaks en", "ben born lyon"],
        ["speaks", "born"],
        inverses,
    )  # fmt: skip


def scramble(model):
    """Replace the start weights, whose zeros and identities would hide a wrong formula."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.5)
    return model.eval()


def labelled(factory):
    return set() if factory is None else set(map(tuple, factory.triples.tolist()))


def all_facts(dataset):
    return labelled(dataset.training) | labelled(dataset.validation) | labelled(dataset.testing)


def python(code, *arguments, **options):
    """Run code in a new interpreter, and return what it printed."""
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()
