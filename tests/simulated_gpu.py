"""A second device that keeps its numbers on the CPU, and is as strict as CUDA. Importing this changes the process.

It refuses to mix devices, notes every operation that would make the CPU wait for a GPU, and runs Triton's programs in
the interpreter, for which TRITON_INTERPRET must be set. On exit, it lists them in the file that SIMULATED_GPU names.
"""

import atexit
import json
import os
import pathlib
import traceback

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from pykeen_crosse_eav.kernels import gpu

_setup_privateuseone_for_python_backend("sim")
DEVICE, aten = torch.device("sim", 0), torch.ops.aten
#: Where the plugin would have waited, and the programs that it launched, with their types and constants.
waits, programs = [], []
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_CHECKS_ITS_INPUT = {aten.bincount, aten.equal, aten._local_scalar_dense}


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        tensor.inner = inner
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)


def _local(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.inner if isinstance(value, Remote) else value


def _would_wait(operation, args, kwargs, on_cpu, stays):
    kind = operation.overloadpacket
    if kind in (aten._to_copy, aten.copy_):
        blocking = not (kwargs.get("non_blocking") or args[2:] == (True,))
        return not stays or (on_cpu and blocking)
    if kind in _INDEXING:
        if not isinstance(args[0], Remote):
            raise RuntimeError("A tensor on the CPU is indexed by one on the device.")
        return on_cpu or any(index is not None and index.dtype == torch.bool for index in args[1])
    if on_cpu:
        raise RuntimeError(f"{operation} got tensors on two devices.")
    return kind in _CHECKS_ITS_INPUT or (
        torch.Tag.dynamic_output_shape in operation.tags and "output_size" not in kwargs
    )


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    target = kwargs.get("device") or (args[0].device if operation.overloadpacket is aten.copy_ else None)
    remote = [tensor for tensor in tensors if isinstance(tensor, Remote)]
    stays = target.type == "sim" if target else bool(remote)
    if not (remote or stays):
        return args[0].clone() if operation.overloadpacket is aten._pin_memory else operation(*args, **kwargs)
    if torch._C._dispatch_has_kernel_for_dispatch_key(operation.name(), "CompositeImplicitAutograd"):
        with Simulation():  # Inference mode hands such operations over whole.
            return operation._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    on_cpu = any(not isinstance(tensor, Remote) and tensor.ndim for tensor in tensors)
    if _would_wait(operation, args, kwargs, on_cpu and not (kwargs.get("device") and "like" in str(operation)), stays):
        ours = [frame for frame in traceback.extract_stack() if "pykeen_crosse_eav" in frame.filename]
        waits.append(f"{operation} at {ours[-1].filename}:{ours[-1].lineno}" if ours else str(operation))
    result, same = operation(*tree_map(_local, args), **tree_map(_local, kwargs)), {id(t.inner): t for t in remote}

    def wrap(value):
        if not (stays and isinstance(value, torch.Tensor)):
            return value
        if operation._schema.is_mutable and id(value) in same:
            return same[id(value)]
        with torch.inference_mode(value.is_inference()):
            return Remote(value)

    return tree_map(wrap, result)


def _serve_on_device():
    """Factories and ``torch.tensor`` reach the backend with no tensor to dispatch on."""
    library = torch.library.Library("aten", "IMPL")
    for name in ("empty.memory_format", "empty_strided"):
        operation = aten.empty.memory_format if "." in name else aten.empty_strided.default
        library.impl(name, lambda *a, operation=operation, **k: _run(operation, a, k), "PrivateUse1")
    library.impl(
        "_copy_from", lambda source, target, *_: (_local(target).copy_(_local(source)), target)[1], "PrivateUse1"
    )
    return library


class Simulation(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _interpret(program, grid, *arguments, **constants):
    assert all(isinstance(value, Remote) and value.is_contiguous() for value in arguments if torch.is_tensor(value))
    if all(grid):
        arguments = [_local(value).detach() if torch.is_tensor(value) else value for value in arguments]
        types = tuple(triton.runtime.jit.mangle_type(value) for value in arguments)
        programs.append((program.fn.__name__, types, constants))
        with torch.utils._python_dispatch._disable_current_modes():
            program[grid](*arguments, **constants)


atexit.register(lambda: pathlib.Path(os.environ["SIMULATED_GPU"]).write_text(json.dumps(programs)))
_library = _serve_on_device()
gpu.launch = _interpret
