"""The guard's eye on the camera: no arm moves on frames that are missing, stale or frozen."""

import math
from dataclasses import replace

import numpy as np

from real2sim.core.devices import Camera, Frame, Origin
from real2sim.core.errors import InputError
from real2sim.core.robot_file import RobotFile
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.loop import Clock, sleep_until

_MOST_READS = 3  # The newest frame may be from before a pause, and the next one may have been on its way.
_MOST_SETTLING_READS = 100  # A fast camera may have many frames of the move on their way.
SLOW_FRAME_S = 3.0  # How long a frame of an arm at rest may take. Some drivers date it from its capture.
_FROZEN_REPEATS = 3  # Fewer can come from a camera's delay, or from one that doubles its frames.
_SLOW_LOOK_S = 2.0  # Between looks during a scripted move, where a frame is costly.


def _repeats(frame: Frame, last: Frame) -> bool:
    """Whether any one of its pictures does."""
    pairs = (frame.rgb, last.rgb), (frame.depth_m, last.depth_m)
    if any(one is not None and other is not None and np.array_equal(one, other) for one, other in pairs):
        return True
    return frame.second is not None and last.second is not None and _repeats(frame.second, last.second)


class CameraWatch:
    """A `Camera` whose frames are fit to move an arm by. `origin` is the arm's: the rig's time is simulated."""

    def __init__(self, camera: Camera, origin: Origin, robot: RobotFile, clock: Clock) -> None:
        if camera.origin == "rig" and origin != "rig":
            raise InputError("This camera is the rig's, and this robot is not. Give the camera of the real cell.")
        self.origin, self._camera, self._clock = origin, camera, clock
        self._settle_s = robot.cycle.settle_s
        self._most_age_s = robot.limits.frame_age_s + (0 if self._settle_s is None else SLOW_FRAME_S)
        self._last: Frame | None = None
        self._arrived_s = self._rests_s = -math.inf
        self._moved, self._repeats = False, 0

    def note_move(self, rests_s: float, *, moved: bool) -> None:
        """The arm is at rest from that time on."""
        self._rests_s, self._moved = rests_s, self._moved or moved

    def read(self) -> Frame:
        if self.origin == "rig":
            frame = self._since(self._rests_s)
            return replace(frame, origin="rig", second=frame.second and replace(frame.second, origin="rig"))
        if self._settle_s is None:
            return self._since(self._clock.monotonic() - self._most_age_s)
        sleep_until(self._clock, self._rests_s + self._settle_s)
        return self._since(max(self._rests_s + self._settle_s, self._clock.monotonic() - self._most_age_s))

    def require_fresh(self) -> None:
        """Of the last frame read, just before a command that was made from it is sent."""
        if self.origin != "rig" and self._clock.monotonic() - self._arrived_s > self._most_age_s:
            raise self._stale()

    def require_alive(self, period_s: float) -> None:
        """Before any other command."""
        costly = self.origin == "rig" or self._settle_s is not None
        if self._clock.monotonic() - self._arrived_s > (_SLOW_LOOK_S if costly else period_s / 2):
            self._since(self._clock.monotonic() - self._most_age_s)

    def _stale(self) -> GuardStop:
        age_s = self._clock.monotonic() - self._arrived_s
        return GuardStop("stale_frame", f"the frame is {age_s:.2f} s old, and the limit is {self._most_age_s:g} s")

    def _since(self, earliest_s: float) -> Frame:
        for _ in range(_MOST_READS if self._settle_s is None else _MOST_SETTLING_READS):
            frame = self._camera.read()
            if frame is None or frame.arrived_s is None:
                raise InputError("A robot moves only with a live camera, and this is a file. Leave out --robot.")
            if self._last and _repeats(frame, self._last):
                self._repeats += self._moved
            else:
                self._repeats = 0
            self._last, self._arrived_s, self._moved = frame, frame.arrived_s, False
            if self._repeats >= _FROZEN_REPEATS:
                raise GuardStop("frozen_frame", "the camera keeps giving the same picture while the arm moves")
            if frame.arrived_s >= earliest_s:
                return frame
        raise self._stale()
