"""How a live camera was set when it took its frames. This travels from a recording into a checkpoint."""

from typing import Literal

from pydantic import PositiveInt

from real2sim.core.schema import Settings

Driver = Literal["usb", "realsense"]


class Locks(Settings):
    """The controls that were held fixed, such as `exposure`, in the driver's own units."""

    driver: Driver
    values: dict[str, float]


class CaptureSettings(Settings):
    size_px: tuple[PositiveInt, PositiveInt]  # Width, height.
    locks: Locks | None = None  # None: the camera offers no controls to us, as with a stream.
