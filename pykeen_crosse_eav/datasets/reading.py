"""From a user's files to a dataset."""

import contextlib
import dataclasses
import gc
import pathlib
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..declaration import Declaration
from ..errors import InputError, require, require_counts, unknown_name
from ..graph.schema import infer_attributes, label_maps
from ..graph.splitting import assign_parts
from ..io.account import Account, counted, some, spelling_key
from ..io.cleaning import cut_ranges, drop_gaps, drop_unshared, find_scales, merge_spellings
from ..io.layouts import Layout, read_layout
from ..io.ranges import Spelling
from ..io.sheets import Source, naming_faults, read_names, read_sheet
from ..io.tables import read_table
from ..io.triples import COLUMNS, read_triples
from .factories import EAVDataset

#: By default a tenth of the facts go to validation and a tenth to testing, but no more than this to each.
MAX_HELD_OUT = 10_000
_PARTS = ("training", "validation", "test")
_RDF_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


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
    table: Source | None = None,
    validation: Source | None = None,
    testing: Source | None = None,
    attributes: Sequence[str] | str | None = None,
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
) -> EAVDataset:
    """Read triples, a table of entities or both, and split them. ``dataset.account`` tells what was done.

    :param triples: a file, DataFrame or folder. With ``validation`` or ``testing`` it is the training part.
    :param table: a row for each entity and a column for each attribute.
    :param attributes: their names, or ``"auto"``. None infers them too, except in ready-made splits.
    :param references: the table's columns whose cells name entities, such as a manager or a birthplace.
    :param names: display names: a mapping, or two columns of labels and names.
    :param key: the table's column that names the entities.
    :param split: the shares of validation and test facts.
    :param quiet: do not print the account.
    :param columns: the head, relation and tail columns of the triples, by name or by place from 0.
    :param header: whether the triples have one.
    :param worksheet: the table's in an xlsx file, or without a table that of the triples.
    :param decimal: ``"."`` or ``","``, for numbers that could be read both ways. ``dayfirst`` settles such dates.
    :param merge_case: treat spellings that differ only in letter case as one.
    """
    require(triples is not None or table is not None, "One of triples and table", None, "given")
    require(decimal in (None, ".", ","), "decimal", decimal, "'.' or ','")
    fits = split is None or (len(split) == 2 and min(split) >= 0 and sum(split) < 1)
    require(fits, "split", split, "two shares of 0 or more that sum to less than 1")
    require_counts(0, seed=seed)
    account = Account()
    sources = [triples, validation, testing]
    options = {"columns": columns, "header": header, "separator": separator, "encoding": encoding}
    options["worksheet"] = worksheet if table is None else None
    facts, declared = _read_parts(sources, account, options)
    given = set(facts["part"].unique()) - {0}
    separators: dict[str, str | None] = {}
    references = [references] if isinstance(references, str) else list(references)
    require(table is not None or not references, "references", references, "empty without a table")
    row_labels: list[str] = []
    if table is not None:
        sheet = read_sheet(table, 2, separator, encoding, worksheet)
        parsed = read_table(sheet, account, key, {*facts["head"].unique(), *facts["tail"].unique()})
        key, separators[sheet.name], row_labels = parsed.key, sheet.separator, parsed.entities()
        references = [parsed.column_named(name) for name in references]
        facts = pd.concat([facts, parsed.facts().assign(part=0, cell=True, literal=False)], ignore_index=True)
    labelled = facts["relation"] == _RDF_LABEL
    display = dict(zip(facts["head"][labelled][::-1], facts["tail"][labelled][::-1], strict=True))
    if display:
        account.append(f"Took {counted(len(display), 'display name')} from rdfs:label.")
        facts = facts[~labelled].reset_index(drop=True)
    aliases = merge_spellings(facts, account, references) if merge_case and not given else {}

    named = _named_attributes(attributes, declared, facts)
    if named is not None and len(unused := set(facts["relation"][facts["cell"]]) - set(named) - set(references)):
        account.append(f"Left out the columns that are not among the attributes: {some(sorted(unused), 20)}.")
        facts = facts[~(facts["cell"] & facts["relation"].isin(unused))].reset_index(drop=True)
    plain = set(facts["relation"][facts["cell"] | facts["literal"]].unique()) - set(references)
    infers = named is None and (not given or attributes == "auto")
    candidates = (
        set(named or ()) - set(declared.domains)
        if named is not None
        else plain | _with_leaf_tails(facts, plain, infers)
    )
    scales = find_scales(
        facts, candidates - set(references), named is not None, Spelling(decimal, dayfirst), separators
    )
    facts = drop_gaps(facts, scales, account) if scales else facts
    if named is None:
        facts = drop_unshared(facts, plain, account).reset_index(drop=True)
    if not (facts["part"] == 0).any():
        raise InputError("No fact is left to learn from.\n" + str(account))

    entities, relations, ids = _number(facts, declared)
    # To reorder labels is slow, and only the cutting of ranges reads them again.
    facts = facts.drop(columns=["source", "line", *([] if scales else ["head", "tail"])])
    facts, ids = _drop_repeats(facts, ids, account)
    facts["part"] = _split(facts, ids, given, split, seed, account)
    scales = cut_ranges(facts, scales, account)
    if scales:
        entities, relations, ids = _number(facts, declared)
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
    declaration = Declaration(
        domains={name: declared.domains.get(name, ()) for name in sorted(chosen)},
        only_values=declared.only_values if chosen == set(declared.domains) else None,
        literal=sorted((chosen - in_triples - set(references)) | set(scales)),
        scales={name: dataclasses.asdict(scale) for name, scale in scales.items()},
        names={label: display[label] for label in (*entities, *relations) if label in display},
        key=key,
        aliases=aliases,
    )
    dataset = EAVDataset(entities, relations, parts, declaration, create_inverse_triples)
    _sum_up(account, dataset, declaration, [aliases.get(label, label) for label in row_labels], named is None)
    dataset.account, dataset.ready_made = account, 2 in given
    if not quiet:
        print(account, file=sys.stderr)
    return dataset


