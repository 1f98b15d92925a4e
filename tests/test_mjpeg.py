import socket
import subprocess
import sys
import threading
import time
import traceback
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path
from queue import Queue

import av
import numpy as np
import pytest
from PIL import Image

from real2sim.core.devices import CameraLost, Frame
from real2sim.core.errors import InputError
from real2sim.core.urls import redacted
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.mjpeg import MjpegServer


def flat(colour, size=(48, 64)):
    return np.full((*size, 3), colour, np.uint8)


def test_in_lockstep_each_frame_arrives_with_no_later_one_behind_it():
    rng = np.random.default_rng(0)
    with MjpegServer(origin="rig") as server, open_camera(server.url, 10, timeout_s=20) as camera:
        assert camera.origin == "rig"
        for colour in rng.integers(256, size=(20, 3)):
            depth_m = rng.uniform(0, 2, (48, 64)).astype(np.float32)
            depth_m[0, :2] = 0, 7
            server.push(Frame(flat(colour), depth_m))
            frame = camera.read()
            assert frame.origin == "rig"
            np.testing.assert_allclose(frame.rgb, flat(colour), atol=2)
            np.testing.assert_allclose(frame.depth_m, np.where(depth_m < 7, depth_m, 0), atol=0.00006)
            assert frame.depth_m.dtype == np.float32


def test_a_server_that_ends_is_noticed_without_waiting_for_the_timeout():
    server = MjpegServer().__enter__()
    with open_camera(server.url, 10, timeout_s=60) as camera:
        assert camera.origin == "camera"
        server.__exit__()
        with pytest.raises(CameraLost, match="stopped sending"):
            camera.read()


