"""Augmentation of network tensors."""

import functools

import kornia
import torch
from torch import Tensor
from torch.nn import functional

from real2sim.models.device import moved


def _uniform(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


@functools.cache
def _noise_bank(length: int) -> Tensor:
    return torch.randn(2 * length, generator=torch.Generator().manual_seed(0))


def _grain(like: Tensor) -> Tensor:
    """Unit normal noise. Drawing it anew would cost a tenth of a training step, so it is cut from a bank."""
    start = int(torch.randint(like.numel(), ()))
    return _noise_bank(like.numel())[start : start + like.numel()].view(like.shape)


def relight(pixels: Tensor) -> Tensor:
    """Another exposure and white balance, uneven light, and grain. Depth is left alone."""
    count, _, height, width = pixels.shape
    uneven = functional.interpolate(
        torch.randn(count, 1, 6, 6) * _uniform(0, 0.15, count), (height, width), mode="bilinear"
    )
    light = uneven + _uniform(0.85, 1.15, count) + _grain(uneven) * _uniform(0, 0.12, count)
    light, tint = moved(light, pixels.device), moved(_uniform(0.95, 1.05, count, 3), pixels.device)
    rgb = ((pixels[:, :3].contiguous() + 1) * light * tint - 1).clamp_(-1, 1)
    return torch.cat([rgb, pixels[:, 3:]], dim=1).contiguous(memory_format=torch.channels_last)


def jiggle(pixels: Tensor) -> Tensor:
    """Shift frames by a few pixels. A critic then cannot learn where things usually are, and ask for them there."""
    height, width = pixels.shape[2:]
    crop = kornia.augmentation.RandomCrop((height, width), padding=max(height, width) // 24, padding_mode="reflect")
    return crop(pixels).contiguous(memory_format=torch.channels_last)


def enlarge_crop_and_mirror(pixels: Tensor) -> Tensor:
    """The original recipe: 286 for 256, a random crop, and a mirror image half of the time."""
    height, width = pixels.shape[2:]
    larger = kornia.geometry.resize(pixels, (height * 286 // 256, width * 286 // 256), "bicubic").clamp(-1, 1)
    return kornia.augmentation.RandomHorizontalFlip()(kornia.augmentation.RandomCrop((height, width))(larger))
