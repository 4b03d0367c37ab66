"""Refuse a job that cannot fit, before it starts."""

import contextlib
import pathlib

import psutil
lazy import torch  # Reading a file needs none.

from .errors import InputError


class TooLargeError(InputError, MemoryError):
    """A job cannot fit. As a MemoryError it fails one trial of a study, and not the study."""


def memory_limit(device: torch.device | None) -> int:
    """Return the bytes that a device has, or that the container around this process allows."""
    if device is not None and device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # It is absent outside Linux, and reads "max" without a limit.
        limit = min(limit, int(pathlib.Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def require_memory(needed: int, job: str, advice: str, device: torch.device | None = None) -> None:
    """Raise an error with the estimate and the setting to change, unless so many bytes fit."""
    if needed > (limit := memory_limit(device)):
        raise TooLargeError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f}. {advice}"
        )
