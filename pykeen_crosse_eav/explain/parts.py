"""Share a score among its causes, and choose the few that matter."""

import collections
import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence

from ..evidence.cases import Case, Ground, Telling
from ..evidence.grounds import tell_usual
from ..evidence.source import Source
from ..labels import Fact

#: A source is asked for its grounds if it has this share of all the weights, and more than rounding would leave.
_ASKED_SHARE = 0.04
_ROUNDING = 1e-4
#: A part is shown if it has this weight, and this share of the greatest.
_LEAST_WEIGHT = 0.1
_LEAST_SHARE = 0.12
#: So many parts are shown for a candidate, and so many against it.
_MAX_FOR = 5
_MAX_AGAINST = 2
#: These say little to one who asks why, so a summary goes on to the next part.
_VAGUE = ("embedding", "usual", "kind", "similar")
#: What a table's row is called that is no entity of the model.
THIS_ROW = "this row"


@dataclasses.dataclass(frozen=True)
class Part:
    """One reason for a score."""

    #: What it adds to the score of a typical candidate. A weight of 0.7 doubles the odds.
    weight: float
    #: ``rule``, ``number``, ``words``, ``path``, ``links``, ``similar``, ``linked``, ``usual``, ``kind``, ``spelling``
    #: or ``embedding``. The last two parts are the ``rest`` and the ``baseline``.
    kind: str
    #: The column or the relations that it reads, or else its kind in words.
    about: str
    #: One plain sentence, and the known facts that it rests on.
    text: str
    facts: tuple[Fact, ...] = ()
    #: The counts in the sentence: so many of so many others.
    hits: int | None = None
    trials: int | None = None

    def __str__(self) -> str:
        return self.text


def summary_of(parts: Sequence[Part]) -> str:
    """Return the sentence of the first part, and that of the second if the first is vague."""
    if not parts:
        return "Nothing sets it apart from a typical candidate."
    if parts[0].kind in _VAGUE and len(parts) > 1 and parts[1].weight > 0:
        return f"{parts[0].text} {parts[1].text}"
    return parts[0].text


def closing_parts(score: float, baseline: float, shown: Sequence[Part], typical: str = "candidate") -> list[Part]:
    """Return the two parts that bring the sum of the weights to the score."""
    rest = score if score == -math.inf else score - baseline - sum(part.weight for part in shown)
    return [
        Part(rest, "rest", "all else", "All else together."),
        Part(baseline, "baseline", "baseline", f"The score of a typical {typical}."),
    ]


def _shares(grounds: Sequence[Ground]) -> list[tuple[Ground, float]]:
    """Share a source's weight among those of its grounds that point the way that they do together."""
    total = sum(ground.effect or 0 for ground in grounds)
    along = [ground for ground in grounds if ground.effect is None or ground.effect * total > 0]
    sizes = [1 if ground.effect is None else abs(ground.effect) for ground in along]
    return [(ground, size / sum(sizes)) for ground, size in zip(along, sizes, strict=True)]


class Causes:
    """The weight of each cause of one candidate's score, summed over the sources that name it."""

    def __init__(self, case: Case, sources: Mapping[str, Source], weights: Mapping[str, float]) -> None:
        self.case = case
        self.weights: dict[Hashable, float] = collections.defaultdict(float)
        self._grounds: dict[Hashable, list[Ground]] = collections.defaultdict(list)
        self._told: dict[Hashable, Part | None] = {}
        least = max(_ASKED_SHARE * sum(map(abs, weights.values())), _ROUNDING)
        for name, weight in weights.items():
            if abs(weight) <= least:
                continue
            for ground, share in _shares(sources[name].grounds(case)):
                self.weights[ground.cause] += weight * share
                self._grounds[ground.cause].append(ground)

    def _as_part(self, weight: float, telling: Telling) -> Part:
        facts = tuple(dict.fromkeys(map(self.case.naming.fact, telling.edges)))
        text = telling.text
        if text.startswith(THIS_ROW):  # A label keeps its own case, even at the start of a sentence.
            text = THIS_ROW.capitalize() + text.removeprefix(THIS_ROW)
        return Part(weight, telling.kind, telling.about, f"{text}.", facts, telling.hits, telling.trials)

    def part(self, cause: Hashable) -> Part | None:
        """Put a cause in words. None if it is chance, or if its weight only offsets what other sources count twice."""
        if cause not in self._told:
            weight = self.weights.get(cause, 0.0)
            grounds = self._grounds.get(cause, ())
            agreeing = (ground for ground in grounds if ground.effect is None or ground.effect * weight > 0)
            telling = next(filter(None, (ground.tell() for ground in agreeing)), None)
            self._told[cause] = None if telling is None else self._as_part(weight, telling)
        return self._told[cause]

    def shown(self, max_for: int = _MAX_FOR, max_against: int = _MAX_AGAINST) -> list[Part]:
        """Return the parts that matter, from the strongest for the candidate to the strongest against it."""
        parts_for: list[Part] = []
        parts_against: list[Part] = []
        least = max(_LEAST_WEIGHT, _LEAST_SHARE * max(map(abs, self.weights.values()), default=0))
        for cause, weight in sorted(self.weights.items(), key=lambda item: -abs(item[1])):
            side, room = (parts_for, max_for) if weight > 0 else (parts_against, max_against)
            # The first part for the candidate is shown however little it weighs.
            matters = abs(weight) >= least or (weight > 0 and not parts_for)
            if matters and len(side) < room and (part := self.part(cause)) is not None:
                side.append(part)
        parts = parts_for + parts_against
        if not self.weights and len(self.case.others):  # Nothing sets an only candidate apart, but others have it.
            parts.append(self._as_part(0.0, tell_usual(self.case)))
        if any(part.facts for part in parts if part.kind != "usual"):
            # A base rate rests on no few facts, so its examples serve only where there are no others.
            parts = [dataclasses.replace(part, facts=()) if part.kind == "usual" else part for part in parts]
        return sorted(parts, key=lambda part: -part.weight)

    def summary(self) -> str:
        """Return the main reason in one line. To put a part in words takes time, so only those that it needs are."""
        parts = self.shown(max_for=1, max_against=0)
        if parts and parts[0].kind in _VAGUE:
            parts = self.shown(max_for=2, max_against=0)
        return summary_of(parts or self.shown())

    def lead_over(self, other: Causes) -> tuple[Part, float] | None:
        """Return the part that most puts this candidate ahead of another, and by how much it does."""
        causes = {**self.weights, **other.weights}
        gaps = {cause: self.weights.get(cause, 0.0) - other.weights.get(cause, 0.0) for cause in causes}
        for cause, gap in sorted(gaps.items(), key=lambda item: -item[1]):
            if gap > 0 and (part := self.part(cause) or other.part(cause)) is not None:
                return part, gap
        return None
