"""What the sources share that fit one classifier for each relation with few answers."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..graph.graph import Graph, incidence
from ..graph.guests import GuestGraph
from ..graph.origins import Origins, places_among
from ..graph.queries import LINK_TASK, RELATION, TAIL, VALUE_TASK, Queries, fold_of
from ..kernels.passes import zeros
from .descriptions import host_of
from .source import Features, Source

#: A classifier tells so many of a relation's commonest tails apart. They must make up this share of its facts.
_MAX_TAILS = 128
_COVERED = 0.5
#: A known fact is judged by a classifier that is fitted without one of so many folds of the entities.
_FOLDS = 4
_ALL = -1

#: What is saved of one classifier. ``tails`` and ``tokens`` hold the ids of entities.
State = dict[str, np.ndarray]
#: Gives the ``(b, t)`` features of a classifier's tails for ``(b,)`` entities of a graph, or guests.
Classify = Callable[[Graph, np.ndarray], dict[str, np.ndarray]]


class Examples(NamedTuple):
    """The known answers of one relation."""

    relation: int
    #: The ``(t,)`` ids of the tails, and entities × tails with 1 for each fact.
    tails: np.ndarray
    answers: scipy.sparse.csr_array

    @property
    def holders(self) -> np.ndarray:
        """The entities that have one of the tails, in a shuffled order."""
        return np.random.default_rng(0).permutation(np.flatnonzero(np.diff(self.answers.indptr)))


class Classifiers(Source, ABC):
    """Scores the tails of each relation that has few. Any other query gets zeros."""

    tasks: ClassVar[tuple[str, ...]] = (LINK_TASK, VALUE_TASK)

    @abstractmethod
    def fit(self, examples: Examples) -> State:
        """Return the classifier of a relation. It must come out the same each time."""

    @abstractmethod
    def prepare(self, state: State, examples: Examples) -> Classify:
        """Make a classifier ready to answer."""

    @functools.cached_property
    def _facts(self) -> dict[int, Tensor]:
        triples = host_of(self.graph).triples
        triples = triples[triples[:, RELATION].argsort(stable=True)]
        relations, sizes = triples[:, RELATION].unique_consecutive(return_counts=True)
        return dict(zip(relations.tolist(), triples.split(sizes.tolist()), strict=True))

    @functools.cached_property
    def tails_to_learn(self) -> dict[int, np.ndarray]:
        """The commonest tails of each target, or of each relation, that has few."""
        found = {}
        for relation in host_of(self.graph).targets or self._facts:
            is_link = self.graph.schema.attribute_of[relation] < 0
            if relation not in self._facts or (is_link and LINK_TASK not in self.tasks):
                continue
            tails, counts = np.unique(self._facts[relation][:, TAIL].numpy(), return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MAX_TAILS]
            if len(common) > 1 and counts[common].sum() >= _COVERED * counts.sum():
                found[relation] = np.sort(tails[common])
        return found

    def examples(self, relation: int, tails: np.ndarray, fold: int = _ALL) -> Examples:
        """Return a relation's facts with these tails, but for those of one fold's entities."""
        facts = self._facts.get(relation, torch.empty(0, 3, dtype=torch.long))
        order = torch.from_numpy(tails.argsort())
        places = places_among(torch.from_numpy(tails)[order], facts[:, TAIL].contiguous())
        kept = (places >= 0) & (fold_of(facts[:, 0], _FOLDS) != fold)
        shape = (self.graph.schema.num_entities, len(tails))
        return Examples(relation, tails, incidence(facts[kept, 0], order[places[kept]], shape).sign())

    def learn(self, epochs: int) -> None:
        for relation, tails in self.tails_to_learn.items():
            for name, array in (self.fit(self.examples(relation, tails)) | {"tails": tails}).items():
                self.register_buffer(f"{relation}/{name}", torch.from_numpy(np.ascontiguousarray(array)))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Make room for the classifiers, whose sizes only their state tells."""
        for name, tensor in state_dict.items():
            if name.startswith(prefix):
                self.register_buffer(name.removeprefix(prefix), torch.empty_like(tensor))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def adopt(self, trained: Self, origins: Origins) -> None:
        """An entity that is gone gets the id -1, which matches nothing."""
        is_kept = origins.entities >= 0
        ids = torch.full((trained.graph.schema.num_entities + 1,), -1)
        ids[origins.entities[is_kept]] = is_kept.nonzero()[:, 0]
        for name, tensor in trained.state_dict().items():
            own = ids[tensor] if name.endswith("/tails") else tensor.clone()
            if name.endswith("/tokens"):
                is_edge = own[:, 0] >= 0
                own[is_edge, 1] = ids[own[is_edge, 1]].to(own.dtype)
            self.register_buffer(name, own)

    def state_of(self, relation: int) -> State:
        """Return the saved classifier of a relation. It is empty if there is none."""
        prefix = f"{relation}/"
        return {name.removeprefix(prefix): own.numpy() for name, own in self.named_buffers() if name.startswith(prefix)}

    @functools.cached_property
    def _prepared(self) -> dict[tuple[int, int], tuple[np.ndarray, Classify] | None]:
        return {}

    def hosting(self, guests: GuestGraph) -> Self:
        source = super().hosting(guests)
        source._prepared = self._prepared
        return source

    def classifier(self, relation: int, fold: int = _ALL) -> tuple[np.ndarray, Classify] | None:
        """Return a relation's tails and their classifier, if it has one: the saved, or one without a fold."""
        if (relation, fold) not in self._prepared:
            state = self.state_of(relation)
            examples = self.examples(relation, state["tails"], fold) if state else None
            if examples is None or not examples.answers.nnz:
                self._prepared[relation, fold] = None
            else:
                state = state if fold == _ALL else self.fit(examples)
                self._prepared[relation, fold] = (examples.tails, self.prepare(state, examples))
        return self._prepared[relation, fold]

    def survey(self, queries: Queries) -> Features:
        """Each feature is 0 for the tail that it rates lowest, and for a candidate that is none of the tails."""
        features = {name: zeros(*queries.known.shape) for name in self.linear}
        if queries.column != TAIL:
            return features
        folds = fold_of(queries.anchors, _FOLDS) if queries.hides else torch.full((len(queries),), _ALL)
        kinds, members = torch.stack([queries.triples[:, RELATION], folds], dim=1).unique(dim=0, return_inverse=True)
        for kind, (relation, fold) in enumerate(kinds.tolist()):
            if (found := self.classifier(relation, fold)) is None:
                continue
            tails, classify = found
            rows = (members == kind).nonzero()
            places = places_among(queries.candidates, torch.from_numpy(tails))
            for name, scores in classify(self.graph, queries.anchors[rows[:, 0]].numpy()).items():
                above = torch.from_numpy(scores - scores.min(axis=1, keepdims=True)).float()
                features[name][rows, places[places >= 0]] = above[:, places >= 0]
        return features

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        """Tell each candidate's share of a softmax of the first feature, which compares between queries."""
        scores = next(iter(surveyed.values()))
        return {"share": scores.gather(1, shortlist.clamp_min(0)) - scores.logsumexp(dim=1, keepdim=True)}