@contextmanager
def network_camera(parts, login=None, kind="multipart/x-mixed-replace;boundary=--cam"):
    """Sends the bytes that are put in `parts`, and nothing in between."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if login and self.headers["Authorization"] != f"Basic {b64encode(login.encode()).decode()}":
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="cam"\r\n\r\n')
                return
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n".encode())
            for part in iter(parts.get, None):
                self.wfile.write(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            parts.put(None)
            server.shutdown()


def jpeg(rgb, **options):
    Image.fromarray(rgb).save(file := BytesIO(), "JPEG", quality=95, **options)
    return file.getvalue()


def part(content, head="--cam\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n"):
    return head.format(len(content)).encode() + content


@pytest.mark.parametrize(
    "head",
    [
        "\r\n--cam\r\nContent-Type: image/jpeg\r\n\r\n",
        "----cam\ncontent-length:  {}\ncontent-type: image/jpeg\n\n",
        "\r\n\r\n--cam\r\nX-Timestamp: 1.5\r\nContent-Length: {}\r\n\r\n",
    ],
)
def test_cameras_of_other_habits_are_read_with_no_delay_however_the_bytes_are_split(head):
    rng, parts = np.random.default_rng(0), Queue()
    with network_camera(parts) as place, open_camera(f"http://{place}/video", 10, timeout_s=20) as camera:
        for colour in rng.integers(256, size=(8, 3)):
            whole = part(jpeg(flat(colour), exif=b"Exif\0\0" + jpeg(flat(0))), head)  # With a thumbnail.
            for start, end in pairwise([0, *sorted(rng.integers(len(whole), size=3)), -1, None]):
                parts.put(whole[start:end])
                time.sleep(0.001)
            np.testing.assert_allclose(camera.read().rgb, flat(colour), atol=3)


def test_half_a_picture_is_never_given_and_a_stall_is_noticed():
    parts, noise = Queue(), jpeg(np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8))
    with network_camera(parts) as place, open_camera(f"http://{place}", 10, timeout_s=0.2) as camera:
        parts.put(part(noise))
        camera.read()
        parts.put(part(noise[: len(noise) // 2]))
        with pytest.raises(CameraLost, match="sent no frame"):
            camera.read()


def test_a_stream_that_changes_its_resolution_is_lost():
    with MjpegServer() as server, open_camera(server.url, 10, timeout_s=20) as camera:
        server.push(Frame(flat(0)))
        camera.read()
        server.push(Frame(flat(0, (24, 32))))
        with pytest.raises(CameraLost, match="from 64x48 to 32x24"):
            camera.read()


def test_a_password_opens_the_camera_and_is_shown_nowhere(monkeypatch):
    parts = Queue()
    parts.put(part(jpeg(flat(9))))
    with network_camera(parts, "admin:hunter/2") as place:
        monkeypatch.setenv("http_proxy", f"http://{place}")  # Through which the login would fail.
        with open_camera(f"http://admin:hunter%2F2@{place}/video?token=hunter", 10) as camera:
            assert camera.read().name == f"http://***@{place}/video?***"
        for url, message in [
            (f"http://admin:hunter3@{place}/video", "401"),
            (f"http://admin:hunter/2@{place}/video", "%2F"),
            (f"http://{place}/a b?pwd=hunter", "not valid"),
            (f"rtmp://admin:hunter@{place}", "starts with"),
            (f"admin:hunter@{place}/video", "does not exist"),
        ]:
            with pytest.raises(InputError, match=message) as refusal, open_camera(url, 10):
                pass
            assert "hunter" not in "".join(traceback.format_exception(refusal.value))


def test_a_web_page_is_no_stream():
    with network_camera(Queue(), kind="text/html") as place, pytest.raises(InputError, match="text/html, not an MJPEG"):
        open_camera(f"http://{place}", 10).__enter__()


def test_no_password_survives_redaction_and_files_keep_their_names():
    rng = np.random.default_rng(0)
    for _ in range(300):
        password = "".join(rng.choice([*"QZ@:/?#%&=[ "], 8))
        for url in "rtsp://me:{}@cam/1", "HTTP://cam/v?user=me&pwd={}", "rtsp://cam/user=me_password={}_channel=1":
            assert not {"Q", "Z"} & {*redacted(url.format(password)), *redacted(Path(url.format(password)))}
    for source in "0", "data/real", "take.bag@/wrist", "what?.png", "ros2:/color?depth=/d", "rtsp://cam:554/1":
        assert redacted(source) == source


@contextmanager
def streaming(server, rgb):
    def push():
        while not done.wait(0.02):
            server.push(Frame(rgb, np.ones(rgb.shape[:2], np.float32)))

    done = threading.Event()
    threading.Thread(target=push, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def test_ffmpeg_reads_our_stream_despite_its_depth():
    with MjpegServer() as server, streaming(server, flat((200, 30, 60))):
        options = {"probesize": "32", "http_proxy": ""}
        with av.open(server.url, format="mpjpeg", options=options, timeout=20) as stream:
            for picture in islice(stream.decode(video=0), 3):
                np.testing.assert_allclose(picture.to_ndarray(format="rgb24"), flat((200, 30, 60)), atol=3)


def test_align_watches_a_stream(cli):
    with MjpegServer() as server, streaming(server, flat((200, 30, 60))):
        code, result = cli("align", server.url, "--show")
    assert (code, result["frames"]) == (0, 1)
    assert (np.abs(np.asarray(Image.open("align.png").convert("RGB"), int) - [200, 30, 60]).max(2) < 4).mean() > 0.2


FFMPEG_SERVER = """
import sys, time, av, numpy as np
options = {"listen": "1", "content_type": "multipart/x-mixed-replace;boundary=ffmpeg"}
container = av.open(sys.argv[1], "w", "mpjpeg", options)
stream = container.add_stream("mjpeg", 25, width=64, height=48, pix_fmt="yuvj444p")
rgb = np.full((48, 64, 3), (200, 30, 60), np.uint8)
while True:
    container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
    time.sleep(0.02)
"""


def test_ffmpegs_own_server_is_read():
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}/"
    server, frames, deadline_s = subprocess.Popen([sys.executable, "-c", FFMPEG_SERVER, url]), [], time.monotonic() + 30
    while not frames and time.monotonic() < deadline_s:
        time.sleep(0.1)
        with suppress(InputError), open_camera(url, 10, timeout_s=20) as camera:  # Refused until it listens.
            frames = [camera.read().rgb for _ in range(3)]
    server.kill()
    server.wait()
    np.testing.assert_allclose(frames, [flat((200, 30, 60))] * 3, atol=4)
