"""A real arm and a live camera, reduced to what the guard can see of them, on a clock that only `sleep` advances."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.arm import ArmState
from real2sim.core.devices import Decision, Frame
from real2sim.core.robot_file import Limits, Place, Pose, RobotFile
from real2sim.deploy.cycle_skills import make_cycle
from real2sim.deploy.guarded_arm import GuardedArm
from real2sim.rig.arm import TIP_M


@dataclass
class Clock:
    now_s: float = 100.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds


@dataclass
class NoiseCamera:
    clock: object
    origin: str = "camera"
    frozen: bool = False
    age_s: float = 0
    count: int = 0

    def read(self):
        self.count += not self.frozen
        rgb = np.random.default_rng(self.count).integers(256, size=(8, 8, 3), dtype=np.uint8)
        return Frame(rgb, arrived_s=self.clock.monotonic() - self.age_s)


@dataclass
class PerfectArm:
    """It is wherever it was last sent, unless it is stuck. `log` has the time, name and value of each command."""

    clock: Clock
    pose: np.ndarray
    origin: str = "camera"
    force_n: np.ndarray | None = field(default_factory=lambda: np.array([3.0, -80, 5]))  # Untared.
    holding: bool = False
    stuck: bool = False
    log: list = field(default_factory=list)

    def read(self):
        return ArmState(self.pose, self.force_n, 0.085, self.holding)

    def move(self, flange_to_base, duration_s):
        self.log.append((self.clock.monotonic(), "move", flange_to_base.copy()))
        self.pose = self.pose if self.stuck else flange_to_base

    def grip(self, close):
        self.log.append((self.clock.monotonic(), "grip", close))

    def stop(self):
        self.log.append((self.clock.monotonic(), "stop", None))

    def close(self):
        pass

    def sent(self, name):
        return [value for _, kind, value in self.log if kind == name]


def tips_m(poses, tip_m=TIP_M):
    return np.array([pose[:3, :3] @ tip_m + pose[:3, 3] for pose in poses])


def taught(scene, seed=0, *, limits=None, **changes):
    """A checked robot file for a scene that lies anyhow in the base frame, with a tool that is turned anyhow."""
    scene_turn, tool_turn = Rotation.random(2, rng=seed)
    origin_m, (x_axis, _, z_axis) = np.array([0.4, -0.2, 0.3]), scene_turn.as_matrix().T
    start_m = origin_m + scene_turn.apply(scene.skill.resting_state().tip_m)
    values = {
        "arm": "tcp://127.0.0.1:1",
        "origin": "camera",
        "scene": scene.name,
        "tip_m": TIP_M,
        "place": Place(origin_m=origin_m, insertion_axis=-z_axis, x_axis=x_axis),
        "start": Pose(position_m=start_m - tool_turn.apply(TIP_M), quaternion_xyzw=tool_turn.as_quat()),
        "limits": Limits(**{"workspace_m": (start_m - 0.3, start_m + 0.3)} | (limits or {})),
    }
    return RobotFile(**values | changes).with_passed_check(scene, 0.1)


def taught_rig(scene, rig, **changes):
    limits = {"workspace_m": ((0.1, -0.4, 0), (1, 0.6, 0.6)), "force_n": scene.max_force_n, "speed_m_per_s": 0.25}
    return taught(scene, origin="rig", place=rig.place(), start=rig.start(), limits=limits, **changes)


def real_cell(scene, robot=None, confirm=None):
    """The cycle, its arm and its camera."""
    robot, clock = robot or taught(scene), Clock()
    arm, camera = PerfectArm(clock, robot.start.matrix()), NoiseCamera(clock)
    return make_cycle(GuardedArm(arm, camera, robot, scene, confirm, clock)), arm, camera


def always(*action, sees_target=True):
    return lambda frame, state: Decision(np.array(action, float), sees_target=sees_target)
