"""What the ROS 2 arm, camera and rig server share: a node, and the reading of its peers' stamps."""

import itertools
import math
import os
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from real2sim.core.errors import InputError

# The rig puts this in the `frame_id` of its joint states and images, and offers its own services under this name.
RIG = "real2sim_rig"
RIG_SYNC, RIG_CAPTURE = f"/{RIG}/sync", f"/{RIG}/capture"  # Each answers with the stamp of what it published.
RIG_TIMEOUT_S = 20.0  # Its time stands still while it works, so slowness is no danger.
DISCOVERY_S = 10.0
_CLOCK_DRIFT = 0.001
_node_numbers = itertools.count()


class Node:
    """An `rclpy` node, `ros`, whose callbacks run on a thread. It shares no state with a user's own nodes."""

    def __init__(self, name: str, *, spin: bool = True) -> None:
        try:
            import rclpy
            from rclpy.executors import SingleThreadedExecutor
        except ImportError as error:
            raise InputError(
                f"ROS 2 cannot be loaded ({error}). Run: source /opt/ros/DISTRO/setup.bash, and use the Python version "
                "of that installation."
            ) from error
        self._context = rclpy.Context()
        # Unlike `rclpy.init`, it leaves Ctrl-C alone, so a hold can still be sent after it.
        self._context.init(args=[])
        self.ros = rclpy.create_node(
            f"{name}_{os.getpid()}_{next(_node_numbers)}",
            context=self._context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.ros)
        self._closing = False
        self._bell = self.ros.create_guard_condition(lambda: None)  # Only a callback makes `spin_once` return.
        self._thread = threading.Thread(target=self._spin, daemon=True)
        if spin:
            self.spin()

    def spin(self) -> None:
        self._thread.start()

    def _spin(self) -> None:
        while not self._closing:
            self._executor.spin_once()

    def subscribe(self, kind: type, topic: str, callback: Callable[[Any], None], depth: int = 1) -> None:
        """Best effort, since that hears reliable publishers too."""
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        self.ros.create_subscription(
            kind, topic, callback, QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        )

    def topics(self, *kinds: str) -> str:
        """A list for an error, of what is published in these types."""
        found = self.ros.get_topic_names_and_types()
        names = [name for name, types in found if set(types) & set(kinds) and self.ros.count_publishers(name)]
        return ", ".join(sorted(names)) or "none (check ROS_DOMAIN_ID)"

    def close(self) -> None:
        self._closing = True
        self._bell.trigger()
        if self._thread.is_alive():
            self._thread.join()
        self._executor.shutdown()
        self.ros.destroy_node()
        self._context.shutdown()


class Service:
    """A `std_srvs/Trigger` client."""

    def __init__(self, node: Node, name: str) -> None:
        from std_srvs.srv import Trigger

        self.name, self._request = name, Trigger.Request()
        self._client: Any = node.ros.create_client(Trigger, name)

    def call(self, timeout_s: float) -> str:
        """The answer's text. Raises ConnectionError."""
        if not wait_until(self._client.service_is_ready, min(timeout_s, DISCOVERY_S)):
            raise ConnectionError(f"nothing offers the service {self.name}")
        answered, future = threading.Event(), self._client.call_async(self._request)
        future.add_done_callback(lambda _: answered.set())
        if not answered.wait(timeout_s):
            self._client.remove_pending_request(future)
            raise ConnectionError(f"{self.name} gave no answer in {timeout_s:g} s")
        if not future.result().success:
            raise ConnectionError(f"{self.name} failed: {future.result().message}")
        return future.result().message


def checked_name(name: str) -> str:
    """Of a topic, service or action, from the root. Raises ValueError."""
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", whole := "/" + name.removeprefix("/"), re.ASCII) or len(whole) > 200:
        raise ValueError(f"'{name[:200]}' is no ROS name. Write it like /camera/image_raw.")
    return whole


def wait_until(condition: Callable[[], object], timeout_s: float) -> bool:
    """For discovery, which has no callback in every release."""
    deadline_s = time.monotonic() + timeout_s
    while not (met := bool(condition())) and time.monotonic() < deadline_s:
        time.sleep(0.02)
    return met


def to_ns(time_or_duration: Any) -> int:
    return time_or_duration.sec * 10**9 + time_or_duration.nanosec


def stamp_ns(message: Any) -> int:
    return to_ns(message.header.stamp)


def set_ns(time_or_duration: Any, nanoseconds: int) -> None:
    time_or_duration.sec, time_or_duration.nanosec = divmod(nanoseconds, 10**9)


class PeerClock:
    """Places a peer's stamps on `time.monotonic`, though its clock may be set differently.

    The promptest message so far counts as undelayed. So a queue that builds up, or a stamp that sticks, shows as age.
    """

    def __init__(self) -> None:
        self._offset_s, self._heard_s = math.inf, 0.0

    def place_s(self, stamp_ns: int, heard_s: float) -> float:
        if not stamp_ns:  # Not stamped.
            return heard_s
        drifted_s = self._offset_s + _CLOCK_DRIFT * (heard_s - self._heard_s)
        self._offset_s, self._heard_s = min(drifted_s, heard_s - stamp_ns / 1e9), heard_s
        return stamp_ns / 1e9 + self._offset_s

    def stamp_ns(self, monotonic_s: float) -> int:
        """The inverse, once a stamp has been placed. It errs early."""
        return round((monotonic_s - self._offset_s) * 1e9)
