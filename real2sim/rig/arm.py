"""The rig as a real cell presents itself: an `Arm` in a base frame of its own, and a live camera with a delay."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, cast

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.arm import ArmRefused, ArmState
from real2sim.core.camera import rigid_transforms
from real2sim.core.devices import Command, Frame, Origin
from real2sim.core.robot_file import Place, Pose
from real2sim.core.scene import Scene
from real2sim.rig.cell import Rig
from real2sim.sim.grasp import GraspWorld
from real2sim.sim.insertion import InsertionWorld

STIFF_N_PER_M = 100_000
_STIFF_MASS_KG = 20  # What an arm that stiff has in motion.
TIP_M = (0.004, -0.006, 0.16)  # In the flange's frame, whose z points along the tool.
_WORK_IN_BASE_M = (0.59, 0.1, 0.03)  # The hole, or the middle of the area. An iiwa 14 moves freely all round it.
_SCENE_TURN = Rotation.from_euler("xz", [6, 195], degrees=True)  # No axis of the scene is one of the base.
_FLANGE_IN_SCENE = Rotation.from_euler("yz", [180, -90], degrees=True)
_WEIGHT_N, _DRIFT_N = np.array([0, 0, -12.0]), 2.0  # The force sensor feels the tool, and its zero drifts.
_MOST_TILT_RAD = np.radians(1)
_LONGEST_MOVE_S = 10
_QUIET_S, _IDLE_S = 0.015, 0.2  # Of wall time: a frame waits for a run of moves to end, or repeats with no move.


@dataclass(frozen=True)
class Build:
    """How the rig's arm and camera differ from one cell to the next."""

    camera_delay_s: float = 0.1  # Rounded to control periods.
    stiff: bool = False  # It gives way 1 mm to 100 N, and its joints do not show even that.
    force_sensor: bool = True
    slip_force_n: float | None = None  # A peg that is pushed harder slides up in the fingers.


def _stiffen(model: mujoco.MjModel) -> None:
    model.dof_armature[:3] = _STIFF_MASS_KG
    model.actuator_gainprm[:3, 0] = STIFF_N_PER_M
    model.actuator_biasprm[:3, 1:3] = -STIFF_N_PER_M, -2 * np.sqrt(STIFF_N_PER_M * _STIFF_MASS_KG)
    mujoco.mj_setConst(model, mujoco.MjData(model))


