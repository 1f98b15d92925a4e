"""The baselines that use no camera. Each is a controller for one episode."""

from collections.abc import Callable
from typing import cast

import numpy as np

from real2sim.core.devices import RobotState
from real2sim.core.grasp import Grasp
from real2sim.core.insertion import Insertion
from real2sim.core.scene import Scene

# The best in the built-in scene of pitches from 1 to 3 mm. Going slower than a full step only does worse.
_PITCH_M = 0.0018
_ARRIVED_M = 0.01


class BlindSpiral:
    """Goes down to the surface, then searches outward. A force sensor tells it when the peg is resting there."""

    def __init__(self, skill: Insertion, count: int) -> None:
        self._skill = skill
        self._steps_searched = np.zeros(count)

    def _point_m(self, steps: np.ndarray) -> np.ndarray:
        """An Archimedean spiral, walked at an even speed."""
        angle_rad = np.sqrt(4 * np.pi * steps * self._skill.step_m / _PITCH_M)
        return (_PITCH_M * angle_rad / (2 * np.pi))[:, None] * np.stack([np.cos(angle_rad), np.sin(angle_rad)], axis=1)

    def __call__(self, state: RobotState) -> np.ndarray:
        before_m = self._point_m(self._steps_searched)
        self._steps_searched += state.force_n[..., 2] > 0.5
        return self._skill.action_towards(self._point_m(self._steps_searched) - before_m)


class BlindGrabs:
    """Grabs at places one opening apart, from the middle of the area outward, until the fingers stall on something."""

    def __init__(self, skill: Grasp, count: int) -> None:
        self._skill = skill
        self._misses = np.zeros(count, int)

    def __call__(self, state: RobotState) -> np.ndarray:
        skill = self._skill
        missed = state.closed & (state.opening_m < skill.opening_m / 5)
        self._misses += missed
        aside_m = (self._misses + 1) // 2 * (-1) ** self._misses * skill.opening_m
        offset_m = skill.middle_m + aside_m[:, None] * [0, 1, 0] - state.tip_m
        over_it = np.linalg.norm(offset_m[:, :2], axis=1) < 2 * _ARRIVED_M
        offset_m[:, 2] += np.where(over_it, skill.lowest_grip_m, skill.clear_height_m)
        close = ~missed & (state.closed | (np.linalg.norm(offset_m, axis=1) < _ARRIVED_M))
        displacement_m = np.where(np.reshape(state.holding, (-1, 1)), [0, 0, skill.step_m], offset_m / 2)
        return skill.action_for(displacement_m, np.where(close, 1, -1), 0)


def blind_controller(scene: Scene, count: int) -> Callable[[RobotState], np.ndarray]:
    """From the states of `count` robots to (count, action_size)."""
    skill = scene.skill
    return BlindGrabs(skill, count) if isinstance(skill, Grasp) else BlindSpiral(cast(Insertion, skill), count)
