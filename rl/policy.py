"""An SB3 policy whose actor sees the image and the robot's senses, and whose critic sees the true state."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn
from torch.distributions import Normal

from real2sim.core.scene import Scene
from real2sim.models.actors import Actor, Network
from real2sim.models.normalizer import Normalizer
from real2sim.models.tensors import encode, fast_dtype, fast_math


class Prediction(NamedTuple):
    actions: Normal
    pose: Tensor  # The actor's estimate of the first entries of the true state.


class AsymmetricPolicy(BasePolicy):
    """Only `actor` is saved for the robot. The rest exists to train it."""

    def __init__(
        self,
        observation_space: spaces.Dict,
        action_space: spaces.Box,
        *_: Any,
        scene: Scene,
        network: Network,
        pose_size: int,
        exploration: float,
        **__: Any,
    ) -> None:
        super().__init__(observation_space, action_space)
        self._image = scene.image
        self.actor = Actor(scene, network)
        self.pose_head = nn.Linear(self.actor.feature_size, pose_size)
        self.log_std = nn.Parameter(torch.full(action_space.shape, math.log(exploration)))
        state_size = spaces.flatdim(observation_space["state"])
        self.state_normalizer = Normalizer(state_size)
        self.critic = nn.Sequential(nn.Linear(state_size, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
        self.value_head = nn.Linear(64, 1)

    def look(self, observation: dict[str, Tensor]) -> Prediction:
        with fast_math():
            features = self.actor.encoder(encode(observation, self._image, fast_dtype()))
        features = self.actor.join(features.float(), observation.get("robot"))
        actions = Normal(self.actor.head(features), self.log_std.exp(), validate_args=False)
        return Prediction(actions, self.pose_head(features))

    def predict_values(self, observation: dict[str, Tensor]) -> Tensor:
        return self.value_head(self.critic(self.state_normalizer(observation["state"])))

    def update_normalizers(self, observations: dict[str, np.ndarray]) -> None:
        for key, normalizer in (("state", self.state_normalizer), ("robot", self.actor.senses)):
            if normalizer:
                normalizer.update(torch.from_numpy(observations[key]).flatten(0, -2))

    def forward(self, observation: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        distribution = self.look(observation).actions
        actions = distribution.loc + distribution.scale * torch.randn_like(distribution.loc)
        return actions, self.predict_values(observation), distribution.log_prob(actions).sum(dim=1)

    def obs_to_tensor(self, observation: Any) -> tuple[Any, bool]:
        """SB3's own would transpose the images."""
        is_batch = observation["rgb"].ndim == 4
        tensors = {key: torch.as_tensor(value if is_batch else value[None]) for key, value in observation.items()}
        return tensors, is_batch

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.look(observation).actions.loc if deterministic else self(observation)[0]
