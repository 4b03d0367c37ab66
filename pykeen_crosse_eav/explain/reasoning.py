"""What an explanation holds, and how it reads."""

import dataclasses
import json
import math
from typing import Any

from ..labels import Fact
from .findings import Findings
from .parts import Part, summary_of

#: The rest and the baseline end the parts of every explanation.
_NUM_CLOSING = 2


@dataclasses.dataclass(frozen=True)
class Reasoning(Findings):
    """The data and the words of an explanation. It is what a picture is drawn from."""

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
        return self.parts[:-_NUM_CLOSING]

    @property
    def title(self) -> str:
        """The fact, with its probability and its score."""
        notes = []
        if self.known:
            notes.append("a known fact")
        if self.asked != "tail":
            notes.append(f"as the {self.asked}")
        notes.append(f"probability {self.probability:.2f}, score {self.score:z.2f}")
        return f"{self.sentence(self.fact)} ({'; '.join(notes)})"

    def summary(self) -> str:
        """Return the main reason in one line, as the column ``why`` has it. For a doubt or a blank it is the verdict.

        >>> predictor.explain(*dataset.testing.triples[0]).summary().endswith(".")
        True
        """
        return self.verdict or summary_of(self.reasons)

    def remarks(self) -> list[str]:
        """Return the sentences that follow the parts. A model without evidence gets the graph's best path beside it.

        >>> predictor.explain(*dataset.testing.triples[0]).remarks()[0]
        'The ... (probability ...'
        """
        remarks = [self.contrast] if self.contrast else []
        if self.paths and all(part.kind == "embedding" for part in self.reasons):
            remarks.append(f"Beside the score, the graph shows: {self.path_line(self.paths[0])}")
        if self.cut:
            remarks.append("The search was cut at a hub, so paths may be missing.")
        return remarks

    def __str__(self) -> str:
        lines = [self.title, self.verdict] if self.verdict else [self.title]
        for part in self.reasons:
            text = f"Against: {part.text}" if part.weight < 0 else part.text
            lines.append(f"{part.weight:+6.2f}  {text}")
        lines += [f"{part.weight:+z6.2f}  {part.text}" for part in self.parts[-_NUM_CLOSING:]]
        return "\n".join([*lines, *self.remarks()])

    def to_dict(self) -> dict[str, Any]:
        """Return plain data. A fact is a mapping of its labels, with the ``text`` that it reads as.

        >>> list(predictor.explain(*dataset.testing.triples[0]).to_dict()["fact"])
        ['head', 'relation', 'tail', 'text']
        """
        return {name: self._plain(field) for name, field in vars(self).items() if name != "names"}

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Fact):
            return value._asdict() | {"text": self.sentence(value)}
        if isinstance(value, Reasoning):
            return value.to_dict()
        if dataclasses.is_dataclass(value):
            return {name: self._plain(field) for name, field in vars(value).items()}
        if isinstance(value, tuple):
            return list(map(self._plain, value))
        return None if value == -math.inf else value  # JSON has no infinity.

    def to_json(self) -> str:
        """Return :meth:`to_dict` as JSON.

        >>> '"asked": "tail"' in predictor.explain(*dataset.testing.triples[0]).to_json()
        True
        """
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=1)
