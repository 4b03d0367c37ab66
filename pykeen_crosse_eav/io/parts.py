"""Read the training, validation and test triples, from files or from a folder that holds all three."""

import pathlib
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError, require
from .account import Account, counted
from .facts import facts_of_codes, from_source, join_facts
from .formats.parquet import parquet_parts
from .layouts import Layout, read_layout
from .paths import Source, naming_faults, path_of
from .rdf import keep_one_language
from .triples import TripleOptions, read_triples

#: What the file of each part may be called.
_STEMS = (("train", "training"), ("valid", "validation", "val", "dev"), ("test", "testing"))
#: These keep the blank nodes of the parts apart.
_SCOPES = ("", "valid-", "test-")


def _facts_of_layout(layout: Layout, name: str, account: Account) -> pd.DataFrame:
    given = {part: ids for part, ids in enumerate(layout.parts) if ids is not None}
    heads, relations, tails = np.concatenate(list(given.values())).T
    parts = np.concatenate([np.full(len(ids), part, dtype=np.int8) for part, ids in given.items()])
    labels = np.array([*layout.entities, *layout.relations], dtype=object)
    facts = facts_of_codes(labels, heads, len(layout.entities) + relations, tails)
    account.append(f"{name}: read {counted(len(facts), 'triple')}.")
    return from_source(facts.assign(line=0, part=parts), name)


def _files_of_parts(folder: pathlib.Path) -> list[list[pathlib.Path]]:
    """Return, for each part, the files of a folder that are named after it."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [[file for file in files if file.name.lower().split(".")[0] in stems] for stems in _STEMS]


def _file_of_each_part(folder: pathlib.Path) -> list[pathlib.Path | None]:
    found = _files_of_parts(folder)
    training, *others = found
    if len(training) != 1 or any(len(files) > 1 for files in others):
        raise InputError(
            f"{folder} is in neither KR-EAR's layout nor OpenKE's, nor a folder with one file each named train, valid "
            "and test. Name the files themselves."
        )
    return [files[0] if files else None for files in found]


def _holds_parts(path: pathlib.Path) -> bool:
    """Tell whether a path stands for a whole dataset. A folder of Parquet files may be only one sheet."""
    if path.is_dir():
        return any(_files_of_parts(path)) or not parquet_parts(path) or any(path.glob("*2id.txt"))
    return path.suffix.lower() == ".zip"


def read_parts(
    sources: Sequence[Source | None], account: Account, language: str | None, **options: Any
) -> tuple[pd.DataFrame, Declaration]:
    """Return the facts of the training, validation and test sources, and what a folder's layout declares.

    :param language: the one to keep of RDF literals. None is the commonest.
    :param options: the fields of ``TripleOptions``.
    """
    training, *others = sources
    path = path_of(training)
    if path is not None and _holds_parts(path):
        require(all(other is None for other in others), "With a folder, validation and testing", "given", "unset")
        with naming_faults(path):
            layout = read_layout(path if path.is_dir() else zipfile.Path(path))
        if layout is not None:
            return join_facts([_facts_of_layout(layout, str(path), account)]), layout.declaration
        sources = _file_of_each_part(path)
    frames = []
    for part, source in enumerate(sources):
        if source is not None:
            facts = read_triples(source, TripleOptions(**options), _SCOPES[part], account)
            frames.append(facts.assign(part=np.int8(part)))
    facts = join_facts(frames)
    if "language" in facts:
        facts = keep_one_language(facts, language, account)
    return facts, Declaration({})
