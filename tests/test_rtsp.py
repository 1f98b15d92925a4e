"""Against a real RTSP server, mediamtx, on loopback."""

import json
import shutil
import socket
import subprocess
import threading
import traceback
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from real2sim.core.devices import CameraLost
from real2sim.core.errors import InputError
from real2sim.deploy import rtsp
from real2sim.deploy.cameras import open_camera

PASSWORD, RATE_HZ = "hunter2", 25


@pytest.fixture
def server():
    if not shutil.which("mediamtx"):
        pytest.skip("mediamtx is not on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = {"user": "me", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
    config = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [user],
        "paths": {"all_others": {}},
    }
    Path("mediamtx.yml").write_text(json.dumps(config))
    with subprocess.Popen(["mediamtx", "mediamtx.yml"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("listener opened" in line for line in process.stdout)
            process.url = f"rtsp://me:{PASSWORD}@127.0.0.1:{port}/wrist"
            yield process
        finally:
            process.kill()


def picture(number):
    """Red, with its number in a row of black and white blocks."""
    rgb = np.full((64, 192, 3), (200, 30, 60), np.uint8)
    rgb[:16] = 255 * np.repeat(number >> np.arange(12) & 1, 16)[:, None]
    return rgb


def number_of(frame):
    return int((frame.rgb[8, 8::16, 1] > 128) @ (1 << np.arange(12)))


class Publisher:
    def __init__(self, url):
        self.container = av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"})
        self.stream = self.container.add_stream(
            "h264", RATE_HZ, {"tune": "zerolatency", "g": "5"}, width=192, height=64
        )
        self.sent = -1
        self.send()

    def send(self):
        frame = av.VideoFrame.from_ndarray(picture(self.sent + 1), format="rgb24")
        frame.pts = self.sent = self.sent + 1
        self.container.mux(self.stream.encode(frame))

    @contextmanager
    def running(self):
        def run():
            while not done.wait(1 / RATE_HZ):
                self.send()

        done = threading.Event()
        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextmanager
def watched(server):
    """A publisher that has paused, and a camera that has caught up with it."""
    publisher = Publisher(server.url)
    with ExitStack() as stack:
        with publisher.running():
            camera = stack.enter_context(open_camera(server.url, 10, timeout_s=20))
            camera.read()
        publisher.send()
        while number_of(camera.read()) < publisher.sent - 1:
            pass
        yield publisher, camera
    with suppress(av.FFmpegError):
        publisher.container.close()


def test_each_frame_arrives_in_rgb_as_soon_as_the_next_begins(server):
    with watched(server) as (publisher, camera):
        for _ in range(12):
            publisher.send()
            frame = camera.read()
            assert number_of(frame) == publisher.sent - 1  # FFmpeg knows a frame's end by the next one's start.
        np.testing.assert_allclose(frame.rgb[40, 90], [200, 30, 60], atol=6)
        assert PASSWORD not in frame.name
        server.kill()
        with pytest.raises(CameraLost, match=r"stopped sending|broke off") as lost:
            camera.read(), camera.read()  # The stream's end can complete the frame that was still open.
        assert PASSWORD not in str(lost.value)


def test_a_wrong_password_is_refused_and_not_shown(server, capfd):
    av.logging.set_level(av.logging.DEBUG)
    url = server.url.replace(PASSWORD, "hunter3")
    with pytest.raises(InputError, match="401") as refusal, open_camera(url, 10):
        pass
    assert "hunter3" not in "".join([*traceback.format_exception(refusal.value), *capfd.readouterr()])


def test_frames_that_piled_up_while_the_computer_was_busy_show_their_true_age(monkeypatch):
    clock = SimpleNamespace(now_s=50.0)
    monkeypatch.setattr(rtsp, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    decoded = av.VideoFrame.from_ndarray(picture(0), format="rgb24")
    sent_s = 50 + np.arange(1, 101) / RATE_HZ

    def demux(_):
        for index, due_s in enumerate(sent_s):
            clock.now_s = max(clock.now_s, due_s)
            yield SimpleNamespace(dts=index * 0.99, time_base=1 / RATE_HZ)  # The camera's clock is 1% slow.

    stream = SimpleNamespace(decode=lambda _: [decoded])
    container = SimpleNamespace(streams=SimpleNamespace(video=[stream]), demux=demux)
    for index, frame in enumerate(rtsp._frames(container, "camera")):
        assert frame().arrived_s == pytest.approx(sent_s[index], abs=0.02)
        clock.now_s += 1 if index == 30 else 0.005
    assert index == 99
