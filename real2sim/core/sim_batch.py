"""What the translator's trainer takes from a simulator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class SimBatch(NamedTuple):
    """Images are dicts: "rgb", (N, H, W, 3) uint8, and for RGB-D "depth_m", (N, H, W) float32."""

    plain: dict[str, np.ndarray]
    randomized: dict[str, np.ndarray] | None = None  # The same states in random looks.
    mask: np.ndarray | None = None  # (N, H, W): the `Part` at each pixel.


# Draws that many, using no randomness but the generator's.
SimSource = Callable[[int, np.random.Generator], SimBatch]
# From real frames and rough translations of them, to the indices of those matched, and their renders.
TwinSource = Callable[[dict[str, np.ndarray], dict[str, np.ndarray]], tuple[np.ndarray, SimBatch]]
