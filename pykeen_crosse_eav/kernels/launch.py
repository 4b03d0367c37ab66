"""Compile kernels, keep them on disk, and run them on as many threads as torch uses."""

import contextlib
import functools
import hashlib
import os
import pathlib
import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any

import numba
import torch
from numba.core.caching import FunctionCache, IndexDataCacheFile
from torch import Tensor

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
#: A kernel's parallel build takes seconds to compile, so it is made once the serial one has run for so many seconds.
SERIAL_SECONDS = 0.5
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a piece of a kernel. It may not allocate, which spares its arrays the reference counting."""
    return numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@helper
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """Return the start and stop of one thread's even share of ``range(total)``."""
    return total * numba.int64(part) // parts, total * (numba.int64(part) + 1) // parts


@helper
def owner(row: int, parts: int) -> int:
    """Return the thread that writes a matrix row. It is the same in every kernel, so the row stays in its cache."""
    # The flags of 64 rows fill one cache line, which two threads should not both write.
    return ((row >> 6) * 157 & 255) * parts >> 8


def is_native(*tensors: Tensor | None) -> bool:
    """Tell whether numba's kernels can read these tensors."""
    return all(tensor is None or (tensor.is_cpu and tensor.dtype == torch.float32) for tensor in tensors)


@functools.cache
def _source_digest() -> bytes:
    sources = sorted(pathlib.Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


class _KernelCache(FunctionCache):
    """Holds builds until any kernel's source changes. numba watches one file, and misses the helpers in others."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, _source_digest())

    def save_overload(self, signature: Any, build: Any) -> None:
        with contextlib.suppress(OSError):  # On a full disk the build still runs.
            super().save_overload(signature, build)

    def holds_any(self) -> bool:
        """Tell whether a build for some arguments is on disk."""
        return bool(self._cache_file._load_index())


def _build(function: Any, parallel: bool) -> Any:
    # The cache goes by name and not by options, so each build needs a name of its own.
    renamed = types.FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__qualname__}_{'parallel' if parallel else 'serial'}"
    dispatcher = numba.njit(parallel=parallel, **_OPTIONS)(renamed)
    with contextlib.suppress(RuntimeError):  # No folder is writable, so each process compiles anew.
        dispatcher._cache = _KernelCache(renamed)
    return dispatcher


@functools.cache
def _start_threads() -> contextlib.AbstractContextManager[Any]:
    """Start numba's threads, and return the guard that a launch must hold."""
    if sys.platform == "darwin" and numba.config.THREADING_LAYER == "default":
        numba.config.THREADING_LAYER = "workqueue"  # There, a second OpenMP runtime can crash beside torch's.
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


class kernel:
    """Compiles ``function(parts, *arrays)``, which loops over ``prange(parts)``, and is called with tensors.

    The result of a kernel must not depend on ``parts``.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        # Without such a loop, numba would start the threads anew for each small array operation.
        self._has_parts = "prange" in function.__code__.co_names
        self._serial_seconds = 0.0

    @functools.cached_property
    def _serial(self) -> Any:
        return _build(self._function, parallel=False)

    @functools.cached_property
    def _parallel(self) -> Any:
        return _build(self._function, parallel=True)

    @functools.cached_property
    def _has_parallel_build(self) -> bool:
        cache = self._parallel._cache
        return isinstance(cache, _KernelCache) and cache.holds_any()

    def _count_threads(self) -> int:
        threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if threads == 1 or not self._has_parts or _forked:  # GNU OpenMP does not survive a fork.
            return 1
        return threads if self._has_parallel_build or self._serial_seconds >= SERIAL_SECONDS else 1

    def _run_serially(self, arrays: list[Any]) -> None:
        builds = len(self._serial.overloads)
        start = time.perf_counter()
        self._serial(1, *arrays)
        if len(self._serial.overloads) == builds:  # Otherwise the time went into compiling.
            self._serial_seconds += time.perf_counter() - start

    def __call__(self, *arguments: Any) -> None:
        arrays = [_as_array(argument) for argument in arguments]
        threads = self._count_threads()
        if threads == 1:
            self._run_serially(arrays)
            return
        with _start_threads():
            numba.set_num_threads(threads)
            self._parallel(threads, *arrays)
