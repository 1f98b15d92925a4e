"""What the demo's page shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from real2sim.core.scene import Scene
from real2sim.deploy.loop import Step
from real2sim.evaluation.page import Figure, Findings, write_page
from real2sim.sim.simulator import Simulator

_COLUMNS = 8


class FirstEpisode:
    """A sink that keeps the steps of the first episode, whatever its outcome."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._ended = False

    def __call__(self, step: Step) -> None:
        self._ended |= step.index < len(self.steps)
        if not self._ended:
            self.steps.append(step)


def write_demo_page(
    path: Path,
    rig_seed: int,
    scene: Scene,
    findings: Findings,
    first_episode: FirstEpisode,
    scores: Mapping[str, Mapping[str, Any]],
    seconds: Mapping[str, float],
) -> None:
    picks = np.linspace(0, len(first_episode.steps) - 1, _COLUMNS).round().astype(int)
    decisions = [first_episode.steps[index].decision for index in picks]
    episode = {
        "rig": [decision.prepared for decision in decisions if decision.prepared is not None],
        "→ sim": [decision.seen for decision in decisions if decision.seen is not None],
    }
    figures = [Figure("The first episode", "From start to end. The policy sees only the lower row.", episode)]
    wild = Simulator(scene, [4] * _COLUMNS, seed=0).render()["rgb"]
    figures.append(Figure("Randomized frames", "What the policy trains on in task 4.", {"task 4": wild}))
    summary = (
        f"These are results on rig {rig_seed}, a path-traced stand-in for a work cell, and not on a real robot. "
        "Training saw its unlabelled frames and nothing else. The scored episodes start where no recorded one did. "
        f"A success is clean if {scene.skill.clean_means}."
    )
    write_page(path, f"real2sim demo: {scene.name}", summary, findings, scores, figures, seconds)
