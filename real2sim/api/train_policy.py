"""`real2sim train-policy`."""

import time
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.errors import require_positive, require_seed
from real2sim.core.launch import DeviceName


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
    minibatch: int = 128,
    learning_rate: float = 0.003,
    device: DeviceName = "auto",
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
    :param environments: episodes that run side by side, on all of torchrun's ranks together.
    :param minibatch: steps in each update, on all ranks together.
    :param learning_rate: at its peak.
    :param device: auto is an NVIDIA GPU if there is one, and else the CPU.
    """
    started_s = time.monotonic()

    from real2sim.api.training import finished_run, has_work
    from real2sim.models import ranks
    from real2sim.models.checkpoint import PolicySpec
    from real2sim.models.device import choose_device
    from real2sim.models.pipeline import origin_of, translators_for

    with ranks.joined():
        with ranks.together():
            require_positive(steps=steps, environments=environments, minibatch=minibatch, learning_rate=learning_rate)
            require_seed(seed)
            out, chosen = model_folder(out, scene, "policy"), choose_device(device)
        if not has_work(out, "policy", chosen, resume=resume, overwrite=overwrite):
            return finished_run(out, PolicySpec, started_s)

        # Only now, since the simulator counts its threads when it is imported, and joining shares them out.
        from real2sim.cell.proof import require_solvable
        from real2sim.rl import train
        from real2sim.rl.mix import parse_tasks
        from real2sim.sim.scenes import load_scene
        from real2sim.sim.tasks import TRANSLATED_TASKS

        with ranks.together():
            cell, weights, models = load_scene(scene), parse_tasks(tasks), []
            require_solvable(cell)
            if any(task in weights for task in TRANSLATED_TASKS):
                models = translators_for(cell, model_folder(translator, scene, "translator"))
        steps, environments = train.whole_rollouts(steps or cell.policy_steps, environments)
        spec = PolicySpec(
            steps=steps,
            seed=seed,
            learning_rate=learning_rate,
            network=network,
            scene=cell,
            task_weights=weights,
            environments=environments,
            minibatch=minibatch,
            translator_sha256=models[0].sha256 if models else None,
            origin=origin_of(models),
        )
        train.train_policy(out, spec, models, chosen, resume=resume)
        return finished_run(out, PolicySpec, started_s)
