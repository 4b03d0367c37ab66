"""Rules with constants: who has (r′, x) has (r, y)."""

from torch import Tensor

from ..graph.paths import SMOOTHING
from ..graph.queries import LINK_TASK, VALUE_TASK, Queries
from ..kernels.tokens import NUM_BEST, Asked, rules_of_anchor, rules_of_candidates
from .cases import Case, Ground
from .grounds import counted_effects, rule_grounds, usual_ground
from .source import Features, Source

#: A query visits about so many holders of its entity's tokens. Values are asked for in bulk, and get fewer.
_BUDGETS = {LINK_TASK: 8192, VALUE_TASK: 2048}
#: The confidence below which a feature fades.
_UNIT = 0.01


def _features(side: str, summaries: Tensor) -> Features:
    scaled = summaries.div_(_UNIT).log1p_()
    places = {"best": 0, "second": 1, "fifth": NUM_BEST - 1, "noisy_or": NUM_BEST}
    return {f"{side}_{name}": scaled[..., place] for name, place in places.items()}


class Rules(Source):
    """Gives the best, second and fifth confidence of the rules that point to a candidate, and their noisy-or.

    The rules are counted as the query comes, from the facts of its entity and from those of the candidate.
    """

    name = "rules"
    tasks = (LINK_TASK, VALUE_TASK)

    def inspect(self, queries: Queries, shortlist: Tensor, surveyed: Features) -> Features:
        paths = self.graph.paths
        asked = Asked(queries.anchors, queries.labels, queries.hidden_nodes)
        arguments = (paths.fans, paths.tokens, asked, queries.nodes_at(shortlist), SMOOTHING)
        features = _features("anchor", rules_of_anchor(*arguments, _BUDGETS[queries.task]))
        return features | _features("candidate", rules_of_candidates(*arguments))

    def grounds(self, case: Case) -> list[Ground]:
        # A value has no rules of its own but for the entity's other values, which the entity's rules have too.
        sides = [case.rules] if case.task == VALUE_TASK or case.graph.has_guests else [case.rules, case.rules_back]
        grounds = [ground for rules in sides for ground in rule_grounds(case, rules, counted_effects(rules))]
        # A rule that tells nothing has the base rate as its confidence.
        return [*grounds, usual_ground(case, case.rules.counts.usual**2)]
