"""Scoring on the rig."""

from collections.abc import Sequence
from typing import Any

from real2sim.core.scene import Scene
from real2sim.deploy.loop import Controller, Sink
from real2sim.evaluation.in_loop import score_episodes
from real2sim.rig.cell import Rig


def evaluate_on_rig(
    scene: Scene,
    controller: Controller | None,
    rig_seed: int,
    episodes: int,
    seed: int,
    sinks: Sequence[Sink] = (),
    disturb: str | None = None,
) -> dict[str, Any]:
    # Recording uses the rig's episode seed 0, so these starts are unseen.
    return score_episodes(scene, Rig(scene, rig_seed, seed + 1, disturb), controller, episodes, sinks)
