"""Train a model again, on the facts that were held out too."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import InputError
from ..ranking.ranker import Ranker
from ..training import runs
from .models import with_evidence_of


def refitted(
    model: Model, training: CoreTriplesFactory, held_out: Tensor | None, recipe: Mapping[str, Any] | None
) -> tuple[Model, CoreTriplesFactory]:
    """Return a model with a new embedding and new sources but the same combiners, and the factory of all its facts."""
    if held_out is None:
        raise InputError(
            "This model cannot be refitted: it was saved without its held-out facts, as version 0.1.0 did, or never "
            "had any. Fit it again from your data."
        )
    if recipe is None:
        raise InputError(
            "This model cannot be refitted, as its settings are not known. Only fit() records them, and they are "
            "saved only if all are plain data."
        )
    config = recipe["pipeline"] | {"device": model.device, "use_tqdm": recipe["use_tqdm"]}
    facts = torch.cat([training.mapped_triples, held_out])
    result = runs.train(config, training.clone_and_exchange_triples(facts))
    retrain = functools.partial(Ranker.retrained, epochs=recipe["epochs"])
    return with_evidence_of(model, result.model, result.training, retrain), result.training
