"""How sure a fill must be."""

import math
from typing import Any, NamedTuple

from ..errors import InputError, require
from ..ranking.calibration import Calibration
from ..ranking.precision import are_too_few, least_probability
from .applicability import Verdict

#: The least probability of a fill, unless the user names one or a precision.
_USUAL_PROBABILITY = 0.5


class Bar(NamedTuple):
    """What the fills of one relation must pass."""

    #: The least probability. It is infinite where nothing may be filled.
    least: float
    #: What becomes of a gap whose answers do not.
    verdict: Verdict = Verdict.UNSURE


def _require_share(name: str, value: Any) -> None:
    is_share = isinstance(value, int | float) and 0 <= value <= 1
    require(value is None or is_share, name, value, "a number from 0 to 1")


class Bars:
    """The bar of each relation, from a least probability, a precision, or both."""

    def __init__(self, calibration: Calibration, min_probability: float | None, precision: float | None) -> None:
        _require_share("min_probability", min_probability)
        _require_share("precision", precision)
        if precision is not None and calibration.records is None:
            raise InputError(
                "A precision is measured on held-out facts, and this model has none: it was saved by version 0.1.0, or "
                "made without a validation part. Fit it again from your data, or give min_probability."
            )
        self.precision = precision
        self._records = calibration.records or {}
        if min_probability is None:
            min_probability = _USUAL_PROBABILITY if precision is None else 0.0
        self._least = min_probability

    def of(self, relation: int) -> Bar:
        """Return the bar of a relation."""
        if self.precision is None:
            return Bar(self._least)
        num_gaps, record = self._records.get(str(relation), (0, []))
        if are_too_few(num_gaps, self.precision):
            return Bar(math.inf, Verdict.UNTESTED)
        least = least_probability(record, self.precision)
        return Bar(max(self._least, least), Verdict.UNSURE if least <= 1 else Verdict.IMPRECISE)
