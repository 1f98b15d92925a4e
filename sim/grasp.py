"""The physics of grasping, for a batch of episodes. The simulator and the rig both run on it."""

from typing import cast

import numpy as np

from real2sim.core.devices import Command, RobotState
from real2sim.core.grasp import Grasp
from real2sim.core.scene import Scene
from real2sim.sim.grasp_drawing import GraspDrawing, resting_height_m
from real2sim.sim.grasp_model import FORCE, TOUCHES, VARIANTS, physics_models
from real2sim.sim.model import compile_model
from real2sim.sim.physics import BatchedPhysics
from real2sim.sim.world import PoseLayout, World

_STALLED_M_PER_S = 0.02
_EMPTY_OPENING_M = 0.006  # Fingers closer than this hold nothing.
_EASY_PLACE = (0.7, 0.35)  # Task 1's object, as shares of the area.
# Columns of a pose.
_TIP, _OBJECT, _OPENING, _OBJECT_YAW, _YAW, _KIND = slice(0, 3), slice(3, 6), 6, 7, 8, 9


class GraspWorld(World):
    """A floating hand with two fingers, and a free object on a table. Only friction holds the object."""

    target_is_hole = False
    steered_axes = (True, True, True)

    def __init__(self, scene: Scene, count: int) -> None:
        self.skill = skill = cast(Grasp, scene.grasp)
        self.model = compile_model(scene)
        self.names = list(dict.fromkeys(skill.objects))
        self._draws = np.array([self.names.index(name) for name in skill.objects])
        self._resting_heights_m = np.array([resting_height_m(self.model, skill, name) for name in self.names])
        self.drawing = GraspDrawing(self.model, skill, self.names)
        self.families = physics_models(scene, self.names)
        self.physics = BatchedPhysics(self.families, count, scene.control_hz)

        self.target_m, self._target_yaw_rad = np.zeros((count, 3)), np.zeros(count)
        self.closed = np.zeros(count, bool)
        self.force_n = np.zeros((count, 3))  # Mean contact force on the hand over the last step.
        self.peak_force_n = np.zeros(count)  # The largest within it.
        self.pinched = np.zeros(count, bool)  # Both fingers are on the object.
        self._closings = np.zeros(count, int)

    @property
    def tip_m(self) -> np.ndarray:
        return self.physics.qpos[:, :3]

    @property
    def object_m(self) -> np.ndarray:
        return self.physics.qpos[:, 6:9]

    @property
    def object_yaw_rad(self) -> np.ndarray:
        return 2 * np.arctan2(self.physics.qpos[:, 12], self.physics.qpos[:, 9])

    @property
    def resting_height_m(self) -> np.ndarray:
        return self._resting_heights_m[self.physics.family]

    @property
    def lifted(self) -> np.ndarray:
        """The thesis's success: both fingers are on the object, and it has risen far enough."""
        rise_m = self.object_m[:, 2] - self.skill.table_height_m - self.resting_height_m
        return self.pinched & (rise_m >= self.skill.lift_m)

    @property
    def succeeded(self) -> np.ndarray:
        """It also needs the robot to know it, since the live loop goes on until then."""
        return self.lifted & self.skill.is_done(self.robot_state())

    @property
    def clean(self) -> np.ndarray:
        return self._closings == 1

    def start(self, indices: np.ndarray, rng: np.random.Generator, easy: np.ndarray, imperfect: np.ndarray) -> None:
        skill, count = self.skill, len(indices)
        poses = self._lying(rng, count)
        poses[:, _TIP] = skill.random_places_m(rng, rng.uniform(*skill.start_height_m, count))
        poses[easy, _TIP] = skill.resting_state().tip_m
        poses[easy, 3:5] = skill.area_m[0] + np.ptp(skill.area_m, axis=0) * _EASY_PLACE
        poses[easy, _OBJECT_YAW] = 0
        self.physics.variant[indices] = imperfect * rng.integers(1, VARIANTS, count)
        self.place(indices, poses)

    def place(self, indices: np.ndarray, poses: np.ndarray) -> None:
        """Begin episodes at rest in these poses."""
        half_m, half_rad, zero = poses[:, _OPENING] / 2, poses[:, _OBJECT_YAW] / 2, np.zeros(len(poses))
        hand = poses[:, _TIP], poses[:, _YAW], half_m, half_m
        self.physics.place(
            indices, np.column_stack([*hand, poses[:, _OBJECT], np.cos(half_rad), zero, zero, np.sin(half_rad)])
        )
        self.physics.family[indices] = poses[:, _KIND].round().clip(0, len(self.names) - 1)
        self.target_m[indices], self._target_yaw_rad[indices] = poses[:, _TIP], poses[:, _YAW]
        self.force_n[indices] = self._closings[indices] = 0
        self.closed[indices] = self.pinched[indices] = False

    def move(self, command: Command) -> None:
        lead_m = self.skill.give_m  # A step begins with the arm leading the hand by no more, which bounds the force.
        from_m, from_rad = np.clip(self.target_m, self.tip_m - lead_m, self.tip_m + lead_m), self._target_yaw_rad
        most_rad = self.skill.turn_limits_rad()[1]
        self.target_m = from_m + command.displacement_m
        self._target_yaw_rad = np.clip(from_rad + command.turn_rad, -most_rad, most_rad)
        if command.close is not None:
            self._closings += command.close & ~self.closed
            self.closed[:] = command.close
        half_m = np.where(self.closed, 0, self.skill.opening_m / 2)
        _, sensors = self.physics.step(
            np.column_stack([from_m, from_rad, half_m, half_m]),
            np.column_stack([self.target_m, self._target_yaw_rad, half_m, half_m]),
        )
        self.force_n = sensors[..., FORCE].mean(axis=1)
        self.peak_force_n = np.linalg.norm(sensors[..., FORCE], axis=2).max(axis=1)
        self.pinched[:] = sensors[:, -1, TOUCHES].all(axis=1)

    def robot_state(self) -> RobotState:
        qpos, qvel = self.physics.qpos, self.physics.qvel
        opening_m, stalled = qpos[:, 4] + qpos[:, 5], np.abs(qvel[:, 4] + qvel[:, 5]) < _STALLED_M_PER_S
        holding = self.closed & stalled & (opening_m > _EMPTY_OPENING_M)
        return RobotState(self.tip_m.copy(), self.force_n, qpos[:, 3].copy(), opening_m, self.closed.copy(), holding)

    def body_to_world(self, indices: np.ndarray | slice) -> np.ndarray:
        return self.drawing.body_to_world(self.physics.qpos[indices], self.physics.family[indices])

    def work_area_m(self) -> tuple[np.ndarray, np.ndarray]:
        return self.skill.middle_m, np.ptp(self.skill.area_m, axis=0) / np.sqrt(2) + self.skill.opening_m / 2

    def _lying(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Poses with an object anywhere on the table, and an open gripper that has no place yet."""
        poses, kinds = np.zeros((count, 10)), rng.choice(self._draws, count)
        poses[:, _OBJECT] = self.skill.random_places_m(rng, self._resting_heights_m[kinds])
        poses[:, _OBJECT_YAW] = rng.uniform(-np.pi, np.pi, count)
        poses[:, _OPENING], poses[:, _KIND] = self.skill.opening_m, kinds
        return poses

    def likely_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The gripper is anywhere, or on its way down to the object, or lifting it."""
        skill, poses = self.skill, self._lying(rng, count)
        anywhere, lifting = (stage := rng.random(count)) < 0.3, stage > 0.88
        height_m = (skill.start_height_m[1] - skill.lowest_grip_m) * rng.random(count) ** np.where(anywhere, 0.7, 2)
        poses[:, _TIP] = skill.random_places_m(rng, skill.lowest_grip_m + height_m)
        near_m = poses[:, 3:5] + rng.normal(size=(count, 2)) * (skill.opening_m / 12 + ~lifting * height_m / 4)[:, None]
        poses[:, :2] = np.where(anywhere[:, None], poses[:, :2], near_m)
        poses[:, 5] += lifting * height_m
        shares = np.where(lifting, rng.uniform(0.45, 0.65, count), np.minimum(1, rng.uniform(0, 2.5, count)))
        poses[:, _OPENING] *= np.where(~anywhere & (height_m < skill.tallest_m / 2), np.maximum(shares, 0.45), shares)
        poses[:, _YAW] = rng.uniform(-1, 1, count) * skill.turn_limits_rad()[1]
        return poses

    def search_poses(self, rng: np.random.Generator, count: int) -> np.ndarray:
        poses = self.likely_poses(rng, count)
        poses[:, 5] = self._lying_z_m(poses)
        return poses

    def _lying_z_m(self, poses: np.ndarray) -> np.ndarray:
        kinds = poses[:, _KIND].round().clip(0, len(self.names) - 1).astype(int)
        return self.skill.table_height_m + self._resting_heights_m[kinds]

    def held_poses(self, poses: np.ndarray) -> np.ndarray:
        held = poses.copy()
        gripping = (poses[:, _OPENING] > 2 * _EMPTY_OPENING_M) & (poses[:, _OPENING] < 0.8 * self.skill.opening_m)
        held[gripping, _OBJECT], held[gripping, _OBJECT_YAW] = poses[gripping, _TIP], poses[gripping, _YAW]
        return held

    def expected_poses(self, poses: np.ndarray, layout: PoseLayout) -> np.ndarray:
        expected, lying_z_m = super().expected_poses(poses, layout), self._lying_z_m(poses)
        is_lifted = np.abs(poses[:, 5] - poses[:, 2]) < np.abs(poses[:, 5] - lying_z_m)
        expected[:, 5] = np.where(is_lifted, poses[:, 2], lying_z_m)
        return expected

    def pose(self, poses: np.ndarray) -> None:
        poses = poses.copy()
        poses[:, _OPENING] = poses[:, _OPENING].clip(0, self.skill.opening_m)
        self.place(np.arange(len(poses)), poses)

    def pose_layout(self, pixel_m: float) -> PoseLayout:
        skill = self.skill
        point_m, turn_rad = np.array([1.5, 0.8, 1.5]) * pixel_m, 3 * pixel_m / skill.opening_m
        far_m, behind_m = skill.workspace_m()[1], skill.middle_m[:2] + 20
        resting_m = skill.table_height_m + self._resting_heights_m.mean()
        return PoseLayout(
            per_pixel=np.array([*point_m, *point_m, 2 * pixel_m, turn_rad, turn_rad / 2, 1e-6]),
            usual=np.array([*far_m, *behind_m, resting_m, skill.opening_m, 0, 0, 0]),
            spread=np.array([1, 1, 1, 1e4, 1e4, pixel_m / 20, 1, 100, skill.turn_limits_rad()[1], 100]),
            things=([0, 1, 2, _OPENING, _YAW], [3, 4, 5, _OBJECT_YAW, _KIND]),
            search_px=2,
        )
