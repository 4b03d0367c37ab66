"""Folders and zip archives in the layouts of KR-EAR and OpenKE."""

import os
import zipfile
from importlib.resources.abc import Traversable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError
from .sheets import check_size


class Layout(NamedTuple):
    """Labels in id order, the ``(n, 3)`` training, validation and test ids, and the attributes."""

    entities: list[str]
    relations: list[str]
    parts: tuple[np.ndarray, np.ndarray | None, np.ndarray | None]
    declaration: Declaration


def _lines(folder: Traversable, name: str) -> list[str]:
    if not (folder / name).is_file():
        raise InputError(f"{folder} has no {name}.")
    if isinstance(folder, zipfile.Path):
        check_size(folder, sum(member.file_size for member in folder.root.infolist()))
    else:
        check_size(folder / name, os.path.getsize(str(folder / name)))
    return (folder / name).read_text(encoding="utf-8-sig").split("\n")


def _rows(folder: Traversable, name: str) -> list[list[str]]:
    return [line.split() for line in _lines(folder, name)]


def _read_ids(folder: Traversable, name: str, entities: pd.Index, relations: pd.Index, counted: bool) -> np.ndarray:
    """Read rows of a head, a tail and a relation, which OpenKE puts under a line with their count."""
    rows = _rows(folder, name)
    lines = [number for number, row in enumerate(rows, start=1) if row]
    if counted and lines and rows[(first := lines.pop(0)) - 1] != [str(len(lines))]:
        raise InputError(f"{folder / name}, line {first}: expected the number of triples, which is {len(lines)}.")
    if malformed := [number for number in lines if len(rows[number - 1]) != 3]:
        raise InputError(f"{folder / name}, line {malformed[0]}: expected a head, a tail and a relation.")
    labels = np.array([rows[number - 1] for number in lines], dtype=object).reshape(-1, 3)[:, [0, 2, 1]]
    ids = np.stack([index.get_indexer(labels[:, i]) for i, index in enumerate((entities, relations, entities))], axis=1)
    if len(unlisted := np.argwhere(ids < 0)):
        row, column = unlisted[0]
        raise InputError(f"{folder / name}, line {lines[row]}: {labels[row, column]!r} is in none of the id lists.")
    return ids


def read_krear_layout(folder: Traversable) -> Layout:
    """Read files like KR-EAR's, which have no validation part."""
    things, values, links, attributes = (
        [row[0] for row in _rows(folder, f"{kind}2id.txt") if row]
        for kind in ("entity", "val", "relation", "attribute")
    )
    entities = pd.Index(things + values).unique()
    relations = pd.Index(links + attributes).unique()
    listing = [row for row in _rows(folder, "attribute_val.txt") if row]
    is_value = set(values)
    # The authors list values that have no id too, and rank among the others.
    domains = dict.fromkeys(attributes, ()) | {
        title[0]: tuple(value for value in listed if value in is_value)
        for title, listed in zip(listing[::2], listing[1::2], strict=False)
    }
    training, testing = (
        np.concatenate(
            [_read_ids(folder, f"{part}-{kind}.txt", entities, relations, False) for kind in ("rel", "attr")]
        )
        for part in ("train", "test")
    )
    declaration = Declaration(domains, sorted(is_value.difference(things)))
    return Layout(entities.tolist(), relations.tolist(), (training, None, testing), declaration)


def _openke_labels(folder: Traversable, name: str) -> tuple[list[str], pd.Index]:
    rows = [
        (number, line.strip().rsplit(maxsplit=1)) for number, line in enumerate(_lines(folder, name), 1) if line.strip()
    ]
    if malformed := [number for number, row in rows[1:] if len(row) != 2]:
        raise InputError(f"{folder / name}, line {malformed[0]}: expected a label and its id.")
    labels, ids = (pd.Index([row[place] for _, row in rows[1:]]) for place in (0, 1))
    if len(repeats := np.flatnonzero(labels.duplicated() | ids.duplicated())):
        raise InputError(f"{folder / name}, line {rows[repeats[0] + 1][0]}: its label or its id came before.")
    return labels.tolist(), ids


def read_openke_layout(folder: Traversable) -> Layout:
    """Read files like OpenKE's, of which only the training part is needed."""
    (entities, entity_ids), (relations, relation_ids) = (
        _openke_labels(folder, f"{k}2id.txt") for k in ("entity", "relation")
    )
    training, validation, testing = (
        _read_ids(folder, name, entity_ids, relation_ids, True)
        if name[:2] == "tr" or (folder / name).is_file()
        else None
        for name in ("train2id.txt", "valid2id.txt", "test2id.txt")
    )
    assert training is not None
    return Layout(entities, relations, (training, validation, testing), Declaration({}))


def read_layout(root: Traversable) -> Layout | None:
    """Read a folder, or one that it holds, if it has either layout."""
    for folder in (root, *sorted((child for child in root.iterdir() if child.is_dir()), key=str)):
        if (folder / "train-rel.txt").is_file():
            return read_krear_layout(folder)
        if (folder / "train2id.txt").is_file():
            return read_openke_layout(folder)
    return None
