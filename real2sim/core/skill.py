"""What the trainers, the loop and the guard need of a skill, so that none of them asks which it is."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from real2sim.core.devices import Command, RobotState
from real2sim.core.errors import InputError
from real2sim.core.schema import Settings

# The task's own objects; those with the practice shapes; the practice shapes alone; shapes that no training meets.
Objects = Literal["task", "training", "practice", "unseen"]


class Skill(Settings, ABC):
    """Unless a method says otherwise, it takes one state or action, or a batch of them."""

    clean_means: ClassVar[str]  # What makes a success a clean one, in words.
    reset_means: ClassVar[str]  # What a person does between two episodes.
    presses: ClassVar[bool]  # It pushes a part against others, so a stiff arm must feel the force.

    @property
    @abstractmethod
    def action_size(self) -> int: ...

    @property
    @abstractmethod
    def surface_m(self) -> float:
        """The z of the hole's mouth, or of the table."""

    @property
    @abstractmethod
    def touching_m(self) -> float:
        """A tip above this z touches nothing."""

    @property
    @abstractmethod
    def give_m(self) -> float:
        """How far a compliant arm's command may lead a tool that is held back."""

    @abstractmethod
    def is_start(self, tip_m: np.ndarray) -> bool:
        """Whether an episode can begin with one tip here, given that a robot knows the scene's place only roughly."""

    @abstractmethod
    def random_start_m(self, rng: np.random.Generator) -> np.ndarray:
        """(3,)"""

    @abstractmethod
    def command(self, action: np.ndarray) -> Command:
        """Actions are clipped to [-1, 1]."""

    @abstractmethod
    def senses(self, state: RobotState) -> np.ndarray:
        """(..., sense_size) float32: what the policy is told besides the image."""

    @abstractmethod
    def resting_state(self) -> RobotState:
        """A robot at the middle of the start. It stands in where there are frames but no robot."""

    @abstractmethod
    def is_done(self, state: RobotState) -> np.ndarray:
        """Judged from the robot alone."""

    @abstractmethod
    def max_step_m(self) -> np.ndarray:
        """(3,)"""

    @abstractmethod
    def workspace_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper corner of the box that the tip must stay in."""

    @abstractmethod
    def survey_action(self, state: RobotState, rng: np.random.Generator) -> np.ndarray:
        """One robot's next move on a path that touches nothing, along which frames are recorded."""

    @abstractmethod
    def survey_is_done(self, state: RobotState) -> np.ndarray: ...

    @property
    def sense_size(self) -> int:
        return len(self.senses(self.resting_state()))

    def turn_limits_rad(self) -> tuple[float, float]:
        """The largest turn in one step, and the largest yaw."""
        return 0, 0

    def searching(self, action: np.ndarray, state: RobotState, step: int) -> np.ndarray:
        """One robot's action in the live loop, with whatever frees a policy that is stuck."""
        return action

    def with_objects(self, objects: Objects) -> Self:
        if objects not in ("task", "training"):
            raise InputError(f"This scene has no {objects} objects. Leave out --objects.")
        return self

    def allowed(self, command: Command, state: RobotState | None) -> Command:
        """The part of a command that keeps to the step and the workspace. It is never more than was asked for."""
        (lowest_m, highest_m), step_m, (step_rad, most_rad) = (
            self.workspace_m(),
            self.max_step_m(),
            self.turn_limits_rad(),
        )
        room_m = (lowest_m - state.tip_m, highest_m - state.tip_m) if state else (-step_m, step_m)
        room_rad = (-most_rad - state.yaw_rad, most_rad - state.yaw_rad) if state else (-step_rad, step_rad)
        return replace(
            command,
            displacement_m=_within(command.displacement_m, room_m, step_m),
            turn_rad=_within(command.turn_rad, room_rad, step_rad),
        )


def _within(move: np.ndarray, room: tuple[Any, Any], step: np.ndarray | float) -> np.ndarray:
    # From outside the workspace the tool may come back, but nothing pulls it.
    return np.clip(move, np.clip(room[0], -step, 0), np.clip(room[1], 0, step))
