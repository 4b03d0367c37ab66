"""All sources of evidence, by name."""

from collections.abc import Sequence

from torch import nn

from ..errors import InputError, look_up, require
from ..graph.queries import TASKS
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
#: Nobody chooses these. The embedding is always there, and the blends serve models of format version 1.
_UNCHOSEN: dict[str, type[Source]] = {
    source.name: source for source in (EmbeddingScore, BlendedValueNetwork, BlendedRelationNetwork)
}
#: The user's own sources, which serve only where they are named.
_registered: dict[str, type[Source]] = {}


def register_source[S: Source](source: type[S]) -> type[S]:
    """Make a source of your own known by its ``name`` to ``evidence=`` and to ``load``, and return it.

    It is used only where ``evidence`` names it. A later class of the same name takes its place.

    :param source: a subclass of ``pykeen_crosse_eav.evidence.source.Source``.

    >>> from pykeen_crosse_eav.evidence.source import Source
    >>> @eav.register_source
    ... class Itself(Source):
    ...     name = "itself"
    ...     tasks = ("link",)
    ...     def survey(self, queries):
    ...         return {"flag": (queries.candidates == queries.anchors[:, None]).float()}
    >>> evidence = [*eav.SOURCES, "itself"]
    """
    require(isinstance(source, type) and issubclass(source, Source), "source", source, "a subclass of Source")
    name = getattr(source, "name", "")
    require(isinstance(name, str) and name.isidentifier(), "A source's name", name, "a word such as 'my_source'")
    # A ranker keeps its sources in a ModuleDict, whose keys must differ from its attributes.
    if name in SOURCES or name in _UNCHOSEN or hasattr(nn.ModuleDict(), name):
        raise InputError(f"The name {name!r} is taken. Give the source another.")
    tasks = getattr(source, "tasks", ())
    require(bool(tasks) and set(tasks) <= set(TASKS), "A source's tasks", tasks, f"a tuple with some of {TASKS}")
    _registered[name] = source
    return source


def chosen_sources(evidence: bool | str | Sequence[str]) -> list[type[Source]]:
    """Return the sources that the argument ``evidence`` asks for, with the embedding first. Empty means it alone."""
    if isinstance(evidence, bool):
        evidence = list(SOURCES) if evidence else []
    names = [evidence] if isinstance(evidence, str) else evidence
    choices = SOURCES | _registered
    named = {look_up("source of evidence", name, choices) for name in names}
    return [EmbeddingScore, *(source for source in choices.values() if source in named)] if named else []


def saved_source(name: str) -> type[Source]:
    """Return any source that a saved model may name."""
    known = SOURCES | _UNCHOSEN | _registered
    if name not in known:
        raise InputError(
            f"The model uses the source of evidence {name!r}, which is not built in. "
            "Give its class to register_source before you load the model."
        )
    return known[name]
