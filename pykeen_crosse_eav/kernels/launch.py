"""Compile kernels, and run them on as many threads as torch uses."""

import contextlib
import functools
import importlib
import os
import threading
import types
from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

from . import device

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel. It may not allocate, which spares its arrays the reference counting."""
    return numba.njit(_nrt=False, forceinline=True, **_OPTIONS)(function)


@helper
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """Return the start and stop of one thread's even share of ``range(total)``."""
    return total * numba.int64(part) // parts, total * (numba.int64(part) + 1) // parts


@helper
def owner(row: int, parts: int) -> int:
    """Return the thread that writes a table row. It is the same in every kernel, so the row stays in its cache."""
    # The flags of 64 rows fill one cache line, which two threads should not both write.
    return ((row >> 6) * 157 & 255) * parts >> 8


def is_native(*tensors: Tensor | None) -> bool:
    """Tell whether numba's kernels can read these tensors."""
    return all(tensor is None or (tensor.is_cpu and tensor.dtype == torch.float32) for tensor in tensors)


def has_kernels(*tensors: Tensor | None) -> bool:
    """Tell whether numba's kernels or their twins can read these tensors. Others take the plain torch formulas."""
    return all(t is None or (t.dtype == torch.float32 and (t.is_cpu or device.runs_triton(t.device))) for t in tensors)


def with_twin(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Send a kernel's launches to this function of ``gpu.py`` when its last argument lies on a GPU."""

    def decorate(on_cpu: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(on_cpu)
        def launch(*arguments: Any) -> None:
            if arguments[-1].is_cpu:
                on_cpu(*arguments)
            else:
                getattr(importlib.import_module(".gpu", __package__), name)(*arguments)

        return launch

    return decorate


@functools.cache
def _start_threads() -> contextlib.AbstractContextManager[Any]:
    """Start numba's threads, and return the guard that a launch must hold."""
    threads = torch.get_num_threads()
    numba.get_num_threads()
    # numba has just reset the thread count of the OpenMP runtime that it shares with torch.
    torch.set_num_threads(threads)
    # Without OpenMP or TBB, numba aborts the process when two threads launch at once.
    return threading.Lock() if numba.threading_layer() == "workqueue" else contextlib.nullcontext()


def _as_array(value: Any) -> Any:
    if isinstance(value, tuple):  # A named tuple of tensors stays one.
        return type(value)(*map(_as_array, value))
    if not isinstance(value, Tensor):
        return value
    if not value.is_contiguous():
        raise ValueError("Kernels take contiguous tensors only.")
    if value.requires_grad:
        value = value.detach()
    return (value.view(torch.uint16) if value.dtype == torch.bfloat16 else value).numpy()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile ``function(parts, *arrays)``, which loops over ``prange(parts)``, into ``launch(*tensors)``.

    The result of a kernel must not depend on ``parts``.
    """
    parallel = numba.njit(parallel=True, cache=True, **_OPTIONS)(function)
    # numba's cache is keyed by name and not by options, so the serial build needs a name of its own.
    twin = types.FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_serial"
    serial = numba.njit(cache=True, **_OPTIONS)(twin)
    # Without such a loop, numba would start the threads anew for each small array operation.
    is_parallel = "prange" in function.__code__.co_names

    @functools.wraps(function)
    def launch(*arguments: Any) -> None:
        arrays = [_as_array(argument) for argument in arguments]
        threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if threads == 1 or not is_parallel or _forked:  # GNU OpenMP does not survive a fork.
            serial(1, *arrays)
            return
        with _start_threads():
            numba.set_num_threads(threads)
            parallel(threads, *arrays)

    return launch
