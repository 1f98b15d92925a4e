"""Scoring in the simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from real2sim.core.progress import progress
from real2sim.core.skill import Objects
from real2sim.evaluation.score import score
from real2sim.models.pipeline import Pipeline
from real2sim.rl.vec_env import TaskMixEnv

_MOST_ENVIRONMENTS = 128


def _run_task(env: TaskMixEnv, pipeline: Pipeline, episodes: int) -> list[dict[str, Any]]:
    """Only the first episode of each environment counts. Taking the first to finish would favour successes."""
    infos: list[dict[str, Any]] = []
    while len(infos) < episodes:
        images = env.reset()
        first: list[dict[str, Any]] = [{} for _ in range(env.num_envs)]
        while not all(first):
            env.step_async(pipeline.actions(images))
            images, _, _, latest = env.step_wait()
            first = [kept or new for kept, new in zip(first, latest, strict=True)]
        infos += first
    return infos[:episodes]


def _score(infos: list[dict[str, Any]]) -> dict[str, Any]:
    rates = score([info["is_success"] for info in infos], [info["is_clean"] for info in infos])
    returns, steps = np.mean([(info["episode"]["r"], info["episode"]["l"]) for info in infos], axis=0).tolist()
    return rates | {"mean_steps": steps, "robustness_sigma": returns}


def evaluate_in_sim(
    pipeline: Pipeline, tasks: Sequence[int], objects: Objects, episodes: int, seed: int
) -> dict[str, Any]:
    """`episodes` of each task: the pooled score, and under "tasks" that of each."""
    by_task = {}
    with progress("sim tasks", len(tasks)) as report:
        for task in tasks:
            count = min(episodes, _MOST_ENVIRONMENTS)
            env = TaskMixEnv(
                pipeline.scene, {task: 1}, count, pipeline.translators, objects=objects, device=pipeline.device
            )
            # Training seeds its episodes with a single number, so no evaluation repeats them.
            env.simulator.rng = np.random.default_rng([seed, task, 1])
            by_task[task] = _run_task(env, pipeline, episodes)
            report(len(by_task))
    pooled = _score([info for infos in by_task.values() for info in infos])
    return pooled | {"tasks": {task: _score(infos) for task, infos in by_task.items()}}
