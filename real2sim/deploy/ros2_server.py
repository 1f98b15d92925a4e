"""Presents an `Arm` and a `Camera` in simulated time as a ROS 2 robot, to this computer alone."""

import array
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from real2sim.core.arm import Arm, ArmRefused
from real2sim.core.devices import Camera
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.deploy.ros2_camera import ImageTopics
from real2sim.deploy.ros2_file import ArmFile
from real2sim.deploy.ros2_gripper import Linkage
from real2sim.deploy.ros2_node import RIG, RIG_CAPTURE, RIG_SYNC, Node, set_ns, stamp_ns, to_ns, wait_until
from real2sim.kinematics.chain import Chain, moved

IIWA_14 = Path(__file__).with_name("iiwa14.toml")
_IIWA_BENT_RAD = 0, 0.6, 0, -1.4, 0, 1.1, 0
_LOCAL_DISCOVERY = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "ROS_LOCALHOST_ONLY": "1"}
_LISTEN_S = 1.0  # For a real robot on the same topics.
_REPEAT_S = 0.2  # For clients that have just come, or have lost a message.


def rejection(message: Any, joints: list[str], now_ns: int) -> str | None:
    """Why ros2_control's joint trajectory controller, as it is set by default, would ignore this trajectory."""
    times_ns = [to_ns(point.time_from_start) for point in message.points]
    if sorted(message.joint_names) != sorted(joints):
        return "its joints are not the controller's"
    if not times_ns:
        return "it has no points"
    for point in message.points:
        if len(point.positions) != len(joints) or {len(point.velocities), len(point.accelerations)} - {0, len(joints)}:
            return "a point lacks a value for each joint"
    if (np.diff(times_ns) <= 0).any():
        return "its times do not rise"
    if stamp_ns(message) and stamp_ns(message) + times_ns[-1] < now_ns:
        return "it ends in the past"
    if (np.abs(message.points[-1].velocities) > np.finfo(np.float32).eps).any():
        return "it does not end at rest"
    return None


def _reaching_rad(chain: Chain, near_rad: np.ndarray, flange_to_base: np.ndarray) -> np.ndarray | None:
    """Near those angles if it can be, which it may not after a reset. None: the pose is out of reach."""
    others_rad = np.random.default_rng(0).uniform(-2, 2, (50, len(near_rad)))
    for start_rad in (near_rad, np.resize(_IIWA_BENT_RAD, len(near_rad)), *others_rad):
        with suppress(ArmRefused):
            return chain.reach(np.clip(start_rad, *chain.limits_rad.T), flange_to_base)
    return None


def _offer(node: Node, name: str, answer: Callable[[], object]) -> None:
    from std_srvs.srv import Trigger

    def respond(_: Any, response: Any) -> Any:
        try:
            response.success, response.message = True, str(answer())
        except InputError as error:  # Raised from here, it would end the node's thread.
            response.success, response.message = False, str(error).removesuffix(".")
        return response

    node.ros.create_service(Trigger, name, respond)


