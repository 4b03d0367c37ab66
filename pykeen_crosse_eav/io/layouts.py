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


def _rows(folder: Traversable, name: str) -> dict[int, list[str]]:
    """Return the words of each line that has any, by its number."""
    return {number: row for number, line in enumerate(_lines(folder, name), start=1) if (row := line.split())}


def _fault(folder: Traversable, name: str, line: int, cause: str) -> InputError:
    return InputError(f"{folder / name}, line {line}: {cause}")


def _read_ids(folder: Traversable, name: str, entities: pd.Index, relations: pd.Index, has_count: bool) -> np.ndarray:
    """Read rows of a head, a tail and a relation as ``(n, 3)`` triples. OpenKE puts their count above them."""
    rows = _rows(folder, name)
    if has_count and rows:
        line = min(rows)
        count = rows.pop(line)
        if count != [str(len(rows))]:
            raise _fault(folder, name, line, f"expected the number of triples, which is {len(rows)}.")
    for line, row in rows.items():
        if len(row) != 3:
            raise _fault(folder, name, line, "expected a head, a tail and a relation.")
    labels = np.array(list(rows.values()), dtype=object).reshape(-1, 3)[:, [0, 2, 1]]
    indexes = (entities, relations, entities)
    ids = np.stack([index.get_indexer(column) for index, column in zip(indexes, labels.T, strict=True)], axis=1)
    if (ids < 0).any():
        row, column = np.argwhere(ids < 0)[0]
        raise _fault(folder, name, list(rows)[row], f"{labels[row, column]!r} is in none of the id lists.")
    return ids


def _read_krear_layout(folder: Traversable) -> Layout:
    """Read files like KR-EAR's, which have no validation part."""

    def labels_in(name: str) -> list[str]:
        return [row[0] for row in _rows(folder, name).values()]

    things = labels_in("entity2id.txt")
    values = labels_in("val2id.txt")
    links = labels_in("relation2id.txt")
    attributes = labels_in("attribute2id.txt")
    entities = pd.Index(things + values).unique()
    relations = pd.Index(links + attributes).unique()

    # A line with an attribute's name, and one with its values. The authors list values that have no id too, and rank
    # among the others.
    listing = list(_rows(folder, "attribute_val.txt").values())
    with_id = set(values)
    domains: dict[str, tuple[str, ...]] = dict.fromkeys(attributes, ())
    for title, listed in zip(listing[::2], listing[1::2], strict=False):
        domains[title[0]] = tuple(value for value in listed if value in with_id)

    def part(*names: str) -> np.ndarray:
        return np.concatenate([_read_ids(folder, name, entities, relations, has_count=False) for name in names])

    training = part("train-rel.txt", "train-attr.txt")
    testing = part("test-rel.txt", "test-attr.txt")
    declaration = Declaration(domains, only_values=sorted(with_id.difference(things)))
    return Layout(entities.tolist(), relations.tolist(), (training, None, testing), declaration)


def _read_openke_labels(folder: Traversable, name: str) -> tuple[list[str], pd.Index]:
    """Read a count, and below it lines of a label, which may hold spaces, and its id."""
    lines = [(number, line.strip()) for number, line in enumerate(_lines(folder, name), start=1) if line.strip()]
    labels: dict[str, str] = {}
    seen = set()
    for number, line in lines[1:]:
        row = line.rsplit(maxsplit=1)
        if len(row) != 2:
            raise _fault(folder, name, number, "expected a label and its id.")
        label, label_id = row
        if label in seen or label_id in labels:
            raise _fault(folder, name, number, "its label or its id came before.")
        labels[label_id] = label
        seen.add(label)
    return list(labels.values()), pd.Index(list(labels))


def _read_openke_layout(folder: Traversable) -> Layout:
    """Read files like OpenKE's, of which only the training part is needed."""
    entities, entity_ids = _read_openke_labels(folder, "entity2id.txt")
    relations, relation_ids = _read_openke_labels(folder, "relation2id.txt")

    def part(name: str) -> np.ndarray:
        return _read_ids(folder, name, entity_ids, relation_ids, has_count=True)

    training = part("train2id.txt")
    validation = part("valid2id.txt") if (folder / "valid2id.txt").is_file() else None
    testing = part("test2id.txt") if (folder / "test2id.txt").is_file() else None
    return Layout(entities, relations, (training, validation, testing), Declaration({}))


def read_layout(root: Traversable) -> Layout | None:
    """Read a folder, or one that it holds, if it has either layout."""
    inner = sorted((child for child in root.iterdir() if child.is_dir()), key=str)
    for folder in (root, *inner):
        if (folder / "train-rel.txt").is_file():
            return _read_krear_layout(folder)
        if (folder / "train2id.txt").is_file():
            return _read_openke_layout(folder)
    return None
