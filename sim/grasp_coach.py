"""Rewards, true state and a teacher for grasping."""

import numpy as np

from real2sim.core.devices import Command
from real2sim.sim.grasp import GraspWorld
from real2sim.sim.world import Coach

# The thesis's three rewards, at their largest.
_REACH, _PINCH, _LIFT = 0.5, 0.25, 2.25
_REACH_SCALE_M = 0.1
_EASY_MARGIN_M = 0.02  # Task 1's fence is this far round the middle half of the area.

_SIDEWAYS_GAIN, _DOWNWARD_GAIN, _TURN_GAIN = 0.45, 0.38, 0.5  # Low enough to settle an arm with lag and delay.
_LINED_UP_M = 0.016  # Any tighter, and a policy that is unsure of its aim never closes.
_CLOSING_HEIGHT_M = 0.014  # Above the grip. The fingers take long enough for the rest of the way.


def _ramp(value: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((value - low) / (high - low), 0, 1)


class GraspCoach(Coach):
    exploration = 0.1

    def __init__(self, world: GraspWorld) -> None:
        self._world, self._skill = world, world.skill

    def step(self, command: Command, steps_left: np.ndarray) -> np.ndarray:
        """The thesis plays on after a success, or dawdling would pay. Here a success is paid for the steps left."""
        world = self._world
        world.move(command)
        reach = 1 - np.tanh(np.linalg.norm(world.tip_m - world.object_m, axis=1) / _REACH_SCALE_M)
        return (_REACH * reach + _PINCH * world.pinched + _LIFT * world.lifted) * (1 + world.succeeded * steps_left)

    def easy_fence_m(self) -> tuple[np.ndarray, np.ndarray]:
        middle_m, half_m = self._skill.middle_m[:2], np.ptp(self._skill.area_m, axis=0) / 4 + _EASY_MARGIN_M
        return middle_m - half_m, middle_m + half_m

    def landmarks_m(self) -> np.ndarray:
        return np.stack([self._world.object_m, self._world.tip_m], axis=1)

    def offset(self) -> np.ndarray:
        # Far off, the direction is enough.
        return np.arcsinh((self._world.tip_m - self._world.object_m) / (self._skill.opening_m / 4))

    def hidden_state(self) -> np.ndarray:
        world, skill = self._world, self._skill
        lead = (world.target_m - world.tip_m) / skill.step_m
        misfit_rad = 4 * self._misalignment_rad()
        rest = world.resting_height_m, world.pinched, self._sideways_error(), np.cos(misfit_rad), np.sin(misfit_rad)
        return np.column_stack([skill.senses(world.robot_state()), lead, *rest])

    def _misalignment_rad(self) -> np.ndarray:
        """The smallest turn that sets the fingers square to the object's own axes."""
        return (self._world.object_yaw_rad - self._world.physics.qpos[:, 3] + np.pi / 4) % (np.pi / 2) - np.pi / 4

    def _sideways_error(self) -> np.ndarray:
        """Under 1 when lined up, and at most 6."""
        return np.linalg.norm((self._world.object_m - self._world.tip_m)[:, :2] / _LINED_UP_M, axis=1).clip(max=6)

    def teacher_actions(self) -> np.ndarray:
        """It has no memory and few jumps, so that a policy can copy it from single frames."""
        world, skill, state = self._world, self._skill, self._world.robot_state()
        error, middle_m = self._sideways_error(), world.object_m[:, 2] - skill.table_height_m
        grip_m = skill.table_height_m + np.maximum(middle_m, skill.lowest_grip_m + 0.003)
        over_m = skill.table_height_m + middle_m + world.resting_height_m + skill.fingertip_m + 0.015
        above_m = world.tip_m[:, 2] - grip_m
        # Fingers that are closing round the object carry on. Others must open before they go down.
        round_it = state.closed & (error < 1.5) & (above_m < 2 * _CLOSING_HEIGHT_M) & (state.opening_m > 0.012)
        narrow = _ramp(state.opening_m / skill.opening_m, 0.95, 0.75) * (above_m > _CLOSING_HEIGHT_M)
        waiting = (
            np.maximum(_ramp(error, 0.7, 2), np.maximum(narrow, state.opening_m < skill.opening_m / 3)) * ~round_it
        )
        goal_m = np.column_stack([world.object_m[:, :2], grip_m + waiting * (over_m - grip_m)])
        displacement_m = (goal_m - world.tip_m) * [_SIDEWAYS_GAIN, _SIDEWAYS_GAIN, _DOWNWARD_GAIN]
        unready = np.maximum(np.maximum(error, above_m / _CLOSING_HEIGHT_M), 2 * waiting)
        grip = np.where(round_it | state.holding, 1, 1.5 * (1 - unready))
        displacement_m[state.holding] = 0, 0, 0.7 * skill.step_m

        most_rad = skill.turn_limits_rad()[1]
        turn_rad = np.clip(state.yaw_rad + self._misalignment_rad(), -most_rad, most_rad) - state.yaw_rad
        return skill.action_for(displacement_m, grip, _TURN_GAIN * turn_rad * ~state.closed)

    def stakes(self) -> np.ndarray:
        """Most as the fingers go down round the object, and least once it is held."""
        distance_m = np.linalg.norm(self._world.tip_m - self._world.object_m, axis=1)
        return 0.6 + 1.2 * np.exp(-distance_m / self._skill.opening_m) * ~self._world.closed
