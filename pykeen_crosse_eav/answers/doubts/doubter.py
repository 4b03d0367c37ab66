"""From a predictor's facts to its doubts, by label."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from pykeen.triples import CoreTriplesFactory
from scipy.special import expit
from torch import Tensor

from ...graph.queries import HEAD, RELATION, TAIL
from ...graph.traits import numbered_facts
from ...io.ranges import Scale
from ...labels import Fact, Labels
from ..completion import Answerer
from .channel import MIN_EXAMINED
from .columns import Column
from .ranked import MAX_DOUBTED_LINKS, least_likely, odds_of_mix_up
from .reasons import Reason, reason_for
from .table import Judged, judge_table

#: A link is a column of a table if its heads have at most so many tails on average, and share them.
_TAILS_PER_HEAD = 1.02
_HEADS_PER_TAIL = 2


class Doubter:
    """Judges all the facts that a predictor was given, held-out ones too."""

    def __init__(
        self, answerer: Answerer, training: CoreTriplesFactory, labels: Labels, held_out: Tensor | None
    ) -> None:
        """``held_out`` is None for a model of format version 1, which doubts by its final scores as it always did."""
        self.answerer = answerer
        self.training = training
        self.labels = labels
        self.held_out = held_out
        self._latest: tuple[int, list[Judged]] | None = None
        self.known = answerer.scorer.graph.triples
        self.facts = (self.known if held_out is None else torch.cat([self.known, held_out])).numpy()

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
        """The facts of the columns with their exact numbers. A fact that has a number needs no tail."""
        facts = self.facts[np.isin(self.facts[:, RELATION], self._column_relations)]
        numbered, numbers = numbered_facts(self.training, facts)
        names = ["head", "relation", "tail"]
        exact = pd.DataFrame(numbered, columns=names).assign(number=numbers)
        return pd.DataFrame(facts, columns=names).merge(exact, how="left")

    @functools.cached_property
    def _heads(self) -> np.ndarray:
        """The entity of each row."""
        return np.unique(self._cells["head"])

    def _column(self, place: int, relation: int, cells: pd.DataFrame) -> Column:
        is_number = cells["number"].notna().to_numpy()
        codes = np.empty(len(cells), dtype=np.int64)
        numbers, codes[is_number] = np.unique(cells["number"].to_numpy()[is_number], return_inverse=True)
        words, places = np.unique(cells["tail"].to_numpy()[~is_number], return_inverse=True)
        codes[~is_number] = len(numbers) + places
        fields = self.labels.declaration.scales.get(self.labels.relations.labels[relation])
        scale = dataclasses.replace(Scale(**fields), cuts=None) if fields is not None and len(numbers) else None
        spelt = [] if scale is None else scale.labels(numbers)
        labels = np.concatenate([np.array(spelt, dtype=object), self.labels.entities.labels[words]])
        rows = np.searchsorted(self._heads, cells["head"])
        order = np.lexsort((codes, rows))
        numbers = np.append(numbers, np.full(len(words), np.nan))
        return Column(place, relation, rows[order], codes[order], labels, numbers, len(self._heads), scale)

    def _judged(self, k: int) -> list[Judged]:
        """Judge all cells. The verdicts are kept, as one who lists doubts will go on to have some explained."""
        examined = max(k, MIN_EXAMINED)
        if (latest := self._latest) is None or (k and latest[0] != examined):
            by_relation = enumerate(self._cells.groupby("relation"))
            columns = [self._column(place, relation, cells) for place, (relation, cells) in by_relation]
            latest = self._latest = (examined, judge_table(columns, examined))
        return latest[1]

    def doubt_of(self, head: int, relation: int, is_tail: Callable[[str], bool]) -> tuple[str, float, Reason] | None:
        """Return a cell's value, the log-odds that it is right, and the reason, if another value is likelier."""
        table = self._judged(0) if relation in self._column_relations else []
        names = [self.labels.relations.labels[each.prediction.column.relation] for each in table]
        for judged in (each for each in table if each.prediction.column.relation == relation):
            column = judged.prediction.column
            cells = judged.judgement.instead.cells
            for doubt in np.flatnonzero(self._heads[column.rows[cells]] == head).tolist():
                if is_tail(label := column.labels[column.codes[cells[doubt]]]):
                    reason = reason_for(judged, doubt, names, self.labels.entities.labels[self._heads])
                    return label, -float(np.log(judged.judgement.odds[cells[doubt]])), reason
        return None

    def facts_of(self, heads: Sequence[str], relations: Sequence[str]) -> list[Fact]:
        """Return the facts of some rows in some columns, all by label."""
        is_asked = np.isin(self.facts[:, HEAD], [self.labels.entities.ids[head] for head in heads])
        is_asked &= np.isin(self.facts[:, RELATION], [self.labels.relations.ids[name] for name in relations])
        return self.labels.facts(torch.from_numpy(self.facts[is_asked]))

    def _of_columns(self, relations: Sequence[int], k: int, why: bool) -> pd.DataFrame:
        table = self._judged(k) if set(relations) & set(self._column_relations) else []
        names = [self.labels.relations.labels[each.prediction.column.relation] for each in table]
        rows = self.labels.entities.labels[self._heads] if table else np.empty(0)
        found = [
            (odds, place, doubt)
            for place, (prediction, judgement) in enumerate(table)
            if prediction.column.relation in relations
            for doubt, odds in enumerate(judgement.odds[judgement.instead.cells].tolist())
        ]
        records = []
        for odds, place, doubt in sorted(found, key=lambda each: -each[0])[:k]:
            column = table[place].prediction.column
            cell, code, number = (part[doubt] for part in table[place].judgement.instead)
            fact = (rows[column.rows[cell]], names[place], column.labels[column.codes[cell]])
            reason = reason_for(table[place], doubt, names, rows) if why else None
            records.append((*fact, odds, column.label_of(code, number), reason))
        return pd.DataFrame(records, columns=["head", "relation", "tail", "odds", "instead", "reason"])

    @functools.cached_property
    def _held_out_links(self) -> Tensor:
        """Those that the model can score."""
        schema = self.answerer.schema
        facts = torch.from_numpy(self.facts[len(self.known) :])
        return facts[(schema.attribute_of[facts[:, RELATION]] < 0) & schema.is_linkable[facts[:, ::2]].all(dim=1)]

    def _by_scores(self, facts: Tensor, relations: Sequence[int], k: int, hide: bool) -> pd.DataFrame:
        asked = facts[torch.isin(facts[:, RELATION], torch.tensor(relations, dtype=torch.long))]
        answers, rivals = least_likely(self.answerer, asked, k, self._held_out_links, hide)
        frame = self.labels.frame(answers.triples, score=answers.scores, probability=answers.probabilities)
        instead = self.labels.entities.labels[rivals.numpy()]
        odds = odds_of_mix_up(answers, self.facts)
        return frame.assign(odds=odds, instead=instead, reason=list(map(Reason, instead)))

    def _by_channel(self, relations: Sequence[int] | None, k: int, why: bool) -> pd.DataFrame:
        schema = self.answerer.schema
        if relations is None:
            relations = self._column_relations
            links = [] if schema.num_attributes else schema.link_relations.tolist()
        else:
            links = [relation for relation in relations if schema.attribute_of[relation] < 0]
        parts = [self._of_columns(relations, k, why)]
        if links:
            parts.append(self._by_scores(self.known, links, max(k, MAX_DOUBTED_LINKS), hide=True))
            parts.append(self._by_scores(self._held_out_links, links, max(k, MAX_DOUBTED_LINKS), hide=False))
        frame = pd.concat(parts, ignore_index=True).sort_values("odds", ascending=False, kind="stable")
        frame = frame.drop_duplicates(["head", "relation", "tail"]).head(k).reset_index(drop=True)
        scores = -np.log(frame["odds"].to_numpy(dtype=float))
        return frame.assign(score=scores, probability=expit(scores))

    def doubts(self, relations: Sequence[int] | None, k: int, reasons: bool = False) -> pd.DataFrame:
        """Return the ``k`` facts that are most likely wrong, each with the tail to have ``instead``.

        :param relations: by default the attributes and foreign keys, or in a graph without attributes all links.
        :param reasons: add the column ``reason``, with a :class:`Reason` for each.
        """
        if self.held_out is not None:
            frame = self._by_channel(relations, k, reasons)
        else:
            schema = self.answerer.schema
            usual = schema.attribute_relations if schema.num_attributes else schema.link_relations
            frame = self._by_scores(self.known, usual.tolist() if relations is None else relations, k, hide=True)
        frame = frame.astype(dict.fromkeys(["head", "relation", "tail", "instead"], "str"))
        named = self.labels.with_names(frame[["head", "relation", "tail", "score", "probability"]])
        return named.join(frame[["instead", "reason"] if reasons else ["instead"]])
