"""Scoring on the rig or in robosuite, through the same loop and guard as a real robot."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from real2sim.core.devices import Camera, Decision, Frame, Origin, Robot
from real2sim.core.progress import progress
from real2sim.core.scene import Scene
from real2sim.deploy.loop import Controller, Sink, run_episode
from real2sim.evaluation.blind import blind_controller
from real2sim.evaluation.score import score


class ScoredCell(Camera, Robot, Protocol):
    def outcome(self) -> tuple[bool, bool]:
        """Whether the episode stands as a success, and as a clean one, by the ground truth."""


class _LensCap:
    """Spares a blind controller the path tracing."""

    origin: Origin = "rig"

    def read(self) -> Frame:
        return Frame(np.zeros((1, 1, 3), np.uint8))


def _blind(scene: Scene) -> Controller:
    act = blind_controller(scene, 1)
    return lambda _, state: Decision(act(state or scene.skill.resting_state())[0])


def score_episodes(
    scene: Scene, cell: ScoredCell, controller: Controller | None, episodes: int, sinks: Sequence[Sink] = ()
) -> dict[str, Any]:
    """A `controller` of None is the blind baseline. A guard stop is a failure, wherever the part is."""
    camera: Camera = cell if controller else _LensCap()
    successes, cleans, steps, stop_reasons = [], [], [], Counter[str]()
    with progress("episodes", episodes) as report:
        for index in range(episodes):
            episode = run_episode(scene, camera, cell, controller or _blind(scene), sinks=sinks)
            if episode.stop_reason == "interrupted":
                raise KeyboardInterrupt
            succeeded, clean = cell.outcome()
            successes.append(episode.stop_reason == "done" and succeeded)
            cleans.append(successes[-1] and clean)
            steps.append(len(episode.displacements_m))
            stop_reasons[episode.stop_reason] += 1
            report(index + 1, f"{sum(successes)} succeeded, {sum(cleans)} clean")
    return score(successes, cleans) | {"mean_steps": float(np.mean(steps)), "stop_reasons": dict(stop_reasons)}
