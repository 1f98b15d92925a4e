import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from real2sim.core.capture import CaptureSettings, Locks
from real2sim.core.devices import CameraLost, Frame
from real2sim.core.errors import InputError
from real2sim.deploy import locks
from real2sim.deploy.cameras import locks_of, open_camera
from real2sim.deploy.newest import NewestFrame
from real2sim.frames.recording import RecordingWriter
from real2sim.frames.source import open_frames

AUTO_EXPOSURE, EXPOSURE = cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_EXPOSURE
AUTO_WB, WB = cv2.CAP_PROP_AUTO_WB, cv2.CAP_PROP_WB_TEMPERATURE
WIDTH, HEIGHT = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT


def numbered(number):
    return Frame(np.full((2, 2, 3), number, np.uint8))


def test_only_the_newest_frame_is_read_and_never_twice():
    rng, newest, number = np.random.default_rng(0), NewestFrame("camera", timeout_s=60), 0
    for _ in range(30):
        before_s = time.monotonic()
        for _ in range(rng.integers(1, 5)):
            newest.put(numbered(number := number + 1))
        frame = newest.read()
        assert frame.rgb[0, 0, 0] == number
        assert before_s <= frame.arrived_s <= time.monotonic()
    newest.timeout_s = 0.05
    with pytest.raises(CameraLost, match=r"camera sent no frame for 0\.05 s"):
        newest.read()


def test_a_read_waits_past_a_damaged_frame():
    newest = NewestFrame("camera", timeout_s=60)
    newest.put(lambda: threading.Timer(0.02, newest.put, [numbered(7)]).start())
    assert newest.read().rgb[0, 0, 0] == 7


class Webcam:
    """Answers as OpenCV's V4L2 backend does. It has no focus motor, and its blue channel follows its exposure."""

    def __init__(self):
        self.values = {AUTO_EXPOSURE: 3, EXPOSURE: 200, AUTO_WB: 1, WB: 4000, WIDTH: 64, HEIGHT: 48}
        self.light_needs, self.sizes = 200, {WIDTH: (32, 64), HEIGHT: (24, 48)}
        self.plugged_in, self.released = True, threading.Event()

    def isOpened(self):
        return True

    def getBackendName(self):
        return "V4L2"

    def get(self, key):
        return float(self.values.get(key, -1))

    def set(self, key, value):
        allowed = self.sizes | {AUTO_EXPOSURE: (1, 3), EXPOSURE: range(1, 1000)}
        steered = (key == EXPOSURE and self.values[AUTO_EXPOSURE] == 3) or (key == WB and self.values[AUTO_WB])
        if steered or key not in self.values or value not in allowed.get(key, [value]):
            return False
        self.values[key] = value
        return True

    def read(self):
        time.sleep(0.002)
        blue = 100 if self.values[AUTO_EXPOSURE] == 3 else 100 * self.values[EXPOSURE] / self.light_needs
        return self.plugged_in, np.full((self.values[HEIGHT], self.values[WIDTH], 3), (blue, 50, 10), np.uint8)

    def release(self):
        self.released.set()


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(locks, "SETTLE_S", 0)
    monkeypatch.setattr(locks, "TAKE_EFFECT_S", 0)


@pytest.fixture
def webcam(monkeypatch):
    camera = Webcam()
    monkeypatch.setattr(cv2, "VideoCapture", lambda device: camera)
    return camera


def test_a_webcams_settings_travel_with_its_recording_and_are_restored(webcam):
    webcam.values |= {WIDTH: 32, HEIGHT: 24}
    found = dict(webcam.values)
    with open_camera("/dev/video0", 10, timeout_s=60) as camera:
        assert (webcam.values[AUTO_EXPOSURE], webcam.values[AUTO_WB]) == (1, 0)
        RecordingWriter(Path("take"), camera.origin, locks_of(camera)).add(camera.read(), {})
    assert webcam.released.wait(60)
    assert webcam.values == found
    settings = open_frames("take").capture_settings()
    assert (settings.size_px, settings.locks.values) == ((32, 24), {"exposure": 200, "white_balance": 4000})

    webcam.values |= {EXPOSURE: 50, WB: 6000, WIDTH: 64, HEIGHT: 48}
    with open_camera("0", 10, settings=settings, timeout_s=60) as camera:
        np.testing.assert_array_equal(camera.read().rgb, np.full((24, 32, 3), (10, 50, 100)))
        assert webcam.values[WB] == 4000


