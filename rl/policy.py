"""An SB3 policy whose actor sees the image and the robot's senses, and whose critic sees the true state."""

import math
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn
from torch.distributions import Normal

from real2sim.core.scene import Scene
from real2sim.models import ranks
from real2sim.models.actors import Actor, Network
from real2sim.models.device import moved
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
        device = observation["rgb"].device
        with fast_math(device):
            features = self.actor.encoder(encode(observation, self._image, fast_dtype(device)))
        features = self.actor.join(features.float(), observation.get("robot"))
        actions = Normal(self.actor.head(features), self.log_std.exp(), validate_args=False)
        return Prediction(actions, self.pose_head(features))

    def predict_values(self, observation: dict[str, Tensor]) -> Tensor:
        return self.value_head(self.critic(self.state_normalizer(observation["state"])))

    def update_normalizers(self, observed: dict[str, Tensor]) -> None:
        """With every rank's rows, so that all keep one policy."""
        for key, normalizer in (("state", self.state_normalizer), ("robot", self.actor.senses)):
            if normalizer:
                normalizer.update(ranks.all_rows(observed[key]))
        ranks.average([batch_norms for batch_norms in self.actor.encoder.buffers() if batch_norms.is_floating_point()])

    def forward(self, observation: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, values and log probabilities, on the CPU. SB3 would wait for a GPU once for each."""
        distribution = self.look(observation).actions
        noise = moved(torch.randn(distribution.loc.shape), distribution.loc.device)
        actions = distribution.loc + distribution.scale * noise
        log_probabilities = distribution.log_prob(actions).sum(dim=1, keepdim=True)
        rows = torch.cat([actions, self.predict_values(observation), log_probabilities], dim=1).cpu()
        return rows[:, :-2], rows[:, -2:-1], rows[:, -1]

    def obs_to_tensor(self, observation: Any) -> tuple[Any, bool]:
        """SB3's own would transpose the images."""
        is_batch, device = observation["rgb"].ndim == 4, self.log_std.device
        return {key: moved(value if is_batch else value[None], device) for key, value in observation.items()}, is_batch

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.look(observation).actions.loc if deterministic else self(observation)[0]
