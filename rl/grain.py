"""A camera's grain and blur, for a batch of frames on any device."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from real2sim.models.device import moved
from real2sim.sim.photograph import camera_faults, through_camera

_PATTERNS = 64


@functools.cache
def _patterns(height: int, width: int, device: torch.device) -> Tensor:
    """Unit normal noise, (K, 4, H, W): one channel for the light's speckle, and three for the sensor."""
    return moved(np.random.default_rng(0).standard_normal((_PATTERNS, 4, height, width), np.float32), device)


def all_through_camera(rgb: Tensor, rng: np.random.Generator) -> Tensor:
    """What `through_camera` does to one frame, done to (N, H, W, 3) uint8 at once."""
    count, height, width, _ = rgb.shape
    draws = moved(rng.random((count, 3)).astype(np.float32), rgb.device).T[..., None, None, None]
    speckle, noise, blur_px = camera_faults(*draws)
    patterns = _patterns(height, width, rgb.device)[moved(rng.integers(_PATTERNS, size=count), rgb.device)]
    lit = rgb.permute(0, 3, 1, 2) * (1 + speckle * patterns[:, :1]) + noise * patterns[:, 1:]
    taps = (-0.5 * (torch.arange(-2, 3, device=rgb.device) / blur_px) ** 2).softmax(dim=3)
    # Each frame is a channel, so that each has its own blur.
    padded = functional.pad(lit.transpose(0, 1).contiguous(), (2, 2, 2, 2), mode="reflect")
    blurred = functional.conv2d(padded, taps * taps.mT, groups=count)
    return blurred.permute(1, 2, 3, 0).abs().round_().clamp_(max=255).to(torch.uint8)


def add_grain_and_blur(rgb: Tensor, rng: np.random.Generator) -> None:
    """In place. On the CPU, OpenCV is quicker frame by frame than torch is with the batch."""
    if rgb.is_cpu:
        for frame in rgb.numpy():
            frame[:] = through_camera(frame, rng)
    else:
        rgb.copy_(all_through_camera(rgb, rng))
