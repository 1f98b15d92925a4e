"""Rounding that gives a float. For that numba wants numpy's functions on the CPU, and those of `math` on a GPU."""

from typing import Any

import numpy as np
from numba.extending import overload


def floor(value: Any) -> Any:
    return np.floor(value)


def ceil(value: Any) -> Any:
    return np.ceil(value)


overload(floor, target="cpu", strict=False)(lambda value: floor)
overload(ceil, target="cpu", strict=False)(lambda value: ceil)
