"""Give a trained model further facts and entities, without retraining it."""

import torch
from torch import Tensor

from ..kernels.gradients import gradients_in_place
from ..models.base import QueryModel
from ..randomness import seeded
from ..training.batches import EAVBatch
from ..training.objectives import SoftmaxObjective
from ..training.optimizer import LazyAdam
from ..training.settings import Settings

_STEPS, _RATE, _BATCH = 40, 0.03, 4096


def adopt_weights(model: QueryModel, trained: QueryModel) -> list[tuple[Tensor, int]]:
    """Copy a trained model's weights into one with more entities, whose rows come last in each table.

    :returns: the tables that have grown, each with its former number of rows.
    """
    grown, old = [], trained.state_dict()
    for name, weights in model.state_dict(keep_vars=True).items():
        known = len(old[name]) if weights.ndim else 0
        if weights.shape == old[name].shape:
            weights.data.copy_(old[name])
        else:
            weights.data[:known], weights.data[known:] = old[name], old[name].mean(dim=0)
            grown.append((weights, known))
    return grown


def fold_in(model: QueryModel, grown: list[tuple[Tensor, int]], facts: Tensor) -> None:
    """Fit the new rows of the tables to the ``(n, 3)`` facts that name their entities. Nothing else moves."""
    tables = [table for table, _ in grown]
    for parameter in model.parameters():
        parameter.requires_grad_(any(parameter is table for table in tables))
    links, values = model.schema.split(facts)
    rows, objective = model.graph.link_rows(links), SoftmaxObjective(model.eval(), Settings(num_negatives=256))
    blocks = -(-max(len(rows), len(values)) // _BATCH)
    batches = list(map(EAVBatch, rows.tensor_split(blocks), values.tensor_split(blocks)))
    optimizer = LazyAdam(tables, _RATE)
    with seeded(0), torch.enable_grad(), gradients_in_place(tables):
        for step in range(_STEPS):
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
            for batch in batches:
                objective(batch).backward()
            for table, known in grown:
                if table.grad is not None:
                    table.grad[:known] = 0
            optimizer.step()
    model.requires_grad_().zero_grad()
