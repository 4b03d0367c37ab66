"""A network for relations: our generalisation of KR-EAR's CRA."""

import functools
from typing import Self

import torch
from torch import Tensor, nn

from ..graph.origins import NEW, Origins, carried
from ..graph.queries import HEAD, RELATION_TASK, TAIL, Queries
from ..kernels.dropout import dropout
from ..kernels.segments import Segments, offsets_of
from ..kernels.softmax import SharedNegatives, masked_logsumexp
from ..training.presets import batch_size_for
from .cases import Case, Ground
from .grounds import path_grounds
from .networks import PACE, Bags, Network, counted_bags, even_bags, gelu, random_matrix, role_bags
from .priors import tell_ends
from .source import Features, Knowledge, Linear

#: The search for the paths between two entities takes at most so many steps.
_MAX_STEPS = 2000
#: Patterns share so many vectors (a prime), by their remainder.
_PATTERNS = 65_521
_DIM = 128
_DROPOUT = 0.2
#: The share of the links that the network trains on for each epoch of the embedding.
_EFFORT = 0.3
#: It has no weight of any entity, so more links than this teach it nothing more.
_MAX_LINKS = 2_000_000


class RelationNetwork(Network):
    """A small network that tells which link joins two entities.

    It reads the values and kinds of fact of both, and the patterns of the paths between them. It is trained on known
    links, each hidden in its turn.
    """

    name = "relation_network"
    tasks = (RELATION_TASK,)
    linear = {"score": Linear(prior=3.0, nominees=64)}  # noqa: RUF012

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        schema = self.graph.schema
        num_labels = 2 * schema.num_relations
        matrix = functools.partial(random_matrix, dim=_DIM, spread=0.1)
        self.patterns = matrix(min(_PATTERNS, (num_labels + 1) ** 2))
        self.roles = matrix(2 * num_labels)
        self.values = matrix(2 * schema.num_pairs)
        self.answers = matrix(len(schema.link_relations))
        self.mix = nn.Linear(_DIM, _DIM)

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        return len(knowledge.graph.links) > 0 and len(knowledge.graph.schema.link_relations) > 1

    def adopt(self, trained: Self, origins: Origins) -> None:
        pairs = origins.pairs.unsqueeze(1)
        rows = torch.where(pairs == NEW, NEW, 2 * pairs + torch.arange(2)).flatten()
        self.load_state_dict(trained.state_dict() | {"values._embeddings.weight": carried(trained.values.weight, rows)})

    def plan(self, epochs: int) -> tuple[int, int]:
        size = batch_size_for(len(self.graph.links))
        return epochs * -(-min(_MAX_LINKS, len(self.graph.links)) // size), max(64, round(_EFFORT * size))

    def _between(self, heads: Tensor, tails: Tensor, hidden: Tensor) -> Bags:
        paths = self.graph.paths
        size = self.patterns.max_id
        found = paths.between(heads, tails, _MAX_STEPS).patterns
        found = found.keep(found.items != found.spread(hidden * (paths.stop + 1) + paths.stop))
        keys, counts = (found.rows() * size + found.items % size).unique(return_counts=True)
        return counted_bags(Segments(keys % size, offsets_of((keys // size).bincount(minlength=len(heads)))), counts)

    def _describe(self, entities: Tensor, hidden: Tensor, end: int) -> Tensor:
        """Sum the vectors of the entities' roles and values. Heads and tails, ``end`` 0 and 1, have their own."""
        bags = (role_bags(self.graph.paths, entities, hidden), even_bags(self.graph.held.select(entities)))
        roles, values = (Bags(Segments(2 * own.items + end, own.offsets), weights) for own, weights in bags)
        return roles.sum(self.roles) + values.sum(self.values)

    def _logits(self, heads: Tensor, tails: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Score the link relations between ``(b,)`` pairs, each without its edge of the hidden label."""
        hidden = torch.full_like(heads, -1) if hidden is None else hidden.masked_fill(heads == tails, -1)
        total = self._describe(heads, hidden, 0) + self._describe(tails, hidden ^ 1, 1)
        total = total.add(self._between(heads, tails, hidden).sum(self.patterns), alpha=2)
        states = dropout(PACE * total, _DROPOUT, self.training)
        states = gelu(states.add(self.mix(states.relu()), alpha=PACE))
        return dropout(states, _DROPOUT, self.training) @ self.answers().T

    def loss(self, size: int) -> Tensor:
        """Return the summed cross-entropy of some random links' relations, among those that do not join their ends."""
        links = self.graph.links[torch.randint(len(self.graph.links), (size,))]
        logits = self._logits(links[:, 0], links[:, 2], 2 * links[:, 1])
        places = torch.searchsorted(self.graph.schema.link_relations, links[:, 1:2].contiguous())
        truths = logits.gather(1, places)[:, 0]
        known = self.graph.answer_index(1).known_for(links)
        others = SharedNegatives(torch.arange(logits.shape[1]), torch.zeros(logits.shape[1]), known)
        return (masked_logsumexp(logits, truths, others) - truths).sum()

    def survey(self, queries: Queries) -> Features:
        return {"score": self._logits(queries.triples[:, HEAD], queries.triples[:, TAIL])}

    def grounds(self, case: Case) -> list[Ground]:
        """The network reads the paths, and the roles of both ends."""
        return path_grounds(case) or [Ground("usual", None, functools.partial(tell_ends, case))]
