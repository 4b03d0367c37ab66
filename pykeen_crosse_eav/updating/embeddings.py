"""Carry an embedding over to other entities and values, and fit the vectors of some of them."""

import copy
import math
from typing import Any

import torch
from pykeen.models import Model
from pykeen.nn.representation import Embedding
from pykeen.triples import CoreTriplesFactory
from torch import Tensor, nn

from .. import storage
from ..errors import InputError
from ..graph.origins import NEW, carried, places_among
from ..kernels.gradients import gradients_in_place, touched_rows
from ..models.base import QueryModel
from ..randomness import seeded
from ..training.batches import EAVBatch
from ..training.objectives import SoftmaxObjective
from ..training.optimizer import LazyAdam
from ..training.settings import Settings

#: Vectors are fitted in so many passes over their facts, at a rate that falls from this to 0.
_STEPS = 40
_RATE = 0.03
#: A batch has at most so many links and so many attribute facts, each ranked among so many negatives.
_BATCH = 4096
_NEGATIVES = 256


def _matrices(model: QueryModel) -> dict[Tensor, Tensor]:
    """Return the embedding matrices whose rows belong to entities or values, each with the sorted ids of those."""
    everyone = torch.arange(model.num_entities)
    matrices = {model.link_space().entities.weight: everyone}
    if (space := getattr(model, "attribute_space", None)) is not None:
        matrices[space.values.weight] = space.value_ids
        if space.normals is not None:
            matrices[space.normals.weight] = everyone
    return matrices


def carried_over(trained: QueryModel, training: CoreTriplesFactory, origins: Tensor) -> QueryModel:
    """Make a model of other facts with the same weights. ``origins`` has each entity's former id."""
    arguments = {name: value for name, value in trained.arguments.items() if name != "attributes"}
    model = storage.remake(type(trained), arguments, training).to(trained.device)
    former_ids = _matrices(trained)
    ids = _matrices(model)
    former_state = trained.state_dict(keep_vars=True)
    for name, weights in model.state_dict(keep_vars=True).items():
        former = former_state[name]
        if weights in ids:
            former = carried(former, places_among(former_ids[former], origins[ids[weights]]))
        weights.data.copy_(former.detach())
    return model.eval()


def stock_carried_over(trained: Model, origins: Tensor) -> Model:
    """Return any PyKEEN model with other entities. The vectors of new ones only hold their place."""
    if torch.equal(origins, torch.arange(trained.num_entities)):
        return trained
    parts = getattr(trained, "entity_representations", ())
    if not len(parts) or not all(type(part) is Embedding for part in parts):
        raise InputError(
            f"A {type(trained).__name__} can neither gain nor lose an entity, as its entities' vectors are no plain "
            "Embedding. Train it again."
        )
    model: Any = copy.deepcopy(trained)
    for part in model.entity_representations:
        part._embeddings = nn.Embedding.from_pretrained(carried(part._embeddings.weight, origins), freeze=False)
        part.max_id = len(origins)
    model.num_entities = len(origins)
    return model


def forget(model: QueryModel, entities: Tensor) -> None:
    """Give the flagged entities the vectors that new ones start from."""
    for matrix, ids in _matrices(model).items():
        if len(ids) == model.num_entities:
            matrix.data.copy_(carried(matrix, ids.masked_fill(entities, NEW)))


def fold_in(model: QueryModel, entities: Tensor, facts: Tensor) -> None:
    """Fit the vectors of the flagged entities and values to ``(n, 3)`` facts. Nothing else moves."""
    if not len(facts):
        return
    movable = {matrix: entities[ids].to(matrix.device) for matrix, ids in _matrices(model).items() if len(ids)}
    for parameter in model.parameters():
        parameter.requires_grad_(parameter in movable)
    links, values = model.schema.split(facts)
    rows = model.graph.link_rows(links)
    count = math.ceil(max(len(rows), len(values)) / _BATCH)
    batches = list(map(EAVBatch, rows.tensor_split(count), values.tensor_split(count), strict=True))
    optimizer = LazyAdam(list(movable), _RATE)
    with seeded(0), torch.enable_grad(), gradients_in_place(movable):
        objective = SoftmaxObjective(model.eval(), Settings(num_negatives=_NEGATIVES))
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            for batch in batches:
                objective(batch).backward()
            for matrix, flags in movable.items():
                touched = touched_rows(matrix)
                assert touched is not None
                touched.flags &= flags  # The optimizer moves the flagged rows alone.
            optimizer.step()
    model.requires_grad_().zero_grad()
