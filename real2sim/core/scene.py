"""The scene: the single source for skill, parts, camera, image size, step size and randomization."""

import hashlib
import math
import tomllib
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from real2sim.core.camera import CameraModel, ImageFormat
from real2sim.core.errors import InputError
from real2sim.core.insertion import Insertion
from real2sim.core.schema import Settings, parse_settings

Fraction = Annotated[float, Field(ge=0, lt=1)]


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

    fixture: tuple[str, ...]  # The workpiece. The first is what the target is cut into.
    target: tuple[str, ...]  # The inside of the hole.
    held: tuple[str, ...]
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
    """How far the camera and the arm are from nominal in tasks 4-7."""

    mount_shift_m: NonNegativeFloat = 0.0012
    mount_turn_deg: NonNegativeFloat = 1.5
    focal_error: Fraction = 0.005
    gain_error: Fraction = 0.15
    lag: Fraction = 0.4  # Up to this share of each move arrives in later steps.


class Scene(Settings):
    name: Annotated[str, Field(pattern=r"^[^./\\][^/\\]*$")]  # Also a folder name under checkpoints/.
    mjcf: str = Field(repr=False)  # The model's text, so that a checkpoint needs no other file.
    control_hz: PositiveFloat
    step_limit: PositiveInt
    max_force_n: PositiveFloat
    insertion: Insertion
    image: ImageFormat
    camera: CameraModel
    parts: Parts
    randomization: Randomization = Randomization()

    @property
    def skill(self) -> Insertion:
        return self.insertion

    @property
    def view_width_m(self) -> float:
        """How much the image spans at the point the camera looks at."""
        return math.dist(self.camera.look_at_m, self.camera.position_m) * self.image.width / self.camera.focal_px[0]

    def differences(self, other: "Scene") -> list[str]:
        """The settings that keep a model of one scene from working in the other."""
        harmless = {"name", "randomization", "step_limit", "max_force_n"}
        return [key for key, value in self if key not in harmless and value != getattr(other, key)]

    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]


def read_scene(path: Path) -> Scene:
    """Read a scene file and the MJCF that it names. A scene without a `name` takes the file's."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(values.get("mjcf"), str):
            values["mjcf"] = (path.parent / values["mjcf"]).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the scene {path}: {error}. It and its MJCF must be UTF-8 text.") from error
    return parse_settings(Scene, {"name": path.stem} | values, path)
