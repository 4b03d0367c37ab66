"""Fit a combiner to held-out facts, together with the members that have not seen some of them."""

from collections.abc import Collection

import torch
from torch import Tensor

from ..graph.queries import HEAD, TAIL, Queries, fold_of
from ..kernels.additive import STEPS_PER_KNOT, Columns, additive_loss
from .combiner import BLIND, DOUBT_PACE, NUM_KNOTS, Combiner
from .sample import Samples

#: Entities fall into so many folds. For each end of a fact and each fold, one member leaves those facts out.
_FOLDS = 3
_FIRST_OF_END = {HEAD: BLIND + 1, TAIL: BLIND + 1 + _FOLDS}
#: The squares of each kind of weight join the summed loss with these factors, so few facts move the weights little.
_PENALTIES = {
    "slopes": 1.0,
    "slopes_by_context": 2.5,
    "slopes_by_label": 8.0,
    "steps": 10.0,
    "steps_by_context": 10.0,
    "gains_by_label": 8.0,
    "doubts_by_label": 25.0,
}
#: Until held-out facts show that a label's evidence is worth more, its score lies this far toward its base rates.
_USUAL_DOUBT = 0.7
_RATE = 0.02
#: A batch has this share of the queries, within bounds: to go over a few again and again teaches nothing more.
_BATCHES = 5
_MIN_BATCH = 32
_BATCH = 256
#: A fit takes a step for each so many queries, within these bounds.
_QUERIES_PER_STEP = 30
_MIN_STEPS = 100
_MAX_STEPS = 600
#: Knots lie at quantiles of so many shortlisted candidates.
_KNOT_SAMPLE = 20_000
#: The features are turned into positions for so many candidates at once.
_BLOCK = 2**16


def members_blind_to(queries: Queries) -> Tensor:
    """Return, for each query, the member that was fitted on none of its answers."""
    return _FIRST_OF_END[TAIL if queries.column == HEAD else HEAD] + fold_of(queries.anchors, _FOLDS)


def _facts_of_members(facts: Tensor, asks_heads: bool) -> Tensor:
    """Return ``(g, q)`` flags on the facts that each member is fitted on."""
    flags = [torch.ones(BLIND + 1, len(facts), dtype=torch.bool)]
    for end in (HEAD, TAIL) if asks_heads else (HEAD,):
        flags.append(fold_of(facts[:, end], _FOLDS) != torch.arange(_FOLDS).unsqueeze(1))
    return torch.cat(flags)


def _knots(values: Tensor) -> Tensor:
    """Put one knot at the least value, which is often by far the commonest, and the others at quantiles above it."""
    least = values.min()
    above = values[values > least]
    knots = least.view(1)
    if len(above):
        knots = torch.cat([knots, above.quantile(torch.linspace(0.03, 0.995, NUM_KNOTS - 1))]).unique()
    # Where values repeat, the spare knots go far out, so that the term stays flat past the last real one.
    far = 1e3 * (1 + knots.abs().max()) * torch.arange(1, NUM_KNOTS - len(knots) + 1)
    return torch.cat([knots, knots[-1] + far])


def _set_units(combiner: Combiner, samples: Samples) -> None:
    """Place the knots, mostly by the candidates that stand a chance, and standardise the context."""
    by_rank = samples.listed_names.index("embedding.rank")
    chances = samples.is_listed / (1 + samples.listed[:, by_rank].float().neg().exp())
    chances[samples.starts[:-1]] = 0  # Where the answers lie has no say.
    ends = chances.double().cumsum(0)
    chosen = torch.searchsorted(ends, (torch.arange(_KNOT_SAMPLE) + 0.5) * (ends[-1] / _KNOT_SAMPLE))
    combiner.knots = torch.stack([_knots(values) for values in samples.listed[chosen].float().T])
    combiner.context_means = samples.context.mean(dim=0)
    combiner.context_spreads = samples.context.std(dim=0, correction=0).clamp_min(0.25)
    centred = samples.everywhere
    # A feature that is seldom set would have a tiny spread, and then huge values.
    spreads = torch.stack([block.square().sum(dim=0) for block in centred.split(_BLOCK)]).sum(dim=0) / len(centred)
    largest = torch.maximum(centred.amax(dim=0), -centred.amin(dim=0))
    combiner.spreads = torch.maximum(spreads.sqrt(), largest / 8)
    combiner.spreads[combiner.spreads == 0] = 1


def _columns(combiner: Combiner, samples: Samples) -> Columns:
    positions = torch.empty(samples.listed.shape, dtype=torch.uint8)
    for features, out in zip(samples.listed.split(_BLOCK), positions.split(_BLOCK), strict=True):
        steps = (combiner.positions(features.T.float().contiguous()) * STEPS_PER_KNOT).round_()
        out.copy_(steps.clamp_max_((NUM_KNOTS - 1) * STEPS_PER_KNOT - 1).T)
    return Columns(samples.starts, samples.offsets, samples.everywhere, samples.is_listed, positions)


def _optimise(combiner: Combiner, samples: Samples, flags: Tensor) -> None:
    columns = _columns(combiner, samples)
    counts = flags.sum(dim=1, keepdim=True)
    # Each member's own queries come first in its row.
    own = flags.byte().argsort(dim=1, descending=True, stable=True)
    steps = min(_MAX_STEPS, max(_MIN_STEPS, flags.shape[1] // _QUERIES_PER_STEP))
    size = min(_BATCH, max(_MIN_BATCH, flags.shape[1] // _BATCHES))
    priors = {name: getattr(combiner, name).detach().clone() for name in _PENALTIES}
    optimizer = torch.optim.Adam(combiner.parameters(), _RATE, betas=(0.9, 0.98), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        queries = own.gather(1, (torch.rand(len(own), size) * counts).long())
        slopes, heights = combiner.weights(samples.context[queries], samples.labels[queries])
        losses = additive_loss(slopes.flatten(0, 1), heights.flatten(0, 1), columns, queries.flatten())
        optimizer.zero_grad()
        (losses.view(queries.shape) * (counts / size)).sum().backward()
        for name, penalty in _PENALTIES.items():
            weights = getattr(combiner, name)
            weights.grad.add_(weights.detach() - priors[name], alpha=2 * penalty)
        optimizer.step()
    combiner.zero_grad()


@torch.enable_grad()
def fit_combiner(samples: Samples, num_labels: int, asks_heads: bool, memorising: Collection[str]) -> Combiner:
    """Maximise the likelihood of the answers under a softmax over each query's candidates.

    :param asks_heads: whether the task has queries for heads too.
    :param memorising: the names of the sources that the member ``BLIND`` does without.
    """
    flags = _facts_of_members(samples.facts, asks_heads)
    names = [*samples.linear, *samples.listed_names]
    combiner = Combiner(list(samples.linear), samples.listed_names, samples.context.shape[1], num_labels, len(flags))
    _set_units(combiner, samples)
    combiner.uses[BLIND, 0] = torch.tensor([name.split(".")[0] not in memorising for name in names])
    combiner.base_slopes = torch.tensor([float(linear.is_log_base_rate) for linear in samples.linear.values()])
    with torch.no_grad():
        combiner.slopes.add_(torch.tensor([linear.prior for linear in samples.linear.values()]))
        combiner.doubts_by_label.fill_(_USUAL_DOUBT / DOUBT_PACE)
        combiner.hidden_weights.normal_(std=0.5)
        combiner.hidden_biases.normal_(std=0.5)
    _optimise(combiner, samples, flags)
    return combiner
