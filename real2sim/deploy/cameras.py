"""Cameras for the live loop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from real2sim.core.devices import Camera, CameraLost, Frame, Origin
from real2sim.core.errors import InputError
from real2sim.frames.source import FrameFiles, open_frames

_FIRST_FRAME_TIMEOUT_S = 5.0
_FRAME_TIMEOUT_S = 1.0


class FileCamera:
    """Plays files frame by frame, as fast as they are asked for."""

    def __init__(self, frames: FrameFiles) -> None:
        self.origin = frames.origin
        self._frames = iter(frames)

    def read(self) -> Frame | None:
        return next(self._frames, None)


class UsbCamera:
    """Gives the newest frame, at most `rate_hz` times a second.

    The driver queues frames, so a reader slower than the camera would get old ones. A thread drains the queue.
    """

    origin: Origin = "camera"

    def __init__(self, device: int | str, rate_hz: float) -> None:
        self._name, self._period_s = f"camera {device}", 1 / rate_hz
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # It logs each backend it tries.
        self._capture = cv2.VideoCapture(device)
        cv2.utils.logging.setLogLevel(level)
        if not self._capture.isOpened():
            raise InputError(
                f"Cannot open {self._name}. Check that it is plugged in and not in use, or give another --camera: "
                "an index, a video, a folder of images, or rig."
            )
        self._newest: cv2.typing.MatLike | None = None
        self._arrived = threading.Condition()
        self._closing = False
        self._last_read_s: float | None = None
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        while not self._closing:
            delivered, bgr = self._capture.read()
            if not delivered:
                break
            with self._arrived:
                self._newest = bgr
                self._arrived.notify()
        self._capture.release()

    def read(self) -> Frame:
        timeout_s = _FIRST_FRAME_TIMEOUT_S
        if self._last_read_s is not None:
            timeout_s = _FRAME_TIMEOUT_S
            time.sleep(max(0, self._last_read_s + self._period_s - time.monotonic()))
        with self._arrived:
            self._arrived.wait_for(lambda: self._newest is not None, timeout_s)
            bgr, self._newest = self._newest, None
        if bgr is None:
            raise CameraLost(f"{self._name} sent no frame for {timeout_s:g} s. Check its cable")
        self._last_read_s = time.monotonic()
        return Frame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), None, self._name)

    def close(self) -> None:
        self._closing = True
        self._thread.join(_FRAME_TIMEOUT_S)


def names_usb_camera(source: str) -> bool:
    return source.isdecimal() or source.startswith(("/dev/video", "/dev/v4l/"))


@contextmanager
def open_camera(source: str, rate_hz: float, depth_scale_m: float | None = None) -> Iterator[Camera]:
    """A USB camera by index or device path, or anything that `open_frames` reads."""
    if not names_usb_camera(source):
        yield FileCamera(open_frames(source, depth_scale_m))
        return
    camera = UsbCamera(int(source) if source.isdecimal() else source, rate_hz)
    try:
        yield camera
    finally:
        camera.close()
