"""Rewards, true state and a teacher for insertion."""

import numpy as np

from real2sim.core.devices import Command
from real2sim.sim.insertion import InsertionWorld
from real2sim.sim.world import Coach

_SUCCESS_REWARD = 2.0
_TOUCH_PENALTY = 0.1  # For each step on the surface, which scratches a real part.
_TEACHER_GAIN = 0.7  # Under 1, so that an arm with lag and too much gain still settles.
_LANDING = 0.3  # In full descents: a yielding peg's speed near the surface, and the lead that it presses with.
_EASY_FENCE = 0.6  # Half the side of task 1's search area, in start radii.


class InsertionCoach(Coach):
    exploration = 0.3

    def __init__(self, world: InsertionWorld) -> None:
        self._world, self._skill = world, world.skill

    def _error(self) -> np.ndarray:
        """The square root of the sideways error in mm, so that the last millimetre pays most."""
        return np.sqrt(1000 * np.linalg.norm(self._world.tip_m[:, :2], axis=1))

    def step(self, command: Command, steps_left: np.ndarray) -> np.ndarray:
        world, error_before = self._world, self._error()
        world.move(command)
        return error_before - self._error() - _TOUCH_PENALTY * world.touched + _SUCCESS_REWARD * world.succeeded

    def easy_fence_m(self) -> tuple[np.ndarray, np.ndarray]:
        reach_m = np.full(2, _EASY_FENCE * self._skill.start_radius_m)
        return -reach_m, reach_m

    def landmarks_m(self) -> np.ndarray:
        return np.stack([np.zeros_like(self._world.tip_m), self._world.tip_m], axis=1)

    def offset(self) -> np.ndarray:
        skill = self._skill
        return self._world.tip_m / [skill.step_m * 2, skill.step_m * 2, skill.start_height_m[1] / 2]

    def hidden_state(self) -> np.ndarray:
        world = self._world
        lead = (world.target_m - world.tip_m) / self._skill.wrist_travel_m
        return np.column_stack([self._error(), lead, world.touched])

    def teacher_actions(self) -> np.ndarray:
        world, skill = self._world, self._skill
        if not skill.yields:
            return skill.action_towards(-_TEACHER_GAIN * world.tip_m)
        # In contact it steers the wrist's spring and not the tip, which takes the load off the hole's wall.
        actions = skill.action_towards(-_TEACHER_GAIN * np.where(world.force_n != 0, world.target_m, world.tip_m))
        height, lead = world.tip_m[:, 2] / skill.descent_m, (world.tip_m - world.target_m)[:, 2] / skill.descent_m
        outside = world.is_outside(world.tip_m)
        actions[outside, 2] = np.clip(_TEACHER_GAIN * (height[outside] - _LANDING), _LANDING, 1)
        actions[outside & world.touched, 2] = np.maximum(_LANDING - lead[outside & world.touched], -1)
        return actions

    def stakes(self) -> np.ndarray:
        """Little high up, and most on the surface."""
        nearness = np.exp(-np.abs(self._world.tip_m[:, 2]) / (4 * self._skill.descent_m))
        return 0.4 + 1.5 * nearness + 3 * self._world.touched
