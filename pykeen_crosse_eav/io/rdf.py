"""Read N-Triples and Turtle."""

import logging
import pathlib
from typing import Any

import pandas as pd

from ..errors import InputError, unknown_name
from .account import Account, counted, some
from .sheets import read_text, suffix_of

FORMATS = {".nt": "nt", ".ttl": "turtle"}
LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
#: Relative IRIs are resolved against this, and it is then taken off again: a label must not depend on a file's path.
_BASE = "relative://base/"


def _line_of_statement(text: str, number: int) -> int:
    lines = [place for place, line in enumerate(text.split("\n"), start=1) if line.strip()[:1] not in ("", "#")]
    return lines[min(number, len(lines) - 1)]


def read_rdf(path: pathlib.Path, encoding: str, scope: str = "") -> pd.DataFrame:
    """Return the columns head, relation, tail and line, whether each tail is a ``literal``, and its ``language``.

    :param scope: goes into the labels of blank nodes, which mean nothing outside their file.
    """
    try:
        import rdflib
    except ImportError:
        raise InputError(f"Reading {path} needs rdflib. Install this package with its extra [rdf].") from None
    rows: list[tuple[str, str, str, bool, str | None]] = []
    blank_nodes: dict[Any, str] = {}

    def label(term: Any) -> str:
        # rdflib names blank nodes at random, which would change the split from one reading to the next.
        if isinstance(term, rdflib.BNode):
            return blank_nodes.setdefault(term, f"_:{scope}b{len(blank_nodes)}")
        return str(term) if isinstance(term, rdflib.Literal) else str(term).removeprefix(_BASE) or "<>"

    class Collector(rdflib.Graph):
        def add(self, triple: Any) -> Any:
            head, relation, tail = triple
            is_literal = isinstance(tail, rdflib.Literal)
            language = tail.language.lower() if is_literal and tail.language else None
            rows.append((label(head), label(relation), label(tail), is_literal, language))

    text = read_text(path, encoding)
    logging.getLogger("rdflib.term").setLevel(logging.ERROR)
    normalize = rdflib.NORMALIZE_LITERALS
    rdflib.NORMALIZE_LITERALS = False  # Or "007"^^xsd:integer would become 7.
    try:
        Collector().parse(data=text, format=FORMATS[suffix_of(path)], publicID=_BASE)
    except Exception as error:  # Its parsers raise errors of many kinds.
        line = _line_of_statement(text, len(rows)) if suffix_of(path) == ".nt" else getattr(error, "lines", 0) + 1
        raise InputError(f"{path}, line {line}: not valid RDF. {error!s:.300}") from error
    finally:
        rdflib.NORMALIZE_LITERALS = normalize
    facts = pd.DataFrame(rows, columns=["head", "relation", "tail", "literal", "language"], dtype=object)
    return facts[facts["tail"] != ""].astype({"literal": bool}).assign(line=0)


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def keep_one_language(facts: pd.DataFrame, language: str | None, account: Account) -> pd.DataFrame:
    """Leave out translations, as a value in one language gives away that in another.

    The language is the one named, or else the commonest. A relation that lacks it keeps the next commonest.
    """
    tagged = facts[facts["language"].notna()]
    counts = tagged["language"].value_counts().to_dict()
    asked = (language or "").lower()
    if asked and counts and _primary(asked) not in map(_primary, counts):
        raise unknown_name("language", language, sorted(counts))

    def preference(tag: str) -> tuple[Any, ...]:
        return tag != asked, _primary(tag) != _primary(asked), -counts[tag], _primary(tag) != "en", tag

    tags = sorted(counts, key=preference)
    ranks = tagged["language"].map({tag: rank for rank, tag in enumerate(tags)})
    is_best = ranks == ranks.groupby([tagged["head"], tagged["relation"]]).transform("min")
    chosen = ranks.groupby(tagged["relation"]).transform("min").map(lambda rank: _primary(tags[rank]))
    # A display name in another language is better than none.
    is_kept = is_best & ((tagged["language"].map(_primary) == chosen) | (tagged["relation"] == LABEL))
    if not is_kept.all():
        others = tagged["language"][~is_kept]
        account.append(
            f"Read the language {tags[0]!r}, and left out {counted(len(others), 'literal')} in "
            f"{some(map(repr, sorted(set(others))))}. Set language to read another."
        )
    return facts.drop(index=tagged.index[~is_kept], columns="language").reset_index(drop=True)
