"""Hold a camera's focus, exposure and white balance fixed, so that the translator meets the look that it learned."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import cv2
import numpy as np

from real2sim.core.capture import Driver, Locks
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.progress import say

# Each automatic mode, with the controls that it steers. A camera that lacks the first cannot lock the mode.
MODES = {"auto_focus": ("focus",), "auto_exposure": ("exposure", "gain"), "auto_white_balance": ("white_balance",)}
SETTLE_S = 1.5  # For the automatic modes to find their values.
TAKE_EFFECT_S = 0.3  # For a new value to show in the frames.
_MOST_COLOUR_CHANGE = 0.15
_LEAST_SHARPNESS = 0.6
_FLOOR = 5, 5, 5, 0.01  # Keeps the ratios of a dark or blank picture's look near 1.


class Controls(Protocol):
    """A driver's controls, by the names in MODES. A mode is 1 while it is automatic, else 0."""

    driver: Driver

    def get(self, name: str) -> float | None:
        """None if the camera has no such control."""

    def set(self, name: str, value: float) -> None:
        """A value that the camera refuses changes nothing."""


def _look_after(frames: Iterator[Frame], wait_s: float) -> np.ndarray:
    """The mean red, green and blue, and the sharpness, of the frame that comes after this time."""
    until_s = time.monotonic() + wait_s
    for frame in frames:
        if time.monotonic() >= until_s:
            grey = cv2.GaussianBlur(frame.rgb.mean(2, dtype=np.float32), (0, 0), 1)  # Or noise would count as sharp.
            return np.append(frame.rgb.mean((0, 1)), cv2.Laplacian(grey, -1).std()) + _FLOOR
    raise InputError("The camera opens, but sends no frames. Check its cable, and that no other program uses it.")


def _set_by_hand(controls: Controls, mode: str, values: dict[str, float]) -> bool:
    controls.set(mode, 0)
    for name, value in values.items():
        controls.set(name, value)
    return not controls.get(mode) and all(controls.get(name) == value for name, value in values.items())


def _lock_as_found(controls: Controls, frames: Iterator[Frame]) -> dict[str, float]:
    """Many cameras do not report the value that their automatic mode chose, so the picture must confirm each lock."""
    locks: dict[str, float] = {}
    look = _look_after(frames, SETTLE_S)
    for mode, names in MODES.items():
        values = {name: value for name in names if (value := controls.get(name)) is not None}
        if names[0] not in values:
            continue
        if controls.get(mode):
            is_set = _set_by_hand(controls, mode, values)
            *colour, sharpness = _look_after(frames, TAKE_EFFECT_S) / look
            if not is_set or np.abs(np.log(colour)).max() > _MOST_COLOUR_CHANGE or sharpness < _LEAST_SHARPNESS:
                controls.set(mode, 1)
                say(
                    f"The camera's {names[0].replace('_', ' ')} stays automatic, since a lock did not keep the "
                    "picture as it was. Set it by hand in the camera's own tool, and that value is kept."
                )
                look = _look_after(frames, SETTLE_S)
                continue
        locks |= values
    return locks


def _restore(controls: Controls, frames: Iterator[Frame], stored: Locks) -> None:
    for mode, names in MODES.items():
        values = {name: stored.values[name] for name in names if name in stored.values}
        if not values:
            controls.set(mode, 1)
        elif not _set_by_hand(controls, mode, values):
            raise InputError(
                f"The camera does not take the settings of the training frames, {values}. "
                "Use the camera that took them, or record with this one and train the translator again."
            )
    _look_after(frames, SETTLE_S)


@contextmanager
def locked(controls: Controls, frames: Iterator[Frame], stored: Locks | None) -> Iterator[Locks]:
    """Restores `stored`, or else locks what the camera chooses by itself. Afterwards all is as it was found."""
    found = {name: controls.get(name) for mode, names in MODES.items() for name in (*names, mode)}
    try:
        if stored and stored.driver == controls.driver:
            _restore(controls, frames, stored)
            yield stored
        else:
            yield Locks(driver=controls.driver, values=_lock_as_found(controls, frames))
    finally:
        for name, value in found.items():  # A camera keeps its controls until it loses power.
            if value is not None and controls.get(name) != value:
                controls.set(name, value)
