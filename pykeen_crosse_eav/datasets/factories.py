"""Triples factories and datasets that carry their attributes."""

import copy
import functools
import pathlib
from collections.abc import Mapping, MutableMapping, Sequence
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
from ..graph.queries import HEAD, RELATION, TAIL
from ..io.account import some


class VerbatimTriplesFactory(TriplesFactory):
    """A factory that reloads its labels as they were written. PyKEEN's makes 7.0 of ``007`` and NaN of ``NA``."""

    def clone_and_exchange_triples(self, *args: Any, **kwargs: Any) -> Self:
        """Clone as PyKEEN does, but keep this class, and share the labels, which PyKEEN would invert anew."""
        clone: Any = CoreTriplesFactory.clone_and_exchange_triples(self, *args, **kwargs)
        clone.__class__ = type(self)
        clone.entity_labeling = self.entity_labeling
        clone.relation_labeling = self.relation_labeling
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


def _keeps_ids(own: Mapping[str, int], wanted: Mapping[str, int]) -> bool:
    return own is wanted or own.items() <= wanted.items()


def _translated(ids: torch.Tensor, own: Mapping[str, int], wanted: Mapping[str, int], kind: str) -> torch.Tensor:
    """Return the wanted ids of the labels that these ids of any shape stand for."""
    translation = torch.full((max(own.values()) + 1,), -1)
    translation[list(own.values())] = torch.tensor([wanted.get(label, -1) for label in own])
    translated = translation[ids]
    if lacking := set(ids[translated < 0].tolist()):
        labels = [label for label, own_id in own.items() if own_id in lacking]
        raise InputError(
            f"The parts of the dataset are numbered apart, and the training part has no id for the {kind} "
            f"{some(map(repr, labels))}. Make all parts with one entity_to_id and one relation_to_id, or read them "
            "with eav.read_dataset."
        )
    return translated


def renumbered(facts: CoreTriplesFactory, like: CoreTriplesFactory) -> CoreTriplesFactory:
    """Return the facts with the ids that another factory gives their labels."""
    if not isinstance(facts, TriplesFactory) or not isinstance(like, TriplesFactory):
        return facts
    if _keeps_ids(facts.entity_to_id, like.entity_to_id) and _keeps_ids(facts.relation_to_id, like.relation_to_id):
        return facts
    triples = facts.mapped_triples.clone()
    ends = [HEAD, TAIL]
    triples[:, ends] = _translated(triples[:, ends], facts.entity_to_id, like.entity_to_id, "entity")
    triples[:, RELATION] = _translated(triples[:, RELATION], facts.relation_to_id, like.relation_to_id, "relation")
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


def _as_tensor(triples: Any) -> torch.Tensor:
    return torch.as_tensor(np.ascontiguousarray(triples))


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
        training, validation, testing = parts
        factory = VerbatimTriplesFactory(
            _as_tensor(training),
            entity_to_id={label: place for place, label in enumerate(entities)},
            relation_to_id={label: place for place, label in enumerate(relations)},
            create_inverse_triples=create_inverse_triples,
            metadata={ATTRIBUTES_KEY: declaration},
        )
        held_out = functools.partial(factory.clone_and_exchange_triples, create_inverse_triples=False)
        super().__init__(
            training=factory,
            validation=held_out(_as_tensor(validation)) if validation is not None and len(validation) else None,
            testing=held_out(_as_tensor(testing)),
        )

    def _summary_rows(self) -> list[tuple[str, int, int, int]]:
        parts = self.factory_dict.items()  # PyKEEN's summary fails without a validation part.
        return [(name.title(), part.num_entities, part.num_relations, part.num_triples) for name, part in parts]

    def to_directory_binary(self, path: str | pathlib.Path) -> None:
        """Store the dataset, unless this is PyKEEN's cache: keyed by arguments alone, it misses edits to a file."""
        if pathlib.Path(path).parent != PYKEEN_DATASETS / self.get_normalized_name() / "cache":
            super().to_directory_binary(path)
