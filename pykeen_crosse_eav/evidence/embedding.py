"""The embedding's own score."""

import functools

import numpy as np
import torch
from pykeen.models import Model
from torch import Tensor

from ..errors import NaNScoreError
from ..graph.queries import LINK_TASK, RELATION_TASK, TASKS, VALUE_TASK, Queries
from ..graph.routes import Edge
from ..kernels.passes import filled
from ..models.links import TARGETS
from ..models.similarity import Embeddings, numbers_per_score
from .cases import Case, Ground, Telling
from .grounds import NAMED, likeness, listed
from .source import Features, Linear, Source, Vector

#: A model is asked for so many numbers at once, which bounds what a stock interaction broadcasts.
_MAX_NUMBERS = 2**25
#: An explanation seeks analogies among so many entities.
_MAX_COMPARED = 512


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
    unknown = filled(scores, queries.known, lowest)
    listed = scores.gather(1, shortlist.clamp_min(0))
    competing = unknown.gather(1, shortlist.clamp_min(0)).masked_fill_(shortlist < 0, lowest)
    ahead = torch.searchsorted(competing.neg_().sort(dim=1).values, -listed)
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

    @functools.cached_property
    def _vectors(self) -> Embeddings:
        return Embeddings(self.knowledge.embedding)

    def _nearest(self, node: int, among: np.ndarray, label: int) -> list[int]:
        among = among[:: -(-len(among) // _MAX_COMPARED)]
        vectors = self._vectors.entities(label // 2, torch.from_numpy(np.append(among, node)))
        distances = (vectors[:-1] - vectors[-1]).square_().sum(dim=1).numpy()
        return among[np.argsort(distances, kind="stable")[:NAMED]].tolist()

    def _tell(self, case: Case, lead: float) -> Telling:
        """Give CrossE's analogies: similar entities that have the answer, or else similar answers."""
        start, label, end = case.edge
        naming = case.naming
        text = f"The embedding {'favours it' if lead > 0 else 'speaks against it'}"
        answers = case.edges.ends_of(start, label)
        answers = answers[answers != end]
        edges: list[Edge] = []
        if lead > 0 and len(case.others):
            analogies, edges = likeness(case, self._nearest(start, case.others, label))
            text += f", as it places {naming.node(start)} near others that have the answer: {analogies}"
        elif lead > 0 and len(answers) and case.task != VALUE_TASK:
            edges = [(start, label, other) for other in self._nearest(end, answers, label)]
            text += f", as it places {naming.node(end)} near {listed(naming.node(edge[2]) for edge in edges)}"
            text += f", and {naming.statement(edges[0])}"
        return Telling("embedding", "the embedding", text, edges)

    def grounds(self, case: Case) -> list[Ground]:
        lead = case.leads["embedding.score"]
        return [Ground("embedding", lead, functools.partial(self._tell, case, lead))]
