"""From a user's files to a dataset."""

import contextlib
import dataclasses
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..declaration import Declaration
from ..errors import InputError, require, require_counts, unknown_name
from ..graph.schema import infer_attributes, label_maps
from ..io import rdf
from ..io.account import Account, counted, some, spelling_key
from ..io.cells import TableFacts, name_lists, read_table
from ..io.cleaning import (
    cut_ranges,
    drop_gaps,
    find_scales,
    join_entities,
    merge_spellings,
    tell_centuries,
)
from ..io.columns import ColumnReading
from ..io.frames import CATEGORY, NUMBER, as_text
from ..io.parts import read_parts
from ..io.ranges import WORKSHEET, Scale, Spelling
from ..io.sheets import Source, read_names, read_sheet
from ..io.texts import are_names, find_texts, read_texts
from ..traits import NUMBER_COLUMNS, Traits
from .factories import EAVDataset
from .holding_out import Aims, split_facts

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
    table: Source | Sequence[Source] | None = None,
    validation: Source | None = None,
    testing: Source | None = None,
    attributes: Sequence[str] | str | None = None,
    targets: Sequence[str] | str | None = None,
    ignore: Sequence[str] | str = (),
    references: Sequence[str] = (),
    names: Source | Mapping[str, str] | None = None,
    key: str | None = None,
    split: tuple[float, float] | None = None,
    seed: int = 0,
    create_inverse_triples: bool = False,
    quiet: bool = False,
    columns: Sequence[str] | Sequence[int] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    worksheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    merge_case: bool = True,
    missing: Sequence[str] | None = None,
    lists: Sequence[str] | None = None,
    language: str | None = None,
) -> EAVDataset:
    """Read triples, a table of entities or both, and split them. ``dataset.account`` tells what was done.

    :param triples: a file, DataFrame or folder. With ``validation`` or ``testing`` it is the training part.
    :param table: a row for each entity and a column for each attribute.
    :param attributes: their names, or ``"auto"``. None infers them too, except in ready-made splits.
    :param targets: the columns or relations to predict. They get the time, and the others are evidence. None is all.
    :param ignore: the columns or relations to leave out.
    :param references: the table's columns whose cells name entities, such as a manager or a birthplace.
    :param names: display names: a mapping, or two columns of labels and names.
    :param key: the table's column that names the entities.
    :param split: the shares of validation and test facts.
    :param quiet: do not print the account.
    :param columns: the head, relation and tail columns, by name or by place from 0. An edge list has two.
    :param header: whether the triples have one, or the table. Beside triples, it settles only a table that is unclear.
    :param worksheet: the table's in an xlsx file, or without a table that of the triples.
    :param decimal: ``"."`` or ``","``, for numbers that could be read both ways. ``dayfirst`` settles such dates.
    :param merge_case: treat spellings that differ only in letter case as one.
    :param missing: the words that mark a gap in the table, in place of the usual ones such as ``N/A``. ``[]`` is none.
    :param lists: all of the table's columns whose cells are split into several values. ``[]`` is none.
    :param language: the one to read where RDF gives a value in several. By default it is the commonest.
    """
    require(triples is not None or table is not None, "One of triples and table", None, "given")
    require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
    fits = split is None or (len(split) == 2 and min(split) >= 0 and sum(split) < 1)
    require(fits, "split", split, "two shares of 0 or more that sum to less than 1")
    require_counts(0, seed=seed)
    table = _only_table(table)
    references = _texts(references) or []
    ignore = _texts(ignore) or []
    targets = _texts(targets)
    require(targets != [], "targets", targets, "one name or more, or None for all")
    for name, value in {"references": references, "missing": missing, "lists": lists}.items():
        require(table is not None or not value, name, value, "empty without a table")
    account = Account()
    options: dict[str, Any] = {"columns": columns, "header": header, "separator": separator, "encoding": encoding}
    options["worksheet"] = worksheet if table is None else None
    facts, declared = read_parts([triples, validation, testing], account, language, **options)
    given = set(facts["part"].unique()) - {0}
    facts, declared, ignored = _without_relations(facts, declared, ignore)
    cells = None
    if table is not None:
        sheet = read_sheet(table, 2, separator, encoding, worksheet)
        linked = {*facts["head"].unique(), *facts["tail"].unique()}
        cells = read_table(sheet, account, linked, key, header, _texts(missing), _texts(lists), ignore)
        ignored += cells.ignored
        references = [cells.table.column_named(name) for name in references]
        facts = pd.concat([facts, cells.facts.assign(part=0, cell=True, literal=False)], ignore_index=True)
    _tell_ignored(ignore, ignored, facts, account)
    facts, display = _take_display_names(facts, account)
    aliases = (merge_spellings if merge_case and not given else join_entities)(facts, account, references)
    readings = _merged_readings(cells, facts) if cells else {}
    row_labels = [aliases.get(label, label) for label in cells.entities] if cells else []

    named = _named_attributes(attributes, declared, facts)
    if named is not None and len(unused := set(facts["relation"][facts["cell"]]) - set(named) - set(references)):
        account.append(f"Left out the columns that are not among the attributes: {some(sorted(unused), 20)}.")
        facts = facts[~(facts["cell"] & facts["relation"].isin(unused))].reset_index(drop=True)
    targets = None if targets is None else _relations_named("target", targets, list(facts["relation"].unique()))
    plain = set(facts["relation"][facts["cell"] | facts["literal"]].unique()) - set(references)
    infers = named is None and (not given or attributes == "auto")
    candidates = (
        set(named or ()) - set(declared.domains)
        if named is not None
        else plain | _with_leaf_tails(facts, plain, infers)
    )
    scales = _find_scales(facts, candidates - set(references), named is not None, Spelling(decimal, dayfirst), cells)
    tell_centuries(facts, scales, account)
    facts = drop_gaps(facts, scales, account) if scales else facts
    traits = Traits()
    if named is None:
        is_text = facts["relation"].isin(find_texts(facts, plain - set(targets or ())))
        texts = pd.concat([facts.loc[is_text, ["head", "relation", "tail"]], _names_of_rows(cells, row_labels)])
        traits = read_texts(texts, cells.table.key if cells else None, account)
        facts = facts[~is_text].reset_index(drop=True)
    if not (facts["part"] == 0).any():
        raise InputError("No fact is left to learn from.\n" + str(account))

    worded = traits.words["head"].unique().tolist()
    entities, relations, ids = _number(facts, declared, [*row_labels, *worded])
    # To reorder labels is slow, and only the cutting of ranges reads them again.
    facts = facts.drop(columns=["source", "line", *([] if scales else ["head", "tail"])])
    facts, ids = _drop_repeats(facts, ids, account)
    aims = Aims(_places(worded, entities), None if targets is None else _places(targets, relations))
    facts["part"] = split_facts(facts, ids, _places(row_labels, entities), aims, split, seed, account)
    scales = cut_ranges(facts, scales, account)
    if scales:
        numbers = facts.loc[facts["number"].notna(), list(NUMBER_COLUMNS)].astype(NUMBER_COLUMNS)
        traits = dataclasses.replace(traits, numbers=numbers.reset_index(drop=True))
        entities, relations, ids = _number(facts, declared, [*row_labels, *worded])
        facts, ids = _drop_repeats(facts, ids, account)
    parts = [ids[facts["part"].to_numpy() == part] for part in range(3)]

    if names is not None:
        display |= read_names(names, [*entities, *relations, *aliases], encoding)
        display = {aliases.get(label, label): name for label, name in display.items()} | display
    chosen = set(named or ()) if named is not None else (plain | set(scales)) & set(relations)
    if infers or (named is None and references):
        inferred = {relations[i] for i in infer_attributes(torch.from_numpy(parts[0]), len(entities), len(relations))}
        chosen |= inferred if infers else inferred & set(references)
    in_triples = set(facts["relation"][~(facts["cell"] | facts["literal"])].unique())
    of_texts = {name: readings.get(name, ColumnReading("")) for name in dict(traits.vocabulary)}
    readings = {name: reading for name, reading in readings.items() if name in relations}
    name_lists(readings, account)
    declaration = Declaration(
        domains={name: declared.domains.get(name, ()) for name in sorted(chosen)},
        only_values=declared.only_values if chosen == set(declared.domains) else None,
        literal=sorted((chosen - in_triples - set(references)) | set(scales)),
        scales={name: dataclasses.asdict(scale) for name, scale in scales.items()},
        names={label: display[label] for label in (*entities, *relations) if label in display},
        key=cells.table.key if cells else key,
        aliases=aliases,
        columns={name: dataclasses.asdict(readings[name]) for name in sorted(readings)},
        header=cells.table.has_header if cells else None,
        targets=targets,
        # The merged spellings are text cells, which are not kept.
        texts={name: dataclasses.asdict(reading) | {"spellings": {}} for name, reading in of_texts.items()},
        traits=traits,
    )
    dataset = EAVDataset(entities, relations, parts, declaration, create_inverse_triples)
    _sum_up(account, dataset, declaration, named is None)
    dataset.account = account
    dataset.ready_made = 2 in given
    if not quiet:
        print(account, file=sys.stderr)
    return dataset


