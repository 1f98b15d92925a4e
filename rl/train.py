"""A policy's training run: progress, logs and resuming."""

from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from real2sim.core.launch import rank, rank_count
from real2sim.core.progress import Report, progress
from real2sim.models import ranks
from real2sim.models.checkpoint import PolicySpec
from real2sim.models.training import TrainingRun, reseed
from real2sim.models.translator import Translator
from real2sim.rl.mix import assign_tasks
from real2sim.rl.ppo import ROLLOUT_STEPS, GuidedPPO
from real2sim.rl.vec_env import TaskMixEnv

# Every episode starts afresh with each leg, so a run can resume there without any state of the simulator.
_ROLLOUTS_PER_LEG = 12


class _Episodes(BaseCallback):
    """Gathers the episodes that end during one leg."""

    def __init__(self, report: Report, status: str) -> None:
        super().__init__()
        self._report, self._status = report, status
        self._infos: list[dict[str, Any]] = []

    def _on_step(self) -> bool:
        for info in filter(None, self.locals["infos"]):
            if not info["restless"]:
                self._infos.append({key: info[key] for key in ("task", "is_success", "is_clean", "episode")})
        return True

    def _on_rollout_end(self) -> None:
        self._report(self.num_timesteps * rank_count(), self._status)

    def scalars(self) -> dict[str, float]:
        """Of every rank's episodes."""
        scalars, by_task = {}, defaultdict(list)
        for info in chain(*ranks.from_each(self._infos)):
            by_task[info["task"]].append(info)
        for task, infos in by_task.items():
            scalars[f"success/task_{task}"] = np.mean([info["is_success"] for info in infos])
            scalars[f"clean/task_{task}"] = np.mean([info["is_clean"] for info in infos])
        if by_task:
            scalars["success/mean"] = np.mean([scalars[f"success/task_{task}"] for task in by_task])
            # The paper's robustness: the mean return of an episode, with every task counting alike.
            returns = [np.mean([info["episode"]["r"] for info in infos]) for infos in by_task.values()]
            scalars["robustness_sigma"] = np.mean(returns)
        return {name: float(value) for name, value in scalars.items()}


def whole_rollouts(steps: int, environments: int) -> tuple[int, int]:
    """Both, rounded up so that every rank has as many environments, and PPO whole rollouts."""
    environments += -environments % rank_count()
    return steps + -steps % (ROLLOUT_STEPS * environments), environments


def train_policy(
    folder: Path, spec: PolicySpec, translators: list[Translator], device: torch.device, *, resume: bool
) -> None:
    reseed(spec.seed, 0)
    with ranks.together():
        # Dealt out in turn, so that the ranks have equal work, and between them the mix of a single one.
        tasks = assign_tasks(spec.task_weights, spec.environments)[rank() :: rank_count()].tolist()
        options: dict[str, Any] = {"objects": "training", "privileged": True, "restless": True, "device": device}
        env = TaskMixEnv(spec.scene, Counter(tasks), len(tasks), translators, **options)
    model = GuidedPPO(env, spec, device)
    parts = {
        "policy": model.policy,
        "muon": model.optimizers[0],
        "adam": model.optimizers[1],
        "returns": model.env.normalizer,
    }
    with (
        TrainingRun(folder, spec, parts, resume=resume) as run,
        progress("policy", spec.steps, run.first_step) as report,
    ):
        model.num_timesteps, status = run.first_step // rank_count(), ""
        while (step := model.steps) < spec.steps:
            env.seed(int(reseed(spec.seed, step).integers(2**32)))
            model.set_env(model.env, force_reset=True)
            episodes = _Episodes(report, status)
            leg_steps = min(_ROLLOUTS_PER_LEG * ROLLOUT_STEPS * spec.environments, spec.steps - step) // rank_count()
            model.learn(leg_steps, episodes, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
            scalars = episodes.scalars() | {f"loss/{name}": value for name, value in model.losses.items()}
            run.log_scalars(scalars, model.steps)
            if "success/mean" in scalars:
                status = f"success {scalars['success/mean']:.0%}, sigma {scalars['robustness_sigma']:.2f}"
            run.reached(model.steps)
        run.finish(model.policy.actor)
