"""Passes over the ``(b, n)`` scores of all candidates, on the CPU. With millions, they are most of a query's time."""

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

#: Where fewer than one in so many numbers are set, it is quicker to pick those out than to work on all.
_SPARSE = 16
#: The best scores are sought in runs of so many.
_RUN = 256


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Tensor:
    """Return zeros that take no time until they are written. numpy also asks for huge pages, which torch does not."""
    return torch.from_numpy(np.zeros(shape, dtype))


def scratch(*shape: int, dtype: DTypeLike = np.float32) -> Tensor:
    """Return zeros for each thread of a kernel: ``(threads, *shape)``. Those that numba makes are all written."""
    return zeros(torch.get_num_threads(), *shape, dtype=dtype)


def log_scaled_(amounts: Tensor, unit: float = 1.0) -> Tensor:
    """Replace contiguous amounts, most of which may be 0, by ``log(1 + amount / unit)``."""
    flat = amounts.view(-1)
    is_set = flat.numpy() != 0
    if np.count_nonzero(is_set) * _SPARSE > len(flat):
        return amounts.div_(unit).log1p_()
    places = torch.from_numpy(np.flatnonzero(is_set))
    flat[places] = flat[places].div_(unit).log1p_()
    return amounts


def filled(scores: Tensor, flags: Tensor, value: float) -> Tensor:
    """Do ``scores.masked_fill(flags, value)`` without gradients, in a third of the time."""
    copy = scores.detach().numpy().copy()
    np.copyto(copy, value, where=flags.numpy())
    return torch.from_numpy(copy)


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Do ``scores.topk(count)``. The best scores lie in the runs with the best peaks, so only those are sorted."""
    width = scores.shape[1]
    if width < 4 * _RUN * count:
        return scores.topk(count, dim=1)
    covered = width // _RUN * _RUN
    peaks = scores[:, :covered].unflatten(1, (-1, _RUN)).amax(dim=2)
    starts = _RUN * peaks.topk(count, dim=1).indices
    in_runs = (starts.unsqueeze(2) + torch.arange(_RUN)).flatten(1)
    places = torch.cat([in_runs, torch.arange(covered, width).expand(len(scores), -1)], dim=1)
    best, chosen = scores.gather(1, places).topk(count, dim=1)
    return best, places.gather(1, chosen)
