"""Filling the holes in depth images. Real and simulated depth both pass through here."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LEAST_WEIGHT = 1e-6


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


def fill_in_place(depth_m: Tensor) -> None:
    """(N, H, W) images that are already at their final size, on any device."""
    if depth_m.is_cpu:
        from real2sim.models.sparse_holes import fill_images  # The live loop starts sooner without numba.

        fill_images(depth_m.numpy())
        return
    # As the channels of one image, since torch vectorises pooling and resizing across channels only.
    channels_m = depth_m[None].contiguous(memory_format=torch.channels_last)
    depth_m.copy_(fill_holes(channels_m, channels_m.sign())[0])


def without_holes(images: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Stored images with any depth filled, in a copy."""
    if "depth_m" not in images:
        return dict(images)
    fill_in_place(torch.from_numpy(filled_m := images["depth_m"].copy()))
    return {**images, "depth_m": filled_m}
