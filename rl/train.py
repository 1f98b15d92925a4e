"""A policy's training run: progress, logs and resuming."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from real2sim.core.progress import Report, progress
from real2sim.models.checkpoint import PolicySpec
from real2sim.models.training import TrainingRun, reseed
from real2sim.models.translator import Translator
from real2sim.rl.ppo import ROLLOUT_STEPS, GuidedPPO
from real2sim.rl.vec_env import TaskMixEnv

# Every episode starts afresh with each leg, so a run can resume there without any state of the simulator.
_ROLLOUTS_PER_LEG = 12


class _Episodes(BaseCallback):
    """Gathers the episodes that end during one leg, by task."""

    def __init__(self, report: Report, status: str) -> None:
        super().__init__()
        self._report, self._status = report, status
        self._by_task: dict[int, list[dict[str, Any]]] = defaultdict(list)

    def _on_step(self) -> bool:
        for info in filter(None, self.locals["infos"]):
            if not info["restless"]:
                self._by_task[info["task"]].append(info)
        return True

    def _on_rollout_end(self) -> None:
        self._report(self.num_timesteps, self._status)

    def scalars(self) -> dict[str, float]:
        scalars = {}
        for task, infos in self._by_task.items():
            scalars[f"success/task_{task}"] = np.mean([info["is_success"] for info in infos])
            scalars[f"clean/task_{task}"] = np.mean([info["is_clean"] for info in infos])
        if self._by_task:
            scalars["success/mean"] = np.mean([scalars[f"success/task_{task}"] for task in self._by_task])
            # The paper's robustness: the mean return of an episode, with every task counting alike.
            returns = [np.mean([info["episode"]["r"] for info in infos]) for infos in self._by_task.values()]
            scalars["robustness_sigma"] = np.mean(returns)
        return {name: float(value) for name, value in scalars.items()}


def whole_rollouts(steps: int, environments: int) -> int:
    """`steps`, rounded up to what PPO can take."""
    return steps + -steps % (ROLLOUT_STEPS * environments)


def train_policy(folder: Path, spec: PolicySpec, translator: Translator | None, *, resume: bool) -> None:
    reseed(spec.seed, 0)
    env = TaskMixEnv(
        spec.scene, spec.task_weights, spec.environments, translator, objects="training", privileged=True, restless=True
    )
    model = GuidedPPO(env, spec)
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
        model.num_timesteps, status = run.first_step, ""
        while (step := model.num_timesteps) < spec.steps:
            env.seed(int(reseed(spec.seed, step).integers(2**32)))
            model.set_env(model.env, force_reset=True)
            episodes = _Episodes(report, status)
            leg_steps = min(_ROLLOUTS_PER_LEG * ROLLOUT_STEPS * spec.environments, spec.steps - step)
            model.learn(leg_steps, episodes, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
            scalars = episodes.scalars() | {f"loss/{name}": value for name, value in model.losses.items()}
            for name, value in scalars.items():
                run.log.add_scalar(name, value, model.num_timesteps)
            if "success/mean" in scalars:
                status = f"success {scalars['success/mean']:.0%}, sigma {scalars['robustness_sigma']:.2f}"
            run.reached(model.num_timesteps)
        run.finish(model.policy.actor)
