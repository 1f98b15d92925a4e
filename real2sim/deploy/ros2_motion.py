"""The two ways to send a move: to a joint trajectory controller, or as twists to MoveIt Servo."""

import math
import threading
import time
from typing import Any

import numpy as np

from real2sim.deploy.ros2_file import ArmFile
from real2sim.deploy.ros2_node import Node, set_ns
from real2sim.deploy.ros2_readings import Readings
from real2sim.kinematics.chain import Trajectory, shift_and_turn

_HOLD_S = 0.1  # To come to rest.
_PROMPT_S = 0.03  # Over this long an arm hardly moves, so a reading says where it is.
_ASTRAY_RAD, _PAUSE_S = 0.01, 0.5  # Beyond either, something else may have moved the arm.
_TWIST_PERIOD_S = 0.02


class TrajectorySender:
    def __init__(self, node: Node, file: ArmFile, readings: Readings) -> None:
        from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

        self._message, self._point = JointTrajectory, JointTrajectoryPoint
        self._joints, self._readings = file.joints, readings
        # Only the newest is kept, so that a link that comes back delivers the hold and no old move.
        self.publisher = node.ros.create_publisher(JointTrajectory, file.settings.command, 1)
        self._sent: tuple[Trajectory, float] | None = None

    def _publish(self, times_s: np.ndarray, angles_rad: np.ndarray, speeds_rad_s: np.ndarray) -> None:
        points = []
        for time_s, angles, speeds in zip(times_s.tolist(), angles_rad.tolist(), speeds_rad_s.tolist(), strict=True):
            points.append(self._point(positions=angles, velocities=speeds))
            set_ns(points[-1].time_from_start, round(time_s * 1e9))
        # A stamp of 0 means now, whatever the controller's clock says.
        self.publisher.publish(self._message(joint_names=self._joints, points=points))

    def _planned_rad(self, move: Trajectory, after_s: float) -> np.ndarray:
        after_s = math.inf if self._readings.is_rig else after_s
        return np.array([np.interp(after_s, move.times_s, joint) for joint in move.angles_rad.T])

    def start_rad(self) -> np.ndarray:
        """A run of moves goes on from the setpoint: starting where a lagging arm is would jerk it back each time."""
        measured_rad = self._readings.angles_rad()
        if self._sent is None:
            return measured_rad
        move, after_s = self._sent[0], time.monotonic() - self._sent[1]
        setpoint_rad = self._planned_rad(move, after_s)
        follows = np.abs(setpoint_rad - measured_rad).max() < _ASTRAY_RAD + np.ptp(move.angles_rad, axis=0).max()
        return setpoint_rad if follows and after_s < move.times_s[-1] + _PAUSE_S else measured_rad

    def send(self, move: Trajectory) -> None:
        self._sent = move, time.monotonic()
        self._publish(move.times_s[1:], move.angles_rad[1:], move.speeds_rad_s[1:])  # It starts from its own state.

    def hold(self) -> None:
        """The controller ignores an empty message, so this is a trajectory to where the arm is."""
        if self._sent is None:
            return
        (move, sent_s), (angles_rad, taken_s), now_s = self._sent, self._readings.last_angles(), time.monotonic()
        if now_s - taken_s > _PROMPT_S:  # An old reading would send the arm back. It has gone on along the move since.
            angles_rad = (
                angles_rad + self._planned_rad(move, now_s - sent_s) - self._planned_rad(move, taken_s - sent_s)
            )
        self._publish(np.array([_HOLD_S]), angles_rad[None], np.zeros((1, len(angles_rad))))
        self._sent = None

    def close(self) -> None:
        """It runs nothing."""


class TwistSender:
    """Repeats a move's twist until its time is up, and then sends a zero one, whether or not anyone calls again."""

    def __init__(self, node: Node, file: ArmFile, readings: Readings) -> None:
        from geometry_msgs.msg import TwistStamped

        self._message, self._file, self._readings = TwistStamped, file, readings
        self.publisher = node.ros.create_publisher(TwistStamped, file.settings.command, 2)
        self._changed = threading.Condition()
        self._twist, self._ends_s, self._closing = np.zeros(6), math.inf, False
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def _publish(self, twist: np.ndarray, stamp_ns: int) -> None:
        message: Any = self._message()
        message.header.frame_id, linear, angular = self._file.settings.base, message.twist.linear, message.twist.angular
        linear.x, linear.y, linear.z, angular.x, angular.y, angular.z = twist.tolist()
        set_ns(message.header.stamp, stamp_ns)
        self.publisher.publish(message)

    def _publish_now(self) -> None:
        if (now_s := time.monotonic()) >= self._ends_s:
            self._twist, self._ends_s = np.zeros(6), math.inf
        # Servo halts when a stamp is older than its timeout. So twists are stamped by the arm's clock, and the last
        # ones are backdated: they run out with the move even if this process is killed.
        stamp_s = min(now_s, self._ends_s + _TWIST_PERIOD_S - self._file.settings.servo_timeout_s)
        self._publish(self._twist, self._readings.arm_clock.stamp_ns(stamp_s))

    def _repeat(self) -> None:
        with self._changed:
            while not self._closing:
                left_s = self._ends_s - time.monotonic()
                woken = self._changed.wait(None if left_s == math.inf else min(left_s, _TWIST_PERIOD_S))
                if not woken and self._ends_s < math.inf:
                    self._publish_now()

    def start_rad(self) -> np.ndarray:
        """Servo may scale a twist down, so only a reading says where the arm has got to."""
        return self._readings.angles_rad()

    def send(self, move: Trajectory) -> None:
        start, goal = (self._file.chain.flange_to_base(angles_rad) for angles_rad in move.angles_rad[[0, -1]])
        twist = np.concatenate(shift_and_turn(start, goal)) / (duration_s := float(move.times_s[-1]))
        if self._readings.is_rig:
            self._publish(twist, now_ns := self._readings.rig_time_ns())
            self._publish(np.zeros(6), now_ns + round(duration_s * 1e9))
            return
        with self._changed:
            self._twist, self._ends_s = twist, time.monotonic() + duration_s
            self._publish_now()
            self._changed.notify()

    def hold(self) -> None:
        with self._changed:
            self._ends_s, readings = math.inf, self._readings
            now_ns = readings.rig_time_ns() if readings.is_rig else readings.arm_clock.stamp_ns(time.monotonic())
            self._publish(np.zeros(6), now_ns)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