def _read_parts(sources: list[Any], account: Account, options: dict[str, Any]) -> tuple[pd.DataFrame, Declaration]:
    """Read the training, validation and test triples, of which the first may be a folder with all three."""
    frames, declared = [pd.DataFrame(columns=[*COLUMNS, "line", "source", "part"], dtype=object)], Declaration({})
    if isinstance(sources[0], str | pathlib.PurePath):
        path = pathlib.Path(sources[0]).expanduser()
        if path.is_dir() or path.suffix.lower() == ".zip":
            require(
                sources[1] is None and sources[2] is None, "With a folder, validation and testing", "given", "unset"
            )
            with naming_faults(path):
                layout = read_layout(path if path.is_dir() else zipfile.Path(path))
            sources = [] if layout else _split_files(path)
            if layout:
                frames, declared = _layout_frames(layout, str(path), account), layout.declaration
    frames += [read_triples(s, account, **options).assign(part=part) for part, s in enumerate(sources) if s is not None]
    facts = pd.concat(frames, ignore_index=True).astype({"part": np.int8})
    return facts.assign(cell=False, literal=facts.get("literal", pd.Series(False, facts.index)).eq(True)), declared


def _layout_frames(layout: Layout, name: str, account: Account) -> list[pd.DataFrame]:
    entities, relations = np.array(layout.entities, dtype=object), np.array(layout.relations, dtype=object)
    frames = []
    for part, ids in enumerate(layout.parts):
        if ids is not None:
            columns = {"head": entities[ids[:, 0]], "relation": relations[ids[:, 1]], "tail": entities[ids[:, 2]]}
            frames.append(pd.DataFrame(columns, dtype=object).assign(line=0, source=name, part=part))
    account.append(f"{name}: read {counted(sum(map(len, frames)), 'triple')}.")
    return frames


