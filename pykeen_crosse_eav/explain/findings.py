"""What an explanation holds, and how it reads."""

import dataclasses
import json
from typing import Any, NamedTuple

from ..io.account import counted


class Fact(NamedTuple):
    """The labels of a fact, in its stored direction."""

    head: str
    relation: str
    tail: str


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
    #: Each fact above in display names.
    names: dict[Fact, Fact] = dataclasses.field(repr=False)

    def sentence(self, fact: Fact) -> str:
        """Return a fact in words."""
        return " ".join(self.names[fact])

    def _path_line(self, path: Path) -> str:
        more = f", and {path.count - 1:,} more like it" if path.count > 1 else ""
        line = f"{'; '.join(map(self.sentence, path.facts))}{more}. "
        line += f"This comes with {self.names[self.fact].relation} in {path.hits:,} of {counted(path.trials, 'case')}"
        return line + (f", such as {self.sentence(path.supports[0].fact)}." if path.supports else ".")

    def clue_line(self, clue: Clue) -> str:
        """Return a clue in words."""
        _, relation, tail = self.names[self.fact]
        others = counted(clue.trials, "other")
        line = f"{self.sentence(clue.fact)}. Of {others} with that value, {clue.hits:,} have {relation} {tail}"
        return line + (f", such as {self.names[clue.supports[0].fact].head}." if clue.supports else ".")

    def lines(self) -> list[tuple[float, str]]:
        """Return the confidence and the sentences of each piece of evidence, the best first."""
        lines = [(path.confidence, self._path_line(path)) for path in self.paths]
        return sorted(
            lines + [(clue.confidence, self.clue_line(clue)) for clue in self.clues], key=lambda line: -line[0]
        )

    def remarks(self) -> list[str]:
        """Say if there is no evidence, and if the search was cut."""
        nothing = ["No evidence was found in the known facts."] * (not self.paths and not self.clues)
        return nothing + ["The search was cut at a hub, so paths may be missing."] * self.cut

    def base_rate_line(self) -> str:
        """Return the base rate in words."""
        (_, relation, tail), usual = self.names[self.fact], self.base_rate
        return f"Overall, {usual.hits:,} of {counted(usual.trials, 'other')} with any {relation} have {tail}."

    def summary(self) -> str:
        """Return the best evidence in one line."""
        return " ".join([line for _, line in self.lines()[:1]] + self.remarks())

    def __str__(self) -> str:
        title = f"{self.sentence(self.fact)} ({'a known fact; ' * self.known}confidence {self.confidence:.2f})"
        lines = [f"{confidence:.2f}  {line}" for confidence, line in self.lines()] + self.remarks()
        return "\n  ".join([title, *lines, self.base_rate_line()])

    def to_dict(self) -> dict[str, Any]:
        """Return plain data. A fact is a mapping of its labels, with the ``text`` that it reads as."""

        def plain(value: Any) -> Any:
            if isinstance(value, Fact):
                return value._asdict() | {"text": self.sentence(value)}
            if dataclasses.is_dataclass(value):
                return {name: plain(field) for name, field in vars(value).items() if name != "names"}
            return list(map(plain, value)) if isinstance(value, tuple) else value

        return plain(self)

    def to_json(self) -> str:
        """Return :meth:`to_dict` as JSON."""
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=1)
