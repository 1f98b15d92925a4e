"""What the translator's trainer takes from a simulator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class SimBatch(NamedTuple):
    """Images are dicts: "rgb", (N, H, W, 3) uint8, and for RGB-D "depth_m", (N, H, W) float32."""

    plain: dict[str, np.ndarray]
    source: dict[str, np.ndarray] | None = None  # The same states in another look, which should translate to `plain`.
    masks: np.ndarray | None = None  # (N, H, W, 2) bool: the whole target, even where it is hidden, and what is held.


# Draws that many, using no randomness but the generator's.
SimSource = Callable[[int, np.random.Generator], SimBatch]
