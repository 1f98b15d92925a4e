"""Forward kinematics. MuJoCo's own takes one state for each call from Python, which costs more than the maths."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

kernel = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)

FREE, SLIDE, HINGE = 0, 2, 3  # MuJoCo's numbers. A ball joint stays where the model has it.


class Tree(NamedTuple):
    """The B bodies and J joints of a model, parents first."""

    parent: np.ndarray  # (B,)
    body_to_parent: np.ndarray  # (B, 4, 4)
    first_joint: np.ndarray  # (B + 1,)
    kind: np.ndarray  # (J,)
    address: np.ndarray  # (J,) in qpos.
    axis: np.ndarray  # (J, 3)
    anchor_m: np.ndarray  # (J, 3)
    qpos0: np.ndarray

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a `mujoco.MjModel`. The type is not named, since driving a real arm must not load MuJoCo."""
        poses = np.tile(np.eye(4), (model.nbody, 1, 1))
        for pose, position_m, quaternion in zip(poses, model.body_pos, model.body_quat, strict=True):
            _place(pose, position_m, quaternion)
        first_joint = np.append(0, np.cumsum(model.body_jntnum))
        arrays = model.jnt_type, model.jnt_qposadr, model.jnt_axis, model.jnt_pos, model.qpos0
        return cls(model.body_parentid.copy(), poses, first_joint, *(array.copy() for array in arrays))

    def body_to_world(self, qpos: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """(N, nq) to (N, B, 4, 4)."""
        poses = np.empty((len(qpos), len(self.parent), 4, 4)) if out is None else out
        _pose_all(self, qpos, poses)
        return poses


@kernel
def _place(pose: np.ndarray, position_m: np.ndarray, quaternion: np.ndarray) -> None:
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    pose[0, 0], pose[0, 1], pose[0, 2] = 1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)
    pose[1, 0], pose[1, 1], pose[1, 2] = 2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)
    pose[2, 0], pose[2, 1], pose[2, 2] = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
    pose[0, 3], pose[1, 3], pose[2, 3] = position_m[0], position_m[1], position_m[2]


@kernel
def pose_bodies(tree: Tree, qpos: np.ndarray, bodies: np.ndarray, poses: np.ndarray) -> None:
    """Fill these rows of `poses` (B, 4, 4). A body's parent must come before it, or be the world."""
    local, axes, anchors_m = tree.body_to_parent, tree.axis, tree.anchor_m
    for row in range(4):
        for column in range(4):
            poses[0, row, column] = row == column
    for body in bodies:
        parent = tree.parent[body]
        for row in range(4):
            a, b, c, d = poses[parent, row, 0], poses[parent, row, 1], poses[parent, row, 2], poses[parent, row, 3]
            for column in range(4):
                turned = a * local[body, 0, column] + b * local[body, 1, column] + c * local[body, 2, column]
                poses[body, row, column] = turned + d * local[body, 3, column]
        for joint in range(tree.first_joint[body], tree.first_joint[body + 1]):
            address, x, y, z = tree.address[joint], axes[joint, 0], axes[joint, 1], axes[joint, 2]
            amount = qpos[address] - tree.qpos0[address]
            if tree.kind[joint] == FREE:
                _place(poses[body], qpos[address:], qpos[address + 3 :])
            elif tree.kind[joint] == SLIDE:
                for row in range(3):
                    along = poses[body, row, 0] * x + poses[body, row, 1] * y + poses[body, row, 2] * z
                    poses[body, row, 3] += amount * along
            elif tree.kind[joint] == HINGE:
                cosine, sine = math.cos(amount), math.sin(amount)
                for row in range(3):  # Rodrigues' formula, on each row.
                    a, b, c = poses[body, row, 0], poses[body, row, 1], poses[body, row, 2]
                    along = (1 - cosine) * (a * x + b * y + c * z)
                    u = a * cosine + (b * z - c * y) * sine + along * x
                    v = b * cosine + (c * x - a * z) * sine + along * y
                    w = c * cosine + (a * y - b * x) * sine + along * z
                    poses[body, row, 0], poses[body, row, 1], poses[body, row, 2] = u, v, w
                    swing = (a - u) * anchors_m[joint, 0] + (b - v) * anchors_m[joint, 1]
                    poses[body, row, 3] += swing + (c - w) * anchors_m[joint, 2]


@kernel
def _pose_all(tree: Tree, qpos: np.ndarray, poses: np.ndarray) -> None:
    bodies = np.arange(1, len(tree.parent))
    for index in range(len(qpos)):
        pose_bodies(tree, qpos[index], bodies, poses[index])
