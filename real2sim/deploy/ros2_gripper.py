"""The Robotiq 2F-85 over ROS 2. It is commanded and read as the angle of a knuckle, 0 being open."""

from typing import Any

import numpy as np

from real2sim.core.errors import InputError
from real2sim.deploy.ros2_file import GripperSettings
from real2sim.deploy.ros2_node import Node

_OPEN_M = 0.085
_LINK_M = 0.0376, 0.043  # From the knuckle to the finger's pivot when open: outward, and along the gripper.
_EMPTY_M = 0.003  # Fingers that come closer than this hold nothing.
_STILL_RAD = 0.005  # One step of its encoder is 0.0035.
_STALL_S = 0.15
_START_S = 0.6  # Fingers that have not moved yet may only be slow to start.


class Linkage:
    def __init__(self, closed_rad: float) -> None:
        self._angles_rad = np.linspace(0, closed_rad, 50)
        reach_m = _LINK_M[0] * np.cos(self._angles_rad) - _LINK_M[1] * np.sin(self._angles_rad)
        self._openings_m = _OPEN_M * (reach_m - reach_m[-1]) / (reach_m[0] - reach_m[-1])

    def opening_m(self, angle_rad: float) -> float:
        return float(np.interp(angle_rad, self._angles_rad, self._openings_m))

    def angle_rad(self, opening_m: float) -> float:
        return float(np.interp(-opening_m, -self._openings_m, self._angles_rad))


class Fingers:
    """Tells from the knuckle's angle alone whether the fingers hold something, which works with any controller."""

    def __init__(self, closed_rad: float) -> None:
        self._linkage, self.opening_m = Linkage(closed_rad), _OPEN_M
        self._closing = True  # They may have been closed on a peg before the run.
        self._rest_rad = self._stalls_at_s = self._seen_s = 0.0

    def command(self, close: bool, now_s: float) -> None:
        self._closing, self._stalls_at_s = close, now_s + _START_S

    def see(self, angle_rad: float, now_s: float) -> None:
        if abs(angle_rad - self._rest_rad) > _STILL_RAD:
            # Fingers that still open, from the command before, are about to turn round.
            self._stalls_at_s = now_s + (_STALL_S if angle_rad > self._rest_rad else _START_S)
            self._rest_rad = angle_rad
        self.opening_m, self._seen_s = self._linkage.opening_m(angle_rad), now_s

    @property
    def holding(self) -> bool:
        return self._closing and self._seen_s >= self._stalls_at_s and _EMPTY_M < self.opening_m < _OPEN_M - _EMPTY_M


class GripperLink:
    """Sends the knuckle's goal to a gripper action controller, or to a forward position controller."""

    def __init__(self, node: Node, settings: GripperSettings) -> None:
        self._settings = settings
        if settings.interface == "Float64MultiArray":
            from std_msgs.msg import Float64MultiArray

            self._kind: Any = Float64MultiArray
            self._publisher = node.ros.create_publisher(Float64MultiArray, settings.command, 1)
            return
        try:
            import control_msgs.action
            from rclpy.action import ActionClient

            self._kind = getattr(control_msgs.action, settings.interface)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"This ROS 2 has no action control_msgs/{settings.interface}. Install ros-$ROS_DISTRO-control-msgs, or "
                "change gripper.interface to what `ros2 action list -t` shows."
            ) from error
        self._client: Any = ActionClient(node.ros, self._kind, settings.command)

    def listeners(self) -> int:
        if self._settings.interface == "Float64MultiArray":
            return self._publisher.get_subscription_count()
        return int(self._client.server_is_ready())

    def send(self, close: bool) -> None:
        settings, angle_rad = self._settings, self._settings.closed_rad if close else 0.0
        if settings.interface == "Float64MultiArray":
            self._publisher.publish(self._kind(data=[angle_rad]))
            return
        goal = self._kind.Goal()
        if settings.interface == "GripperCommand":
            goal.command.position, goal.command.max_effort = angle_rad, settings.max_force_n
        else:
            goal.command.name, goal.command.position = [settings.joint], [angle_rad]
            goal.command.effort = [settings.max_force_n]
        self._client.send_goal_async(goal)
