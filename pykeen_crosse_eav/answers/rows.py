"""Answer the rows of a table, by id, from the cells that they have now."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from ..errors import InputError
from ..graph.graph import incidence
from ..graph.guests import GuestGraph, edges_of, facts_of
from ..graph.queries import HEAD, LINK_TASK, RELATION, TAIL, VALUE_TASK
from ..graph.traits import EntityTraits
from ..io.account import counted
from ..kernels.segments import Segments, offsets_of
from ..ranking.model import RankedModel
from ..ranking.scoring import Scorer
from .amounts import likeliest_numbers
from .appending import Company
from .applicability import Applicability, Verdict
from .bars import Bars
from .completion import MAX_ADDED, Answerer, Answers

#: Stands for a value that training never saw, and for the entity of a row that has no known key.
UNKNOWN = -1
#: The mean of a cell's numbers may differ by this share, if they come in another order.
_ROUNDING = 1e-14


class Column(NamedTuple):
    """A column's cells: the place of each row's among the distinct ones, and the sorted tails in those."""

    codes: np.ndarray
    cells: Segments


class Voice(NamedTuple):
    """Who answers for some rows, and the id under which it knows each distinct row, or ``UNKNOWN``."""

    answerer: Answerer
    ids: Tensor


class Filled(NamedTuple):
    """The answers for one column. Their ``rows`` are the distinct rows of the table."""

    answers: Answers
    #: For each distinct row, whether its cell is blank, and if so the :class:`Verdict` on it.
    is_blank: np.ndarray
    verdicts: np.ndarray
    #: For each answer that is a range, the likeliest number in it, or NaN. None if the column has no numbers.
    numbers: np.ndarray | None = None
    #: Who gave the answers. Each row is known to one of these.
    voices: Sequence[Voice] = ()


def places_by_row(rows: Tensor, count: int) -> Segments:
    """List, for each of ``count`` rows, the places at which ``(n,)`` numbers name it."""
    return Segments(rows.argsort(stable=True), offsets_of(rows.bincount(minlength=count)))


def _codes_of(traits: EntityTraits) -> np.ndarray:
    """Number the distinct traits of some rows, whatever their order."""
    if not traits.words.nnz and not traits.numbers.size:
        return np.zeros(len(traits.numbers), dtype=int)
    bags = np.split(traits.words.indices.astype(np.int64), traits.words.indptr[1:-1])
    numbers = np.nan_to_num(traits.numbers, nan=np.inf)
    keys = (own.tobytes() + bag.tobytes() for own, bag in zip(numbers, bags, strict=True))
    return pd.factorize(np.fromiter(keys, object, len(bags)), sort=True)[0]


class DistinctRows:
    """The distinct rows of a table, in an order that does not depend on the table's."""

    def __init__(self, entities: np.ndarray, columns: Mapping[int, Column], traits: EntityTraits) -> None:
        """``entities`` has that of each row's key, ``columns`` are by relation, and ``traits`` are the rows' own."""
        self.relations = sorted(columns)
        rows = np.column_stack([entities, *(columns[relation].codes for relation in self.relations), _codes_of(traits)])
        distinct, firsts, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        self.traits = traits.select(firsts)
        #: Each of the table's rows as a place among the distinct ones.
        self.copies = copies.ravel()
        self.entities, *codes, _ = torch.from_numpy(distinct.T.copy())
        #: For each relation, the tails in each distinct row.
        self.cells = {r: columns[r].cells.select(own) for r, own in zip(self.relations, codes, strict=True)}
        #: The ``(n, 3)`` edges that the cells give the distinct rows.
        self.cell_edges = torch.cat(
            [
                torch.stack([own.rows(), torch.full_like(own.items, 2 * relation), own.items], dim=1)
                for relation, own in self.cells.items()
            ]
        )

    def __len__(self) -> int:
        return len(self.entities)

    def count_unseen(self, relation: int) -> int:
        """Count the table's cells of a relation that hold a value which training never saw."""
        cells = self.cells[relation]
        return int(np.isin(self.copies, cells.rows()[cells.items == UNKNOWN].numpy()).sum())

    def _inherited(self, edges: Tensor) -> Tensor:
        """Give each row those of a graph's edges that start at its entity."""
        rows = (self.entities != UNKNOWN).nonzero()[:, 0]
        count = int(self.entities.max()) + 1
        edges = edges[edges[:, 0] < count]
        places = places_by_row(edges[:, 0], count).select(self.entities[rows])
        return torch.column_stack([places.spread(rows), edges[places.items, 1:]])

    def _has_column(self, edges: Tensor) -> Tensor:
        return torch.isin(edges[:, 1], 2 * torch.tensor(self.relations))

    def edges(self, of_graph: Tensor) -> Tensor:
        """Return the rows' edges: their cells, and what a graph knows of their entities beside the table's columns."""
        return torch.cat([self.cell_edges, self._inherited(of_graph[~self._has_column(of_graph)])])

    def match(self, of_graph: Tensor) -> Tensor:
        """Flag the rows whose cells hold just what a graph's edges say of their entity."""
        both = torch.cat([self.cell_edges, self._inherited(of_graph[self._has_column(of_graph)])]).numpy()
        both[:, 2] -= UNKNOWN
        sizes = both.max(axis=0, initial=0) + 1
        keys, counts = np.unique(np.ravel_multi_index(tuple(both.T), sizes), return_counts=True)
        is_same = self.entities != UNKNOWN
        is_same[np.unravel_index(keys[counts == 1], sizes)[0].copy()] = False
        return is_same

    def match_traits(self, of_graph: EntityTraits) -> Tensor:
        """Flag the rows that have just the words and the numbers which a graph knows of their entity."""
        known = of_graph.select(self.entities.numpy())
        has_same_words = abs(known.words - self.traits.words).sum(axis=1) == 0
        has_same_numbers = np.isclose(known.numbers, self.traits.numbers, rtol=_ROUNDING, atol=0, equal_nan=True)
        return torch.from_numpy(has_same_words & has_same_numbers.all(axis=1))


