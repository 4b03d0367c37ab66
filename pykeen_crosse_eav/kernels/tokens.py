"""Count over *tokens*. A token is a label with a node, such as (lives_in, Lyon), and is held by those with that edge.

Its holders are the ends of one of that node's fans, so a token is numbered by that fan. Each kernel takes a bounded
number of steps for a query: where there are too many tokens or holders, it takes evenly spaced ones.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .known import find_sorted
from .launch import helper, kernel
from .passes import scratch, zeros
from .paths import Fans, copy_set

Array = np.ndarray
#: So many of a node's tokens are read, and so many of a query's known answers.
MAX_TOKENS = 256
MAX_ANSWERS = 1024
#: Of the rules that point to a candidate, the confidences of so many of the best are kept.
NUM_BEST = 5
_NO_END = -1
_SEVERAL_ENDS = -2


class Asked(NamedTuple):
    """``(b,)`` queries: the node that each starts from, its label, and the end of an edge to pass over, or -1."""

    anchors: Tensor
    labels: Tensor
    hidden: Tensor


@helper
def stride_for(count: int, limit: int) -> int:
    """Return the least step that visits at most ``limit`` of ``count`` items."""
    return max(1, (count + limit - 1) // limit)


@helper
def _note_rule(summary: Array, confidence: float) -> None:
    """Keep the best confidences in order, and after them the sum of ``-log(1 - confidence)``."""
    summary[NUM_BEST] -= np.log(np.float32(1) - confidence)
    place = NUM_BEST
    while place > 0 and summary[place - 1] < confidence:
        if place < NUM_BEST:
            summary[place] = summary[place - 1]
        place -= 1
    if place < NUM_BEST:
        summary[place] = confidence


@helper
def _count_hits(ends: Array, start: int, stop: int, wanted: Array, places: Array, hits: Array) -> int:
    """Count a hit for each wanted node among the sorted ``ends[start:stop]``, and return the steps that it took."""
    if stop - start <= 8 * len(wanted):
        for edge in range(start, stop):
            hits[places[ends[edge]]] += 1
        return stop - start
    for place in range(len(wanted)):
        hits[place + 1] += find_sorted(ends, start, stop, wanted[place]) >= 0
    return 8 * len(wanted)


@helper
def _only_end(fans: Fans, node: int, label: int) -> int:
    """Return the end of a node's one edge of this label, or ``_NO_END``, or ``_SEVERAL_ENDS``."""
    labels, offsets, ends, starts = fans
    fan = find_sorted(labels, offsets[node], offsets[node + 1], label)
    if fan < 0:
        return _NO_END
    return int(ends[starts[fan]]) if starts[fan + 1] - starts[fan] == 1 else _SEVERAL_ENDS


@kernel
def _rules_of_anchor(
    parts: int,
    budget: int,
    smoothing: float,
    fans: Fans,
    tokens: Array,
    asked: Asked,
    wanted: Array,
    all_places: Array,
    all_asked_of: Array,
    summaries: Array,
) -> None:
    labels, offsets, ends, starts = fans
    for part in prange(parts):
        places = all_places[part]  # Each wanted node's place, from 1.
        hits = np.zeros(wanted.shape[1] + 1, dtype=np.int32)
        # For each holder met, the label + 1 that it was last asked for and its only end. A search misses the cache.
        asked_of = all_asked_of[part]
        for row in range(part, len(wanted), parts):
            anchor = asked.anchors[row]
            label = asked.labels[row]
            for place in range(wanted.shape[1]):
                places[wanted[row, place]] = place + 1
            first = starts[offsets[anchor]]
            last = starts[offsets[anchor + 1]]
            allowance = budget // max(1, min(int(last - first), MAX_TOKENS))
            for edge in range(first, last, stride_for(last - first, MAX_TOKENS)):
                token = tokens[edge]
                is_answer = labels[token] == label ^ 1
                if is_answer and ends[edge] == asked.hidden[row]:
                    continue
                trials = steps = 0
                for holder in ends[
                    starts[token] : starts[token + 1] : stride_for(starts[token + 1] - starts[token], allowance)
                ]:
                    if asked_of[holder, 0] != label + 1:
                        asked_of[holder, 0] = label + 1
                        asked_of[holder, 1] = _only_end(fans, holder, label)
                    end = asked_of[holder, 1]
                    if end == _NO_END or holder == anchor:
                        continue
                    trials += 1
                    if end == _SEVERAL_ENDS:
                        fan = find_sorted(labels, offsets[holder], offsets[holder + 1], label)
                        steps += _count_hits(ends, starts[fan], starts[fan + 1], wanted[row], places, hits)
                    else:
                        hits[places[end]] += 1
                        steps += 1
                    if steps > 16 * allowance:
                        break
                for place in range(wanted.shape[1] if trials else 0):
                    if hits[place + 1] and not (is_answer and wanted[row, place] == ends[edge]):
                        _note_rule(summaries[row, place], np.float32(hits[place + 1] / (trials + smoothing)))
                    hits[place + 1] = 0
            for place in range(wanted.shape[1]):
                places[wanted[row, place]] = 0


