"""From a review sheet that people have filled in to decisions, and to the facts that these add and retract."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor

from ..answers.decisions import Decision
from ..errors import InputError, unknown_name
from ..io.account import Account, spelling_key
from ..io.linked.structure import row_label
from ..io.review_sheet import ACCEPT, NEW, REJECT, Entry
from ..labels import Fact, Labels
from .changes import are_true


class Review(NamedTuple):
    """What a sheet decides."""

    decisions: list[Decision]
    added: list[Fact]
    retracted: list[Fact]
    account: Account


def _correction(labels: Labels, relation: int, text: str, offered: str) -> str:
    """Return a value that was typed. One that the model does not know must be marked, as it may be a slip."""
    is_new = spelling_key(text).startswith(NEW)
    text = text[len(NEW) :].strip() if is_new else text
    for table in labels.declaration.tables:  # A foreign key may be typed as its cells spell it.
        if offered.startswith(prefix := row_label(table, "")) and not text.startswith(prefix):
            text = prefix + text
    if is_new:
        return text
    values = labels.values_of(relation)
    if not math.isnan(labels.number_of(relation, text)):
        return text
    if (found := values.find(text)) is not None:
        return values.labels[found]
    advice = f"A decision is {ACCEPT}, {REJECT} or the right value. For a value that is new, write '{NEW} {text}'."
    raise InputError(f"{unknown_name(values.kind, text, [ACCEPT, REJECT, *values.ids])} {advice}")


def _verdicts(entry: Entry, labels: Labels, relation: int) -> tuple[str, list[tuple[str, bool]]]:
    """Return the kind of decision, and the values that it finds right or wrong."""
    now = [entry.now] if spelling_key(entry.kind) == "doubt" else []
    word = spelling_key(entry.decision)
    if math.isnan(labels.number_of(relation, entry.value)):  # A spreadsheet may have turned the code 007 into 7.
        labels.values_of(relation).id_of(entry.value)
    if word == REJECT:
        return "rejected", [(entry.value, False), *((text, True) for text in now)]
    if word == ACCEPT:
        return "accepted", [*((text, False) for text in now), (entry.value, True)]
    is_one_value = labels.values_of(relation).find(entry.decision) is not None
    typed = [entry.decision] if is_one_value else [text.strip() for text in entry.decision.split(";") if text.strip()]
    right = [(_correction(labels, relation, text, entry.value), True) for text in typed]
    return "corrected", [*((text, False) for text in (*now, entry.value)), *right]


def _decision(entry: Entry, labels: Labels, relation: int, text: str, is_right: bool) -> Decision:
    tail = str(labels.tail_label(relation, text))
    if (found := labels.values_of(relation).find(tail)) is not None:
        tail = labels.values_of(relation).labels[found]
    number = labels.number_of(relation, text)
    head = labels.entities.aliases.get(entry.row, entry.row)
    name = labels.relations.labels[relation]
    return Decision(head, entry.fingerprint, name, tail, is_right, None if math.isnan(number) else number)


def review_of(entries: Iterable[Entry], labels: Labels, true: Tensor) -> Review:
    """Read all the decisions, or none. ``true`` has the ``(n, 3)`` facts that the model knows or has held out."""
    decisions: list[Decision] = []
    is_right_by_fact: dict[Fact, bool] = {}
    counts = dict.fromkeys(("accepted", "rejected", "corrected"), 0)
    for entry in entries:
        try:
            if not (entry.row or entry.fingerprint) or not entry.value:
                raise InputError("Its row or its value is empty.")
            relation = labels.relations.id_of(entry.column)
            kind, verdicts = _verdicts(entry, labels, relation)
            made = [_decision(entry, labels, relation, text, is_right) for text, is_right in verdicts]
        except InputError as error:
            raise InputError(f"{entry.where}: {error} Nothing was changed.") from error
        counts[kind] += 1
        decisions += made
        for decision, (text, is_right) in zip(made, verdicts, strict=True):
            # To reject what was only offered retracts nothing.
            if decision.head and (is_right or text == entry.now):
                is_right_by_fact[Fact(decision.head, decision.relation, text)] = is_right
    added = [fact for fact, is_right in is_right_by_fact.items() if is_right]
    wrong = [fact for fact, is_right in is_right_by_fact.items() if not is_right]
    retracted = list(itertools.compress(wrong, are_true(labels.found_triples(wrong), true)))
    told = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return Review(decisions, added, retracted, Account([f"Decisions: {told}."]))
