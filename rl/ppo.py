"""SB3's PPO, with two more losses from what only the simulator knows."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.logger import Logger
from torch import Tensor

from real2sim.models.checkpoint import PolicySpec
from real2sim.models.optimizers import descend, muon_and_adam, require_finite, warm_then_decay
from real2sim.rl.policy import AsymmetricPolicy
from real2sim.rl.scaled_rewards import ScaledRewards
from real2sim.rl.vec_env import TaskMixEnv

ROLLOUT_STEPS = 16
_GAMMA = 0.9
_CLIP_RANGE = 0.2
# The reward's gradient is far noisier than the teacher's, and more of it costs the last tenths of a millimetre.
_LOSS_WEIGHTS = {"policy": 0.05, "value": 0.5, "teacher": 2.0, "pose": 8.0}


class _InPlaceBuffer(DictRolloutBuffer):
    """SB3's buffer allocates its images anew for each rollout, and copies them to flatten them. This does neither."""

    def reset(self) -> None:
        kept = getattr(self, "observations", {})
        super().reset()  # Its fresh zeros cost nothing until they are touched.
        self.observations |= {key: images.reshape(self.observations[key].shape) for key, images in kept.items()}

    @staticmethod
    def swap_and_flatten(arr: np.ndarray) -> np.ndarray:
        """Minibatches are shuffled, so any order will do that is the same for all arrays."""
        return arr.reshape(-1, *(arr.shape[2:] or (1,)))

    def to_torch(self, array: np.ndarray, copy: bool = False) -> Tensor:
        return super().to_torch(array, copy)


class GuidedPPO(PPO):
    """The actor also learns to copy a teacher that knows the true state, and to estimate that state."""

    policy: AsymmetricPolicy  # type: ignore[assignment]
    env: ScaledRewards

    def __init__(self, env: TaskMixEnv, spec: PolicySpec) -> None:
        super().__init__(
            AsymmetricPolicy,  # type: ignore[arg-type]
            ScaledRewards(env, _GAMMA),
            n_steps=ROLLOUT_STEPS,
            batch_size=min(128, ROLLOUT_STEPS * env.num_envs),
            n_epochs=2,
            gamma=_GAMMA,
            gae_lambda=0.7,
            rollout_buffer_class=_InPlaceBuffer,
            policy_kwargs={
                "scene": spec.scene,
                "network": spec.network,
                "pose_size": env.simulator.pose_size,
                "exploration": env.simulator.coach.exploration,
            },
            device="cpu",
        )
        self.set_logger(Logger(None, []))
        self._spec = spec
        self.optimizers = muon_and_adam(self.policy)
        self.losses: dict[str, float] = {}

    @staticmethod
    def _wrap_env(env: Any, *_: Any, **__: Any) -> Any:
        """SB3 would transpose every image to channels-first, and the network runs channels-last."""
        return env

    def train(self) -> None:
        fraction_done = (self.num_timesteps - self.n_steps * self.n_envs) / self._spec.steps
        learning_rate = self._spec.learning_rate * warm_then_decay(fraction_done)
        self.policy.set_training_mode(True)
        for _ in range(self.n_epochs):
            for batch in self.rollout_buffer.get(self.batch_size):
                losses = self._losses(batch)
                total = torch.stack([_LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
                descend(self.optimizers, total, learning_rate, self.num_timesteps)
        self.policy.update_normalizers(self.rollout_buffer.observations)  # type: ignore[arg-type]
        require_finite(self.policy, self.num_timesteps)
        self.losses = {name: loss.item() for name, loss in losses.items()}

    def _losses(self, batch: Any) -> dict[str, Tensor]:
        observed = batch.observations
        actions, pose = self.policy.look(observed)
        advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std(correction=0) + 1e-8)
        ratio = (actions.log_prob(batch.actions).sum(dim=1) - batch.old_log_prob).clamp(max=2).exp()
        clipped = ratio.clamp(1 - _CLIP_RANGE, 1 + _CLIP_RANGE)
        return {
            "policy": -torch.min(advantages * ratio, advantages * clipped).mean(),
            "value": (self.policy.predict_values(observed)[:, 0] - batch.returns).square().mean(),
            "teacher": ((actions.loc - observed["teacher"]).abs() * observed["stakes"]).mean(),
            "pose": ((pose - observed["state"][:, : pose.shape[1]]).abs() * observed["stakes"].sqrt()).mean(),
        }
