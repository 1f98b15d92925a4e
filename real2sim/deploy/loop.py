"""The one live loop. Inference, recording and scoring on the rig all run through it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from real2sim.core.devices import Camera, CameraLost, Command, Decision, Frame, Robot, RobotState
from real2sim.core.scene import Scene
from real2sim.deploy.guard import Guard, GuardStop

Controller = Callable[[Frame, RobotState | None], Decision]


@dataclass(frozen=True)
class Step:
    index: int  # Within its episode.
    frame: Frame
    state: RobotState | None
    decision: Decision
    command: Command  # After the guard.


Sink = Callable[[Step], None]


@dataclass
class Episode:
    stop_reason: str = "steps"
    safety_stop: str | None = None  # Its cause in words, if that is how the episode ended.
    displacements_m: list[list[float]] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)  # From frame in hand to command ready.

    def ending(self) -> dict[str, str | None]:
        return {"stop_reason": self.stop_reason, "safety_stop": self.safety_stop}


def run_episode(
    scene: Scene,
    camera: Camera,
    robot: Robot | None,
    controller: Controller,
    *,
    sinks: Sequence[Sink] = (),
    most_steps: int | None = None,
    is_done: Callable[[RobotState], np.ndarray] | None = None,
) -> Episode:
    """Without a robot nothing moves, and the episode lasts as long as the frames.

    :param is_done: in place of the skill's own end condition.
    """
    episode, guard, is_done = Episode(), Guard(scene), is_done or scene.skill.is_done
    try:
        if robot:
            robot.reset()
        while True:
            index, state = len(episode.displacements_m), robot.state() if robot else None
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
            started_s = time.perf_counter()
            decision = controller(frame, state)
            command = guard.command(decision.action, state)
            episode.latencies_s.append(time.perf_counter() - started_s)
            episode.displacements_m.append(command.displacement_m.tolist())
            if robot:
                robot.move(command)
            for sink in sinks:
                sink(Step(index, frame, state, decision, command))
    except GuardStop as stop:
        episode.stop_reason, episode.safety_stop = stop.reason, str(stop)
    except CameraLost as lost:
        episode.stop_reason, episode.safety_stop = "camera_lost", str(lost)
    except KeyboardInterrupt:
        episode.stop_reason, episode.safety_stop = "interrupted", "Ctrl-C was pressed"
    finally:
        if robot:
            robot.stop()
    return episode
