"""What every live camera is built on: a place for one frame, which the next one takes over."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from real2sim.core.devices import CameraLost, Frame, Origin

FRAME_TIMEOUT_S = 1.0
FIRST_FRAME_TIMEOUT_S = 10.0  # A sensor must start, and a compressed stream must reach a key frame.
_CLOSING_TIMEOUT_S = 2.0

# Makes its frame only if that is read, so that frames which are passed over cost nothing. None: it is damaged.
LazyFrame = Callable[[], Frame | None]


class NewestFrame:
    """A `Camera` that another thread feeds with `put`. It never queues frames, and never gives one twice.

    :param name: for messages, such as "camera 0". It must hold no password.
    :param timeout_s: how long `read` waits. The first frame gets at least FIRST_FRAME_TIMEOUT_S.
    """

    def __init__(self, name: str, timeout_s: float = FRAME_TIMEOUT_S, origin: Origin = "camera") -> None:
        self.name, self.timeout_s, self.origin = name, timeout_s, origin
        self._changed = threading.Condition()
        self._newest: tuple[Frame | LazyFrame, float] | None = None
        self._failure: str | None = None
        self._started = False

    def put(self, frame: Frame | LazyFrame) -> None:
        """A frame with no `arrived_s` gets the time of this call."""
        with self._changed:
            self._newest = frame, time.monotonic()
            self._changed.notify_all()

    def fail(self, why: str) -> None:
        """No more frames will come, so `read` need not wait. `why` follows the camera's name, as in "was unplugged"."""
        with self._changed:
            self._failure = why
            self._changed.notify_all()

    def read(self) -> Frame:
        """The newest frame that was not read yet. Waits for one, and raises CameraLost if none comes."""
        timeout_s = self.timeout_s if self._started else max(self.timeout_s, FIRST_FRAME_TIMEOUT_S)
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._failure, left_s)
                newest, self._newest = self._newest, None
                if self._failure:  # Even with a frame in hand: nothing should move on a dead camera's last one.
                    raise CameraLost(f"{self.name} {self._failure}")
            if newest and (frame := newest[0]() if callable(newest[0]) else newest[0]):
                self._started = True
                arrived_s = newest[1] if frame.arrived_s is None else frame.arrived_s
                return replace(frame, origin=self.origin, arrived_s=arrived_s)
        raise CameraLost(f"{self.name} sent no frame for {timeout_s:g} s. Check its cable and its power")


@contextmanager
def draining(
    newest: NewestFrame, frames: Iterable[Frame | LazyFrame], close: Callable[[], object]
) -> Iterator[NewestFrame]:
    """Moves `frames` into `newest` on a thread, since drivers and sockets queue what is not fetched at once.

    :param close: frees the device. It runs on that thread, because drivers crash if they are closed during a read.
    """
    closing = threading.Event()

    def drain() -> None:
        try:
            for frame in frames:
                if closing.is_set():
                    break
                newest.put(frame)
            newest.fail("stopped sending frames. Check its cable and its power")
        except Exception as error:  # Each driver has its own. Their texts may hold the address with its password.
            newest.fail(f"broke off ({type(error).__name__}). Check its cable and its power")
        finally:
            close()

    thread = threading.Thread(target=drain, name=newest.name, daemon=True)
    thread.start()
    try:
        yield newest
    finally:
        closing.set()
        thread.join(_CLOSING_TIMEOUT_S)
