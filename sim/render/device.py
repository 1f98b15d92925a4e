"""The way to the GPU, through numba-cuda. Only code that has been handed an array on the GPU imports this.

All work goes to the current device's default stream, which is torch's too, so the two need no synchronizing.
"""

import math
from typing import Any

import numpy as np

from real2sim.core.errors import InputError
from real2sim.sim.render.lanes import SHARED
from real2sim.sim.render.layout import Array

try:
    import numba_cuda  # noqa: F401  It replaces the older `numba.cuda` that comes with numba.
    from numba import cuda
    from numba.cuda.extending import register_jitable
except ImportError as error:
    raise InputError(
        "Drawing on the GPU needs the gpu extra. In real2sim's checkout, run: pip install '.[gpu]'"
    ) from error

_BLOCK = 128  # Threads.
_LEAST_BLOCKS = 128  # numba warns of fewer.
gpu_kernel = cuda.jit(cache=True)
for _function in SHARED:
    register_jitable(_function)


def launch(kernel: Any, threads: int, *arguments: Any) -> None:
    """Start at least that many threads. The kernel must send the spare ones home."""
    kernel[max(math.ceil(threads / _BLOCK), _LEAST_BLOCKS), _BLOCK](*arguments)


def borrow(array: Array, dtype: type, name: str) -> Array:
    """numba's view of a caller's array."""
    view = cuda.as_cuda_array(array)
    if view.dtype != dtype:
        raise ValueError(f"{name} must be {np.dtype(dtype)}, but is {view.dtype}.")
    return view


class Workspace:
    """Arrays on the GPU that are kept between calls, because freeing one waits for all that the GPU is doing."""

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: Any) -> Array:
        """One with at least `shape[0]` rows."""
        kept = self._arrays.get(name)
        if kept is None or len(kept) < shape[0] or kept.shape[1:] != shape[1:]:
            kept = self._arrays[name] = cuda.device_array(shape, dtype)
        return kept

    def upload(self, name: str, values: np.ndarray) -> Array:
        """An array whose first rows are `values`."""
        kept = self.array(name, values.shape, values.dtype)
        kept[: len(values)].copy_to_device(values)
        return kept
