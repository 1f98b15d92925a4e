"""Between stored images and the tensors that networks take.

Stored images are a dict: "rgb", (N, H, W, 3) uint8, and for RGB-D "depth_m", (N, H, W) float32.
A network's tensor is (N, 3 or 4, H, W) in [-1, 1], channels-last, with depth spread over the format's range.
"""

import functools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from real2sim.core.camera import ImageFormat


@functools.cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the device computes it natively. Elsewhere it is emulated, and far slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def fast_math(device: torch.device) -> torch.autocast:
    """Run convolutions in `fast_dtype`. Training uses it; on a CPU the live loop stays in float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)


def encode(images: Mapping[str, np.ndarray | Tensor], image: ImageFormat, dtype: torch.dtype = torch.float32) -> Tensor:
    # 128 is subtracted and divided out exactly, even in bfloat16.
    pixels = torch.as_tensor(images["rgb"]).to(dtype).sub_(128).div_(128)
    if image.depth_range_m:
        near_m, far_m = image.depth_range_m
        depth_m = torch.as_tensor(images["depth_m"])
        depth = (torch.where(depth_m > 0, depth_m, far_m) - near_m) * (2 / (far_m - near_m)) - 1
        pixels = torch.cat([pixels, depth.clamp_(-1, 1).to(dtype)[..., None]], dim=-1)
    return pixels.permute(0, 3, 1, 2)


def decode_tensors(pixels: Tensor, image: ImageFormat) -> dict[str, Tensor]:
    """Stored images that are still tensors, so that an export can trace them."""
    pixels = pixels.detach().permute(0, 2, 3, 1).float()
    images = {"rgb": (pixels[..., :3] * 128).add_(128.5).clamp_(0, 255).to(torch.uint8).contiguous()}
    if image.depth_range_m:
        near_m, far_m = image.depth_range_m
        images["depth_m"] = near_m + (pixels[..., 3].clamp(-1, 1) + 1) * ((far_m - near_m) / 2)
    return images


def as_arrays(images: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {key: value.cpu().numpy() for key, value in images.items()}


def as_tensors(images: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {key: torch.from_numpy(value) for key, value in images.items()}


def decode(pixels: Tensor, image: ImageFormat) -> dict[str, np.ndarray]:
    return as_arrays(decode_tensors(pixels, image))
