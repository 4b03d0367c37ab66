"""Which entities and relations a model finds alike."""

import math

import torch
from pykeen.models import Model
from pykeen.nn.modules import CrossEInteraction
from torch import Tensor

from ..errors import InputError
from .base import SchemaModel
from .interactions import FastCrossEInteraction


def numbers_per_score(model: Model) -> int:
    """Estimate how many numbers a model makes for one score. Stock interactions broadcast a few vectors for each."""
    if isinstance(model, SchemaModel):
        return 1
    return max(16, sum(math.prod(part.shape) for part in getattr(model, "entity_representations", ())))


def _flat(vectors: Tensor) -> Tensor:
    return (torch.view_as_real(vectors) if vectors.is_complex() else vectors).flatten(1).float().cpu()


class Embeddings:
    """CrossE's interaction embeddings, ``c_r * h`` and ``c_r * h * r``, or any other model's plain ones."""

    @torch.no_grad()
    def __init__(self, model: Model) -> None:
        entities, relations = (getattr(model.eval(), f"{kind}_representations", []) for kind in ("entity", "relation"))
        if not len(entities):
            raise InputError(f"{type(model).__name__} has no entity vectors to find similar cases by.")
        stored = slice(None, None, 2 if model.use_inverse_triples else 1)
        self._entities = _flat(entities[0](indices=None)).detach()
        self._relations = _flat(relations[0](indices=None))[stored].detach() if len(relations) else None
        crosses = isinstance(getattr(model, "interaction", None), CrossEInteraction | FastCrossEInteraction)
        self._gates = _flat(relations[1](indices=None))[stored].detach() if crosses and len(relations) > 1 else None

    def entities(self, relation: int, ids: Tensor | slice = slice(None)) -> Tensor:
        """Return these entities as heads of a relation."""
        vectors = self._entities[ids] if isinstance(ids, slice) else self._entities.index_select(0, ids)
        return vectors if self._gates is None else vectors * self._gates[relation]

    def relation_distances(self, heads: Tensor, relation: int) -> Tensor:
        """Return the ``(b, relations)`` squared distances from a relation to each, as ``(b,)`` heads see them."""
        if self._relations is None:
            raise InputError("The model has no relation vectors to find similar relations by.")
        if self._gates is None:
            return (self._relations - self._relations[relation]).square().sum(dim=1).expand(len(heads), -1)
        gated = self._gates * self._relations
        return self._entities[heads].square() @ (gated - gated[relation]).square().T
