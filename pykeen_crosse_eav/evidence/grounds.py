"""The grounds that several sources share: rules, paths, links, words and like entities."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from ..graph.holders import are_in
from ..graph.routes import Edge, chain_between, edges_along
from ..io.account import counted
from .cases import Case, Ground, Rules, Telling
from .descriptions import host_of

#: A source names so many of its grounds, for and against.
_MAX_GROUNDS = 6
#: A part lists so many facts of other entities, and its sentence names so many entities, words or shared facts.
MAX_FACTS = 12
NAMED = 3
#: The neighbours of an entity are searched through so many of its links.
_MAX_LINKS = 200


def listed(items: Iterable[str]) -> str:
    """Join items with commas and a last "and"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def percent(share: float) -> str:
    """Spell a share."""
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def strongest(effects: np.ndarray) -> list[int]:
    """Return the places of the few effects that are furthest from 0."""
    places = np.argsort(-np.abs(effects), kind="stable")[:_MAX_GROUNDS]
    return places[effects[places] != 0].tolist()


def _outcome(case: Case, edge: Edge, hits: int, trials: int, usual: float) -> str:
    answer = case.naming.predicate(*edge[1:], plural=hits != 1)
    others = f"{counted(trials, 'such other')} {case.naming.role(edge[1])}"
    return f"{hits:,} of {others} {answer}, against {percent(usual)} of all"


def tell_usual(case: Case) -> Telling:
    """Say how usual the answer is."""
    start, label, end = case.edge
    naming = case.naming
    hits, trials = case.holders.base_rate(start, label, end)
    examples = case.others[:NAMED].tolist()
    text = f"Overall, {hits:,} of {counted(trials, 'other')} {naming.role(label)}"
    text += f" {naming.predicate(label, end, plural=hits != 1)}"
    if examples:
        text += f", such as {listed(map(naming.node, examples))}"
    else:
        text += f", which is in {counted(int(case.edges.degrees[end]) - case.is_known, 'other fact')}"
    return Telling("usual", "how usual it is", text, [(other, label, end) for other in examples], hits, trials)


def usual_ground(case: Case, effect: float) -> Ground:
    """Return how usual the answer is, which every source knows in its own way."""
    return Ground("usual", effect, functools.partial(tell_usual, case))


def _tell_rule(case: Case, rules: Rules, place: int) -> Telling | None:
    if not rules.counts.are_telling[place]:
        return None
    given = (rules.edge[0], int(rules.labels[place]), int(rules.ends[place]))
    hits = int(rules.counts.hits[place])
    trials = int(rules.counts.trials[place])
    text = f"{case.naming.clause(given)}, and {_outcome(case, rules.edge, hits, trials, rules.counts.usual)}"
    kind = "number" if given[1] // 2 in case.graph.traits.relations and not given[1] % 2 else "rule"
    return Telling(kind, case.naming.relation(given[1]), text, [given], hits, trials)


def rule_grounds(case: Case, rules: Rules, effects: np.ndarray) -> list[Ground]:
    """Return the facts with the strongest ``effects``. One whose counts point the other way is not told."""
    excess = rules.counts.excess
    side = "rule" if rules.edge == case.edge else "rule of the candidate"
    return [
        Ground(
            (side, int(rules.labels[place]), int(rules.ends[place])),
            float(effects[place]),
            functools.partial(_tell_rule, case, rules, place) if effects[place] * excess[place] > 0 else lambda: None,
        )
        for place in strongest(effects)
    ]


def counted_effects(rules: Rules) -> np.ndarray:
    """Weigh rules by their counts alone. The strong ones count far more than the weak, as in the features."""
    excess = rules.counts.excess
    return excess * np.abs(excess)


def _tell_path(case: Case, place: int) -> Telling:
    routes = case.routes
    start, label, end = case.edge
    edges = edges_along(case.graph.paths, int(routes.patterns[place]), start, int(routes.middles[place]), end)
    hits, trials, count = (int(part[place]) for part in (routes.hits, routes.trials, routes.counts))
    more = f" (one of {count:,} such paths)" if count > 1 else ""
    rule = f"such a path comes with {case.naming.relation(label)} in {hits:,} of {counted(trials, 'other case')}"
    about = " → ".join(case.naming.relation(own) for _, own, _ in edges)
    return Telling("path", about, f"{listed(map(case.naming.statement, edges))}{more}; {rule}", edges, hits, trials)


def path_grounds(case: Case) -> list[Ground]:
    """Return the paths of one and two steps, by their squared confidences."""
    routes = case.routes
    effects = routes.counts * routes.confidences**2
    grounds = []
    for place in strongest(effects):
        first, second = divmod(int(routes.patterns[place]), case.graph.paths.stop + 1)
        # A single step is one of the entity's own facts, and makes one part with the rules that start from it.
        cause = ("rule", first, case.edge[2]) if second == case.graph.paths.stop else ("path", first, second)
        grounds.append(Ground(cause, float(effects[place]), functools.partial(_tell_path, case, place)))
    return grounds


def _tell_chain(case: Case) -> Telling | None:
    start, _, end = case.edge
    if not (edges := chain_between(case.graph.paths, start, end)):
        return None
    text = f"{len(edges)} steps join the two: {listed(map(case.naming.statement, edges))}"
    return Telling("path", "nearness in the graph", text, edges)


