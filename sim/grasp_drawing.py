"""From the simulated hand and object to the pose of everything that is drawn: arm, linkage and all."""

from itertools import product

import mujoco
import numpy as np

from real2sim.core.camera import rigid_transforms
from real2sim.core.errors import InputError
from real2sim.core.grasp import Grasp
from real2sim.core.sharing import share_out
from real2sim.kinematics.arm import Arm
from real2sim.kinematics.tree import Tree
from real2sim.sim.grasp_model import HAND_JOINTS
from real2sim.sim.model import find_id
from real2sim.sim.shapes import geom_shape, geom_to_body

OUT_OF_SIGHT_M = -100.0  # The height at which objects wait their turn.
_STATES_PER_JOB = 512  # With fewer, threads would mostly wait for Python's lock.


def resting_height_m(model: mujoco.MjModel, skill: Grasp, name: str) -> float:
    """How far an object's origin is above the table that it lies on."""
    body = find_id(model, "body", name)
    geoms = np.flatnonzero(model.geom_bodyid == body).tolist()
    if not geoms or model.body_dofnum[body] != 6:
        raise InputError(f"The object '{name}' needs a free joint and a geom of its own in the MJCF.")
    z_m = np.concatenate([geom_shape(model, g).moved(*geom_to_body(model, g)).vertices_m[:, 2] for g in geoms])
    if np.ptp(z_m) > skill.tallest_m + 1e-4:
        raise InputError(f"The object '{name}' is {np.ptp(z_m):.3f} m tall. Raise grasp.tallest_m to that.")
    return float(-z_m.min())


class GraspDrawing:
    def __init__(self, model: mujoco.MjModel, skill: Grasp, objects: list[str]) -> None:
        self._tree, self._home_rad = Tree.of(model), np.array(skill.arm_home_rad)
        self._hand = model.jnt_qposadr[[find_id(model, "joint", name) for name in HAND_JOINTS]]
        self._objects = np.array([model.jnt_qposadr[model.body(name).jntadr[0]] for name in objects])
        self._idle_qpos = model.qpos0.copy()
        self._idle_qpos[model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE] + 2] = OUT_OF_SIGHT_M
        # Joints that an equality ties to another, such as a gripper's linkage.
        tied = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0))
        tied = tied[~np.isin(model.jnt_qposadr[model.eq_obj1id[tied]], self._hand)]
        self._followers, self._leaders = (model.jnt_qposadr[ids[tied]] for ids in (model.eq_obj1id, model.eq_obj2id))
        self._polynomials = model.eq_data[tied, :5].T
        self.arm = Arm(model, find_id(model, "body", "tool")) if skill.arm_home_rad else None
        if self.arm:
            self._check_reach(self.arm, skill)

    def _check_reach(self, arm: Arm, skill: Grasp) -> None:
        """The guard keeps the tool in the workspace and its yaw in bounds. This shows that the joints can follow."""
        if len(self._home_rad) != len(arm.addresses):
            raise InputError(f"grasp.arm_home_rad needs one angle for each of the arm's {len(arm.addresses)} joints.")
        most_rad = sum(skill.turn_limits_rad())  # An arm that lags may pass the largest yaw by part of a step.
        corners = np.array(list(product(*np.transpose(skill.workspace_m()), (-most_rad, most_rad))))
        if not (reached := self.joint_angles_rad(arm, corners)[1]).all():
            *tip_m, yaw_rad = corners[reached.argmin()]
            raise InputError(
                f"Within its joint limits the arm cannot point down at {np.round(tip_m, 3).tolist()} m with a yaw of "
                f"{np.degrees(yaw_rad):.0f} degrees. Change grasp.area_m, start_height_m, max_yaw_deg or arm_home_rad."
            )

    def joint_angles_rad(self, arm: Arm, hands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows that start with x, y, z and yaw: the angles, and whether they reach."""
        return arm.solve(rigid_transforms(hands[:, 3:4] * [0, 0, 1], hands[:, :3]), self._home_rad)

    def qpos(self, simulated: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """The drawn model's positions, from (N, 13) of the simulated one and (N,) indices of the objects in use."""
        qpos = np.tile(self._idle_qpos, (len(simulated), 1))
        qpos[:, self._hand] = simulated[:, :6]
        np.put_along_axis(qpos, self._objects[objects, None] + np.arange(7), simulated[:, 6:], axis=1)
        qpos[:, self._followers] = np.polynomial.polynomial.polyval(qpos[:, self._leaders], self._polynomials, False)
        if self.arm:
            qpos[:, self.arm.addresses] = self.joint_angles_rad(self.arm, simulated)[0]
        return qpos

    def body_to_world(self, simulated: np.ndarray, objects: np.ndarray) -> np.ndarray:
        poses = np.empty((len(simulated), len(self._tree.parent), 4, 4))

        def pose(_: int, first: int) -> None:
            some = slice(first, first + _STATES_PER_JOB)
            self._tree.body_to_world(self.qpos(simulated[some], objects[some]), poses[some])

        share_out(pose, range(0, len(poses), _STATES_PER_JOB))
        return poses