class _Controllers:
    """The stamp is the simulated time. It rises with every change of the readings, if only by a nanosecond."""

    def __init__(self, node: Node, arm: Arm, file: ArmFile) -> None:
        from geometry_msgs.msg import TwistStamped, WrenchStamped
        from sensor_msgs.msg import JointState
        from std_msgs.msg import Float64MultiArray
        from trajectory_msgs.msg import JointTrajectory

        settings, self._arm, self._file = file.settings, arm, file
        self._joint_state, self._wrench = JointState, WrenchStamped
        self._publishers = {topic: node.ros.create_publisher(JointState, topic, 5) for topic in file.joint_topics}
        if settings.force:
            self._publishers[settings.force.topic] = node.ros.create_publisher(WrenchStamped, settings.force.topic, 5)
        self.now_ns, self._twist, self._twist_ns = 0, np.zeros(6), 0
        self._angles_rad = np.resize(_IIWA_BENT_RAD, len(file.joints))
        self._sync()
        if settings.mode == "twist":
            node.ros.create_subscription(TwistStamped, settings.command, self._hear_twist, 10)
        else:
            node.ros.create_subscription(JointTrajectory, settings.command, self._hear_trajectory, 10)
        if settings.gripper:
            node.ros.create_subscription(Float64MultiArray, settings.gripper.command, self._hear_grip, 10)
        node.ros.create_timer(_REPEAT_S, self._publish)
        _offer(node, RIG_SYNC, self._sync)

    def _sync(self) -> int:
        """A client asks for this before each reading, and so learns that the joints no longer show the rig's pose."""
        self._tick()
        if not self._in_reach:
            raise InputError(
                f"The served arm cannot reach the rig's tool, at {self._arm.read().flange_to_base[:3, 3].round(2)} m. "
                "Run `real2sim reset-rig`, or serve this scene with --over tcp."
            )
        return self.now_ns

    def _tick(self, duration_ns: int = 1) -> None:
        state, chain, settings = self._arm.read(), self._file.chain, self._file.settings
        angles_rad = _reaching_rad(chain, self._angles_rad, state.flange_to_base)
        self._in_reach = angles_rad is not None
        self._angles_rad = self._angles_rad if angles_rad is None else angles_rad
        joints = self._joint_state(name=self._file.joints, position=self._angles_rad.tolist())
        self._messages = [(settings.joint_states, joints)]
        if gripper := settings.gripper:
            angle_rad = 0.0 if state.opening_m is None else Linkage(gripper.closed_rad).angle_rad(state.opening_m)
            effort = gripper.max_force_n * bool(state.holding)
            fingers = self._joint_state(name=[gripper.joint], position=[angle_rad], effort=[float(effort)])
            self._messages.append((gripper.joint_states or settings.joint_states, fingers))
        for _, message in self._messages:
            message.header.frame_id = RIG
        if (force := settings.force) and state.force_n is not None:
            wrench, link = self._wrench(), force.link or settings.flange
            force_n = state.force_n @ chain.link_to_base(link, self._angles_rad)[:3, :3] * (-1 if force.negate else 1)
            wrench.wrench.force.x, wrench.wrench.force.y, wrench.wrench.force.z = force_n.tolist()
            wrench.header.frame_id = link
            self._messages.append((force.topic, wrench))
        self.now_ns += duration_ns
        self._publish()

    def _publish(self) -> None:
        for topic, message in self._messages:
            set_ns(message.header.stamp, self.now_ns)
            self._publishers[topic].publish(message)

    def _move(self, flange_to_base: np.ndarray, duration_ns: int) -> None:
        try:
            self._arm.move(flange_to_base, duration_ns / 1e9)
        except ArmRefused as error:  # Like a real controller, it has no way to reply.
            say(f"The rig did not follow a command: {error}.")
            duration_ns = 1
        self._tick(duration_ns)

    def _hear_trajectory(self, message: Any) -> None:
        if reason := rejection(message, self._file.joints, self.now_ns):
            say(f"The rig ignored a trajectory: {reason}.")
            return
        last = message.points[-1]
        goal_rad = np.array(last.positions)[[message.joint_names.index(name) for name in self._file.joints]]
        if len(message.points) == 1 and np.allclose(goal_rad, self._angles_rad, rtol=0, atol=1e-6):
            self._arm.stop()
            return
        lower, upper = self._file.chain.limits_rad.T
        if not ((lower <= goal_rad) & (goal_rad <= upper)).all():
            say("The rig ignored a trajectory: it ends outside the joints' limits.")
            return
        self._angles_rad = goal_rad  # So that the elbow is where it was sent.
        self._move(self._file.chain.flange_to_base(goal_rad), max(1, to_ns(last.time_from_start)))

    def _hear_twist(self, message: Any) -> None:
        """A twist acts from its stamp to that of the next."""
        parts = message.twist.linear, message.twist.angular
        twist, duration_ns = self._twist, stamp_ns(message) - self._twist_ns
        self._twist, self._twist_ns = np.array([getattr(p, axis) for p in parts for axis in "xyz"]), stamp_ns(message)
        if not np.isfinite(self._twist).all():
            self._twist = np.zeros(6)
        if duration_ns > 0 and self._twist_ns > self.now_ns:
            start = self._file.chain.flange_to_base(self._angles_rad)
            self._move(moved(start, twist[:3], twist[3:], np.array([duration_ns / 1e9]))[0], duration_ns)
        elif not self._twist.any():
            self._arm.stop()

    def _hear_grip(self, message: Any) -> None:
        if (gripper := self._file.settings.gripper) and len(message.data) == 1:
            self._arm.grip(message.data[0] > gripper.closed_rad / 2)
            self._tick()


