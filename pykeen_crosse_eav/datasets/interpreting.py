"""Decide what gathered facts mean: which spellings are one, and what is an attribute, a number or text."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError
from ..io import rdf
from ..io.account import MANY, Account, counted, some
from ..io.cells import TableFacts
from ..io.columns import ColumnReading
from ..io.facts import COLUMNS, TRAINING, codes_of, count_labels, labels_in, labels_of, with_plain_labels
from ..io.frames import CATEGORY, NUMBER
from ..io.merging import join_entities, merge_spellings, merge_values
from ..io.ranges import Scale, Spelling
from ..io.scales import drop_gaps, find_scales, tell_centuries
from ..io.texts import find_texts, read_texts
from ..traits import Traits
from .gathering import Gathered, relations_in, relations_named


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the user has said about the meaning. The fields are as the arguments of ``read_dataset``."""

    attributes: Sequence[str] | str | None
    targets: Sequence[str] | None
    spelling: Spelling
    merge_case: bool

    @property
    def asks_to_infer(self) -> bool:
        """Whether the attributes are ``"auto"``."""
        return isinstance(self.attributes, str) and self.attributes == "auto"


@dataclasses.dataclass
class Meaning:
    """The facts that are left to learn from, with the column ``number``, and what was decided about them."""

    facts: pd.DataFrame
    #: The entity of each of the tables' rows, and that of each key which is spelt otherwise.
    rows: list[str]
    aliases: dict[str, str]
    display_names: dict[str, str]
    readings: dict[str, ColumnReading]
    #: The attributes that the user or a layout has named, if any did, and whether further ones are to be inferred.
    named: list[str] | None
    infers: bool
    #: The relations whose tails are cells or literals, and no references.
    plain: set[str]
    targets: list[str] | None
    scales: dict[str, Scale] = dataclasses.field(default_factory=dict)
    traits: Traits = dataclasses.field(default_factory=Traits)


def _without(facts: pd.DataFrame, is_dropped: pd.Series) -> pd.DataFrame:
    return facts[~is_dropped].reset_index(drop=True) if is_dropped.any() else facts


def _take_display_names(facts: pd.DataFrame, account: Account) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the facts that are no ``rdfs:label``, and each entity's first such label."""
    is_name = facts["relation"] == rdf.LABEL
    firsts = with_plain_labels(facts[is_name]).drop_duplicates("head")
    names = dict(zip(firsts["head"], firsts["tail"], strict=True))
    if names:
        account.append(f"Took {counted(len(names), 'display name')} from rdfs:label.")
    return _without(facts, is_name), names


def _merge(facts: pd.DataFrame, tables: TableFacts, merge_case: bool, account: Account) -> dict[str, str]:
    """Merge spellings, and return the entity that each changed key stands for."""
    if tables.structures:  # Linked rows keep their labels.
        if merge_case:
            is_value = facts["cell"] & ~facts["relation"].isin(tables.references)
            merge_values(facts, is_value.to_numpy(), account)
        return {}
    if merge_case:
        return merge_spellings(facts, account, tables.references)
    return join_entities(facts, account, tables.references)


def _merged_readings(tables: TableFacts, facts: pd.DataFrame) -> dict[str, ColumnReading]:
    """Return how each column is read, with the spellings that were merged since, by the relation that it became."""
    if not tables.entities:
        return {}
    before = tables.facts[tables.facts["cell"] & (tables.facts["relation"] != rdf.LABEL)]
    after = with_plain_labels(facts[facts["cell"]])
    readings = {}
    for name, rows in before.groupby("relation").indices.items():
        old = before["tail"].to_numpy()[rows]
        new = after["tail"].to_numpy()[rows]
        is_changed = old != new
        merged = dict(sorted(set(zip(old[is_changed], new[is_changed], strict=True))))
        reading = tables.readings[name]
        relation = after["relation"].iloc[rows[0]]
        readings[relation] = dataclasses.replace(reading, spellings={**reading.spellings, **merged})
    return readings


def _named_attributes(choices: Choices, declared: Declaration, facts: pd.DataFrame) -> list[str] | None:
    """Return the attributes that the user or a layout has named, or None if neither has."""
    if choices.attributes is None:
        return list(declared.domains) or None
    if choices.asks_to_infer:
        return None
    names = np.atleast_1d(choices.attributes).tolist()
    return relations_named("attribute", names, [*relations_in(facts), *declared.domains])


