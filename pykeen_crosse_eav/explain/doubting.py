"""Explain doubts: the parts of a doubt's score, and its reason in words."""

from collections.abc import Callable, Sequence

import pandas as pd

from ..answers.doubts.doubter import Doubt
from ..answers.doubts.reasons import Ground, Reason
from ..graph.queries import TAIL
from ..io.account import counted
from ..labels import Fact, Labels
from .parts import Part, closing_parts
from .reasoner import Reasoner

#: Gives the known facts of some rows in some columns.
type FactsOf = Callable[[Sequence[str], Sequence[str]], list[Fact]]


def _part_of_columns(ground: Ground, instead: str, fact: Fact, facts_of: FactsOf) -> Part:
    """Return what some other columns of the row say against a cell."""
    clause = ground.in_words(instead)
    is_computed = ground.rows is None
    facts = [*facts_of([fact.head], ground.relations), *facts_of(ground.witnesses, [fact.relation])]
    return Part(
        weight=ground.on_score,
        kind="number" if is_computed else "rule",
        about=" and ".join(ground.relations),
        text=f"{clause}.",
        facts=tuple(other for other in facts if other != fact),
        hits=None if is_computed else max(ground.with_instead, ground.with_tail),
        trials=ground.rows,
    )


def _part_of_value(reason: Reason, score: float) -> Part:
    """Return what the value says alone: how rare it is, and how like a slip."""
    assert reason.cells is not None
    text = f"This value is in {reason.with_tail:,} of {counted(reason.cells, 'other cell')}"
    text += f", and {reason.instead} in {reason.with_instead:,}"
    if reason.slip is not None:
        text += f"; {reason.slip}"
    return Part(
        weight=score - reason.typical - reason.of_row,
        kind="usual" if reason.slip is None else "spelling",
        about="the value itself",
        text=f"{text}.",
        hits=reason.with_tail,
        trials=reason.cells,
    )


def parts_of_doubt(doubt: Doubt, fact: Fact, facts_of: FactsOf) -> list[Part]:
    """Take the log-odds that a cell is right apart: by the columns that contradict it, and by its value alone."""
    reason = doubt.reason
    shown = [_part_of_columns(ground, reason.instead, fact, facts_of) for ground in reason.grounds]
    shown.append(_part_of_value(reason, doubt.score))
    shown.sort(key=lambda part: part.weight)
    return [*shown, *closing_parts(doubt.score, reason.typical, shown, "cell of the column")]


def verdict_on_doubt(doubt: Doubt) -> str:
    """Say whether a cell looks wrong, and what it may be instead."""
    if doubt.score > 0:
        return f"{doubt.value} is more likely right than wrong. If it is wrong, it may be {doubt.reason.instead}."
    return f"{doubt.value} should probably be {doubt.reason.instead}: {doubt.reason}."


def with_reasons_in_words(doubts: pd.DataFrame, reasoner: Reasoner, labels: Labels) -> pd.DataFrame:
    """Replace the column ``reason`` of some doubts by ``why``. A doubted link gets its alternative's main reason."""
    reasons = doubts["reason"]
    texts = reasons.map(str).astype("str")
    is_by_scores = reasons.map(lambda reason: reason.cells is None).to_numpy(dtype=bool)
    if is_by_scores.any():
        alternatives = labels.triples(doubts.loc[is_by_scores, ["head", "relation", "instead"]].to_numpy())
        texts[is_by_scores] += [f". {summary}" for summary in reasoner.summaries(alternatives, TAIL)]
    return doubts.drop(columns="reason").assign(why=texts)
