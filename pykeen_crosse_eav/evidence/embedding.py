"""The embedding's own score."""

import torch
from pykeen.models import Model
from torch import Tensor

from ..errors import NaNScoreError
from ..graph.queries import LINK_TASK, RELATION_TASK, TASKS, Queries
from ..models.links import TARGETS
from ..models.similarity import numbers_per_score
from .source import Features, Linear, Source, Vector

#: A model is asked for so many numbers at once, which bounds what a stock interaction broadcasts.
_MAX_NUMBERS = 2**25


def score_candidates(model: Model, queries: Queries) -> Tensor:
    """Return any model's ``(b, n)`` scores of the candidates, on the CPU."""
    ids = queries.candidates
    if queries.task == RELATION_TASK and model.use_inverse_triples:
        ids = 2 * ids
    takes_all = queries.task == LINK_TASK  # To score all entities spares a copy of their vectors.
    width = model.num_entities if takes_all else len(ids)
    asked = None if takes_all else ids.to(model.device)
    with torch.no_grad():
        parts = [
            model.predict(triples, TARGETS[queries.column], ids=asked).float().cpu()
            for triples in queries.triples.split(max(1, _MAX_NUMBERS // (width * numbers_per_score(model))))
        ]
    scores = parts[0] if len(parts) == 1 else torch.cat(parts)
    if scores.amax().isnan():
        raise NaNScoreError("The model scored NaN. If training diverged, lower the learning rate.")
    return scores if scores.shape[1] == len(ids) else scores.index_select(1, ids)


def standing(scores: Tensor, queries: Queries, shortlist: Tensor) -> Features:
    """Tell how the shortlist stands among the unknown candidates: by its share of their softmax, and by its rank."""
    lowest = torch.finfo(scores.dtype).min
    unknown = scores.masked_fill(queries.known, lowest)
    listed = scores.gather(1, shortlist.clamp_min(0))
    rivals = unknown.gather(1, shortlist.clamp_min(0)).masked_fill_(shortlist < 0, lowest)
    ahead = torch.searchsorted(rivals.neg_().sort(dim=1).values, -listed)
    return {"share": (listed - unknown.logsumexp(dim=1, keepdim=True)).clamp_max_(0), "rank": -ahead.log1p()}


class EmbeddingScore(Source):
    """The score of the embedding, which may be any PyKEEN model."""

    name = "embedding"
    tasks = TASKS
    linear = {"score": Linear(prior=1.5, nominees=80)}  # noqa: RUF012
    memorises = True

    def survey(self, queries: Queries) -> Features:
        if self.graph.has_guests:
            return {"score": self._stand_in(queries).repeat(len(queries), 1)}
        scores = score_candidates(self.knowledge.embedding, queries)
        if queries.task == RELATION_TASK:
            # Between an entity and a mere value no link has a score. The ranker bars them all in the end.
            return {"score": scores.nan_to_num_(neginf=0)}
        if self.knowledge.vectors is not None:
            is_absent = self.knowledge.vectors == Vector.ABSENT
            has_vector = ~is_absent[queries.candidates]
            if has_vector.any() and not has_vector.all():
                scores = scores.where(has_vector, scores[:, has_vector].mean(dim=1, keepdim=True))
            scores[is_absent[queries.anchors]] = self._stand_in(queries)
        return {"score": scores}

    def _stand_in(self, queries: Queries) -> Tensor:
        """Return ``(n,)`` scores for an entity without a vector. They have no weight, but they nominate."""
        return self.graph.paths.degrees[queries.nodes].log1p()

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        return standing(surveyed["score"], queries, shortlist)
