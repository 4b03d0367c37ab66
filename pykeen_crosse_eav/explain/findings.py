"""What the graph holds about a fact, whatever the model makes of it."""

import dataclasses

from ..io.account import counted
from ..labels import Fact


@dataclasses.dataclass(frozen=True)
class Support:
    """A known fact of the same relation, and the facts that join its two ends as the path joins the explained ones."""

    fact: Fact
    path: tuple[Fact, ...]


@dataclasses.dataclass(frozen=True)
class Path:
    """One or two known facts that lead from the head to the tail."""

    facts: tuple[Fact, ...]
    #: Whether each fact is walked from its head to its tail.
    forwards: tuple[bool, ...]
    #: ``hits / (trials + 5)``. The trials are the other paths of this pattern that start at a head of the relation,
    #: and the hits those whose ends the relation joins.
    confidence: float
    hits: int
    trials: int
    #: How many paths of this pattern join the head and the tail. This is the one through the smallest hub.
    count: int
    supports: tuple[Support, ...]


@dataclasses.dataclass(frozen=True)
class Clue:
    """Another value of the head. Of the ``trials`` others that have it and the attribute, ``hits`` have the value."""

    fact: Fact
    confidence: float
    hits: int
    trials: int
    #: Such others, each with its fact of the clue's value as the path.
    supports: tuple[Support, ...]


@dataclasses.dataclass(frozen=True)
class BaseRate:
    """How usual the tail is. Of the ``trials`` other heads of the relation, ``hits`` have it."""

    hits: int
    trials: int


@dataclasses.dataclass(frozen=True)
class Findings:
    """The evidence that was found for a fact."""

    fact: Fact
    #: Whether the model was trained on the fact. It is never its own evidence.
    known: bool
    #: Sums up the evidence and the base rate, from 0 to 1. It ranks explanations, and is no calibrated probability.
    confidence: float
    paths: tuple[Path, ...]
    clues: tuple[Clue, ...]
    base_rate: BaseRate
    #: Whether the search stopped at its bound, so that paths may be missing.
    cut: bool
    #: Each fact that it names, in display names.
    names: dict[Fact, Fact] = dataclasses.field(repr=False)

    def sentence(self, fact: Fact) -> str:
        """Return a fact in words.

        :param fact: one that this explanation names.
        """
        return " ".join(self.names[fact])

    def path_line(self, path: Path) -> str:
        """Return a path in words, with how often it comes with the relation.

        :param path: one of :attr:`paths`.
        """
        steps = "; ".join(map(self.sentence, path.facts))
        if path.count > 1:
            steps += f" (one of {path.count:,} such paths)"
        relation = self.names[self.fact].relation
        rule = f"Such a path comes with {relation} in {path.hits:,} of {counted(path.trials, 'case')}"
        if path.supports:
            rule += f", such as {self.sentence(path.supports[0].fact)}"
        return f"{steps}. {rule}."
