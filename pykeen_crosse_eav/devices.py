"""Choose where a model trains, and refuse a device on which it would go wrong."""

import functools
import logging
import os

import torch

from .errors import InputError, require, unknown_name

logger = logging.getLogger(__name__)


def require_supported(device: torch.device) -> None:
    """Refuse Apple's GPUs."""
    if device.type == "mps":
        raise InputError("The device 'mps' is not supported, as it lacks float64 and segment_reduce. Use 'cpu'.")


def own_gpu() -> torch.device:
    """Return the GPU of this ``torchrun`` worker, and make it the current one. Without workers it stays as it is."""
    if "LOCAL_RANK" in os.environ:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


@functools.cache
def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:  # torch also calls a GPU available that it has no code for.
        device = own_gpu()
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        logger.warning("Training on the CPU, as torch cannot use the GPU: %s", str(error).partition("\n")[0])
        return torch.device("cpu")
    return device


def chosen_device(name: str | torch.device | None) -> torch.device:
    """Return the named device, or by default a GPU that works. PyKEEN would fall back to the CPU unnoticed."""
    if name is None:
        return _default_device()
    try:
        device = torch.device("cuda" if name == "gpu" else name)
    except RuntimeError:
        raise unknown_name("device", name, ["cpu", "cuda"]) from None
    require_supported(device)
    if device.type != "cuda":
        return device
    require(torch.cuda.is_available(), "device", name, "'cpu', as torch sees no GPU")
    return own_gpu() if device.index is None else device
