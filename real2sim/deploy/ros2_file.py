"""The file of `--robot ros2:FILE.toml`. docs/ros2.md explains each key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from real2sim.core.errors import InputError
from real2sim.core.schema import Settings, parse_settings, read_entries
from real2sim.deploy.ros2_node import checked_name
from real2sim.kinematics.chain import Chain

RosName = Annotated[str, AfterValidator(checked_name)]


class ForceSettings(Settings):
    topic: RosName
    link: str | None = None  # Whose axes the readings are along. None: the one that each message names.
    negate: bool = False  # For a sensor that reports the force that the tool exerts.


class GripperSettings(Settings):
    interface: Literal["GripperCommand", "ParallelGripperCommand", "Float64MultiArray"]
    command: RosName
    joint: str = "robotiq_85_left_knuckle_joint"
    joint_states: RosName | None = None  # None: the arm's.
    closed_rad: Annotated[float, Field(ge=0.6, le=0.9)] = 0.7929
    max_force_n: PositiveFloat = 40


class ArmSettings(Settings):
    description: str
    base: str
    flange: str
    joint_states: RosName
    command: RosName
    mode: Literal["trajectory", "twist"] = "trajectory"
    joints: tuple[str, ...] = ()  # Their names on the topics, from the base outward. Empty: the description's.
    max_speeds_deg_s: tuple[PositiveFloat, ...] = ()  # Empty: the description's.
    servo_timeout_s: Annotated[float, Field(ge=0.04, le=1)] = 0.1
    force: ForceSettings | None = None
    gripper: GripperSettings | None = None


@dataclass(frozen=True)
class ArmFile:
    path: Path
    settings: ArmSettings
    chain: Chain
    joints: list[str]  # As named on the topics, in the chain's order.
    fastest_rad_s: np.ndarray

    @property
    def joint_topics(self) -> set[str]:
        settings = self.settings
        return {settings.joint_states, (settings.gripper and settings.gripper.joint_states) or settings.joint_states}

    @classmethod
    def read(cls, path: Path) -> Self:
        entries = read_entries(path, "setting", 'description = "arm.urdf"', "ROS 2 settings")
        settings = parse_settings(ArmSettings, entries, path)
        chain = Chain(path.parent / Path(settings.description).expanduser(), settings.base, settings.flange)
        order, count = ", ".join(chain.names), len(chain.names)
        joints = list(settings.joints or chain.names)
        if len(joints) != count or len(set(joints)) != count or "" in joints:
            raise InputError(f"joints in {path} needs {count} different names, one for each of: {order}.")
        if any(name in chain.names and name != own for name, own in zip(joints, chain.names, strict=True)):
            raise InputError(f"joints in {path} must run from the base outward: {order}.")
        described_rad_s = np.array([speed or np.inf for speed in chain.speeds_rad_s])
        asked_rad_s = np.radians(settings.max_speeds_deg_s) if settings.max_speeds_deg_s else described_rad_s
        if len(asked_rad_s) != count or np.isinf(asked_rad_s).any():
            raise InputError(f"{path} needs max_speeds_deg_s, with a speed for each of: {order}.")
        return cls(path, settings, chain, joints, np.minimum(asked_rad_s, described_rad_s))
