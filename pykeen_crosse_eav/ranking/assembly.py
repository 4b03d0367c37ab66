"""From a trained embedding to the final model and its calibration."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..evidence.source import Knowledge, Source
from ..graph.graph import Graph
from ..graph.queries import LINK_TASK, RELATION_TASK, TASKS, VALUE_TASK
from ..graph.schema import Schema
from ..models.base import SchemaModel
from ..randomness import seeded
from ..training.presets import usual_epochs
from .calibrating import Trial, calibrate
from .calibration import Calibration
from .combiner import Combiner
from .learning import fit_combiner
from .model import RankedModel
from .ranker import Ranker
from .sample import HeldOut, joined, take_sample
from .scoring import Scorer, single_valued

#: Each task's combiner is fitted on at most so many held-out facts. A link makes two queries.
_MAX_FACTS = {LINK_TASK: 12_000, VALUE_TASK: 20_000, RELATION_TASK: 4_000}
#: With very many candidates, it is fitted on fewer, which make so many scores.
_MAX_SCORES = 2**30


class Fold(NamedTuple):
    """A trained embedding, and ``(n, 3)`` facts that it has not seen."""

    knowledge: Knowledge
    facts: Tensor
    #: How many facts it lacks in all.
    num_hidden: int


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
    facts = torch.from_numpy(np.unique(facts.numpy(), axis=0))
    return facts[~are_among(facts, training)]


def are_among(facts: Tensor, others: Tensor) -> Tensor:
    """Flag those of ``(n, 3)`` facts that are among ``(m, 3)`` others."""
    if not len(facts) or not len(others):
        return torch.zeros(len(facts), dtype=torch.bool)
    sizes = torch.maximum(facts.amax(dim=0), others.amax(dim=0)) + 1
    weights = torch.stack([sizes[1] * sizes[2], sizes[2], torch.tensor(1)])
    return torch.from_numpy(pd.Index((facts @ weights).numpy()).isin((others @ weights).numpy()))


def fit_combiners(
    sources: Sequence[list[Source]], held_out: Sequence[HeldOut], tasks: Sequence[str] = TASKS
) -> dict[str, Combiner]:
    """Fit each task's combiner to the facts of all folds."""
    num_labels = 2 * held_out[0].graph.schema.num_relations
    memorising = [source.name for source in sources[0] if source.memorises]
    combiners = {}
    for task in tasks:
        limit = held_out[0].affordable(task, _MAX_FACTS[task], _MAX_SCORES)
        taken = (take_sample(*fold, task, limit) for fold in zip(sources, held_out, strict=True))
        if samples := [own for own in taken if own is not None]:
            labels = 1 if task == RELATION_TASK else num_labels
            combiners[task] = fit_combiner(joined(samples), labels, task == LINK_TASK, memorising)
    return combiners


def _fit_rankers(
    folds: Sequence[Fold], held_out: Sequence[HeldOut], kinds: Sequence[type[Source]], epochs: int
) -> list[Ranker]:
    """Train the sources of each fold on its known facts. All get the same combiners."""
    tasks = {task for task in TASKS for own in held_out if len(own.of_task(task, 1))}
    kinds = [kind for kind in kinds if kind.suits(folds[0].knowledge) and tasks & set(kind.tasks)]
    sources = [[kind(fold.knowledge) for kind in kinds] for fold in folds]
    for source in itertools.chain(*sources):
        source.learn(epochs)
    combiners = fit_combiners(sources, held_out)
    return [Ranker(fold.knowledge, own, combiners, normalises=True) for fold, own in zip(folds, sources, strict=True)]


def assemble(folds: Sequence[Fold], sources: Sequence[type[Source]], epochs: int, seed: int) -> Assembly:
    """Weigh the sources on held-out facts, and calibrate the result.

    :param folds: the embedding to make a model of, with its validation facts. Others, trained in the same way on
        fewer facts, only add to the held-out facts.
    :param epochs: how thoroughly the sources train.
    """
    graph, model, _ = folds[0].knowledge
    single = single_valued(graph)
    if not len(folds[0].facts):
        return Assembly(model, model, Calibration(single=single))
    effort = min(1.0, epochs / usual_epochs(graph.training))
    held_out = [HeldOut(fold.knowledge.graph, fold.facts, effort) for fold in folds]
    models = [fold.knowledge.embedding.eval() for fold in folds]
    if sources:
        with seeded(seed):
            rankers = _fit_rankers(folds, held_out, sources, epochs)
            model = RankedModel(rankers[0].without_folds())
        models = [RankedModel(ranker, cross_fitted=True) for ranker in rankers]
    trials = [
        Trial(Scorer(own, facts.graph, single), facts, fold.num_hidden / len(facts.facts))
        for own, facts, fold in zip(models, held_out, folds, strict=True)
    ]
    return Assembly(model, models[0], calibrate(trials))
