"""Read the training, validation and test triples, from files or from a folder that holds all three."""

import pathlib
import zipfile
from typing import Any

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError, require
from .account import Account, counted
from .layouts import Layout, read_layout
from .rdf import keep_one_language
from .sheets import naming_faults, parquet_parts, path_of
from .triples import COLUMNS, read_triples

#: What the file of each part may be called.
_STEMS = (("train", "training"), ("valid", "validation", "val", "dev"), ("test", "testing"))
#: These keep the blank nodes of the parts apart.
_SCOPES = ("", "valid-", "test-")


def _layout_frames(layout: Layout, name: str, account: Account) -> list[pd.DataFrame]:
    entities = np.array(layout.entities, dtype=object)
    relations = np.array(layout.relations, dtype=object)
    frames = []
    for part, ids in enumerate(layout.parts):
        if ids is not None:
            columns = {"head": entities[ids[:, 0]], "relation": relations[ids[:, 1]], "tail": entities[ids[:, 2]]}
            frames.append(pd.DataFrame(columns, dtype=object).assign(line=0, source=name, part=part))
    account.append(f"{name}: read {counted(sum(map(len, frames)), 'triple')}.")
    return frames


def _files_of_parts(folder: pathlib.Path) -> list[list[pathlib.Path]]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [[file for file in files if file.name.lower().split(".")[0] in stems] for stems in _STEMS]


def _split_files(folder: pathlib.Path) -> list[pathlib.Path | None]:
    found = _files_of_parts(folder)
    if len(found[0]) != 1 or max(map(len, found)) > 1:
        raise InputError(
            f"{folder} is in neither KR-EAR's layout nor OpenKE's, nor a folder with one file each named train, valid "
            "and test. Name the files themselves."
        )
    return [matches[0] if matches else None for matches in found]


def _holds_parts(path: pathlib.Path) -> bool:
    """Tell whether a path stands for a whole dataset. A folder of Parquet files may be only one sheet."""
    if path.is_dir():
        return any(_files_of_parts(path)) or not parquet_parts(path) or any(path.glob("*2id.txt"))
    return path.suffix.lower() == ".zip"


def read_parts(
    sources: list[Any], account: Account, language: str | None, **options: Any
) -> tuple[pd.DataFrame, Declaration]:
    """Return the facts of the three sources, each with its ``part``, and what a folder's layout declares."""
    frames = []
    declared = Declaration({})
    path = path_of(sources[0])
    if path is not None and _holds_parts(path):
        require(sources[1] is None and sources[2] is None, "With a folder, validation and testing", "given", "unset")
        with naming_faults(path):
            layout = read_layout(path if path.is_dir() else zipfile.Path(path))
        sources = [] if layout else _split_files(path)
        if layout:
            frames = _layout_frames(layout, str(path), account)
            declared = layout.declaration
    for part, source in enumerate(sources):
        if source is not None:
            frames.append(read_triples(source, account, scope=_SCOPES[part], **options).assign(part=part))
    nothing = pd.DataFrame(columns=[*COLUMNS, "line", "source", "part"], dtype=object)  # A table may come alone.
    facts = pd.concat([nothing, *frames], ignore_index=True).astype({"part": np.int8})
    if "language" in facts:
        facts = keep_one_language(facts, language, account)
    is_literal = facts["literal"].eq(True) if "literal" in facts else False
    return facts.assign(cell=False, literal=is_literal), declared
