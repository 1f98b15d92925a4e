"""The scene: the single source for skill, parts, camera, image size, step size and randomization."""

import hashlib
import math
from enum import IntEnum
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from real2sim.core.camera import CameraModel, ImageFormat
from real2sim.core.grasp import Grasp
from real2sim.core.insertion import Insertion
from real2sim.core.memory import memory_size
from real2sim.core.schema import Settings
from real2sim.core.skill import Objects, Skill

Fraction = Annotated[float, Field(ge=0, lt=1)]
UNSEEN_S = 1.0  # The guard ends an episode when the camera has not shown the target for this long.


class Part(IntEnum):
    """The values of a part mask."""

    BACKGROUND = 0
    FIXTURE = 1
    TARGET = 2
    HELD = 3
    ROBOT = 4
    COVER = 5


class Parts(Settings):
    """The MJCF materials that play each role. Any other material is background."""

    fixture: tuple[str, ...]  # The workpiece or the table. The first is what the target is cut into or lies on.
    target: tuple[str, ...]  # The inside of the hole, or the objects to grasp.
    held: tuple[str, ...]  # What the arm brings to the target: the peg, or the gripper.
    robot: tuple[str, ...] = ()
    cover: tuple[str, ...] = ()  # Always solid, but drawn in task 1 only.

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if not (self.fixture and self.target and self.held):
            raise ValueError("fixture, target and held must each name a material")
        return self

    def by_material(self) -> dict[str, Part]:
        return {material: Part[role.upper()] for role, materials in self for material in materials}


class Randomization(Settings):
    """How far the camera and the arm are from nominal in tasks 4-7, and what task 4's looks include."""

    mount_shift_m: NonNegativeFloat = 0.0012
    mount_turn_deg: NonNegativeFloat = 1.5
    focal_error: Fraction = 0.005
    gain_error: Fraction = 0.15
    lag: Fraction = 0.4  # Up to this share of each move arrives in later steps.
    delay: Fraction = 0  # A command takes effect up to this share of a step late.
    own_colours: Fraction = 0  # The chance that a material stays near its colour in the MJCF, however dark.
    lamp_off: Fraction = 0  # The chance that each lamp but the main one is off.


class Scene(Settings):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: Annotated[str, Field(pattern=r"^[^./\\][^/\\]*$")]  # Also a folder name under checkpoints/.
    mjcf: str = Field(repr=False)  # The model's text, so that a checkpoint needs no other file.
    files: dict[str, bytes] = Field({}, repr=False)  # What that text includes and loads, by the names it uses.
    control_hz: PositiveFloat
    step_limit: PositiveInt
    max_force_n: PositiveFloat
    policy_steps: PositiveInt = 320_000  # How long a policy trains by default.
    memory_steps: NonNegativeInt = 0  # How long a policy goes on from memory while its view is blocked.
    insertion: Insertion | None = None
    grasp: Grasp | None = None
    image: ImageFormat
    camera: CameraModel
    second_camera: CameraModel | None = None
    parts: Parts
    randomization: Randomization = Randomization()

    @model_validator(mode="after")
    def _check_skill(self) -> Self:
        if (self.insertion is None) == (self.grasp is None):
            raise ValueError("give exactly one of the tables [insertion] and [grasp]")
        return self

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        if self.memory_steps > UNSEEN_S * self.control_hz:
            raise ValueError(f"memory_steps may last {UNSEEN_S:g} s at most, since the guard then stops the arm")
        return self

    @model_validator(mode="after")
    def _check_second_camera(self) -> Self:
        if self.second_camera and self.image.has_depth:
            raise ValueError("second_camera is for RGB scenes. Leave it out, or leave out image.depth_range_m")
        return self

    @property
    def cameras(self) -> tuple[CameraModel, ...]:
        """A policy's image has their pictures one below the other."""
        return (self.camera, self.second_camera) if self.second_camera else (self.camera,)

    def by_camera(self) -> list["Scene"]:
        """The scene as each camera alone sees it. Each has its own recording and translator."""
        return [self.model_copy(update={"camera": camera, "second_camera": None}) for camera in self.cameras]

    @property
    def sense_size(self) -> int:
        """How many numbers a policy is told besides the image: the skill's senses, and then its memory's."""
        return self.skill.sense_size + (memory_size(self.skill) if self.memory_steps else 0)

    def resting_senses(self) -> np.ndarray:
        """(sense_size,) float32, of a robot that has not moved yet."""
        senses = self.skill.senses(self.skill.resting_state())
        return np.pad(senses, (0, self.sense_size - len(senses)))

    @property
    def skill(self) -> Skill:
        return cast(Skill, self.insertion or self.grasp)

    def with_objects(self, objects: Objects) -> "Scene":
        """The scene whose episodes draw from that set of objects."""
        return self.model_copy(update={"grasp" if self.grasp else "insertion": self.skill.with_objects(objects)})

    @property
    def view_width_m(self) -> float:
        """How much the image spans at the point the camera looks at."""
        return math.dist(self.camera.look_at_m, self.camera.position_m) * self.image.width / self.camera.focal_px[0]

    def differences(self, other: "Scene") -> list[str]:
        """The settings that keep a translator of one scene from working in the other."""
        unseen = "name", "randomization", "step_limit", "max_force_n", "policy_steps", "memory_steps", "second_camera"
        harmless: dict[str, Any] = dict.fromkeys(unseen, True) | {"insertion": {"yields", "wiggle_m"}}
        ours, theirs = self.model_dump(exclude=harmless), other.model_dump(exclude=harmless)
        return [key for key in ours if ours[key] != theirs[key]]

    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]
