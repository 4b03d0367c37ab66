"""From a user's files or database to a dataset: gather the facts, interpret them, number and split them, declare."""

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import torch

from ..declaration import Declaration
from ..errors import require, require_counts
from ..graph.queries import HEAD, TAIL
from ..graph.schema import label_maps
from ..io.account import MANY, Account, counted, some
from ..io.cells import TableOptions
from ..io.display_names import read_names
from ..io.facts import TESTING
from ..io.frames import as_text
from ..io.linked.connection import Database
from ..io.linked.files import Sources
from ..io.paths import Source
from ..io.ranges import Spelling
from .declaring import declare
from .factories import EAVDataset
from .gathering import Inputs, gather
from .holding_out import Split
from .interpreting import Choices, Meaning, interpret
from .numbering import Numbered, number_and_split


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The garbage collector would walk a million rows again and again, for a quarter of the time, and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_list(words: Any) -> list[Any] | None:
    """Return an argument that is one word or several as a list. None stays None."""
    if words is None:
        return None
    return list(words) if pd.api.types.is_list_like(words) else [words]


def _as_cells(words: Any) -> list[str] | None:
    """Do :func:`_as_list`, and spell each word as a cell that holds it is read."""
    listed = _as_list(words)
    return None if listed is None else [as_text(word).strip() for word in listed]


def _check(inputs: Inputs, options: TableOptions, choices: Choices, split: Split) -> None:
    """Refuse arguments that are wrong whatever the files hold."""
    triples, _, _ = inputs.parts
    require(triples is not None or inputs.has_tables, "One of triples, table and database", None, "given")
    decimal = choices.spelling.decimal
    require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
    shares = split.shares
    are_shares = shares is None or (len(shares) == 2 and min(shares) >= 0 and sum(shares) < 1)
    require(are_shares, "split", shares, "two shares of 0 or more that sum to less than 1")
    require_counts(0, seed=split.seed)
    require(choices.targets != [], "targets", choices.targets, "one name or more, or None for all")
    of_tables = {"references": options.references, "missing": options.missing, "lists": options.lists}
    for name, value in of_tables.items():
        require(inputs.has_tables or not value, name, value, "empty without a table")


def _display_names(
    names: Source | Mapping[str, str] | None, meaning: Meaning, numbered: Numbered, encoding: str
) -> dict[str, str]:
    """Return the display names that the facts and the user give. The user's may be under a table's own spelling."""
    found = meaning.display_names
    if names is None and not found:
        return {}
    labels = [*numbered.entities, *numbered.relations]
    if names is not None:
        found = found | read_names(names, [*labels, *meaning.aliases], encoding)
        under_aliases = {meaning.aliases.get(label, label): name for label, name in found.items()}
        found = under_aliases | found
    return {label: found[label] for label in labels if label in found}


def _count_strangers(dataset: EAVDataset, declaration: Declaration) -> int:
    """Count the test facts with an entity or a value that has neither a training fact nor a word."""
    entity_ids, _ = label_maps(dataset.training)
    is_seen = torch.zeros(dataset.num_entities, dtype=torch.bool)
    is_seen[[entity_ids[label] for label in declaration.traits.words["head"].unique()]] = True
    for column in (HEAD, TAIL):
        is_seen[dataset.training.mapped_triples[:, column]] = True
    ends = dataset.testing.mapped_triples[:, [HEAD, TAIL]]
    return int((~is_seen[ends]).any(dim=1).sum())


def _sum_up(dataset: EAVDataset, declaration: Declaration, are_inferred: bool, account: Account) -> None:
    title = "Attributes (inferred)" if are_inferred and declaration.domains else "Attributes"
    account.append(f"{title}: {some(declaration.domains, MANY) or 'none'}.")
    if declaration.targets is not None:
        account.append(f"Targets: {some(declaration.targets, MANY)}. All else is evidence.")
    parts = {"training": dataset.training, "validation": dataset.validation, "test": dataset.testing}
    sizes = ", ".join(f"{0 if part is None else part.num_triples:,} {name}" for name, part in parts.items())
    account.append(f"{dataset.num_entities:,} entities and values. Facts: {sizes}.")
    if num_strangers := _count_strangers(dataset, declaration):
        account.append(f"Kept {counted(num_strangers, 'test fact')} with an entity or value that training lacks.")


