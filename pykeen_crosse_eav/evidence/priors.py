"""How usual a candidate is, whatever the query."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..graph.queries import HEAD, RELATION_TASK, TAIL, TASKS, Queries
from ..io.account import counted
from ..kernels.passes import log_scaled_
from .cases import Case, Ground, Telling
from .grounds import NAMED, usual_ground
from .source import Features, Linear, Source, kept_by_label


def tell_ends(case: Case) -> Telling:
    """Say how usual a relation is at both ends."""
    start, label, end = case.edge
    naming = case.naming
    onward = [(start, label, other) for other in case.edges.ends_of(start, label).tolist() if other != end]
    inward = [(other, label, end) for other in case.others.tolist()]
    relation = naming.relation(label)
    text = f"{naming.node(start)} has {relation} in {counted(len(onward), 'other fact')}, and {naming.node(end)} is the"
    text += f" {relation} in {len(inward):,}, of {int(case.graph.paths.label_sizes[label]) - case.is_known:,} in all"
    return Telling("usual", "how usual it is", text, onward[:NAMED] + inward[:NAMED])


def _are_zero(counts: Tensor) -> Tensor:
    return torch.from_numpy((counts.numpy() == 0).astype(np.float32))


def _of_counts(counts: Tensor) -> Features:
    """Describe how often candidates answer a relation. The counts are overwritten."""
    unused = _are_zero(counts)
    return {"count": log_scaled_(counts), "unused": unused}


def _of_degrees(degrees: Tensor) -> Features:
    return {"degree": degrees.log1p(), "isolated": _are_zero(degrees)}


class Priors(Source):
    """Counts a candidate's facts: all of them, and those in which it answers this relation.

    A candidate that has no such fact yet may be the likelier one: a person who has a birthplace needs no other.
    """

    name = "priors"
    tasks = TASKS
    linear = dict.fromkeys(("unused", "degree", "isolated", "of_head", "of_tail"), Linear())
    linear["count"] = Linear(is_log_base_rate=True)

    def survey(self, queries: Queries) -> Features:
        if queries.task == RELATION_TASK:
            return self._of_relations(queries)
        labels, rows = queries.labels.unique(return_inverse=True)
        counts = torch.from_numpy(np.stack([self._answer_counts(label) for label in labels.tolist()]))
        if queries.hides:
            own = (queries.nodes == queries.hidden_nodes.unsqueeze(1)).float()
            degrees = self.graph.paths.degrees[queries.nodes]
            return _of_counts((counts[rows] - own).clamp_min(0)) | _of_degrees((degrees - own).clamp_min(0))
        features = _of_counts(counts)
        if len(labels) > 1:
            features = {name: feature.index_select(0, rows) for name, feature in features.items()}
        features |= self._degree_features(int(queries.attributes[0]))
        return {name: feature.expand(len(queries), -1) for name, feature in features.items()}

    def _nodes(self, attribute: int) -> Tensor:
        """Return the nodes of an attribute's values, or for -1 those of the entities that can answer a link."""
        schema = self.graph.schema
        if attribute < 0:
            return schema.link_entities
        return self.graph.tail_nodes(schema.attribute_relations[attribute], schema.domain(attribute))

    @functools.cached_property
    def _degree_features(self) -> Callable[[int], Features]:
        """Gives the features of the degrees of :meth:`_nodes`."""
        degrees = self.graph.paths.degrees
        return functools.cache(lambda attribute: _of_degrees(degrees[self._nodes(attribute)].float()))

    @functools.cached_property
    def _answer_counts(self) -> Callable[[int], Tensor]:
        """Gives how often each candidate is at the end of an edge of a label."""
        schema = self.graph.schema

        def counts(label: int) -> Tensor:
            attribute = int(schema.attribute_of[label // 2])
            if attribute >= 0:
                return self._count(self._nodes(attribute), torch.tensor(label ^ 1)).float()
            sizes = self.graph.paths.sizes_of(label ^ 1)
            return sizes if len(sizes) == len(schema.link_entities) else sizes.index_select(0, schema.link_entities)

        return kept_by_label(counts, schema.num_entities)

    def _count(self, nodes: Tensor, labels: Tensor) -> Tensor:
        nodes, labels = torch.broadcast_tensors(nodes, labels)
        return self.graph.paths.ends_of(nodes.flatten(), labels.flatten()).counts.view(nodes.shape)

    def _of_relations(self, queries: Queries) -> Features:
        labels = 2 * queries.candidates
        return {
            "count": self.graph.paths.label_sizes[labels].log1p().expand(len(queries), -1),
            "of_head": self._count(queries.triples[:, HEAD, None], labels).log1p(),
            "of_tail": self._count(queries.triples[:, TAIL, None], labels + 1).log1p(),
        }

    def grounds(self, case: Case) -> list[Ground]:
        if case.task == RELATION_TASK:
            return [Ground("usual", None, functools.partial(tell_ends, case))]
        return [usual_ground(case, case.leads["priors.count"])]
