"""`open_camera`: the one way in for every camera of the live loop."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from real2sim.core.capture import CaptureSettings, Locks
from real2sim.core.devices import Camera, CameraLost, Frame
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.urls import has_unclear_login, is_url, redacted
from real2sim.deploy.camera_pair import CameraPair
from real2sim.deploy.mjpeg import open_mjpeg
from real2sim.deploy.newest import FRAME_TIMEOUT_S
from real2sim.deploy.realsense import open_realsense
from real2sim.deploy.rtsp import open_rtsp
from real2sim.deploy.usb import open_usb
from real2sim.frames.source import FrameFiles, open_frames

_STREAMS = {"http": open_mjpeg, "https": open_mjpeg, "rtsp": open_rtsp, "rtsps": open_rtsp}
_TIMEOUT_PERIODS = 3


class FileCamera:
    """Plays files frame by frame, as fast as they are asked for."""

    def __init__(self, files: FrameFiles) -> None:
        self.files, self.origin = files, files.origin
        self._frames = iter(files)

    def read(self) -> Frame | None:
        return next(self._frames, None)


class LiveCamera:
    """Any live camera, held to one resolution: another one shows another field of view."""

    def __init__(self, camera: Camera, name: str, locks: Locks | None, size_px: tuple[int, int] | None) -> None:
        self.origin, self.locks = camera.origin, locks
        self._camera, self._name, self._size_px = camera, name, size_px
        self._started = False

    def read(self) -> Frame | None:
        if (frame := self._camera.read()) is None:
            return None
        height, width = frame.rgb.shape[:2]
        if self._size_px and self._size_px != (width, height):
            wanted = "{}x{}".format(*self._size_px)
            if self._started:
                raise CameraLost(f"camera {self._name} changed its resolution from {wanted} to {width}x{height}")
            raise InputError(
                f"Camera {self._name} gives {width}x{height}, but the translator learned from {wanted}. "
                f"Set the camera to {wanted}, or record with it as it is and train the translator again."
            )
        self._size_px, self._started = (width, height), True
        return frame


def locks_of(camera: Camera) -> Locks | None:
    """What to store with this camera's frames: `RecordingWriter(folder, camera.origin, locks_of(camera))`."""
    camera = camera.first if isinstance(camera, CameraPair) else camera
    return camera.locks if isinstance(camera, LiveCamera) else None


def _names_usb_camera(source: str) -> bool:
    return source.isdecimal() or source.startswith(("/dev/video", "/dev/v4l/"))


def _names_realsense(source: str) -> bool:
    return source.partition(":")[0] == "realsense"


def names_live_camera(source: str) -> bool:
    return _names_usb_camera(source) or _names_realsense(source) or source.startswith("ros2:") or is_url(source)


@contextmanager
def _open_stream(url: str, timeout_s: float) -> Iterator[Camera]:
    scheme, _, rest = url.strip().partition("://")
    if (scheme := scheme.lower()) not in _STREAMS:
        raise InputError(f"Cannot open {redacted(url)}. A camera's address starts with {'://, '.join(_STREAMS)}://.")
    if has_unclear_login(url):
        raise InputError(
            "In the camera's address it is unclear where the password ends. "
            "Within a password, write / as %2F, ? as %3F, # as %23 and @ as %40."
        )
    with _STREAMS[scheme](f"{scheme}://{rest}", timeout_s) as camera:
        yield camera


@contextmanager
def open_camera(
    source: str,
    rate_hz: float,
    depth_scale_m: float | None = None,
    *,
    settings: CaptureSettings | None = None,
    timeout_s: float | None = None,
) -> Iterator[Camera]:
    """A live camera's `read` waits for a frame newer than the last one, and sets its `arrived_s`. It keeps no pace.

    :param source: a USB camera's index or device path, an http(s) or rtsp(s) address, realsense[:SERIAL], ros2:...,
        or anything that `open_frames` reads. Show or store it only as `redacted(source)`.
    :param rate_hz: the loop's. A slow loop waits longer for a frame.
    :param depth_scale_m: of depth files and of ROS 2 depth topics.
    :param settings: of the translator's training frames. A live camera gets their locks, and its first `read` refuses
        another resolution. With None, it is locked at what it chooses by itself.
    :param timeout_s: how long `read` waits before it raises CameraLost. By default 1 s or three periods.
    """
    if not names_live_camera(source):
        yield FileCamera(open_frames(source, depth_scale_m))
        return
    timeout_s = timeout_s or max(FRAME_TIMEOUT_S, _TIMEOUT_PERIODS / rate_hz)
    camera: Camera
    locks: Locks | None = None
    with ExitStack() as stack:
        if _names_usb_camera(source):
            camera, locks = stack.enter_context(open_usb(source, timeout_s, settings))
        elif _names_realsense(source):
            camera, locks = stack.enter_context(open_realsense(source, timeout_s, settings))
        elif source.startswith("ros2:"):
            from real2sim.deploy.ros2_camera import open_ros2_camera

            camera = stack.enter_context(open_ros2_camera(source, timeout_s, depth_scale_m))
        else:
            camera = stack.enter_context(_open_stream(source, timeout_s))
        if settings and settings.locks and settings.locks.values and locks != settings.locks:
            say(f"This source cannot restore the settings of the training frames, {settings.locks.values}.")
        yield LiveCamera(camera, redacted(source), locks, settings.size_px if settings else None)
