"""The pinhole camera and the real lens, as in OpenCV: x right, y down, z forward, pixel centres on whole numbers."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from real2sim.core.errors import InputError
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


class Lens(Settings):
    """A real camera's intrinsics, for the frames as it delivers them."""

    size_px: tuple[PositiveInt, PositiveInt]  # Width, height.
    focal_px: tuple[PositiveFloat, PositiveFloat]
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # In OpenCV's order: k1 k2 p1 p2 k3 ...; fisheye k1 to k4.
    fisheye: bool = False

    @model_validator(mode="after")
    def _check_lens(self) -> Self:
        if len(self.distortion) not in ((4,) if self.fisheye else (4, 5, 8, 12, 14)):
            raise ValueError("distortion must have 4, 5, 8, 12 or 14 coefficients, and 4 for a fisheye")
        if not all(1 <= centre < side - 1 for centre, side in zip(self.centre_px, self.size_px, strict=True)):
            raise ValueError(f"the centre {self.centre_px} must be in pixels, inside the picture of {self.size_px}")
        return self

    def matrix(self) -> np.ndarray:
        """The (3, 3) camera matrix."""
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def require_size(self, size_px: tuple[int, int], name: str) -> None:
        """Refuse a picture that is neither of the calibrated size nor, but for rounding, that size scaled."""
        (width, height), (own_width, own_height) = size_px, self.size_px
        if abs(width * own_height - height * own_width) >= max(own_width, own_height):
            raise InputError(
                f"{name} is {width}x{height}, but the camera was calibrated at {own_width}x{own_height}. "
                "Set the camera to that resolution, or run `real2sim calibrate` again at this one."
            )

    def scaled(self, size_px: tuple[int, int]) -> Self:
        """The same lens, for its picture resized."""
        scale = np.divide(size_px, self.size_px)
        focal_px, centre_px = scale * self.focal_px, scale * np.add(self.centre_px, 0.5) - 0.5
        return self.model_copy(update={"size_px": size_px, "focal_px": (*focal_px,), "centre_px": (*centre_px,)})


class DepthLens(Lens):
    """A depth camera whose frames are not aligned to colour, and its pose in the colour camera's frame."""

    position_m: Vector3
    turn_rad: Vector3 = (0.0, 0.0, 0.0)  # A rotation vector.

    def depth_to_colour(self) -> np.ndarray:
        """(4, 4) rigid transform."""
        return rigid_transforms(np.array([self.turn_rad]), np.array([self.position_m]))[0]


class CameraModel(Settings):
    """Where the camera sits on its MJCF body, and the pinhole of the prepared image."""

    body: str
    position_m: Vector3
    look_at_m: Vector3
    up: Vector3 = (0.0, 0.0, 1.0)
    focal_px: tuple[PositiveFloat, PositiveFloat]
    centre_px: tuple[float, float] | None = None  # None: the middle of the image.
    lens: Lens | None = None  # None: the middle of a real frame is taken to be that pinhole's image.
    depth_lens: DepthLens | None = None  # None: depth comes aligned to colour.

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        if np.linalg.norm(np.cross(np.subtract(self.look_at_m, self.position_m), self.up)) < 1e-9:
            raise ValueError("look_at_m must differ from position_m, and `up` must not lie along the line of sight")
        return self

    @model_validator(mode="after")
    def _check_lenses(self) -> Self:
        if self.depth_lens and not self.lens:
            raise ValueError("depth_lens needs the colour camera's lens too. Run `real2sim calibrate`")
        return self

    def moved_to(self, camera_to_body: np.ndarray) -> Self:
        """This camera at a (4, 4) pose. It looks as far ahead as the point that it looked at before."""
        down, forward, position_m = camera_to_body[:3, 1:].T
        look_at_m = position_m + forward * np.linalg.norm(self.look_at_m - position_m)
        pose = {"position_m": position_m, "look_at_m": look_at_m, "up": -down}
        return self.model_copy(update={key: tuple(vector.tolist()) for key, vector in pose.items()})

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
