"""The parts of a doubt's score."""

from collections.abc import Callable, Sequence

from ..answers.doubts.reasons import Reason
from ..io.account import counted
from ..labels import Fact
from .parts import Part, closing_parts


def parts_of_doubt(
    reason: Reason, fact: Fact, score: float, facts_of: Callable[[Sequence[str], Sequence[str]], list[Fact]]
) -> list[Part]:
    """Take the log-odds that a cell is right apart: by the columns that contradict it, and by its value alone.

    :param facts_of: gives the known facts of some rows in some columns.
    """
    assert reason.cells is not None
    shown = []
    for ground in reason.grounds:
        text = ground.in_words(reason.instead)
        facts = (*facts_of([fact.head], ground.relations), *facts_of(ground.witnesses, [fact.relation]))
        kind = "number" if ground.rows is None else "rule"
        others = tuple(own for own in facts if own != fact)
        hits = None if ground.rows is None else max(ground.with_instead, ground.with_tail)
        about = " and ".join(ground.relations)
        shown.append(Part(ground.on_score, kind, about, f"{text[0].upper()}{text[1:]}.", others, hits, ground.rows))
    text = f"This value is in {reason.with_tail:,} of {counted(reason.cells, 'other cell')}"
    text += f", and {reason.instead} in {reason.with_instead:,}{'' if reason.slip is None else '; ' + reason.slip}."
    weight = score - reason.typical - reason.of_row
    kind = "usual" if reason.slip is None else "spelling"
    shown.append(Part(weight, kind, "the value itself", text, (), reason.with_tail, reason.cells))
    shown.sort(key=lambda part: part.weight)
    return [*shown, *closing_parts(score, reason.typical, shown, "cell of the column")]
