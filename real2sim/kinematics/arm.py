"""Inverse kinematics of a serial arm, by damped least squares inside its joint limits."""

import math
from typing import Any

import numpy as np

from real2sim.core.errors import InputError
from real2sim.kinematics.tree import HINGE, Tree, kernel, pose_bodies

_ITERATIONS = 30
_DAMPING = 1e-4
LEVER_M = 0.3  # Turns an angle into a length, so that both errors share a unit.
_LARGEST_STEP_RAD = 0.5
_TOLERANCE_M = 5e-5


class Arm:
    """The hinges between the world and the body `tool` of a `mujoco.MjModel`."""

    def __init__(self, model: Any, tool: int) -> None:
        self._tree, bodies = Tree.of(model), [tool]
        while model.body_parentid[bodies[0]]:
            bodies.insert(0, int(model.body_parentid[bodies[0]]))
        self._bodies = np.array(bodies)
        self._joints = np.flatnonzero(np.isin(model.jnt_bodyid, bodies))
        self._joint_bodies = model.jnt_bodyid[self._joints]
        if (model.jnt_type[self._joints] != HINGE).any() or (model.body_jntnum[bodies] > 1).any():
            raise InputError(f"Each link that carries '{model.body(tool).name}' may have one joint, a hinge.")
        self.addresses = model.jnt_qposadr[self._joints]  # In qpos, from the base outward.
        limited = model.jnt_limited[self._joints, None]
        self.limits_rad = np.where(limited, model.jnt_range[self._joints], [-1e9, 1e9])

    def solve(self, tool_to_world: np.ndarray, start_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (N, 4, 4) poses: the (N, joints) angles nearest to `start_rad`, and whether each pose was reached."""
        angles_rad = np.tile(np.asarray(start_rad, np.float64), (len(tool_to_world), 1))
        chain = self._tree, self._bodies, self._joints, self._joint_bodies, self.limits_rad, np.ones(len(self._joints))
        return angles_rad, solve(*chain, _TOLERANCE_M, np.ascontiguousarray(tool_to_world), angles_rad)


@kernel
def _eliminate(system: np.ndarray) -> None:
    """Solve a positive definite (6, 7) system in place. A call to LAPACK would cost several times as much."""
    for pivot in range(6):
        scale = 1 / system[pivot, pivot]
        for column in range(pivot, 7):
            system[pivot, column] *= scale
        for row in range(6):
            factor = system[row, pivot] * (row != pivot)
            for column in range(pivot, 7):
                system[row, column] -= factor * system[pivot, column]


@kernel
def fill_jacobian(
    tree: Tree,
    joints: np.ndarray,
    joint_bodies: np.ndarray,
    tool: int,
    poses: np.ndarray,
    jacobian: np.ndarray,
    lever_m: np.ndarray,
) -> None:
    """(6, joints) in metres a radian: the tool's shift, and its turn times `LEVER_M`. `lever_m` (3,) is scratch."""
    for link, joint in enumerate(joints):
        body = joint_bodies[link]
        for row in range(3):
            jacobian[3 + row, link], lever_m[row] = 0, poses[tool, row, 3] - poses[body, row, 3]
            for column in range(3):
                jacobian[3 + row, link] += poses[body, row, column] * tree.axis[joint, column] * LEVER_M
                lever_m[row] -= poses[body, row, column] * tree.anchor_m[joint, column]
        for row in range(3):
            after, last = (row + 1) % 3, (row + 2) % 3
            swing = jacobian[3 + after, link] * lever_m[last] - jacobian[3 + last, link] * lever_m[after]
            jacobian[row, link] = swing / LEVER_M


@kernel
def solve(
    tree: Tree,
    bodies: np.ndarray,
    joints: np.ndarray,
    joint_bodies: np.ndarray,
    limits_rad: np.ndarray,
    mobility: np.ndarray,
    tolerance_m: float,
    goals: np.ndarray,
    angles_rad: np.ndarray,
) -> np.ndarray:
    """Move each row of `angles_rad` to its goal, and say which got there. A joint of low `mobility` is spared."""
    qpos, poses, tool = tree.qpos0.copy(), np.empty((len(tree.parent), 4, 4)), bodies[-1]
    jacobian, system, step_rad = np.empty((6, len(joints))), np.empty((6, 7)), np.empty(len(joints))
    lever_m, reached = np.empty(3), np.zeros(len(goals), np.bool_)
    for index in range(len(goals)):
        for _ in range(_ITERATIONS):
            for link, joint in enumerate(joints):
                qpos[tree.address[joint]] = angles_rad[index, link]
            pose_bodies(tree, qpos, bodies, poses)
            error_m2 = alignment = 0.0
            for row in range(3):
                after, last, turn = (row + 1) % 3, (row + 2) % 3, 0.0
                for column in range(3):
                    turn += poses[tool, after, column] * goals[index, last, column]
                    turn -= poses[tool, last, column] * goals[index, after, column]
                    alignment += poses[tool, row, column] * goals[index, row, column]
                system[row, 6], system[3 + row, 6] = goals[index, row, 3] - poses[tool, row, 3], turn / 2 * LEVER_M
                error_m2 += system[row, 6] ** 2 + system[3 + row, 6] ** 2
            if math.sqrt(error_m2) < tolerance_m:
                reached[index] = alignment > 2  # The sine is 0 for half a turn too.
                break

            fill_jacobian(tree, joints, joint_bodies, tool, poses, jacobian, lever_m)
            for row in range(6):
                for column in range(6):
                    system[row, column] = _DAMPING * (row == column)
                    for link in range(len(joints)):
                        system[row, column] += jacobian[row, link] * jacobian[column, link] * mobility[link]
            _eliminate(system)
            largest_rad = _LARGEST_STEP_RAD
            for link in range(len(joints)):
                step_rad[link] = 0
                for row in range(6):
                    step_rad[link] += jacobian[row, link] * system[row, 6] * mobility[link]
                largest_rad = max(largest_rad, abs(step_rad[link]))
            for link in range(len(joints)):
                angle_rad = angles_rad[index, link] + step_rad[link] * _LARGEST_STEP_RAD / largest_rad
                angles_rad[index, link] = min(max(angle_rad, limits_rad[link, 0]), limits_rad[link, 1])
    return reached