def _keep_columns(facts: pd.DataFrame, wanted: Collection[str], account: Account) -> pd.DataFrame:
    """Leave out the cells of all other columns."""
    unwanted = sorted(set(labels_in(facts, "relation", where=facts["cell"].to_numpy())).difference(wanted))
    if unwanted:
        account.append(f"Left out the columns that are not among the attributes: {some(unwanted, MANY)}.")
    return _without(facts, facts["cell"] & facts["relation"].isin(unwanted))


def _with_leaf_tails(facts: pd.DataFrame) -> set[str]:
    """Return the relations most of whose training tails are the head of no fact."""
    in_training = facts["part"].to_numpy() == TRAINING
    is_head = count_labels(facts, "head", where=in_training) > 0
    leads_to_leaf = in_training & ~is_head[codes_of(facts, "tail")]
    num_facts = count_labels(facts, "relation", where=in_training)
    num_leaves = count_labels(facts, "relation", where=leads_to_leaf)
    return set(labels_of(facts, "relation")[num_leaves > num_facts / 2])


def _read_numbers(meaning: Meaning, gathered: Gathered, spelling: Spelling, account: Account) -> None:
    """Give a meaning its scales, and its facts their numbers."""
    tables = gathered.tables
    if meaning.named is not None:
        candidates = set(meaning.named) - set(gathered.declared.domains)
    elif meaning.infers:
        candidates = meaning.plain | _with_leaf_tails(meaning.facts)
    else:
        candidates = meaning.plain
    candidates = candidates - set(tables.references) - tables.of_kind(CATEGORY)
    # A typed number is always spelt with a point.
    typed = tables.of_kind(NUMBER)
    with_point = dataclasses.replace(spelling, decimal=".")
    spellings = {relation: with_point if relation in typed else spelling for relation in candidates}
    meaning.scales = find_scales(meaning.facts, spellings, meaning.named is not None, tables.separators)
    if meaning.scales:
        tell_centuries(meaning.facts, meaning.scales, account)
        meaning.facts = drop_gaps(meaning.facts, meaning.scales, account)


def _as_entities(keys: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    return [aliases.get(key, key) for key in keys]


def _take_texts(meaning: Meaning, tables: TableFacts, account: Account) -> None:
    """Move text out of a meaning's facts, and give it the words of that, and of the tables' keys."""
    facts = meaning.facts
    is_text = facts["relation"].isin(find_texts(facts, meaning.plain.difference(meaning.targets or ())))
    of_cells = with_plain_labels(facts.loc[is_text, list(COLUMNS)])
    of_keys = [names.assign(head=_as_entities(names["head"], meaning.aliases)) for names in tables.names]
    key_columns = {names["relation"].iloc[0] for names in of_keys}
    texts = pd.concat([of_cells, *of_keys, *tables.runs.values()])
    meaning.traits = read_texts(texts, key_columns, tables.runs, account)
    meaning.facts = _without(facts, is_text)


def interpret(gathered: Gathered, choices: Choices, account: Account) -> Meaning:
    """Merge spellings, read numbers and dates, and take text out of the facts."""
    tables = gathered.tables
    facts, display_names = _take_display_names(gathered.facts, account)
    aliases = _merge(facts, tables, choices.merge_case and not gathered.given, account)
    readings = _merged_readings(tables, facts)

    named = _named_attributes(choices, gathered.declared, facts)
    if named is not None:
        facts = _keep_columns(facts, [*named, *tables.references], account)
    targets = None if choices.targets is None else relations_named("target", choices.targets, relations_in(facts))
    is_plain = (facts["cell"] | facts["literal"]).to_numpy()
    meaning = Meaning(
        facts=facts,
        rows=_as_entities(tables.entities, aliases),
        aliases=aliases,
        display_names=display_names,
        readings=readings,
        named=named,
        infers=named is None and (not gathered.given or choices.asks_to_infer),
        plain=set(labels_in(facts, "relation", where=is_plain)).difference(tables.references),
        targets=targets,
    )
    _read_numbers(meaning, gathered, choices.spelling, account)
    if named is None:
        _take_texts(meaning, tables, account)
    if not (meaning.facts["part"] == TRAINING).any():
        raise InputError("No fact is left to learn from.\n" + str(account))
    return meaning
