"""Work on a GPU without waiting for it.

Ids stay on the CPU, which also works out every size, so no result has to come back before the next launch.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

CPU = torch.device("cpu")
_COPIES = WeakIdKeyDictionary()


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Start to copy a tensor from the CPU to a device, unless it is there."""
    if tensor.device == device:
        return tensor
    return (tensor.contiguous().pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def resident(constant: Tensor, device: torch.device, derive: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Return a constant on a device, or what is derived from it. The copy is kept for as long as the constant lives."""
    if constant.device == device and derive is None:
        return constant
    copies = _COPIES.setdefault(constant, {})
    if (device, derive) not in copies:
        with torch.inference_mode(False):  # Training may need what evaluation made.
            copies[device, derive] = upload(constant if derive is None else derive(constant), device)
    return copies[device, derive]
