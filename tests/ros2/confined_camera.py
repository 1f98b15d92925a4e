"""The camera against stand-in drivers."""

import array
import itertools
import struct
import time

import cv2
import numpy as np
import pytest
from peers import eventually, peer, stamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger

from real2sim.core.devices import CameraLost
from real2sim.core.errors import InputError
from real2sim.deploy import newest, ros2_camera
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.ros2_camera import open_ros2_camera


def raw(pixels, encoding):
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def colour(number, compressed=False):
    """Red is the frame's number."""
    bgr = np.full((24, 32, 3), (200, 100, number), np.uint8)
    if compressed:
        return CompressedImage(format="bgr8; png compressed bgr8", data=cv2.imencode(".png", bgr)[1].tobytes())
    return raw(bgr, "bgr8")


def depth(number, compressed=False):
    """So are the millimetres past a metre."""
    depth_mm = np.full((24, 32), 1000 + number, np.uint16)
    if compressed:
        content = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", depth_mm)[1].tobytes()
        return CompressedImage(format="16UC1; compressedDepth png", data=content)
    return raw(depth_mm, "16UC1")


class Stream:
    """Best effort. Depth is stamped a little after its colour, comes two frames late, and every third is lost."""

    def __init__(self, node, compressed=False, depth_lens="lens", depth_after_ns=3_000_000, delay_s=0.5):
        kind, self.stuck, stamps_ns = CompressedImage if compressed else Image, False, {}
        colours, depths = (node.ros.create_publisher(kind, name, qos_profile_sensor_data) for name in ("/rgb", "/z"))
        numbers = itertools.count()

        def publish():
            number = len(stamps_ns) - 1 if self.stuck else next(numbers)
            earliest_ns = stamps_ns.get(number - 1, 0) + 25_000_000
            stamp_ns = stamps_ns.setdefault(number, max(earliest_ns, time.time_ns() - round(delay_s * 1e9)))
            colours.publish(stamped(colour(number % 256, compressed), "lens", stamp_ns))
            if (late := number - 2) >= 0 and late % 3:
                depths.publish(stamped(depth(late % 256, compressed), depth_lens, stamps_ns[late] + depth_after_ns))

        node.ros.create_timer(0.03, publish)


@pytest.fixture
def node():
    with peer() as node:
        yield node


@pytest.mark.parametrize("compressed", [False, True])
def test_colour_gets_its_own_depth_and_the_age_of_its_stamp(node, compressed):
    Stream(node, compressed)
    with open_ros2_camera("ros2:/rgb,/z", timeout_s=30) as camera:
        frames = [(camera.read(), time.monotonic()) for _ in range(6)]
    for frame, read_s in frames:
        assert frame.rgb[0, 0, 1:].tolist() == [100, 200]
        assert frame.depth_m[0, 0] == pytest.approx(1 + frame.rgb[0, 0, 0] / 1000)
        assert 0.45 < read_s - frame.arrived_s < 30
        assert (frame.origin, frame.misalignment) == ("camera", "")
    assert (np.diff([frame.arrived_s for frame, _ in frames]) > 0).all()


def test_a_camera_with_its_own_clock_works_until_its_stamp_sticks(node):
    stream = Stream(node, delay_s=1e6)
    with open_camera("ros2:/rgb", rate_hz=10) as camera:
        frame = camera.read()
        assert frame.depth_m is None
        assert 0 <= time.monotonic() - frame.arrived_s < 30
        stream.stuck = True
        with pytest.raises(CameraLost, match="sent no frame"):
            for _ in range(9):
                camera.read()


def test_depth_from_another_lens_is_flagged_unless_vouched_for(node):
    Stream(node, depth_lens="infrared")
    for source, flagged in ("ros2:/rgb,/z", True), ("ros2:/rgb,/z,aligned", False):
        with open_ros2_camera(source, timeout_s=30) as camera:
            assert bool(camera.read().misalignment) == flagged


def test_wrong_topics_are_refused(node, monkeypatch):
    Stream(node)
    for source, message in ("ros2:/z", "holds depth"), ("ros2:/rgb,/rgb", "twice"):
        with pytest.raises(InputError, match=message), open_ros2_camera(source):
            pass
    monkeypatch.setattr(ros2_camera, "DISCOVERY_S", 1.5)
    with pytest.raises(InputError, match="one of these topics: /rgb, /z"), open_ros2_camera("ros2:/absent"):
        pass


def test_streams_that_never_pair_are_refused(node, monkeypatch):
    Stream(node, depth_after_ns=10**12)
    monkeypatch.setattr(newest, "FIRST_FRAME_TIMEOUT_S", 1.5)
    with pytest.raises(InputError, match="never within"), open_ros2_camera("ros2:/rgb,/z"):
        pass


def test_a_zivid_is_triggered_for_each_frame(node):
    colours, depths = (node.ros.create_publisher(Image, name, 1) for name in ("/color/image_color", "/depth/image"))
    zivid = {"captures": 0, "works": True}

    def capture(_, response):
        zivid["captures"] += 1
        depth_m, stamp_ns = np.full((600, 800), 0.7, np.float32), time.time_ns()
        depth_m[0, 0] = np.nan
        colours.publish(stamped(raw(np.full((600, 800, 4), zivid["captures"], np.uint8), "rgba8"), "z", stamp_ns))
        depths.publish(stamped(raw(depth_m, "32FC1"), "z", stamp_ns))
        response.success, response.message = zivid["works"], "no settings"
        return response

    node.ros.create_service(Trigger, "/capture", capture)
    with open_ros2_camera("ros2:zivid") as camera:
        eventually(colours.get_subscription_count)
        for _ in range(3):
            frame = camera.read()
            assert frame.rgb[0, 0].tolist() == [zivid["captures"]] * 3
            assert frame.depth_m[0, :2].tolist() == [0, np.float32(0.7)]
        zivid["works"] = False
        with pytest.raises(CameraLost, match="no settings"):
            camera.read()
