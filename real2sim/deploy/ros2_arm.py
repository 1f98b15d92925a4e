"""An arm behind ROS 2 topics, for `--robot ros2:FILE.toml`."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from real2sim.core.arm import ArmLost, ArmRefused, ArmState
from real2sim.core.devices import Origin
from real2sim.core.errors import InputError
from real2sim.deploy.ros2_file import ArmFile
from real2sim.deploy.ros2_gripper import GripperLink
from real2sim.deploy.ros2_motion import TrajectorySender, TwistSender
from real2sim.deploy.ros2_node import DISCOVERY_S, Node, wait_until
from real2sim.deploy.ros2_readings import Readings
from real2sim.kinematics.chain import Trajectory

_FAREWELL_S = 0.5


class Ros2Arm:
    """An `Arm`. Opening it sends nothing."""

    def __init__(self, node: Node, file: ArmFile) -> None:
        settings = file.settings
        self._node, self._file = node, file
        self._gripper = GripperLink(node, settings.gripper) if settings.gripper else None
        self._readings = Readings(node, file)
        self.origin: Origin = "rig" if self._readings.is_rig else "camera"
        if settings.mode == "twist" and not self._readings.is_stamped:
            raise InputError(f"{settings.joint_states} has no stamps, which twists need. Use mode = 'trajectory'.")
        self._sender = (TwistSender if settings.mode == "twist" else TrajectorySender)(node, file, self._readings)
        self._listeners = {settings.command: self._sender.publisher.get_subscription_count}
        if settings.gripper and self._gripper:
            self._listeners[settings.gripper.command] = self._gripper.listeners
        for name, listeners in self._listeners.items():
            if not wait_until(listeners, DISCOVERY_S):
                raise InputError(
                    f"Nothing takes commands of this kind on {name}. Start the controller, or correct the command, "
                    f"mode or gripper.interface in {file.path}."
                )
        try:  # This also finds a wrong force link, and compiles the kernels, before anything moves.
            with suppress(ArmRefused):
                file.chain.gains_m(self._readings.last_angles()[0][None])
                self._plan(self.read().flange_to_base, 1)
        except ArmLost as error:
            raise InputError(f"The arm of {file.path} cannot be used: {error}. Check its driver.") from error

    def _plan(self, flange_to_base: np.ndarray, duration_s: float) -> Trajectory:
        file = self._file
        return file.chain.straight_move(self._sender.start_rad(), flange_to_base, duration_s, file.fastest_rad_s)

    def _check_listeners(self) -> None:
        for name, listeners in self._listeners.items():
            if not (count := listeners()):
                raise ArmLost(f"nothing takes commands on {name} any more")
            if count > 1 and self.origin == "rig":  # What is allowed on the rig must never reach a real controller.
                raise ArmLost(f"something besides the rig takes commands on {name}")

    def read(self) -> ArmState:
        return self._readings.state()

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        self._check_listeners()
        move, began_ns = self._plan(flange_to_base, duration_s), self._readings.rig_time_ns()
        self._sender.send(move)
        if self.origin == "rig":
            self._readings.await_rig(began_ns + 1)

    def grip(self, close: bool) -> None:
        if self._gripper is None or self._readings.fingers is None:
            raise ArmRefused(f"{self._file.path} has no [gripper]")
        self._check_listeners()
        began_ns = self._readings.rig_time_ns()
        self._readings.fingers.command(close, time.monotonic())
        self._gripper.send(close)
        if self.origin == "rig":
            self._readings.await_rig(began_ns + 1)

    def stop(self) -> None:
        with suppress(ArmLost, RuntimeError):  # rclpy raises the second once the link is closed.
            if self.origin == "rig":  # To a real controller, a hold at the rig's angles would be a jump.
                self._check_listeners()
                self._readings.angles_rad()
            self._sender.hold()

    def close(self) -> None:
        from rclpy.duration import Duration

        self.stop()
        self._sender.close()
        self._sender.publisher.wait_for_all_acked(Duration(seconds=_FAREWELL_S))  # Or the hold might never leave.
        self._node.close()


def open_ros2_arm(path: Path) -> Ros2Arm:
    """Waits until the arm's readings come and its controllers listen. Raises InputError."""
    file, node = ArmFile.read(path), Node("real2sim_arm")
    try:
        return Ros2Arm(node, file)
    except BaseException:
        node.close()
        raise
