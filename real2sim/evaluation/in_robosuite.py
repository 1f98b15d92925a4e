"""The independent check: a policy in robosuite, through the same loop and guard as a real robot."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.deploy.loop import Controller
from real2sim.evaluation.in_loop import ScoredCell, score_episodes
from real2sim.sim.scenes import load_scene


class _Remote:
    """Passes each call on to the `RobosuiteCell` in our own child process."""

    origin = "rig"

    def __init__(self, process: Any) -> None:
        self._process = process

    def call(self, *message: object) -> Any:
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError) as error:
            raise InputError("robosuite stopped. Its own message is above.") from error
        if isinstance(reply, InputError):
            raise reply
        return reply

    def __getattr__(self, method: str) -> Any:
        return partial(self.call, method)


@contextmanager
def open_robosuite(scene: Scene, seed: int) -> Iterator[ScoredCell]:
    built_in = load_scene("grasp")
    same_model = (scene.mjcf, scene.files, scene.camera.body) == (built_in.mjcf, built_in.files, "world")
    if not (same_model and scene.grasp and built_in.grasp and scene.grasp.objects == built_in.grasp.objects):
        raise InputError(
            "robosuite has only the arm, table and cube of the built-in grasp scenes. Use --on sim or rig."
        )
    command = [sys.executable, "-m", "real2sim.evaluation.robosuite_lift"]
    # In a session of its own, Ctrl-C does not reach it. It ends when its input closes.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        remote = _Remote(process)
        remote.call(scene, seed)
        yield remote  # type: ignore[misc]


def evaluate_in_robosuite(scene: Scene, controller: Controller | None, episodes: int, seed: int) -> dict[str, Any]:
    with open_robosuite(scene, seed) as cell:
        return score_episodes(scene, cell, controller, episodes)
