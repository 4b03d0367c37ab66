"""Say why a blank is filled or left alone."""

import numpy as np

from ..answers.applicability import Applicability, Verdict
from ..answers.bars import Bar
from ..answers.tally import REASONS
from ..evidence.cases import Naming
from ..graph.holders import Counts
from ..io.account import counted

#: So many of an entity's facts are tried as the reason why a relation does not apply to it.
_MAX_FACTS = 50


def _against(applicability: Applicability, naming: Naming, entity: int, relation: int) -> str:
    """Name the entity's fact, or else its role, whose other holders most clearly lack a relation."""
    starts, labels, ends = applicability.edges.numpy().T
    has_it = np.isin(starts, applicability.roles.holders_of(relation))
    found = []
    for label, end in applicability.edges[starts == entity, 1:].tolist()[:_MAX_FACTS]:
        in_role = (labels == label) & (starts != entity)
        for is_like, likes in ((in_role & (ends == end), "such others"), (in_role, f"others {naming.role(label)}")):
            hits, trials = (len(np.unique(starts[flags])) for flags in (is_like & has_it, is_like))
            found.append((hits, trials, likes, label, end))
    if not found:
        return ""
    usual = len(applicability.roles.holders_of(relation)) / len(np.unique(starts))
    counts = Counts(np.array([own[0] for own in found]), np.array([own[1] for own in found]), usual)
    if counts.excess.min() >= 0:
        return ""
    hits, trials, likes, label, end = found[int(np.argmax(counts.strength * (counts.excess < 0)))]
    end += applicability.schema.num_entities * bool(applicability.schema.is_literal[label // 2])
    others = counted(trials, likes.replace("others", "other", 1), likes)
    have = "has" if hits == 1 else "have"
    return (
        f" {naming.clause((entity, label, end))}, and {hits:,} of {others} {have} any {naming.relation(2 * relation)}."
    )


def blank_in_words(
    applicability: Applicability, naming: Naming, entity: int, relation: int, probability: float, bar: Bar
) -> str:
    """End a sentence about an entity's blank, whose best answer has this probability."""
    verdict = Verdict(applicability.judge(relation, applicability.entities, np.array([entity]))[0])
    if verdict == Verdict.UNSURE and probability >= bar.least:
        return "is a gap, and is filled."
    text = f"is left blank: {REASONS[bar.verdict if verdict == Verdict.UNSURE else verdict]}."
    if verdict == Verdict.UNSURE and bar.least <= 1:
        return f"{text} The best has {probability:.2f}, and {bar.least:.2f} is needed."
    return text + (_against(applicability, naming, entity, relation) if verdict == Verdict.NOT_APPLICABLE else "")
