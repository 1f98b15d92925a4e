"""RealSense cameras, with depth aligned to colour."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from real2sim.core.capture import CaptureSettings, Driver, Locks
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.deploy.locks import locked
from real2sim.deploy.newest import FIRST_FRAME_TIMEOUT_S, NewestFrame, draining
from real2sim.frames.depth import to_metres

_SIZE_PX = 640, 480
_DEFAULT_RATE = 0


def _sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        raise InputError(
            f'A RealSense needs: pip install ".[realsense]", and the system package libusb-1.0-0 ({error}).'
        ) from error
    return pyrealsense2


class _SensorControls:
    driver: Driver = "realsense"

    def __init__(self, sensor: Any) -> None:
        self._sensor = sensor

    def _option(self, name: str) -> Any:
        option = getattr(_sdk().option, f"enable_{name}" if name.startswith("auto_") else name, None)
        return option if option is not None and self._sensor.supports(option) else None

    def get(self, name: str) -> float | None:
        with suppress(RuntimeError):  # It was unplugged.
            return None if (option := self._option(name)) is None else self._sensor.get_option(option)
        return None

    def set(self, name: str, value: float) -> None:
        with suppress(RuntimeError):  # Out of its range, or unplugged.
            if (option := self._option(name)) is not None:
                self._sensor.set_option(option, value)


def _frames(pipeline: Any, depth_scale_m: float, name: str, timeout_s: float) -> Iterator[Frame]:
    align, wait_s = _sdk().align(_sdk().stream.color), max(timeout_s, FIRST_FRAME_TIMEOUT_S)
    while (delivery := pipeline.try_wait_for_frames(round(1000 * wait_s)))[0]:
        aligned, wait_s = align.process(delivery[1]), timeout_s
        if (colour := aligned.get_color_frame()) and (depth := aligned.get_depth_frame()):
            depth_m = to_metres(np.asarray(depth.get_data()), depth_scale_m)
            yield Frame(np.array(colour.get_data()), depth_m, name)  # A copy, since the driver has few buffers.


@contextmanager
def open_realsense(
    source: str, timeout_s: float, settings: CaptureSettings | None
) -> Iterator[tuple[NewestFrame, Locks]]:
    """:param source: realsense, or realsense:SERIAL."""
    rs, (width, height) = _sdk(), settings.size_px if settings else _SIZE_PX
    with ExitStack() as opened:
        try:
            pipeline, config = rs.pipeline(), rs.config()
            if serial := source.partition(":")[2]:
                config.enable_device(serial)
            config.enable_stream(rs.stream.color, width, height, rs.format.rgb8, _DEFAULT_RATE)
            config.enable_stream(rs.stream.depth, rs.format.z16, _DEFAULT_RATE)
            device = pipeline.start(config).get_device()
        except RuntimeError as error:
            raise InputError(
                f"Cannot open {source} at {width}x{height}: {error}. "
                "Check that it is plugged into a USB 3 port and not in use, and its serial number if you gave one."
            ) from error
        opened.callback(pipeline.stop)
        frames = _frames(pipeline, device.first_depth_sensor().get_depth_scale(), source, timeout_s)
        # Not first_color_sensor(): a D405 takes its colour from the depth sensor.
        sensor = next(s for s in device.sensors if any(p.stream_type() == rs.stream.color for p in s.profiles))
        locks = opened.enter_context(locked(_SensorControls(sensor), frames, settings.locks if settings else None))
        close = opened.pop_all().close
    with draining(NewestFrame(source, timeout_s), frames, close) as newest:
        yield newest, locks
