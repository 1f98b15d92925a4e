"""The robot file: where a scene lies in one real arm's base frame, and what that arm may do. `teach` writes it."""

import hashlib
import json
import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tomlkit
from pydantic import Field, PositiveFloat, model_validator
from scipy.spatial.transform import Rotation

from real2sim.core.devices import Origin
from real2sim.core.errors import InputError
from real2sim.core.runs import replacing
from real2sim.core.scene import Scene
from real2sim.core.schema import Settings, Vector3, parse_settings

FORMAT_VERSION = 1
_MOST_BYTES = 2**20
LONGEST_TOOL_M = 1.0
_TEACH = "Run `real2sim teach`"


class Place(Settings):
    """The scene's frame, in the base frame."""

    origin_m: Vector3  # Insertion: roughly the middle of the hole's mouth. Grasp: `table_height_m` under the table.
    insertion_axis: Vector3  # Into the hole, or down to the table: the scene's -z.
    x_axis: Vector3  # The scene's x.
    height_error_m: Annotated[float, Field(ge=0, le=0.02)] = 0.002  # How much higher the surface may really be.

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        axes = np.array([self.insertion_axis, self.x_axis])
        if np.abs(axes @ axes.T - np.eye(2)).max() > 0.02:
            raise ValueError("insertion_axis and x_axis must have length 1 and be at right angles")
        return self

    def scene_to_base(self) -> np.ndarray:
        """(4, 4) rigid transform."""
        z, pose = np.negative(self.insertion_axis), np.eye(4)
        y = np.cross(z, self.x_axis)
        axes = np.column_stack([np.cross(y, z), y, z])
        pose[:3, :3], pose[:3, 3] = axes / np.linalg.norm(axes, axis=0), self.origin_m
        return pose


class Pose(Settings):
    """A rigid transform, as files give it."""

    position_m: Vector3
    quaternion_xyzw: tuple[float, float, float, float]

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if abs(math.hypot(*self.quaternion_xyzw) - 1) > 0.01:
            raise ValueError("quaternion_xyzw must have length 1")
        return self

    @classmethod
    def at(cls, matrix: np.ndarray) -> Self:
        quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
        return cls(position_m=matrix[:3, 3].tolist(), quaternion_xyzw=quaternion.tolist())

    def matrix(self) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_quat(self.quaternion_xyzw).as_matrix(), self.position_m
        return pose


class Limits(Settings):
    """They may be edited without a new axis check."""

    workspace_m: tuple[Vector3, Vector3]  # The lower and upper corner of the tip's box, in the base frame.
    speed_m_per_s: Annotated[float, Field(gt=0, le=1)] = 0.05
    turn_deg_per_s: Annotated[float, Field(gt=0, le=180)] = 20
    force_n: Annotated[float, Field(gt=0, le=1000)] = 40  # The scene's `max_force_n` holds as well.
    tracking_error_m: Annotated[float, Field(gt=0, le=0.05)] = 0.002  # Beyond what the arm's lag explains.
    frame_age_s: Annotated[float, Field(gt=0, le=2)] = 0.25

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if not 0 < np.diff(self.workspace_m, axis=0).min() <= np.diff(self.workspace_m, axis=0).max() < 10:
            raise ValueError("workspace_m must be [[lowest x, y, z], [highest x, y, z]], in metres")
        return self


class CycleSettings(Settings):
    """They may be edited without a new axis check."""

    seat_depth_m: Annotated[float, Field(gt=0, lt=0.5)] | None = None  # None: as deep as the scene's success needs.
    sliding_force_n: PositiveFloat = 5  # A peg slides in with less. Moving on against more, it slips in the fingers.
    settle_s: Annotated[float, Field(ge=0, le=30)] | None = None  # Move, rest this long, and only then take a frame.


class AxisCheck(Settings):
    """The record of a check that passed."""

    fingerprint: str  # `RobotFile.fingerprint` at the time.
    error_mm: Annotated[float, Field(ge=0)]  # The most that a move, as the camera saw it, differed from the one made.


