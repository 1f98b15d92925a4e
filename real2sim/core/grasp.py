"""The grasp skill: its settings, what an action means, and when it is done."""

import math
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from real2sim.core.devices import Command, RobotState
from real2sim.core.errors import InputError
from real2sim.core.skill import Objects, Skill

_WORKSPACE_MARGIN_M = 0.05  # Round the area and above the start.
_TABLE_CLEARANCE_M = 0.002
_START_SLACK_M = 0.005
_SURVEY_CLEARANCE_M = 0.012  # Of the fingertips over the tallest object. It covers an arm that overshoots.


class Grasp(Skill):
    """Lengths are in the scene's world frame, z up. The tip is the point between the fingers' pads."""

    clean_means: ClassVar[str] = "the gripper closed only once"
    reset_means: ClassVar[str] = "Empty the fingers, put the next object in its area"
    presses: ClassVar[bool] = False

    objects: Annotated[tuple[str, ...], Field(min_length=1)]  # MJCF bodies, as are the next two.
    practice_objects: tuple[str, ...] = ()
    unseen_objects: tuple[str, ...] = ()
    table_height_m: float
    area_m: tuple[tuple[float, float], tuple[float, float]]  # The lower and upper (x, y) of an object's middle.
    tallest_m: PositiveFloat  # No object is taller.
    start_height_m: tuple[PositiveFloat, PositiveFloat]  # Of the tip above the table.
    step_m: PositiveFloat  # Displacement along each axis at an action of 1.
    lift_m: PositiveFloat
    opening_m: PositiveFloat
    fingertip_m: PositiveFloat  # How far the fingers reach below the tip.
    turn_deg: Annotated[float, Field(ge=0, le=45)] = 0  # About z at an action of 1. At 0 there is no such action.
    max_yaw_deg: Annotated[float, Field(gt=0, le=90)] = 50
    arm_home_rad: tuple[float, ...] = ()  # Where inverse kinematics starts. Empty: the MJCF has no arm.

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if (np.diff(self.area_m, axis=0) < 0).any():
            raise ValueError("area_m must be [[lowest x, lowest y], [highest x, highest y]]")
        if not self.clear_height_m < self.start_height_m[0] <= self.start_height_m[1]:
            raise ValueError(f"start_height_m must be [lowest, highest], and above {self.clear_height_m:.3f} m")
        if seen := set(self.unseen_objects) & {*self.objects, *self.practice_objects}:
            raise ValueError(f"'{min(seen)}' is trained on, so take it out of unseen_objects")
        return self

    @property
    def action_size(self) -> int:
        return 5 if self.turn_deg else 4

    @property
    def surface_m(self) -> float:
        return self.table_height_m

    @property
    def touching_m(self) -> float:
        return self.table_height_m + self.tallest_m + self.fingertip_m

    @property
    def give_m(self) -> float:
        return self.step_m / 2

    def is_start(self, tip_m: np.ndarray) -> bool:
        corners_m = np.column_stack([self.area_m, np.add(self.start_height_m, self.table_height_m)])
        return bool(np.abs(tip_m - np.clip(tip_m, *corners_m)).max() <= _START_SLACK_M)

    @property
    def clear_height_m(self) -> float:
        """A tip this far above the table passes over every object."""
        return self.tallest_m + self.fingertip_m + _SURVEY_CLEARANCE_M

    @property
    def lowest_grip_m(self) -> float:
        """The tip goes no closer to the table."""
        return self.fingertip_m + _TABLE_CLEARANCE_M

    @property
    def middle_m(self) -> np.ndarray:
        """(3,): the middle of the area, on the table."""
        return np.append(np.mean(self.area_m, axis=0), self.table_height_m)

    def with_objects(self, objects: Objects) -> Self:
        # In training the task's own objects are at least half of the draws.
        repeats = math.ceil(max(1, len(self.practice_objects) / len(self.objects)))
        sets = {
            "task": self.objects,
            "training": self.objects * repeats + self.practice_objects,
            "practice": self.practice_objects,
            "unseen": self.unseen_objects,
        }
        if not sets[objects]:
            raise InputError(f"This scene has no {objects} objects. List some under grasp.{objects}_objects.")
        return self.model_copy(update={"objects": sets[objects]})

    def command(self, action: np.ndarray) -> Command:
        """An action is x, y, z, the gripper (above 0 closes it) and, with `turn_deg`, the turn."""
        action = np.clip(np.asarray(action, np.float64), -1, 1)
        turn_rad = action[..., -1] * math.radians(self.turn_deg)
        return Command(action[..., :3] * self.step_m, turn_rad, action[..., 3] > 0)

    def action_for(
        self, displacement_m: np.ndarray, grip: np.ndarray | float, turn_rad: np.ndarray | float
    ) -> np.ndarray:
        """The inverse of `command`, but for `grip`, which is taken as it is."""
        rest = np.broadcast_arrays(grip, turn_rad / math.radians(self.turn_deg or 1))
        action = np.concatenate([displacement_m / self.step_m, np.stack(rest, axis=-1)], axis=-1)
        return np.clip(action[..., : self.action_size], -1, 1)

    def senses(self, state: RobotState) -> np.ndarray:
        """The tip's position, and the gripper's opening, command and grip. With `turn_deg`, also the yaw."""
        rest = [state.opening_m, state.closed, state.holding] + [state.yaw_rad] * bool(self.turn_deg)
        return np.concatenate([state.tip_m - self.middle_m, np.stack(rest, axis=-1)], axis=-1, dtype=np.float32)

    def resting_state(self) -> RobotState:
        tip_m = self.middle_m + np.array([0, 0, np.mean(self.start_height_m)])
        return RobotState(tip_m, np.zeros(3), opening_m=self.opening_m)

    def is_done(self, state: RobotState) -> np.ndarray:
        """High enough even for the tallest object, gripped near its top."""
        return state.holding & (state.tip_m[..., 2] - self.table_height_m >= self.tallest_m + self.lift_m)

    def random_places_m(self, rng: np.random.Generator, heights_m: np.ndarray) -> np.ndarray:
        """(N, 3): anywhere over the area, at these heights above the table."""
        return np.column_stack([rng.uniform(*self.area_m, (len(heights_m), 2)), self.table_height_m + heights_m])

    def random_start_m(self, rng: np.random.Generator) -> np.ndarray:
        return self.random_places_m(rng, rng.uniform(*self.start_height_m, 1))[0]

    def max_step_m(self) -> np.ndarray:
        return np.full(3, self.step_m)

    def turn_limits_rad(self) -> tuple[float, float]:
        return math.radians(self.turn_deg), math.radians(self.max_yaw_deg) * bool(self.turn_deg)

    def workspace_m(self) -> tuple[np.ndarray, np.ndarray]:
        top_m = max(self.start_height_m[1], self.tallest_m + self.lift_m) + _WORKSPACE_MARGIN_M
        return (
            np.append(np.subtract(self.area_m[0], _WORKSPACE_MARGIN_M), self.table_height_m + self.lowest_grip_m),
            np.append(np.add(self.area_m[1], _WORKSPACE_MARGIN_M), self.table_height_m + top_m),
        )

    def survey_action(self, state: RobotState, rng: np.random.Generator) -> np.ndarray:
        """Wander down to just above the objects, opening and closing. It needs no idea of where the object is."""
        displacement_m = (self.random_places_m(rng, np.array([self.clear_height_m]))[0] - state.tip_m) * [1, 1, 0.45]
        return self.action_for(displacement_m, rng.uniform(-1, 0.5), rng.uniform(-1, 1))

    def survey_is_done(self, state: RobotState) -> np.ndarray:
        return state.tip_m[..., 2] - self.table_height_m < self.clear_height_m + _SURVEY_CLEARANCE_M / 2
