"""`real2sim train-policy`."""

import time
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.errors import require_positive, require_seed
from real2sim.core.progress import say
from real2sim.core.runs import check_training_folder


def train_policy(
    *,
    tasks: tuple[str, ...] = ("mix",),
    scene: str = DEFAULT_SCENE,
    translator: Path | None = None,
    steps: int | None = None,
    out: Path | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    network: Literal["small", "nature", "thesis"] = "small",
    environments: int = 128,
    learning_rate: float = 0.003,
) -> dict[str, Any]:
    """Train a policy with PPO on a mix of tasks.

    :param tasks: mix, or task numbers from 1 to 7 with optional weights, such as 2 3 4:2.
    :param scene: a built-in scene or a scene file.
    :param translator: its folder, for tasks 5-7. By default checkpoints/SCENE/translator.
    :param steps: environment steps, rounded up to whole rollouts. By default the scene's policy_steps.
    :param out: by default checkpoints/SCENE/policy.
    :param seed: the same seed gives the same weights on the same machine.
    :param resume: continue a stopped run. Give the flags that it was started with.
    :param overwrite: replace what is in the output folder.
    :param network: nature is Chen et al.'s NatureCNN and thesis is Kasbo's network. Both are several times slower.
    :param environments: episodes that run side by side.
    :param learning_rate: at its peak.
    """
    started_s = time.monotonic()
    require_positive(steps=steps, environments=environments, learning_rate=learning_rate)
    require_seed(seed)
    out = model_folder(out, scene, "policy")
    has_work = check_training_folder(out, resume=resume, overwrite=overwrite)

    from real2sim.cell.proof import require_solvable
    from real2sim.models.checkpoint import PolicySpec, read_spec
    from real2sim.models.translator import Translator
    from real2sim.rl import train
    from real2sim.rl.mix import parse_tasks
    from real2sim.sim.scenes import load_scene
    from real2sim.sim.tasks import TRANSLATED_TASKS

    if has_work:
        cell, weights, model = load_scene(scene), parse_tasks(tasks), None
        require_solvable(cell)
        if any(task in weights for task in TRANSLATED_TASKS):
            model = Translator.load(model_folder(translator, scene, "translator"))
        spec = PolicySpec(
            steps=train.whole_rollouts(steps or cell.policy_steps, environments),
            seed=seed,
            learning_rate=learning_rate,
            network=network,
            scene=cell,
            task_weights=weights,
            environments=environments,
            translator_sha256=model.sha256 if model else None,
            origin=model.spec.origin if model else None,
        )
        train.train_policy(out, spec, model, resume=resume)
    else:
        say(f"The run in {out} is already finished.")
    return {"steps": read_spec(out, PolicySpec)[0].steps, "seconds": time.monotonic() - started_s, "out": str(out)}
