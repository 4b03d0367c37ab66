"""A network for links: it passes messages from the query's entity through the subgraph around it.

It follows NBFNet (Zhu et al., 2021), but on the few nodes that random walks visit most. It learns typed paths that are
too long to count, and has no vector for any entity.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..graph.graph import Graph
from ..graph.origins import places_among
from ..graph.queries import LINK_TASK, Queries
from ..kernels.passes import zeros
from ..kernels.segments import Segments
from ..kernels.subgraphs import Subgraphs, extract_subgraphs, pass_messages
from ..kernels.tokens import Asked
from .cases import Case, Ground
from .grounds import nearness_grounds
from .networks import Bags, Network, random_matrix, role_bags
from .source import Features, Knowledge, Linear

_DIM = 32
_LAYERS = 4
#: A subgraph has at most so many nodes. More steps teach more than larger subgraphs, and what is learned carries over.
_NODES_IN_TRAINING = 128
_NODES_IN_ANSWERS = 512
_EDGES_PER_NODE = 16
#: Each step of the walks that find a subgraph follows at most so many edges.
_BUDGET = 8192
_BATCH = 32
#: In a denser graph two steps already fill a subgraph, and the network learns nothing that counting does not.
_MAX_MEAN_DEGREE = 12
#: Beside far more attribute facts, as in linked tables, it would take a quarter of the time for the few links.
_MAX_FACTS_PER_LINK = 3
#: For each epoch of the embedding, it trains on this share of the links in both directions, and on so many at most.
_EFFORT = 0.07
_MAX_QUERIES = 12_000
#: On a small graph more steps teach nothing more, but the mean of several networks ranks better than one. They are
#: worth their time where links are all that there is, and are not too few to learn long paths from.
_MAX_NETWORKS = 3
_LINKS_FOR_SEVERAL = 4000


class _Layer(nn.Module):
    def __init__(self, num_labels: int) -> None:
        super().__init__()
        self.gates = nn.Parameter(1 + 0.5 * torch.randn(num_labels, _DIM))
        self.of_messages = nn.Linear(_DIM, _DIM, bias=False)
        self.of_query = nn.Linear(_DIM, _DIM)
        self.norm = nn.LayerNorm(_DIM)

    def forward(self, states: Tensor, query: Tensor, subgraphs: Subgraphs, scales: Tensor) -> Tensor:
        messages = pass_messages(states, self.gates, subgraphs) * scales
        return states + self.norm(self.of_messages(messages) + states * self.of_query(query)).relu()


class _Surroundings(NamedTuple):
    """What the networks read of ``b`` queries: their labels, their subgraphs, and the roles of the nodes in those."""

    labels: Tensor
    subgraphs: Subgraphs
    roles: Bags


class _Reader(nn.Module):
    """One network."""

    def __init__(self, num_labels: int) -> None:
        super().__init__()
        self.asked = random_matrix(num_labels, _DIM, 1.0)
        self.roles = random_matrix(num_labels, _DIM, 0.1)
        self.near = nn.Parameter(0.1 * torch.randn(_DIM))
        self.layers = nn.ModuleList(_Layer(num_labels) for _ in range(_LAYERS))
        self.of_state = nn.Linear(_DIM, _DIM)
        self.of_query = nn.Linear(_DIM, _DIM)
        self.answers = random_matrix(num_labels, _DIM, 0.05)
        self.shared_answer = nn.Parameter(torch.zeros(_DIM))
        self.of_anchor = nn.Linear(_DIM, 1)

    def forward(self, around: _Surroundings) -> Tensor:
        """Return the ``(b, m)`` log-odds of the subgraphs' nodes against all other nodes together."""
        labels, subgraphs, roles = around
        query = self.asked(labels).unsqueeze(1)
        nearness = (subgraphs.nearness * _BUDGET).log1p().unsqueeze(2)
        states = torch.addcmul(roles.sum(self.roles).view(*subgraphs.nodes.shape, _DIM), nearness, 0.2 * self.near)
        states = torch.cat([states[:, :1] + 2 * query, states[:, 1:]], dim=1)
        scales = subgraphs.fan_in.clamp_min(1).rsqrt().unsqueeze(2)
        for layer in self.layers:
            states = layer(states, query, subgraphs, scales)
        anchor = states[:, :1]
        hidden_states = (self.of_state(states) + self.of_query(query + 0.3 * anchor)).relu()
        answers = self.answers(labels) + self.shared_answer
        logits = (hidden_states * answers.unsqueeze(1)).sum(dim=2) + 0.3 * self.of_anchor(anchor)[:, 0]
        return logits - math.log(_NODES_IN_TRAINING)