def _only_table(table: Any) -> Source | None:
    if not isinstance(table, list | tuple):
        return table
    if len(table) > 1:
        raise InputError(f"{len(table)} tables were given, and only one can be read. Join them into one first.")
    return table[0] if table else None


def _texts(words: Sequence[Any] | None) -> list[str] | None:
    """Return an argument that is one word or several as a list."""
    if words is None:
        return None
    return [as_text(word).strip() for word in (words if pd.api.types.is_list_like(words) else [words])]


def _without_relations(
    facts: pd.DataFrame, declared: Declaration, ignore: Sequence[str]
) -> tuple[pd.DataFrame, Declaration, list[str]]:
    """Leave out the triples of the relations that are to be ignored, and return the names of those too."""
    if not ignore:
        return facts, declared, []
    keys = set(map(spelling_key, ignore))
    found = [name for name in facts["relation"].unique() if spelling_key(name) in keys]
    domains = {name: domain for name, domain in declared.domains.items() if name not in found}
    kept = facts[~facts["relation"].isin(found)].reset_index(drop=True)
    return kept, dataclasses.replace(declared, domains=domains), found


def _tell_ignored(asked: Sequence[str], ignored: Sequence[str], facts: pd.DataFrame, account: Account) -> None:
    """Refuse a name that matched nothing: the column that was meant would be learned and saved."""
    if asked:
        _relations_named("column to ignore", asked, [*ignored, *facts["relation"].unique()])
        account.append(f"Ignored: {some(ignored, 20)}.")


