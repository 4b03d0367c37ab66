"""A model's trained vectors, by label."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from pykeen.models import Model
from torch import Tensor

from .errors import InputError, look_up
from .evidence.source import Vector
from .graph.graph import Graph
from .graph.queries import HEAD, RELATION, TAIL
from .labels import Labels
from .models.eav import EAVModel
from .ranking.model import RankedModel, embedding_of


def _side_by_side(embedding: Model, kind: str, rows: Tensor) -> Tensor:
    """Return the ``(n, d)`` numbers that the ``"entity"`` or ``"relation"`` representations have in ``(n,)`` rows.

    A matrix gives its rows one after another, and a complex number its real and its imaginary part.
    """
    representations: Sequence[Any] = getattr(embedding, f"{kind}_representations", ())
    if not len(representations):
        raise InputError(f"A {type(embedding).__name__} has no {kind} vectors.")
    parts = [representation(indices=None).cpu()[rows] for representation in representations]
    parts = [torch.view_as_real(part) if part.is_complex() else part for part in parts]
    return torch.cat([part.unsqueeze(-1).flatten(1) for part in parts], dim=1)


def _of_entities(embedding: Model, graph: Graph) -> tuple[Tensor, Tensor]:
    ids = torch.cat([graph.triples[:, HEAD], graph.links[:, TAIL]]).unique()
    return ids, _side_by_side(embedding, "entity", ids)


def _of_relations(embedding: Model, graph: Graph) -> tuple[Tensor, Tensor]:
    # An EAV model scores attributes in a space of their own, and never trains their rows among the relations.
    facts = graph.links if isinstance(embedding, EAVModel) else graph.triples
    ids = facts[:, RELATION].unique()
    return ids, _side_by_side(embedding, "relation", 2 * ids if embedding.use_inverse_triples else ids)


def _of_values(embedding: Model, graph: Graph) -> tuple[Tensor, Tensor]:
    _, _, pairs = graph.facts.T
    ids = graph.schema.domains.items[pairs].unique()
    if isinstance(embedding, EAVModel) and graph.schema.num_attributes:
        space = embedding.attribute_space
        return ids, space.values.weight.cpu()[torch.searchsorted(space.value_ids, ids)]
    return ids, _side_by_side(embedding, "entity", ids)


@torch.no_grad()
def vectors_of(model: Model, graph: Graph, labels: Labels, kind: str) -> pd.DataFrame:
    """Return a row for each ``"entity"``, ``"relation"`` or ``"value"`` that has a known fact and a trained vector."""
    read = look_up("kind", kind, {"entity": _of_entities, "relation": _of_relations, "value": _of_values})
    ids, vectors = read(embedding_of(model).eval(), graph)
    states = model.ranker.knowledge.vectors if isinstance(model, RankedModel) else None
    if states is not None and kind != "relation":
        is_trained = states[ids] != Vector.ABSENT
        ids = ids[is_trained]
        vectors = vectors[is_trained]
    vocabulary = labels.relations if kind == "relation" else labels.entities
    return pd.DataFrame(vectors.numpy(), pd.Index(vocabulary.labels[ids.numpy()], dtype="str", name=kind))
