"""The rig as a `Camera` and a `Robot`."""

from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np

from real2sim.core.camera import random_in_ball, random_mount_errors
from real2sim.core.devices import Command, Frame, Origin, RobotState
from real2sim.core.errors import require_seed
from real2sim.core.scene import Scene
from real2sim.rig.disturbance import BLOCKED, MOUNT, Disturbance, disturbance_kinds
from real2sim.rig.sensor import Sensor
from real2sim.rig.tracer import Tracer
from real2sim.sim.model import find_id
from real2sim.sim.servo import Servo
from real2sim.sim.skills import make_world

_WRIST_SHIFT_M, _FIXED_SHIFT_M, _MOUNT_TURN_DEG = 0.001, 0.01, 1.0  # The most that a camera's mount is off.
_TAUGHT_ERROR_M = 0.002  # The robot knows only roughly where the hole or the table's area is.
_MOTION_NOISE_M = 0.00003
_FORCE_NOISE_N = 0.1
_ONLY = np.array([0])  # The index of its one episode.


class Rig:
    """`seed` picks the cell: materials, room, light, camera and arm. `episode_seed` picks the starts and the noise.

    Time stands still between moves. `world` is the ground truth, and is for scoring only.

    :param disturb: a kind of change, or "all", that each episode draws anew.
    """

    origin: Origin = "rig"

    def __init__(self, scene: Scene, seed: int, episode_seed: int = 0, disturb: str | None = None) -> None:
        require_seed(seed)
        require_seed(episode_seed)
        cell_rng = np.random.default_rng(seed)
        self.world, _ = make_world(scene, 1)
        self._camera_body = find_id(self.world.model, "body", scene.camera.body)
        shift_m = _WRIST_SHIFT_M if self.world.model.body_weldid[self._camera_body] else _FIXED_SHIFT_M
        mount_error = random_mount_errors(cell_rng, 1, shift_m, _MOUNT_TURN_DEG)[0]
        self._camera_to_body = scene.camera.camera_to_body() @ mount_error
        self._knock, self._blockings = np.eye(4), iter(list[np.ndarray | None]())
        gain = np.append(cell_rng.uniform(0.9, 1.1, 2), cell_rng.uniform(0.97, 1.03))
        self._servo = Servo(1)
        self._servo.reset(_ONLY, gain, lag=cell_rng.uniform(0.1, 0.3), delay=0)
        self._taught_error_m = np.append(random_in_ball(cell_rng, 1, _TAUGHT_ERROR_M, dimensions=2), 0)
        self._scene, self._furnishing_rng, self._kinds = scene, deepcopy(cell_rng), frozenset[str]()
        self._tracer = Tracer(scene, self.world, cell_rng)

        self._seeds, self._second = (seed, 0), None
        self.episode = 0  # The number of the one that `reset` starts next.
        self.reset()
        first_radiance = self.trace(self.body_to_world(), self._rng)[0]
        self.sensor, self._usual_radiance = Sensor(first_radiance, cell_rng), first_radiance.mean()
        self._seeds, self.episode = (seed, episode_seed), 0
        self._kinds = disturbance_kinds(disturb)  # Only now, so that the exposure is that of the recording.
        if scene.second_camera:  # The same cell. Only its camera is used.
            self._second = Rig(scene.by_camera()[1], seed, episode_seed, disturb)

    def body_to_world(self) -> np.ndarray:
        """(bodies, 4, 4), as they are now."""
        return self.world.body_to_world(slice(None))[0]

    def trace(self, body_to_world: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The light and the depth that reach the sensor."""
        camera_to_world = body_to_world[self._camera_body] @ self._camera_to_body @ self._knock
        return self._tracer.trace(body_to_world, camera_to_world, int(rng.integers(2**31)))

    def read(self) -> Frame:
        frame = self._photograph(body_to_world := self.body_to_world(), self._rng)
        return replace(frame, second=self._second._photograph(body_to_world, self._rng)) if self._second else frame

    def _photograph(self, body_to_world: np.ndarray, rng: np.random.Generator) -> Frame:
        if (corners := next(self._blockings, None)) is None:
            return self.sensor.expose(*self.trace(body_to_world, rng), rng)
        image = self._scene.image
        radiance = cv2.resize((corners * self._usual_radiance).astype(np.float32), (image.width, image.height))
        depth_m = np.full(radiance.shape[:2], image.depth_range_m[0], np.float32) if image.depth_range_m else None
        return self.sensor.expose(radiance, depth_m, rng)

    def reset(self) -> None:
        # Each episode has its own generator, so that every policy meets the same starts.
        self._rng = np.random.default_rng([*self._seeds, self.episode])
        if self._kinds:
            disturbance = Disturbance(self._kinds, np.random.default_rng([*self._seeds, self.episode, 1]))
            if self._kinds - {MOUNT, BLOCKED}:
                self._tracer = Tracer(self._scene, self.world, deepcopy(self._furnishing_rng), disturbance)
            if MOUNT in disturbance:
                self._knock = disturbance.knock()
            self._blockings = disturbance.blockings()
        if self._second:
            self._second.episode = self.episode
            self._second.reset()
        self.episode += 1
        self.world.start(_ONLY, self._rng, easy=np.array([False]), imperfect=np.array([True]))
        self.stop()

    def state(self) -> RobotState:
        exact, noise_n = self.world.robot_state().take(0), self._rng.normal(0, _FORCE_NOISE_N, 3)
        return replace(exact, tip_m=exact.tip_m + self._taught_error_m, force_n=exact.force_n + noise_n)

    def move(self, command: Command) -> None:
        made_m = self._servo.follow(command.displacement_m)
        self.world.move(replace(command, displacement_m=made_m + self._rng.normal(0, _MOTION_NOISE_M, 3)))

    def heading_m(self) -> np.ndarray:
        """(3,): where `state` would put the tip once the moves so far are made, if nothing were in the way."""
        owed_m = self._servo.state(np.ones(3))[0, :3]
        return (
            self.world.target_m[0]
            + owed_m
            + self.world.robot_state().tip_m[0]
            - self.world.tip_m[0]
            + self._taught_error_m
        )

    def stop(self) -> None:
        self._servo.halt(_ONLY)

    def outcome(self) -> tuple[bool, bool]:
        return bool(self.world.succeeded[0]), bool(self.world.clean[0])
