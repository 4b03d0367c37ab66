"""Say why a blank is filled or left alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..answers.applicability import Applicability, Verdict
from ..answers.bars import Bar
from ..answers.tally import REASONS
from ..evidence.cases import Naming
from ..graph.holders import Counts
from ..io.account import counted

#: So many of an entity's facts are tried as the reason why a relation does not apply to it.
_MAX_FACTS = 50


class _Peers(NamedTuple):
    """The other entities that share one of an entity's edges, or just its label."""

    label: int
    end: int
    share_the_end: bool
    #: How many of them have some relation, and how many they are.
    hits: int
    trials: int


def _peers_of(applicability: Applicability, entity: int, relation: int) -> Iterator[_Peers]:
    starts, labels, ends = applicability.edges.numpy().T
    has_relation = np.isin(starts, applicability.roles.holders_of(relation))
    for label, end in applicability.edges[starts == entity, 1:].tolist()[:_MAX_FACTS]:
        in_role = (labels == label) & (starts != entity)
        for share_the_end, is_peer in ((True, in_role & (ends == end)), (False, in_role)):
            hits = len(np.unique(starts[is_peer & has_relation]))
            yield _Peers(label, end, share_the_end, hits, len(np.unique(starts[is_peer])))


def _why_not_applicable(applicability: Applicability, naming: Naming, entity: int, relation: int) -> str | None:
    """Name the entity's fact, or else its role, whose other holders most clearly lack a relation."""
    groups = list(_peers_of(applicability, entity, relation))
    if not groups:
        return None
    num_entities = len(applicability.edges[:, 0].unique())
    usual = len(applicability.roles.holders_of(relation)) / num_entities
    counts = Counts(np.array([peers.hits for peers in groups]), np.array([peers.trials for peers in groups]), usual)
    is_rarer = counts.excess < 0
    if not is_rarer.any():
        return None
    peers = groups[int(np.argmax(counts.strength * is_rarer))]
    schema = applicability.schema
    end_node = peers.end + schema.num_entities if schema.is_literal[peers.label // 2] else peers.end
    if peers.share_the_end:
        others = counted(peers.trials, "such other")
    else:
        others = f"{counted(peers.trials, 'other')} {naming.role(peers.label)}"
    clause = naming.clause((entity, peers.label, end_node))
    verb = "has" if peers.hits == 1 else "have"
    return f"{clause}, and {peers.hits:,} of {others} {verb} any {naming.relation(2 * relation)}."


def blank_in_words(
    applicability: Applicability, naming: Naming, entity: int, relation: int, probability: float, bar: Bar
) -> str:
    """End a sentence about an entity's blank, whose best answer has this probability."""
    verdict = Verdict(applicability.judge(relation, applicability.entities, np.array([entity]))[0])
    is_gap = verdict == Verdict.UNSURE
    if is_gap and probability >= bar.least:
        return "is a gap, and is filled."
    text = f"is left blank: {REASONS[bar.verdict if is_gap else verdict]}."
    if is_gap and bar.least <= 1:
        return f"{text} The best has probability {probability:.2f}, and {bar.least:.2f} is needed."
    if verdict == Verdict.NOT_APPLICABLE and (why := _why_not_applicable(applicability, naming, entity, relation)):
        return f"{text} {why}"
    return text
