"""Whether a candidate is linked to the query's entity already."""

import torch
from torch import Tensor

from ..graph.queries import LINK_TASK, VALUE_TASK, Queries
from ..kernels.known import equal_ranges
from ..kernels.segments import Segments
from .cases import Case, Ground, Telling
from .grounds import NAMED, listed
from .source import Features, Source


class LinkedAlready(Source):
    """Counts the facts that join the two in another way than the one that is asked for."""

    name = "linked"
    tasks = (LINK_TASK, VALUE_TASK)

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        neighbours = self.graph.paths.neighbours
        nodes = queries.nodes_at(shortlist)
        anchors = queries.anchors.repeat_interleave(shortlist.shape[1])
        starts, stops = equal_ranges(Segments(neighbours.nodes, neighbours.offsets), anchors, nodes.flatten())
        is_asked = queries.known.gather(1, shortlist.clamp_min(0)) | (nodes == queries.hidden_nodes.unsqueeze(1))
        others = (stops - starts).view(shortlist.shape) - is_asked.long()
        return {"facts": torch.log1p(others.clamp_min(0))}

    def grounds(self, case: Case) -> list[Ground]:
        start, label, end = case.edge
        labels = case.edges.labels_of(start)[case.edges.ends[case.edges.of(start)] == end]
        edges = [(start, own, end) for own in labels.tolist() if own != label]
        if not edges:
            return []
        text = f"The two are joined already, as {listed(map(case.naming.statement, edges[:NAMED]))}"
        cause = ("rule", *edges[0][1:])  # The fact makes one part, whether as a rule, a path or a link.
        return [Ground(cause, None, lambda: Telling("linked", "linked already", text, edges))]
