"""A camera behind ROS 2 topics, for `--camera ros2:COLOUR[,DEPTH][,capture=SERVICE][,aligned]`."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from real2sim.core.devices import Camera, CameraLost, Frame, Origin
from real2sim.core.errors import InputError
from real2sim.deploy.newest import FRAME_TIMEOUT_S, NewestFrame
from real2sim.deploy.ros2_node import (
    DISCOVERY_S,
    RIG,
    RIG_CAPTURE,
    RIG_TIMEOUT_S,
    Node,
    PeerClock,
    Service,
    checked_name,
    stamp_ns,
    wait_until,
)
from real2sim.frames.names import says_aligned
from real2sim.frames.ros_images import kind_of, message_depth_m, message_rgb

_KNOWN_DRIVERS = {
    "realsense": "/camera/camera/color/image_raw,/camera/camera/aligned_depth_to_color/image_raw",
    "zivid": "/color/image_color,/depth/image,capture=/capture",
}
_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_PAIR_GAP_NS = 17_000_000  # Half a frame at 30 Hz.
_UNPAIRED_KEPT = 8  # Depth may be this many frames behind colour, or the other way round.
_LONGEST_DELAY_S = 2.0  # A stamp that seems older, or from the future, is taken to be by another clock.
_CAPTURE_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class ImageTopics:
    colour: str
    depth: str | None
    capture: str | None  # A `std_srvs/Trigger` service that takes one picture.
    aligned: bool  # The user vouches that depth shares the colour's view.

    @classmethod
    def parse(cls, source: str) -> Self:
        text = source.removeprefix("ros2:").strip()
        parts = [part.strip() for part in _KNOWN_DRIVERS.get(text, text).split(",")]
        captures = [part.removeprefix("capture=") for part in parts if part.startswith("capture=")]
        topics = [part for part in parts if part != "aligned" and not part.startswith("capture=")]
        try:
            if not text or len(topics) not in (1, 2) or len(captures) > 1:
                raise ValueError(
                    "Write ros2:COLOUR_TOPIC[,DEPTH_TOPIC][,capture=SERVICE], ros2:realsense or ros2:zivid."
                )
            colour, *depth = map(checked_name, topics)
            if colour in depth:
                raise ValueError("It names one topic twice.")
            return cls(
                colour, depth[0] if depth else None, checked_name(captures[0]) if captures else None, "aligned" in parts
            )
        except ValueError as error:
            raise InputError(f"Cannot use the camera '{source[:200]}'. {error}") from error


@dataclass(frozen=True)
class _Picture:
    message: Any
    stamp_ns: int  # Or the time at which it was heard, if it has none.
    heard_s: float
    taken_s: float

    def fields(self) -> SimpleNamespace:
        """As `ros_images` takes them, with no copy of the pixels."""
        fields = {name: getattr(self.message, name) for name in self.message.get_fields_and_field_types()}
        return SimpleNamespace(**fields | {"data": np.frombuffer(self.message.data, np.uint8)})


class Ros2Camera:
    def __init__(self, node: Node, topics: ImageTopics, timeout_s: float, depth_scale_m: float | None) -> None:
        self._topics, self._depth_scale_m = topics, depth_scale_m
        self._newest = NewestFrame(f"camera {topics.colour}", timeout_s)
        self._unpaired = {
            name: deque[_Picture](maxlen=_UNPAIRED_KEPT) for name in (topics.colour, topics.depth) if name
        }
        self._clocks = {name: PeerClock() for name in self._unpaired}
        self._paired_ns: int | None = None
        self._is_rig: bool | None = None
        self._opened, self._triggered_s, self._rig_wanted_ns = False, -math.inf, 0
        for name in self._unpaired:
            self._subscribe(node, name)
        self._trigger = Service(node, topics.capture) if topics.capture else None
        self._await_first()
        self.origin: Origin = "rig" if self._is_rig else "camera"
        if self._is_rig:  # Its time stands still, so it takes a picture when asked.
            self._trigger, self._newest.origin = Service(node, RIG_CAPTURE), "rig"
        if self._trigger:
            self._newest.timeout_s = max(timeout_s, _CAPTURE_TIMEOUT_S)
        self._opened = True

    def _subscribe(self, node: Node, topic: str) -> None:
        from rclpy.qos import ReliabilityPolicy
        from sensor_msgs.msg import CompressedImage, Image

        def publishers() -> list[Any]:
            return [found for found in node.ros.get_publishers_info_by_topic(topic) if found.topic_type in _TYPES]

        wait_until(publishers, DISCOVERY_S)
        if not (found := publishers()):
            raise InputError(
                f"Nothing publishes images on {topic}. Start the camera's driver, or name one of these topics: "
                f"{node.topics(*_TYPES)}."
            )
        kind, hear = Image if found[0].topic_type == _TYPES[0] else CompressedImage, partial(self._hear, topic)
        if self._topics.capture and all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in found):
            node.ros.create_subscription(kind, topic, hear, 1)  # No next frame would make up for a lost packet.
        else:
            node.subscribe(kind, topic, hear)

    def _await_first(self) -> None:
        try:
            if self._trigger:
                # A driver sends only to the subscribers that it knows of, and it may not know of us yet.
                self._call(self._trigger)
                if not wait_until(lambda: self._paired_ns is not None, FRAME_TIMEOUT_S):
                    self._call(self._trigger)
            self._newest.read()
        except CameraLost as error:
            if len(self._unpaired) == 2 and all(self._unpaired.values()):
                raise InputError(
                    f"The stamps on {self._topics.colour} and {self._topics.depth} are never within "
                    f"{_PAIR_GAP_NS / 1e6:g} ms of each other. Have the driver synchronise them."
                ) from error
            silent = " and ".join(name for name, pictures in self._unpaired.items() if not pictures)
            raise InputError(
                f"No image came on {silent}: {error}. A camera that must be triggered needs ,capture=SERVICE."
            ) from error

    def _hear(self, topic: str, message: Any) -> None:
        heard_s, is_rig, stamp = time.monotonic(), message.header.frame_id == RIG, stamp_ns(message)
        if self._is_rig not in (None, is_rig):
            self._newest.fail("is published by both the rig and another camera")
        self._is_rig, taken_s = is_rig, heard_s
        if not is_rig:
            taken_s = self._clocks[topic].place_s(stamp, heard_s)
            if 0 < (delay_s := time.time() - stamp / 1e9) < _LONGEST_DELAY_S:
                taken_s = min(taken_s, heard_s - delay_s)
        picture = _Picture(message, stamp or round(heard_s * 1e9), heard_s, taken_s)
        self._unpaired[topic].append(picture)
        pair = []
        for pictures in self._unpaired.values():
            nearest = min(reversed(pictures), key=lambda other: abs(other.stamp_ns - picture.stamp_ns), default=None)
            if nearest is None or abs(nearest.stamp_ns - picture.stamp_ns) > (0 if is_rig else _PAIR_GAP_NS):
                return
            pair.append(nearest)
        for pictures, paired in zip(self._unpaired.values(), pair, strict=True):
            while pictures.popleft() is not paired:
                pass
        if pair[0].stamp_ns != self._paired_ns:  # A driver that is stuck repeats its stamp.
            self._paired_ns = pair[0].stamp_ns
            self._newest.put(partial(self._frame, *pair))

    def _frame(self, colour: _Picture, depth: _Picture | None = None) -> Frame | None:
        if colour.stamp_ns < self._rig_wanted_ns or colour.heard_s < self._triggered_s:
            return None
        try:
            return self._decode(colour, depth)
        except InputError:
            if self._opened:  # One damaged frame is passed over.
                return None
            raise

    def _decode(self, colour: _Picture, depth: _Picture | None) -> Frame:
        topics, name = self._topics, self._newest.name
        if kind_of(topics.colour, colour_fields := colour.fields()) == "depth":
            raise InputError(f"{topics.colour} holds depth. Name the colour topic first.")
        rgb = message_rgb(topics.colour, colour_fields, None)
        if depth is None or topics.depth is None:
            return Frame(rgb, None, name, arrived_s=colour.taken_s)
        if kind_of("depth", depth_fields := depth.fields()) != "depth":
            raise InputError(f"{topics.depth} holds no depth. Name a topic of 16UC1, 32FC1 or compressedDepth images.")
        depth_m, misalignment = message_depth_m(topics.depth, depth_fields, self._depth_scale_m), ""
        if colour.message.header.frame_id != depth.message.header.frame_id and not (
            topics.aligned or says_aligned(topics.depth)
        ):
            misalignment = (
                f"{topics.depth} seems to come from another lens than {topics.colour}. Name the aligned depth topic. "
                "If this one is aligned all the same, add ,aligned to --camera."
            )
        return Frame(rgb, depth_m, name, misalignment=misalignment, arrived_s=min(colour.taken_s, depth.taken_s))

    def _call(self, trigger: Service) -> str:
        try:
            return trigger.call(RIG_TIMEOUT_S if self._is_rig else _CAPTURE_TIMEOUT_S)
        except ConnectionError as error:
            raise CameraLost(str(error)) from error

    def read(self) -> Frame:
        if self._trigger:
            self._triggered_s = time.monotonic()
            answer = self._call(self._trigger)
            self._rig_wanted_ns = int(answer) if self._is_rig else 0
        return self._newest.read()


@contextmanager
def open_ros2_camera(
    source: str, timeout_s: float = FRAME_TIMEOUT_S, depth_scale_m: float | None = None
) -> Iterator[Camera]:
    """Waits for a first frame. Raises InputError.

    :param source: ros2:COLOUR[,DEPTH][,capture=SERVICE][,aligned], ros2:realsense or ros2:zivid.
    :param timeout_s: how long `read` waits for a new frame. A triggered camera gets at least 10 s.
    :param depth_scale_m: for a driver whose integer depth is not in millimetres.
    """
    topics = ImageTopics.parse(source)
    with closing(Node("real2sim_camera")) as node:
        yield Ros2Camera(node, topics, timeout_s, depth_scale_m)