class RobotFile(Settings):
    format_version: int = FORMAT_VERSION
    arm: str  # `arm_identity` of the --robot that it was taught on.
    origin: Origin  # What that arm declared: "rig", or "camera" for any real one.
    scene: str  # A built-in scene, or the path of a scene file from this file's folder.
    tip_m: Vector3  # In the flange's frame: the middle of the peg's end, or the point between the fingers' pads.
    compliant_wrist: bool = False
    stiffness_n_per_m: Annotated[float, Field(ge=100, le=1e7)] = 100_000  # At the tip, at most. Unused if compliant.
    place: Place
    start: Pose  # Of the flange as an episode begins. The tool then points along the insertion axis.
    limits: Limits
    cycle: CycleSettings = CycleSettings()
    axis_check: AxisCheck | None = None

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if math.hypot(*self.tip_m) > LONGEST_TOOL_M:
            raise ValueError(f"tip_m is {math.hypot(*self.tip_m):g} m from the flange. Lengths are in metres")
        tip_m = (self.start.matrix() @ [*self.tip_m, 1])[:3]
        if (tip_m != np.clip(tip_m, *self.limits.workspace_m)).any():
            raise ValueError(f"at the start the tip is at {tip_m.round(4).tolist()}, outside limits.workspace_m")
        return self

    def tip_in_scene_m(self, flange_to_base: np.ndarray) -> np.ndarray:
        """(3,)"""
        return np.linalg.solve(self.place.scene_to_base(), flange_to_base @ [*self.tip_m, 1])[:3]

    def flange_to_base(self, tip_in_scene_m: np.ndarray, yaw_rad: float = 0) -> np.ndarray:
        """The pose with the tip there, and the tool as at the start but for a turn about the scene's z."""
        scene_to_base, pose = self.place.scene_to_base(), self.start.matrix()
        pose[:3, :3] = Rotation.from_rotvec(yaw_rad * scene_to_base[:3, 2]).as_matrix() @ pose[:3, :3]
        pose[:3, 3] = (scene_to_base @ [*tip_in_scene_m, 1])[:3] - pose[:3, :3] @ self.tip_m
        return pose

    def fingerprint(self, scene: Scene) -> str:
        """Of all that an axis check vouches for: the arm, the taught geometry and the scene's calibration."""
        taught = self.model_dump(include={"arm", "origin", "tip_m", "place", "start"})
        del taught["place"]["height_error_m"]
        seen = [scene.camera.model_dump(), scene.image.model_dump(), type(scene.skill).__name__, scene.skill.surface_m]
        # Read back as floats, so that 0 and 0.0 give the same.
        values = json.loads(json.dumps([taught, seen]), parse_int=float)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]

    def with_passed_check(self, scene: Scene, error_mm: float) -> Self:
        """For the axis check alone to call."""
        check = AxisCheck(fingerprint=self.fingerprint(scene), error_mm=error_mm)
        return self.model_copy(update={"axis_check": check})

    def is_checked(self, scene: Scene) -> bool:
        return self.axis_check is not None and self.axis_check.fingerprint == self.fingerprint(scene)

    def require_arm(self, identity: str, origin: Origin) -> None:
        """A rig may be served anywhere. A real arm must be the one that was taught."""
        if origin != self.origin:
            kinds = {"rig": "the rig", "camera": "a real arm"}
            raise InputError(
                f"The robot file was taught on {kinds[self.origin]}, and this is {kinds[origin]}. {_TEACH} on it."
            )
        if origin != "rig" and identity != self.arm:
            raise InputError(f"The robot file was taught on {self.arm}, and this is {identity}. {_TEACH} on it.")

    def require_check(self, scene: Scene) -> None:
        if self.axis_check is None:
            raise InputError(f"The robot file has no passed axis check, so nothing may move. {_TEACH} to its end.")
        if not self.is_checked(scene):
            raise InputError(
                "The axis check is void: it was made for another calibration than that of the scene "
                f"'{scene.name}', or the robot file's geometry was edited since. {_TEACH} to check again. If the "
                "camera has changed, then record and train again."
            )


def read_robot_values(path: Path) -> dict[str, Any]:
    """Unchecked, since teaching may not have come to its end."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over {_MOST_BYTES >> 20} MiB, so it is no robot file. {_TEACH} to make one.")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"Cannot read the robot file {path}: {error}. It must be UTF-8 TOML.") from error
    if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer real2sim. Upgrade real2sim to open it.")
    return values


def read_robot_file(path: Path) -> RobotFile:
    if not path.is_file():
        raise InputError(f"There is no robot file {path}, and no arm moves without one. {_TEACH} to make it.")
    values = read_robot_values(path)
    if "arm" in values and not values.keys() & {"limits", "axis_check"}:
        raise InputError(f"The teaching of {path} has not come to its end, so nothing may move. {_TEACH} to go on.")
    return parse_settings(RobotFile, values, path)


def write_robot_file(path: Path, robot: RobotFile) -> None:
    with replacing(path) as partial:
        partial.write_text(tomlkit.dumps(robot.model_dump(mode="json", exclude_none=True)), encoding="utf-8")
