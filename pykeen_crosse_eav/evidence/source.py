"""The interface of a source of evidence."""

import copy
import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from pykeen.models import Model
from torch import Tensor, nn

from ..graph.graph import Graph
from ..graph.guests import GuestGraph
from ..graph.origins import Origins
from ..graph.queries import Queries
from .cases import Case, Ground

#: A source's features, by name.
Features = dict[str, Tensor]
#: A source keeps so many numbers that depend on a query's label alone.
_MAX_KEPT = 2**25


class Vector(enum.IntEnum):
    """What an entity's vector is worth, once facts have changed."""

    #: It was trained on the facts that the entity has.
    TRAINED = 0
    #: The entity has other facts now, or is new. The vector serves it as a candidate, but not for its own queries.
    DISTRUSTED = 1
    #: It holds a place, and means nothing.
    ABSENT = 2


class Knowledge(NamedTuple):
    """All that a source may read: the known facts, and an embedding that was trained on them."""

    graph: Graph
    embedding: Model
    #: The :class:`Vector` of each entity. None means that no fact has changed since training.
    vectors: Tensor | None = None


class Linear(NamedTuple):
    """How a feature counts for every candidate, also off the shortlist."""

    #: Its weight, in units of its spread, before any held-out fact is seen. With few, the learned one stays near.
    prior: float = 0.0
    #: So many of the candidates for which it is highest join the shortlist.
    nominees: int = 0
    #: Whether a softmax of the feature alone gives how often each candidate is the answer, whatever the query.
    is_log_base_rate: bool = False


def kept_by_label(measure: Callable[[int], Tensor], size: int) -> Callable[[int], Tensor]:
    """Keep what a function gives for the latest labels, as many as fit in a bounded memory at ``size`` numbers each."""
    return functools.lru_cache(max(1, _MAX_KEPT // max(1, size)))(measure)


class Source(nn.Module):
    """Gives *features*: numbers that speak for or against a query's candidates. The combiner learns their worth.

    What is cheap is measured for all candidates, by :meth:`survey`. What is not is measured for the shortlist alone,
    by :meth:`inspect`. A feature must not depend on the other queries of its batch. Counts go on a log scale.
    """

    name: ClassVar[str]
    #: The kinds of query that the source serves.
    tasks: ClassVar[tuple[str, ...]]
    #: The features of :meth:`survey` that count for every candidate. The others count on the shortlist alone.
    linear: ClassVar[Mapping[str, Linear]] = {}
    #: Whether the source has learned the known facts by heart, so that it cannot judge one as if it were unknown.
    memorises: ClassVar[bool] = False

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__()
        self.knowledge = knowledge  # As a tuple, it keeps the embedding out of this module's state.
        self.graph = knowledge.graph

    @classmethod
    def suits(cls, knowledge: Knowledge) -> bool:
        """Tell whether the source can have anything to say about this graph."""
        return True

    def learn(self, epochs: int) -> None:
        """Train the source's own weights on the known facts, as thoroughly as an embedding in so many epochs."""

    def adopt(self, trained: Self, origins: Origins) -> None:
        """Take the weights of a source that was trained on other facts, where the ids were those of ``origins``."""
        self.load_state_dict(trained.state_dict())

    def hosting(self, guests: GuestGraph) -> Self:
        """Return a source with the same weights, which serves the guests of its graph."""
        source = copy.copy(self)
        source.knowledge = self.knowledge._replace(graph=guests)
        source.graph = guests
        return source

    def survey(self, queries: Queries) -> Features:
        """Return ``(b, n)`` features of all candidates."""
        return {}

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        """Return ``(b, k)`` features of the shortlist, which holds places among the candidates, or -1 for none.

        :param surveyed: what this source's :meth:`survey` returned.
        """
        return {}

    def grounds(self, case: Case) -> list[Ground]:
        """Return what stands behind one candidate's features. With nothing, the source's weight joins the rest."""
        return []

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, which are counted anew."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
