"""Make the model of revised facts: whose vector is trusted, whose is fitted anew, and what is counted again."""

from collections.abc import Callable
from typing import Any

import torch
from pykeen.models import Model
from pykeen.triples import CoreTriplesFactory
from torch import Tensor

from ..errors import InputError
from ..evidence.source import Knowledge, Vector
from ..graph.graph import Graph
from ..graph.origins import NEW, Origins
from ..graph.queries import HEAD, LINK_TASK, RELATION, RELATION_TASK, TAIL, VALUE_TASK
from ..graph.schema import Schema
from ..models.base import QueryModel
from ..randomness import seeded
from ..ranking.assembly import graph_of
from ..ranking.model import RankedModel, embedding_of
from ..ranking.ranker import Ranker
from .changes import ENDS, Revision, renumbered
from .embeddings import carried_over, fold_in, forget, stock_carried_over

#: A vector is out of date once one in so many of its entity's facts has changed. A hub's hinges on no single fact.
_FACTS_PER_CHANGE = 32


def with_evidence_of(
    model: Model, embedding: Model, training: CoreTriplesFactory, remake: Callable[[Ranker, Knowledge], Ranker]
) -> Model:
    """Give another embedding the evidence that a model has."""
    if not isinstance(model, RankedModel):
        return embedding
    graph: Any = graph_of(embedding, training) if model.knows_attributes else embedding.graph
    with seeded(0):
        ranker = remake(model.ranker, Knowledge(graph, embedding.eval()))
    return RankedModel(ranker, predict_with_sigmoid=model.predict_with_sigmoid)


def _does_without_vectors(model: Model) -> bool:
    """Tell whether every kind of query can be answered by the evidence alone."""
    if not isinstance(model, RankedModel):
        return False
    has_links = len(model.graph.links) > 0
    is_asked = {
        VALUE_TASK: len(model.graph.facts) > 0,
        LINK_TASK: has_links,
        RELATION_TASK: has_links and len(model.schema.link_relations) > 1,
    }
    return all(model.ranker.serves_guests(task) for task in is_asked if is_asked[task])


def _count_facts(facts: Tensor, schema: Schema) -> Tensor:
    """Count each entity's facts among ``(n, 3)``. A fact is none of its value's."""
    is_link = schema.attribute_of[facts[:, RELATION]] < 0
    return torch.cat([facts[:, HEAD], facts[is_link, TAIL]]).bincount(minlength=schema.num_entities)


def _now(former: Tensor, origins: Tensor, of_new: int) -> Tensor:
    """Move what is known of each entity to its present id."""
    return former[origins].masked_fill_(origins == NEW, of_new)


def _naming(facts: Tensor, entities: Tensor) -> Tensor:
    """Return those of ``(n, 3)`` facts that name a flagged entity."""
    return facts[entities[facts[:, ENDS]].any(dim=1)]


def _fold_in_newcomers(embedding: QueryModel, revision: Revision, vectors: Tensor) -> None:
    """Fit the vectors that are lacking, as far as facts tie them to others. An island has nothing to go by."""
    is_absent = vectors == Vector.ABSENT
    ends = revision.gained[:, ENDS]
    is_tied = torch.zeros_like(is_absent)
    is_tied[ends[~is_absent[ends].all(dim=1)]] = True
    is_tied &= is_absent
    vectors[is_tied] = Vector.DISTRUSTED
    facts = _naming(revision.training.mapped_triples, is_tied)
    fold_in(embedding, is_tied, facts[(vectors[facts[:, ENDS]] != Vector.ABSENT).all(dim=1)])


def _fit_anew(embedding: QueryModel, revision: Revision, is_moved: Tensor, losses: Tensor) -> None:
    """Fit the vectors of new and changed entities. One that has lost a fact starts afresh, so as to forget it."""
    facts = revision.training.mapped_triples
    forget(embedding, is_moved & (losses > 0))
    is_moved = is_moved | (revision.origins == NEW)
    fold_in(embedding, is_moved, _naming(facts, is_moved))


def _take_over_counts(graph: Graph, former: Graph, revision: Revision) -> None:
    """Spare a graph the counting of its rules, where the former one has them counted already."""
    if "paths" not in vars(former):
        return
    is_old = revision.origins != NEW
    present_ids = torch.full((former.schema.num_entities,), NEW)
    present_ids[revision.origins[is_old]] = is_old.nonzero()[:, 0]

    before = _ends_in(former, torch.cat([revision.lost, renumbered(revision.gained, revision.origins)]))
    after = _ends_in(graph, torch.cat([renumbered(revision.lost, present_ids), revision.gained]))
    graph.paths.take_over_hits(former.paths, before, after)


def _ends_in(graph: Graph, facts: Tensor) -> Tensor:
    """Return the ``(m, 2)`` nodes that facts join in a graph, but for the facts of an entity that it lacks."""
    heads, relations, tails = facts[(facts != NEW).all(dim=1)].T
    return torch.stack([heads, graph.tail_nodes(relations, tails)], dim=1)


def _vector_states(model: Model, num_entities: int) -> Tensor:
    """Return the :class:`Vector` of each of a model's entities."""
    states = model.ranker.knowledge.vectors if isinstance(model, RankedModel) else None
    return torch.full((num_entities,), Vector.TRAINED, dtype=torch.uint8) if states is None else states


def updated_model(model: Model, graph: Graph, revision: Revision, alters_known: bool = True) -> Model:
    """Return a model that answers from the revised facts.

    Where the evidence can answer alone, the vector of an entity whose facts have changed is distrusted, and otherwise
    it is fitted anew.

    :param graph: the facts that the model knows.
    :param alters_known: False if the new entities are mere copies of rows, whose links say nothing of their other ends.
    """
    training = revision.training
    origins = revision.origins
    trained = embedding_of(model)
    distrusts = _does_without_vectors(model)
    if isinstance(trained, QueryModel):
        embedding: Model = carried_over(trained, training, origins)
    elif distrusts:
        embedding = stock_carried_over(trained, origins)
    else:
        raise InputError(
            f"The facts of a stock {type(trained).__name__} can change only if it has evidence for every kind of "
            "query. Make the predictor with Predictor.from_result(result, dataset), or train it again."
        )
    schema = graph_of(embedding, training).schema
    losses = _now(_count_facts(revision.lost, graph.schema), origins, 0)
    changes = losses + _count_facts(revision.gained, schema)
    if not alters_known:
        changes[origins != NEW] = 0
    vectors = _now(_vector_states(model, graph.schema.num_entities), origins, Vector.ABSENT)
    is_moved = (changes > 0) & (changes * _FACTS_PER_CHANGE >= _count_facts(training.mapped_triples, schema))
    vectors[is_moved & (vectors == Vector.TRAINED)] = Vector.DISTRUSTED
    if isinstance(embedding, QueryModel) and distrusts:
        _fold_in_newcomers(embedding, revision, vectors)
    elif isinstance(embedding, QueryModel):
        _fit_anew(embedding, revision, is_moved, losses)
        vectors.clamp_max_(Vector.DISTRUSTED)

    def remake(ranker: Ranker, knowledge: Knowledge) -> Ranker:
        before = ranker.knowledge.graph
        _take_over_counts(knowledge.graph, before, revision)
        moves = Origins.between(before.schema, knowledge.graph.schema, origins)
        return ranker.updated(knowledge._replace(vectors=vectors), moves)

    return with_evidence_of(model, embedding, training, remake)
