"""Data-parallel training under ``torchrun``: each worker holds the whole model, and takes a share of every batch."""

import os
from collections.abc import Iterable, Sequence

import torch
import torch.distributed as distributed
from torch import Tensor

from .kernels.gradients import touched_rows


def join(device: torch.device) -> int:
    """Meet the other workers, if ``torchrun`` started this process, and return how many there are in all."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and not distributed.is_initialized():
        distributed.init_process_group("gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl")
    return distributed.get_world_size() if _has_joined() else 1


def _has_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    """Return this worker's number. Only number 0 writes files."""
    return distributed.get_rank() if _has_joined() else 0


def from_first(*numbers: int) -> list[int]:
    """Return the numbers that worker 0 passed."""
    message = torch.tensor(numbers)
    distributed.broadcast(message, 0)
    return message.tolist()


def copy_from_first(tensors: Iterable[Tensor]) -> None:
    """Overwrite tensors with worker 0's."""
    for tensor in tensors:
        distributed.broadcast(tensor.detach(), 0)


def sum_gradients(parameters: Sequence[Tensor], loss: float) -> float:
    """Give every worker the sum of all their gradients, and return that of their losses.

    Of a table, only the rows that some worker touched are sent.
    """
    tracked = [touched_rows(parameter) for parameter in parameters]
    flags = [
        torch.tensor([p.grad is not None]) if rows is None else rows
        for p, rows in zip(parameters, tracked, strict=True)
    ]
    united = torch.cat(flags).byte()
    distributed.all_reduce(united, distributed.ReduceOp.MAX)
    sent: list[tuple[Tensor, Tensor]] = []
    for parameter, own, touched in zip(parameters, flags, united.split([len(own) for own in flags]), strict=True):
        if len(rows := own.copy_(touched).nonzero()[:, 0]):
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.contiguous()
            sent.append((parameter.grad.view(len(own), -1), rows.to(parameter.device)))
    pieces = [gradient.index_select(0, rows).view(-1) for gradient, rows in sent]
    sums = torch.cat([*pieces, parameters[0].new_tensor([loss]).detach()])
    distributed.all_reduce(sums)
    for (gradient, rows), piece in zip(sent, sums[:-1].split([len(piece) for piece in pieces]), strict=True):
        gradient.index_copy_(0, rows, piece.view(len(rows), -1))
    return float(sums[-1])
