"""The evidence for held-out facts, in the compact form that a combiner is fitted on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..evidence.source import Linear, Source
from ..graph.graph import Graph
from ..graph.index import AnswerIndex
from ..graph.origins import places_among
from ..graph.queries import HEAD, LINK_TASK, RELATION, RELATION_TASK, TAIL, VALUE_TASK, Queries, batches_of
from ..kernels.segments import offsets_of
from .measuring import Measured, linear_features, measure
from .shortlist import longest_shortlist

#: So many draws stand for a query's candidates that are off the shortlist.
_DRAWS = 32
#: Whatever they cost, so many queries of a kind are scored.
_MIN_QUERIES = 100
_LARGEST_HALF = torch.finfo(torch.half).max
#: The columns that each task asks for.
COLUMNS = {LINK_TASK: (TAIL, HEAD), VALUE_TASK: (TAIL,), RELATION_TASK: (RELATION,)}


class Samples(NamedTuple):
    """``q`` queries of one task, with ``m`` candidates in all.

    Each query has its answer first, then the draws from off the shortlist, and then the rest of the shortlist.
    """

    #: The ``(q, 3)`` facts, and the ``(q,)`` label and ``(q, c)`` context of their queries.
    facts: Tensor
    labels: Tensor
    context: Tensor
    #: Where each query's candidates start, and where the last one's stop.
    starts: Tensor
    #: ``(m,)`` logs of the number of candidates that each stands for, and flags on those on the shortlist.
    offsets: Tensor
    is_listed: Tensor
    #: ``(m, d)`` linear features less their query's mean, and ``(m, f)`` features that count on the shortlist.
    everywhere: Tensor
    listed: Tensor
    linear: dict[str, Linear]
    listed_names: list[str]


class HeldOut:
    """Facts that no source has seen."""

    def __init__(self, graph: Graph, facts: Tensor, effort: float = 1.0) -> None:
        """``effort`` is the share of the usual number of them that is worth scoring."""
        self.graph = graph
        self.effort = effort
        self.facts = facts.unique(dim=0)
        size = graph.schema.num_entities
        self._indexes = [AnswerIndex(self.facts, column, self.facts[:, column], size) for column in range(3)]

    def affordable(self, task: str, usual: int, max_scores: int) -> int:
        """Return how many of a task's queries to score: the usual number or less, within so many scores."""
        schema = self.graph.schema
        widths = {LINK_TASK: [schema.num_entities], RELATION_TASK: [schema.num_relations]}
        width = max(widths.get(task) or schema.domain_sizes.tolist(), default=1)
        return max(_MIN_QUERIES, round(self.effort * min(usual, max_scores // max(1, width))))

    def of_task(self, task: str, limit: int) -> Tensor:
        """Return at most ``limit`` random ones of the facts that a task asks for."""
        is_link = self.graph.schema.attribute_of[self.facts[:, RELATION]] < 0
        return some_of(self.facts[is_link != (task == VALUE_TASK)], limit)

    def flags(self, triples: Tensor, column: int, candidates: Tensor) -> Tensor:
        """Return ``(b, n)`` flags on the candidates that these facts give as answers to some queries."""
        lists = self._indexes[column].known_for(triples).lists()
        places = places_among(candidates, lists.items)
        is_candidate = places >= 0
        flags = torch.zeros(len(triples), len(candidates), dtype=torch.bool)
        flags[lists.rows()[is_candidate], places[is_candidate]] = True
        return flags


def some_of(rows: Tensor, limit: int) -> Tensor:
    """Return at most ``limit`` random rows, always the same ones."""
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:limit]]


def _draw_others(measured: Measured, barred: Tensor) -> tuple[Tensor, Tensor]:
    """Draw from the candidates that are not barred, the likelier ones more often. Return places and log weights."""
    scores = next(iter(measured.everywhere.values()))
    # In units of their spread, the scores of any model serve. An even share keeps all weights moderate.
    spreads = scores.std(dim=1, keepdim=True, correction=0).clamp_min(1e-12)
    chances = (scores * (1.5 / spreads)).masked_fill_(barred, torch.finfo(scores.dtype).min).softmax(dim=1)
    chances = chances.add_(0.25 / chances.shape[1]).masked_fill_(barred, 0)
    ends = chances.cumsum(dim=1)
    totals = ends[:, -1:]
    points = (torch.arange(_DRAWS) + torch.rand(len(scores), 1)) / _DRAWS * totals
    places = torch.searchsorted(ends, points).clamp_max_(scores.shape[1] - 1)
    drawn = chances.gather(1, places)
    return places, torch.where(drawn > 0, (totals / (_DRAWS * drawn)).log(), -torch.inf)


def _sample_batch(queries: Queries, measured: Measured, true: Tensor) -> tuple[Tensor, ...]:
    """Return the tensors of :class:`Samples`, with the number of each query's candidates for ``starts``."""
    is_answer = queries.candidates == queries.triples[:, queries.column, None]
    answers = is_answer.byte().argmax(dim=1, keepdim=True)
    shortlist = measured.shortlist
    barred = queries.known | true
    offsets = torch.zeros(shortlist.shape).masked_fill_(barred.gather(1, shortlist.clamp_min(0)), -torch.inf)
    offsets.masked_fill_(shortlist < 0, -torch.inf)
    drawn = answers[:, :0]
    if shortlist.shape[1] < len(queries.candidates) or (shortlist < 0).any():
        barred.scatter_(1, shortlist.where(shortlist >= 0, answers), True)
        drawn, log_weights = _draw_others(measured, barred)
        offsets = torch.cat([log_weights, offsets], dim=1)
    places = torch.cat([answers, drawn, shortlist.clamp_min(0)], dim=1)
    everywhere = torch.stack([feature.gather(1, places) for feature in measured.everywhere.values()], dim=2)

    matches = shortlist == answers
    slots = torch.cat([matches.byte().argmax(dim=1, keepdim=True), torch.zeros_like(drawn)], dim=1)
    slots = torch.cat([slots, torch.arange(shortlist.shape[1]).expand_as(shortlist)], dim=1)
    listed = torch.stack([feature.gather(1, slots) for feature in measured.listed.values()], dim=2)
    listed = listed.clamp_(-_LARGEST_HALF, _LARGEST_HALF).half()
    is_listed = torch.cat([matches.any(dim=1, keepdim=True), torch.zeros_like(drawn).bool(), shortlist >= 0], dim=1)
    offsets = torch.nn.functional.pad(offsets, (1, 0))
    is_usable = (is_answer & ~queries.known).any(dim=1) & (offsets[:, 1:] > -torch.inf).any(dim=1)
    kept = (offsets > -torch.inf) & is_usable.unsqueeze(1)
    counts = kept.sum(dim=1)
    everywhere -= (everywhere * kept.unsqueeze(2)).sum(dim=1, keepdim=True) / counts.clamp_min(1).view(-1, 1, 1)
    of_queries = (part[is_usable] for part in (queries.triples, queries.labels, measured.context, counts))
    return (*of_queries, *(part[kept] for part in (offsets, is_listed, everywhere, listed)))


def joined(samples: Sequence[Samples]) -> Samples:
    """Put the samples of several models one after another. They must have the same features."""
    if len(samples) == 1:
        return samples[0]
    fields = [name for name in Samples._fields if torch.is_tensor(getattr(samples[0], name))]
    tensors: Any = {name: torch.cat([getattr(own, name) for own in samples]) for name in fields}
    tensors["starts"] = offsets_of(torch.cat([own.starts.diff() for own in samples]))
    return samples[0]._replace(**tensors)


def take_sample(sources: Sequence[Source], held_out: HeldOut, task: str, limit: int) -> Samples | None:
    """Measure the queries of at most ``limit`` held-out facts. None means that none has a choice of answers."""
    facts = held_out.of_task(task, limit)
    sizes = (len(COLUMNS[task]) * len(facts), 1 + _DRAWS + longest_shortlist(linear_features(sources).values()))
    of_queries = []
    of_candidates: list[Tensor] = []
    count = 0
    for column in COLUMNS[task]:
        for queries in batches_of(held_out.graph, facts, column):
            measured = measure(sources, queries)
            batch = _sample_batch(queries, measured, held_out.flags(queries.triples, column, queries.candidates))
            of_queries.append(batch[:4])
            # To join the batches afterwards would take twice the memory. Room that is never written takes none.
            of_candidates = of_candidates or [part.new_empty(math.prod(sizes), *part.shape[1:]) for part in batch[4:]]
            for whole, part in zip(of_candidates, batch[4:], strict=True):
                whole[count : count + len(part)] = part
            count += len(batch[4])
    if not count:
        return None
    facts, labels, context, counts = map(torch.cat, zip(*of_queries, strict=True))
    offsets, is_listed, everywhere, listed = (whole[:count] for whole in of_candidates)
    linear = {name: linear_features(sources)[name] for name in measured.everywhere}
    names = list(measured.listed)
    return Samples(facts, labels, context, offsets_of(counts), offsets, is_listed, everywhere, listed, linear, names)
