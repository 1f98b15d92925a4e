"""What the live loop needs from a camera and a robot."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from real2sim.core.errors import InputError

# Where frames came from. It travels into checkpoints, so that a rig model is never taken for a real one.
Origin = Literal["rig", "camera"]


@dataclass(frozen=True)
class Frame:
    """rgb: (H, W, 3) uint8, top row first. depth_m: (H, W) float32 along the optical axis, 0 = no reading."""

    rgb: np.ndarray
    depth_m: np.ndarray | None = None
    name: str = "frame"  # Where it came from, for messages and output files.
    origin: Origin = "camera"  # A rig's frames are already the scene's pinhole image, whatever lens the scene has.
    misalignment: str = ""  # Why depth seems to come from another lens than colour, where its size does not show it.
    arrived_s: float | None = None  # When a live camera delivered it, by `time.monotonic`. None: it is from a file.
    second: "Frame | None" = None  # The second camera's, in a scene that has one.


@dataclass(frozen=True)
class RobotState:
    """What a robot reports, in the scene's frame. For a batch of robots, each field has one more axis in front."""

    tip_m: np.ndarray  # (3,) from the joints, so it knows nothing of how a part sits in the fingers.
    force_n: np.ndarray  # (3,) contact force on the tool.
    yaw_rad: Any = 0.0  # About z.
    opening_m: Any = 0.0  # Between the fingers.
    closed: Any = False  # The gripper was last told to close.
    holding: Any = False  # ...and has stalled on something.

    def take(self, index: int) -> "RobotState":
        """One robot of a batch."""
        return RobotState(*(value[index] if np.ndim(value) else value for value in vars(self).values()))


@dataclass(frozen=True)
class Command:
    """What a robot is to do over one control period. For a batch, each field has one more axis in front."""

    displacement_m: np.ndarray  # (3,)
    turn_rad: Any = 0.0  # About z.
    close: Any = None  # The gripper, or open it. None leaves it as it is.


@dataclass(frozen=True)
class Decision:
    """A controller's answer to one frame. The pictures are (H, W, 3) uint8, and a scripted controller has none."""

    action: np.ndarray
    prepared: np.ndarray | None = None
    seen: np.ndarray | None = None  # What the policy was given: the translation, if there is a translator.
    seen_depth_m: np.ndarray | None = None  # (H, W) float32, likewise.
    sees_target: bool | None = None  # Whether the translator finds the hole or the object. None: nothing looks for it.
    remembers: bool = False  # It does not, but the action comes from a recent frame in which it did.


class CameraLost(Exception):
    """A live camera stopped delivering new frames."""


class Camera(Protocol):
    origin: Origin

    def read(self) -> Frame | None:
        """The newest frame, or None at the end of a file. Raises CameraLost."""


class Robot(Protocol):
    def reset(self) -> None:
        """Go to the start of an episode."""

    def state(self) -> RobotState: ...

    def move(self, command: Command) -> None: ...

    def stop(self) -> None:
        """Hold still where the tool is."""


def rig_seed(name: str) -> int | None:
    """The seed in "rig" or "rig:SEED", and None for any other name."""
    kind, colon, seed = name.partition(":")
    if kind != "rig":
        return None
    if colon and not seed.isdecimal():
        raise InputError(f"'{name}' is no rig. Write rig, or rig:SEED with a whole number, such as rig:3.")
    return int(seed or 0)
