"""What the translator's trainer takes from a simulator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Images = dict[str, np.ndarray]  # "rgb", (N, H, W, 3) uint8, and for RGB-D "depth_m", (N, H, W) float32.


def take(images: Images, indices: np.ndarray | slice) -> Images:
    return {key: value[indices] for key, value in images.items()}


def joined(batches: Sequence[Images]) -> Images:
    return {key: np.concatenate([images[key] for images in batches]) for key in batches[0]}


class SimBatch(NamedTuple):
    plain: Images
    source: Images | None = None  # The same states in another look, which should translate to `plain`.
    masks: np.ndarray | None = None  # (N, H, W, 2) bool: the whole target, even where it is hidden, and what is held.

    def take(self, some: slice) -> "SimBatch":
        masks = None if self.masks is None else self.masks[some]
        return SimBatch(take(self.plain, some), self.source and take(self.source, some), masks)


# Draws that many, using no randomness but the generator's.
SimSource = Callable[[int, np.random.Generator], SimBatch]
