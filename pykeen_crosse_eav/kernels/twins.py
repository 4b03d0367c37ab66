"""Send a launch to numba's kernel, or to its twin in Triton or in plain torch."""

import contextlib
import contextvars
import functools
import importlib.util
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import plain
from .comparison import ABSOLUTE, PRODUCT, SQUARE
lazy from . import gpu  # Triton may be missing.

logger = logging.getLogger(__name__)

_prefers_plain = contextvars.ContextVar("prefers_plain", default=False)

type Launch = Callable[..., None]
#: Triton supports no older GPU than this.
_OLDEST_CAPABILITY = (8, 0)
#: For each twin, the places of the arguments that it writes.
_OUTPUTS = {
    "compare": [-1],
    "pull": [-2, -1],
    "push": [-2, -1],
    "score": [-1],
    "multiply": [-1],
    "matrix_gradient": [-2, -1],
    "update": [1, 2, 3, 4],
}


def runs_triton(device: torch.device) -> bool:
    """Tell whether Triton is installed and supports a device."""
    if device.type != "cuda" or importlib.util.find_spec("triton") is None:
        return False
    return torch.cuda.get_device_capability(device) >= _OLDEST_CAPABILITY


def _tiny_inputs(name: str) -> list[tuple[Any, ...]]:
    """Return arguments on the CPU for each variant of a twin. No size fills a tile."""
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32) - 0.5

    items = torch.tensor([4, 0, 4, 2, 1, 4])
    offsets = torch.tensor([0, 0, 5, 6])
    groups = torch.tensor([0, 0, 1])
    order = torch.tensor([2, 0, 1])
    flags = torch.tensor([True, False, False, True, False])
    terms = (PRODUCT, ABSOLUTE, SQUARE)
    lists = [
        (term, random(3, 7), random(5, 7), normals, items, offsets)
        for term in terms
        for normals in (None, random(3, 7))
    ]
    per_pair = (random(6), random(6), random(6))
    moments = (random(5, 7), random(5, 7).abs())
    return {
        "compare": [(*own, random(6), random(6)) for own in lists],
        "pull": [(*own, *per_pair, random(3, 7), torch.zeros(3, 7, dtype=torch.float32)) for own in lists],
        "push": [(*own, *per_pair, random(5, 7), flags) for own in lists],
        "score": [(term, term == SQUARE, -1.5, 0.5, random(3, 7), random(5, 7), random(3, 5)) for term in terms],
        "multiply": [(flip, random(3, 7), random(14, 7), groups, order, random(3, 7)) for flip in (False, True)],
        "matrix_gradient": [(random(3, 7), random(3, 4), groups, order, random(35, 4), flags)],
        "update": [(np.array([0.1, 0.9, 0.99, 1e-3, 0.95]), random(5, 7), random(5, 7), *moments, flags)],
    }[name]  # type: ignore[return-value]


def _outputs(launch: Launch, name: str, arguments: tuple[Any, ...], device: torch.device) -> list[Tensor]:
    copies = [value.to(device, copy=True) if isinstance(value, Tensor) else value for value in arguments]
    launch(*copies)
    return [copies[place].cpu() for place in _OUTPUTS[name]]


@functools.cache
def _say_once(device: torch.device) -> Callable[[str], None]:
    """Return a function that tells of a device's first failure, and of no other."""
    causes: list[str] = []

    def say(cause: str) -> None:
        if not causes:
            logger.warning("Plain torch takes the place of our Triton kernels on %s, and is slower: %s", device, cause)
        causes.append(cause)

    return say


@functools.cache
def twin_for(name: str, device: torch.device) -> Launch:
    """Return the Triton twin if it compiles and agrees with the plain one on a tiny input, and else the plain one."""
    reference = getattr(plain, name)
    if not runs_triton(device):
        _say_once(device)("Triton is not installed, or does not support this device.")
        return reference
    try:
        candidate = getattr(gpu, name)
        for arguments in _tiny_inputs(name):
            expected = _outputs(reference, name, arguments, torch.device("cpu"))
            torch.testing.assert_close(_outputs(candidate, name, arguments, device), expected, rtol=1e-3, atol=1e-4)
    except Exception as error:  # Compilers and drivers fail in many ways.
        _say_once(device)(f"{name} failed with {type(error).__name__}: {' '.join(str(error).split())[:200]}")
        return reference
    return candidate


@contextlib.contextmanager
def plain_twins() -> Iterator[None]:
    """Take plain torch for a while, where a job is too small to repay the compiling of these kernels."""
    with _prefers_plain.set(True):
        yield


def with_twin(name: str) -> Callable[[Launch], Launch]:
    """Give a kernel the functions of this name in ``gpu.py`` and ``plain.py``. Its first tensor decides which runs."""

    def decorate(on_cpu: Launch) -> Launch:
        def launch(*arguments: Any) -> None:
            first = next(argument for argument in arguments if isinstance(argument, Tensor))
            has_kernel = first.dtype == torch.float32 and not _prefers_plain.get()
            if has_kernel and first.is_cpu:
                on_cpu(*arguments)
                return
            with torch.no_grad():
                twin = twin_for(name, first.device) if has_kernel else getattr(plain, name)
                twin(*arguments)

        return launch

    return decorate
