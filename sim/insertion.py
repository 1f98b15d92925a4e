"""The physics of insertion, for a batch of episodes. The simulator and the rig both run on it."""

from typing import cast

import mujoco
import numpy as np

from real2sim.core.devices import Command, RobotState
from real2sim.core.errors import InputError
from real2sim.core.insertion import Insertion
from real2sim.core.scene import Scene
from real2sim.sim.model import body_poses, compile_model, find_id
from real2sim.sim.physics import BatchedPhysics
from real2sim.sim.world import PoseLayout, World

# A contact while the tip is no deeper than this is with the surface or the rim, not with the hole's wall.
_SURFACE_DEPTH_M = 0.00015
_EASY_START = (0.4, -0.3)  # Task 1, in start radii; its height is the middle of the range.


class InsertionWorld(World):
    """A peg on a compliant wrist above a hole at the origin. A pose is the hand's position and the grip error."""

    target_is_hole = True

    def __init__(self, scene: Scene, count: int) -> None:
        self.skill = cast(Insertion, scene.insertion)
        self.steered_axes = True, True, self.skill.yields
        self.model = compile_model(scene)
        self._hand, self._peg = find_id(self.model, "body", "hand"), find_id(self.model, "body", "peg")
        if (self.model.nq, self.model.nu) != (3, 3):
            raise InputError("An insertion MJCF must have three slide joints (x, y, z), each with a position actuator.")
        force_start = self.model.sensor_adr[find_id(self.model, "sensor", "force")]
        self._force = slice(force_start, force_start + 3)
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        self._rest_poses = body_poses(data)
        self.families = [[compile_model(scene, physics_only=True)]]
        self._physics = BatchedPhysics(self.families, count, scene.control_hz)

        self.target_m = np.zeros((count, 3))
        self.grip_error_m = np.zeros((count, 3))  # The tip, from where the hand believes it to be.
        self.force_n = np.zeros((count, 3))  # Mean contact force on the peg over the last step.
        self.peak_force_n = np.zeros(count)  # The largest within it.
        self.touched = np.zeros(count, bool)  # The peg was on the surface in the last step.
        self.landed = np.zeros(count, bool)  # ...or in any step of this episode.

    @property
    def tip_m(self) -> np.ndarray:
        return self._physics.qpos

    @property
    def succeeded(self) -> np.ndarray:
        # Going down beside the workpiece is no insertion.
        in_hole = np.linalg.norm(self.tip_m[:, :2], axis=1) < self.skill.hole_diameter_m / 2
        return in_hole & (self.tip_m[:, 2] <= -self.skill.success_depth_m)

    @property
    def clean(self) -> np.ndarray:
        return ~self.landed

    def start(self, indices: np.ndarray, rng: np.random.Generator, easy: np.ndarray, imperfect: np.ndarray) -> None:
        tip_m = self.skill.random_starts_m(rng, len(indices))
        tip_m[easy] = *np.multiply(_EASY_START, self.skill.start_radius_m), np.mean(self.skill.start_height_m)
        self.place(indices, tip_m, rng)

    def place(self, indices: np.ndarray, tip_m: np.ndarray, rng: np.random.Generator) -> None:
        """Begin episodes with the peg's tip at these (len(indices), 3) positions."""
        self._physics.place(indices, tip_m)
        self.target_m[indices] = tip_m
        self.grip_error_m[indices] = rng.uniform(-1, 1, (len(indices), 3)) * self.skill.grip_error_m
        self.force_n[indices] = 0
        self.touched[indices] = self.landed[indices] = False

    def move(self, command: Command) -> None:
        travel_m = self.skill.wrist_travel_m
        target_m = np.clip(self.target_m + command.displacement_m, self.tip_m - travel_m, self.tip_m + travel_m)
        tips_m, sensors = self._physics.step(self.target_m, target_m)
        forces_n = sensors[..., self._force]
        self.target_m = target_m
        self.force_n = forces_n.mean(axis=1)
        self.peak_force_n = np.linalg.norm(forces_n, axis=2).max(axis=1)
        self.touched[:] = (forces_n.any(axis=2) & self.is_outside(tips_m)).any(axis=1)
        self.landed |= self.touched

    def is_outside(self, tip_m: np.ndarray) -> np.ndarray:
        return tip_m[..., 2] > -_SURFACE_DEPTH_M - self.skill.lead_in_m

    def robot_state(self) -> RobotState:
        return RobotState(self.tip_m - self.grip_error_m, self.force_n)

    def body_to_world(self, indices: np.ndarray | slice) -> np.ndarray:
        """The peg is what is simulated, so the grip error displaces the hand."""
        tip_m = self.tip_m[indices]
        poses = np.tile(self._rest_poses, (len(tip_m), 1, 1, 1))
        positions_m = poses[..., :3, 3]
        positions_m[:, self.model.body_rootid == self._hand] += (tip_m - self.grip_error_m[indices])[:, None]
        positions_m[:, self._peg] += self.grip_error_m[indices]
        return poses

    def work_area_m(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(3), np.full(2, self.skill.start_radius_m + self.skill.hole_diameter_m)

    def likely_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        skill = self.skill
        # Most states are low, where a fraction of a pixel decides the outcome.
        heights_m = (skill.start_height_m[1] + skill.descent_m) * rng.random(count) ** 1.7 - skill.descent_m
        tips_m = skill.likely_tips_m(rng, heights_m)
        tips_m[heights_m < 0, :2] *= skill.grip_error_m[0] / skill.start_radius_m  # These are inside the hole.
        grip_errors_m = rng.uniform(-1, 1, (count, 3)) * skill.grip_error_m
        return np.hstack([tips_m - grip_errors_m, grip_errors_m])

    def pose(self, poses: np.ndarray) -> None:
        self.tip_m[: len(poses)], self.grip_error_m[: len(poses)] = poses[:, :3] + poses[:, 3:], poses[:, 3:]

    def search_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Evenly over the heights, and wider than the funnel, which a recording robot knows only roughly."""
        heights_m = (self.skill.start_height_m[1] + self.skill.descent_m) * rng.random(count)
        return np.pad(self.skill.likely_tips_m(rng, heights_m) * [1.25, 1.25, 1], ((0, 0), (0, 3)))

    def pose_layout(self, pixel_m: float) -> PoseLayout:
        return PoseLayout(
            per_pixel=np.tile([0.8, 0.8, 3], 2) * pixel_m,
            usual=np.zeros(6),
            spread=np.array([1, 1, 1, *self.skill.grip_error_m]) / 2,
            things=([0, 1, 2],),
            search_px=4,
        )