@dataclasses.dataclass
class RowAnswerer:
    """A row that is as the model knows it is asked as its entity. Any other is a guest, or else is folded in."""

    answerer: Answerer
    applicability: Applicability
    #: Makes an answerer that knows ``(n, 3)`` further facts about so many new entities. None if the model cannot.
    fold_in: Callable[[Tensor, int], Answerer] | None

    def _serves_guests(self, relation: int) -> bool:
        scorer = self.answerer.scorer
        task = LINK_TASK if scorer.schema.attribute_of[relation] < 0 else VALUE_TASK
        model = scorer.model
        return isinstance(model, RankedModel) and model.graph is scorer.graph and model.ranker.serves_guests(task)

    def _hosted(self, edges: Tensor, traits: EntityTraits) -> tuple[Answerer, int]:
        scorer = self.answerer.scorer
        guests = GuestGraph(scorer.graph, edges, len(traits.numbers), traits)
        assert isinstance(scorer.model, RankedModel)
        model = RankedModel(scorer.model.ranker.hosting(guests), predict_with_sigmoid=scorer.model.predict_with_sigmoid)
        return Answerer(Scorer(model, guests, scorer.single), self.answerer.calibration), guests.first

    def _folded_in(self, edges: Tensor, traits: EntityTraits) -> tuple[Answerer, int]:
        count = len(traits.numbers)
        if self.fold_in is None:
            raise InputError(
                "A stock model without evidence cannot answer a row that is new, edited or without a key, and there "
                f"are gaps in {counted(count, 'such row')}. Make the predictor with the evidence, which "
                "Predictor.from_result(result, dataset) does."
            )
        first = self.answerer.schema.num_entities
        return self.fold_in(facts_of(edges + torch.tensor([first, 0, 0])), count), first

    def _newcomers(self, edges: Tensor, traits: EntityTraits, is_new: Tensor, as_guests: bool) -> Voice:
        """Make the flagged rows known, by their edges."""
        ids = is_new.cumsum(0) - 1
        edges = edges[is_new[edges[:, 0]] & (edges[:, 2] != UNKNOWN)]
        edges[:, 0] = ids[edges[:, 0]]
        answerer, first = (self._hosted if as_guests else self._folded_in)(edges, traits.select(np.flatnonzero(is_new)))
        return Voice(answerer, torch.where(is_new, first + ids, UNKNOWN))

    def _voices(self, rows: DistinctRows, asked: Mapping[int, Tensor]) -> dict[int, list[Voice]]:
        """Return who answers for each relation, which is asked of the flagged rows."""
        graph = self.answerer.scorer.graph
        known = edges_of(graph.triples, graph.schema)
        voices: dict[int, list[Voice]] = {}
        for as_guests in (True, False):
            relations = [relation for relation in asked if self._serves_guests(relation) == as_guests]
            if not relations:
                continue
            is_same = rows.match(known)
            if as_guests:  # A row that is folded in has no traits, so there they change nothing.
                is_same &= rows.match_traits(graph.traits)
            if not as_guests and self.fold_in is None:  # At least the table that it was trained on can be filled.
                is_same |= rows.match(self.applicability.edges)
            own = [Voice(self.answerer, rows.entities.where(is_same, UNKNOWN))]
            is_new = torch.stack([asked[relation] for relation in relations]).any(dim=0) & ~is_same
            if is_new.any():
                own.append(self._newcomers(rows.edges(known), rows.traits, is_new, as_guests))
            voices |= dict.fromkeys(relations, own)
        return voices

    def _room(self, relation: int) -> int:
        """Return how many answers a cell may gain. One, and only if blank, where no entity has ever had two."""
        scorer = self.answerer.scorer
        if scorer.schema.attribute_of[relation] >= 0:
            return 1 if scorer.is_single(relation) else MAX_ADDED
        heads = scorer.graph.links[scorer.graph.links[:, RELATION] == relation, HEAD]
        return 1 if scorer.is_single(relation) or len(heads.unique()) == len(heads) else MAX_ADDED

    def _ask(self, voice: Voice, rows: DistinctRows, places: Tensor, relation: int) -> Iterator[Answers]:
        """Return the best answers for those of some distinct rows that a voice knows."""
        schema = self.answerer.schema
        places = places[voice.ids[places] != UNKNOWN]
        room = self._room(relation)
        for scored in voice.answerer.score_tails(voice.ids[places], relation):
            scored = scored._replace(rows=places[scored.rows])
            if schema.attribute_of[relation] < 0 and voice.answerer is not self.answerer:
                # A row is no link to what it was in training, nor to another that was folded in.
                is_itself = scored.candidates == rows.entities[scored.rows, None]
                scored.scores.masked_fill_(is_itself | (scored.candidates >= schema.num_entities), -torch.inf)
            yield voice.answerer.additions(scored, room, 0)

    def _for_lists(self, answers: Answers, cells: Segments, relation: int) -> Answers:
        """Allow for what the cells of the distinct rows hold already."""
        lists = cells.select(answers.rows)
        lists = lists.keep(lists.items != UNKNOWN)
        if not len(lists.items):
            return answers
        tails = answers.triples[:, TAIL]
        if (attribute := int(self.answerer.schema.attribute_of[relation])) >= 0:
            chances = Company(self.answerer.scorer.graph, attribute).chances(lists, tails)
            answers = answers._replace(probabilities=torch.maximum(answers.probabilities, chances))
        is_new = torch.ones(len(tails), dtype=torch.bool)
        is_new[lists.rows()[lists.items == lists.spread(tails)]] = False
        return answers.take(is_new)

    def _numbers(self, rows: DistinctRows, answers: Answers, relation: int) -> np.ndarray | None:
        graph = self.answerer.scorer.graph
        if relation not in graph.traits.relations or not len(answers.rows):
            return None
        edges = rows.edges(edges_of(graph.triples, graph.schema))
        facts = graph.schema.split(facts_of(edges[(edges[:, 1] % 2 == 0) & (edges[:, 2] != UNKNOWN)]))[1]
        facts = facts[facts[:, 2] >= 0]
        pairs = incidence(facts[:, 0], facts[:, 2], (len(rows), graph.schema.num_pairs))
        asked = answers.rows.numpy()
        tokens = scipy.sparse.hstack([pairs, rows.traits.words], format="csr")[asked]
        return likeliest_numbers(graph, relation, answers.triples[:, TAIL].numpy(), tokens, rows.traits.numbers[asked])

    def fill(self, rows: DistinctRows, relations: list[int], bars: Bars, append: bool) -> dict[int, Filled]:
        """Return the answers that pass the bars for the gaps of some columns.

        :param append: also those for the lists that hold something.
        """
        profiles = self.applicability.describe(rows.edges(self.applicability.edges), rows.traits)
        filled = {}
        asked = {}
        for relation in relations:
            cells = rows.cells[relation]
            is_blank = (cells.lengths == 0).numpy()
            verdicts = np.full(len(rows), Verdict.FILLED)
            if is_blank.any():
                verdicts[is_blank] = self.applicability.judge(relation, profiles, np.flatnonzero(is_blank))
            filled[relation] = Filled(Answers.join([]), is_blank, verdicts)
            is_asked = torch.from_numpy(verdicts == Verdict.UNSURE)
            if append and self._room(relation) > 1 and self.applicability.is_fillable(relation):
                is_asked |= cells.keep(cells.items != UNKNOWN).lengths > 0
            if is_asked.any():
                asked[relation] = is_asked
        for relation, voices in self._voices(rows, asked).items():
            places = asked[relation].nonzero()[:, 0]
            answers = Answers.join(part for own in voices for part in self._ask(own, rows, places, relation))
            answers = self._for_lists(answers, rows.cells[relation], relation)
            bar = bars.of(relation)
            answers = answers.take(answers.probabilities >= bar.least)
            verdicts = filled[relation].verdicts
            verdicts[verdicts == Verdict.UNSURE] = bar.verdict
            verdicts[answers.rows.numpy()] = Verdict.FILLED
            numbers = self._numbers(rows, answers, relation)
            filled[relation] = filled[relation]._replace(answers=answers, numbers=numbers, voices=voices)
        return filled
