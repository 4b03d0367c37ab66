"""Whether a candidate is the query's own entity."""

import functools

import torch
from torch import Tensor

from ..graph.origins import places_among
from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, Queries
from ..kernels.passes import zeros
from .cases import Case, Ground, Telling
from .grounds import percent
from .source import Features, Linear, Source


class Loops(Source):
    """Gives the query's own entity the log of the share of the relation's links that lead back to their head."""

    name = "loops"
    tasks = (LINK_TASK,)
    linear = {"share": Linear(prior=0.5)}  # noqa: RUF012

    @functools.cached_property
    def _log_shares(self) -> Tensor:
        links = self.graph.links
        count = functools.partial(torch.bincount, minlength=self.graph.schema.num_relations)
        loops = links[links[:, HEAD] == links[:, TAIL]]
        return ((count(loops[:, RELATION]) + 1) / (count(links[:, RELATION]) + 1)).log()

    def survey(self, queries: Queries) -> Features:
        places = places_among(queries.candidates, queries.anchors)
        rows = (places >= 0).nonzero()[:, 0]
        shares = zeros(*queries.known.shape)
        shares[rows, places[rows]] = self._log_shares[queries.triples[rows, RELATION]]
        return {"share": shares}

    def grounds(self, case: Case) -> list[Ground]:
        start, label, end = case.edge
        share = percent(float(self._log_shares[label // 2].exp()))
        text = f"It is the query's own entity, as in {share} of the facts of {case.naming.relation(label)}"
        return [Ground("loop", None, lambda: Telling("usual", "itself", text))] if start == end else []
