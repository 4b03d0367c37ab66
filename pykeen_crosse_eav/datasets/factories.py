"""Triples factories and datasets that carry their attributes."""

import copy
import pathlib
from collections.abc import MutableMapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from pykeen.constants import PYKEEN_DATASETS
from pykeen.datasets.base import Dataset, EagerDataset
from pykeen.triples import CoreTriplesFactory, TriplesFactory
from pykeen.triples.triples_factory import Labeling

from ..declaration import ATTRIBUTES_KEY, Declaration
from ..errors import InputError
from ..io.account import some


class VerbatimTriplesFactory(TriplesFactory):
    """A factory that reloads its labels as they were written. PyKEEN's makes 7.0 of ``007`` and NaN of ``NA``."""

    def clone_and_exchange_triples(self, *args: Any, **kwargs: Any) -> Self:
        """Clone as PyKEEN does, but keep this class."""
        clone = super().clone_and_exchange_triples(*args, **kwargs)
        clone.__class__ = type(self)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Once it has looked labels up, a labelling of PyKEEN's holds a function that cannot be pickled."""
        labelings = ("entity_labeling", "relation_labeling")
        return vars(self) | {name: Labeling(getattr(self, name).label_to_id) for name in labelings}

    @classmethod
    def _from_path_binary(cls, path: pathlib.Path) -> MutableMapping[str, Any]:
        data = CoreTriplesFactory._from_path_binary(path)
        for name in (cls.file_name_entity_to_id, cls.file_name_relation_to_id):
            table = pd.read_csv(path / f"{name}.tsv.gz", sep="\t", dtype={"label": str}, na_filter=False)
            data[name] = dict(zip(table["label"].tolist(), table["id"].tolist(), strict=True))
        return data


def renumbered(facts: CoreTriplesFactory, like: CoreTriplesFactory) -> CoreTriplesFactory:
    """Return the facts with the ids that another factory gives their labels."""
    if not isinstance(facts, TriplesFactory) or not isinstance(like, TriplesFactory):
        return facts
    maps = {"entity": (facts.entity_to_id, like.entity_to_id), "relation": (facts.relation_to_id, like.relation_to_id)}
    if all(own is wanted or own.items() <= wanted.items() for own, wanted in maps.values()):
        return facts
    triples = facts.mapped_triples.clone()
    for (kind, (own, wanted)), columns in zip(maps.items(), ([0, 2], [1]), strict=True):
        ids = torch.full((max(own.values()) + 1,), -1)
        ids[list(own.values())] = torch.tensor([wanted.get(label, -1) for label in own])
        is_strange = ids[triples[:, columns]] < 0
        if is_strange.any():
            strange = set(triples[:, columns][is_strange].tolist())
            raise InputError(
                f"The parts of the dataset are numbered apart, and the training part has no id for the {kind} "
                f"{some(repr(label) for label, i in own.items() if i in strange)}. Make all parts with one "
                "entity_to_id and one relation_to_id, or read them with eav.read_dataset."
            )
        triples[:, columns] = ids[triples[:, columns]]
    return like.clone_and_exchange_triples(triples, create_inverse_triples=False)


def with_parts(dataset: Dataset, **parts: CoreTriplesFactory | None) -> Dataset:
    """Return a dataset in which these of ``training``, ``validation`` and ``testing`` are exchanged."""
    if all(part is getattr(dataset, name) for name, part in parts.items()):
        return dataset
    is_eager = isinstance(dataset, EagerDataset)
    other = copy.copy(dataset) if is_eager else EagerDataset(dataset.training, dataset.testing, dataset.validation)
    for name, part in parts.items():
        setattr(other, name, part)
    return other


def aligned(dataset: Dataset, training: CoreTriplesFactory) -> Dataset:
    """Return the dataset with the ids that a training factory gives its labels."""
    parts = {name: renumbered(part, training) for name, part in dataset.factory_dict.items()}
    return with_parts(dataset, **parts)


class EAVDataset(EagerDataset):
    """A dataset whose parts share one id for each label, and whose factories declare the attributes."""

    triples_factory_cls: ClassVar[type[CoreTriplesFactory]] = VerbatimTriplesFactory
    #: What ``read_dataset`` did, and whether the test part came with the files.
    account: Sequence[str] = ()
    ready_made = False

    def __init__(
        self,
        entities: Sequence[str],
        relations: Sequence[str],
        parts: Sequence[np.ndarray | None],
        declaration: Declaration,
        create_inverse_triples: bool = False,
    ) -> None:
        """Make a dataset of labels in id order, and of the ``(n, 3)`` training, validation and test ids."""
        entity_to_id, relation_to_id = (dict(zip(ls, range(len(ls)), strict=True)) for ls in (entities, relations))

        def factory(triples: Any, inverses: bool = False) -> TriplesFactory:
            ids = torch.as_tensor(np.ascontiguousarray(triples))
            return VerbatimTriplesFactory(ids, entity_to_id, relation_to_id, inverses, {ATTRIBUTES_KEY: declaration})

        training, validation, testing = parts
        super().__init__(
            training=factory(training, create_inverse_triples),
            validation=None if validation is None or not len(validation) else factory(validation),
            testing=factory(testing),
        )

    def _summary_rows(self) -> list[tuple[str, int, int, int]]:
        parts = self.factory_dict.items()  # PyKEEN's summary fails without a validation part.
        return [(name.title(), part.num_entities, part.num_relations, part.num_triples) for name, part in parts]

    def to_directory_binary(self, path: str | pathlib.Path) -> None:
        """Store the dataset, unless this is PyKEEN's cache: keyed by arguments alone, it misses edits to a file."""
        if pathlib.Path(path).parent != PYKEEN_DATASETS / self.get_normalized_name() / "cache":
            super().to_directory_binary(path)
