"""ROS 1 and ROS 2 bags, read without ROS."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.clip import Job, NoImages, wants_depth
from real2sim.frames.names import longest_gap_s, says_aligned
from real2sim.frames.ros_images import kind_of, message_depth_m, message_rgb
from real2sim.frames.streams import choose_streams

BAG_SUFFIXES = {".bag", ".db3", ".mcap"}
_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def is_bag_folder(files: list[str]) -> bool:
    """A ROS 2 bag, which may be split over several files."""
    return "metadata.yaml" in files and any(name.removesuffix(".zstd").endswith((".db3", ".mcap")) for name in files)


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError as error:
        raise InputError(f"{path} is a ROS bag, and reading one needs: pip install rosbags") from error
    try:
        # Bags from before Iron hold no message definitions. The image messages are the same in every release.
        with AnyReader([Path(path)], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield reader
    except InputError:
        raise
    except Exception as error:  # Each storage format and each decompressor has errors of its own.
        raise InputError(
            f"{path} is truncated or not a bag ({error}). Copy it again. If its recorder was killed, repair it with "
            "rosbag reindex, ros2 bag reindex or mcap recover."
        ) from error


def _messages(reader: Any, topic: str, first: int = 0, stride: int = 1) -> Iterator[tuple[float, Any]]:
    """Each with the time at which it was taken, or else the time at which it was recorded."""
    connections = [connection for connection in reader.connections if connection.topic == topic]
    for connection, recorded_ns, content in islice(reader.messages(connections), first, None, stride):
        message = reader.deserialize(content, connection.msgtype)
        stamp = message.header.stamp if hasattr(message, "header") else None
        yield (stamp and stamp.sec + stamp.nanosec / 1e9) or recorded_ns / 1e9, message


class Bag:
    """One colour topic. Each of its frames gets the depth that is nearest in time."""

    def __init__(self, path: str, choice: str, depth_scale_m: float | None) -> None:
        self.path, self._depth_scale_m = path, depth_scale_m
        self.misalignment = ""  # Equal sizes do not prove that depth and colour share a view.
        with _opened(path) as reader:
            topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}
            images = [name for name, topic in topics.items() if topic.msgtype in _IMAGE_TYPES]
            firsts = {name: next(_messages(reader, name))[1] for name in images}
            self.kinds = {name: kind_of(name, message) for name, message in firsts.items()}
            if set(self.kinds.values()) <= {"depth"}:
                listed = "".join(f"\n  {name} ({t.msgtype}, {t.msgcount} messages)" for name, t in topics.items())
                raise NoImages(f"{path} has no colour image topic. Record the camera's too. It has:{listed or ' none'}")
            self.colour, self.depth = choose_streams(path, self.kinds, choice)
            self._count = topics[self.colour].msgcount
            if self.depth:
                self._gap_s = longest_gap_s([taken_s for taken_s, _ in islice(_messages(reader, self.depth), 9)])
                # The RealSense SDK records the sensor's own unit, which is not a millimetre on a D405 or an L515.
                unit = self.depth.rsplit("/", 3)[0] + "/option/Depth Units/value"
                if depth_scale_m is None and unit in topics:
                    self._depth_scale_m = next(_messages(reader, unit))[1].data
                apart = unit in topics or firsts[self.depth].header.frame_id != firsts[self.colour].header.frame_id
                if apart and not says_aligned(self.depth) and "," not in choice:
                    self.misalignment = (
                        f"{self.depth} in {path} seems to come from another lens than {self.colour}. "
                        f"If it is aligned all the same, name both: {path}@{self.colour},{self.depth}"
                    )

    def __len__(self) -> int:
        return self._count

    def _depths(self, topic: str) -> Iterator[tuple[float, Any]]:
        with _opened(self.path) as reader:  # Its own reader, since a reader has one place in its file.
            yield from _messages(reader, topic)

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        depths = chain(self._depths(self.depth) if self.depth and wants_depth(needed) else (), repeat((math.inf, None)))
        before, after = (-math.inf, None), next(depths)
        with _opened(self.path) as reader:
            for number, (taken_s, colour) in enumerate(_messages(reader, self.colour, first, stride)):
                while after[0] < taken_s:
                    before, after = after, next(depths)
                depth_s, depth = before if taken_s - before[0] < after[0] - taken_s else after
                depth = depth if depth and abs(depth_s - taken_s) <= self._gap_s else None
                yield functools.partial(self._frame, first + number * stride, colour, depth, needed)

    def _frame(self, index: int, colour: Any, depth: Any, needed: ImageFormat | None) -> Frame:
        name = f"{self.path}, frame {index}"
        if depth is None:
            return Frame(message_rgb(name, colour, needed), None, name)
        depth_m = message_depth_m(f"The depth of {name}", depth, self._depth_scale_m)
        return Frame(message_rgb(name, colour, None), depth_m, name, misalignment=self.misalignment)
