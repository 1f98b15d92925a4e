"""The only way in which a real arm moves: one control period at a time, each after all of the checks."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.arm import Arm, ArmState
from real2sim.core.devices import Camera, Frame
from real2sim.core.robot_file import RobotFile
from real2sim.core.scene import Scene
from real2sim.deploy.guard import GuardStop, require_finite, require_force, signals_interrupt, stopping
from real2sim.deploy.loop import Clock, sleep_until
from real2sim.deploy.touch import Touch
from real2sim.deploy.watch import CameraWatch

Confirm = Callable[[str], bool]  # Is shown a move in words, and says whether to make it.

_LAG_S = 0.2  # An arm may be behind by what it was sent in this time...
_BEHIND_S = 0.5  # ...and further behind for this long, while it is sent nothing new.
_TRACKING_RAD = math.radians(2)
_REST_S = 0.3
_FREE_AIR_M_PER_S = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Reading:
    """Checked, and in the scene's frame."""

    arm: ArmState  # As the arm gave it.
    tip_m: np.ndarray
    force_n: np.ndarray | None  # Tared.


def angle_rad(one: np.ndarray, other: np.ndarray) -> float:
    """Between the rotations of two poses."""
    return 2 * math.asin(min(1, float(np.linalg.norm(one[:3, :3] - other[:3, :3])) / math.sqrt(8)))