def rules_of_anchor(fans: Fans, tokens: Tensor, asked: Asked, wanted: Tensor, smoothing: float, budget: int) -> Tensor:
    """Sum up the rules "who holds this token of the anchor has this answer", for ``(b, k)`` wanted nodes or -1.

    The trials of a rule are the token's other holders that have any answer.

    :param tokens: for each edge of the fans, the token that it gives its start.
    :param budget: about so many holders are visited for a query.
    :returns: ``(b, k, NUM_BEST + 1)``: the best confidences, and the sum of ``-log(1 - confidence)`` over all.
    """
    summaries = torch.zeros(*wanted.shape, NUM_BEST + 1)
    places = scratch(len(fans.offsets), dtype=np.int32)
    asked_of = scratch(len(fans.offsets), 2, dtype=np.int32)
    _rules_of_anchor(budget, float(smoothing), fans, tokens, asked, wanted.contiguous(), places, asked_of, summaries)
    return summaries


@helper
def _tally_tokens(fans: Fans, tokens: Array, node: int, sign: int, tally: Array) -> None:
    first = fans.starts[fans.offsets[node]]
    last = fans.starts[fans.offsets[node + 1]]
    for edge in range(first, last, stride_for(last - first, MAX_TOKENS)):
        tally[tokens[edge]] += sign


@kernel
def _rules_of_candidates(
    parts: int,
    smoothing: float,
    fans: Fans,
    tokens: Array,
    asked: Asked,
    wanted: Array,
    tallies: Array,
    summaries: Array,
) -> None:
    labels, offsets, ends, starts = fans
    for part in prange(parts):
        tally = tallies[part]
        for row in range(part, len(wanted), parts):
            own = find_sorted(labels, offsets[asked.anchors[row]], offsets[asked.anchors[row] + 1], asked.labels[row])
            if own < 0:
                continue
            stride = stride_for(starts[own + 1] - starts[own], MAX_ANSWERS)
            answers = ends[starts[own] : starts[own + 1] : stride]
            for answer in answers:
                _tally_tokens(fans, tokens, answer, int(answer != asked.hidden[row]), tally)
            for place in range(wanted.shape[1]):
                node = wanted[row, place]
                if node < 0:
                    continue
                found = find_sorted(answers, 0, len(answers), node) >= 0
                itself = int(found and node != asked.hidden[row])  # A known answer is no witness for itself.
                first = starts[offsets[node]]
                last = starts[offsets[node + 1]]
                for token in tokens[first : last : stride_for(last - first, MAX_TOKENS)]:
                    if tally[token] > itself and token != own:
                        hits = tally[token] - itself
                        trials = max(hits, (starts[token + 1] - starts[token] - 1) / stride)
                        _note_rule(summaries[row, place], np.float32(hits / (trials + smoothing)))
            for answer in answers:
                _tally_tokens(fans, tokens, answer, -int(answer != asked.hidden[row]), tally)