class RigArm:
    """Time passes in `move` alone. Any thread may call any method. Episodes start as those of `Rig` do.

    The tool stays upright, and turns only where the skill does.
    """

    origin: Origin = "rig"

    def __init__(self, scene: Scene, seed: int, episode_seed: int = 0, build: Build | None = None) -> None:
        self._scene, self._build, self._rig = scene, build or Build(), Rig(scene, seed, episode_seed)
        self.world = cast(GraspWorld | InsertionWorld, self._rig.world)
        self._rng, self._lock = np.random.default_rng([seed, episode_seed, 2]), threading.RLock()
        if self._build.stiff:
            for family in self.world.families:
                for model in family:
                    _stiffen(model)
        work_m = np.append(scene.skill.resting_state().tip_m[:2], scene.skill.surface_m)
        self._origin_m = _WORK_IN_BASE_M - _SCENE_TURN.apply(work_m)
        delay = round(self._build.camera_delay_s * scene.control_hz)
        self.camera = RigCamera(self._rig, delay, np.random.default_rng([seed, episode_seed, 3]))
        self.reset()

    def place(self) -> Place:
        """What a person would teach. Like theirs, it is up to 2 mm off to the side."""
        x_axis, _, z_axis = _SCENE_TURN.as_matrix().T
        return Place(origin_m=self._origin_m.tolist(), insertion_axis=(-z_axis).tolist(), x_axis=x_axis.tolist())

    def start(self) -> Pose:
        return Pose.at(self.flange_to_base(self._scene.skill.resting_state().tip_m))

    def flange_to_base(self, tip_in_scene_m: np.ndarray, yaw_rad: float = 0) -> np.ndarray:
        turn = _SCENE_TURN * Rotation.from_rotvec([0, 0, yaw_rad]) * _FLANGE_IN_SCENE
        position_m = self._origin_m + _SCENE_TURN.apply(tip_in_scene_m) - turn.apply(TIP_M)
        return rigid_transforms(turn.as_rotvec()[None], position_m[None])[0]

    def reset(self) -> None:
        """The next episode: a new peg or object, and the arm put at a new start."""
        with self._lock:
            self._rig.reset()
            self._bias_n = _WEIGHT_N + self._rng.uniform(-_DRIFT_N, _DRIFT_N, 3)
            self._close: bool | None = None
            self._yaw_rad = self._peak_force_n = self._slipped_m = 0.0
            self._succeeded_once = False
            self._joints_m = self._rig.state().tip_m
            self.camera.show(self._rig.body_to_world(), at_once=True)

    def jog(self, tip_in_scene_m: np.ndarray) -> None:
        """In place of a pendant. The tool is put there at once, and pushes nothing aside."""
        with self._lock:
            self._rig.stop()
            self.world.tip_m[0] += tip_in_scene_m - self._rig.state().tip_m
            self.world.target_m[0] = self.world.tip_m[0]
            self._joints_m = self._rig.state().tip_m
            self.camera.show(self._rig.body_to_world(), at_once=True)

    def tool(self) -> dict[str, Any]:
        """What a person would read from its drawing."""
        skill = type(self._scene.skill).__name__.lower()
        return {"tip_m": TIP_M, "compliant_wrist": not self._build.stiff, "skill": skill}

    def truth(self) -> dict[str, Any]:
        """For scoring only. `succeeded` is how it stands now, and the rest is since `reset`."""
        with self._lock:
            succeeded, clean = self._rig.outcome()
            return {
                "succeeded": succeeded,
                "succeeded_once": self._succeeded_once,
                "clean": clean,
                "peak_force_n": self._peak_force_n,
                "slipped_m": self._slipped_m,
            }

    def read(self) -> ArmState:
        with self._lock:
            state, build = self._rig.state(), self._build
            pose = self.flange_to_base(self._joints_m if build.stiff else state.tip_m, float(state.yaw_rad))
            force_n = _SCENE_TURN.apply(state.force_n) + self._bias_n if build.force_sensor else None
            if isinstance(self.world, InsertionWorld):
                return ArmState(pose, force_n, None, self._close is not False)
            return ArmState(pose, force_n, float(state.opening_m), bool(state.holding))

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        if not (np.isfinite(flange_to_base).all() and 0 < duration_s <= _LONGEST_MOVE_S):
            raise ArmRefused(f"a move needs a finite pose, and a duration of up to {_LONGEST_MOVE_S} s")
        tip_m = _SCENE_TURN.apply((flange_to_base @ [*TIP_M, 1])[:3] - self._origin_m, inverse=True)
        turn = _SCENE_TURN.inv() * Rotation.from_matrix(flange_to_base[:3, :3]) * _FLANGE_IN_SCENE.inv()
        wanted_rad, most_rad = turn.as_rotvec(), self._scene.skill.turn_limits_rad()[1]
        yaw_rad = float(np.clip(wanted_rad[2], -most_rad, most_rad))
        if np.linalg.norm(wanted_rad - [0, 0, yaw_rad]) > _MOST_TILT_RAD:
            raise ArmRefused("the rig's tool cannot turn that way")
        longest_m = 0.8 * self._scene.skill.give_m if isinstance(self.world, InsertionWorld) else math.inf
        with self._lock:
            for left in range(max(1, round(duration_s * self._scene.control_hz)), 0, -1):
                move_m, turn_rad = (tip_m - self._rig.heading_m()) / left, (yaw_rad - self._yaw_rad) / left
                # The wrist's travel bounds a move of the physics. An arm is faster than that on its way to the start.
                pieces = math.ceil(np.abs(move_m).max() / longest_m) or 1
                for _ in range(pieces):
                    self._advance(move_m / pieces, turn_rad / pieces)
                self.camera.show(self._rig.body_to_world())

    def _advance(self, displacement_m: np.ndarray, turn_rad: float) -> None:
        world, slip_force_n = self.world, self._build.slip_force_n
        self._rig.move(Command(displacement_m, turn_rad, self._close))
        self._yaw_rad += turn_rad
        self._succeeded_once |= self._rig.outcome()[0]
        self._peak_force_n = max(self._peak_force_n, float(world.peak_force_n[0]))
        if isinstance(world, InsertionWorld) and slip_force_n and (excess_n := world.force_n[0, 2] - slip_force_n) > 0:
            slip_m = float(excess_n / world.families[0][0].actuator_gainprm[2, 0])
            world.grip_error_m[0, 2] += slip_m
            world.target_m[0, 2] += slip_m
            world.force_n[0, 2] = slip_force_n
            self._slipped_m += slip_m
        self._joints_m = self._rig.state().tip_m + world.target_m[0] - world.tip_m[0]

    def grip(self, close: bool) -> None:
        self._close = close

    def stop(self) -> None:
        with self._lock:
            self._rig.stop()

    def close(self) -> None:
        """There is no link."""


class RigCamera:
    """A frame shows the cell as it was `delay` control periods before the last move ended, and never an older one."""

    origin: Origin = "rig"

    def __init__(self, rig: Rig, delay: int, rng: np.random.Generator) -> None:
        self._rig, self._rng, self._changed = rig, rng, threading.Condition()
        self._history: deque[np.ndarray] = deque(maxlen=delay + 1)
        self._traced: np.ndarray | None = None

    def show(self, body_to_world: np.ndarray, *, at_once: bool = False) -> None:
        with self._changed:
            if at_once:
                self._history.clear()
            self._history.append(body_to_world)
            self._changed.notify_all()

    def read(self) -> Frame:
        """Waits for a move. With none for a while, it gives the last picture with new noise, as a live camera does."""
        with self._changed:
            self._changed.wait_for(lambda: self._history[0] is not self._traced, _IDLE_S)
        while True:
            with self._changed:
                while self._changed.wait(_QUIET_S):
                    pass
                shown = self._history[0]
            if shown is not self._traced:
                self._light, self._traced = self._rig.trace(shown, self._rng), shown
            frame = self._rig.sensor.expose(*self._light, self._rng)
            with self._changed:
                if self._history[0] is shown:
                    return replace(frame, arrived_s=time.monotonic())
