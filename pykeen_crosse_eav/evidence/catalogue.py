"""All sources of evidence, by name."""

from collections.abc import Sequence

from ..errors import look_up
from .blends import BlendedRelationNetwork, BlendedValueNetwork
from .embedding import EmbeddingScore
from .link_network import LinkNetwork
from .linked import LinkedAlready
from .loops import Loops
from .neighbours import Neighbours
from .numbers import Numbers
from .paths import Paths
from .priors import Priors
from .regression import Regression
from .relation_network import RelationNetwork
from .ridge import Ridge
from .roles import Roles
from .rules import Rules
from .source import Source
from .spreading import Spreading
from .surroundings import Surroundings
from .value_network import ValueNetwork
from .walks import Walks
from .words import Words

#: What ``fit`` uses beside the embedding.
SOURCES: dict[str, type[Source]] = {
    source.name: source
    for source in (
        Paths,
        Loops,
        Priors,
        Roles,
        LinkedAlready,
        Rules,
        Neighbours,
        Ridge,
        Walks,
        Words,
        Regression,
        Numbers,
        Spreading,
        Surroundings,
        LinkNetwork,
        ValueNetwork,
        RelationNetwork,
    )
}
_OTHERS: tuple[type[Source], ...] = (EmbeddingScore, BlendedValueNetwork, BlendedRelationNetwork)


def chosen_sources(evidence: bool | str | Sequence[str]) -> list[type[Source]]:
    """Return the sources that the argument ``evidence`` asks for, with the embedding first. Empty means it alone."""
    if isinstance(evidence, bool):
        evidence = list(SOURCES) if evidence else []
    names = [evidence] if isinstance(evidence, str) else evidence
    named = {look_up("source of evidence", name, SOURCES) for name in names}
    return [EmbeddingScore, *(source for source in SOURCES.values() if source in named)] if named else []


def saved_source(name: str) -> type[Source]:
    """Return any source that a saved model may name."""
    return look_up("source of evidence", name, SOURCES | {source.name: source for source in _OTHERS})
