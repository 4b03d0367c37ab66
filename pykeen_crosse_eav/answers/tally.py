"""Count what became of each column's blanks, and say it."""

import dataclasses

import numpy as np

from ..io.account import Account, counted
from .applicability import Verdict

#: Why a blank is left.
REASONS = {
    Verdict.UNSURE: "no value is probable enough",
    Verdict.NOT_APPLICABLE: "it does not apply, as others like them hardly ever have it",
    Verdict.FLAG: "it is a flag with one value, so a blank means no",
    Verdict.TOO_FEW: "too few values are known to learn from",
    Verdict.NO_EVIDENCE: "nothing else is known of them",
    Verdict.CLOSED: "the cell is a formula, part of a merged one or of the index",
    Verdict.UNTESTED: "too few gaps were held out to tell that precision",
    Verdict.IMPRECISE: "its held-out gaps were not filled that precisely, at any probability",
    Verdict.REJECTED: "a review rejected the value",
}


@dataclasses.dataclass
class Tally:
    """What was done with one column."""

    #: The :class:`Verdict` on each of its blanks.
    verdicts: np.ndarray
    #: How many cells gained a value though they were no blanks, and how many hold a value that was never seen.
    added: int = 0
    unseen: int = 0

    @property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.verdicts, minlength=len(Verdict))

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to say of the column."""
        return not (len(self.verdicts) or self.added or self.unseen)

    def as_data(self) -> dict[str, int]:
        """Return the counts by name."""
        counts = self._counts
        by_verdict = {verdict.name.lower(): int(counts[verdict]) for verdict in Verdict}
        others = {"added": self.added, "unseen": self.unseen}
        return {"blanks": len(self.verdicts), **by_verdict, **others}

    def __str__(self) -> str:
        counts = self._counts
        filled = f"filled {counts[Verdict.FILLED]:,} of {counted(len(self.verdicts), 'blank')}."
        sentences = [filled if len(self.verdicts) else "no blanks."]
        sentences += [f"Left {counts[verdict]:,}: {why}." for verdict, why in REASONS.items() if counts[verdict]]
        if self.added:
            sentences.append(f"Answered {counted(self.added, 'cell')} that had a value, known or held out.")
        if self.unseen:
            sentences.append(f"Passed over a value that training never saw in {counted(self.unseen, 'cell')}.")
        return " ".join(sentences)


def account_of(tallies: dict[str, Tally]) -> Account:
    """Return a line for each column of which there is something to say."""
    lines = [f"{name}: {tally}" for name, tally in tallies.items() if not tally.is_empty]
    return Account(lines or ["There is no blank to fill."])