def _names_of_rows(cells: TableFacts | None, entities: list[str]) -> pd.DataFrame | None:
    """Return a table's keys as facts of text, if they are names."""
    if cells is None or cells.table.key is None:
        return None
    names = pd.DataFrame({"head": entities, "relation": cells.table.key, "tail": cells.table.keys()}).dropna()
    return names if are_names(cells.table.key, names["tail"].tolist()) else None


def _places(labels: list[str], among: list[str]) -> np.ndarray:
    return pd.Index(among, dtype=object).get_indexer(labels) if labels else np.empty(0, dtype=int)


def _take_display_names(facts: pd.DataFrame, account: Account) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the facts that are no ``rdfs:label``, and each entity's first such label."""
    labelled = facts["relation"] == rdf.LABEL
    display = dict(zip(facts["head"][labelled][::-1], facts["tail"][labelled][::-1], strict=True))
    if not display:
        return facts, display
    account.append(f"Took {counted(len(display), 'display name')} from rdfs:label.")
    return facts[~labelled].reset_index(drop=True), display


def _merged_readings(cells: TableFacts, facts: pd.DataFrame) -> dict[str, ColumnReading]:
    """Return how each column is read, with the spellings that were merged since, by the relation that it became."""
    before = cells.facts[cells.facts["relation"] != rdf.LABEL]
    after = facts[facts["cell"]]
    readings = {}
    for name, places in before.groupby("relation").indices.items():
        old = before["tail"].to_numpy()[places]
        new = after["tail"].to_numpy()[places]
        spellings = dict(sorted(set(zip(old[old != new], new[old != new], strict=True))))
        readings[after["relation"].iloc[places[0]]] = dataclasses.replace(cells.readings[name], spellings=spellings)
    return readings


