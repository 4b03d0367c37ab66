"""Use random numbers, and leave the caller's generators as they were."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator for a while. ``torch.manual_seed`` would seed every GPU too."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def generators_kept(device: torch.device) -> Iterator[None]:
    """Restore all the generators that PyKEEN seeds. Those of GPUs count if they are in use, or about to be."""
    uses_gpus = torch.cuda.is_available() and (device.type == "cuda" or torch.cuda.is_initialized())
    of_python = random.getstate()
    of_numpy = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if uses_gpus else []):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