class GuardedArm:
    """Holds an arm to its robot file's workspace, speed and force, and to a live camera. Faults are raised.

    Whoever makes one has it in a `stopping` block, and calls `engage` first. Only `free_air` makes one for an arm that
    has passed no axis check.
    """

    def __init__(
        self,
        arm: Arm,
        camera: Camera,
        robot: RobotFile,
        scene: Scene,
        confirm: Confirm | None = None,
        clock: Clock = time,
    ) -> None:
        self.robot, self.scene, self.clock, self._arm, self._confirm = robot, scene, clock, arm, confirm
        self.camera = CameraWatch(camera, arm.origin, robot, clock)
        self.period_s, self.speed_m_per_s = 1 / scene.control_hz, robot.limits.speed_m_per_s
        self._most_force_n = min(robot.limits.force_n, scene.max_force_n)
        self._touch = Touch(robot, scene.skill, self._most_force_n)
        self.clear_m = self.floor_m = self._touch.clear_m  # The tip is sent to no z of the scene below `floor_m`.
        self.closed: bool | None = None  # What the fingers were last told.
        self.on_reading: Callable[[Reading], None] = lambda _: None  # It may stop the arm too.
        scene_to_base = robot.place.scene_to_base()
        self._axes, self._origin_m = scene_to_base[:3, :3], scene_to_base[:3, 3]
        self._at_origin, self._box_m = robot.flange_to_base(np.zeros(3)), np.array(robot.limits.workspace_m)
        self._sent: np.ndarray | None = None  # The flange's last commanded pose. None: wherever it is.
        self._recent: deque[tuple[float, float]] = deque(maxlen=math.ceil(_LAG_S / self.period_s))  # Length, angle.
        self._under_way: Iterator[None] = iter(())
        self._tare_n: np.ndarray | None = None
        self._due_s = self._read_s = -math.inf
        self._behind_s = 0.0

    @property
    def sent_tip_m(self) -> np.ndarray:
        """Where the tip was last sent, in the scene's frame."""
        return self._tip_m(self._sent_pose())

    def pose_at(self, tip_m: np.ndarray, yaw_rad: float = 0) -> np.ndarray:
        """As `RobotFile.flange_to_base`, which is too slow for each step."""
        pose = self.robot.flange_to_base(np.zeros(3), yaw_rad) if yaw_rad else self._at_origin.copy()
        pose[:3, 3] += self._axes @ tip_m
        return pose

    def is_at_floor(self) -> bool:
        return bool(self.sent_tip_m[2] <= self.floor_m + 1e-6)

    def nearest_allowed(self, flange_to_base: np.ndarray) -> np.ndarray:
        """That pose, shifted to within the limits."""
        pose, tip_m = flange_to_base.copy(), self._tip_m(flange_to_base)
        pose[:3, 3] += self._axes @ (self._allowed(tip_m) - tip_m)
        return pose

    def engage(self) -> Reading:
        """Take the arm over wherever it stands, which must be in free air, and tare its force. Nothing moves."""
        self._sent, self._tare_n = None, None
        self.camera.note_move(self.clock.monotonic(), moved=False)
        tip_m = self._read().tip_m
        if math.dist(tip_m, self._in_workspace(tip_m)) > self.robot.limits.tracking_error_m:
            raise GuardStop("workspace", "the tip is outside the robot file's workspace. Jog it inside")
        if tip_m[2] < self.clear_m:
            rise_mm = math.ceil(1000 * (self.clear_m - tip_m[2]))
            raise GuardStop("not_clear", f"the tool may be touching something. Jog it back by {rise_mm} mm or more")
        return self.tare()

    def tare(self) -> Reading:
        """Only for an arm that rests in free air."""
        self._tare_n = self.read().arm.force_n
        return self._read()

    def read(self) -> Reading:
        """Once the move under way is made."""
        for _ in self._under_way:
            pass
        sleep_until(self.clock, self._due_s)
        return self._read()

    def look(self) -> tuple[Frame, ArmState]:
        """A frame of the arm at rest, and its state then."""
        self.rest()
        return self.camera.read(), self.read().arm

    def move_to(self, flange_to_base: np.ndarray, close: bool | None = None) -> Reading:
        """A scripted move, with the tip on a straight line. One that would leave the limits is not begun."""
        self.read()
        require_finite(flange_to_base)
        goal_m = self._tip_m(flange_to_base)
        if math.dist(goal_m, self._allowed(goal_m)) > self.robot.limits.tracking_error_m:
            tip_m = (self._axes @ goal_m + self._origin_m).round(4).tolist()
            raise GuardStop("workspace", f"a move to {tip_m} would leave the workspace, or come too near the surface")
        self._begin(flange_to_base, close, seen=False)
        return self.read()

    def rest(self, seconds: float = _REST_S, close: bool | None = None) -> Reading:
        """Hold the pose that was last sent, for the arm, the fingers and the camera to catch up."""
        for _ in range(math.ceil(seconds / self.period_s - _ROUNDING)):
            self.read()
            self._begin(self._sent_pose(), close, seen=False)
        return self.read()

    def step(self, flange_to_base: np.ndarray, close: bool | None) -> None:
        """Start a move that was decided from the last frame. It is clamped to the limits, and `read` sees it out."""
        self.camera.require_fresh()
        self._begin(flange_to_base, close, seen=True)

    def stop(self) -> None:
        self._under_way, self._sent = iter(()), None
        self._arm.stop()

    def _sent_pose(self) -> np.ndarray:
        return self._read().arm.flange_to_base if self._sent is None else self._sent

    def _tip_m(self, flange_to_base: np.ndarray) -> np.ndarray:
        return (flange_to_base[:3, :3] @ self.robot.tip_m + flange_to_base[:3, 3] - self._origin_m) @ self._axes

    def _in_workspace(self, tip_m: np.ndarray) -> np.ndarray:
        in_base_m = self._axes @ tip_m + self._origin_m
        return tip_m + (in_base_m.clip(*self._box_m) - in_base_m) @ self._axes

    def _allowed(self, tip_m: np.ndarray) -> np.ndarray:
        """The nearest point in the workspace and above the floor. Where those two meet, it may be no move at all."""
        floor_m = min(self.floor_m, self.sent_tip_m[2])
        allowed_m = self._in_workspace(np.maximum(tip_m, (-np.inf, -np.inf, floor_m)))
        return allowed_m if allowed_m[2] >= floor_m - _ROUNDING else self.sent_tip_m

    def _read(self) -> Reading:
        state = self._arm.read()
        require_finite(state.flange_to_base, state.force_n, state.opening_m)
        force_n = None
        if self._tare_n is not None:
            if state.force_n is None:
                raise GuardStop("force", "the robot has stopped reporting its force")
            require_force(force_n := (state.force_n - self._tare_n) @ self._axes, self._most_force_n)
        if self._sent is None:
            self._sent, self._behind_s = state.flange_to_base.copy(), 0
        self._reading, self._read_s = Reading(state, self._tip_m(state.flange_to_base), force_n), self.clock.monotonic()
        self.on_reading(self._reading)
        return self._reading

    def _begin(self, goal: np.ndarray, close: bool | None, *, seen: bool) -> None:
        close, goal_m = None if close == self.closed else close, self._allowed(self._tip_m(goal))
        if self._confirm:
            move_mm, turn_deg = (
                1000 * self._axes @ (goal_m - self.sent_tip_m),
                math.degrees(angle_rad(goal, self._sent_pose())),
            )
            if close is not None or move_mm.round(2).any() or round(turn_deg, 2):
                fingers = "" if close is None else ", and close the fingers" if close else ", and open the fingers"
                words = "Move by x {:+.2f}, y {:+.2f}, z {:+.2f} mm in the base frame".format(*move_mm)
                if not self._confirm(f"{words}{f', turn by {turn_deg:.1f} degrees' * (turn_deg > 0.05)}{fingers}"):
                    raise GuardStop("declined", "a move was not confirmed")
                seen, self._read_s = False, -math.inf
        self._under_way = self._periods(goal, goal_m, close, seen)
        next(self._under_way)

    def _periods(self, goal: np.ndarray, goal_m: np.ndarray, close: bool | None, seen: bool) -> Iterator[None]:
        """Sends the commands of one move, and yields after each."""
        while True:
            if not seen:
                sleep_until(self.clock, self._due_s)
                self.camera.require_alive(self.period_s)
            fresh = self.clock.monotonic() - self._read_s < self.period_s
            reading, sent, seen = self._reading if fresh else self._read(), self._sent_pose(), False
            if self._is_behind(reading, sent):
                self._send(sent)
                yield
                continue
            pose, goal_m, arrives = self._next_pose(reading, sent, goal, goal_m)
            # Fingers open as a move begins and close as it ends, so that a slow arm has them round the object.
            if close is not None and (arrives or not close):
                self._arm.grip(close)
                self.closed, close = close, None
            self._send(pose)
            yield
            if arrives:
                return

    def _next_pose(
        self, reading: Reading, sent: np.ndarray, goal: np.ndarray, goal_m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """Also the goal for the tip from now on, and whether this pose is the move's last."""
        sent_m, most_m, pose = self._tip_m(sent), self.speed_m_per_s * self.period_s, goal.copy()
        periods = angle_rad(goal, sent) / (math.radians(self.robot.limits.turn_deg_per_s) * self.period_s)
        if periods > 1:
            turn_rad = Rotation.from_matrix(goal[:3, :3] @ sent[:3, :3].T).as_rotvec()
            pose[:3, :3] = Rotation.from_rotvec(turn_rad / periods).as_matrix() @ sent[:3, :3]
        next_m, goal_m = self._touch.plan(sent_m, goal_m, reading.tip_m, reading.force_n, most_m)
        allowed_m = self._allowed(next_m)
        if (length_m := math.dist(allowed_m, sent_m)) > most_m:  # It was stopped a little outside the workspace.
            allowed_m = sent_m + (allowed_m - sent_m) * most_m / length_m
        pose[:3, 3] = self._axes @ allowed_m + self._origin_m - pose[:3, :3] @ self.robot.tip_m
        ends = math.dist(next_m, goal_m) < _ROUNDING or length_m < _ROUNDING
        return pose, goal_m, ends and periods <= 1

    def _is_behind(self, reading: Reading, sent: np.ndarray) -> bool:
        error_m, error_rad = math.dist(reading.tip_m, self._tip_m(sent)), angle_rad(reading.arm.flange_to_base, sent)
        most_m = self.robot.limits.tracking_error_m + self._touch.give_m(reading.tip_m, reading.force_n)
        lag_m, lag_rad = map(sum, zip((0, 0), *self._recent, strict=True))
        behind = bool(error_m > most_m + lag_m or error_rad > _TRACKING_RAD + lag_rad)
        self._behind_s = self._behind_s + self.period_s if behind else 0
        if self._behind_s > _BEHIND_S + _ROUNDING:
            error = f"{1000 * error_m:.1f} mm and {math.degrees(error_rad):.1f} degrees"
            raise GuardStop("tracking", f"the arm stays {error} from where it was sent")
        return behind

    def _send(self, pose: np.ndarray) -> None:
        before = self._sent_pose()
        self._arm.move(pose, self.period_s)
        self._recent.append((math.dist(self._tip_m(pose), self._tip_m(before)), angle_rad(pose, before)))
        # The next command is due a period after this one, however late this one was. The rig has made it already.
        self._due_s = self.clock.monotonic() + (self._arm.origin != "rig") * self.period_s
        self._sent, self._read_s = pose, -math.inf
        self.camera.note_move(self._due_s, moved=self._recent[-1][0] > _ROUNDING)


@contextmanager
def free_air(
    arm: Arm, camera: Camera, robot: RobotFile, scene: Scene, confirm: Confirm | None = None, clock: Clock = time
) -> Iterator[GuardedArm]:
    """Slow moves that stay clear of the surface, for teaching: `move_to` and `look`. They need no axis check.

    The arm must stand in free air. It is stopped when the block ends, and every fault comes out as a GuardStop.
    """
    guarded = GuardedArm(arm, camera, robot, scene, confirm, clock)
    guarded.speed_m_per_s = min(guarded.speed_m_per_s, _FREE_AIR_M_PER_S)
    with signals_interrupt(), stopping(guarded.stop):
        guarded.engage()
        yield guarded
