"""The physics of insertion, for a batch of episodes. The simulator and the rig both run on it."""

import mujoco
import numpy as np

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.model import body_poses, compile_model, find_id
from real2sim.sim.physics import BatchedPhysics

# A contact while the tip is no deeper than this is with the surface or the rim, not with the hole's wall.
_SURFACE_DEPTH_M = 0.00015


class InsertionWorld:
    """A peg on a compliant wrist above a hole at the origin. All positions are true ones, of the peg's tip."""

    def __init__(self, scene: Scene, count: int) -> None:
        self.skill = scene.skill
        self.model = compile_model(scene)
        self._hand, self._peg = find_id(self.model, "body", "hand"), find_id(self.model, "body", "peg")
        if (self.model.nq, self.model.nu) != (3, 3):
            raise InputError("An insertion MJCF must have three slide joints (x, y, z), each with a position actuator.")
        force_start = self.model.sensor_adr[find_id(self.model, "sensor", "force")]
        self._force = slice(force_start, force_start + 3)
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        self._rest_poses = body_poses(data)
        self._physics = BatchedPhysics(compile_model(scene, physics_only=True), count, scene.control_hz)

        self.target_m = np.zeros((count, 3))  # Where the arm is pulling the tip.
        self.grip_error_m = np.zeros((count, 3))  # The tip, from where the hand believes it to be.
        self.force_n = np.zeros((count, 3))  # Mean contact force on the peg over the last step.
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

    def reset(self, indices: np.ndarray, tip_m: np.ndarray, rng: np.random.Generator) -> None:
        self._physics.place(indices, tip_m)
        self.target_m[indices] = tip_m
        self.grip_error_m[indices] = rng.uniform(-1, 1, (len(indices), 3)) * self.skill.grip_error_m
        self.force_n[indices] = 0
        self.touched[indices] = self.landed[indices] = False

    def move(self, displacement_m: np.ndarray) -> None:
        """Move every arm by its row of (count, 3), over one control period."""
        travel_m = self.skill.wrist_travel_m
        target_m = np.clip(self.target_m + displacement_m, self.tip_m - travel_m, self.tip_m + travel_m)
        tips_m, sensors = self._physics.step(self.target_m, target_m)
        forces_n = sensors[..., self._force]
        self.target_m = target_m
        self.force_n = forces_n.mean(axis=1)
        self.touched[:] = (forces_n.any(axis=2) & (tips_m[..., 2] > -_SURFACE_DEPTH_M)).any(axis=1)
        self.landed |= self.touched

    def body_to_world(self, indices: np.ndarray | slice) -> np.ndarray:
        """(len(indices), bodies, 4, 4). The peg is what is simulated, so the grip error displaces the hand."""
        tip_m = self.tip_m[indices]
        poses = np.tile(self._rest_poses, (len(tip_m), 1, 1, 1))
        positions_m = poses[..., :3, 3]
        positions_m[:, self.model.body_rootid == self._hand] += (tip_m - self.grip_error_m[indices])[:, None]
        positions_m[:, self._peg] += self.grip_error_m[indices]
        return poses