def nearness_grounds(case: Case, lead: float) -> list[Ground]:
    """Return the short paths, or else a longer chain. ``lead`` tells whether the candidate is nearer than most."""
    return (path_grounds(case) or [Ground("nearness", lead, functools.partial(_tell_chain, case))]) if lead > 0 else []


def _tell_neighbours(case: Case, lead: float) -> Telling | None:
    start, label, end = case.edge
    labels = case.edges.labels_of(start)
    ends = case.edges.ends[case.edges.of(start)]
    is_link = case.graph.schema.attribute_of.numpy()[labels // 2] < 0
    neighbours, firsts = np.unique(ends[is_link], return_index=True)
    trials = int(are_in(neighbours, case.holders.of(label, None)).sum())
    agreeing = np.flatnonzero(are_in(neighbours, case.others))
    hits, of_all = case.holders.base_rate(start, label, end)
    if lead * (len(agreeing) * of_all - hits * trials) <= 0:
        return _tell_chain(case) if lead > 0 else None
    links = [(start, int(labels[is_link][firsts[place]]), int(neighbours[place])) for place in agreeing[:_MAX_LINKS]]
    naming = case.naming
    text = f"{naming.node(start)} is linked to {counted(trials, 'entity', 'entities')} {naming.role(label)}"
    text += f", of which {len(agreeing) or 'none'} {naming.predicate(label, end, plural=len(agreeing) > 1)}"
    examples = f", such as {listed(naming.node(link[2]) for link in links[:NAMED])}" if links else ""
    return Telling("links", "linked entities", text + examples, links, len(agreeing), trials)


def neighbour_grounds(case: Case, lead: float) -> list[Ground]:
    """Return the values of the entity's neighbours."""
    return [Ground("links", lead, functools.partial(_tell_neighbours, case, lead))]


def _spelt(word: str) -> str:
    return f"the ending “{word[1:]}”" if word.startswith("-") else f"“{word}”"


def _tell_words(case: Case, column: str, places: np.ndarray, effects: np.ndarray) -> Telling | None:
    start, label, end = case.edge
    words, counts = case.words
    sign = np.sign(effects[places].sum())
    places = places[(sign * counts.excess[places] > 0) & (sign * effects[places] > 0)]
    # The best of many words passes a test that is meant for one, so the bar rises with their number.
    places = places[counts.are_telling_among(len(words))[places]]
    if not len(places):
        return None
    is_whole = np.array([case.graph.traits.vocabulary[word][1][0] != "-" for word in words[places]])
    places = places[is_whole] if is_whole.any() else places  # An ending mostly repeats what its word says.
    places = places[np.argsort(-sign * counts.excess[places], kind="stable")[:NAMED]]
    spelt = [_spelt(case.graph.traits.vocabulary[word][1]) for word in words[places]]
    hits = int(counts.hits[places[0]])
    trials = int(counts.trials[places[0]])
    text = f"{case.naming.node(start)} has {spelt[0]} in {case.naming.labels.name(column)}"
    text += f", and {_outcome(case, case.edge, hits, trials, counts.usual)}"
    if len(spelt) > 1:
        text += f"; {listed(spelt[1:])} {'point' if len(spelt) > 2 else 'points'} the same way"
    sharing = np.concatenate([case.holders.with_word(word) for word in words[places]])
    witnesses = list(dict.fromkeys(sharing[are_in(sharing, case.others)].tolist()))[:MAX_FACTS]
    edges = [(witness, label, end) for witness in witnesses] if sign > 0 else []
    return Telling("words", case.naming.labels.name(column), text, edges, hits, trials)


def word_grounds(case: Case, effects: np.ndarray) -> list[Ground]:
    """Return each column of text, given the effect of each of the entity's words."""
    vocabulary = host_of(case.graph).traits.vocabulary
    columns = np.array([vocabulary[word][0] for word in case.words[0].tolist()], dtype=object)
    grounds = []
    for column in dict.fromkeys(columns):
        places = np.flatnonzero(columns == column)
        tell = functools.partial(_tell_words, case, column, places, effects)
        grounds.append(Ground(("words", column), float(effects[places].sum()), tell))
    return grounds


def likeness(case: Case, likes: Sequence[int]) -> tuple[str, list[Edge]]:
    """Say that some entities have the answer, and what the first shares with the query's entity that tells of it."""
    start, label, end = case.edge
    rules = case.rules
    naming = case.naming
    text = f"{listed(map(naming.node, likes))} {naming.predicate(label, end, plural=len(likes) > 1)}"
    is_shared = np.isin(rules.tokens, case.edges.tokens[case.edges.of(likes[0])])
    shared = np.flatnonzero(is_shared & rules.counts.are_telling & (rules.counts.excess > 0))
    shared = shared[np.argsort(-rules.counts.excess[shared], kind="stable")[: NAMED - 1]]
    own = [(start, int(rules.labels[place]), int(rules.ends[place])) for place in shared]
    if own:
        both = listed(naming.predicate(*edge[1:], plural=True) for edge in own)
        both = both.replace(" and have ", " and ") if both.startswith("have ") else both
        text += f", and both {naming.node(start)} and {naming.node(likes[0])} {both}"
    return text, [*own, *((like, label, end) for like in likes)]
