"""What real2sim needs from the driver of a real arm. All of it is in the robot's base frame, in metres and newtons."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from real2sim.core.devices import Origin


@dataclass(frozen=True)
class ArmState:
    """What an arm reports. None means that it has no such sensor."""

    flange_to_base: np.ndarray  # (4, 4) rigid transform, as measured and not as commanded.
    force_n: np.ndarray | None = None  # (3,) on the tool. It need not be tared.
    opening_m: float | None = None  # Between the fingers.
    holding: bool | None = None  # The fingers were told to close, and have stalled on something.


class ArmLost(Exception):
    """The link to the arm is down, or its readings have stopped."""


class ArmRefused(Exception):
    """The arm cannot make a move, for a joint, speed or singularity limit. Nothing of it was sent."""


class Arm(Protocol):
    """A driver checks only what the arm's own build forbids. All other limits are the guard's."""

    @property
    def origin(self) -> Origin:
        """It is "rig" only if the other end says that it is the rig."""

    def read(self) -> ArmState:
        """The newest readings. Raises ArmLost, and never waits longer than a second for it."""

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        """Start a straight move that ends at rest in this pose, in place of any move under way.

        It returns once the move is accepted. An arm in simulated time returns once it is made.
        """

    def grip(self, close: bool) -> None:
        """Start to close or open the fingers. Time passes for them in the next `move`."""

    def stop(self) -> None:
        """Hold still where the arm is, and leave the fingers as they are. It never raises."""

    def close(self) -> None:
        """Let go of the link."""