@_collector_paused()
def read_dataset(
    triples: Source | None = None,
    *,
    table: Sources | None = None,
    database: Database | None = None,
    validation: Source | None = None,
    testing: Source | None = None,
    attributes: Sequence[str] | str | None = None,
    targets: Sequence[str] | str | None = None,
    ignore: Sequence[str] | str = (),
    references: Sequence[str] | str = (),
    names: Source | Mapping[str, str] | None = None,
    key: Sequence[str] | str | None = None,
    split: tuple[float, float] | None = None,
    seed: int = 0,
    create_inverse_triples: bool = False,
    quiet: bool = False,
    columns: Sequence[str] | Sequence[int] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    worksheet: Sequence[str] | str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    merge_case: bool = True,
    missing: Sequence[str] | None = None,
    lists: Sequence[str] | None = None,
    language: str | None = None,
) -> EAVDataset:
    """Read triples, tables of entities or a database, and return them as a PyKEEN dataset that is split for ``fit``.

    A file may be CSV, TSV, JSON lines, Parquet or xlsx, and triples also RDF. A pandas, polars or Arrow frame serves
    in place of one. With several tables, rows are called ``Table/key`` and columns ``Table.column``, in the arguments
    too.

    :param triples: a file of triples, an edge list, or a folder of ready-made parts. With ``validation`` or
        ``testing`` it is the training part.
    :param table: a row for each entity and a column for each attribute. Linked tables are a list of these, a
        mapping by name, a folder or a workbook. With a database, it is the names of the tables to read.
    :param database: a SQLite file or an SQLAlchemy URL. It is only read.
    :param validation: ready-made validation triples. None takes them out of training.
    :param testing: ready-made test triples. None takes them out of training.
    :param attributes: their names, or ``"auto"``. None infers them too, except in ready-made splits.
    :param targets: the columns or relations to predict. They get the time, and the others are evidence. None is all.
    :param ignore: the columns, relations or tables to leave out.
    :param references: the table's columns whose cells name entities, such as a manager or a birthplace. With several
        tables, ``Table.column=Other`` names one that is not inferred.
    :param names: display names: a mapping, or two columns of labels and names.
    :param key: the table's column that names the entities. With several tables, any of their keys' columns.
    :param split: the shares of validation and test facts. None is a tenth each, and at most 10,000.
    :param seed: fixes the split, whatever the order of the rows.
    :param create_inverse_triples: whether PyKEEN trains on the inverse of each relation too.
    :param quiet: do not print the account.
    :param columns: the head, relation and tail columns, by name or by place from 0. An edge list has two.
    :param header: whether the triples have one, or the table. Beside triples, it settles only a table that is unclear.
    :param separator: the character between the columns of a text file. None finds it.
    :param encoding: that of text files, unless they have a byte-order mark.
    :param worksheet: the tables' in an xlsx file, or without a table that of the triples.
    :param decimal: ``"."`` or ``","``, for numbers such as ``1.234`` that could be read both ways.
    :param dayfirst: whether the day comes first, for dates such as ``01/02/2024`` that could be read both ways.
    :param merge_case: treat spellings as one that differ only in letter case, spacing or a final full stop.
    :param missing: the words that mark a gap in the table, in place of the usual ones such as ``N/A``. ``[]`` is none.
    :param lists: all of the table's columns whose cells are split into several values. ``[]`` is none.
    :param language: the one to read where RDF gives a value in several. By default it is the commonest.
    :returns: the dataset. Its ``account`` has a line for all that was read, inferred, merged and left out.
    :raises InputError: if a file is malformed, or is ambiguous. The message names the argument that settles it.

    >>> people = eav.read_dataset("links.csv", table="people.csv", targets=["language"], quiet=True)
    >>> print(people.account)
    links.csv: ...
    people.csv: read ... rows, named by 'name'.
    ...
    Targets: language. All else is evidence.
    ...
    """
    is_no_table = isinstance(table, list | tuple | dict) and not table
    inputs = Inputs(
        parts=[triples, validation, testing],
        table=None if is_no_table else table,
        database=database,
        worksheets=list(map(str, _as_list(worksheet) or [])),
        columns=columns,
        language=language,
    )
    options = TableOptions(
        key=_as_cells(key) or [],
        references=_as_cells(references) or [],
        ignore=_as_cells(ignore) or [],
        missing=_as_cells(missing),
        lists=_as_cells(lists),
        header=header,
        separator=separator,
        encoding=encoding,
    )
    choices = Choices(attributes, _as_cells(targets), Spelling(decimal, dayfirst), merge_case)
    holding_out = Split(split, seed)
    _check(inputs, options, choices, holding_out)

    account = Account()
    gathered = gather(inputs, options, account)
    meaning = interpret(gathered, choices, account)
    numbered = number_and_split(gathered, meaning, holding_out, account)
    declaration = declare(gathered, meaning, numbered, account)
    declaration = dataclasses.replace(declaration, names=_display_names(names, meaning, numbered, encoding))
    if not inputs.has_tables:  # The key is then that of the tables to be filled later.
        declaration = dataclasses.replace(declaration, key=next(iter(options.key), None))

    dataset = EAVDataset(numbered.entities, numbered.relations, numbered.parts, declaration, create_inverse_triples)
    _sum_up(dataset, declaration, meaning.named is None, account)
    dataset.account = account
    dataset.ready_made = TESTING in gathered.given
    if not quiet:
        print(account, file=sys.stderr)
    return dataset
