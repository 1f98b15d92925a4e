"""USB cameras, through OpenCV."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2

from real2sim.core.capture import CaptureSettings, Driver, Locks
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.deploy.locks import locked
from real2sim.deploy.newest import NewestFrame, draining

_PROPERTIES = {
    "auto_focus": cv2.CAP_PROP_AUTOFOCUS,
    "focus": cv2.CAP_PROP_FOCUS,
    "auto_exposure": cv2.CAP_PROP_AUTO_EXPOSURE,
    "exposure": cv2.CAP_PROP_EXPOSURE,
    "gain": cv2.CAP_PROP_GAIN,
    "auto_white_balance": cv2.CAP_PROP_AUTO_WB,
    "white_balance": cv2.CAP_PROP_WB_TEMPERATURE,
}
# V4L2's exposure mode is a menu. Webcams offer aperture priority as their automatic mode, and others plain auto.
_AUTO, _MANUAL, _APERTURE_PRIORITY = 0, 1, 3


class _V4l2Controls:
    driver: Driver = "usb"

    def __init__(self, capture: cv2.VideoCapture) -> None:
        self._capture = capture

    def get(self, name: str) -> float | None:
        if (value := self._capture.get(_PROPERTIES[name])) == -1:
            return None
        return float(value != _MANUAL) if name == "auto_exposure" else value

    def set(self, name: str, value: float) -> None:
        if name != "auto_exposure":
            self._capture.set(_PROPERTIES[name], value)
        elif not self._capture.set(_PROPERTIES[name], _APERTURE_PRIORITY if value else _MANUAL) and value:
            self._capture.set(_PROPERTIES[name], _AUTO)


def _frames(capture: cv2.VideoCapture, name: str) -> Iterator[Frame]:
    while (delivery := capture.read())[0]:
        yield Frame(cv2.cvtColor(delivery[1], cv2.COLOR_BGR2RGB), None, name)


@contextmanager
def open_usb(
    source: str, timeout_s: float, settings: CaptureSettings | None
) -> Iterator[tuple[NewestFrame, Locks | None]]:
    name = f"camera {source}"
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # It logs each backend that it tries.
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    cv2.utils.logging.setLogLevel(level)
    with ExitStack() as opened:
        opened.callback(capture.release)
        if not capture.isOpened():
            raise InputError(
                f"Cannot open {name}. Check that it is plugged in and not in use, or give another --camera: "
                "an index, a stream's address, realsense, a video, a folder of images, or rig."
            )
        if settings:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.size_px[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.size_px[1])
        frames, locks = _frames(capture, name), None
        if capture.getBackendName() == "V4L2":  # The others give these properties other meanings, or none.
            locks = opened.enter_context(locked(_V4l2Controls(capture), frames, settings.locks if settings else None))
        close = opened.pop_all().close
    with draining(NewestFrame(name, timeout_s), frames, close) as newest:
        yield newest, locks
