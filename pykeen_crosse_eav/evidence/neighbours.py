"""The vote of the entities that are most like the query's."""

import functools

import numpy as np
import torch
from torch import Tensor

from ..graph.holders import are_in
from ..graph.queries import LINK_TASK, VALUE_TASK, Queries
from ..kernels.passes import log_scaled_
from ..kernels.tokens import Asked, vote_of_nearest
from .cases import Case, Ground, Telling
from .grounds import NAMED, likeness
from .source import Features, Linear, Source

_VOTERS = 32
#: A query visits about so many holders of its entity's tokens. Values are asked for in bulk, and get fewer.
_BUDGETS = {LINK_TASK: 16384, VALUE_TASK: 8192}
#: The share of the vote below which the feature fades.
_UNIT = 0.02


class Neighbours(Source):
    """Gives a candidate's share of the vote of the entities whose facts, weighted by idf, have the greatest cosine."""

    name = "neighbours"
    tasks = (LINK_TASK, VALUE_TASK)
    linear = {"vote": Linear(nominees=24)}  # noqa: RUF012

    @functools.cached_property
    def _weights(self) -> tuple[Tensor, Tensor]:
        """Each token's squared idf, and the length of each node's vector of them."""
        paths = self.graph.paths
        squares = (self.graph.schema.num_entities / paths.fan_sizes.clamp_min(1)).log1p().square()
        lengths = torch.segment_reduce(squares[paths.tokens], "sum", lengths=paths.degrees, unsafe=True)
        return squares, lengths.sqrt()

    def survey(self, queries: Queries) -> Features:
        paths = self.graph.paths
        asked = Asked(queries.anchors, queries.labels, queries.hidden_nodes)
        budget = _BUDGETS[queries.task]
        votes = vote_of_nearest(paths.fans, paths.tokens, *self._weights, asked, queries.nodes, _VOTERS, budget)
        return {"vote": log_scaled_(votes, _UNIT)}

    def _likes(self, case: Case) -> list[int]:
        """Return those with the answer that are most like the entity, by its rarest tokens."""
        squares, lengths = (part.numpy() for part in self._weights)
        tokens = case.rules.tokens[np.argsort(case.edges.token_sizes[case.rules.tokens], kind="stable")]
        sizes = case.edges.token_sizes[tokens]
        count = max(1, sizes.cumsum().searchsorted(_BUDGETS[case.task]))
        met = case.edges.all_holders(tokens[:count])
        weights = squares[tokens[:count]].repeat(sizes[:count])
        has_answer = are_in(met, case.others)
        likes, places = np.unique(met[has_answer], return_inverse=True)
        cosines = np.bincount(places, weights[has_answer]) / lengths[likes]
        return likes[np.argsort(-cosines, kind="stable")[:NAMED]].tolist()

    def _tell(self, case: Case, lead: float) -> Telling | None:
        start, label, end = case.edge
        subject = f"The entities whose facts are most like those of {case.naming.node(start)}"
        if lead < 0:
            return Telling("similar", "similar entities", f"{subject} seldom {case.naming.predicate(label, end, True)}")
        if not (likes := self._likes(case)):
            return None
        text, edges = likeness(case, likes)
        return Telling("similar", "similar entities", f"{subject} vote for it: {text}", edges)

    def grounds(self, case: Case) -> list[Ground]:
        lead = case.leads["neighbours.vote"]
        return [Ground("similar", lead, functools.partial(self._tell, case, lead))]
