"""The one live loop. Inference, recording and scoring on the rig all run through it."""

import gc
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from real2sim.core.devices import Camera, Command, Decision, Frame, Robot, RobotState
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.deploy.guard import Guard, GuardStop, stopping

Controller = Callable[[Frame, RobotState | None], Decision]


@runtime_checkable
class Remembering(Protocol):
    """A controller that must not carry one episode's frames into the next."""

    def forget(self) -> None: ...


class Clock(Protocol):
    """The module `time` is one. It must be the clock of `Frame.arrived_s`."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


def sleep_until(clock: Clock, due_s: float) -> None:
    if (left_s := due_s - clock.monotonic()) > 0:
        clock.sleep(left_s)


@dataclass(frozen=True)
class Step:
    index: int  # Within its episode.
    frame: Frame
    state: RobotState | None
    decision: Decision
    command: Command  # After the guard.
    latency_s: float = 0.0  # From frame in hand to command sent.


Sink = Callable[[Step], None]


class Episode:
    """How one episode went, or several in a row. It keeps 32 bytes a step, so that a stream can run for days."""

    def __init__(self) -> None:
        self.stop_reason = "steps"
        self.safety_stop: str | None = None  # Its cause in words, if that is how it ended.
        self.latencies_s, self._moves_m = array("d"), array("d")

    @property
    def steps(self) -> int:
        return len(self.latencies_s)

    @property
    def displacements_m(self) -> list[list[float]]:
        return np.reshape(self._moves_m, (-1, 3)).tolist()

    def add(self, step: Step) -> None:
        self._moves_m.extend(step.command.displacement_m)
        self.latencies_s.append(step.latency_s)

    def extend(self, later: "Episode") -> None:
        self._moves_m += later._moves_m
        self.latencies_s += later.latencies_s
        self.stop_reason, self.safety_stop = later.stop_reason, later.safety_stop

    def ending(self) -> dict[str, str | None]:
        return {"stop_reason": self.stop_reason, "safety_stop": self.safety_stop}

    @contextmanager
    def guarding(self, robot: Robot | None) -> Iterator[None]:
        """The robot is stopped when the block ends. A safety stop in it becomes the episode's ending."""
        try:
            with stopping(robot.stop if robot else lambda: None):
                yield
        except GuardStop as stop:
            self.stop_reason, self.safety_stop = stop.reason, str(stop)


@contextmanager
def _short_collections() -> Iterator[None]:
    """A full garbage collection would walk all of torch's objects, and hold up a step for 0.1 s."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _unusable(scene: Scene) -> Decision:
    black = np.zeros((scene.image.height, scene.image.width, 3), np.uint8)
    return Decision(np.zeros(scene.skill.action_size), black, black, sees_target=False)


def run_episode(
    scene: Scene,
    camera: Camera,
    robot: Robot | None,
    controller: Controller,
    *,
    sinks: Sequence[Sink] = (),
    most_steps: int | None = None,
    is_done: Callable[[RobotState], np.ndarray] | None = None,
    clock: Clock = time,
) -> Episode:
    """Without a robot nothing moves, and the episode lasts as long as the frames. A robot keeps the pace itself.

    :param is_done: in place of the skill's own end condition.
    """
    episode, guard, is_done = Episode(), Guard(scene), is_done or scene.skill.is_done
    if isinstance(controller, Remembering):
        controller.forget()
    with nullcontext() if camera.origin == "rig" else _short_collections(), episode.guarding(robot):
        if robot:
            robot.reset()
        while True:
            index, state = episode.steps, robot.state() if robot else None
            if state:
                guard.check(state)
                if is_done(state):
                    episode.stop_reason = "done"
                    break
                if index == scene.step_limit:
                    raise GuardStop("step_limit", f"the task was not done after {index} steps")
            if index == most_steps:
                break
            if (frame := camera.read()) is None:
                episode.stop_reason = "end_of_input"
                break
            in_hand_s, live = clock.monotonic(), frame.arrived_s is not None
            try:
                decision = controller(frame, state)
            except InputError:
                if not (live and index):
                    raise
                decision = _unusable(scene)  # A depth camera gives no reading while it is covered.
            time_s = in_hand_s if live and frame.origin != "rig" else index / scene.control_hz
            command = guard.command(decision, state, time_s)
            if robot:
                robot.move(command)
            step = Step(index, frame, state, decision, command, clock.monotonic() - in_hand_s)
            episode.add(step)
            for sink in sinks:
                sink(step)
            if live and not robot:
                sleep_until(clock, in_hand_s + 1 / scene.control_hz)
    return episode
