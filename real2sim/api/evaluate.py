"""`real2sim evaluate`."""

import time
from functools import partial
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, example_for, load_pipeline
from real2sim.core.errors import InputError, require_positive, require_seed
from real2sim.core.launch import DeviceName


def evaluate(
    *,
    policy: Path | None = None,
    translator: str | None = None,
    on: str = "sim",
    tasks: tuple[int, ...] = (4,),
    objects: Literal["task", "practice", "unseen"] = "task",
    disturb: Literal["background", "foreground", "light", "colour", "all", "mount", "blocked"] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    scene: str = DEFAULT_SCENE,
    device: DeviceName = "auto",
) -> dict[str, Any]:
    """Score a policy in the simulator, on the rig or in robosuite.

    :param policy: its folder. By default checkpoints/SCENE/policy, or on rig 0 before any training an example.
    :param translator: its folder, or none. By default the one beside the policy. In sim only tasks 5-7 use it,
        and in robosuite there is none by default.
    :param on: sim, rig[:SEED], or robosuite for the built-in grasp scenes.
    :param tasks: which to score in sim.
    :param objects: what to grasp: the scene's own, the other shapes that training uses, or shapes that it never meets.
    :param disturb: change the rig in each episode, in ways that its recorded frames never showed. All is the
        first four.
    :param episodes: by default 500 of each task in sim, and 50 elsewhere.
    :param seed: picks the starts. No seed repeats those of training.
    :param scene: whose default policy to use.
    :param device: auto is an NVIDIA GPU if there is one, and else the CPU.
    """
    from real2sim.core.devices import rig_seed
    from real2sim.sim.tasks import TRANSLATED_TASKS

    require_positive(episodes=episodes, tasks=len(tasks))
    require_seed(seed)
    started_s, cell = time.monotonic(), rig_seed(on)
    if disturb and cell is None:
        raise InputError("Only the rig can be disturbed. Add --on rig, or leave out --disturb.")
    load = partial(load_pipeline, policy or example_for(on, scene, translator), translator, scene, device=device)
    if cell is not None:
        from real2sim.evaluation.on_rig import evaluate_on_rig

        pipeline = load()
        result = evaluate_on_rig(
            pipeline.scene.with_objects(objects), pipeline, cell, episodes or 50, seed, disturb=disturb
        )
    elif on == "sim":
        from real2sim.evaluation.in_sim import evaluate_in_sim

        pipeline = load(translate=any(task in TRANSLATED_TASKS for task in tasks))
        result = evaluate_in_sim(pipeline, sorted(set(tasks)), objects, episodes or 500, seed)
    elif on == "robosuite":
        from real2sim.evaluation.in_robosuite import evaluate_in_robosuite

        pipeline = load(translate=False)
        result = evaluate_in_robosuite(pipeline.scene.with_objects(objects), pipeline, episodes or 50, seed)
    else:
        raise InputError(f"--on must be sim, rig, rig:SEED or robosuite, but is '{on}'.")
    return {"on": on} | result | {"seconds": time.monotonic() - started_s}
