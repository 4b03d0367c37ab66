"""Data-parallel training under ``torchrun``: each worker holds the whole model, and takes a share of every batch."""

import os
from collections.abc import Iterable, Sequence

import torch
import torch.distributed as distributed
from torch import Tensor

from .devices import own_gpu
from .kernels.gradients import Touched, touched_rows


def join(device: torch.device) -> int:
    """Meet the other workers, if ``torchrun`` started this process, and return how many there are in all."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and not distributed.is_initialized():
        distributed.init_process_group("gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl")
    return distributed.get_world_size() if _has_joined() else 1


def move_to_own_gpu(model: torch.nn.Module) -> None:
    """Move a model from the first GPU, where ``pipeline`` puts each worker's, to this worker's."""
    if next(model.parameters()).device == torch.device("cuda", 0) and "LOCAL_RANK" in os.environ:
        model.to(own_gpu())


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


def sum_gradients(parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
    """Give every worker the sum of all their gradients, and return that of their losses.

    Of a matrix, only the rows that some worker touched are sent.
    """
    tracked = [
        touched_rows(p) or Touched(torch.full((1,), p.grad is not None, device=p.device), False) for p in parameters
    ]
    flags = [touched.flags for touched in tracked]
    united = torch.cat(flags).byte()
    distributed.all_reduce(united, distributed.ReduceOp.MAX)
    sent: list[tuple[Tensor, Tensor]] = []
    for parameter, own, anyones in zip(parameters, tracked, united.split([len(own) for own in flags]), strict=True):
        if len(rows := own.flags.copy_(anyones).nonzero()[:, 0]):
            own.any = True
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.contiguous()
            sent.append((parameter.grad.view(len(anyones), -1), rows))
    pieces = [gradient.index_select(0, rows).view(-1) for gradient, rows in sent]
    sums = torch.cat([*pieces, loss.view(1)])
    distributed.all_reduce(sums)
    for (gradient, rows), piece in zip(sent, sums[:-1].split([len(piece) for piece in pieces]), strict=True):
        gradient.index_copy_(0, rows, piece.view(len(rows), -1))
    return sums[-1].clone()
