"""Reward normalization. SB3's VecNormalize would also copy every image, and is saved by pickling."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from real2sim.models import ranks
from real2sim.models.normalizer import Normalizer


class ScaledRewards(VecEnvWrapper):
    """Divides rewards by the running standard deviation of the discounted return, over all ranks."""

    def __init__(self, env: VecEnv, gamma: float) -> None:
        super().__init__(env)
        self.normalizer, self._gamma = Normalizer(1), gamma
        self._returns = np.zeros(env.num_envs, np.float32)

    def reset(self) -> Any:
        self._returns[:] = 0
        return self.venv.reset()

    def step_wait(self) -> Any:
        observation, rewards, dones, infos = self.venv.step_wait()
        self._returns = self._gamma * self._returns + rewards
        self.normalizer.update(ranks.all_rows(torch.from_numpy(self._returns)[:, None]))
        self._returns[dones] = 0
        return observation, self.normalizer.scaled(torch.from_numpy(rewards)).numpy(), dones, infos
