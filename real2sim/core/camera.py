"""The pinhole camera, in OpenCV's convention: x right, y down, z forward, pixel centres on whole numbers."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from real2sim.core.schema import Settings, Vector3

# Below these bounds the networks run out of pixels, and above them training outgrows a laptop's memory.
ImageSide = Annotated[int, Field(ge=48, le=512)]


class ImageFormat(Settings):
    """The size and channels of the images that the networks see."""

    width: ImageSide = 128
    height: ImageSide = 128
    depth_range_m: tuple[PositiveFloat, PositiveFloat] | None = None  # None: RGB only.

    @model_validator(mode="after")
    def _check_depth_range(self) -> Self:
        if self.depth_range_m and self.depth_range_m[0] >= self.depth_range_m[1]:
            raise ValueError("depth_range_m must be [near, far] with near < far")
        return self

    @property
    def has_depth(self) -> bool:
        return self.depth_range_m is not None

    @property
    def channels(self) -> int:
        return 4 if self.has_depth else 3

    def __str__(self) -> str:
        depth = "-D ({:g} to {:g} m)".format(*self.depth_range_m) if self.depth_range_m else ""
        return f"{self.width}x{self.height} RGB{depth}"


class CameraModel(Settings):
    """Where the camera sits on its MJCF body, and the pinhole of the prepared image."""

    body: str
    position_m: Vector3
    look_at_m: Vector3
    up: Vector3 = (0.0, 0.0, 1.0)
    focal_px: tuple[PositiveFloat, PositiveFloat]
    centre_px: tuple[float, float] | None = None  # None: the middle of the image.

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        if np.linalg.norm(np.cross(np.subtract(self.look_at_m, self.position_m), self.up)) < 1e-9:
            raise ValueError("look_at_m must differ from position_m, and `up` must not lie along the line of sight")
        return self

    def camera_to_body(self) -> np.ndarray:
        """(4, 4) rigid transform."""
        forward = np.subtract(self.look_at_m, self.position_m)
        right = np.cross(forward, self.up)
        axes = np.stack([right, np.cross(forward, right), forward], axis=1)
        pose = np.eye(4)
        pose[:3, :3] = axes / np.linalg.norm(axes, axis=0)
        pose[:3, 3] = self.position_m
        return pose

    def intrinsics_px(self, image: ImageFormat) -> np.ndarray:
        """(4,): fx, fy, cx, cy."""
        return np.array([*self.focal_px, *(self.centre_px or ((image.width - 1) / 2, (image.height - 1) / 2))])


def random_in_ball(rng: np.random.Generator, count: int, radius: float, dimensions: int = 3) -> np.ndarray:
    """(count, dimensions) points, uniform over a ball or disc."""
    points = rng.normal(size=(count, dimensions))
    lengths = radius * rng.random((count, 1)) ** (1 / dimensions)
    return points * lengths / np.linalg.norm(points, axis=1, keepdims=True)


def rigid_transforms(turn_rad: np.ndarray, shift_m: np.ndarray) -> np.ndarray:
    """(N, 4, 4), from (N, 3) rotation vectors and (N, 3) translations."""
    angle_rad = np.linalg.norm(turn_rad, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), turn_rad[:, None])
    poses = np.tile(np.eye(4), (len(shift_m), 1, 1))
    # Rodrigues' formula, written with sinc so that a zero angle needs no special case.
    poses[:, :3, :3] += np.sinc(angle_rad / np.pi) * cross + np.sinc(angle_rad / (2 * np.pi)) ** 2 / 2 * cross @ cross
    poses[:, :3, 3] = shift_m
    return poses


def random_mount_errors(rng: np.random.Generator, count: int, shift_m: float, turn_deg: float) -> np.ndarray:
    """(count, 4, 4) transforms that move a camera by up to `shift_m` and turn it by up to `turn_deg`."""
    return rigid_transforms(random_in_ball(rng, count, np.radians(turn_deg)), random_in_ball(rng, count, shift_m))