def _find_scales(
    facts: pd.DataFrame, relations: set[str], named: bool, spelling: Spelling, cells: TableFacts | None
) -> dict[str, Scale]:
    if cells is None:
        return find_scales(facts, relations, named, spelling, {})
    sheet = cells.table.sheet
    relations = relations - cells.columns_of_kind(CATEGORY)
    separator = sheet.separator if sheet.worksheet is None else WORKSHEET
    return find_scales(facts, relations, named, spelling, {sheet.name: separator}, cells.columns_of_kind(NUMBER))


def _named_attributes(
    attributes: Sequence[str] | str | None, declared: Declaration, facts: pd.DataFrame
) -> list[str] | None:
    if attributes is None:
        return list(declared.domains) or None
    if isinstance(attributes, str) and attributes == "auto":
        return None
    names = np.atleast_1d(attributes).tolist()
    return _relations_named("attribute", names, [*facts["relation"].unique(), *declared.domains])


def _relations_named(kind: str, names: Sequence[str], relations: list[str]) -> list[str]:
    """Return the relations of these names, in whatever letter case, or raise an error with the nearest."""
    by_key = {spelling_key(name): name for name in relations}
    named = [name if name in relations else by_key.get(spelling_key(name), name) for name in names]
    for name in set(named).difference(relations):
        raise unknown_name(kind, name, relations)
    return list(dict.fromkeys(named))


def _with_leaf_tails(facts: pd.DataFrame, settled: set[str], infers: bool) -> set[str]:
    """Return the unsettled relations most of whose training tails are the head of no fact."""
    if not infers:
        return set()
    training = facts["part"] == 0
    open_facts = facts.loc[training & ~facts["relation"].isin(settled), ["relation", "tail"]]
    shares = open_facts["tail"].isin(facts["head"][training].unique()).groupby(open_facts["relation"]).mean()
    return set(shares.index[shares < 0.5])


def _sorted_codes(*columns: Any) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(np.concatenate(columns))
    labels = distinct.tolist()
    order = sorted(range(len(labels)), key=labels.__getitem__)  # Several times as fast as numpy's sort of objects.
    return np.argsort(order)[codes], distinct[order].tolist()


def _number(facts: pd.DataFrame, declared: Declaration, rows: list[str]) -> tuple[list[str], list[str], np.ndarray]:
    """Number the labels in sorted order, so that nothing depends on the order of rows."""
    listed = np.array([*rows, *(value for domain in declared.domains.values() for value in domain)], dtype=object)
    ends, entities = _sorted_codes(facts["head"], facts["tail"], listed)
    links, relations = _sorted_codes(facts["relation"], np.array(list(declared.domains), object))
    count = len(facts)
    return entities, relations, np.stack([ends[:count], links[:count], ends[count : 2 * count]], axis=1)


def _drop_repeats(facts: pd.DataFrame, ids: np.ndarray, account: Account) -> tuple[pd.DataFrame, np.ndarray]:
    """Sort the facts, and keep each once. One that two parts share stays in the later, so that training lacks it."""
    part = facts["part"].to_numpy()
    keys = np.ravel_multi_index((*ids.T, 2 - part), (*ids.max(axis=0) + 1, 3))
    order = np.argsort(keys)
    is_first = np.diff(keys[order] // 3, prepend=-1) != 0
    if not is_first.all():
        shared = int((~is_first[1:] & (np.diff(part[order]) != 0)).sum())
        where = f" {shared:,} stood in two parts, and now stand in the later one alone." if shared else ""
        account.append(f"Merged {counted(int((~is_first).sum()), 'repeated fact')}.{where}")
    return facts.iloc[order[is_first]].reset_index(drop=True), ids[order[is_first]]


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
