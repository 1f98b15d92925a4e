"""The one preparation of camera frames, for training and for the live loop."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.schema import Settings
from real2sim.models.holes import fill_holes

Flip = Literal["none", "vertical", "horizontal", "both"]
_FLIPPED_AXES = {"none": [], "vertical": [1], "horizontal": [2], "both": [1, 2]}


class Preparation(Settings):
    """Crop to the middle without stretching, resize, fill depth holes, flip. It is saved with the weights."""

    image: ImageFormat
    flip: Flip = "none"

    def tensors(self, rgb: Tensor, depth_m: Tensor | None) -> dict[str, Tensor]:
        """rgb: (N, H, W, 3) uint8. depth_m: (N, H, W) float32, 0 = no reading."""
        images = {"rgb": self._resize(rgb.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)}
        if depth_m is not None:
            # Readings and their weights are resized apart, so that a hole does not pull its neighbours toward 0.
            total_m, weight = self._resize(depth_m[:, None]), self._resize((depth_m[:, None] > 0).float())
            images["depth_m"] = fill_holes(total_m, weight)[:, 0]
        return {key: self.flipped(value) for key, value in images.items()}

    def flipped(self, images: Tensor) -> Tensor:
        """(N, H, W, ...). A flip is its own inverse."""
        return images.flip(_FLIPPED_AXES[self.flip])

    def _resize(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        scale = min(height / self.image.height, width / self.image.width)
        rows, columns = max(1, round(self.image.height * scale)), max(1, round(self.image.width * scale))
        top, left = (height - rows) // 2, (width - columns) // 2
        middle = images[:, :, top : top + rows, left : left + columns]
        return functional.interpolate(middle, (self.image.height, self.image.width), mode="bilinear", antialias=True)

    def __call__(self, frame: Frame) -> dict[str, np.ndarray]:
        """A batch of one stored image."""
        depth_m = torch.from_numpy(self._checked_depth_m(frame))[None] if self.image.has_depth else None
        return {key: value.numpy() for key, value in self.tensors(torch.from_numpy(frame.rgb)[None], depth_m).items()}

    def batch(self, frames: Iterable[Frame]) -> dict[str, np.ndarray]:
        prepared = [self(frame) for frame in frames]
        return {key: np.concatenate([images[key] for images in prepared]) for key in prepared[0]}

    def _checked_depth_m(self, frame: Frame) -> np.ndarray:
        if frame.depth_m is None or self.image.depth_range_m is None:
            raise InputError(
                f"{frame.name} has no depth, but the model takes {self.image}. "
                "Put a 16-bit NAME_depth.png beside each image, or use an RGB model."
            )
        readings_m = frame.depth_m[::4, ::4][frame.depth_m[::4, ::4] > 0]
        if not len(readings_m):
            raise InputError(f"The depth of {frame.name} has no valid pixel. Check the sensor and its distance.")
        (near_m, far_m), median_m = self.image.depth_range_m, np.median(readings_m)
        if not near_m / 2 <= median_m <= far_m * 2:
            raise InputError(
                f"The median depth of {frame.name} is {median_m:.3g} m, but the model takes {self.image}. "
                "Check the depth scale: files are read as millimetres unless --depth-scale says otherwise."
            )
        return frame.depth_m
