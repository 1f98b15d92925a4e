"""Whether the simulator draws on the networks' device, and the arrays that it draws into."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from real2sim.core.progress import say


@functools.cache
def _has_gpu_extra() -> bool:
    if not (found := find_spec("numba_cuda") is not None):
        say("Frames are drawn on the CPU. To draw on the GPU, run in real2sim's checkout: pip install '.[gpu]'")
    return found


def _draws_on_gpu(device: torch.device) -> bool:
    return device.type == "cuda" and _has_gpu_extra()


def allocator(device: torch.device) -> Callable[[tuple[int, ...], Any], Any]:
    """The `empty` of a Simulator whose frames are wanted on this device."""

    def empty(shape: tuple[int, ...], dtype: Any) -> Tensor:
        return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=device)

    return empty if _draws_on_gpu(device) else np.empty


def as_drawn(images: Tensor) -> Any:
    """The images as the kind of array that the simulator's kernels take."""
    return images if _draws_on_gpu(images.device) else images.cpu().numpy()
