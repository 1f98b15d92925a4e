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
    # An export cannot branch on a tensor, and a GPU would have to be waited for. All levels give the same result.
    may_look = weight.is_cpu and not torch.compiler.is_exporting()
    if max(total_m.shape[2:]) == 1 or (may_look and weight.min().item() > _LEAST_WEIGHT):
        return depth_m
    coarse_m = fill_holes(*(functional.avg_pool2d(x, 2, ceil_mode=True) for x in (total_m, weight)))
    return torch.where(
        weight > _LEAST_WEIGHT, depth_m, functional.interpolate(coarse_m, total_m.shape[2:], mode="bilinear")
    )


def _filled_together(depth_m: Tensor) -> Tensor:
    # As the channels of one image, since torch vectorises pooling and resizing across channels only.
    channels_m = depth_m[None].contiguous(memory_format=torch.channels_last)
    return fill_holes(channels_m, channels_m.sign())[0]


def fill_in_place(depth_m: Tensor) -> None:
    """(N, H, W) images that are already at their final size, on any device."""
    if not depth_m.is_cpu:
        depth_m.copy_(_filled_together(depth_m))
        return
    images_m = depth_m.numpy()
    holed = np.flatnonzero(images_m.min(axis=(1, 2)) == 0)
    for start in range(0, len(holed), _TOGETHER):
        some = holed[start : start + _TOGETHER]
        images_m[some] = _filled_together(torch.from_numpy(images_m[some])).numpy()


def without_holes(images: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Stored images with any depth filled, in a copy."""
    if "depth_m" not in images:
        return dict(images)
    fill_in_place(torch.from_numpy(filled_m := images["depth_m"].copy()))
    return {**images, "depth_m": filled_m}
