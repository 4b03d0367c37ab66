"""Decide what gathered facts mean: which spellings are one, and what is an attribute, a number or text."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..declaration import Declaration
from ..errors import InputError
from ..io import rdf
from ..io.account import Account, counted, some
from ..io.cells import TableFacts
from ..io.cleaning import drop_gaps, find_scales, join_entities, merge_spellings, merge_values, tell_centuries
from ..io.columns import ColumnReading
from ..io.frames import CATEGORY, NUMBER
from ..io.ranges import Scale, Spelling
from ..io.texts import find_texts, read_texts
from ..traits import Traits
from .gathering import Gathered, relations_named


@dataclasses.dataclass(frozen=True)
class Choices:
    """What the user has said about the meaning. The fields are as the arguments of ``read_dataset``."""

    attributes: Sequence[str] | str | None
    targets: Sequence[str] | None
    spelling: Spelling
    merge_case: bool


@dataclasses.dataclass
class Meaning:
    """The facts that are left to learn from, with the column ``number``, and what was decided about them."""

    facts: pd.DataFrame
    #: The entity of each of the tables' rows, and that of each key which is spelt otherwise.
    rows: list[str]
    aliases: dict[str, str]
    display: dict[str, str]
    readings: dict[str, ColumnReading]
    #: The attributes that the user or a layout has named, if any did, and whether further ones are to be inferred.
    named: list[str] | None
    infers: bool
    #: The relations whose tails are cells or literals, and no references.
    plain: set[str]
    targets: list[str] | None
    scales: dict[str, Scale]
    traits: Traits


def interpret(gathered: Gathered, choices: Choices, account: Account) -> Meaning:
    """Merge spellings, read numbers and dates, and take text out of the facts."""
    tables = gathered.tables
    references = set(tables.references)
    facts, display = _take_display_names(gathered.facts, account)
    aliases = _merge(facts, tables, choices.merge_case and not gathered.given, account)
    readings = _merged_readings(tables, facts) if tables.entities else {}

    named = _named_attributes(choices.attributes, gathered.declared, facts)
    if named is not None and len(unused := set(facts["relation"][facts["cell"]]) - set(named) - references):
        account.append(f"Left out the columns that are not among the attributes: {some(sorted(unused), 20)}.")
        facts = facts[~(facts["cell"] & facts["relation"].isin(unused))].reset_index(drop=True)
    targets = None
    if choices.targets is not None:
        targets = relations_named("target", choices.targets, list(facts["relation"].unique()))
    plain = set(facts["relation"][facts["cell"] | facts["literal"]].unique()) - references
    infers = named is None and (not gathered.given or choices.attributes == "auto")
    if named is None:
        candidates = plain | _with_leaf_tails(facts, plain | references, infers)
    else:
        candidates = set(named) - set(gathered.declared.domains)
    candidates -= references | tables.of_kind(CATEGORY)
    scales = find_scales(
        facts, candidates, named is not None, choices.spelling, tables.separators, tables.of_kind(NUMBER)
    )
    tell_centuries(facts, scales, account)
    facts = drop_gaps(facts, scales, account) if scales else facts
    traits = Traits()
    if named is None:
        is_text = facts["relation"].isin(find_texts(facts, plain - set(targets or ())))
        names = [own.assign(head=[aliases.get(label, label) for label in own["head"]]) for own in tables.names]
        texts = pd.concat([facts.loc[is_text, ["head", "relation", "tail"]], *names, *tables.runs.values()])
        traits = read_texts(texts, {own["relation"].iloc[0] for own in names}, tables.runs, account)
        facts = facts[~is_text].reset_index(drop=True)
    if not (facts["part"] == 0).any():
        raise InputError("No fact is left to learn from.\n" + str(account))
    rows = [aliases.get(label, label) for label in tables.entities]
    return Meaning(facts, rows, aliases, display, readings, named, infers, plain, targets, scales, traits)


def _merge(facts: pd.DataFrame, tables: TableFacts, merge_case: bool, account: Account) -> dict[str, str]:
    """Merge spellings, and return the entity that each changed key stands for. Linked rows keep their labels."""
    if not tables.structures:
        return (merge_spellings if merge_case else join_entities)(facts, account, tables.references)
    if merge_case:
        merge_values(facts, (facts["cell"] & ~facts["relation"].isin(tables.references)).to_numpy(), account)
    return {}


def _take_display_names(facts: pd.DataFrame, account: Account) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the facts that are no ``rdfs:label``, and each entity's first such label."""
    labelled = facts["relation"] == rdf.LABEL
    display = dict(zip(facts["head"][labelled][::-1], facts["tail"][labelled][::-1], strict=True))
    if not display:
        return facts, display
    account.append(f"Took {counted(len(display), 'display name')} from rdfs:label.")
    return facts[~labelled].reset_index(drop=True), display


def _merged_readings(tables: TableFacts, facts: pd.DataFrame) -> dict[str, ColumnReading]:
    """Return how each column is read, with the spellings that were merged since, by the relation that it became."""
    before = tables.facts[tables.facts["cell"] & (tables.facts["relation"] != rdf.LABEL)]
    after = facts[facts["cell"]]
    readings = {}
    for name, places in before.groupby("relation").indices.items():
        old = before["tail"].to_numpy()[places]
        new = after["tail"].to_numpy()[places]
        reading = tables.readings[name]
        spellings = {**reading.spellings, **dict(sorted(set(zip(old[old != new], new[old != new], strict=True))))}
        readings[after["relation"].iloc[places[0]]] = dataclasses.replace(reading, spellings=spellings)
    return readings


def _named_attributes(
    attributes: Sequence[str] | str | None, declared: Declaration, facts: pd.DataFrame
) -> list[str] | None:
    if attributes is None:
        return list(declared.domains) or None
    if isinstance(attributes, str) and attributes == "auto":
        return None
    names = np.atleast_1d(attributes).tolist()
    return relations_named("attribute", names, [*facts["relation"].unique(), *declared.domains])


def _with_leaf_tails(facts: pd.DataFrame, settled: set[str], infers: bool) -> set[str]:
    """Return the unsettled relations most of whose training tails are the head of no fact."""
    if not infers:
        return set()
    training = facts["part"] == 0
    open_facts = facts.loc[training & ~facts["relation"].isin(settled), ["relation", "tail"]]
    shares = open_facts["tail"].isin(facts["head"][training].unique()).groupby(open_facts["relation"]).mean()
    return set(shares.index[shares < 0.5])
