"""From a user's files or database to a dataset."""

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import torch

from ..declaration import Declaration
from ..errors import require, require_counts
from ..graph.schema import infer_attributes, label_maps
from ..io.account import Account, counted, some
from ..io.cells import TableOptions, name_lists
from ..io.columns import ColumnReading
from ..io.frames import as_text
from ..io.linked.connection import Database
from ..io.linked.files import Sources
from ..io.ranges import Spelling
from ..io.sheets import Source, read_names
from .factories import EAVDataset
from .gathering import Gathered, Inputs, gather
from .interpreting import Choices, Meaning, interpret
from .numbering import Numbered, number_and_split

_PARTS = ("training", "validation", "test")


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
    """Read triples, tables of entities or a database, and split them. ``dataset.account`` tells what was done.

    With several tables, rows are called ``Table/key`` and columns ``Table.column``, in the arguments too.

    :param triples: a file, DataFrame or folder. With ``validation`` or ``testing`` it is the training part.
    :param table: a row for each entity and a column for each attribute. Linked tables are a list of these, a
        mapping by name, a folder or a workbook. With a database, it is the names of the tables to read.
    :param database: a SQLite file or an SQLAlchemy URL. It is only read.
    :param attributes: their names, or ``"auto"``. None infers them too, except in ready-made splits.
    :param targets: the columns or relations to predict. They get the time, and the others are evidence. None is all.
    :param ignore: the columns, relations or tables to leave out.
    :param references: the table's columns whose cells name entities, such as a manager or a birthplace. With several
        tables, ``Table.column=Other`` names one that is not inferred.
    :param names: display names: a mapping, or two columns of labels and names.
    :param key: the table's column that names the entities. With several tables, any of their keys' columns.
    :param split: the shares of validation and test facts.
    :param quiet: do not print the account.
    :param columns: the head, relation and tail columns, by name or by place from 0. An edge list has two.
    :param header: whether the triples have one, or the table. Beside triples, it settles only a table that is unclear.
    :param worksheet: the tables' in an xlsx file, or without a table that of the triples.
    :param decimal: ``"."`` or ``","``, for numbers that could be read both ways. ``dayfirst`` settles such dates.
    :param merge_case: treat spellings that differ only in letter case as one.
    :param missing: the words that mark a gap in the table, in place of the usual ones such as ``N/A``. ``[]`` is none.
    :param lists: all of the table's columns whose cells are split into several values. ``[]`` is none.
    :param language: the one to read where RDF gives a value in several. By default it is the commonest.
    """
    table = None if isinstance(table, list | tuple | dict) and not table else table
    inputs = Inputs([triples, validation, testing], table, database, _texts(worksheet, str) or [], columns, language)
    options = TableOptions(
        key=_texts(key) or [],
        references=_texts(references) or [],
        ignore=_texts(ignore) or [],
        missing=_texts(missing),
        lists=_texts(lists),
        header=header,
        separator=separator,
        encoding=encoding,
    )
    choices = Choices(attributes, _texts(targets), Spelling(decimal, dayfirst), merge_case)
    require(triples is not None or inputs.has_tables, "One of triples, table and database", None, "given")
    require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
    fits = split is None or (len(split) == 2 and min(split) >= 0 and sum(split) < 1)
    require(fits, "split", split, "two shares of 0 or more that sum to less than 1")
    require_counts(0, seed=seed)
    require(choices.targets != [], "targets", targets, "one name or more, or None for all")
    for name, value in {"references": options.references, "missing": missing, "lists": lists}.items():
        require(inputs.has_tables or not value, name, value, "empty without a table")

    account = Account()
    gathered = gather(inputs, options, account)
    meaning = interpret(gathered, choices, account)
    numbered = number_and_split(gathered, meaning, split, seed, account)
    display = meaning.display
    if names is not None:
        display |= read_names(names, [*numbered.entities, *numbered.relations, *meaning.aliases], encoding)
        display = {meaning.aliases.get(label, label): name for label, name in display.items()} | display
    declaration = dataclasses.replace(
        _declare(gathered, meaning, numbered, account),
        names={label: display[label] for label in (*numbered.entities, *numbered.relations) if label in display},
        key=gathered.tables.key if inputs.has_tables else next(iter(options.key), None),
    )
    dataset = EAVDataset(numbered.entities, numbered.relations, numbered.parts, declaration, create_inverse_triples)
    _sum_up(account, dataset, declaration, meaning.named is None)
    dataset.account = account
    dataset.ready_made = 2 in gathered.given
    if not quiet:
        print(account, file=sys.stderr)
    return dataset


