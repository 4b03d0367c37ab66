"""The networks of version-1 models that also have AC or CRA. No new model uses them.

Such a model applies the paper's formula to a weighted mean of the embedding's and the network's scores, which is no
sum of one term for each. So the result is a feature of its own, ``blend``.
"""

from typing import Any

import torch
from torch import Tensor

from ..graph.queries import Queries
from ..kernels.segments import SameLists
from .relation_network import RelationNetwork
from .source import Features, Knowledge, Linear
from .value_network import ValueNetwork

_LINEAR = {"score": Linear(), "blend": Linear()}


class BlendedValueNetwork(ValueNetwork):
    """Also gives AC's score of the weighted mean."""

    name = "blended_value_network"
    memorises = True
    linear = _LINEAR
    #: The network's weight in the mean.
    share: Tensor

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        self.register_buffer("share", torch.zeros(()))

    def survey(self, queries: Queries) -> Features:
        model: Any = self.knowledge.embedding
        scores = super().survey(queries)["score"]
        facts = (queries.anchors, queries.attributes, SameLists.of(queries.pairs, len(queries)))
        own = model.score_pairs(*facts)
        blend = model.attribute_correlations.adjust(own.lerp(scores.view(-1).to(own), float(self.share)), *facts)
        return {"score": scores, "blend": blend.view(scores.shape).cpu()}


class BlendedRelationNetwork(RelationNetwork):
    """Also gives CRA's score of the weighted mean."""

    name = "blended_relation_network"
    memorises = True
    linear = _LINEAR
    #: The network's weight in the mean.
    share: Tensor

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        self.register_buffer("share", torch.zeros(()))

    def survey(self, queries: Queries) -> Features:
        model: Any = self.knowledge.embedding
        scores = super().survey(queries)["score"]
        relations = queries.candidates * (1 + model.use_inverse_triples)
        mean = model.score_r(queries.triples[:, ::2], relations=relations).cpu().lerp(scores, float(self.share))
        blend = model.relation_correlations.adjust(mean, queries.triples, relations.expand(len(queries), -1))
        return {"score": scores, "blend": blend}
