"""Learned correlations for relations: our generalisation of KR-EAR's CRA."""

import functools

import torch
from torch import Tensor, nn

from ..graph.graph import Graph
from ..kernels.device import upload
from ..kernels.elementwise import dropout
from ..kernels.segments import Segments, offsets_of
from ..kernels.softmax import SharedNegatives, masked_logsumexp
from .learned_values import PACE, Bags, even_bags
from .tables import Table

#: The search for the paths between two entities takes at most so many steps.
_MAX_STEPS = 2000
#: Patterns share so many vectors (a prime), by their remainder.
_PATTERNS = 65_521
_DIM, _DROPOUT = 128, 0.2
#: The network's share of the final score, and the links that it trains on for each row of a batch.
_WEIGHT, _EFFORT = 0.75, 0.2


def _counted_bags(features: Segments, counts: Tensor) -> Bags:
    return Bags(features, even_bags(features).weights * counts.log1p())


class LearnedRelations(nn.Module):
    """A small network that tells which link joins two entities.

    It reads the values and kinds of fact of both, and the patterns of the paths between them. It is trained on known
    links, each hidden in its turn.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, schema, labels = graph, graph.schema, 2 * graph.schema.num_relations
        table = functools.partial(Table, shape=_DIM, initializer=functools.partial(nn.init.normal_, std=0.1))
        self.patterns, self.roles = table(min(_PATTERNS, (labels + 1) ** 2)), table(2 * labels)
        self.values, self.answers = table(max(1, 2 * schema.num_pairs)), table(len(schema.link_relations))
        self.mix = nn.Linear(_DIM, _DIM)
        #: Each link relation's place among them.
        self.slots = ((schema.attribute_of < 0).cumsum(0) - 1).clamp_min(0)

    def _between(self, heads: Tensor, tails: Tensor, hidden: Tensor) -> Bags:
        paths, size = self.graph.paths, self.patterns.max_id
        found = paths.between(heads, tails, _MAX_STEPS).patterns
        found = found.keep(found.items != found.spread(hidden * (paths.stop + 1) + paths.stop))
        keys, counts = (found.rows() * size + found.items % size).unique(return_counts=True)
        return _counted_bags(Segments(keys % size, offsets_of((keys // size).bincount(minlength=len(heads)))), counts)

    def _describe(self, entities: Tensor, hidden: Tensor, end: int) -> Tensor:
        fans = self.graph.paths.fans
        own = Segments(fans.labels, fans.offsets).locate(entities)
        roles, held = own.through(fans.labels), self.graph.held.select(entities)
        sizes = fans.starts[own.items + 1] - fans.starts[own.items] - (roles.items == roles.spread(hidden)).long()
        roles = Segments(2 * roles.items + end, roles.offsets).keep(sizes > 0)
        values = even_bags(Segments(2 * held.items + end, held.offsets))
        return _counted_bags(roles, sizes[sizes > 0]).sum(self.roles) + values.sum(self.values)

    def _logits(self, heads: Tensor, tails: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Score the link relations between ``(b,)`` pairs, each without its edge of the hidden label."""
        hidden = torch.full_like(heads, -1) if hidden is None else hidden.masked_fill(heads == tails, -1)
        total = self._describe(heads, hidden, 0) + self._describe(tails, hidden ^ 1, 1)
        total = total.add(self._between(heads, tails, hidden).sum(self.patterns), alpha=2)
        states = dropout(PACE * total, _DROPOUT, self.training)
        states = nn.functional.gelu(states.add(self.mix(states.relu()), alpha=PACE))
        return dropout(states, _DROPOUT, self.training) @ self.answers().T

    def loss(self, size: int) -> Tensor:
        """Return the summed cross-entropy of some random links' relations, among those that do not join their ends."""
        links = self.graph.links[torch.randint(len(self.graph.links), (max(64, round(_EFFORT * size)),))]
        logits = self._logits(links[:, 0], links[:, 2], 2 * links[:, 1])
        truths = logits.gather(1, upload(self.slots[links[:, 1:2]], logits.device))[:, 0]
        columns = torch.arange(logits.shape[1]) * (1 + self.graph.has_inverses)
        others = SharedNegatives(columns, torch.zeros(len(columns)), self.graph.link_index(1).known_for(links))
        return (masked_logsumexp(logits, truths, others) - truths).sum()

    def adjust(self, scores: Tensor, rows: Tensor, relations: Tensor) -> Tensor:
        """Return the weighted mean of the embeddings' and the network's scores of ``(b, k)`` relations of the model."""
        inverses = self.graph.has_inverses
        places = self.slots[relations // 2 if inverses else relations].to(scores.device)
        logits = self._logits(rows[:, 0], rows[:, 2]).gather(1, places)
        if inverses and (backwards := (relations % 2 == 1).to(scores.device)).any():
            logits = self._logits(rows[:, 2], rows[:, 0]).gather(1, places).where(backwards, logits)
        return scores.lerp(logits, _WEIGHT)
