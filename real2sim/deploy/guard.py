"""The checks that every step passes, and what ends a run. They are no certified safety function.

A real arm's steps, and its scripted moves, go on through `GuardedArm`, which holds them to the robot file's limits.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import numpy as np

from real2sim.core.arm import ArmLost, ArmRefused
from real2sim.core.devices import CameraLost, Command, Decision, RobotState
from real2sim.core.scene import UNSEEN_S, Scene

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class GuardStop(Exception):
    """The robot must hold still. `reason` is one word, for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@contextmanager
def stopping(stop: Callable[[], None]) -> Iterator[None]:
    """However the block ends, `stop` is called. A fault of a device, or a signal, comes out as a GuardStop."""
    try:
        yield
    except CameraLost as error:
        raise GuardStop("camera_lost", str(error)) from error
    except ArmLost as error:
        raise GuardStop("robot_lost", f"the link to the robot is lost: {error}") from error
    except ArmRefused as error:
        raise GuardStop("refused", f"the robot refused a move: {error}") from error
    except KeyboardInterrupt as error:
        raise GuardStop("interrupted", str(error) or "Ctrl-C was pressed") from error
    finally:
        stop()


@contextmanager
def signals_interrupt() -> Iterator[None]:
    """SIGTERM and a closed terminal act as Ctrl-C does. Only the first counts, so that none can cut a stop short."""
    seen: list[int] = []

    def interrupt(number: int, _: FrameType | None) -> None:
        seen.append(number)
        if len(seen) == 1:
            raise KeyboardInterrupt("" if number == signal.SIGINT else f"{signal.Signals(number).name} was received")

    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def require_finite(*readings: object) -> None:
    if not all(value is None or np.isfinite(value).all() for value in readings):  # type: ignore[call-overload]
        raise GuardStop("nan", "the robot reported a position or force that is not a number")


def require_force(force_n: np.ndarray, most_n: float) -> None:
    if (size_n := np.linalg.norm(force_n)) > most_n:
        raise GuardStop("force", f"the contact force is {size_n:.1f} N, and the limit is {most_n:g} N")


class Guard:
    """For one episode."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._skill = scene, scene.skill
        self._unseen_since_s: float | None = None

    def check(self, state: RobotState) -> None:
        require_finite(*vars(state).values())
        require_force(state.force_n, self._scene.max_force_n)

    def command(self, decision: Decision, state: RobotState | None, time_s: float) -> Command:
        """The part of what a decision asks for that is allowed. `time_s` is the robot's, which may be simulated."""
        if not np.isfinite(decision.action).all():
            raise GuardStop("nan", "the policy asked for a move that is not a number")
        command = self._skill.allowed(self._skill.command(decision.action), state)
        if state is None or decision.sees_target is None or decision.sees_target:
            self._unseen_since_s = None
            return command
        if self._unseen_since_s is None:
            self._unseen_since_s = time_s
        if time_s - self._unseen_since_s > UNSEEN_S - 1e-6:
            raise GuardStop("target_lost", f"the camera has not shown the target for {UNSEEN_S:g} s")
        if decision.remembers:
            return command
        return Command(np.zeros(3), 0.0, None if command.close is None else state.closed)
