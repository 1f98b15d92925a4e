"""The checks that every motion passes. They are no certified safety function."""

import numpy as np

from real2sim.core.devices import Command, RobotState
from real2sim.core.scene import Scene


class GuardStop(Exception):
    """The robot must hold still. `reason` is one word, for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Guard:
    def __init__(self, scene: Scene) -> None:
        self._skill, self._max_force_n = scene.skill, scene.max_force_n

    def check(self, state: RobotState) -> None:
        if not all(np.isfinite(value).all() for value in vars(state).values()):
            raise GuardStop("nan", "the robot reported a position or force that is not a number")
        if (force_n := np.linalg.norm(state.force_n)) > self._max_force_n:
            raise GuardStop("force", f"the contact force is {force_n:.1f} N, and the limit is {self._max_force_n:g} N")

    def command(self, action: np.ndarray, state: RobotState | None) -> Command:
        """The part of what an action asks for that is allowed."""
        if not np.isfinite(action).all():
            raise GuardStop("nan", "the policy asked for a move that is not a number")
        return self._skill.allowed(self._skill.command(action), state)
