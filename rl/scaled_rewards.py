"""Reward normalization. SB3's VecNormalize would also copy every image, and is saved by pickling."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from torch import Tensor

from real2sim.models import ranks
from real2sim.models.normalizer import Normalizer


class ScaledRewards(VecEnvWrapper):
    """Divides rewards by the running standard deviation of the discounted return, over all ranks.

    An episode that runs out of steps is also paid the value of its last state. SB3 would ask for those one by one.
    """

    def __init__(self, env: VecEnv, gamma: float, values_of: Callable[[dict[str, Tensor]], Tensor]) -> None:
        super().__init__(env)
        self.normalizer, self._gamma = Normalizer(1), gamma
        self._values_of = values_of
        self._returns = np.zeros(env.num_envs, np.float32)

    def reset(self) -> Any:
        self._returns[:] = 0
        return self.venv.reset()

    def step_wait(self) -> Any:
        observation, rewards, dones, infos = self.venv.step_wait()
        self._returns = self._gamma * self._returns + rewards
        self.normalizer.update(ranks.all_rows(torch.from_numpy(self._returns)[:, None]))
        self._returns[dones] = 0
        scaled = self.normalizer.scaled(torch.from_numpy(rewards)).numpy()
        if timed_out := [index for index in np.flatnonzero(dones) if "terminal_observation" in infos[index]]:
            states = torch.stack([infos[index].pop("terminal_observation")["state"] for index in timed_out])
            with torch.no_grad():
                scaled[timed_out] += self._gamma * self._values_of({"state": states})[:, 0].cpu().numpy()
        return observation, scaled, dones, infos
