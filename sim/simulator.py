"""A batch of episodes, each in its own task: physics, rewards and pictures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from real2sim.core.camera import random_mount_errors
from real2sim.core.scene import Scene
from real2sim.sim.depth_sensor import measure
from real2sim.sim.looks import LookSampler
from real2sim.sim.model import find_id
from real2sim.sim.render.layout import Array, Looks, Views
from real2sim.sim.servo import Servo
from real2sim.sim.skills import make_world
from real2sim.sim.tasks import Look, find_task

_BEARING_UNIT_PX = 16
_FORCE_NOISE_N = 0.15
EVERY = slice(None)


class Outcome(NamedTuple):
    """What one step did in each episode: (N,) arrays."""

    reward: np.ndarray
    success: np.ndarray
    clean: np.ndarray  # A success of the kind that the skill's `clean_means` describes.
    timed_out: np.ndarray

    @property
    def done(self) -> np.ndarray:
        return self.success | self.timed_out


class Simulator:
    """Runs one episode for each entry of `tasks`. Finished episodes wait for the caller to `reset` them.

    :param empty: makes the arrays of pictures, from a shape and a numpy dtype. If they are on the GPU, it draws them.
    """

    pose_size = 7  # The true state starts with what can be seen in one frame.

    def __init__(
        self,
        scene: Scene,
        tasks: Sequence[int],
        seed: int | None = None,
        empty: Callable[[tuple[int, ...], Any], Array] = np.empty,
    ) -> None:
        count = len(tasks)
        self.scene = scene
        self._empty = empty
        self.rng = np.random.default_rng(seed)
        self.world, self.coach = make_world(scene, count)
        self.look_sampler = LookSampler(scene, self.world)
        self._cameras = len(scene.cameras)
        self._camera_bodies = [find_id(self.world.model, "body", camera.body) for camera in scene.cameras]
        self._nominal_mounts = np.array([camera.camera_to_body() for camera in scene.cameras])
        self._nominal_intrinsics_px = np.array([camera.intrinsics_px(scene.image) for camera in scene.cameras])
        specs = [find_task(number) for number in tasks]
        self._look_kinds = np.array([spec.look for spec in specs])
        self._easy = np.array([spec.easy for spec in specs])
        self._imperfect = np.array([spec.imperfect for spec in specs])

        self.steps = np.zeros(count, int)
        self.looks = self.look_sampler.sample(self._look_kinds, self.rng)
        self._camera_to_body = np.empty((count, self._cameras, 4, 4))
        self._intrinsics_px = np.empty((count, self._cameras, 4))
        self._servo = Servo(count)
        self.reset(np.arange(count))

    def reset(self, indices: np.ndarray) -> None:
        """Start new episodes."""
        rng, spread, imperfect = self.rng, self.scene.randomization, self._imperfect[indices]
        self.world.start(indices, rng, self._easy[indices], imperfect)
        self.steps[indices] = 0
        lowest, highest = (-spread.gain_error, 0, 0), (spread.gain_error, spread.lag, spread.delay)
        faults = rng.uniform(lowest, highest, (len(indices), 3)) * imperfect[:, None]
        gain_error, lag, delay = faults.T[..., None] * self.world.steered_axes
        self._servo.reset(indices, 1 + gain_error, lag, delay)
        self.restyle(indices)

    def restyle(self, indices: np.ndarray) -> None:
        """Draw a new look and a new camera mount, as the task allows."""
        rng, spread, imperfect = self.rng, self.scene.randomization, self._imperfect[indices, None, None]
        self.looks.surfaces[indices], self.looks.lights[indices] = self.look_sampler.sample(
            self._look_kinds[indices], rng
        )
        shape = len(indices), self._cameras
        errors = random_mount_errors(rng, math.prod(shape), spread.mount_shift_m, spread.mount_turn_deg)
        errors = np.where(imperfect[..., None], errors.reshape(*shape, 4, 4), np.eye(4))
        self._camera_to_body[indices] = self._nominal_mounts @ errors
        self._intrinsics_px[indices] = self._nominal_intrinsics_px
        self._intrinsics_px[indices, :, :2] *= 1 + imperfect * rng.uniform(-1, 1, (*shape, 1)) * spread.focal_error

    def arrange(self, poses: np.ndarray, mount_errors: np.ndarray) -> slice:
        """Pose the first episodes for a picture, with the world's (N, K) poses and (N, 4, 4). Returns their indices."""
        self.world.pose(poses)
        self._camera_to_body[: len(poses)] = self._nominal_mounts @ mount_errors[:, None]
        return slice(len(poses))

    def step(self, actions: np.ndarray) -> Outcome:
        """actions: (N, action_size), clipped to [-1, 1]. They pass the same limits as in the live loop."""
        world, skill = self.world, self.scene.skill
        if not np.isfinite(actions).all():
            raise ValueError("Actions must be finite numbers.")
        command = skill.allowed(skill.command(actions), world.robot_state())
        displacement_m = self._servo.follow(command.displacement_m)
        sideways_m = world.target_m[self._easy, :2]
        fenced_m = np.clip(sideways_m + displacement_m[self._easy, :2], *self.coach.easy_fence_m())
        displacement_m[self._easy, :2] = fenced_m - sideways_m

        self.steps += 1
        steps_left = self.scene.step_limit - self.steps
        reward = self.coach.step(replace(command, displacement_m=displacement_m), np.maximum(steps_left, 0))
        success = world.succeeded
        return Outcome(reward, success, success & world.clean, ~success & (steps_left <= 0))

    def observe(self, indices: np.ndarray | slice = EVERY, views: Views | None = None) -> dict[str, Array]:
        """What `render` gives, and under "robot" the skill's senses, if it has any."""
        state = self.world.robot_state()
        if self.scene.insertion and self.scene.insertion.yields:  # No other policy feels the force.
            noise_n = self.rng.normal(0, _FORCE_NOISE_N, state.force_n.shape) * self._imperfect[:, None]
            state = replace(state, force_n=state.force_n + noise_n)
        senses = self.scene.skill.senses(state)[indices]
        return self.render(indices, views=views) | ({"robot": senses} if senses.shape[1] else {})

    def true_state(self, views: Views, indices: np.ndarray | slice = EVERY) -> np.ndarray:
        """float32 rows of order 1, for critics and auxiliary losses. Never for the actor."""
        # Where the target and the tip are in the picture is easier to learn than their offset, and leads to it.
        camera_to_world, focal_px = views.camera_to_world[:: self._cameras], views.intrinsics_px[:: self._cameras, :2]
        seen_m = (self.coach.landmarks_m()[indices] - camera_to_world[:, None, :3, 3]) @ camera_to_world[:, :3, :3]
        bearings = seen_m[..., :2] / seen_m[..., 2:] * focal_px[:, None] / _BEARING_UNIT_PX
        hidden = (
            self.coach.hidden_state(),
            self._servo.state(self.scene.skill.max_step_m()),
            self.steps / self.scene.step_limit,
        )
        columns = self.coach.offset()[indices], bearings.reshape(-1, 4), np.column_stack(hidden)[indices]
        return np.hstack(columns, dtype=np.float32)

    def views(self, indices: np.ndarray | slice = EVERY) -> Views:
        """With two cameras, each episode has two rows."""
        body_to_world = self.world.body_to_world(indices)
        camera_to_world = (body_to_world[:, self._camera_bodies] @ self._camera_to_body[indices]).reshape(-1, 4, 4)
        return Views(self._each_camera(body_to_world), camera_to_world, self._intrinsics_px[indices].reshape(-1, 4))

    def _each_camera(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._cameras == 1 else rows.repeat(self._cameras, axis=0)

    def render(
        self,
        indices: np.ndarray | slice = EVERY,
        *,
        views: Views | None = None,
        looks: Looks | None = None,
        parts: Array | None = None,
        depth_m: Array | None = None,
    ) -> dict[str, Array]:
        """What the cameras see: "rgb", (N, H, W, 3) uint8, and in an RGB-D scene "depth_m", (N, H, W) float32.

        In task 4's look, depth has a sensor's noise, and 0 in its holes. A second camera's picture is below the first.

        :param views: those of `indices`, if the caller has them already.
        :param looks: draw with these in place of the episodes' own.
        :param parts: (N, H, W) int32 to fill with the `Part` at each pixel.
        :param depth_m: (N, H, W) float32 to fill, in an RGB scene too.
        """
        views, image = views or self.views(indices), self.scene.image
        shape = len(views.camera_to_world), image.height, image.width
        frames, exact_m = {"rgb": self._empty((*shape, 3), np.uint8)}, depth_m
        noisy = (self._look_kinds[indices] == Look.WILD) & (image.has_depth and looks is None)
        looks = Looks(*map(self._each_camera, looks or self.looks.take(indices)))
        if image.has_depth:
            frames["depth_m"] = self._empty(shape, np.float32) if depth_m is None else depth_m
            exact_m = self._empty(shape, np.float32) if noisy.any() else frames["depth_m"]
        self.look_sampler.renderer.render(views, looks, frames["rgb"], exact_m, parts)
        if noisy.any():
            measure(exact_m, frames["depth_m"], noisy, self.rng, self.scene)
        return {key: rows.reshape(-1, self._cameras * image.height, *rows.shape[2:]) for key, rows in frames.items()}
