"""Ask the sources for their features."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ..evidence.source import Features, Linear, Source
from ..graph.queries import RELATION_TASK, TAIL, VALUE_TASK, Queries
from .shortlist import make_shortlist

#: Shares of the edges are counted as in a graph with so many.
_USUAL_SIZE = 100_000


class Measured(NamedTuple):
    """The evidence for ``b`` queries. A feature is named ``source.feature``."""

    #: ``(b, n)`` features of all candidates.
    everywhere: Features
    #: ``(b, k)`` places among the candidates or -1, and the ``(b, k)`` features of those.
    shortlist: Tensor
    listed: Features
    #: ``(b, c)`` numbers that describe the queries themselves.
    context: Tensor


def linear_features(sources: Iterable[Source]) -> dict[str, Linear]:
    """Return, by their full names, the features that may count for every candidate."""
    return {f"{source.name}.{name}": linear for source in sources for name, linear in source.linear.items()}


def _context(queries: Queries) -> Tensor:
    """Count, on a log scale, the query's known answers, its entity's facts, and how its relation fans out."""
    paths = queries.graph.paths
    num_known = queries.known.sum(dim=1, dtype=torch.int32)
    degrees = (paths.degrees[queries.anchors] - int(queries.hides)).clamp_min(0)
    if queries.task == RELATION_TASK:
        others = [paths.degrees[queries.triples[:, TAIL]]]
    else:
        sizes = paths.label_sizes[queries.labels]
        per_start, per_end = (sizes / paths.label_starts[queries.labels ^ end].clamp_min(1) for end in (0, 1))
        # A refit makes every attribute larger, and none easier. So their sizes count as shares of all facts.
        scale = _USUAL_SIZE / paths.label_sizes.sum() if queries.task == VALUE_TASK else 1
        others = [sizes * scale, per_start, per_end * scale]
    return torch.stack([count.float().log1p() for count in (num_known, num_known > 0, degrees, *others)], dim=1)


def _survey(sources: Iterable[Source], queries: Queries) -> dict[Source, Features]:
    """Return what each source that serves these queries says of all their candidates."""
    return {source: source.survey(queries) for source in sources if queries.task in source.tasks}


def _by_full_name(surveys: dict[Source, Features]) -> Features:
    """Name each feature with its source. One that starts with an underscore is the source's own note."""
    return {
        f"{source.name}.{name}": feature
        for source, features in surveys.items()
        for name, feature in features.items()
        if not name.startswith("_")
    }


@torch.no_grad()
def measure_everywhere(sources: Iterable[Source], queries: Queries) -> Measured:
    """Survey all candidates, and no more."""
    nothing = torch.empty(len(queries), 0)
    return Measured(_by_full_name(_survey(sources, queries)), nothing.long(), {}, nothing)


@torch.no_grad()
def measure(sources: Iterable[Source], queries: Queries) -> Measured:
    """Survey all candidates, make the shortlist, and inspect it."""
    surveys = _survey(sources, queries)
    surveyed = _by_full_name(surveys)
    linear = {name: use for name, use in linear_features(surveys).items() if name in surveyed}
    nominations = [(surveyed[name], use.nominees) for name, use in linear.items() if use.nominees]
    shortlist = make_shortlist(nominations, queries)
    places = shortlist.clamp_min(0)
    listed = {name: feature.gather(1, places) for name, feature in surveyed.items()}
    listed |= _by_full_name({source: source.inspect(queries, shortlist, own) for source, own in surveys.items()})
    return Measured({name: surveyed[name] for name in linear}, shortlist, listed, _context(queries))
