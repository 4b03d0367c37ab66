"""How usual a candidate is, whatever the query."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from ..graph.queries import HEAD, RELATION_TASK, TAIL, TASKS, Queries
from ..io.account import counted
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
        counts = torch.stack([self._answer_counts(label) for label in labels.tolist()])
        degrees = self.graph.paths.degrees.index_select(0, queries.nodes).unsqueeze(0)
        if queries.hides:
            own = (queries.nodes == queries.hidden_nodes.unsqueeze(1)).long()
            counts = (counts[rows] - own).clamp_min(0)
            degrees = (degrees - own).clamp_min(0)
            rows = torch.arange(len(queries))
        return {
            "count": counts.log1p().index_select(0, rows),
            "unused": (counts == 0).float().index_select(0, rows),
            "degree": degrees.log1p().expand(len(queries), -1),
            "isolated": (degrees == 0).float().expand(len(queries), -1),
        }

    @functools.cached_property
    def _answer_counts(self) -> Callable[[int], Tensor]:
        """Gives how often each candidate is at the end of an edge of a label."""
        schema = self.graph.schema

        def counts(label: int) -> Tensor:
            attribute = int(schema.attribute_of[label // 2])
            if attribute < 0:
                return self.graph.paths.sizes_of(label ^ 1).index_select(0, schema.link_entities)
            nodes = self.graph.tail_nodes(torch.tensor(label // 2), schema.domain(attribute))
            return self._count(nodes, torch.tensor(label ^ 1)).float()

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
