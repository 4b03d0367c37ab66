"""Answer the rows of a table, by id, from the cells that they have now."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..errors import InputError
from ..graph.graph import incidence
from ..graph.guests import GuestGraph, edges_of, facts_of
from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, VALUE_TASK
from ..graph.traits import EntityTraits
from ..io.account import counted
from ..kernels.segments import Segments
from ..ranking.model import RankedModel
from ..ranking.scoring import Scorer
from .amounts import likeliest_numbers
from .answerer import Answerer, Answers, Batch, Choice, tail_queries
from .appending import Company
from .applicability import Applicability, Verdict
from .bars import Bar, Bars
from .completion import MAX_ADDED
from .distinct_rows import UNKNOWN, DistinctRows


class Respondent(NamedTuple):
    """An answerer for some rows, and the id under which it knows each distinct row, or ``UNKNOWN``."""

    answerer: Answerer
    ids: Tensor


class Filled(NamedTuple):
    """What becomes of one column. The ``rows`` of its answers are the distinct rows of the table."""

    #: For each distinct row, whether its cell is blank, and if so the :class:`Verdict` on it.
    is_blank: np.ndarray
    verdicts: np.ndarray
    #: The answers that are written, and those that were next in line.
    answers: Answers
    alternatives: Answers
    #: For each answer that is a range, the likeliest number in it, or NaN. None if the column has no numbers.
    numbers: np.ndarray | None = None
    #: Who gave the answers. Each row is known to one of these.
    respondents: Sequence[Respondent] = ()


def _are_first(rows: Tensor) -> Tensor:
    """Flag the first of each run of equal ``(n,)`` rows."""
    return rows.diff(prepend=torch.tensor([UNKNOWN])) != 0


@dataclasses.dataclass
class RowAnswerer:
    """A row that is as the model knows it is asked as its entity. Any other is a guest, or else is folded in."""

    answerer: Answerer
    applicability: Applicability
    #: Makes an answerer that knows ``(n, 3)`` further facts about so many new entities. None if the model cannot.
    fold_in: Callable[[Tensor, int], Answerer] | None

    def fill(self, rows: DistinctRows, relations: list[int], bars: Bars, append: bool) -> dict[int, Filled]:
        """Return the answers that pass the bars for the gaps of some columns.

        :param append: also those for the lists that hold something.
        """
        profiles = self.applicability.describe(rows.edges(self.applicability.edges), rows.traits)
        nothing = Answers.join([])
        columns = {}
        asked = {}
        for relation in relations:
            cells = rows.cells[relation]
            is_blank = (cells.lengths == 0).numpy()
            verdicts = np.full(len(rows), Verdict.FILLED)
            if is_blank.any():
                verdicts[is_blank] = self.applicability.judge(relation, profiles, np.flatnonzero(is_blank))
            columns[relation] = Filled(is_blank, verdicts, nothing, nothing)
            is_asked = torch.from_numpy(verdicts == Verdict.UNSURE)
            if append and self._holds_lists(relation) and self.applicability.is_fillable(relation):
                is_asked |= cells.keep(cells.items != UNKNOWN).lengths > 0
            if is_asked.any():
                asked[relation] = is_asked
        for relation, respondents in self._respondents(rows, asked).items():
            column = columns[relation]._replace(respondents=respondents)
            columns[relation] = self._answered(column, rows, asked[relation], relation, bars.of(relation))
        return columns

    def _holds_lists(self, relation: int) -> bool:
        """Tell whether a cell may have several values. A link's may not if no entity has ever had two."""
        if self.answerer.scorer.is_single(relation):
            return False
        if self.answerer.schema.attribute_of[relation] >= 0:
            return True
        links = self.answerer.graph.links
        heads = links[links[:, RELATION] == relation, HEAD]
        return len(heads.unique()) < len(heads)

    # Who answers for a row

    def _respondents(self, rows: DistinctRows, asked: Mapping[int, Tensor]) -> dict[int, list[Respondent]]:
        """Return who answers for each relation, which is asked of the flagged rows."""
        graph = self.answerer.graph
        known = edges_of(graph.triples, graph.schema)
        by_relation: dict[int, list[Respondent]] = {}
        for as_guests in (True, False):
            relations = [relation for relation in asked if self._serves_guests(relation) == as_guests]
            if not relations:
                continue
            is_same = rows.match(known)
            if as_guests:  # A row that is folded in has no traits, so there they change nothing.
                is_same &= rows.match_traits(graph.traits)
            elif self.fold_in is None:  # At least the table that it was trained on can be filled.
                is_same |= rows.match(self.applicability.edges)
            respondents = [Respondent(self.answerer, rows.entities.where(is_same, UNKNOWN))]
            is_asked = torch.stack([asked[relation] for relation in relations]).any(dim=0)
            if (is_new := is_asked & ~is_same).any():
                respondents.append(self._for_new_rows(rows.edges(known), rows.traits, is_new, as_guests))
            by_relation |= dict.fromkeys(relations, respondents)
        return by_relation

    def _serves_guests(self, relation: int) -> bool:
        model = self.answerer.scorer.model
        task = LINK_TASK if self.answerer.schema.attribute_of[relation] < 0 else VALUE_TASK
        return (
            isinstance(model, RankedModel) and model.graph is self.answerer.graph and model.ranker.serves_guests(task)
        )

    def _for_new_rows(self, edges: Tensor, traits: EntityTraits, is_new: Tensor, as_guests: bool) -> Respondent:
        """Make the flagged rows known, by their edges."""
        places = is_new.cumsum(0) - 1
        edges = edges[is_new[edges[:, 0]] & (edges[:, 2] != UNKNOWN)]
        edges[:, 0] = places[edges[:, 0]]
        if as_guests:
            answerer, first_id = self._hosting(edges, traits.select(np.flatnonzero(is_new)))
        else:
            answerer, first_id = self._folding_in(edges, int(is_new.sum()))
        return Respondent(answerer, torch.where(is_new, first_id + places, UNKNOWN))

    def _hosting(self, edges: Tensor, traits: EntityTraits) -> tuple[Answerer, int]:
        scorer = self.answerer.scorer
        assert isinstance(scorer.model, RankedModel)
        guests = GuestGraph(scorer.graph, edges, len(traits.numbers), traits)
        model = RankedModel(scorer.model.ranker.hosting(guests), predict_with_sigmoid=scorer.model.predict_with_sigmoid)
        return Answerer(Scorer(model, guests, scorer.single), self.answerer.calibration), guests.first

    def _folding_in(self, edges: Tensor, count: int) -> tuple[Answerer, int]:
        if self.fold_in is None:
            raise InputError(
                "A stock model without evidence cannot answer a row that is new, edited or without a key, and there "
                f"are gaps in {counted(count, 'such row')}. Make the predictor with the evidence, which "
                "Predictor.from_result(result, dataset) does."
            )
        first_id = self.answerer.schema.num_entities
        facts = facts_of(edges + torch.tensor([first_id, 0, 0]))
        return self.fold_in(facts, count), first_id

    # The answers for one column

    def _answered(self, column: Filled, rows: DistinctRows, is_asked: Tensor, relation: int, bar: Bar) -> Filled:
        """Give a column the answers for its flagged rows."""
        holds_lists = self._holds_lists(relation)
        # The second answer for a cell of one value is its runner-up.
        choice = Choice(MAX_ADDED if holds_lists else 2, may_be_complete=True)
        found = Answers.join(
            respondent.answerer.choose(batch, choice)
            for respondent in column.respondents
            for batch in self._score(respondent, rows, is_asked, relation)
        )
        found = self._beside_lists(found, rows.cells[relation], relation)
        is_written = found.probabilities >= bar.least
        if not holds_lists:
            is_written &= _are_first(found.rows)
        answers = found.take(is_written)
        verdicts = np.where(column.verdicts == Verdict.UNSURE, bar.verdict, column.verdicts)
        verdicts[answers.rows.numpy()] = Verdict.FILLED
        numbers = self._numbers(rows, answers, relation)
        return column._replace(
            verdicts=verdicts, answers=answers, alternatives=found.take(~is_written), numbers=numbers
        )

    def _score(self, respondent: Respondent, rows: DistinctRows, is_asked: Tensor, relation: int) -> Iterator[Batch]:
        """Score the tails for those of the flagged rows that a respondent knows."""
        schema = self.answerer.schema
        places = (is_asked & (respondent.ids != UNKNOWN)).nonzero()[:, 0]
        for scored in respondent.answerer.scorer.score(tail_queries(respondent.ids[places], relation), TAIL):
            scored = scored._replace(rows=places[scored.rows])
            if schema.attribute_of[relation] < 0 and respondent.answerer is not self.answerer:
                # A row is no link to what it was in training, nor to another that was folded in.
                is_itself = scored.candidates == rows.entities[scored.rows, None]
                is_folded_in = scored.candidates >= schema.num_entities
                scored.scores.masked_fill_(is_itself | is_folded_in, -torch.inf)
            yield Batch(scored)

    def _beside_lists(self, answers: Answers, cells: Segments, relation: int) -> Answers:
        """Allow for what the cells of the distinct rows hold already."""
        lists = cells.select(answers.rows)
        lists = lists.keep(lists.items != UNKNOWN)
        if not len(lists.items):
            return answers
        tails = answers.triples[:, TAIL]
        if (attribute := int(self.answerer.schema.attribute_of[relation])) >= 0:
            chances = Company(self.answerer.graph, attribute).chances(lists, tails)
            answers = answers._replace(probabilities=torch.maximum(answers.probabilities, chances))
        is_new = torch.ones(len(tails), dtype=torch.bool)
        is_new[lists.rows()[lists.items == lists.spread(tails)]] = False
        return answers.take(is_new)

    def _numbers(self, rows: DistinctRows, answers: Answers, relation: int) -> np.ndarray | None:
        """Return the likeliest number in each answer's range, or None for a column without numbers."""
        graph = self.answerer.graph
        if relation not in graph.traits.relations or not len(answers.rows):
            return None
        edges = rows.edges(edges_of(graph.triples, graph.schema))
        is_forward = edges[:, 1] % 2 == 0
        _, attribute_facts = graph.schema.split(facts_of(edges[is_forward & (edges[:, 2] != UNKNOWN)]))
        holders, _, pairs = attribute_facts[attribute_facts[:, 2] >= 0].T
        holdings = incidence(holders, pairs, (len(rows), graph.schema.num_pairs))
        asked = answers.rows.numpy()
        tokens = scipy.sparse.hstack([holdings, rows.traits.words], format="csr")[asked]
        return likeliest_numbers(graph, relation, answers.triples[:, TAIL].numpy(), tokens, rows.traits.numbers[asked])
