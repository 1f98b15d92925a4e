"""A real arm from its base to its flange: where it is, and how its joints make a straight move."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.arm import ArmRefused
from real2sim.core.errors import InputError
from real2sim.core.schema import suggestion
from real2sim.kinematics.arm import LEVER_M, fill_jacobian, solve
from real2sim.kinematics.description import Joint, read_links
from real2sim.kinematics.tree import HINGE, Tree

_TOLERANCE_M = 1e-8
_MARGIN_RAD = math.radians(2)  # Controllers fault a little before the limit.
_SPARED_WITHIN_RAD = math.radians(35)  # From here on, the other joints take over from one that nears its limit.
_LEAST_GAIN_M = 0.02  # Tool travel for a radian, in the worst direction. Below it the arm counts as singular.
_POINT_SPACING_M = 0.005
_RAMP = 0.25  # The part of a move's time spent speeding up, and again slowing down.


@dataclass(frozen=True)
class Trajectory:
    """Its first point is the start, at time 0. It starts and ends at rest."""

    times_s: np.ndarray  # (N,)
    angles_rad: np.ndarray  # (N, joints)
    speeds_rad_s: np.ndarray  # (N, joints)


def shift_and_turn(start: np.ndarray, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From one (4, 4) pose to another: metres, and a rotation vector, both along the base's axes."""
    return goal[:3, 3] - start[:3, 3], Rotation.from_matrix(goal[:3, :3] @ start[:3, :3].T).as_rotvec()


