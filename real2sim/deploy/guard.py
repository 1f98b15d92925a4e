"""The checks that every motion passes. They are no certified safety function."""

import numpy as np

from real2sim.core.devices import RobotState
from real2sim.core.scene import Scene


class GuardStop(Exception):
    """The robot must hold still. `reason` is one word, for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Guard:
    def __init__(self, scene: Scene) -> None:
        self._max_step_m = scene.skill.max_step_m()
        self._lowest_m, self._highest_m = scene.skill.workspace_m()
        self._max_force_n = scene.max_force_n

    def check(self, state: RobotState) -> None:
        if not (np.isfinite(state.tip_m).all() and np.isfinite(state.force_n).all()):
            raise GuardStop("nan", "the robot reported a position or force that is not a number")
        if (force_n := np.linalg.norm(state.force_n)) > self._max_force_n:
            raise GuardStop("force", f"the contact force is {force_n:.1f} N, and the limit is {self._max_force_n:g} N")

    def limit(self, displacement_m: np.ndarray, state: RobotState | None) -> np.ndarray:
        """The part of a (3,) displacement that is allowed. It is never longer than what was asked for."""
        if not np.isfinite(displacement_m).all():
            raise GuardStop("nan", "the policy asked for a move that is not a number")
        lowest_m, highest_m = -self._max_step_m, self._max_step_m
        if state is not None:
            # From outside the workspace the tool may come back, but nothing pulls it.
            lowest_m = np.clip(self._lowest_m - state.tip_m, lowest_m, 0)
            highest_m = np.clip(self._highest_m - state.tip_m, 0, highest_m)
        return np.clip(displacement_m, lowest_m, highest_m)