def _texts(words: Any, spell: Callable[[Any], str] = lambda word: as_text(word).strip()) -> list[str] | None:
    """Return an argument that is one word or several as a list."""
    if words is None:
        return None
    return list(map(spell, words if pd.api.types.is_list_like(words) else [words]))


def _attributes(gathered: Gathered, meaning: Meaning, numbered: Numbered) -> set[str]:
    """Return the relations that have a domain. That of a foreign key is the rows of its table."""
    tables = gathered.tables
    relations = numbered.relations
    if meaning.named is not None:
        return {*meaning.named, *tables.domains}
    chosen = (meaning.plain | set(numbered.scales) | set(tables.domains)) & set(relations)
    if not (meaning.infers or tables.references):
        return chosen
    places = infer_attributes(torch.from_numpy(numbered.parts[0]), len(numbered.entities), len(relations))
    inferred = {relations[place] for place in places}
    if tables.structures:  # The references that are left are junctions, which are links.
        inferred -= set(tables.references)
    return chosen | (inferred if meaning.infers else inferred & set(tables.references))


def _declare(gathered: Gathered, meaning: Meaning, numbered: Numbered, account: Account) -> Declaration:
    declared = gathered.declared
    tables = gathered.tables
    facts = meaning.facts
    chosen = _attributes(gathered, meaning, numbered)
    in_triples = set(facts["relation"][~(facts["cell"] | facts["literal"])].unique())
    worded = [name for name in dict(numbered.traits.vocabulary) if name not in tables.runs]
    of_texts = {name: meaning.readings.get(name, ColumnReading("")) for name in worded}
    readings = {name: reading for name, reading in meaning.readings.items() if name in numbered.relations}
    name_lists(readings, account)
    only_values = declared.only_values if chosen == set(declared.domains) else None
    if tables.structures:  # A row is an entity, even one that has no fact and is only referred to.
        only_values = sorted(set(numbered.entities) - set(meaning.rows))
    return Declaration(
        domains={name: tables.domains.get(name) or declared.domains.get(name, ()) for name in sorted(chosen)},
        only_values=only_values,
        literal=sorted((chosen - in_triples - set(tables.references)) | set(numbered.scales)),
        scales={name: dataclasses.asdict(scale) for name, scale in numbered.scales.items()},
        aliases=meaning.aliases,
        columns={name: dataclasses.asdict(readings[name]) for name in sorted(readings)},
        header=tables.has_header,
        tables=tables.structures,
        targets=meaning.targets,
        # The merged spellings are text cells, which are not kept.
        texts={name: dataclasses.asdict(reading) | {"spellings": {}} for name, reading in of_texts.items()},
        traits=numbered.traits,
    )


def _sum_up(account: Account, dataset: EAVDataset, declaration: Declaration, inferred: bool) -> None:
    attributes = some(declaration.domains, 20) or "none"
    account.append(f"Attributes{' (inferred)' if inferred and declaration.domains else ''}: {attributes}.")
    if declaration.targets is not None:
        account.append(f"Targets: {some(declaration.targets, 20)}. All else is evidence.")
    factories = (dataset.training, dataset.validation, dataset.testing)
    sizes = ", ".join(f"{f.num_triples if f else 0:,} {name}" for name, f in zip(_PARTS, factories, strict=True))
    account.append(f"{dataset.num_entities:,} entities and values. Facts: {sizes}.")
    seen = torch.zeros(dataset.num_entities, dtype=torch.bool)
    seen[dataset.training.mapped_triples[:, ::2]] = True
    entities = label_maps(dataset.training)[0]
    seen[[entities[label] for label in declaration.traits.words["head"].unique()]] = True
    if strangers := int((~seen[dataset.testing.mapped_triples[:, ::2]]).any(dim=1).sum()):
        account.append(f"Kept {counted(strangers, 'test fact')} with an entity or value that training lacks.")
