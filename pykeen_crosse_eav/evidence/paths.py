"""The confidence of the one- and two-step paths between two nodes."""

import functools

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.paths import SMOOTHING
from ..graph.queries import HEAD, LINK_TASK, RELATION_TASK, TAIL, TASKS, Queries
from ..kernels.passes import log_scaled_
from ..kernels.paths import follow_rules
from ..kernels.segments import Segments
from .cases import Case, Ground
from .grounds import path_grounds
from .source import Features, Linear, Source

#: Rules of less confidence add next to nothing, and are those that pass through hubs and cost most.
_LEAST_CONFIDENCE = 0.002
#: The confidence below which the feature fades. A value has fewer competitors than an entity, and needs more.
_LINK_UNIT = 0.03
_VALUE_UNIT = 0.1
#: The search for the paths between two given entities takes at most so many steps.
_MAX_STEPS = 2000


class Paths(Source):
    """Gives ``log(1 + c / unit)``, where c is the root of the sum of the squared confidences of the paths.

    That norm lies between the best path's confidence and the sum of all: paths are not independent witnesses.
    """

    name = "paths"
    tasks = TASKS
    linear = {"confidence": Linear(prior=0.6, nominees=32)}  # noqa: RUF012

    @functools.cached_property
    def _rules(self) -> tuple[Segments, Tensor]:
        """For each label, the patterns that count, and their squared confidences."""
        paths = self.graph.paths
        confidences = paths.hits / (paths.trials + SMOOTHING)
        kept = confidences >= _LEAST_CONFIDENCE
        return paths.rules.keep(kept), confidences[kept].square()

    @functools.cached_property
    def _rules_by_pattern(self) -> tuple[Segments, scipy.sparse.csr_array]:
        """The sorted patterns, and patterns × relations with the squared confidences. A last row is empty."""
        rules, squares = self._rules
        labels = rules.rows()
        forward = labels % 2 == 0
        patterns, rows = rules.items[forward].unique(return_inverse=True)
        shape = (len(patterns) + 1, self.graph.schema.num_relations)
        entries = (squares[forward].numpy(), (rows.numpy(), (labels[forward] // 2).numpy()))
        return Segments.from_matrix(patterns.unsqueeze(0)), scipy.sparse.csr_array(entries, shape=shape)

    def survey(self, queries: Queries) -> Features:
        squares = self._between(queries) if queries.task == RELATION_TASK else self._from_anchors(queries)
        unit = _LINK_UNIT if queries.task == LINK_TASK else _VALUE_UNIT
        np.sqrt(squares.numpy(), out=squares.numpy())  # Torch takes eight times as long for a zero.
        return {"confidence": log_scaled_(squares, unit)}

    def _from_anchors(self, queries: Queries) -> Tensor:
        paths = self.graph.paths
        return follow_rules(paths.fans, paths.stop, *self._rules, queries.anchors, queries.labels, queries.nodes)

    def _between(self, queries: Queries) -> Tensor:
        patterns, squares = self._rules_by_pattern
        found = self.graph.paths.between(queries.triples[:, HEAD], queries.triples[:, TAIL], _MAX_STEPS).patterns
        is_rule = torch.isin(found.items, patterns.items)
        rows = torch.searchsorted(patterns.items, found.items).masked_fill_(~is_rule, len(patterns.items))
        entries = (np.ones(len(rows), dtype=np.float32), rows.numpy(), found.offsets.numpy())
        counts = scipy.sparse.csr_array(entries, shape=(len(queries), squares.shape[0]))
        return torch.from_numpy((counts @ squares).toarray()).index_select(1, queries.candidates)

    def grounds(self, case: Case) -> list[Ground]:
        return path_grounds(case)