class _Images:
    """A picture costs time to trace, so one is taken only when asked for."""

    def __init__(self, node: Node, camera: Camera, topics: ImageTopics, controllers: _Controllers) -> None:
        from sensor_msgs.msg import Image

        self._camera, self._controllers, self._image, self._stamp_ns = camera, controllers, Image, 0
        self._publishers = [node.ros.create_publisher(Image, name, 1) for name in (topics.colour, topics.depth) if name]
        self._capture()
        self.has_depth = len(self._messages) == 2
        node.ros.create_timer(_REPEAT_S, self._publish)
        for name in {RIG_CAPTURE, topics.capture or RIG_CAPTURE}:
            _offer(node, name, self._capture)

    def _capture(self) -> int:
        if (frame := self._camera.read()) is None:
            raise InputError("The camera to serve has no more frames.")
        self._stamp_ns, self._messages = max(self._stamp_ns + 1, self._controllers.now_ns), []
        for pixels, encoding, kind in (frame.rgb, "rgb8", "u1"), (frame.depth_m, "32FC1", "<f4"):
            if pixels is not None:
                data, (height, width) = array.array("B", pixels.astype(kind).tobytes()), pixels.shape[:2]
                message = self._image(
                    height=height, width=width, encoding=encoding, step=len(data) // height, data=data
                )
                message.header.frame_id = RIG
                set_ns(message.header.stamp, self._stamp_ns)
                self._messages.append(message)
        self._publish()
        return self._stamp_ns

    def _publish(self) -> None:
        for publisher, message in zip(self._publishers, self._messages, strict=False):
            publisher.publish(message)


def _local_node() -> Node:
    """ROS takes the range of its discovery from the environment alone, as a context starts."""
    before = dict(os.environ)
    os.environ.update(_LOCAL_DISCOVERY)
    try:
        return Node(RIG, spin=False)
    finally:
        for key in _LOCAL_DISCOVERY:
            del os.environ[key]
        os.environ.update(before)


@contextmanager
def serve_ros2(
    arm: Arm,
    camera: Camera,
    extras: Mapping[str, Callable[[], str]] | None = None,
    path: Path = IIWA_14,
    source: str = "ros2:realsense",
) -> Iterator[tuple[str, str]]:
    """Yields the values for --robot and --camera. Raises InputError, also if a robot is on these topics already.

    :param arm: in simulated time, and of origin "rig". It and the camera are called from one other thread.
    :param extras: as for `serve_arm`. "RESET" becomes the `std_srvs/Trigger` service /real2sim_rig/reset.
    :param path: the file of `--robot ros2:FILE`, whose arm and topics are played. By default an iiwa 14.
    :param source: the value of `--camera` whose topics are played. Depth is served if the camera has it.
    """
    if arm.origin != "rig" or camera.origin != "rig":
        raise InputError("Only the rig can be served over ROS 2, since it declares itself as that.")
    file, topics = ArmFile.read(path), ImageTopics.parse(source)
    if (gripper := file.settings.gripper) and gripper.interface != "Float64MultiArray":
        raise InputError(f"The rig offers no gripper action. In {path}, set gripper.interface = 'Float64MultiArray'.")
    with closing(_local_node()) as node:

        def taken() -> list[str]:
            published = [name for name in (*file.joint_topics, topics.colour) if node.ros.count_publishers(name)]
            return published + [file.settings.command] * node.ros.count_subscribers(file.settings.command)

        if wait_until(taken, _LISTEN_S):
            raise InputError(
                f"{', '.join(taken())} is in use, perhaps by a real robot. Stop that, or set another ROS_DOMAIN_ID."
            )
        images = _Images(node, camera, topics, _Controllers(node, arm, file))
        for verb, answer in (extras or {}).items():
            _offer(node, f"/{RIG}/{verb.lower()}", answer)
        node.spin()
        yield f"ros2:{path}", source if images.has_depth or not topics.depth else f"ros2:{topics.colour}"