def _split_files(folder: pathlib.Path) -> list[pathlib.Path | None]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    stems = (("train", "training"), ("valid", "validation", "val", "dev"), ("test", "testing"))
    found = [[file for file in files if file.name.lower().split(".")[0] in names] for names in stems]
    if len(found[0]) != 1 or max(map(len, found)) > 1:
        raise InputError(
            f"{folder} is in neither KR-EAR's layout nor OpenKE's, nor a folder with one file each named train, valid "
            "and test. Name the files themselves."
        )
    return [matches[0] if matches else None for matches in found]


def _named_attributes(
    attributes: Sequence[str] | str | None, declared: Declaration, facts: pd.DataFrame
) -> list[str] | None:
    if attributes is None:
        return list(declared.domains) or None
    if isinstance(attributes, str) and attributes == "auto":
        return None
    relations = [*facts["relation"].unique(), *declared.domains]
    by_key = {spelling_key(name): name for name in relations}
    named = [
        name if name in relations else by_key.get(spelling_key(name), name)
        for name in np.atleast_1d(attributes).tolist()
    ]
    for name in set(named).difference(relations):
        raise unknown_name("attribute", name, relations)
    return named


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


def _number(facts: pd.DataFrame, declared: Declaration) -> tuple[list[str], list[str], np.ndarray]:
    """Number the labels in sorted order, so that nothing depends on the order of rows."""
    listed = np.array([value for domain in declared.domains.values() for value in domain], dtype=object)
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


def _split(
    facts: pd.DataFrame,
    ids: np.ndarray,
    given: set[int],
    shares: tuple[float, float] | None,
    seed: int,
    account: Account,
) -> np.ndarray:
    """Take the parts that were not given out of training. If both were, a table's facts still need theirs."""
    parts = facts["part"].to_numpy().copy()
    rows = np.flatnonzero((parts == 0) & (facts["cell"].to_numpy() | (len(given) < 2)))
    wanted = [min(MAX_HELD_OUT, -(-len(rows) // 10))] * 2 if shares is None else [round(s * len(rows)) for s in shares]
    wanted = [0 if part in given and len(given) < 2 else count for part, count in enumerate(wanted, start=1)]
    # A number is no label that training must see: any other in its range will do.
    numbers = np.where(facts["number"].isna(), ids[:, 2], ids.max() + 1 + ids[:, 1])
    if len(rows):
        parts[rows] = assign_parts(np.column_stack([ids[:, :2], numbers])[rows], wanted, seed)
    if (held := np.count_nonzero(parts[rows])) < sum(wanted):
        account.append(
            f"The graph is sparse: only {held:,} facts, not {sum(wanted):,}, could be held out while every label "
            "keeps one in training."
        )
    return parts


def _sum_up(account: Account, dataset: EAVDataset, declaration: Declaration, rows: list[str], inferred: bool) -> None:
    entities = label_maps(dataset.training)[0]
    if empty := [label for label in rows if label not in entities]:
        account.append(f"Left out {counted(len(empty), 'row')} with no value and no link: {some(empty)}.")
    attributes = some(declaration.domains, 20) or "none"
    account.append(f"Attributes{' (inferred)' if inferred and declaration.domains else ''}: {attributes}.")
    factories = (dataset.training, dataset.validation, dataset.testing)
    sizes = ", ".join(f"{f.num_triples if f else 0:,} {name}" for name, f in zip(_PARTS, factories, strict=True))
    account.append(f"{dataset.num_entities:,} entities and values. Facts: {sizes}.")
    seen = torch.zeros(dataset.num_entities, dtype=torch.bool)
    seen[dataset.training.mapped_triples[:, ::2]] = True
    if strangers := int((~seen[dataset.testing.mapped_triples[:, ::2]]).any(dim=1).sum()):
        account.append(f"Kept {counted(strangers, 'test fact')} with an entity or value that training lacks.")
