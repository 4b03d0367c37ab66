"""The confidence of one- and two-step paths, as an addition to the final scores. It is ours, and not the papers'."""

import functools

from torch import Tensor

from ..graph.graph import Graph
from ..graph.paths import SMOOTHING
from ..kernels.paths import follow_rules
from ..kernels.segments import Segments

#: Rules of less confidence add next to nothing, and are those that pass through hubs and cost most.
_LEAST = 0.002
#: The confidence below which the bonus fades, for entities and for values, and the weight of values against entities.
_UNIT, _VALUE_UNIT, _VALUE_FACTOR = 0.03, 0.1, 0.6


class PathEvidence:
    """Adds ``weight * log(1 + c / 0.03)`` to a score, where c is the root of the sum of its paths' squared confidences.

    That norm lies between the best path's confidence and the sum of all: paths are not independent witnesses.
    The path of no step counts too: an entity as its own answer gets the log of the relation's share of loops.
    """

    def __init__(self, graph: Graph, weight: float) -> None:
        self.graph, self.weight = graph, weight

    def __getstate__(self) -> dict[str, object]:
        return {"graph": self.graph, "weight": self.weight}

    def _bonus(self, squares: Tensor, unit: float = _UNIT, factor: float = 1.0) -> Tensor:
        return squares.sqrt_().div_(unit).log1p_().mul_(factor * self.weight)

    @functools.cached_property
    def _rules(self) -> tuple[Segments, Tensor]:
        paths = self.graph.paths
        confidences = paths.hits / (paths.trials + SMOOTHING)
        return paths.rules.keep(confidences >= _LEAST), confidences[confidences >= _LEAST].square()

    @functools.cached_property
    def _loop_bonus(self) -> Tensor:
        links, size = self.graph.links, self.graph.schema.num_relations
        loops, facts = (rows[:, 1].bincount(minlength=size) for rows in (links[links[:, 0] == links[:, 2]], links))
        return self.weight * ((loops + 1) / (facts + 1)).log()

    @functools.cached_property
    def _node_of_pair(self) -> Tensor:
        schema = self.graph.schema
        return self.graph.tail_nodes(schema.domains.spread(schema.attribute_relations), schema.domains.items)

    def _follow(self, origins: Tensor, labels: Tensor, wanted: Segments | int) -> Tensor:
        paths = self.graph.paths
        return follow_rules(paths.fans, paths.stop, *self._rules, origins, labels, wanted)

    def for_entities(self, origins: Tensor, labels: Tensor, ids: Tensor | None) -> Tensor:
        """Return the ``(b, k)`` bonus of all entities, or of ``(k,)`` or ``(b, k)``, as the ends of ``(b,)`` edges."""
        own, loops = origins.unsqueeze(1), self._loop_bonus[labels // 2].unsqueeze(1)
        if ids is not None and ids.ndim == 2:
            bonus = self._bonus(self._follow(origins, labels, Segments.from_matrix(ids)).view(ids.shape))
            return bonus.add_(loops * (ids == own))
        bonus = self._bonus(self._follow(origins, labels, self.graph.schema.num_entities)).scatter_add_(1, own, loops)
        return bonus if ids is None else bonus[:, ids]

    def for_pairs(self, entities: Tensor, attributes: Tensor, pairs: Segments) -> Tensor:
        """Return the bonus of each listed value."""
        labels, nodes = 2 * self.graph.schema.attribute_relations[attributes], pairs.through(self._node_of_pair)
        return self._bonus(self._follow(entities, labels, nodes), _VALUE_UNIT, _VALUE_FACTOR)