def rules_of_candidates(fans: Fans, tokens: Tensor, asked: Asked, wanted: Tensor, smoothing: float) -> Tensor:
    """Sum up the rules "who holds this token of the candidate is an answer", as :func:`rules_of_anchor` does.

    The trials of a rule are all the token's other holders.
    """
    summaries = torch.zeros(*wanted.shape, NUM_BEST + 1)
    tallies = scratch(len(fans.labels), dtype=np.int16)
    _rules_of_candidates(float(smoothing), fans, tokens, asked, wanted.contiguous(), tallies, summaries)
    return summaries


@kernel
def _vote(
    parts: int,
    budget: int,
    voters: int,
    fans: Fans,
    tokens: Array,
    weights: Array,
    lengths: Array,
    asked: Asked,
    nodes: Array,
    all_sums: Array,
    votes: Array,
) -> None:
    labels, offsets, ends, starts = fans
    for part in prange(parts):
        sums = all_sums[part]
        met = np.empty(budget + MAX_TOKENS + 1, dtype=np.int64)
        voted = np.empty(voters * budget + 1, dtype=np.int64)
        best = np.empty(voters, dtype=np.float32)
        best_fans = np.empty(voters, dtype=np.int64)
        for row in range(part, len(votes), parts):
            anchor = asked.anchors[row]
            label = asked.labels[row]
            first = starts[offsets[anchor]]
            last = starts[offsets[anchor + 1]]
            allowance = max(1, budget // max(1, min(int(last - first), MAX_TOKENS)))
            count = 0
            for edge in range(first, last, stride_for(last - first, MAX_TOKENS)):
                token = tokens[edge]
                if labels[token] == label ^ 1 and ends[edge] == asked.hidden[row]:
                    continue
                for holder in ends[
                    starts[token] : starts[token + 1] : stride_for(starts[token + 1] - starts[token], allowance)
                ]:
                    met[count] = holder
                    count += sums[holder] == 0
                    sums[holder] += weights[token]
            best[:] = 0
            for holder in met[:count]:
                cosine = sums[holder] / (lengths[holder] * lengths[anchor])
                sums[holder] = 0
                if cosine <= best[voters - 1] or holder == anchor:
                    continue
                fan = find_sorted(labels, offsets[holder], offsets[holder + 1], label)
                if fan >= 0:
                    place = voters - 1
                    while place > 0 and best[place - 1] < cosine:
                        best[place] = best[place - 1]
                        best_fans[place] = best_fans[place - 1]
                        place -= 1
                    best[place] = cosine
                    best_fans[place] = fan
            chosen = np.count_nonzero(best)
            total = np.sum(best * best)
            count = 0
            for place in range(chosen):
                start = starts[best_fans[place]]
                for end in ends[start : min(starts[best_fans[place] + 1], start + budget)]:
                    voted[count] = end
                    count += sums[end] == 0
                    sums[end] += best[place] * best[place] / total
            copy_set(sums, voted[:count], nodes, votes[row])
            for end in voted[:count]:
                sums[end] = 0


def vote_of_nearest(
    fans: Fans, tokens: Tensor, weights: Tensor, lengths: Tensor, asked: Asked, nodes: Tensor, voters: int, budget: int
) -> Tensor:
    """Return the ``(b, n)`` shares that ``(n,)`` sorted nodes get of the votes of those most like each anchor.

    Each voter has some answer, votes for all that it has, and counts by the square of its cosine with the anchor.

    :param weights: each token's squared weight. ``lengths`` has the root of their sum over each node's tokens.
    """
    votes = zeros(len(asked.anchors), len(nodes))
    _vote(budget, voters, fans, tokens, weights, lengths, asked, nodes.contiguous(), scratch(len(fans.offsets)), votes)
    return votes
