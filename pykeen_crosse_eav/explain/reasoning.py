"""What an explanation holds, and how it reads."""

import dataclasses
import json
from typing import Any

from ..labels import Fact
from .findings import Findings
from .parts import Part, summary_of


@dataclasses.dataclass(frozen=True)
class Reasoning(Findings):
    """Why a fact has its score."""

    #: Which part of the fact was the question: ``head``, ``relation`` or ``tail``.
    asked: str
    #: Those of the prediction.
    score: float
    probability: float
    #: From the strongest for the fact to the strongest against it, and then the rest and the baseline. Their weights
    #: sum to the score.
    parts: tuple[Part, ...]
    #: The best other answer that is not known, and one sentence on what sets the two apart.
    runner_up: Any = None
    contrast: str = ""
    #: For a doubt or a blank, what was decided.
    verdict: str = ""

    @property
    def reasons(self) -> tuple[Part, ...]:
        """The parts but for the rest and the baseline."""
        return self.parts[:-2]

    @property
    def title(self) -> str:
        """The fact, with its probability and its score."""
        notes = ["a known fact"] * self.known + [f"as the {self.asked}"] * (self.asked != "tail")
        figures = f"probability {self.probability:.2f}, score {self.score:z.2f}"
        return f"{self.sentence(self.fact)} ({'; '.join([*notes, figures])})"

    def summary(self) -> str:
        """Return the main reason in one line."""
        return self.verdict or summary_of(self.reasons)

    def remarks(self) -> list[str]:
        """Return the sentences that follow the parts. A model without evidence gets the graph's best path beside it."""
        is_alone = all(part.kind == "embedding" for part in self.reasons)
        beside = [f"Beside the score, the graph shows: {self.path_line(path)}" for path in self.paths[:is_alone]]
        cut = ["The search was cut at a hub, so paths may be missing."] * self.cut
        return [text for text in (self.contrast, *beside, *cut) if text]

    def __str__(self) -> str:
        lines = [f"{part.weight:+6.2f}  {'Against: ' * (part.weight < 0)}{part.text}" for part in self.reasons]
        lines += [f"{part.weight:+z6.2f}  {part.text}" for part in self.parts[-2:]]
        return "\n".join(filter(None, [self.title, self.verdict, *lines, *self.remarks()]))

    def to_dict(self) -> dict[str, Any]:
        """Return plain data. A fact is a mapping of its labels, with the ``text`` that it reads as."""

        def plain(value: Any) -> Any:
            if isinstance(value, Fact):
                return value._asdict() | {"text": self.sentence(value)}
            if isinstance(value, Reasoning) and value is not self:
                return value.to_dict()
            if dataclasses.is_dataclass(value):
                return {name: plain(field) for name, field in vars(value).items() if name != "names"}
            if isinstance(value, tuple):
                return list(map(plain, value))
            return None if value == float("-inf") else value  # JSON has no infinity.

        return plain(self)

    def to_json(self) -> str:
        """Return :meth:`to_dict` as JSON."""
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=1)
