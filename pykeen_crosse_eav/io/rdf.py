"""Read N-Triples and Turtle."""

import contextlib
import importlib.util
import logging
import pathlib
from collections.abc import Iterator
from typing import Any

import pandas as pd
lazy import rdflib

from ..errors import InputError, unknown_name
from .account import Account, counted, some
from .facts import with_plain_labels
from .formats.text import TextFile
from .paths import suffix_of

#: rdflib's name for the format of each suffix.
FORMATS = {".nt": "nt", ".ttl": "turtle"}
LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
#: Relative IRIs are resolved against this, and it is then taken off again: a label must not depend on a file's path.
_BASE = "relative://base/"
_MAX_MESSAGE_LENGTH = 300


class _Statements:
    """The statements of one file, as labels and in its order."""

    def __init__(self, scope: str) -> None:
        self.rows: list[tuple[str, str, str, bool, str | None]] = []
        self._scope = scope
        self._blank_nodes: dict[Any, str] = {}

    def _label(self, node: Any) -> str:
        # rdflib names blank nodes at random, which would change the split from one reading to the next.
        if type(node) is rdflib.BNode:
            return self._blank_nodes.setdefault(node, f"_:{self._scope}b{len(self._blank_nodes)}")
        return str(node).removeprefix(_BASE) or "<>"

    def add(self, statement: tuple[Any, Any, Any]) -> None:
        """Take a statement in place of a graph, which would index it."""
        head, relation, tail = statement
        if type(tail) is rdflib.Literal:
            language = tail.language.lower() if tail.language else None
            self.rows.append((self._label(head), self._label(relation), str(tail), True, language))
        else:
            self.rows.append((self._label(head), self._label(relation), self._label(tail), False, None))


@contextlib.contextmanager
def _literals_as_written() -> Iterator[None]:
    """rdflib would make 7 of "007"^^xsd:integer, and warn of each literal that does not fit its type."""
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)
    before = rdflib.NORMALIZE_LITERALS
    rdflib.NORMALIZE_LITERALS = False
    try:
        yield
    finally:
        rdflib.NORMALIZE_LITERALS = before


def _line_of_statement(text: str, place: int) -> int:
    """Return the line of a statement in N-Triples, which has one on each line but for comments."""
    lines = [number for number, line in enumerate(text.split("\n"), start=1) if line.strip()[:1] not in ("", "#")]
    return lines[min(place, len(lines) - 1)]


def read_rdf(path: pathlib.Path, encoding: str, scope: str) -> pd.DataFrame:
    """Return facts with plain labels, whether each tail is a ``literal``, and its ``language``.

    :param scope: goes into the labels of blank nodes, which mean nothing outside their file.
    """
    if importlib.util.find_spec("rdflib") is None:
        raise InputError(f"Reading {path} needs rdflib. Install this package with its extra [rdf].")
    text = TextFile.read(path, encoding).text
    form = FORMATS[suffix_of(path)]
    statements = _Statements(scope)
    graph: Any = rdflib.Graph()
    graph.add = statements.add
    try:
        with _literals_as_written():
            graph.parse(data=text, format=form, publicID=_BASE)
    except Exception as error:  # Its parsers raise errors of many kinds.
        line = _line_of_statement(text, len(statements.rows)) if form == "nt" else getattr(error, "lines", 0) + 1
        raise InputError(f"{path}, line {line}: not valid RDF. {str(error)[:_MAX_MESSAGE_LENGTH]}") from error
    facts = pd.DataFrame(statements.rows, columns=["head", "relation", "tail", "literal", "language"], dtype=object)
    return facts[facts["tail"] != ""].astype({"literal": bool}).assign(line=0)


def _primary(tag: str) -> str:
    """Return the language of a tag such as ``en-gb``."""
    return tag.partition("-")[0]


def keep_one_language(facts: pd.DataFrame, language: str | None, account: Account) -> pd.DataFrame:
    """Leave out translations, as a value in one language gives away that in another.

    The language is the one named, or else the commonest. A relation that lacks it keeps the next commonest.
    """
    tagged = with_plain_labels(facts[facts["language"].notna()])
    counts = tagged["language"].value_counts().to_dict()
    asked = (language or "").lower()
    if asked and counts and _primary(asked) not in map(_primary, counts):
        raise unknown_name("language", language, sorted(counts))

    def preference(tag: str) -> tuple[Any, ...]:
        is_other_language = _primary(tag) != _primary(asked)
        return tag != asked, is_other_language, -counts[tag], _primary(tag) != "en", tag

    tags = sorted(counts, key=preference)
    ranks = tagged["language"].map({tag: rank for rank, tag in enumerate(tags)})
    is_best = ranks == ranks.groupby([tagged["head"], tagged["relation"]]).transform("min")
    best_of_relation = ranks.groupby(tagged["relation"]).transform("min").map(lambda rank: _primary(tags[rank]))
    is_in_language = tagged["language"].map(_primary) == best_of_relation
    # A display name in another language is better than none.
    is_kept = is_best & (is_in_language | (tagged["relation"] == LABEL))
    if not is_kept.all():
        others = tagged["language"][~is_kept]
        account.append(
            f"Read the language {tags[0]!r}, and left out {counted(len(others), 'literal')} in "
            f"{some(map(repr, sorted(set(others))))}. Set language to read another."
        )
    return facts.drop(index=tagged.index[~is_kept], columns="language").reset_index(drop=True)
