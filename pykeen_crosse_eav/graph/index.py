"""Find the known answers of a query."""

import torch
from torch import Tensor

from ..errors import InputError
from ..kernels.device import CPU
from ..kernels.draws import UnknownSampler
from ..kernels.known import Known, equal_ranges
from ..kernels.ragged import check_rows
from ..kernels.segments import Segments


class FactIndex:
    """Distinct ``(first, second, answer)`` rows in sorted order, such as heads, relations and their tails."""

    def __init__(self, firsts: Tensor, seconds: Tensor, answers: Tensor, size: int) -> None:
        """Index ``(n,)`` numbers on the CPU. ``size`` bounds the firsts."""
        second_size, answer_size = (int(column.max()) + 1 if len(column) else 1 for column in (seconds, answers))
        if size * second_size * answer_size >= 2**63:
            raise InputError("The graph is too large to index: entities² × relations must stay below 2^63.")
        # In place, as a large graph's peak of memory lies here.
        keys = (firsts * second_size).add_(seconds).mul_(answer_size).add_(answers)
        keys.numpy().sort()
        keys = keys.unique_consecutive()
        self.answers = keys % answer_size
        keys //= answer_size
        offsets = torch.searchsorted(keys, torch.arange(size + 1) * second_size)
        #: For each first, the second of each of its rows.
        self.seconds = Segments(keys.remainder_(second_size), offsets)

    def known(self, firsts: Tensor, seconds: Tensor) -> Known:
        """Return the answers of these queries."""
        check_rows(firsts, len(self.seconds.offsets) - 1)
        return Known(self.answers, *equal_ranges(self.seconds, firsts, seconds))


#: For each column of a triple, the two columns that ask for it. The entity comes first: it spreads the rows evenly.
QUERY_COLUMNS = {0: (2, 1), 1: (0, 2), 2: (0, 1)}


class AnswerIndex(FactIndex):
    """The answers in one column of some triples, as their places among that column's candidates."""

    def __init__(self, triples: Tensor, column: int, slots: Tensor, num_entities: int) -> None:
        """``slots`` holds each answer's place among the candidates, or -1 if it is none."""
        self.columns = QUERY_COLUMNS[column]
        if (slots < 0).any():
            triples = triples[slots >= 0]
            slots = slots[slots >= 0]
        super().__init__(triples[:, self.columns[0]], triples[:, self.columns[1]], slots, num_entities)

    def known_for(self, triples: Tensor) -> Known:
        """Return the answers of the queries that these ``(b, 3)`` triples make."""
        return self.known(triples[:, self.columns[0]], triples[:, self.columns[1]])


class TrainingIndex(AnswerIndex):
    """Also draws wrong answers, from one pool of candidates or from one for each relation."""

    def __init__(self, triples: Tensor, column: int, slots: Tensor, num_entities: int, pools: Segments) -> None:
        super().__init__(triples, column, slots, num_entities)
        self.sampler = UnknownSampler.make(self.seconds, self.answers, pools)

    def draw_wrong(self, triples: Tensor, draws: int, device: torch.device = CPU) -> tuple[Tensor, Tensor]:
        """Draw ``(b, draws)`` wrong answers for ``(b, 3)`` triples, and tell which of them have any."""
        firsts, seconds = (triples[:, column].contiguous() for column in self.columns)
        check_rows(firsts, len(self.seconds.offsets) - 1)
        return self.sampler.draw(firsts, seconds, draws, device)
