"""From a trained embedding to the final model and its calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..evidence.source import Knowledge, Source
from ..graph.graph import Graph
from ..graph.schema import Schema
from ..models.base import SchemaModel
from ..randomness import seeded
from .calibration import Calibration
from .model import RankedModel
from .ranker import Ranker
from .sample import HeldOut
from .scoring import Scorer, single_valued


class Assembly(NamedTuple):
    """The final model, the one that may be asked for the validation facts, and their calibration."""

    model: Model
    cross_fitted: Model
    calibration: Calibration


def graph_of(model: Model, training: CoreTriplesFactory) -> Graph:
    """Return the known facts with their attributes, also for a model that treats attributes as links."""
    if isinstance(model, SchemaModel) and model.knows_attributes:
        return model.graph
    return Graph(training, Schema.from_factory(training))


def unseen(facts: Tensor, training: Tensor) -> Tensor:
    """Return the distinct ``(n, 3)`` facts that are no training facts."""
    if not len(facts):
        return facts
    sizes = torch.maximum(facts.amax(dim=0), training.amax(dim=0)) + 1
    weights = torch.stack([sizes[1] * sizes[2], sizes[2], torch.tensor(1)])
    facts = facts.unique(dim=0)
    return facts[~torch.isin(facts @ weights, training @ weights)]


def assemble(
    knowledge: Knowledge, sources: Sequence[type[Source]], validation: Tensor, num_hidden: int, epochs: int, seed: int
) -> Assembly:
    """Weigh the sources on ``(n, 3)`` validation facts, and calibrate the result.

    :param num_hidden: how many facts were held out in all.
    :param epochs: how thoroughly the sources train.
    """
    graph, model = knowledge
    single = single_valued(graph)
    if not len(validation):
        return Assembly(model, model, Calibration(single=single))
    held_out = HeldOut(graph, validation)
    cross_fitted = model = model.eval()
    if sources:
        with seeded(seed):
            ranker = Ranker.fit(knowledge, sources, held_out, epochs)
        model = RankedModel(ranker.without_folds())
        cross_fitted = RankedModel(ranker, cross_fitted=True)
    return Assembly(model, cross_fitted, Calibration.fit(Scorer(cross_fitted, graph, single), held_out, num_hidden))
