"""The sources and their combiners: all that makes the final score."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..evidence.catalogue import saved_source
from ..evidence.embedding import score_candidates
from ..evidence.source import Knowledge, Source, Vector
from ..graph.guests import GuestGraph
from ..graph.origins import Origins
from ..graph.queries import RELATION_TASK, VALUE_TASK, Queries
from ..kernels.passes import filled
from .combiner import BLIND, FINAL, Combiner
from .learning import members_blind_to
from .measuring import Measured, linear_features, measure, measure_everywhere
from .terms import Terms, lead_of, mean_of, typical_shares


class Ranker(nn.Module):
    """Scores queries by all the evidence. It stays on the CPU, wherever the embedding goes.

    A task that had no held-out fact has no combiner, and keeps the embedding's score.
    """

    def __init__(
        self, knowledge: Knowledge, sources: Iterable[Source], combiners: Mapping[str, Combiner], normalises: bool
    ) -> None:
        """``normalises`` shifts each query's scores to logs of a softmax, so that they compare between queries."""
        super().__init__()
        self.knowledge = knowledge
        self.sources: Any = nn.ModuleDict({source.name: source for source in sources})
        self.combiners: Any = nn.ModuleDict(combiners)
        self.normalises = normalises
        self.register_buffer("vectors", knowledge.vectors)  # So they are saved, and loaded in place.
        self.eval()

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def without_folds(self) -> Ranker:
        """Return the ranker that serves new queries."""
        combiners = {task: combiner.kept() for task, combiner in self.combiners.items()}
        return Ranker(self.knowledge, self.sources.values(), combiners, self.normalises)

    def retrained(self, knowledge: Knowledge, epochs: int) -> Ranker:
        """Return a ranker with the same combiners, whose sources are trained anew on other facts."""
        sources = [type(source)(knowledge) for source in self.sources.values()]
        for source in sources:
            source.learn(epochs)
        return Ranker(knowledge, sources, self.combiners, self.normalises)

    def updated(self, knowledge: Knowledge, origins: Origins) -> Ranker:
        """Return a ranker with the same weights, whose sources know other facts."""
        sources = [type(source)(knowledge) for source in self.sources.values()]
        for source in sources:
            source.adopt(self.sources[source.name], origins)
        return Ranker(knowledge, sources, self.combiners, self.normalises)

    def serves_guests(self, task: str) -> bool:
        """Tell whether a task can be scored without the embedding, which has no vectors for guests."""
        if task not in self.combiners:
            return False
        combiner = self.combiners[task]
        slopes = combiner.slopes[BLIND, 0] * combiner.uses[BLIND, 0, : len(combiner.linear)]
        weighed = {name.split(".")[0] for name, slope in zip(combiner.linear, slopes, strict=True) if slope}
        return bool(weighed) and not any(self.sources[name].memorises for name in weighed)

    def hosting(self, guests: GuestGraph) -> Ranker:
        """Return a ranker with the same weights and counts, which scores guests by the member ``BLIND``."""
        sources = [source.hosting(guests) for source in self.sources.values()]
        return Ranker(self.knowledge._replace(graph=guests), sources, self.combiners, self.normalises)

    @property
    def description(self) -> dict[str, Any]:
        """The JSON data that :meth:`from_description` makes the ranker of, but for its state."""
        combiners = {task: combiner.arguments for task, combiner in self.combiners.items()}
        flags = {"normalises": self.normalises, "is_updated": self.knowledge.vectors is not None}
        return {"sources": list(self.sources), "combiners": combiners, **flags}

    @classmethod
    def from_description(cls, knowledge: Knowledge, description: Mapping[str, Any]) -> Self:
        """Make a ranker whose state is about to be loaded."""
        if description.get("is_updated"):
            knowledge = knowledge._replace(vectors=torch.zeros(knowledge.graph.schema.num_entities, dtype=torch.uint8))
        sources = [saved_source(name)(knowledge) for name in description["sources"]]
        combiners = {task: Combiner(**arguments) for task, arguments in description["combiners"].items()}
        return cls(knowledge, sources, combiners, description["normalises"])

    def score(self, queries: Queries, cross_fitted: bool = False) -> Tensor:
        """Return the ``(b, n)`` final scores.

        :param cross_fitted: score each query by a member of the combiner that has seen none of its answers.
        """
        if queries.task not in self.combiners:
            return self._finished(score_candidates(self.knowledge.embedding, queries), queries)
        members = members_blind_to(queries) if cross_fitted else self.members_for(queries)
        scores = self.combiners[queries.task].score(self._measure(queries), queries.labels, members)
        return self._finished(scores, queries)

    def _finished(self, scores: Tensor, queries: Queries) -> Tensor:
        if self.normalises:
            scores -= _log_total(scores, queries)
        if queries.task == RELATION_TASK:  # No link ends at a mere value.
            scores[~queries.graph.schema.is_linkable[queries.triples[:, ::2]].all(dim=1)] = -torch.inf
        return scores

    def _measure(self, queries: Queries) -> Measured:
        combiner = self.combiners[queries.task]
        used = {name.split(".")[0] for name in combiner.linear + combiner.listed}
        sources = [source for name, source in self.sources.items() if name in used]
        return (measure if combiner.listed else measure_everywhere)(sources, queries)

    def dissect(self, queries: Queries) -> tuple[Tensor, Callable[[Tensor], Terms]]:
        """Return the final scores, and a function that takes those at ``(b, p)`` places among the candidates apart."""
        combiner = dict(self.combiners).get(queries.task)
        members = self.members_for(queries)
        if combiner is None:
            scores = self.score(queries)
            features = {"embedding.score": scores.nan_to_num(neginf=0)}
        else:
            measured = self._measure(queries)
            scores = self._finished(combiner.score(measured, queries.labels, members), queries)
            features = measured.everywhere

        linear = linear_features(self.sources.values())
        base_rates = [name for name in features if name in linear and linear[name].is_log_base_rate]

        def take_apart(places: Tensor) -> Terms:
            shares = typical_shares(queries, scores, next((features[name] for name in base_rates), None))
            leads = {name: lead_of(feature, places, shares) for name, feature in features.items()}
            terms = leads
            if combiner is not None:
                terms = combiner.terms(measured, queries.labels, members, places, shares, leads)
            weights: dict[str, Tensor] = {}
            for name, term in terms.items():
                source = name.split(".")[0]
                weights[source] = weights.get(source, 0) + term
            return Terms(weights, mean_of(scores.nan_to_num(neginf=0), shares)[:, 0], leads)

        return scores, take_apart

    def members_for(self, queries: Queries) -> Tensor:
        """Return each query's member of the combiner: ``BLIND`` where the embedding knows other facts of its entity."""
        is_blind = torch.full((len(queries),), queries.hides or queries.graph.has_guests)
        vectors = self.knowledge.vectors
        if vectors is not None and not is_blind.all() and self.serves_guests(queries.task):
            given = queries.triples[:, ::2] if queries.task == RELATION_TASK else queries.anchors.unsqueeze(1)
            is_blind = (vectors[given] != Vector.TRAINED).any(dim=1)
        return torch.where(is_blind, BLIND, FINAL)


def _log_total(scores: Tensor, queries: Queries) -> Tensor:
    """Return the ``(b, 1)`` log-sums over the unknown candidates. A known answer counts where no other can be true."""
    if queries.task == VALUE_TASK and not queries.graph.schema.multi_valued[queries.attributes[0]]:
        return scores.logsumexp(dim=1, keepdim=True)
    known = queries.known.numpy()
    barred = torch.from_numpy(known & ~known.all(axis=1, keepdims=True))
    return filled(scores, barred, -torch.inf).logsumexp(dim=1, keepdim=True)