def _queries_per_epoch(graph: Graph) -> float:
    return min(_MAX_QUERIES, _EFFORT * 2 * len(graph.links))


def _count_networks(graph: Graph) -> int:
    """Together they never train on more queries than a large graph's one network."""
    if len(graph.facts) or len(graph.links) < _LINKS_FOR_SEVERAL:
        return 1
    return min(_MAX_NETWORKS, int(_MAX_QUERIES / _queries_per_epoch(graph)))


class LinkNetwork(Network):
    """Gives each node of the subgraph its log-odds against a node outside it, which gets 0."""

    name = "link_network"
    tasks = (LINK_TASK,)
    linear = {"score": Linear(prior=0.3, nominees=48)}  # noqa: RUF012
    rate = 0.01

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(knowledge)
        self.readers = self._new_readers(_count_networks(self.graph))

    def _new_readers(self, count: int) -> nn.ModuleList:
        return nn.ModuleList(_Reader(2 * self.graph.schema.num_relations) for _ in range(count))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any, **options: Any) -> None:
        """Take as many networks as were trained, on a graph that may have had another size."""
        count = sum(f"{prefix}readers.{place}.near" in state_dict for place in range(_MAX_NETWORKS))
        if count and count != len(self.readers):
            self.readers = self._new_readers(count)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **options)

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        links = knowledge.graph.links
        are_marginal = len(knowledge.graph.facts) > _MAX_FACTS_PER_LINK * len(links)
        return len(links) > 0 and not are_marginal and 2 * len(links) <= _MAX_MEAN_DEGREE * len(links[:, ::2].unique())

    def plan(self, epochs: int) -> tuple[int, int]:
        return math.ceil(epochs * _queries_per_epoch(self.graph) / _BATCH), _BATCH

    def _logits(self, asked: Asked, max_nodes: int) -> tuple[Tensor, Tensor]:
        """Return the ``(b, m)`` nodes of the subgraphs, and the log-odds that each network gives them."""
        paths = self.graph.paths
        subgraphs = extract_subgraphs(paths.neighbours, asked, max_nodes, _EDGES_PER_NODE * max_nodes, _BUDGET)
        nodes = subgraphs.nodes
        hidden = torch.where(nodes == asked.hidden.unsqueeze(1), asked.labels.unsqueeze(1) ^ 1, -1)
        hidden[:, 0] = torch.where(asked.hidden >= 0, asked.labels, -1)
        roles = role_bags(paths, nodes.flatten().clamp_min(0), hidden.flatten())
        return nodes, torch.stack([reader(_Surroundings(asked.labels, subgraphs, roles)) for reader in self.readers])

    def loss(self, size: int) -> Tensor:
        """Return the summed cross-entropy of some random links' ends, among the subgraph and all else as one."""
        links = self.graph.links[torch.randint(len(self.graph.links), (size,))]
        backwards = torch.rand(size) < 0.5
        anchors, _, answers = torch.where(backwards.unsqueeze(1), links.flip(1), links).T.contiguous()
        labels = 2 * links[:, 1] + backwards
        nodes, logits = self._logits(Asked(anchors, labels, answers), _NODES_IN_TRAINING)
        is_answer = nodes == answers.unsqueeze(1)
        is_known = self.graph.paths.ends_of(anchors, labels).find(Segments.from_matrix(nodes)).view(nodes.shape) >= 0
        truths = (logits * is_answer).sum(dim=2)
        logits = logits.masked_fill((nodes < 0) | (is_known & ~is_answer), -torch.inf)
        return (nn.functional.pad(logits, (0, 1)).logsumexp(dim=2) - truths).sum()

    def survey(self, queries: Queries) -> Features:
        scores = zeros(*queries.known.shape)
        max_nodes = min(_NODES_IN_ANSWERS, len(self.graph.paths.degrees) + 1)
        for rows in torch.arange(len(queries)).split(_BATCH):
            asked = Asked(queries.anchors[rows], queries.labels[rows], queries.hidden_nodes[rows])
            nodes, logits = self._logits(asked, max_nodes)
            places = places_among(queries.nodes, nodes)
            is_candidate = places >= 0
            odds = logits.mean(dim=0) + math.log(len(queries.nodes))
            scores[rows.unsqueeze(1).expand_as(nodes)[is_candidate], places[is_candidate]] = odds[is_candidate]
        return {"score": scores}

    def grounds(self, case: Case) -> list[Ground]:
        return nearness_grounds(case, case.leads["link_network.score"])
