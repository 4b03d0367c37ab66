"""How near a candidate lies, by random walks over facts of any kind."""

import torch
from torch import Tensor

from ..graph.queries import LINK_TASK, Queries
from ..kernels.passes import log_scaled_
from ..kernels.tokens import Asked
from ..kernels.walks import walk_chances
from .cases import Case, Ground
from .grounds import nearness_grounds
from .source import Features, Linear, Source

_LONGEST = 4
#: A step follows at most so many edges. The features fade at the chance that one of them has.
_BUDGET = 32768


class Walks(Source):
    """Gives the chance that a walk from the query's entity is at the candidate after two, three and four steps."""

    name = "walks"
    tasks = (LINK_TASK,)
    linear = {"any": Linear(nominees=32)}  # noqa: RUF012

    def survey(self, queries: Queries) -> Features:
        asked = Asked(queries.anchors, queries.labels, queries.hidden_nodes)
        chances = walk_chances(self.graph.paths.neighbours, asked, queries.nodes, _LONGEST, _BUDGET)
        totals = torch.from_numpy(chances.numpy().sum(axis=0))
        return {"any": log_scaled_(totals, 1 / _BUDGET), "_steps": chances}

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        places = shortlist.clamp_min(0)
        degrees = self.graph.paths.degrees[queries.nodes[places]].clamp_min(1)
        chances = surveyed["_steps"].gather(2, places.expand(_LONGEST - 1, -1, -1)) * _BUDGET
        features = {f"{steps}_steps": chance.log1p() for steps, chance in enumerate(chances, start=2)}
        # The walk back has this chance, but for a factor. It does not favour hubs.
        return features | {"back": (chances.sum(dim=0) / degrees).log1p()}

    def grounds(self, case: Case) -> list[Ground]:
        return nearness_grounds(case, case.leads["walks.any"])