def test_a_lock_that_darkens_the_picture_is_taken_back(webcam, capsys):
    webcam.light_needs = 600  # Which it does not report.
    with open_camera("0", 10, timeout_s=60) as camera:
        assert locks_of(camera).values == {"white_balance": 4000}
        assert camera.read().rgb[0, 0, 2] == 100
    assert "exposure stays automatic" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("size_px", "values", "message"),
    [
        ((128, 96), {}, "gives 64x48, but .* 128x96"),
        ((64, 48), {"focus": 30}, "focus"),
        ((64, 48), {"exposure": 5000}, "5000"),
    ],
)
def test_a_camera_that_cannot_match_the_training_frames_is_refused(webcam, size_px, values, message):
    found, settings = dict(webcam.values), CaptureSettings(size_px=size_px, locks=Locks(driver="usb", values=values))
    with pytest.raises(InputError, match=message), open_camera("0", 10, settings=settings, timeout_s=60) as camera:
        camera.read()
    assert webcam.released.wait(60)
    assert webcam.values == found


def test_an_unplugged_webcam_is_noticed_without_waiting_for_the_timeout(webcam):
    with open_camera("0", 10, timeout_s=60) as camera:
        webcam.plugged_in = False
        assert webcam.released.wait(60)
        with pytest.raises(CameraLost, match="camera 0 stopped sending"):
            camera.read()


def test_recordings_of_two_resolutions_give_no_one_setting():
    for width in 32, 64:
        RecordingWriter(Path(f"all/{width}"), "camera").add(Frame(np.zeros((24, width, 3), np.uint8), arrived_s=1), {})
    with pytest.raises(InputError, match=r"32x24 and .*64x24"):
        open_frames("all").capture_settings()


def test_a_realsense_gives_rgb_and_aligned_depth_in_metres(real_data, monkeypatch):
    """The real SDK plays a bag. Its depth is compared with the bag's, read and projected without the SDK."""
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    rosbags = pytest.importorskip("rosbags.highlevel")
    bag, config = real_data / "ros-bags/realsense/single_depth_color_640x480.bag", rs.config()
    config.enable_device_from_file(str(bag), repeat_playback=False)
    monkeypatch.setattr(locks, "_look_after", lambda *_: np.ones(4))  # The bag has no frame to spare.
    monkeypatch.setattr(rs, "config", lambda: config)
    with open_camera("realsense", 10, timeout_s=1.5) as camera:
        frame = camera.read()
    with rosbags.AnyReader([bag]) as reader:
        wanted = [link for link in reader.connections if link.topic.endswith(("image/data", "camera_info", "tf/0"))]
        found = {
            link.topic.split("/", 3)[3]: reader.deserialize(raw, link.msgtype)
            for link, _, raw in reader.messages(wanted)
        }
    np.testing.assert_array_equal(frame.rgb.ravel(), found["Color_0/image/data"].data)

    depth_m = found["Depth_0/image/data"].data.view(np.uint16).reshape(480, 640) / 1000
    depth_lens, colour_lens = (found[f"{name}_0/info/camera_info"].K.reshape(3, 3) for name in ("Depth", "Color"))
    rows, columns = np.nonzero(depth_m)
    points_m = np.linalg.solve(depth_lens, [columns, rows, np.ones_like(rows)]) * depth_m[rows, columns]
    turn, shift = found["Color_0/tf/0"].rotation, found["Color_0/tf/0"].translation
    moved_m = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply(points_m.T) + np.array(
        [shift.x, shift.y, shift.z]
    )
    x, y = np.round(moved_m @ colour_lens[:2].T / moved_m[:, 2:]).astype(int).T
    inside = (x >= 0) & (x < 640) & (y >= 0) & (y < 480)
    errors_m = np.abs(frame.depth_m[y[inside], x[inside]] - points_m[2, inside])
    assert np.median(errors_m) < 0.001 < 0.05 < np.median(np.abs(frame.depth_m - depth_m))
