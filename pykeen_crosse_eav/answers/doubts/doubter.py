"""From a predictor's facts to its doubts, by label."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory
from scipy.special import expit
from torch import Tensor

from ...graph.queries import HEAD, RELATION, TAIL
from ...graph.traits import numbered_facts
from ...io.linked.structure import row_label
from ...labels import PARTS, Fact, Labels
from ..answerer import Answerer
from .channel import MIN_EXAMINED
from .columns import Column
from .ranked import MAX_DOUBTED_LINKS, least_likely, odds_of_mix_up
from .reasons import Reason, reason_for
from .table import Judged, judge_table

#: A link is a column of a table if its heads have at most so many tails on average, and share them.
_TAILS_PER_HEAD = 1.02
_HEADS_PER_TAIL = 2


class Doubt(NamedTuple):
    """A cell for which another value is likelier."""

    #: What it holds, the log-odds that this is right, and why it may not be.
    value: str
    score: float
    reason: Reason


class Doubter:
    """Judges all the facts that a predictor was given, held-out ones too."""

    def __init__(
        self, answerer: Answerer, training: CoreTriplesFactory, labels: Labels, held_out: Tensor | None
    ) -> None:
        """``held_out`` is None for a model of format version 1, which doubts by its final scores alone."""
        self.answerer = answerer
        self.training = training
        self.labels = labels
        self.held_out = held_out
        #: The ``(n, 3)`` known facts, and those followed by the held-out ones.
        self.known = answerer.graph.triples
        self.facts = (self.known if held_out is None else torch.cat([self.known, held_out])).numpy()
        #: The latest judgement of the table, after the number of cells that it examined in each column.
        self._latest: tuple[int, list[Judged]] | None = None

    def doubts(self, relations: Sequence[int] | None, k: int, reasons: bool = False) -> pd.DataFrame:
        """Return the ``k`` facts that are most likely wrong, each with the tail to have ``instead``.

        :param relations: by default the attributes and foreign keys, or in a graph without attributes all links.
        :param reasons: add the column ``reason``, with a :class:`Reason` for each.
        """
        if self.held_out is not None:
            frame = self._of_cells_and_links(relations, k, reasons)
        else:
            relations = self.labels.usual_relations() if relations is None else relations
            frame = self._by_scores(self.known, relations, k, hide=True)
        frame = frame.astype(dict.fromkeys([*PARTS, "instead"], "str"))
        named = self.labels.with_names(frame[[*PARTS, "score", "probability"]])
        return named.join(frame[["instead", "reason"] if reasons else ["instead"]])

    def doubt_of(self, head: int, relation: int, is_tail: Callable[[str], bool]) -> Doubt | None:
        """Return the doubt of the cell whose value passes a test, if another value is likelier there."""
        if relation not in self._column_relations:
            return None
        table = self._judged(MIN_EXAMINED) if self._latest is None else self._latest[1]
        for judged in table:
            column = judged.column
            if column.relation != relation:
                continue
            cells = judged.judgement.instead.cells
            for doubt in np.flatnonzero(self._heads[column.rows[cells]] == head).tolist():
                value = column.labels[column.codes[cells[doubt]]]
                if is_tail(value):
                    score = -float(np.log(judged.judgement.odds[cells[doubt]]))
                    return Doubt(value, score, reason_for(judged, doubt, self._names_of(table), self._row_labels))
        return None

    def facts_of(self, heads: Sequence[str], relations: Sequence[str]) -> list[Fact]:
        """Return the facts of some rows in some columns, all by label."""
        is_asked = np.isin(self.facts[:, HEAD], [self.labels.entities.ids[head] for head in heads])
        is_asked &= np.isin(self.facts[:, RELATION], [self.labels.relations.ids[name] for name in relations])
        return self.labels.facts(torch.from_numpy(self.facts[is_asked]))

    def _of_cells_and_links(self, relations: Sequence[int] | None, k: int, reasons: bool) -> pd.DataFrame:
        schema = self.answerer.schema
        if relations is None:
            relations = self._column_relations
            links = [] if schema.num_attributes else schema.link_relations.tolist()
        else:
            links = [relation for relation in relations if schema.attribute_of[relation] < 0]
        parts = [self._of_cells(relations, k, reasons)]
        if links:
            count = max(k, MAX_DOUBTED_LINKS)
            parts.append(self._by_scores(self.known, links, count, hide=True))
            parts.append(self._by_scores(self._held_out_links, links, count, hide=False))
        frame = pd.concat(parts, ignore_index=True).sort_values("odds", ascending=False, kind="stable")
        frame = frame.drop_duplicates(list(PARTS)).head(k).reset_index(drop=True)
        scores = -np.log(frame["odds"].to_numpy(dtype=float))
        return frame.assign(score=scores, probability=expit(scores))

    # The facts as a table

    @functools.cached_property
    def _column_relations(self) -> list[int]:
        """The attributes, and beside them the links that are foreign keys."""
        schema = self.answerer.schema
        if not schema.num_attributes or self.held_out is None:
            return []
        links = pd.DataFrame(self.facts[np.isin(self.facts[:, RELATION], schema.link_relations)]).groupby(RELATION)
        sizes = links.size()
        distinct = links.nunique()
        is_key = (sizes <= _TAILS_PER_HEAD * distinct[HEAD]) & (sizes >= _HEADS_PER_TAIL * distinct[TAIL])
        return [*schema.attribute_relations.tolist(), *sizes.index[is_key]]

    @functools.cached_property
    def _cells(self) -> pd.DataFrame:
        """The facts of the columns by id, each with its exact ``number`` or NaN."""
        facts = self.facts[np.isin(self.facts[:, RELATION], self._column_relations)]
        numbered, numbers = numbered_facts(self.training, facts)
        exact = pd.DataFrame(numbered, columns=PARTS).assign(number=numbers)
        return pd.DataFrame(facts, columns=PARTS).merge(exact, how="left")

    @functools.cached_property
    def _heads(self) -> np.ndarray:
        """The entity of each row."""
        return np.unique(self._cells["head"])

    @functools.cached_property
    def _row_labels(self) -> np.ndarray:
        return self.labels.entities.labels[self._heads]

    def _names_of(self, table: list[Judged]) -> list[str]:
        return [self.labels.relations.labels[judged.column.relation] for judged in table]

    def _are_keys(self, relation: int, tails: np.ndarray) -> np.ndarray:
        """Flag the tails that name a row of their own: one with facts, or one of another table."""
        if self.answerer.schema.is_literal[relation]:
            return np.zeros(len(tails), dtype=bool)
        prefixes = tuple(row_label(table, "") for table in self.labels.declaration.tables)
        is_of_table = [label.startswith(prefixes) for label in self.labels.entities.labels[tails]]
        return np.isin(tails, self.facts[:, HEAD]) | np.array(is_of_table, dtype=bool)

    def _column(self, place: int, relation: int, cells: pd.DataFrame) -> Column:
        """Make the column of a relation. Its values are its exact numbers, and then its other tails."""
        is_number = cells["number"].notna().to_numpy()
        numbers, of_numbers = np.unique(cells["number"].to_numpy()[is_number], return_inverse=True)
        tails, of_tails = np.unique(cells["tail"].to_numpy()[~is_number], return_inverse=True)
        codes = np.empty(len(cells), dtype=np.int64)
        codes[is_number] = of_numbers
        codes[~is_number] = len(numbers) + of_tails
        scale = self.labels.scale_of(relation) if len(numbers) else None
        if scale is not None:
            scale = dataclasses.replace(scale, cuts=None)  # Without ranges, it spells each number as it is.
        spelt = np.array([] if scale is None else scale.labels(numbers), dtype=object)
        rows = np.searchsorted(self._heads, cells["head"])
        order = np.lexsort((codes, rows))
        return Column(
            place=place,
            relation=relation,
            rows=rows[order],
            codes=codes[order],
            labels=np.concatenate([spelt, self.labels.entities.labels[tails]]),
            numbers=np.append(numbers, np.full(len(tails), np.nan)),
            num_rows=len(self._heads),
            scale=scale,
            keys=len(numbers) + np.flatnonzero(self._are_keys(relation, tails)),
        )

    def _judged(self, num_examined: int) -> list[Judged]:
        """Judge all cells. The verdicts are kept, as one who lists doubts will go on to have some explained."""
        latest = self._latest
        if latest is None or latest[0] != num_examined:
            by_relation = enumerate(self._cells.groupby("relation"))
            columns = [self._column(place, relation, cells) for place, (relation, cells) in by_relation]
            latest = (num_examined, judge_table(columns, num_examined))
            self._latest = latest
        return latest[1]

    def _of_cells(self, relations: Sequence[int], k: int, reasons: bool) -> pd.DataFrame:
        """Return the ``k`` cells of these relations with the highest ``odds`` of being wrong."""
        has_columns = not set(relations).isdisjoint(self._column_relations)
        table = self._judged(max(k, MIN_EXAMINED)) if has_columns else []
        names = self._names_of(table)
        found = [
            (odds, judged, doubt)
            for judged in table
            if judged.column.relation in relations
            for doubt, odds in enumerate(judged.judgement.odds[judged.judgement.instead.cells].tolist())
        ]
        records = []
        for odds, judged, doubt in sorted(found, key=lambda item: -item[0])[:k]:
            column = judged.column
            cell, code, number = (part[doubt] for part in judged.judgement.instead)
            fact = (self._row_labels[column.rows[cell]], names[column.place], column.labels[column.codes[cell]])
            reason = reason_for(judged, doubt, names, self._row_labels) if reasons else None
            records.append((*fact, odds, column.label_of(code, number), reason))
        return pd.DataFrame(records, columns=[*PARTS, "odds", "instead", "reason"])

    # The facts by their final scores

    @functools.cached_property
    def _held_out_links(self) -> Tensor:
        """Those that the model can score."""
        schema = self.answerer.schema
        facts = torch.from_numpy(self.facts[len(self.known) :])
        is_link = schema.attribute_of[facts[:, RELATION]] < 0
        return facts[is_link & schema.is_linkable[facts[:, [HEAD, TAIL]]].all(dim=1)]

    def _by_scores(self, facts: Tensor, relations: Sequence[int], k: int, hide: bool) -> pd.DataFrame:
        asked = facts[torch.isin(facts[:, RELATION], torch.tensor(relations, dtype=torch.long))]
        doubted, alternatives = least_likely(self.answerer, asked, k, self._held_out_links, hide)
        frame = self.labels.frame(doubted.triples, score=doubted.scores, probability=doubted.probabilities)
        instead = self.labels.entities.labels[alternatives.numpy()]
        return frame.assign(
            odds=odds_of_mix_up(doubted, self.facts), instead=instead, reason=list(map(Reason, instead))
        )
