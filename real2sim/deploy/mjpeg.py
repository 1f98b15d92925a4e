"""MJPEG over HTTP: a server on loopback, and a client for it and for network cameras.

Two additions let the rig through, and browsers and FFmpeg pass over both. A header of the response says that the frames
are the rig's. And a part may hold a 16-bit PNG of depth behind its JPEG, whose length is in a header of the part.
"""

import functools
import socket
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse, parse_headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BufferedReader, BytesIO
from typing import Self
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

import cv2
import numpy as np

from real2sim.core.devices import Frame, Origin
from real2sim.core.errors import InputError
from real2sim.core.urls import redacted
from real2sim.deploy.newest import FIRST_FRAME_TIMEOUT_S, LazyFrame, NewestFrame, draining
from real2sim.frames.images import FINE_DEPTH_SCALE_M, depth_units, open_image, png_bytes

_ORIGIN_HEADER, _DEPTH_HEADER = "X-Real2sim-Origin", "X-Real2sim-Depth-Length"
_MOST_PART_BYTES = 64 * 2**20
_JPEG_OPTIONS = cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def _part(frame: Frame) -> bytes:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR), _JPEG_OPTIONS)[1].tobytes()
    png = b"" if frame.depth_m is None else png_bytes(depth_units(frame.depth_m))
    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg) + len(png)}\r\n"
    return f"{head}{_DEPTH_HEADER}: {len(png)}\r\n\r\n".encode() + jpeg + png + b"\r\n"


class MjpegServer:
    """Serves at `url`, on loopback only, for as long as its `with` block lasts.

    A client gets the frames that are pushed after it connected, each at once and with its depth if it has any. A slow
    client misses frames, and delays nobody.

    :param port: 0 picks a free one.
    :param origin: "rig" becomes the `origin` of the client's camera and frames.
    """

    def __init__(self, port: int = 0, origin: Origin = "camera") -> None:
        self._origin, self._changed = origin, threading.Condition()
        self._part, self._pushed, self._closing = b"", 0, False
        self.clients = 0  # How many are connected. One that has left is noticed within a few pushes.
        stream = self._stream

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True
            timeout = FIRST_FRAME_TIMEOUT_S

            def do_GET(self) -> None:
                with suppress(OSError):  # The client has left.
                    stream(self)

            def log_message(self, *_: object) -> None:
                pass

        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        except (OSError, OverflowError) as error:
            raise InputError(f"Cannot serve frames on port {port}: {error}. Choose another port.") from error
        self.url = f"http://127.0.0.1:{self._server.server_port}/"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def push(self, frame: Frame) -> None:
        part = _part(frame)
        with self._changed:
            self._part, self._pushed = part, self._pushed + 1
            self._changed.notify_all()

    def _stream(self, client: BaseHTTPRequestHandler) -> None:
        with self._changed:
            sent, self.clients = self._pushed, self.clients + 1
        try:
            client.send_response(200)
            client.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            client.send_header(_ORIGIN_HEADER, self._origin)
            client.end_headers()
            while True:
                with self._changed:
                    while self._pushed == sent and not self._closing:
                        self._changed.wait()
                    if self._closing:
                        return
                    part, sent = self._part, self._pushed
                client.wfile.write(part)
        finally:
            with self._changed:
                self.clients -= 1


def _read_jpeg(stream: BufferedReader | HTTPResponse) -> bytes:
    """For a part that states no length. To wait for the next boundary would make every frame one frame late."""
    jpeg, marker = bytearray(stream.read(2)), b""
    while marker != _START_OF_SCAN and len(jpeg) < _MOST_PART_BYTES:  # A thumbnail in here has an end mark too.
        if len(head := stream.read(4)) < 4:
            return b""
        marker = head[:2]
        jpeg += head + stream.read(max(int.from_bytes(head[2:]) - 2, 0))
    while not jpeg.endswith(_END_OF_IMAGE) and len(jpeg) < _MOST_PART_BYTES and (ahead := stream.peek(1)):
        end = (jpeg[-1:] + ahead).find(_END_OF_IMAGE)
        jpeg += stream.read(len(ahead) if end < 0 else end + 1)
    return bytes(jpeg)


def _decoded(name: str, content: bytes, depth_bytes: int) -> Frame | None:
    jpeg, png = content[: len(content) - depth_bytes], content[len(content) - depth_bytes :]
    try:
        with open_image(name, jpeg) as image:  # Unlike OpenCV, it refuses half a picture.
            rgb = np.array(image.convert("RGB"))
        if not png:
            return Frame(rgb, None, name)
        with open_image(name, png) as image:
            return Frame(rgb, np.asarray(image, np.float32) * np.float32(FINE_DEPTH_SCALE_M), name)
    except InputError:
        return None


def _frames(response: HTTPResponse, name: str) -> Iterator[LazyFrame]:
    """Cameras misname their boundary and differ in their blank lines, so a part starts at its first header."""
    head = b""
    while line := response.readline(1024):
        if line.strip():
            head = head[-4096:] + line if b":" in line else b""
        elif head:
            headers, head = parse_headers(BytesIO(head)), b""
            length = int(headers.get("Content-Length", 0))
            if not 0 <= length <= _MOST_PART_BYTES:
                raise HTTPException
            content = response.read(length) if length else _read_jpeg(response)
            yield functools.partial(_decoded, name, content, int(headers.get(_DEPTH_HEADER, 0)))


def _request(url: str, timeout_s: float) -> HTTPResponse:
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username:
        logins.add_password(
            None, f"{bare.scheme}://{bare.netloc}", unquote(parts.username), unquote(parts.password or "")
        )
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),  # A proxy would buffer the frames, and see the password.
        urllib.request.HTTPDigestAuthHandler(logins),
        urllib.request.HTTPBasicAuthHandler(logins),
    )
    return opener.open(bare.geturl(), timeout=timeout_s)


def _connect(url: str, timeout_s: float) -> HTTPResponse:
    try:
        return _request(url, timeout_s)
    except HTTPError as error:
        why = f"it answers with HTTP status {error.code}"
    except OSError as error:
        why = getattr(getattr(error, "reason", error), "strerror", None) or "it does not answer"
    except (HTTPException, ValueError):
        why = "the address or the answer is not valid HTTP"
    # Out here, so that the error above, which may quote the address, is not chained to this one.
    raise InputError(f"Cannot open {redacted(url)}: {why}. Check the address, the user name and the password.")


@contextmanager
def open_mjpeg(url: str, timeout_s: float) -> Iterator[NewestFrame]:
    name, response = redacted(url), _connect(url, max(timeout_s, FIRST_FRAME_TIMEOUT_S))
    if response.headers.get_content_maintype() != "multipart":
        response.close()
        raise InputError(
            f"{name} sends {response.headers.get_content_type()}, not an MJPEG stream. "
            "Give the address of the stream itself, which is in the camera's manual, or its rtsp:// address."
        )
    newest = NewestFrame(name, timeout_s, "rig" if response.headers[_ORIGIN_HEADER] == "rig" else "camera")
    line = socket.socket(fileno=socket.dup(response.fileno()))
    with line, draining(newest, _frames(response, name), response.close):
        try:
            yield newest
        finally:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)  # Wakes the thread, if it waits for a frame.
