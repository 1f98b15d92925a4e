"""`real2sim evaluate`."""

import time
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, load_pipeline
from real2sim.core.errors import InputError, require_positive, require_seed


def evaluate(
    *,
    policy: Path | None = None,
    translator: str | None = None,
    on: str = "sim",
    tasks: tuple[int, ...] = (4,),
    episodes: int | None = None,
    seed: int = 0,
    scene: str = DEFAULT_SCENE,
) -> dict[str, Any]:
    """Score a policy in the simulator or on the rig.

    :param policy: its folder. By default checkpoints/SCENE/policy.
    :param translator: its folder, or none. By default the one beside the policy. In sim only tasks 5-7 use it.
    :param on: sim, or rig[:SEED].
    :param tasks: which to score in sim.
    :param episodes: by default 500 of each task in sim, and 50 on the rig.
    :param seed: picks the starts. No seed repeats those of training.
    :param scene: whose default policy to use.
    """
    from real2sim.core.devices import rig_seed
    from real2sim.sim.tasks import TRANSLATED_TASKS

    require_positive(episodes=episodes, tasks=len(tasks))
    require_seed(seed)
    started_s, cell = time.monotonic(), rig_seed(on)
    if cell is not None:
        from real2sim.evaluation.on_rig import evaluate_on_rig

        pipeline = load_pipeline(policy, translator, scene)
        result = evaluate_on_rig(pipeline.scene, pipeline, cell, episodes or 50, seed)
    elif on == "sim":
        from real2sim.evaluation.in_sim import evaluate_in_sim

        pipeline = load_pipeline(policy, translator, scene, translate=any(task in TRANSLATED_TASKS for task in tasks))
        result = evaluate_in_sim(pipeline, sorted(set(tasks)), episodes or 500, seed)
    else:
        raise InputError(f"--on must be sim, rig or rig:SEED, but is '{on}'.")
    return {"on": on} | result | {"seconds": time.monotonic() - started_s}
