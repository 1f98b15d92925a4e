"""The insertion skill: its settings, what an action means, and when it is done."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, field_validator, model_validator

from real2sim.core.camera import random_in_ball
from real2sim.core.devices import Command, RobotState
from real2sim.core.skill import Skill

# How far the tool may stray beyond the start cylinder before the guard holds it back.
_WORKSPACE_MARGIN_M = 0.010
_LONGEST_M = 0.5
_MOST_FELT_N = 25
_RESTING_N = 0.5
_GOLDEN_ANGLE_RAD = 2.4  # Turning by it covers all directions evenly, however few the steps.


def _with_full_descent(sideways: np.ndarray) -> np.ndarray:
    return np.concatenate([sideways, np.ones_like(sideways[..., :1])], axis=-1)


class Insertion(Skill):
    """Lengths are in the task frame: z up, origin at the centre of the hole's mouth."""

    clean_means: ClassVar[str] = "the peg went in without ever landing on the surface round the hole"
    reset_means: ClassVar[str] = "Ready the next hole and peg. If the fingers are open, they close next"
    presses: ClassVar[bool] = True

    hole_diameter_m: PositiveFloat  # Across its narrowest, if it is not round.
    lead_in_m: NonNegativeFloat = 0  # Until the tip is this deep, a chamfer of the peg or the hole can touch.
    step_m: PositiveFloat  # Sideways displacement at an action of 1.
    descent_m: PositiveFloat  # Downward displacement in every step, or at an action of 1 if it yields.
    success_depth_m: PositiveFloat
    start_radius_m: PositiveFloat
    start_height_m: tuple[PositiveFloat, PositiveFloat]
    grip_error_m: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # ± of the peg in the fingers.
    wrist_travel_m: PositiveFloat  # The arm never leads the tool by more, which bounds the contact force.
    yields: bool = False  # The policy feels the force, and chooses the descent as well.
    wiggle_m: NonNegativeFloat = 0  # Added sideways to each step while the peg rests on the surface.

    @field_validator("*")
    @classmethod
    def _check_unit(cls, length_m: Any) -> Any:
        if not isinstance(length_m, bool) and np.max(length_m) >= _LONGEST_M:
            raise ValueError(f"{np.max(length_m):g} m is too long. Lengths are in metres: 1 mm is 0.001")
        return length_m

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.lead_in_m >= self.success_depth_m:
            raise ValueError("success_depth_m must exceed lead_in_m, or a peg on the chamfer would count as in")
        if self.start_height_m[0] > self.start_height_m[1]:
            raise ValueError("start_height_m must be [lowest, highest]")
        if self.wrist_travel_m <= max(self.step_m, self.descent_m):
            raise ValueError("wrist_travel_m must exceed step_m and descent_m, or the arm cannot make a full step")
        return self

    @property
    def action_size(self) -> int:
        return 2 + self.yields

    @property
    def surface_m(self) -> float:
        return 0.0

    @property
    def touching_m(self) -> float:
        return self.grip_error_m[2]

    @property
    def give_m(self) -> float:
        return self.wrist_travel_m

    def is_start(self, tip_m: np.ndarray) -> bool:
        (lowest_m, highest_m), slack_m = self.start_height_m, self.descent_m
        over_it = np.linalg.norm(tip_m[:2]) <= self.start_radius_m + self.step_m
        return bool(over_it and lowest_m - slack_m <= tip_m[2] <= highest_m + slack_m)

    def random_start_m(self, rng: np.random.Generator) -> np.ndarray:
        return self.random_starts_m(rng, 1)[0]

    def command(self, action: np.ndarray) -> Command:
        """An action is x and y, and if it yields then the descent, which is otherwise constant."""
        shares = np.clip(np.asarray(action, np.float64), -1, 1)
        return Command((shares if self.yields else _with_full_descent(shares)) * self.max_step_m() * [1, 1, -1])

    def senses(self, state: RobotState) -> np.ndarray:
        """The force, if it yields. The robot knows the hole's place too roughly for its own position to be of use."""
        felt_n = state.force_n[..., : 3 * self.yields]
        return np.arcsinh(felt_n.clip(-_MOST_FELT_N, _MOST_FELT_N)).astype(np.float32)  # A light touch matters most.

    def resting_state(self) -> RobotState:
        return RobotState(np.array([0, 0, np.mean(self.start_height_m)]), np.zeros(3))

    def action_towards(self, offset_m: np.ndarray) -> np.ndarray:
        """The action that covers a sideways offset, or as much of it as one step can, at the full descent."""
        action = offset_m[..., :2] / self.step_m
        action = action / np.maximum(1, np.abs(action).max(axis=-1, keepdims=True))
        return _with_full_descent(action) if self.yields else action

    def searching(self, action: np.ndarray, state: RobotState, step: int) -> np.ndarray:
        """A policy that misjudges the hole by half a millimetre would rest on its rim for ever."""
        is_resting = state.force_n[2] > max(_RESTING_N, np.linalg.norm(state.force_n[:2]))
        way = np.array([np.cos(step * _GOLDEN_ANGLE_RAD), np.sin(step * _GOLDEN_ANGLE_RAD), 0])[: len(action)]
        return np.clip(action + is_resting * self.wiggle_m / self.step_m * way, -1, 1).astype(action.dtype)

    def is_done(self, state: RobotState) -> np.ndarray:
        """Deep enough even for a peg that sits high in the fingers."""
        return -state.tip_m[..., 2] >= self.success_depth_m + self.grip_error_m[2]

    def random_starts_m(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, 3) tip positions, uniform over the start cylinder."""
        heights_m = rng.uniform(*self.start_height_m, (count, 1))
        return np.hstack([random_in_ball(rng, count, self.start_radius_m, dimensions=2), heights_m])

    def max_step_m(self) -> np.ndarray:
        return np.array([self.step_m, self.step_m, self.descent_m])

    def workspace_m(self) -> tuple[np.ndarray, np.ndarray]:
        reach_m = self.start_radius_m + _WORKSPACE_MARGIN_M
        deepest_m = self.success_depth_m + self.grip_error_m[2] + self.descent_m
        top_m = self.start_height_m[1] + _WORKSPACE_MARGIN_M
        return np.array([-reach_m, -reach_m, -deepest_m]), np.array([reach_m, reach_m, top_m])

    def likely_tips_m(self, rng: np.random.Generator, heights_m: np.ndarray) -> np.ndarray:
        """(N, 3) positions that a policy will meet at these heights: a funnel, and now and then anywhere."""
        count = len(heights_m)
        radius_m = np.minimum(self.start_radius_m, self.step_m + np.maximum(heights_m, 0) / 2)
        radius_m = np.where(rng.random(count) < 0.2, self.start_radius_m, radius_m)
        return np.column_stack([random_in_ball(rng, count, 1, dimensions=2) * radius_m[:, None], heights_m])

    def survey_action(self, state: RobotState, rng: np.random.Generator) -> np.ndarray:
        """Wander down the funnel, to record frames. It needs only the robot's rough idea of where the hole is."""
        return self.action_towards(self.likely_tips_m(rng, state.tip_m[2:])[0] - state.tip_m)

    def survey_is_done(self, state: RobotState) -> np.ndarray:
        """Stop while one more step still could not reach the surface."""
        return state.tip_m[..., 2] < self.descent_m + self.grip_error_m[2]
