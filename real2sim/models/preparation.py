"""The one preparation of camera frames, for training and for the live loop."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from real2sim.core.camera import CameraModel, ImageFormat, Lens
from real2sim.core.crop import middle_window_px
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.schema import Settings
from real2sim.models.frozen import torch_threads
from real2sim.models.holes import fill_holes
from real2sim.models.lenses import pinhole
from real2sim.models.resampling import registered, resized, undistorted

Flip = Literal["none", "vertical", "horizontal", "both"]
_FLIPPED_AXES = {"none": [], "vertical": [1], "horizontal": [2], "both": [1, 2]}
_HOW_TO_ALIGN = "Record depth aligned to colour, or describe the depth camera with `real2sim calibrate --depth-lens`."


def _size_px(picture: np.ndarray) -> tuple[int, int]:
    return picture.shape[1], picture.shape[0]


@lru_cache(maxsize=8)
def _view(camera: CameraModel, image: ImageFormat, flip: Flip) -> Lens:
    """The pinhole that becomes the camera's once it is flipped."""
    view, axes = pinhole(camera, image), _FLIPPED_AXES[flip]
    (width, height), (cx, cy) = view.size_px, view.centre_px
    centre_px = width - 1 - cx if 2 in axes else cx, height - 1 - cy if 1 in axes else cy
    return view.model_copy(update={"centre_px": centre_px})


class Preparation(Settings):
    """Undistort or crop, resize, register depth and fill its holes, flip. It is saved with the weights.

    With a calibrated `camera` the result is that camera's pinhole image. Without, it is the frame's middle.
    """

    image: ImageFormat
    flip: Flip = "none"
    camera: CameraModel | None = None

    @classmethod
    def for_scene(cls, scene: Scene, flip: Flip = "none") -> Self:
        """For frames from the scene's real camera, or from its rig."""
        return cls(image=scene.image, flip=flip, camera=scene.camera if scene.camera.lens else None)

    @property
    def needed(self) -> ImageFormat:
        """What to ask of a reader of files. A view that zooms in needs more of a frame's pixels than its own size."""
        if not (self.camera and (lens := self.camera.lens)):
            return self.image
        side_px = round(min(lens.size_px) * max(np.divide(self.camera.focal_px, lens.focal_px)))
        zooms = side_px > max(self.image.width, self.image.height)
        return self.image.model_copy(update={"width": side_px, "height": side_px}) if zooms else self.image

    def tensors(self, rgb: Tensor, depth_m: Tensor | None) -> dict[str, Tensor]:
        """rgb: (N, H, W, 3) uint8. depth_m: (N, H, W) float32, 0 = no reading; a depth lens has its own H and W."""
        images = {"rgb": self._resize(rgb.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)}
        if depth_m is not None:
            resize = self._resize
            if self.camera and self.camera.depth_lens:
                view = _view(self.camera, self.image, self.flip)
                depth_m = registered(depth_m, self.camera.depth_lens, view, self._nearest_m)
                resize = self._to_image_size
            # Readings and their weights are resized apart, so that a hole does not pull its neighbours toward 0.
            total_m, weight = resize(depth_m[:, None]), resize(depth_m[:, None].sign())
            images["depth_m"] = fill_holes(total_m, weight)[:, 0]
        return {key: self.flipped(value) for key, value in images.items()}

    def flipped(self, images: Tensor) -> Tensor:
        """(N, H, W, ...). A flip is its own inverse."""
        return images.contiguous() if self.flip == "none" else images.flip(_FLIPPED_AXES[self.flip])

    @property
    def _nearest_m(self) -> float:
        return self.image.depth_range_m[0] / 2 if self.image.depth_range_m else 0.01

    def _resize(self, images: Tensor) -> Tensor:
        if self.camera and self.camera.lens:
            return undistorted(images, self.camera.lens, _view(self.camera, self.image, self.flip))
        left, top, right, bottom = middle_window_px(images.shape[3], images.shape[2], self.image)
        return self._to_image_size(images[:, :, top:bottom, left:right])

    def _to_image_size(self, images: Tensor) -> Tensor:
        return resized(images, (self.image.width, self.image.height))

    def __call__(self, frame: Frame) -> dict[str, np.ndarray]:
        """A batch of one stored image."""
        if self.camera and frame.origin == "rig":  # The rig has no lens to undo: it draws the scene's pinhole.
            return self.model_copy(update={"camera": None})(frame)
        if self.camera and self.camera.lens:
            self.camera.lens.require_size(_size_px(frame.rgb), frame.name)
        depth_m = torch.from_numpy(self._checked_depth_m(frame))[None] if self.image.has_depth else None
        return {key: value.numpy() for key, value in self.tensors(torch.from_numpy(frame.rgb)[None], depth_m).items()}

    def batch(self, frames: Iterable[Frame]) -> dict[str, np.ndarray]:
        # While frames are still being decoded, torch's threads would spin on the cores that do that.
        with torch_threads(1) if isinstance(frames, Iterator) else nullcontext():
            prepared = [self(frame) for frame in frames]
        return {key: np.concatenate([images[key] for images in prepared]) for key in prepared[0]}

    def _checked_depth_m(self, frame: Frame) -> np.ndarray:
        if frame.depth_m is None or self.image.depth_range_m is None:
            raise InputError(
                f"{frame.name} has no depth, but the model takes {self.image}. "
                "Put a 16-bit NAME_depth.png beside each image, or use an RGB model."
            )
        if self.camera and self.camera.depth_lens:
            self.camera.depth_lens.require_size(_size_px(frame.depth_m), f"The depth of {frame.name}")
        elif frame.depth_m.shape != frame.rgb.shape[:2]:
            sizes = "{}x{} but its depth is {}x{}".format(*_size_px(frame.rgb), *_size_px(frame.depth_m))
            raise InputError(f"{frame.name} is {sizes}, so they are not aligned. {_HOW_TO_ALIGN}")
        elif frame.misalignment:
            raise InputError(f"{frame.misalignment}\n{_HOW_TO_ALIGN}")
        stride = max(4, len(frame.depth_m) // 120)
        sample_m = frame.depth_m[::stride, ::stride].copy()
        if not (readings := np.count_nonzero(sample_m)):
            raise InputError(f"The depth of {frame.name} has no valid pixel. Check the sensor and its distance.")
        near_m, far_m = self.image.depth_range_m
        # Counting tells whether the median is in range, and is far quicker than finding it.
        if not np.count_nonzero(sample_m > far_m * 2) <= readings / 2 <= np.count_nonzero(sample_m >= near_m / 2):
            median_m = np.median(sample_m[sample_m > 0])
            raise InputError(
                f"The median depth of {frame.name} is {median_m:.3g} m, but the model takes {self.image}. "
                "Check the depth scale: files are read as millimetres unless --depth-scale says otherwise."
            )
        return frame.depth_m
