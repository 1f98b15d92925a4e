"""The two halves of a skill in simulation: its physics, which the rig shares, and its coaching, which it does not."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import mujoco
import numpy as np

from real2sim.core.devices import Command, RobotState


class PoseLayout(NamedTuple):
    """What the K columns of a world's poses mean to a search that fits them to pictures."""

    per_pixel: np.ndarray  # (K,): a change that moves the picture by about a pixel.
    usual: np.ndarray  # (K,): where nothing is known. Each searched thing is then out of the way of the others.
    spread: np.ndarray  # (K,): how far a column may be expected to stray from `usual`.
    things: tuple[list[int], ...]  # The columns of each thing that moves by itself, the largest first.
    search_px: int  # The coarsest detail that still shows the smallest of them, in an image about 128 px wide.


class World(ABC):
    """A batch of N episodes. All positions are true ones."""

    target_is_hole: ClassVar[bool]

    steered_axes: tuple[bool, bool, bool]  # Those along which the policy chooses the move.
    model: mujoco.MjModel  # Everything that is drawn.
    target_m: np.ndarray  # (N, 3): where the arm is pulling the tip.

    @property
    @abstractmethod
    def tip_m(self) -> np.ndarray:
        """(N, 3)"""

    @property
    @abstractmethod
    def succeeded(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def clean(self) -> np.ndarray:
        """Whether a success now would be a clean one."""

    @abstractmethod
    def start(self, indices: np.ndarray, rng: np.random.Generator, easy: np.ndarray, imperfect: np.ndarray) -> None:
        """Begin episodes. The `easy` ones all begin alike, and the `imperfect` ones get their own physics."""

    @abstractmethod
    def move(self, command: Command) -> None:
        """One control period."""

    @abstractmethod
    def robot_state(self) -> RobotState:
        """What a robot with exact sensors would report."""

    @abstractmethod
    def body_to_world(self, indices: np.ndarray | slice) -> np.ndarray:
        """(len(indices), bodies, 4, 4)"""

    @abstractmethod
    def work_area_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The (3,) middle, and the (2,) half-axes of an ellipse round it that holds all the action."""

    @abstractmethod
    def likely_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, K): all that a picture shows of states that a policy will meet."""

    def search_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """First guesses for what a recorded frame shows."""
        return self.likely_poses(rng, count)

    def held_poses(self, poses: np.ndarray) -> np.ndarray:
        """With the object in the gripper wherever it could be. One camera hardly tells that from its lying behind."""
        return poses

    def expected_poses(self, poses: np.ndarray, layout: PoseLayout) -> np.ndarray:
        """What a fit that starts from `poses` is drawn towards, as firmly as the layout's `spread` says."""
        return np.tile(layout.usual, (len(poses), 1))

    @abstractmethod
    def pose(self, poses: np.ndarray) -> None:
        """Arrange the first len(poses) episodes, for a picture only."""

    @abstractmethod
    def pose_layout(self, pixel_m: float) -> PoseLayout: ...


class Coach(ABC):
    """What only a simulator can tell a learner. Each answer has a row for every episode of its world."""

    exploration: ClassVar[float]  # The standard deviation of a new policy's actions.

    @abstractmethod
    def step(self, command: Command, steps_left: np.ndarray) -> np.ndarray:
        """Move the world, and return the rewards."""

    @abstractmethod
    def easy_fence_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper (x, y) that task 1 keeps the tip within."""

    @abstractmethod
    def landmarks_m(self) -> np.ndarray:
        """(N, 2, 3): the target and the tip."""

    @abstractmethod
    def offset(self) -> np.ndarray:
        """(N, 3) of order 1: the tip, from the target."""

    @abstractmethod
    def hidden_state(self) -> np.ndarray:
        """(N, ...) of order 1: what else a critic should know."""

    @abstractmethod
    def teacher_actions(self) -> np.ndarray:
        """What a controller that knows where the target is would do."""

    @abstractmethod
    def stakes(self) -> np.ndarray:
        """(N,) about 1: how much a wrong action costs here."""