def moved(start: np.ndarray, shift_m: np.ndarray, turn_rad: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """(N, 4, 4): the poses after these (N,) parts of a shift and a turn."""
    poses = np.tile(start, (len(parts), 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(np.outer(parts, turn_rad)).as_matrix() @ start[:3, :3]
    poses[:, :3, 3] += np.outer(parts, shift_m)
    return poses


class Chain:
    """The hinges between the links `base` and `flange` of a URDF or MJCF file, from the base outward."""

    def __init__(self, path: Path, base: str, flange: str) -> None:
        self._path, self._links = path, read_links(path)
        (root, base_to_root), (link, to_link) = self._carrier(base), self._carrier(flange)
        self._carriers, placements, joints = [link], [to_link], list[Joint]()
        while link != root:
            joint, parent = self._links[link].joint, self._links[link].parent
            if joint is None or parent is None or len(joints) > len(self._links):
                raise InputError(f"In {path}, '{base}' does not carry '{flange}'. Correct base or flange.")
            if not joint.is_hinge:
                raise InputError(
                    f"'{joint.name}' in {path} is no hinge of its own. Choose a base and flange without it."
                )
            carrier, parent_to_carrier = self._carrier(parent)
            placements.insert(0, parent_to_carrier @ self._links[link].link_to_parent)
            joints.insert(0, joint)
            self._carriers.insert(0, link := carrier)
        if len(joints) < 6:
            raise InputError(f"{path} has {len(joints)} joints from '{base}' to '{flange}'. An arm needs 6 or more.")
        self._root_to_base = np.linalg.inv(base_to_root)
        placements[0] = self._root_to_base @ placements[0]
        self.names = [joint.name for joint in joints]
        self.speeds_rad_s = [joint.speed_rad_s for joint in joints]
        self.limits_rad = np.clip([joint.limits_rad for joint in joints], -1e9, 1e9)

        # Body 0 is the base, each joint has one, and the flange is the last.
        self._joints, self._bodies = np.arange(len(joints)), np.arange(1, len(joints) + 2)
        self._tree = Tree(
            parent=np.r_[0, self._bodies - 1].astype(np.int32),
            body_to_parent=np.array([np.eye(4), *placements]),
            first_joint=np.r_[0, self._joints, len(joints), len(joints)],
            kind=np.full(len(joints), HINGE, np.int32),
            address=self._joints.astype(np.int32),
            axis=np.array([joint.axis for joint in joints]),
            anchor_m=np.array([joint.anchor_m for joint in joints]),
            qpos0=np.array([joint.reference_rad for joint in joints]),
        )
        self._joint_bodies = self._bodies[:-1].astype(np.int32)

    def _carrier(self, name: str) -> tuple[str, np.ndarray]:
        """The nearest link above that has a joint, or else the root, and where the link `name` sits on it."""
        if name not in self._links:
            named = (known for known in self._links if not known.startswith("#"))
            raise InputError(f"{self._path} has no link '{name}'. {suggestion(name, named)}")
        to_carrier = np.eye(4)
        for _ in self._links:
            link = self._links[name]
            if link.joint or link.parent is None:
                return name, to_carrier
            name, to_carrier = link.parent, link.link_to_parent @ to_carrier
        raise InputError(f"The links of {self._path} form a loop at '{name}'. Correct its joints.")

    def flange_to_base(self, angles_rad: np.ndarray) -> np.ndarray:
        return self._tree.body_to_world(angles_rad[None])[0, -1]

    def link_to_base(self, name: str, angles_rad: np.ndarray) -> np.ndarray:
        """(4, 4), for any link that is fixed to the arm or to its base."""
        carrier, to_carrier = self._carrier(name)
        if carrier not in self._carriers:
            raise InputError(f"In {self._path}, '{name}' moves with a joint that is not the arm's. Name a fixed link.")
        body = self._carriers.index(carrier)
        return (self._tree.body_to_world(angles_rad[None])[0, body] if body else self._root_to_base) @ to_carrier

    def gains_m(self, angles_rad: np.ndarray) -> np.ndarray:
        """For (N, joints): the Jacobian's smallest singular value, which is 0 at a singularity."""
        jacobians, scratch = np.empty((len(angles_rad), 6, len(self.names))), np.empty(3)
        for poses, jacobian in zip(self._tree.body_to_world(angles_rad), jacobians, strict=True):
            fill_jacobian(self._tree, self._joints, self._joint_bodies, self._bodies[-1], poses, jacobian, scratch)
        return np.linalg.svd(jacobians, compute_uv=False)[:, -1]

    def reach(self, start_rad: np.ndarray, flange_to_base: np.ndarray) -> np.ndarray:
        """The angles for a pose near that of `start_rad`. Raises ArmRefused.

        A joint that nears its limit is spared, and one that leaves it is not. So an arm with joints to spare works
        its way from its limits, and yet its elbow never moves while the flange stands still.
        """
        lower, upper = self.limits_rad.T
        # A joint that is already inside the margin may come out.
        lower, upper = np.minimum(lower + _MARGIN_RAD, start_rad), np.maximum(upper - _MARGIN_RAD, start_rad)
        arm = self._tree, self._bodies, self._joints, self._joint_bodies, np.column_stack([lower, upper])
        goals, angles_rad = np.ascontiguousarray(flange_to_base[None]), start_rad[None].copy()
        reached = solve(*arm, np.ones(len(start_rad)), _TOLERANCE_M, goals, angles_rad)[0]
        room_rad = np.where(angles_rad[0] > start_rad, upper - start_rad, start_rad - lower)
        if room_rad.min() < _SPARED_WITHIN_RAD:
            mobility, spared_rad = np.clip(room_rad / _SPARED_WITHIN_RAD, 0.1, 1) ** 2, start_rad[None].copy()
            if solve(*arm, mobility, _TOLERANCE_M, goals, spared_rad)[0]:
                return spared_rad[0]
        if reached:
            return angles_rad[0]
        if (stuck := (angles_rad[0] <= lower) | (angles_rad[0] >= upper)).any():
            joint = int(stuck.argmax())
            raise ArmRefused(
                f"{self.names[joint]} would reach its limit at {np.degrees(angles_rad[0, joint]):.0f} degrees"
            )
        raise ArmRefused("the pose is out of reach, or the way to it passes a singularity")

    def straight_move(
        self, start_rad: np.ndarray, flange_to_base: np.ndarray, duration_s: float, fastest_rad_s: np.ndarray
    ) -> Trajectory:
        """Raises ArmRefused for a joint, speed or singularity limit."""
        if not (np.isfinite(flange_to_base).all() and 0 < duration_s < math.inf):
            raise ArmRefused("the pose or the duration is not a usable number")
        start = self.flange_to_base(start_rad)
        shift_m, turn_rad = shift_and_turn(start, flange_to_base)
        length_m = min(math.hypot(*shift_m, *turn_rad * LEVER_M), 10)
        # A point ends each ramp, so that a controller's cubic splines follow the ramps exactly.
        times = np.linspace(0, 1, 4 * max(1, math.ceil(length_m / _POINT_SPACING_M / 4)) + 1)
        paces = np.minimum(np.minimum(times, 1 - times) / _RAMP, 1) / (1 - _RAMP)
        parts = np.r_[0, np.cumsum((paces[1:] + paces[:-1]) / 2 * times[1])]
        path = [start_rad]
        for pose in moved(start, shift_m, turn_rad, parts[1:]):
            path.append(self.reach(path[-1], pose))
        angles_rad = np.array(path)

        gains_m = self.gains_m(angles_rad)
        if gains_m.min() < min(_LEAST_GAIN_M, gains_m[0] - 1e-6):  # From near a singularity it may move away.
            raise ArmRefused("the move comes too near a singularity")
        speeds_rad_s = np.gradient(angles_rad, parts, axis=0) * paces[:, None] / duration_s
        between_rad_s = np.diff(angles_rad, axis=0) / (times[1] * duration_s)
        needed_rad_s = np.abs(np.vstack([speeds_rad_s, between_rad_s])).max(axis=0)
        if needed_rad_s[joint := int((needed_rad_s / fastest_rad_s).argmax())] > fastest_rad_s[joint]:
            raise ArmRefused(
                f"{self.names[joint]} would turn at {np.degrees(needed_rad_s[joint]):.0f} degrees a second, and may at "
                f"{np.degrees(fastest_rad_s[joint]):.0f}. Lower the robot file's speed limits"
            )
        return Trajectory(times * duration_s, angles_rad, speeds_rad_s)
