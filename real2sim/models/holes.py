"""Filling the holes in depth images. Real and simulated depth both pass through here."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LEAST_WEIGHT = 1e-6
_TOGETHER = 32  # Images at a time: enough for whole vectors, and few enough for the cache.


def fill_holes(total_m: Tensor, weight: Tensor) -> Tensor:
    """`total_m / weight`, both (N, C, H, W), and where the weight is 0 the mean of the nearest readings."""
    depth_m = total_m / weight.clamp(min=_LEAST_WEIGHT)
    # An export cannot branch on a tensor, and goes on through every level to the same result.
    if max(total_m.shape[2:]) == 1 or (not torch.compiler.is_exporting() and weight.min().item() > _LEAST_WEIGHT):
        return depth_m
    coarse_m = fill_holes(*(functional.avg_pool2d(x, 2, ceil_mode=True) for x in (total_m, weight)))
    return torch.where(
        weight > _LEAST_WEIGHT, depth_m, functional.interpolate(coarse_m, total_m.shape[2:], mode="bilinear")
    )


def without_holes(images: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Stored images that are already at their final size, with any depth filled."""
    if "depth_m" not in images:
        return dict(images)
    filled_m, holed = images["depth_m"].copy(), np.flatnonzero(images["depth_m"].min(axis=(1, 2)) == 0)
    for start in range(0, len(holed), _TOGETHER):
        some = holed[start : start + _TOGETHER]
        # As the channels of one image, since torch vectorises pooling and resizing across channels only.
        depth_m = torch.from_numpy(filled_m[some])[None].contiguous(memory_format=torch.channels_last)
        filled_m[some] = fill_holes(depth_m, depth_m.sign())[0].numpy()
    return {**images, "depth_m": filled_m}
