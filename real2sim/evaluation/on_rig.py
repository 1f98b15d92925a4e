"""Scoring on the rig, through the same loop and guard as a real robot."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from real2sim.core.devices import Camera, Decision, Frame, Origin, RobotState
from real2sim.core.progress import progress
from real2sim.core.scene import Scene
from real2sim.deploy.loop import Controller, Sink, run_episode
from real2sim.evaluation.score import score
from real2sim.evaluation.spiral import BlindSpiral
from real2sim.rig.cell import Rig


class _LensCap:
    """Spares a blind controller the path tracing."""

    origin: Origin = "rig"

    def read(self) -> Frame:
        return Frame(np.zeros((1, 1, 3), np.uint8))


def _spiral_controller(scene: Scene) -> Controller:
    spiral = BlindSpiral(scene, 1)

    def control(_: Frame, state: RobotState | None) -> Decision:
        return Decision(spiral(state.force_n[None] if state else np.zeros((1, 3)))[0])

    return control


def evaluate_on_rig(
    scene: Scene, controller: Controller | None, rig_seed: int, episodes: int, seed: int, sinks: Sequence[Sink] = ()
) -> dict[str, Any]:
    """A `controller` of None is the blind spiral. A guard stop is a failure, wherever the peg is."""
    # Recording uses the rig's episode seed 0, so these starts are unseen.
    rig = Rig(scene, rig_seed, seed + 1)
    camera: Camera = rig if controller else _LensCap()
    successes, cleans, stop_reasons = [], [], Counter[str]()
    with progress("rig episodes", episodes) as report:
        for index in range(episodes):
            episode = run_episode(scene, camera, rig, controller or _spiral_controller(scene), sinks=sinks)
            if episode.stop_reason == "interrupted":
                raise KeyboardInterrupt
            successes.append(episode.stop_reason == "done" and bool(rig.world.succeeded[0]))
            cleans.append(successes[-1] and not rig.world.landed[0])
            stop_reasons[episode.stop_reason] += 1
            report(index + 1, f"{sum(successes)} inserted, {sum(cleans)} clean")
    return score(successes, cleans) | {"stop_reasons": dict(stop_reasons)}
