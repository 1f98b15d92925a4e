"""A batch of episodes, each in its own task: physics, rewards and pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from real2sim.core.camera import random_mount_errors
from real2sim.core.scene import Scene
from real2sim.sim.insertion import InsertionWorld
from real2sim.sim.looks import LookSampler
from real2sim.sim.model import find_id
from real2sim.sim.render.layout import Looks, Views
from real2sim.sim.tasks import find_task

_SUCCESS_REWARD = 2.0
_TOUCH_PENALTY = 0.1  # For each step on the surface, which scratches a real part.
_TEACHER_GAIN = 0.7  # Under 1, so that an arm with lag and too much gain still settles.
_BEARING_UNIT_PX = 16
_EASY_START = (0.4, -0.3)  # Task 1, in start radii; its height is the middle of the range.
_EASY_FENCE = 0.6  # Half the side of task 1's search area, in start radii.

EVERY = slice(None)


class Outcome(NamedTuple):
    """What one step did in each episode: (N,) arrays."""

    reward: np.ndarray
    success: np.ndarray
    clean: np.ndarray  # A success in which the peg never landed on the surface.
    timed_out: np.ndarray

    @property
    def done(self) -> np.ndarray:
        return self.success | self.timed_out


class Simulator:
    """Runs one episode for each entry of `tasks`. Finished episodes wait for the caller to `reset` them."""

    state_size = 16
    pose_size = 7  # The state starts with what can be seen in one frame.

    def __init__(self, scene: Scene, tasks: Sequence[int], seed: int | None = None) -> None:
        count = len(tasks)
        self.scene = scene
        self.rng = np.random.default_rng(seed)
        self.world = InsertionWorld(scene, count)
        self.look_sampler = LookSampler(scene, self.world.model)
        self._camera_body = find_id(self.world.model, "body", scene.camera.body)
        self._nominal_mount = scene.camera.camera_to_body()
        self._nominal_intrinsics_px = scene.camera.intrinsics_px(scene.image)
        specs = [find_task(number) for number in tasks]
        self._look_kinds = np.array([spec.look for spec in specs])
        self._easy = np.array([spec.easy for spec in specs])
        self._imperfect = np.array([spec.imperfect for spec in specs])

        self.steps = np.zeros(count, int)
        self.looks = self.look_sampler.sample(self._look_kinds, self.rng)
        self._camera_to_body = np.empty((count, 4, 4))
        self._intrinsics_px = np.empty((count, 4))
        self._gain, self._lag = np.empty((count, 1)), np.empty((count, 1))
        self._pending_m = np.empty((count, 2))
        self.reset(np.arange(count))

    def reset(self, indices: np.ndarray, tip_m: np.ndarray | None = None) -> None:
        """Start new episodes, at the task's start or at the given (len(indices), 3) positions."""
        rng, count, skill, spread = self.rng, len(indices), self.scene.skill, self.scene.randomization
        if tip_m is None:
            tip_m = skill.random_starts_m(rng, count)
            tip_m[self._easy[indices]] = *np.multiply(_EASY_START, skill.start_radius_m), np.mean(skill.start_height_m)
        self.world.reset(indices, tip_m, rng)
        self.steps[indices] = self._pending_m[indices] = 0
        imperfect = self._imperfect[indices, None]
        self._gain[indices] = 1 + imperfect * rng.uniform(-1, 1, (count, 1)) * spread.gain_error
        self._lag[indices] = imperfect * rng.uniform(0, spread.lag, (count, 1))
        self.restyle(indices)

    def restyle(self, indices: np.ndarray) -> None:
        """Draw a new look and a new camera mount, as the task allows."""
        rng, count, spread, imperfect = self.rng, len(indices), self.scene.randomization, self._imperfect[indices, None]
        self.looks.surfaces[indices], self.looks.lights[indices] = self.look_sampler.sample(
            self._look_kinds[indices], rng
        )
        mount_errors = random_mount_errors(rng, count, spread.mount_shift_m, spread.mount_turn_deg)
        self._camera_to_body[indices] = self._nominal_mount @ np.where(imperfect[..., None], mount_errors, np.eye(4))
        self._intrinsics_px[indices] = self._nominal_intrinsics_px
        self._intrinsics_px[indices, :2] *= 1 + imperfect * rng.uniform(-1, 1, (count, 1)) * spread.focal_error

    def arrange(self, tip_m: np.ndarray, grip_error_m: np.ndarray, mount_errors: np.ndarray) -> slice:
        """Pose the first episodes for a picture, with (N, 3), (N, 3) and (N, 4, 4). Returns their indices."""
        first = slice(len(tip_m))
        self.world.tip_m[first], self.world.grip_error_m[first] = tip_m, grip_error_m
        self._camera_to_body[first] = self._nominal_mount @ mount_errors
        return first

    def step(self, actions: np.ndarray) -> Outcome:
        """actions: (N, 2), clipped to [-1, 1]."""
        world, skill = self.world, self.scene.skill
        if not np.isfinite(actions).all():
            raise ValueError("Actions must be finite numbers.")
        displacement_m = skill.displacement_m(actions)
        wanted_m = self._pending_m + self._gain * displacement_m[:, :2]
        self._pending_m = self._lag * wanted_m
        fence_m = np.where(self._easy, _EASY_FENCE * skill.start_radius_m, skill.workspace_m()[1][0])[:, None]
        sideways_m = world.target_m[:, :2]
        displacement_m[:, :2] = np.clip(sideways_m + wanted_m - self._pending_m, -fence_m, fence_m) - sideways_m

        error_before = self._error()
        world.move(displacement_m)
        self.steps += 1
        success = world.succeeded
        reward = error_before - self._error() - _TOUCH_PENALTY * world.touched + _SUCCESS_REWARD * success
        return Outcome(reward, success, success & ~world.landed, ~success & (self.steps >= self.scene.step_limit))

    def _error(self) -> np.ndarray:
        """The square root of the sideways error in mm, so that the last millimetre pays most."""
        return np.sqrt(1000 * np.linalg.norm(self.world.tip_m[:, :2], axis=1))

    def true_state(self) -> np.ndarray:
        """(N, state_size) float32 of order 1, for critics and auxiliary losses. Never for the actor."""
        world, skill = self.world, self.scene.skill
        views = self.views()
        # Where the hole and the tip are in the picture is easier to learn than their offset, and leads to it.
        landmarks_m = np.stack([np.zeros_like(world.tip_m), world.tip_m], axis=1)
        seen_m = (landmarks_m - views.camera_to_world[:, None, :3, 3]) @ views.camera_to_world[:, :3, :3]
        bearings = seen_m[..., :2] / seen_m[..., 2:] * views.intrinsics_px[:, None, :2] / _BEARING_UNIT_PX
        columns = [
            world.tip_m / [skill.step_m * 2, skill.step_m * 2, skill.start_height_m[1] / 2],
            bearings.reshape(-1, 4),
            self._error(),
            (world.target_m - world.tip_m) / skill.wrist_travel_m,
            self._pending_m / skill.step_m,
            world.touched,
            self._lag,
            self.steps / self.scene.step_limit,
        ]
        return np.column_stack(columns).astype(np.float32)

    def teacher_actions(self) -> np.ndarray:
        """(N, 2) float32: what a controller that knows where the hole is would do."""
        return self.scene.skill.action_towards(-_TEACHER_GAIN * self.world.tip_m).astype(np.float32)

    def stakes(self) -> np.ndarray:
        """(N, 1) float32 about 1: how much a wrong action costs here. Little high up, and most on the surface."""
        nearness = np.exp(-np.abs(self.world.tip_m[:, 2:]) / (4 * self.scene.skill.descent_m))
        return (0.4 + 1.5 * nearness + 3 * self.world.touched[:, None]).astype(np.float32)

    def views(self, indices: np.ndarray | slice = EVERY) -> Views:
        body_to_world = self.world.body_to_world(indices)
        camera_to_world = body_to_world[:, self._camera_body] @ self._camera_to_body[indices]
        return Views(body_to_world, camera_to_world, self._intrinsics_px[indices])

    def render(
        self,
        indices: np.ndarray | slice = EVERY,
        *,
        looks: Looks | None = None,
        parts: np.ndarray | None = None,
        depth_m: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """What the cameras see: "rgb", (N, H, W, 3) uint8, and in an RGB-D scene "depth_m", (N, H, W) float32.

        :param looks: draw with these in place of the episodes' own.
        :param parts: (N, H, W) int32 to fill with the `Part` at each pixel.
        :param depth_m: (N, H, W) float32 to fill, in an RGB scene too.
        """
        views, image = self.views(indices), self.scene.image
        shape = len(views.camera_to_world), image.height, image.width
        frames = {"rgb": np.empty((*shape, 3), np.uint8)}
        if image.has_depth:
            frames["depth_m"] = depth_m = np.empty(shape, np.float32) if depth_m is None else depth_m
        looks = looks or self.looks.take(indices)
        self.look_sampler.renderer.render(views, looks, frames["rgb"], depth_m, parts)
        return frames
